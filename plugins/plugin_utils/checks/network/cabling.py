"""`fabric.cabling`: each rail goes to the same switch as it does on the other nodes of its leaf group."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Optional

from ....module_utils.base.network_facts import Neighbor, NicSettings
from ....module_utils.collect.nics import Nic, NicFacts
from ...model.checks import FAIL, UNKNOWN, WARN, Finding, Rule
from ..evidence import not_verified
from ..fabric.rails import backend_nics
from ..host_parts import unless_required
from .ports import each_port, lacking

CABLING = "fabric.cabling"
START_LLDPD = "Run lldpd on the node, and LLDP on its switch ports. A neighbour takes up to 30 s to appear."
Switches = tuple[Optional[str], ...]
"""A node's chassis ids, by rail."""


class Cable(NamedTuple):
    rail: int
    gpu: str
    device: str
    netdev: str | None
    switch: Neighbor | None


def _switches_heard(settings: NicSettings) -> list[Neighbor]:
    """A NIC's firmware may speak LLDP too, with no system name."""
    neighbors = settings.get("neighbors", [])
    return list({it["chassis"]: it for it in [it for it in neighbors if it["name"]] or neighbors}.values())


def switch_of(settings: NicSettings) -> Neighbor | None:
    heard = _switches_heard(settings)
    return heard[0] if len(heard) == 1 else None


def cables_of(facts: NicFacts, rule: Rule) -> list[Cable]:
    cables = []
    for rail, (gpu, device) in enumerate(backend_nics(facts, rule).items()):
        if device:
            switch = switch_of(facts.get("settings", {}).get(device, {}))
            cables.append(Cable(rail, gpu, device, facts["nics"][device]["netdev"], switch))
    return cables


def _name(switch: Neighbor) -> str:
    return switch["name"] or switch["chassis"]


def judge(facts: NicFacts, rule: Rule) -> Iterator[Finding]:
    def examine(_device: str, _nic: Nic, settings: NicSettings) -> Iterator[Finding]:
        if "neighbors" not in settings:
            yield lacking(settings, "neighbors", rule, START_LLDPD)
        elif not (heard := _switches_heard(settings)):
            yield unless_required(rule, "no LLDP neighbour", START_LLDPD)
        elif heard[1:]:
            observed = f"several LLDP neighbours: {', '.join(map(_name, heard[:4]))}"
            yield unless_required(
                rule, observed, "Keep the switch from passing LLDP on. An old neighbour expires in minutes."
            )

    return each_port(facts, rule, examine, "each names its switch over LLDP")


def _switches(cables: list[Cable]) -> Switches:
    by_rail = {cable.rail: cable.switch["chassis"] for cable in cables if cable.switch}
    return tuple(by_rail.get(rail) for rail in range(max(by_rail, default=-1) + 1))


def _on(switches: Switches, rail: int) -> str | None:
    return switches[rail] if rail < len(switches) else None


class _Fleet:
    """Nodes that are cabled alike are looked at once."""

    def __init__(self, nodes: Mapping[str, list[Cable]], runs: Mapping[str, str]) -> None:
        self._seen = {(it.switch["chassis"], runs[host]) for host, own in nodes.items() for it in own if it.switch}
        self.counts = Counter(map(_switches, nodes.values()))
        self.names = {it.switch["chassis"]: _name(it.switch) for own in nodes.values() for it in own if it.switch}
        self._users: dict[str, list[Switches]] = defaultdict(list)
        for switches in self.counts:
            for switch in filter(None, set(switches)):
                self._users[switch].append(switches)

    def leaf_group(self, own: Switches) -> Counter[Switches]:
        """The nodes that share the switches of at least half of these rails, in whatever order, and this one."""
        known = list(filter(None, own))
        shared = Counter(other for switch in known for other in self._users[switch])
        return Counter({other: self.counts[other] for other, rails in shared.items() if 2 * rails >= len(known)})

    def misplaced(self, cable: Cable, switch: Neighbor, group: Counter[Switches], run: str) -> Iterator[Finding]:
        votes = Counter[str]()
        for switches, count in group.items():
            votes.update(dict.fromkeys(filter(None, [_on(switches, cable.rail)]), count))
        nodes, alike = sum(votes.values()), votes.pop(switch["chassis"])
        if not votes or alike > max(votes.values()):
            return
        ((usual, count),) = votes.most_common(1)
        observed = f"rail {cable.rail} ({cable.netdev}) goes to {_name(switch)}, port {switch['port']}"
        expected = f"{self.names[usual]}, as on {count} of the {nodes} nodes of its leaf group"
        # Nodes whose rail goes elsewhere use this switch for another rail.
        crossed = any(_on(it, cable.rail) not in (None, switch["chassis"]) for it in self._users[switch["chassis"]])
        if alike > 1 and not crossed:  # A rail may have more leaves than the others.
            yield Finding(WARN, observed, expected, cable.device, "Compare cabling.csv with the cabling plan.")
        elif not crossed and (usual, run) not in self._seen:
            remedy = "Those were read in another run, so a switch may have been replaced. Run the fabric stage on all."
            yield Finding(UNKNOWN, observed, expected, cable.device, remedy)
        elif alike == count:
            remedy = "As many nodes are cabled each way. Compare cabling.csv with the cabling plan."
            yield Finding(UNKNOWN, observed, expected, cable.device, remedy)
        else:
            remedy = f"Move the cable of rail {cable.rail} to {self.names[usual]}, then run the fabric stage again."
            yield Finding(FAIL, observed, expected, cable.device, remedy)


def compare_cables(nodes: Mapping[str, list[Cable]], runs: Mapping[str, str]) -> dict[str, list[Finding]]:
    """`runs` has the run in which each node was read."""
    fleet, findings = _Fleet(nodes, runs), {}
    for host, cables in nodes.items():
        group = fleet.leaf_group(_switches(cables))
        findings[host] = [
            found for it in cables if it.switch for found in fleet.misplaced(it, it.switch, group, runs[host])
        ]
        if sum(group.values()) == 1:
            observed = "no other node shares its switches, so its cabling was compared with none"
            findings[host].append(not_verified(observed, "Compare cabling.csv with the cabling plan."))
    return findings
