"""Judges the checks that put load on the node, and finds which of their steps are still outstanding."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from ...module_utils.base.machine import Facts
from ...module_utils.jobs.status import StepResult
from ..checks import logs
from ..checks.catalog import check_for
from ..checks.under_load import findings_under_load
from ..config.profile import Profile
from ..model.checks import ACCEPTABLE, FAIL, NOT_RUN, PASS, UNKNOWN, UNTIL_SETUP_CHANGES, Finding, Rule, Step, worst
from ..records.run import Evidence
from .history import REFUSED
from .identity import what_changed
from .node_report import NOT_YET, RESTORE, NodeReview, PlannedStep, run_stage, step_key, summary
from .results import NOT_UNDERSTOOD, Result, not_run, result_of, safely
from .same_load import load_of

AFTER_TRIAL = (
    "Read the raw output. To test all the same, set acceptance_trial=false: the output is kept, and a later release "
    "that understands it needs no new load."
)


def _is_of(result: Facts, key: str, step: Step) -> bool:
    same_step = (result["key"], result["kind"]) == (key, step.kind)
    return same_step and load_of(step.kind, result["params"]) == load_of(step.kind, step.params)


def _tool_findings(result: Facts, rule: Rule) -> list[Finding]:
    if result["outcome"] == "passed" and "trial_for" in result:  # Too short to be held to the limits.
        return [Finding(PASS, "the tool ran, and its output was understood")]
    findings = safely(lambda: check_for(rule.id).judge(result, rule))
    if result["outcome"] == "passed":
        return findings
    # A step that was cut short lacks the keys that its check reads, and must never come out as a pass.
    findings = [finding for finding in findings if not finding.observed.startswith(NOT_UNDERSTOOD)]
    if all(finding.status in ACCEPTABLE for finding in findings):
        status = FAIL if result["outcome"] == "failed" else UNKNOWN
        findings.append(Finding(status, "; ".join(result["problems"]), remedy="Read the evidence, then run again."))
    return findings


def _log_limits(profile: Profile) -> Mapping[str, object]:
    rules = profile.rules
    limits = {**logs.DEFAULTS, **(rules["log.kernel"].limits if "log.kernel" in rules else {})}
    return {**limits, "allow": limits["allow"] + (rules["log.driver"]["allow"] if "log.driver" in rules else [])}


def step_findings(result: Facts, rule: Rule, profile: Profile) -> list[Finding]:
    """What the tool said, and what the node did meanwhile. `result` has the node's facts under `inventory`."""
    if excuse := check_for(rule.id).excuse:
        result = excuse(result, rule)
    every_gpu = result["inventory"].get("gpus") or {}
    gpus = {at: gpu for at, gpu in every_gpu.items() if gpu["device_id"] == rule.gpu["device_id"]}
    limits = _log_limits(profile)
    watched = safely(lambda: [*findings_under_load(cast(StepResult, result), limits, gpus), Finding(PASS, "")])
    return [*_tool_findings(result, rule), *(finding for finding in watched if finding.status != PASS)]


