"""Judges the checks that put load on the node, and finds which of their steps are still outstanding."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from ...module_utils.base.facts import Inventory
from ...module_utils.tools.outcome import Outcome
from ..checks import logs
from ..checks.catalog import check_for
from ..checks.step_evidence import StepEvidence
from ..checks.under_load import findings_under_load
from ..config.profile import Profile
from ..model.checks import (
    ACCEPTABLE,
    FAIL,
    NOT_RUN,
    PASS,
    UNKNOWN,
    UNTIL_SETUP_CHANGES,
    Finding,
    Reason,
    Rule,
    Step,
    worst,
)
from ..records.kinds import REFUSED, StoredStep
from ..records.run import Evidence
from .identity import what_changed
from .node_report import RESTORE, NodeReview, PlannedStep, not_run_yet, run_stage, step_key, summary
from .results import Result, not_run, result_of, safely
from .same_load import load_of

AFTER_TRIAL = (
    "Read the raw output. To test all the same, set acceptance_trial=false: the output is kept, and a later release "
    "that understands it needs no new load."
)


Judged = list[tuple[Evidence, list[Finding]]]


def _is_of(result: StoredStep, key: str, step: Step) -> bool:
    same_step = (result["key"], result["kind"]) == (key, step.kind)
    return same_step and load_of(step.kind, result["params"]) == load_of(step.kind, step.params)


def _tool_findings(result: StepEvidence, rule: Rule) -> list[Finding]:
    if result["outcome"] == Outcome.PASSED and "trial_for" in result:  # Too short to be held to the limits.
        return [Finding(PASS, "the tool ran, and its output was understood")]
    findings = safely(lambda: check_for(rule.id).judge(result, rule))
    if result["outcome"] == Outcome.PASSED:
        return findings
    # A step that was cut short lacks the keys that its check reads, and must never come out as a pass.
    findings = [finding for finding in findings if finding.code != Reason.NOT_UNDERSTOOD]
    if all(finding.status in ACCEPTABLE for finding in findings):
        status = FAIL if result["outcome"] == Outcome.FAILED else UNKNOWN
        findings.append(Finding(status, "; ".join(result["problems"]), remedy="Read the evidence, then run again."))
    return findings


def _log_limits(profile: Profile) -> Mapping[str, object]:
    """The watch is held to the limits of the checks at rest."""
    rules = profile.rules
    limits = {**logs.DEFAULTS, **(rules["log.kernel"].limits if "log.kernel" in rules else {})}
    enabled = {check_id: rule.limits for check_id, rule in rules.items() if rule.enabled}
    limits["max_retries"] = enabled.get("gpu.pcie_errors", {}).get("max_retries")
    limits["pcie_link"] = enabled.get("gpu.pcie_link")
    limits["xgmi_link"] = {"speed_gts": None, "width": enabled.get("gpu.xgmi", {}).get("width")}
    return {**limits, "allow": limits["allow"] + (rules["log.driver"]["allow"] if "log.driver" in rules else [])}


def step_findings(stored: StoredStep, facts: Inventory, rule: Rule, profile: Profile) -> list[Finding]:
    """What the tool said, and what the node did meanwhile."""
    result = cast(StepEvidence, {**stored, "inventory": facts})
    if excuse := check_for(rule.id).excuse:
        result = excuse(result, rule)
    every_gpu = result["inventory"].get("gpus") or {}
    gpus = {at: gpu for at, gpu in every_gpu.items() if gpu["device_id"] == rule.gpu["device_id"]}
    limits = _log_limits(profile)
    watched = safely(lambda: [*findings_under_load(result, limits, gpus), Finding(PASS, "")])
    return [*_tool_findings(result, rule), *(finding for finding in watched if finding.status != PASS)]


class LoadTestJudge:
    def __init__(self, review: NodeReview) -> None:
        self.review, self.settings, self.history = review, review.settings, review.history

    def _step_findings(self, rule: Rule, piece: Evidence) -> list[Finding]:
        if piece.damage:
            return [Finding(UNKNOWN, piece.damage, remedy=RESTORE)]
        findings = step_findings(piece.step, self.history.facts_at(piece), rule, self.settings.profile)
        before = "in the trial: " if "trial_for" in piece.data else ""
        after = " (parsed again from the stored output)" if "parsed_again" in piece.data else ""
        return [replace(finding, observed=before + finding.observed + after) for finding in findings]

    def _awaited_job(self, key: str, matching: Judged) -> str | None:
        reported = {piece.step.get("job_id") for piece, _findings in matching}
        jobs = self.history.unfinished_jobs.items()
        return next((job for job, keys in jobs if (keys is None or key in keys) and job not in reported), None)

    def _why_void(self, key: str, piece: Evidence, findings: list[Finding]) -> str:
        """Empty for a result that still counts."""
        if changes := what_changed(self.history.identity_at(piece), self.history.identity):
            return f"the result of {piece.recorded_at} is void: {summary(changes)}"
        if any(it.status == FAIL and it.lasts and self.review.is_cured(it, piece) for it in findings):
            return f"the set-up has changed since it failed at {piece.recorded_at}"
        if self.history.planned_again(key, piece):
            return f"the result of {piece.recorded_at} was to be repeated"
        return ""

    def _step_results(self, rule: Rule, step: Step, judged: Judged) -> list[Result]:
        key = step_key(rule, step)
        matching = [(piece, findings) for piece, findings in judged if piece.damage or _is_of(piece.step, key, step)]
        if job_id := self._awaited_job(key, matching):
            waiting = not_run(rule, f"job {job_id} has yet to report", "Run accept.yml again to collect its results.")
            return [replace(waiting, in_progress=True)]
        if (trial := self.history.trial_that_called_off(key)) and (not matching or matching[-1][0].stamp < trial.stamp):
            observed = f"not started, because its trial was not understood: {'; '.join(trial.step['problems'][:4])}"
            finding = Finding(UNKNOWN, observed, "a short run whose output is understood", remedy=AFTER_TRIAL)
            return [replace(result_of(rule, finding, trial), waivable=not matching)]
        if not matching:
            tested = any("trial_for" not in piece.data for piece, _findings in judged)
            return [not_run_yet(rule, waivable=not tested)]
        piece, findings = matching[-1]
        if not piece.damage and (reason := self._why_void(key, piece, findings)):
            return [not_run(rule, reason, run_stage(rule))]
        label = f"{step.label}: " if step.label else ""
        return [result_of(rule, replace(finding, observed=label + finding.observed), piece) for finding in findings]

    def _current_results(self, rule: Rule, judged: Judged) -> list[Result]:
        """Also lists each step in the report, with whether it is still to be run."""
        plan_steps = check_for(rule.id).steps
        wanted = rule.enabled and rule.stage in (*self.settings.profile.stages, *self.settings["stages"])
        now: list[Result] = []
        for step in plan_steps(rule) if plan_steps else []:
            results = self.review.waived(self._step_results(rule, step, judged))
            settled = any(result.status == FAIL and result.finding.lasts for result in results)
            open_ = any(result.status not in ACCEPTABLE for result in results)
            if rule.enabled:
                self.review.report.steps.append(PlannedStep(rule, step, open_ and not settled))
            now += [result for result in results if wanted or result.evidence]
        return now

    def _note_attempts(self, rule: Rule, judged: Judged, used: set[str]) -> None:
        for piece, findings in judged:
            status = worst(finding.status for finding in findings)
            changes = [] if piece.damage else what_changed(self.history.identity_at(piece), self.history.identity)
            note = "current" if piece.path in used else f"void: {summary(changes)}" if changes else "superseded"
            if "trial_for" in piece.data:
                note = "trial"
            if "trial_for" not in piece.data or status != PASS:
                self.review.note(
                    rule.id, piece, next(finding for finding in findings if finding.status == status), note
                )

    def judge(self, rule: Rule) -> list[Result]:
        judged = [(piece, self._step_findings(rule, piece)) for piece in self.history.steps.get(rule.id, [])]
        now = self._current_results(rule, judged)
        used = {result.evidence.path for result in now if result.evidence}
        self._note_attempts(rule, judged, used)
        others = [pair for pair in judged if pair[0].path not in used or "trial_for" in pair[0].data]
        results = now + self.review.waived(self.review.lasting_faults(rule, others, now))
        if any(result.status == FAIL and result.finding.lasts not in ("", UNTIL_SETUP_CHANGES) for result in results):
            self.review.report.failed_tests.append(rule.id)
        return results

    def faults_of_other_profiles(self) -> list[Result]:
        """A change of profile does not erase the hardware fault that a test of the old one found."""
        results: list[Result] = []
        for check_id, pieces in self.history.steps.items():
            if check_id in self.settings.profile.rules:
                continue
            for piece in (piece for piece in pieces if not piece.damage):
                rule = Rule(id=check_id, gpu=self.settings.profile.data["gpu"], **piece.step["rule"])
                faults = [f for f in self._step_findings(rule, piece) if f.lasts != UNTIL_SETUP_CHANGES]
                results += self.review.lasting_faults(rule, [(piece, faults)], results)
        return self.review.waived(results)

    def explain(self, result: Result) -> Result:
        """Say why a test has not run."""
        if result.status != NOT_RUN or result.in_progress or result.stage not in self.review.ever_selected:
            return result
        plan = self.history.plans[-1] if self.history.plans else None
        prefix = "" if result.finding.code == Reason.NOT_RUN_YET else f"{result.finding.observed}; "
        if blockers := self.review.report.blockers + self.review.report.failed_tests:
            finding = Finding(NOT_RUN, f"{prefix}blocked by {', '.join(blockers[:4])}", remedy="Deal with that first.")
        elif plan and plan["reason"] and any(key.partition(" ")[0] == result.id for key in plan["keys"]):
            status = UNKNOWN if plan["state"] == REFUSED else NOT_RUN
            finding = Finding(status, prefix + plan["reason"], remedy="Deal with that, then run again.")
        else:
            return result
        return replace(result, finding=finding)
