"""What this node's OpenSSH server says about itself."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from typing import TypedDict

from ..base.machine import Machine, Unreadable
from .network import answer_of

PID_FILE = "/run/sshd.pid"
HOST_KEY = re.compile(r"[a-z0-9@.-]+ [A-Za-z0-9+/]+=*")


class SshServer(TypedDict):
    port: int
    host_keys: list[str]


def _running_options(machine: Machine) -> list[str]:
    """The server may have been started with another file or port than the default."""
    pid = machine.read_value(PID_FILE) or ""
    title = (machine.read_value(f"/proc/{pid}/cmdline") or "").replace("\0", " ") if pid.isdecimal() else ""
    options = re.findall(r" (-[fhop]) ?([^-\s]\S*)", title) if re.match(r"\S*sshd\b", title) else []
    return [word for option in options for word in option]


def server_settings(machine: Machine, user: str = "root", client: str = "127.0.0.1") -> dict[str, list[str]]:
    """As they apply when `user` logs in from the address `client`."""
    connection = f"user={user},host={client},addr={client}"
    completed = machine.run(["sshd", "-T", "-C", connection, *_running_options(machine)])
    if completed.problem:
        raise Unreadable(completed.problem)
    settings = defaultdict(list)
    for name, _space, value in (line.partition(" ") for line in completed.stdout.splitlines()):
        settings[name.lower()].append(value)
    return settings


def describe_server(machine: Machine) -> SshServer | None:
    """None if there is no OpenSSH server."""
    if not machine.which("sshd"):
        return None
    settings = server_settings(machine)
    outward = [place for place in settings["listenaddress"] if not place.startswith(("127.", "[::1]"))]
    ports = [int(port[1]) for place in outward if (port := re.search(r":([0-9]{1,5})( |$)", place))]
    printed = [
        answer_of(machine, ["ssh-keygen", "-y", "-P", "", "-f", machine.locate(path)]) for path in settings["hostkey"]
    ]
    keys = [key[0] for key in map(HOST_KEY.match, printed) if key]
    if not ports or not keys:
        raise Unreadable(f"`sshd -T` names no {'host key that can be read' if ports else 'port'}")
    return {"port": 22 if 22 in ports else ports[0], "host_keys": keys}


def keys_file(machine: Machine, user: str, uid: int, home: str, client: str) -> str:
    """The file that lets `user` in from `client`. Raises Unreadable if no key can."""
    settings = server_settings(machine, user, client)
    if uid == 0 and (refusal := {"no", "forced-commands-only"} & set(settings["permitrootlogin"])):
        raise Unreadable(f"sshd has PermitRootLogin {refusal.pop()}; name another user in acceptance_fabric_user")
    patterns = [word for line in settings["authorizedkeysfile"] for word in line.split() if word != "none"]
    if not patterns or settings["pubkeyauthentication"] != ["yes"]:
        raise Unreadable("sshd has PubkeyAuthentication no or AuthorizedKeysFile none")
    tokens = {"%%": "%", "%h": home, "%u": user, "%U": str(uid)}
    paths = [posixpath.join(home, re.sub(r"%[%huU]", lambda token: tokens[token[0]], word)) for word in patterns]
    return posixpath.normpath(next(filter(machine.exists, paths), paths[0]))
