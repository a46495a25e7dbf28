import contextlib
import io
import json
from email.message import Message
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.response import addinfourl

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish import client
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish.client import Client
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish.staging import Stager

from extensions.simulator import bmc
from extensions.simulator.node import Node
from extensions.simulator.subjects.firmware_setup import STATE, fit_bmc


class Server:
    def __init__(self, node, login):
        self.node, self.login, self.backup = node, login, node / "controller/previous.json"

    def client(self, **options):
        return Client(**{**self.login, **options})

    def stager(self, **options):
        return Stager(self.client(), backup=str(self.backup), **options)

    def set(self, **changes):
        self.node.write_json(STATE, {**self.state, **changes})

    @property
    def state(self):
        return self.node.read_json(STATE)

    @property
    def patches(self):
        return [body for _method, _path, body in bmc.requests(self.node, "PATCH")]


def _without_a_network(node):
    def open_url(url, data, headers, method, **_options):
        status, body, given = bmc.answer(node, method, urlsplit(url).path, headers, data)
        content, fields = io.BytesIO(b"" if body is None else json.dumps(body).encode()), Message()
        for name, value in given:
            fields[name] = value
        if status >= 300:
            raise HTTPError(url, status, "Refused", fields, content)
        return addinfourl(content, fields, url, status)

    return open_url


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """A TLS handshake costs far more than an answer, so only tests of the transport ask for `https`."""
    with contextlib.ExitStack() as servers:

        def start(vendor="supermicro", name="node01", cpu="amd", https=False, **changes):
            node = Node(tmp_path / name)
            node.write_json("sim/node.json", {"name": name, "cpu": cpu})
            node.write("sys/class/dmi/id/product_serial", "S123")
            fit_bmc(node, vendor, as_delivered=True, **changes)
            if https:
                return Server(node, servers.enter_context(bmc.serving(node)))
            monkeypatch.setattr(client, "open_url", _without_a_network(node))
            return Server(node, {"address": "bmc.invalid", "username": bmc.USERNAME, "password": bmc.PASSWORD})

        yield start
