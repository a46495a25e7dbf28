"""`fabric.node_errors`: what a node's own watch saw while it was part of a fabric job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...module_utils.base.facts import Gpu
from ...module_utils.tools.outcome import Outcome
from ..model.checks import FAIL, PASS, UNKNOWN, Check, Finding, Reason, Rule
from .evidence import not_verified
from .sensors import JUDGES
from .step_evidence import StepEvidence
from .under_load import EXPECTED, Limits, findings_under_load

FABRIC_WATCH, NODE_ERRORS = "fabric-watch", "fabric.node_errors"


class FabricWatch(StepEvidence, total=False):
    """With what it is held to. Only `key` is there if the node kept no watch."""

    limits: Limits
    gpus: Mapping[str, Gpu]


def _unwatched(_rule: Rule) -> Finding:
    return not_verified("the node was not watched in a fabric job", "Run the fabric stage with acceptance_force=true.")


def _faults(data: FabricWatch) -> Iterator[Finding]:
    """Only what a reboot could hide. The rest shows in the reading after the job, which `nic.counters` demands."""
    for finding in findings_under_load(data, data["limits"], data["gpus"]):
        if finding.status in (FAIL, UNKNOWN) and (finding.lasts or finding.code == Reason.CPER_UNREAD):
            yield finding
        elif finding.status == UNKNOWN:
            yield not_verified(finding.observed, finding.remedy)


def _sensor_findings(data: FabricWatch) -> Iterator[Finding]:
    """A watch always ends by being cancelled, which is no excuse for missing samples."""
    whole: FabricWatch = data if data.get("rebooted") else {**data, "outcome": Outcome.PASSED}
    for check_id in (check_id for check_id in JUDGES if check_id in data["limits"]):
        yield from (it for it in JUDGES[check_id](whole, data["limits"][check_id]) if it.status in (FAIL, UNKNOWN))


def judge(data: FabricWatch, rule: Rule) -> Iterator[Finding]:
    if "outcome" in data:
        yield from _faults(data)
        yield from _sensor_findings(data)
    yield Finding(PASS, EXPECTED, EXPECTED) if "watch" in data else _unwatched(rule)


CHECKS = [
    Check(
        NODE_ERRORS,
        "fabric",
        "No GPU or host fault, and no crash, during the fabric tests",
        judge,
        evidence=FABRIC_WATCH,
        missing=_unwatched,
    )
]
