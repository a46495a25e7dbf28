"""A simulated node's BMC: Redfish over HTTPS on a loopback port, with a certificate of its own."""

from __future__ import annotations

import base64
import contextlib
import datetime
import ipaddress
import json
import ssl
import threading
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# ansible-core depends on cryptography, so it is there wherever a controller is.
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .node import Node
from .redfish import Answer, Redfish, refusal
from .subjects.firmware_setup import STATE

USERNAME, PASSWORD = "operator", "simulated-Bmc-pa55word"
CERTIFICATE, KEY, REQUEST_LOG = "sim/bmc.pem", "sim/bmc.key", "sim/bmc.log"


def _write_certificate(node: Node) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"{node.name}-bmc")])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    node.write(CERTIFICATE, certificate.public_bytes(pem))
    node.write(KEY, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()), 0o600)


class _Server(ThreadingHTTPServer):
    def __init__(self, node: Node) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.node, self.closing = node, threading.Event()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients that distrust the certificate or give up waiting are expected."""


def answer(node: Node, method: str, path: str, headers: Mapping[str, str], data: bytes) -> Answer:
    """Raises ConnectionResetError where the BMC drops the connection, and TimeoutError where it stays silent."""
    body = json.loads(data or "{}")
    node.append(REQUEST_LOG, json.dumps([method, path, body]))
    redfish = Redfish(node)
    if redfish.state.get("silent"):
        raise TimeoutError
    if hiccups := redfish.state.get("hiccups"):  # Statuses to answer with first. 0 drops the connection.
        node.write_json(STATE, {**redfish.state, "hiccups": hiccups[1:]})
        if not hiccups[0]:
            raise ConnectionResetError
        return refusal(hiccups[0], "The service is temporarily unavailable.")
    credentials = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode()
    if credentials != f"{USERNAME}:{PASSWORD}":
        return refusal(401, f"Login of {credentials} failed.")
    if redfish.state.get("echoes_credentials"):
        return refusal(500, f"Cannot open a session for {credentials} ({headers['Authorization']}).")
    return redfish.answer(method, path, body, headers.get("If-Match", ""))


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True  # Otherwise the body may wait until the headers are acknowledged.

    def do_GET(self) -> None:
        given = {name.title(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(given.get("Content-Length", 0)))
        try:
            status, body, headers = answer(self.server.node, self.command, self.path, given, sent)
        except TimeoutError:
            self.server.closing.wait()
            return
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (*headers, ("Content-Type", "application/json"), ("Content-Length", str(len(data)))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_PATCH = do_POST = do_DELETE = do_GET

    def log_message(self, *_arguments: Any) -> None:
        """Requests go to the node's own log."""


def requests(node: Node, method: str = "") -> list[list[Any]]:
    """`[method, path, body]` of each request so far."""
    seen = [json.loads(line) for line in node.read(REQUEST_LOG, "").splitlines()]
    return [request for request in seen if method in ("", request[0])]


@contextlib.contextmanager
def serving(node: Node) -> Iterator[dict[str, str]]:
    """Serve a node that `fit_bmc` has prepared. Yields its `acceptance_bmc` variable."""
    _write_certificate(node)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(node.path(CERTIFICATE), node.path(KEY))
    with _Server(node) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"127.0.0.1:{server.server_address[1]}"
        try:
            yield {"address": address, "username": USERNAME, "password": PASSWORD, "ca_path": node.path(CERTIFICATE)}
        finally:
            server.closing.set()
            server.shutdown()
