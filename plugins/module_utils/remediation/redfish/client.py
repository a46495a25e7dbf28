"""A small Redfish client. Credentials go over HTTPS to the BMC's own origin, and nowhere else."""

from __future__ import annotations

import base64
import http.client
import json
import re
import socket
import ssl
import time
import urllib.error
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast
from urllib.parse import urljoin, urlsplit

from ansible.module_utils.urls import ConnectionError as UrlsConnectionError
from ansible.module_utils.urls import open_url

from .errors import Busy, RedfishError
from .resource import Resource, at, link

MAX_BODY_BYTES = 16 << 20
MAX_MEMBERS = 1000
PAUSES_S = (1, 2, 5, 10)
"""Before each repetition. A BMC is busiest just after a reboot, when a remedy reads its values back."""
LONGEST_PAUSE_S = 30
ACCEPTED, NO_CONTENT = 202, 204
_MAX_REDIRECTS = 3
_NOT_CARRIED_OUT = (429, 503)
_GATEWAY_TROUBLE = (502, 504)


@dataclass(frozen=True)
class Reply:
    body: Resource
    etag: str = ""
    location: str = ""
    status: int = 200


def _origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, "" if "@" in parts.netloc else parts.hostname or "", parts.port or 443


def base_url(address: str) -> str:
    address = address.strip()
    if re.fullmatch(r"[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", address):
        address = f"[{address}]"
    found = re.fullmatch(r"(?i)(?:https://)?(([a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?)(/redfish/v1)?/?", address)
    if not found or int(found[3] or 0) > 65535:
        # Not quoted, because a refused address may have a password in it.
        raise RedfishError("a BMC's address is HOST, HOST:PORT or https://HOST, with no http:// and no password")
    return f"https://{found[1]}"


