"""Judges the checks that read the node's state."""

from __future__ import annotations

from dataclasses import replace

from ..checks.catalog import check_for
from ..model.checks import ACCEPTABLE, UNKNOWN, Finding, Reason, Rule, wants_load
from ..records.run import Evidence
from .history import INVENTORY
from .identity import what_changed
from .node_report import ACCESS, NOT_YET, RESTORE, NodeReview, run_stage, summary
from .results import Result, not_run, result_of, safely


def _boot_id(inventory: Evidence | None) -> object:
    return inventory.data.get("host", {}).get("boot_id") if inventory else None


class ReadingJudge:
    def __init__(self, case: NodeReview) -> None:
        self.case, self.history = case, case.history

    def _reading_for(self, rule: Rule) -> Evidence | None:
        check, current = check_for(rule.id), self.history.current
        if check.evidence != INVENTORY:
            return next(reversed(self.history.of_kind(check.evidence.format(id=rule.id))), None)
        if current and check.at_rest and current.data.get("under_load"):
            quiet = next(
                (piece for piece in reversed(self.history.inventories) if not piece.data.get("under_load")), None
            )
            if quiet and not what_changed(self.history.identity_at(quiet), self.history.identity):
                return quiet
        return current

    def _current_results(self, rule: Rule, piece: Evidence | None) -> list[Result]:
        check = check_for(rule.id)
        if piece is None and check.evidence == INVENTORY:
            finding = Finding(UNKNOWN, "the node could not be examined", remedy=f"See {ACCESS}.")
            return [replace(result_of(rule, finding), waivable=False)]
        if piece is None:
            return (
                [result_of(rule, check.missing(rule))]
                if check.missing
                else [not_run(rule, NOT_YET, run_stage(rule), True, Reason.NOT_RUN_YET)]
            )
        if piece.damage:
            return [result_of(rule, Finding(UNKNOWN, piece.damage, remedy=RESTORE), piece)]
        if check.at_rest and any(job["running"] for job in piece.data.get("jobs") or [] if job["owner"]):
            return [replace(not_run(rule, "a test is running", "Run again when it has ended."), in_progress=True)]
        if check.at_rest and piece.data.get("slurm", {}).get("allocated"):
            return [not_run(rule, "a Slurm job is running", "Run again when it has ended.")]
        if piece.kind != INVENTORY and (
            changes := what_changed(self.history.identity_at(piece), self.history.identity)
        ):
            return [not_run(rule, f"the result of {piece.recorded_at} is void: {summary(changes)}", "Repeat it.", True)]
        if check.per_boot and _boot_id(self.history.inventory_at(piece)) != _boot_id(self.history.current):
            observed = f"the reading of {piece.recorded_at} is void: the node has rebooted since"
            return [not_run(rule, observed, "Run again with the variables of that run.", True)]
        return [result_of(rule, finding, piece) for finding in safely(lambda: check.judge(piece.data, rule))]

    def judge(self, rule: Rule) -> list[Result]:
        check, latest = check_for(rule.id), self._reading_for(rule)
        results = self.case.waived(self._current_results(rule, latest))
        selected, guards = rule.stage in self.case.ever_selected, check.guards_load or rule.stage == "health"
        if selected or guards:
            results += self.case.waived(self._standing(rule, latest, results))
        blocks = [result for result in results if guards and result.status not in ACCEPTABLE]
        if blocks:
            report = self.case.report
            (report.failed_tests if all(result.earlier for result in blocks) else report.blockers).append(rule.id)
        load_was_wanted = wants_load(self.case.ever_selected)
        if not selected and not (blocks and load_was_wanted and latest):
            return [not_run(rule, f"the stage {rule.stage} has not been run", run_stage(rule))]
        return results

    def _standing(self, rule: Rule, latest: Evidence | None, now: list[Result]) -> list[Result]:
        check = check_for(rule.id)
        earlier = [
            (piece, safely(lambda piece=piece: check.judge(piece.data, rule)))  # type: ignore[misc]
            for piece in self.history.of_kind(check.evidence.format(id=rule.id))
            if not piece.damage and not check.at_rest and not (piece is latest and now[0].evidence)
        ]
        return self.case.standing(rule, earlier, now)
