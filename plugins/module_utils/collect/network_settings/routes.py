"""Follows iproute2's rules and tables as the kernel would. Asking it instead would need the peers' addresses."""

from __future__ import annotations

import ipaddress
from typing import Any, NamedTuple, Union

from ...base.network_facts import Route
from ..reading import Reading
from .answers import json_from

Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]
EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
# A rule with one of these is for other traffic than RoCE's.
SELECTORS = frozenset(("fwmark", "uid_start", "tun_id", "suppress_prefixlen"))


class _Rule(NamedTuple):
    source: Network
    inverted: bool
    oif: str | None
    table: str | None
    """None stands for the table of the address's VRF."""


class _Entry(NamedTuple):
    destination: Network
    hops: dict[str, str | None]
    """The gateway, by interface. Empty if packets go nowhere."""
    mtu: int | None


def _network(text: str, version: int) -> Network:
    return ipaddress.ip_network(EVERYWHERE[version] if text in ("all", "default") else text, strict=False)


def _rule(rule: dict[str, Any], version: int) -> _Rule:
    source = f"{rule['src']}/{rule['srclen']}" if "srclen" in rule else rule["src"]
    return _Rule(_network(source, version), "not" in rule, rule.get("oif"), rule.get("table"))


def _entry(route: dict[str, Any], version: int) -> _Entry:
    hops = route.get("nexthops", [route]) if route.get("type", "unicast") == "unicast" else []
    gateways = {hop.get("dev", ""): hop.get("gateway") or hop.get("via", {}).get("host") for hop in hops}
    mtu = next((int(metric["mtu"]) for metric in route.get("metrics", []) if "mtu" in metric), None)
    return _Entry(_network(route["dst"], version), gateways, mtu)


class Routing:
    """Of one IP version."""

    def __init__(self, reading: Reading, version: int) -> None:
        with json_from(reading, ["ip", "-j", f"-{version}", "rule", "show"]) as rules:
            self.rules = [
                _rule(rule, version)
                for rule in rules
                if rule.keys() & {"table", "l3mdev"} and rule.get("iif", "lo") == "lo" and SELECTORS.isdisjoint(rule)
            ]
        self.tables: dict[str, list[_Entry]] = {}
        self.table_of_address: dict[str, str] = {}
        with json_from(reading, ["ip", "-j", f"-{version}", "route", "show", "table", "all"]) as routes:
            for route in routes:
                table = route.get("table", "main")
                if route.get("type") == "local":
                    self.table_of_address[route["dst"]] = table
                elif route.get("type") not in ("broadcast", "multicast", "anycast"):
                    self.tables.setdefault(table, []).append(_entry(route, version))

    def _tables_for(self, address: str, oif: str | None) -> list[list[_Entry]]:
        source = ipaddress.ip_address(address)
        rules = (it for it in self.rules if (source in it.source and it.oif in (None, oif)) != it.inverted)
        return [self.tables.get(rule.table or self.table_of_address.get(address, ""), []) for rule in rules]

    def _leaves_by(self, address: str, destination: Network) -> list[str]:
        for table in self._tables_for(address, None):
            covering = [
                entry
                for entry in table
                if entry.destination.prefixlen <= destination.prefixlen and entry.destination.overlaps(destination)
            ]
            if covering:  # Among equals, the lowest metric is listed first.
                return sorted(max(covering, key=lambda entry: entry.destination.prefixlen).hops)
        return []

    def route_of(self, address: str, netdev: str) -> Route | None:
        entries = (entry for table in self._tables_for(address, netdev) for entry in table)
        if not (own := [entry for entry in entries if netdev in entry.hops and not entry.destination.is_link_local]):
            return None
        widest = min(own, key=lambda entry: (not entry.hops[netdev], entry.destination.prefixlen))
        return {
            "destination": str(widest.destination),
            "gateway": widest.hops[netdev],
            "mtu": min((entry.mtu for entry in own if entry.mtu), default=None),
            "leaves_by": self._leaves_by(address, widest.destination),
        }
