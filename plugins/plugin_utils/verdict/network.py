"""What the network's checks cannot see in one reading: other nodes' cables, the job's class, and what has changed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from ...module_utils.collect.nics import NicFacts
from ..checks.evidence import NoEvidence
from ..checks.fabric.check import EVIDENCE, TESTS
from ..checks.fabric.mesh import MESH
from ..checks.fabric.rails import gid_of
from ..checks.network import firmware, qos
from ..checks.network.cabling import CABLING, Cable, cables_of, compare_cables, switch_of
from ..checks.nic import NICS, backend
from ..model.checks import UNKNOWN, Finding
from ..records.run import Evidence
from .node_report import NodeReport
from .results import Result, result_of, safely

if TYPE_CHECKING:
    from .fleet import Fleet

CHECK_OF = {"qos": "nic.qos", "congestion_control": "nic.qos", "routes": "nic.routing", "neighbors": CABLING}


def cables_as_found(nodes: Iterable[NodeReport]) -> dict[str, list[Cable]]:
    """By host, from each node's latest reading of its NICs."""
    found = {}
    for node in nodes:
        rule, readings = node.settings.profile.rules.get(CABLING), node.history.of_kind(NICS)
        if rule and rule.enabled and readings and "settings" in readings[-1].data:
            with contextlib.suppress(NoEvidence):  # The check itself reports that.
                found[node.host] = cables_of(cast(NicFacts, readings[-1].data), rule)
    return found


OTHER_CLASS = (
    "A job gives every node the head node's class, unless the test sets its own. Give all the lossless one, or test "
    "groups that differ in runs of their own, with acceptance_force."
)


def _paths(facts: NicFacts, for_mesh: bool) -> Iterator[tuple[str, str, object]]:
    """The device, the name and the value of all that shows where a NIC's packets go."""
    for device, nic in facts.get("nics", {}).items():
        settings = facts.get("settings", {}).get(device, {})
        if switch := switch_of(settings):
            yield device, "switch port", f"{switch['port']} of {switch['chassis']}"
        if for_mesh and (gid := gid_of(facts, nic)) and "address" in gid:
            yield device, "address", f"{gid['address']} on {gid['netdev']}"
            yield device, "MTU", nic["mtu"]
            if route := settings.get("routes", {}).get(gid["address"]):
                yield device, "gateway", route["gateway"]


def changed_path(node: NodeReport, check_id: str, test: Evidence) -> str:
    """Since the reading that the test's job was made from. One that does not show a value changes nothing."""
    readings, began = node.history.of_kind(NICS), node.history.began_at(test)
    start = max((number for number, it in enumerate(readings) if it.stamp <= began), default=0)
    first: dict[tuple[str, str], object] = {}
    for facts in (cast(NicFacts, it.data) for it in readings[start:]):
        for device, name, value in _paths(facts, check_id == MESH):
            was = first.setdefault((facts["nics"][device]["address"], name), value)
            if was != value and device in _backend_devices(node):
                return f"the {name} of {device} has changed from {was} to {value}"
    return ""


def _classes_of_the_traffic(node: NodeReport) -> Iterator[Result]:
    """`nic.qos` comes before the traffic, and knows only this node's variables. Each test says what it was given."""
    judged = next((it.evidence for it in node.results if it.id == qos.QOS and it.evidence), None)
    if not judged or not judged.data:
        return
    rule, own = node.settings.profile.rules[qos.QOS], cast(NicFacts, judged.data)
    others = {
        tuple(given.items()): result.id
        for result in node.results
        if result.id in TESTS and result.evidence and not result.earlier
        for given in result.evidence.data.get("traffic_classes", [])
        if not given.items() <= own.items()
    }
    known = safely(partial(qos.judge, own, rule)) if others else []
    for given, check_id in others.items():
        for found in safely(partial(qos.judge, cast(NicFacts, {**own, **dict(given)}), rule)):
            if found not in known:
                observed = f"as {check_id} was run: {found.observed}"
                yield result_of(rule, replace(found, observed=observed, remedy=OTHER_CLASS), judged)


def _firmware_no_longer_shown(node: NodeReport) -> Iterator[Result]:
    current = node.history.current
    if current and any(it.id == firmware.FIRMWARE and it.evidence for it in node.results):
        earlier = (it.inventory for it in node.history.inventories)
        for found in firmware.no_longer_read(earlier, current.inventory):
            yield result_of(node.settings.profile.rules[firmware.FIRMWARE], found, current)


def _shown(facts: NicFacts) -> set[tuple[str, str]]:
    """By device and setting."""
    settings = facts.get("settings", {}).items()
    return {(device, key) for device, own in settings for key, value in own.items() if value or key != "neighbors"}


def _no_longer_shown(node: NodeReport) -> Iterator[Result]:
    """Stopping lldpd or removing a tool must not turn a fault into something that is merely not verified."""
    doubted = {result.id: result for result in node.results if result.finding.not_verified}
    lost: dict[str, set[str]] = {}
    if doubted.keys() & CHECK_OF.values():
        shown = [_shown(cast(NicFacts, it.data)) for it in node.history.of_kind(NICS)]
        for device, key in set.union(*shown) - shown[-1]:
            if key in CHECK_OF and device in _backend_devices(node):
                lost.setdefault(CHECK_OF[key], set()).add(device)
    shares = node.history.of_kind(EVIDENCE.format(id=MESH)) if MESH in doubted else []
    if any("round" in trial for share in shares for trial in share.data.get("trials", [])):
        lost[MESH] = {"this node"}
    for check_id in sorted(lost.keys() & doubted.keys()):
        doubt = doubted[check_id].finding
        observed = f"an earlier run could verify this for {', '.join(sorted(lost[check_id]))}; now {doubt.observed}"
        gap = Finding(UNKNOWN, observed, doubt.expected, remedy=doubt.remedy)
        yield result_of(node.settings.profile.rules[check_id], gap, doubted[check_id].evidence)


def _backend_devices(node: NodeReport) -> list[str]:
    with contextlib.suppress(NoEvidence, LookupError):
        facts = cast(NicFacts, node.history.of_kind(NICS)[-1].data)
        return list(backend(facts, node.settings.profile.rules["nic.ports"]))
    return []


def review_network(fleet: Fleet) -> None:
    """A leaf group may span the inventory's groups, so cables are compared across those."""
    for host, node in fleet.nodes.items():
        fleet.add(host, [*_no_longer_shown(node), *_firmware_no_longer_shown(node), *_classes_of_the_traffic(node)])
    for nodes in fleet.peer_groups(by_inventory_group=False):
        cables = cables_as_found(nodes)
        runs = {host: fleet.nodes[host].history.of_kind(NICS)[-1].run for host in cables}
        for host, findings in compare_cables(cables, runs).items():
            node = fleet.nodes[host]
            rule, reading = node.settings.profile.rules[CABLING], node.history.of_kind(NICS)[-1]
            fleet.add(host, [result_of(rule, finding, reading) for finding in findings])
