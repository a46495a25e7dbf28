"""What one step's result shows, whatever came before or after it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from ...module_utils.base.facts import Gpu, Inventory
from ...module_utils.tools.outcome import Outcome
from ..checks.catalog import check_for, check_of
from ..checks.sensors import JUDGES, THROTTLING, idle_gpus, lowered_caps
from ..checks.step_evidence import StepEvidence
from ..checks.under_load import findings_under_load
from ..model.checks import ACCEPTABLE, FAIL, PASS, UNKNOWN, Finding, GpuModel, Reason, Rule
from ..model.clues import FACTS, Clue
from ..records.kinds import StoredStep
from .results import safely
from .watch_rules import Rules, watch_limits


def _tool_findings(result: StepEvidence, rule: Rule) -> list[Finding]:
    if result["outcome"] == Outcome.PASSED and "trial_for" in result:  # Too short to be held to the limits.
        return [Finding(PASS, "the tool ran, and its output was understood")]
    findings = safely(lambda: check_of(rule).judge(result, rule))
    if result["outcome"] == Outcome.PASSED:
        return findings
    # A step that was cut short lacks the keys that its check reads, and must never come out as a pass.
    findings = [finding for finding in findings if finding.code != Reason.NOT_UNDERSTOOD]
    if all(finding.status in ACCEPTABLE for finding in findings):
        status = FAIL if result["outcome"] == Outcome.FAILED else UNKNOWN
        findings.append(Finding(status, "; ".join(result["problems"]), remedy="Read the evidence, then run again."))
    return findings


def gpus_of_model(facts: Inventory, model: GpuModel) -> dict[str, Gpu]:
    return {at: gpu for at, gpu in (facts.get("gpus") or {}).items() if gpu["device_id"] == model["device_id"]}


def step_findings(stored: StoredStep, facts: Inventory, rule: Rule, rules: Rules) -> list[Finding]:
    """What the tool said, and what the node did meanwhile."""
    result = cast(StepEvidence, {**stored, "inventory": facts})
    if excuse := check_of(rule).excuse:
        result = excuse(result, rule)
    gpus, limits = gpus_of_model(result["inventory"], rule.gpu), watch_limits(rules)

    def seen_by_the_watch() -> Iterator[Finding]:
        for finding in findings_under_load(result, limits, gpus):
            yield (
                replace(finding, reported_under=rules.get(THROTTLING)) if finding.code == Reason.THROTTLED else finding
            )
        yield from (*idle_gpus(result, rule), *lowered_caps(result))
        for other in (rules[check_id] for check_id in JUDGES if check_id in limits):
            yield from (replace(it, reported_under=other) for it in check_for(other.id).judge(result, other))
        yield Finding(PASS, "")

    watched = [replace(it, clues=it.clues or (Clue((FACTS,)),)) for it in safely(seen_by_the_watch)]
    return [*_tool_findings(result, rule), *(finding for finding in watched if finding.status != PASS)]
