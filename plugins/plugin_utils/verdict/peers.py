"""What the checks find by comparing a node with its peers. A load test that failed that way is not undone by luck."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..checks.catalog import check_for
from ..config.waivers_and_repairs import names_finding
from ..model.checks import FAIL, Finding, Rule
from ..records.kinds import REPAIR, STEP
from ..records.run import Evidence
from .entries import finding_id
from .identity import what_changed
from .ledger import repair_in
from .node_report import NodeReport
from .results import Result, result_of

WHAT_CLOSES = (
    "It counts until a change of setup, a replacement or a repair record is followed by a pass. "
    "After a repair record, test again with acceptance_force=true."
)


def _current_evidence(peers: Mapping[str, NodeReport]) -> dict[str, dict[str, Evidence]]:
    """By check id and host."""
    found: dict[str, dict[str, Evidence]] = defaultdict(dict)
    for node in peers.values():
        for result in node.results:
            compared = result.id in node.settings.profile.rules and check_for(result.id).compare
            if compared and result.evidence and result.evidence.data and not result.earlier:
                found[result.id][node.host] = result.evidence
    return found


def _result(rule: Rule, finding: Finding, piece: Evidence) -> Result:
    if piece.kind != STEP or finding.status != FAIL:
        return result_of(rule, finding, piece)
    result = result_of(rule, replace(finding, remedy=f"{finding.remedy} {WHAT_CLOSES}"), piece)
    return replace(result, finding_id=finding_id(piece.uid, rule.id, finding.subject, "peers"))


def _compare(
    check_id: str, pieces: Mapping[str, Evidence], peers: Mapping[str, NodeReport]
) -> Iterator[tuple[str, Result]]:
    """Hosts may have different overrides; each is held to its own."""
    compare, evidence = check_for(check_id).compare, {host: piece.data for host, piece in pieces.items()}
    outcomes: dict[str, Mapping[str, list[Finding]]] = {}
    for host, piece in pieces.items():
        rule = peers[host].settings.profile.rules[check_id]
        if compare and (limits := repr(rule.limits)) not in outcomes:
            outcomes[limits] = compare(evidence, rule)
        yield from ((host, _result(rule, finding, piece)) for finding in outcomes[limits].get(host, []))


def _tests_before(node: NodeReport, check_id: str, current: Evidence) -> list[Evidence]:
    """Those under the node's present setup, latest first."""
    history, stage = node.history, node.settings.profile.rules[check_id].stage
    return [
        piece
        for piece in reversed(history.steps.get(check_id, []))
        if piece.stamp < current.stamp
        and not piece.damage
        and "trial_for" not in piece.data
        and not what_changed(history.identity_at(piece), history.identity, stage)
    ]


def _repair_between(node: NodeReport, failure: Result, test: Evidence, retest: Evidence) -> Evidence | None:
    repairs = (it for it in node.history.with_copies(REPAIR) if test.stamp < it.stamp < node.history.began_at(retest))
    named = failure.finding_id, failure.id, [failure.finding.subject]
    return next((it for it in repairs if names_finding(repair_in(it), *named)), None)


def _earlier_failures(
    check_id: str, current: Mapping[str, Evidence], peers: Mapping[str, NodeReport]
) -> Iterator[tuple[str, Result]]:
    """Each node goes back one test at a time, so nodes that were tested again together meet as they did then."""
    before = {host: _tests_before(peers[host], check_id, piece) for host, piece in current.items()}
    while then := {host: tests.pop(0) for host, tests in before.items() if tests}:
        for host, result in _compare(check_id, {**current, **then}, peers):
            if host in then and result.status == FAIL:
                if repair := _repair_between(peers[host], result, then[host], current[host]):
                    peers[host].repaired_comparisons.append((repair, result.finding_id))
                else:
                    yield host, replace(result, earlier=True)


def compare_peers(nodes: list[NodeReport]) -> dict[str, list[Result]]:
    peers, found = {node.host: node for node in nodes}, defaultdict(list)
    for check_id, current in _current_evidence(peers).items():
        for host, result in (*_compare(check_id, current, peers), *_earlier_failures(check_id, current, peers)):
            found[host].append(result)
    return found