@dataclass
class Client:
    address: str
    username: str
    password: str = field(repr=False)
    validate_certs: bool = True
    ca_path: str | None = None
    timeout_s: float = 30

    def __post_init__(self) -> None:
        self.url = base_url(self.address)
        self._token = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()

    def get(self, path: str) -> Resource:
        reply = self.request("GET", path)
        if reply.status in (ACCEPTED, NO_CONTENT):
            raise self._error(f"GET {path} gave HTTP {reply.status} in place of the resource", reply.status)
        return reply.body

    def members(self, path: str) -> list[Resource]:
        """Those that have an address."""
        return [member for member in self.collection(path)["Members"] if link(member)]

    def collection(self, path: str, most: int = MAX_MEMBERS) -> Resource:
        """Its first page, with the members of all."""
        first: Resource = {}
        found: list[Resource] = []
        for _page in range(MAX_MEMBERS):
            page = self.get(path)
            if not isinstance(page.get("Members"), list):
                raise self._error(f"{path} is not a collection")
            first = first or page
            found += page["Members"]
            if len(found) > most:
                break
            if not (path := str(at(page, "Members@odata.nextLink") or "")):
                return {**first, "Members": found}
        raise self._error(f"a collection has more than {most} members")

    def request(self, method: str, path: str, body: Mapping[str, object] | None = None, etag: str = "") -> Reply:
        """A write is repeated only where the BMC says that it did not carry it out."""
        give_up_at = time.monotonic() + 2 * self.timeout_s
        for pause_s in PAUSES_S:
            try:
                return self._request_once(method, path, body, etag)
            except Busy as busy:
                if time.monotonic() > give_up_at or (method != "GET" and busy.status not in _NOT_CARRIED_OUT):
                    raise
                time.sleep(min(max(pause_s, busy.retry_after_s), LONGEST_PAUSE_S))
        return self._request_once(method, path, body, etag)

    def _request_once(self, method: str, path: str, body: Mapping[str, object] | None, etag: str) -> Reply:
        headers = {"Accept": "application/json", "OData-Version": "4.0", "Authorization": f"Basic {self._token}"}
        headers |= {"Content-Type": "application/json"} if body else {}
        headers |= {"If-Match": etag} if etag else {}
        for _hop in range(_MAX_REDIRECTS + 1):
            try:
                return self._send(method, path, headers, body)
            except urllib.error.HTTPError as error:
                if error.code not in (301, 302, 307, 308) or not error.headers.get("Location"):
                    raise self._refusal(method, path, error) from None
                path = error.headers["Location"]
            except (OSError, http.client.HTTPException, UrlsConnectionError, ValueError, RecursionError) as error:
                raise self._failure(path, error) from None
        raise self._error(f"{path} redirects without end")

    def _send(self, method: str, path: str, headers: dict[str, str], body: Mapping[str, object] | None) -> Reply:
        url = urljoin(self.url, path)
        if _origin(url) != _origin(self.url):
            raise self._error(f"it points to another origin ({url[:200]}), which is not given the credentials")
        with open_url(
            url,
            data=json.dumps(body) if body else None,
            headers=headers,
            method=method,
            timeout=self.timeout_s,
            validate_certs=self.validate_certs,
            ca_path=self.ca_path,
            follow_redirects="none",
            use_proxy=False,
            use_netrc=False,
        ) as response:
            data = response.read(MAX_BODY_BYTES + 1)
            etag, location = (response.headers.get(name, "") for name in ("ETag", "Location"))
            status = response.status
            if len(data) <= MAX_BODY_BYTES and getattr(response, "length", None):
                raise http.client.IncompleteRead(data)
        if len(data) > MAX_BODY_BYTES:
            raise self._error(f"{path} is larger than {MAX_BODY_BYTES >> 20} MiB")
        parsed = json.loads(data) if method == "GET" and (data or status == 200) else {}
        if not isinstance(parsed, dict):
            raise self._error(f"{path} is not a Redfish resource")
        return Reply(cast(Resource, parsed), etag or str(parsed.get("@odata.etag") or ""), location, status)

    def _error(self, message: str, status: int = 0) -> RedfishError:
        for secret in filter(None, (self._token, self.password, json.dumps(self.password)[1:-1])):
            message = message.replace(secret, "********")
        return RedfishError(f"BMC {self.url}: {message[:600]}", status)

    def _refusal(self, method: str, path: str, error: urllib.error.HTTPError) -> RedfishError:
        if error.code == 401:
            return self._error(f"the password of user '{self.username}' was refused (HTTP 401)", 401)
        try:
            details = json.loads(error.read(1 << 16))["error"]
            said = " ".join(item["Message"] for item in details.get("@Message.ExtendedInfo", [])) or details["message"]
        except (ValueError, LookupError, TypeError, AttributeError, OSError, http.client.HTTPException):
            said = error.reason
        hint = " The user may lack the right, or the BMC a licence." if error.code == 403 else ""
        refusal = self._error(f"{method} {path} gave HTTP {error.code}: {said}{hint}", error.code)
        wait_s = error.headers.get("Retry-After", "")
        passing = error.code in (*_NOT_CARRIED_OUT, *_GATEWAY_TROUBLE)
        return Busy(refusal, float(wait_s) if wait_s.isdecimal() else 0) if passing else refusal

    def _failure(self, path: str, error: Exception) -> RedfishError:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, socket.timeout):
            return Busy(self._error(f"no answer for {path} within {self.timeout_s:g} s"))
        if isinstance(cause, ssl.SSLCertVerificationError):
            return self._error(
                f"its certificate is not trusted ({cause.verify_message}). Give the CA's file as ca_path, "
                "or set validate_certs to false"
            )
        if isinstance(cause, (json.JSONDecodeError, UnicodeDecodeError, RecursionError)):
            return self._error(f"{path} is not JSON")
        failure = self._error(f"{path} cannot be fetched: {cause}")
        dropped = isinstance(cause, (ConnectionError, http.client.IncompleteRead, ssl.SSLEOFError))
        return Busy(failure) if dropped else failure