class LoadTestJudge:
    def __init__(self, case: NodeReview) -> None:
        self.case, self.settings, self.history = case, case.settings, case.history

    def _step_findings(self, rule: Rule, piece: Evidence) -> list[Finding]:
        if piece.damage:
            return [Finding(UNKNOWN, piece.damage, remedy=RESTORE)]
        findings = step_findings({**piece.data, "inventory": self.history.facts_at(piece)}, rule, self.settings.profile)
        before = "in the trial: " if "trial_for" in piece.data else ""
        after = " (parsed again from the stored output)" if "parsed_again" in piece.data else ""
        return [replace(finding, observed=before + finding.observed + after) for finding in findings]

    def _step_results(self, rule: Rule, step: Step, judged: list[tuple[Evidence, list[Finding]]]) -> list[Result]:
        key = step_key(rule, step)
        matching = [(piece, findings) for piece, findings in judged if piece.damage or _is_of(piece.data, key, step)]
        for job_id, keys in self.history.unfinished_jobs.items():
            if (keys is None or key in keys) and not any(piece.data.get("job_id") == job_id for piece, _ in matching):
                waiting = not_run(
                    rule, f"job {job_id} has yet to report", "Run accept.yml again to collect its results."
                )
                return [replace(waiting, in_progress=True)]
        if (trial := self.history.trial_that_called_off(key)) and (not matching or matching[-1][0].stamp < trial.stamp):
            observed = f"not started, because its trial was not understood: {'; '.join(trial.data['problems'][:4])}"
            finding = Finding(UNKNOWN, observed, "a short run whose output is understood", remedy=AFTER_TRIAL)
            return [replace(result_of(rule, finding, trial), waivable=not matching)]
        if not matching:
            tested = any("trial_for" not in piece.data for piece, _findings in judged)
            return [not_run(rule, NOT_YET, run_stage(rule), waivable=not tested)]
        piece, findings = matching[-1]
        if not piece.damage:
            if changes := what_changed(self.history.identity_at(piece), self.history.identity):
                return [
                    not_run(rule, f"the result of {piece.recorded_at} is void: {summary(changes)}", run_stage(rule))
                ]
            if any(
                finding.status == FAIL and finding.stands and self.case.is_cured(finding, piece) for finding in findings
            ):
                return [
                    not_run(rule, f"the set-up has changed since it failed at {piece.recorded_at}", run_stage(rule))
                ]
            if self.history.planned_again(key, piece):
                return [not_run(rule, f"the result of {piece.recorded_at} was to be repeated", run_stage(rule))]
        label = f"{step.label}: " if step.label else ""
        return [result_of(rule, replace(finding, observed=label + finding.observed), piece) for finding in findings]

    def judge(self, rule: Rule) -> list[Result]:
        judged = [(piece, self._step_findings(rule, piece)) for piece in self.history.steps.get(rule.id, [])]
        plan_steps = check_for(rule.id).steps
        wanted = rule.enabled and rule.stage in (*self.settings.profile.stages, *self.settings["stages"])
        now: list[Result] = []
        for step in plan_steps(rule) if plan_steps else []:
            results = self.case.waived(self._step_results(rule, step, judged))
            settled = any(result.status == FAIL and result.finding.stands for result in results)
            open_ = any(result.status not in ACCEPTABLE for result in results)
            if rule.enabled:
                self.case.report.steps.append(PlannedStep(rule, step, open_ and not settled))
            now += [result for result in results if wanted or result.evidence]
        used = {result.evidence.path for result in now if result.evidence}
        for piece, findings in judged:
            status = worst(finding.status for finding in findings)
            changes = [] if piece.damage else what_changed(self.history.identity_at(piece), self.history.identity)
            note = "current" if piece.path in used else f"void: {summary(changes)}" if changes else "superseded"
            if "trial_for" in piece.data:
                note = "trial"
            if "trial_for" not in piece.data or status != PASS:
                self.case.note(rule.id, piece, next(finding for finding in findings if finding.status == status), note)
        others = [pair for pair in judged if pair[0].path not in used or "trial_for" in pair[0].data]
        results = now + self.case.waived(self.case.standing(rule, others, now))
        if any(result.status == FAIL and result.finding.stands not in ("", UNTIL_SETUP_CHANGES) for result in results):
            self.case.report.failed_tests.append(rule.id)
        return results

    def faults_of_other_profiles(self) -> list[Result]:
        """A change of profile does not erase the hardware fault that a test of the old one found."""
        results: list[Result] = []
        for check_id, pieces in self.history.steps.items():
            if check_id in self.settings.profile.rules:
                continue
            for piece in (piece for piece in pieces if not piece.damage):
                rule = Rule(id=check_id, gpu=self.settings.profile.data["gpu"], **piece.data["rule"])
                faults = [f for f in self._step_findings(rule, piece) if f.stands != UNTIL_SETUP_CHANGES]
                results += self.case.standing(rule, [(piece, faults)], results)
        return self.case.waived(results)

    def explain(self, result: Result) -> Result:
        """Say why a test has not run."""
        if result.status != NOT_RUN or result.in_progress or result.stage not in self.case.ever_selected:
            return result
        plan = self.history.plans[-1] if self.history.plans else None
        prefix = "" if result.finding.observed == NOT_YET else f"{result.finding.observed}; "
        if blockers := self.case.report.blockers + self.case.report.failed_tests:
            finding = Finding(NOT_RUN, f"{prefix}blocked by {', '.join(blockers[:4])}", remedy="Deal with that first.")
        elif plan and plan["reason"] and any(key.partition(" ")[0] == result.id for key in plan["keys"]):
            status = UNKNOWN if plan["state"] == REFUSED else NOT_RUN
            finding = Finding(status, prefix + plan["reason"], remedy="Deal with that, then run again.")
        else:
            return result
        return replace(result, finding=finding)
