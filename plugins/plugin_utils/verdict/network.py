"""What the network's checks cannot see in one reading: the other nodes' cables, and a source that has gone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, cast

from ...module_utils.collect.nics import NicFacts
from ..checks.evidence import NoEvidence
from ..checks.fabric.check import EVIDENCE
from ..checks.fabric.mesh import MESH
from ..checks.network.cabling import CABLING, Cable, cables_of, compare_cables
from ..checks.nic import NICS, backend
from ..model.checks import UNKNOWN, Finding
from .node_report import NodeReport
from .results import Result, result_of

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
        fleet.add(host, list(_no_longer_shown(node)))
    for nodes in fleet.peer_groups(by_inventory_group=False):
        for host, findings in compare_cables(cables_as_found(nodes)).items():
            node = fleet.nodes[host]
            rule, reading = node.settings.profile.rules[CABLING], node.history.of_kind(NICS)[-1]
            fleet.add(host, [result_of(rule, finding, reading) for finding in findings])
