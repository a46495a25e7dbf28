"""`fabric.node_errors`: what a node's own watch saw while it was part of a fabric job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...module_utils.base.facts import Gpu
from ...module_utils.jobs.status import StepResult
from ..model.checks import FAIL, PASS, UNKNOWN, Check, Finding, Rule
from .evidence import not_verified
from .under_load import EXPECTED, Limits, findings_under_load

FABRIC_WATCH, NODE_ERRORS = "fabric-watch", "fabric.node_errors"


class FabricWatch(StepResult, total=False):
    """With what it is held to. Only `key` is there if the node kept no watch."""

    key: str
    limits: Limits
    gpus: Mapping[str, Gpu]


def _unwatched(_rule: Rule) -> Finding:
    return not_verified("the node was not watched in a fabric job", "Run the fabric stage with acceptance_force=true.")


def judge(data: FabricWatch, rule: Rule) -> Iterator[Finding]:
    """Only what a reboot could hide. The rest shows in the reading after the job, which `nic.counters` demands."""
    for finding in findings_under_load(data, data["limits"], data["gpus"]) if "outcome" in data else ():
        if finding.lasts and finding.status in (FAIL, UNKNOWN):
            yield finding
        elif finding.status == UNKNOWN:
            yield not_verified(finding.observed, finding.remedy)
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
