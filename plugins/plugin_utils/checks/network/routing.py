"""`nic.routing`: each NIC's own address has a way out through that NIC, at the NIC's full MTU."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable, Iterator

from ....module_utils.base.network_facts import NicSettings, Route
from ....module_utils.collect.nics import Gid, Nic, NicFacts
from ...model.checks import FAIL, WARN, Finding, Rule
from ..fabric.rails import gid_of
from ..host_parts import unless_required
from ..remedies import PREPARE
from .ports import each_port, lacking, roce_ports

EXPECTED = "a route through each NIC for its own address, at full MTU"
POINT_TO_POINT_ADDRESSES = 4


def _routable_gid(facts: NicFacts, nic: Nic) -> Gid | None:
    gid = gid_of(facts, nic)
    return gid if gid and gid["scope"] != "link_local" else None


def _routes(facts: NicFacts, rule: Rule) -> list[tuple[Route, str | None]]:
    """Those that there are, each with its interface."""
    found = []
    for name, nic in roce_ports(facts, rule).items():
        gid, routes = _routable_gid(facts, nic), facts.get("settings", {}).get(name, {}).get("routes")
        if gid and routes and (route := routes.get(gid["address"])):
            found.append((route, gid["netdev"] or nic["netdev"]))
    return found


def judge(facts: NicFacts, rule: Rule) -> Iterator[Finding]:
    """A flat subnet for each rail needs neither gateway nor rule, so the lack of one is a fault only beside others."""
    routes = _routes(facts, rule)

    def most(holds: Callable[[Route, str | None], object]) -> bool:
        return 2 * sum(bool(holds(*it)) for it in routes) >= len(routes)

    def examine(_name: str, nic: Nic, settings: NicSettings) -> Iterator[Finding]:
        if "routes" not in settings:
            yield lacking(settings, "routes", rule, f"{PREPARE} for iproute2.")
            return
        if not (gid := _routable_gid(facts, nic)):
            yield unless_required(rule, "the NIC is used without a routable address", "See nic.gid.")
            return
        address, netdev, route = gid["address"], gid["netdev"] or nic["netdev"], settings["routes"][gid["address"]]
        remedy = f"Give {netdev} a table of its own with a default route, and the rule `from {address} lookup TABLE`."
        if not route:
            yield Finding(FAIL, f"no route from {address} goes through {netdev}", remedy=remedy)
            return
        only_subnet = f"{address} on {netdev} has no gateway, and reaches only {route['destination']}"
        if not route["gateway"] and most(lambda other, _netdev: other["gateway"]):
            yield Finding(FAIL, only_subnet, "a gateway, as the node's other NICs have", remedy=remedy)
        elif (
            not route["gateway"]
            and ipaddress.ip_network(route["destination"]).num_addresses <= POINT_TO_POINT_ADDRESSES
        ):
            yield Finding(FAIL if rule["required"] else WARN, only_subnet, remedy=remedy)  # Right for a direct cable.
        elif route["leaves_by"] != [netdev]:
            # RDMA is bound to its NIC and still works. Replies to ping, and rdma_cm, take the other way.
            odd = rule["required"] or most(lambda other, its_netdev: other["leaves_by"] == [its_netdev])
            observed = (
                f"from {address}, {route['destination']} is reached by {', '.join(route['leaves_by']) or 'nothing'}"
            )
            yield Finding(FAIL if odd else WARN, f"{observed}, not by {netdev}", remedy=remedy)
        if route["mtu"] and nic["mtu"] and route["mtu"] < nic["mtu"]:
            observed = f"a route through {netdev} has MTU {route['mtu']}, and the interface {nic['mtu']}"
            yield Finding(FAIL, observed, remedy="Take the MTU off the route.")

    return each_port(facts, rule, examine, EXPECTED)
