"""Judges the checks that put load on the node, and finds which of their steps are still outstanding."""

from __future__ import annotations

from dataclasses import replace

from ..checks.catalog import check_of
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
from ..records.kinds import REFUSED
from ..records.run import Evidence
from .earlier_names import pass_under_earlier_name
from .identity import what_changed
from .ledger import Held
from .node_record import is_required
from .node_report import NodeReview, PlannedStep, not_run_yet, run_stage, summary
from .results import Result, blocked, not_run, result_of
from .same_load import is_result_of, step_key
from .setups import steps_that_retest

AFTER_TRIAL = (
    "Read the raw output. To test all the same, set acceptance_trial=false: the output is kept, and a later release "
    "that understands it needs no new load."
)


class LoadTestJudge:
    def __init__(self, review: NodeReview) -> None:
        self.review, self.settings, self.history = review, review.settings, review.history

    def _awaited_job(self, key: str, matching: list[Evidence]) -> str | None:
        reported = {piece.step.get("job_id") for piece in matching}
        jobs = self.history.unfinished_jobs.items()
        return next((job for job, keys in jobs if (keys is None or key in keys) and job not in reported), None)

    def _changes(self, rule: Rule, piece: Evidence) -> list[str]:
        """A move to a stage that less bears on does not bring a void pass back."""
        then, stages = self.history.identity_at(piece), dict.fromkeys((rule.stage, piece.step["rule"]["stage"]))
        return next(filter(None, (what_changed(then, self.history.identity, stage) for stage in stages)), [])

    def _why_void(self, rule: Rule, piece: Evidence) -> str:
        """Empty for a result that still counts."""
        if changes := self._changes(rule, piece):
            return f"the result of {piece.recorded_at} is void: {summary(changes)}"
        if repaired := self.review.repair_since(piece, rule):
            return repaired
        if self.review.is_answered(piece, self.review.record.findings(piece, rule)):
            return f"it is to be tried again since it failed at {piece.recorded_at}"
        if self.history.planned_again(piece.step["key"], piece):
            return f"the result of {piece.recorded_at} was to be repeated"
        return self.review.unlogged(piece, rule)

    def _gap(self, rule: Rule, key: str, matching: list[Evidence]) -> Result | None:
        """What to say of a step, unless its last result counts."""
        if job_id := self._awaited_job(key, matching):
            waiting = not_run(rule, f"job {job_id} has yet to report", "Run accept.yml again to collect its results.")
            return replace(waiting, in_progress=True)
        if (trial := self.history.trial_that_called_off(key)) and (not matching or matching[-1].stamp < trial.stamp):
            observed = f"not started, because its trial was not understood: {'; '.join(trial.step['problems'][:4])}"
            finding = Finding(UNKNOWN, observed, "a short run whose output is understood", remedy=AFTER_TRIAL)
            return replace(result_of(rule, finding, trial), waivable=not matching)
        if not matching:
            tested = any("trial_for" not in piece.data for piece in self.history.steps.get(rule.id, []))
            return not_run_yet(rule, waivable=not tested)
        if not matching[-1].damage and (reason := self._why_void(rule, matching[-1])):
            return not_run(rule, reason, run_stage(rule))
        return None

    def _step_results(self, rule: Rule, step: Step) -> list[Result]:
        matching = [it for it in self.history.steps.get(rule.id, []) if it.damage or is_result_of(it.step, rule, step)]
        gap = self._gap(rule, step_key(rule, step), matching)
        if (
            gap
            and not gap.in_progress
            and (earlier := pass_under_earlier_name(self.review.ledger, self.review.host, rule, step))
        ):
            record, piece = earlier
            named = (replace(it, observed=f"as {record.host}: {it.observed}") for it in record.findings(piece, rule))
            return [result_of(rule, finding, piece) for finding in named]
        if gap:
            return [self.review.waivers.applied(gap)]
        return self.review.current(rule, matching[-1], f"{step.label}: " if step.label else "")

    def _current_results(self, rule: Rule) -> list[Result]:
        """Also lists each step in the report, with whether it is still to be run."""
        plan_steps = check_of(rule).steps
        now: list[Result] = []
        for step in plan_steps(rule) if plan_steps else []:
            results = self._step_results(rule, step)
            settled = any(result.status == FAIL and result.finding.lasts for result in results)
            open_ = any(result.status not in ACCEPTABLE for result in results)
            if rule.enabled:
                untried = results[0].status == NOT_RUN
                self.review.report.steps.append(PlannedStep(rule, step, open_ and not settled, untried))
            now += [result for result in results if is_required(rule, self.settings) or result.evidence]
        return now

    def _note_attempts(self, rule: Rule, used: set[str]) -> None:
        for piece in self.history.steps.get(rule.id, []):
            findings = self.review.record.findings(piece, rule)
            status = worst(finding.status for finding in findings)
            changes = [] if piece.damage else self._changes(rule, piece)
            note = "current" if piece.path in used else f"void: {summary(changes)}" if changes else "superseded"
            if "trial_for" in piece.data:
                note = "trial"
            if "trial_for" not in piece.data or status != PASS:
                self.review.note(
                    rule.id, piece, next(finding for finding in findings if finding.status == status), note
                )

    def _plan_retest(self, held: Held, result: Result) -> Result:
        rule, steps = self.review.ledger.rule_on(held.entry, self.review.host), self.review.report.steps
        step = steps_that_retest(held.entry, rule)[0]
        same = (at for at, it in enumerate(steps) if (it.key, it.step.params) == (step_key(rule, step), step.params))
        if (position := next(same, None)) is None:
            steps.append(PlannedStep(rule, step, True, True, held.entry.criterion.origin))
        else:
            steps[position] = replace(steps[position], outstanding=True, untried=True)
        return replace(result, in_progress=bool(self._awaited_job(step_key(rule, step), [])))

    def judge(self, check_id: str) -> list[Result]:
        results = []
        if rule := self.review.record.rules.get(check_id):
            results = self._current_results(rule)
            self._note_attempts(rule, {result.evidence.path for result in results if result.evidence})
        for held, result in self.review.still_open(check_id):
            due = (held.cause or not held.entry.finding.lasts) and not result.waiver and check_of(held.entry.rule).steps
            results.append(self._plan_retest(held, result) if due else result)
        faults = (it.id for it in results if it.status == FAIL and it.finding.lasts not in ("", UNTIL_SETUP_CHANGES))
        self.review.report.failed_tests = list(dict.fromkeys([*self.review.report.failed_tests, *faults]))
        return results

    def explain(self, result: Result) -> Result:
        """Say why a test has not run."""
        if result.status != NOT_RUN or result.in_progress or result.stage not in self.review.record.ever_selected:
            return result
        plan = self.history.plans[-1] if self.history.plans else None
        prefix = "" if result.finding.code == Reason.NOT_RUN_YET else f"{result.finding.observed}; "
        if blockers := self.review.report.blockers + self.review.report.failed_tests:
            finding = Finding(NOT_RUN, f"{prefix}blocked by {', '.join(blockers[:4])}", remedy="Deal with that first.")
            finding = blocked(finding, dict.fromkeys(blockers))
        elif plan and plan["reason"] and any(key.partition(" ")[0] == result.id for key in plan["keys"]):
            status = UNKNOWN if plan["state"] == REFUSED else NOT_RUN
            finding = Finding(status, prefix + plan["reason"], remedy="Deal with that, then run again.")
        else:
            return result
        return replace(result, finding=finding)
