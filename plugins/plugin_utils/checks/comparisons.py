"""Checks that compare results rather than read evidence. `verdict/outliers.py` and `verdict/drift.py` judge them."""

from __future__ import annotations

from ..model import values
from ..model.checks import Check, Finding, Rule

OUTLIER, DRIFT = "node.outlier", "node.drift"
DRIFT_KINDS = PERFORMANCE, FIRMWARE, SETTINGS, ERRORS, PARTS = "performance", "firmware", "settings", "errors", "parts"
FEWEST_PEERS = 3

_RATES = ("_gbps", "_mbps", "_gbit_s", "_tflops", "_gflops", "_per_s")
_TIMES = ("_s", "_ms", "_us", "_ns")


def shortfall_percent(metric: str, value: float, reference: float) -> float:
    """By how much `value` is worse. Where the unit does not say which way is better, either way counts."""
    if not reference:
        return 0
    excess = 100 * (value - reference) / abs(reference)
    return -excess if f"_{metric}".endswith(_RATES) else excess if metric.endswith(_TIMES) else abs(excess)


def compared_with(value: float, reference: float) -> str:
    return f"{100 * abs(value / reference - 1):.1f} % {'below' if value < reference else 'above'}"


def _group_size(value: object) -> int:
    if values.count(value) < FEWEST_PEERS:
        raise values.BadInput(f"expected {FEWEST_PEERS} or more: of two nodes, neither is the odd one")
    return values.count(value)


def from_results(_evidence: object, rule: Rule) -> list[Finding]:
    raise TypeError(f"{rule.id} compares results, and reads no evidence of its own")


CHECKS = [
    Check(
        OUTLIER,
        "supplemental",
        "No figure is far worse than those of the node's peers",
        from_results,
        limits={
            "min_group_size": _group_size,
            "min_gap_percent": values.positive,
            "min_deviations": values.number,
            "fail": values.flag,
        },
        defaults={"min_group_size": 5, "min_gap_percent": 5, "min_deviations": 3.5, "fail": False},
        compares_results=True,
    ),
    Check(
        DRIFT,
        "supplemental",
        "The node is as it was when it was accepted",
        from_results,
        limits={
            "min_gap_percent": values.positive,
            "max_new_corrected_errors": values.number,
            "fail_on": values.list_of(values.one_of(*DRIFT_KINDS, what="kind of drift"), commas=True),
            "accepted_since": values.optional(values.date),
        },
        defaults={"min_gap_percent": 5, "max_new_corrected_errors": 100, "fail_on": [], "accepted_since": None},
        compares_results=True,
    ),
]
