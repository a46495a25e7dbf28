"""Which of a node's networks carries the start-up traffic of MPI and RCCL.

Left alone, both try every interface, among them a docker0 with the same address on every node and rails that
the main routing table cannot reach. The network that joins the head node to the hosts is known to work.
"""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..base.machine import Machine, Unreadable

IP = 'PATH="$PATH:/usr/sbin:/sbin" ip -o -4'


class Route(NamedTuple):
    address: str
    source: str
    """This node's address on the way there."""
    local: bool


def answer_of(machine: Machine, argv: Sequence[str]) -> str:
    """What a program prints, or nothing if it fails or is absent."""
    try:
        completed = machine.run(argv, 30)
    except Unreadable:
        return ""
    return "" if completed.problem else completed.stdout


@functools.cache
def route_to(machine: Machine, host: str) -> Route | None:
    """None if the name has no IPv4 address here, or no route leads there."""
    resolved = host if re.fullmatch(r"[0-9.]+", host) else answer_of(machine, ["getent", "ahostsv4", host])
    if not (address := re.match(r"[0-9.]+", resolved)):
        return None
    route = answer_of(machine, ["ip", "-o", "route", "get", address[0]])
    source = re.search(r" src ([0-9.]+)", route)
    return Route(address[0], source[1], route.startswith("local ")) if source else None


def routes_to(machine: Machine, hosts: Iterable[str]) -> list[Route]:
    return [route for host in hosts if (route := route_to(machine, host))]


def address_for_peer(machine: Machine, peer: str, host: str) -> str:
    """How `peer` reaches `host`. A number where possible, since only the head node is known to resolve names."""
    there, back = route_to(machine, host), route_to(machine, peer)
    if there and there.local and peer != host:
        return back.source if back else host
    return there.address if there else host


def default_address(machine: Machine) -> str | None:
    gateway = re.search(r" via ([0-9.]+)", answer_of(machine, ["ip", "-o", "-4", "route", "show", "default"]))
    route = gateway and route_to(machine, gateway[1])
    return route.source if route else None


def usable_address(machine: Machine, address: str, fallback: str | None) -> str:
    """An inventory name may be known only to Ansible."""
    return fallback if fallback and not route_to(machine, address) else address


@functools.cache
def _own_addresses(machine: Machine) -> dict[str, str]:
    listing = answer_of(machine, ["ip", "-o", "-4", "address", "show"])
    return {address: name for name, address in re.findall(r"^\d+: (\S+) +inet ([0-9.]+)", listing, re.M)}


def daemon_network(machine: Machine, routes: Sequence[Route]) -> str:
    """Open MPI's daemons share one setting, and nodes may name their interfaces differently, so subnets serve best."""
    remote, own = [route for route in routes if not route.local], _own_addresses(machine) if routes else {}
    subnets = {_subnet(address) for route in remote for address in (route.address, route.source)}
    # Open MPI 5's daemon crashes if two interfaces match.
    if len({name for address, name in own.items() if _subnet(address) in subnets}) > 1:
        return own.get(remote[0].source, "")
    return ",".join(sorted(subnets))


def _subnet(address: str) -> str:
    return f"{address.rpartition('.')[0]}.0/24"


def own_interfaces(given: str | None, routes: Sequence[Route]) -> str:
    """A word of bash that gives a rank the names of its node's interfaces, or nothing if they are not known."""
    if given and "/" not in given:
        return shlex.quote(given)
    if given:
        shown = f'for each in {shlex.join(given.split(","))}; do case $each in */*) {IP} address show to "$each";; '
        return f"""$({shown}*) echo "0: $each";; esac; done | cut -d' ' -f2 | paste -sd,)"""
    if not (remote := [route for route in routes if not route.local]):
        return "lo" if routes else ""
    # The head node finds itself on lo, and so goes on to the other address.
    asked = f"for peer in {remote[0].source} {remote[0].address}; do {IP} route get $peer; done"
    return rf"$({asked} | sed -n 's/.* dev \([^ ]*\).*/\1/p' | grep -vx -m1 lo)"
