"""Reads `rdma link`, `rdma statistic -j`, `ibv_devinfo` and `ethtool -S`."""

from __future__ import annotations

import json
import re
from typing import Any, TypedDict

from ..base.machine import Unreadable


class RdmaLink(TypedDict):
    ifname: str
    port: int | None
    state: str | None
    physical_state: str | None
    netdev: str | None


class VerbsDevice(TypedDict):
    fw_ver: str | None
    ports: dict[str, dict[str, int | str | None]]
    """By port number: `state`, `active_mtu` and `link_layer`, as printed."""


def _objects(text: str, tool: str) -> list[dict[str, Any]]:
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{tool} did not print JSON") from error
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and "ifname" in entry for entry in entries):
        raise Unreadable(f"{tool} did not print a list of devices")
    return entries


def parse_links(text: str) -> list[RdmaLink]:
    """The text form or the JSON one."""
    if text.lstrip().startswith("["):
        entries = _objects(text, "rdma link")
    else:
        entries = []
        for name, port, rest in re.findall(r"^link (\S+)/([0-9]{1,4}) (.*)", text, re.M):
            words = rest.split()
            entries.append({**dict(zip(words[::2], words[1::2])), "ifname": name, "port": int(port)})
    return [
        RdmaLink(
            ifname=entry["ifname"],
            port=entry.get("port"),
            state=entry.get("state"),
            physical_state=entry.get("physical_state"),
            netdev=entry.get("netdev"),
        )
        for entry in entries
    ]


def parse_statistics(text: str) -> dict[str, dict[str, int]]:
    """Counters by device, its ports added together."""
    devices: dict[str, dict[str, int]] = {}
    for entry in _objects(text, "rdma statistic"):
        counters = devices.setdefault(str(entry["ifname"]), {})
        for name, value in entry.items():
            if isinstance(value, int) and name not in ("ifindex", "port"):
                counters[name] = counters.get(name, 0) + value
    return devices


def parse_devinfo(text: str) -> dict[str, VerbsDevice]:
    """What the verbs library can open, by device. `transport` is left out: it says InfiniBand on RoCE too."""
    devices: dict[str, VerbsDevice] = {}
    device: VerbsDevice | None = None
    port: dict[str, int | str | None] = {}
    for name, value in re.findall(r"^[ \t]*(\w+):[ \t]+(\S+)", text, re.M):
        if name == "hca_id":
            device = devices[value] = {"fw_ver": None, "ports": {}}
            port = {}
        elif name == "fw_ver" and device:
            device["fw_ver"] = value
        elif name == "port" and device:
            port = device["ports"][value] = dict.fromkeys(("state", "active_mtu", "link_layer"))
        elif name in port:
            port[name] = int(value) if re.fullmatch(r"[0-9]{1,9}", value) else value
    return devices


def parse_ethtool(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"^[ \t]+(\S[^:\n]*): ([0-9]{1,20})\s*$", text, re.M)}
