"""The switch at the other end of each cable, as lldpd has heard of it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...base.network_facts import Neighbor
from ..reading import Reading
from .answers import json_from

# Unlike `json`, this form has the same shape for one neighbour as for several.
COMMAND = ["lldpcli", "-f", "json0", "show", "neighbors"]


def _value(section: dict[str, Any], key: str) -> str | None:
    return str(section[key][0]["value"]) if key in section and "value" in section[key][0] else None


def _neighbor(interface: dict[str, Any]) -> Neighbor:
    chassis, port = interface["chassis"][0], interface["port"][0]
    name = _value(port, "descr") if port["id"][0]["type"] == "mac" else None
    return {
        "chassis": str(chassis["id"][0]["value"]),
        "name": _value(chassis, "name"),
        "port": name or _value(port, "id"),
    }


def read_neighbors(reading: Reading, netdevs: Iterable[str]) -> dict[str, list[Neighbor]]:
    """By interface."""
    neighbors: dict[str, list[Neighbor]] = {}
    with json_from(reading, [*COMMAND, "ports", ",".join(netdevs), "summary"]) as answer:
        for interface in answer["lldp"][0].get("interface", []):
            neighbors.setdefault(interface["name"], []).append(_neighbor(interface))
    return neighbors
