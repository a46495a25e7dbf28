"""What differs between nodes as they are now. A load test's failure against its own group is in `peer_tests.py`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..checks.catalog import check_for
from ..model.checks import Finding
from ..records.run import Evidence
from .node_report import NodeReport
from .peer_tests import ComparedTest, usual_among
from .results import Result, result_of

Found = Iterator[tuple[str, Result]]


def _current_evidence(nodes: Mapping[str, NodeReport]) -> dict[str, dict[str, Evidence]]:
    """By check id and host."""
    found: dict[str, dict[str, Evidence]] = defaultdict(dict)
    for node in nodes.values():
        for result in (result for result in node.results if result.id in node.settings.profile.rules):
            if (
                result.evidence
                and result.evidence.data
                and not result.earlier
                and "trial_for" not in result.evidence.data
            ):
                found[result.id][node.host] = result.evidence
    return found


def compare_readings(nodes: Mapping[str, NodeReport]) -> Found:
    """Hosts may have different overrides; each is held to its own."""
    for check_id, pieces in _current_evidence(nodes).items():
        if not (compare := check_for(check_id).compare):
            continue
        evidence = {host: piece.data for host, piece in pieces.items()}
        outcomes: dict[str, Mapping[str, list[Finding]]] = {}
        for host, piece in pieces.items():
            rule = nodes[host].settings.profile.rules[check_id]
            if (limits := repr(rule.limits)) not in outcomes:
                outcomes[limits] = compare(evidence, rule)
            yield from ((host, result_of(rule, finding, piece)) for finding in outcomes[limits].get(host, []))


def compare_tests(nodes: Mapping[str, NodeReport]) -> Found:
    for check_id, pieces in _current_evidence(nodes).items():
        tests = {host: test for host, piece in pieces.items() if (test := ComparedTest(piece)).figures}
        usual = usual_among(list(tests.values()))
        for host, test in tests.items():
            rule = nodes[host].settings.profile.rules[check_id]
            for comparison in check_for(check_id).comparisons:
                yield from (
                    (host, result_of(rule, it, test.piece)) for it in comparison.judge(test.piece.data, usual, rule)
                )
