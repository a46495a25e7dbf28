"""Judges the checks that read the node's state."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..checks.catalog import check_for
from ..model.checks import ACCEPTABLE, UNKNOWN, Finding, Rule, wants_load
from ..records.kinds import INVENTORY
from ..records.run import Evidence
from .identity import what_changed
from .node_report import ACCESS, RESTORE, NodeReview, not_run_yet, run_stage, summary
from .results import Result, not_run, result_of, safely


def _boot_id(piece: Evidence | None) -> str | None:
    return piece.inventory.get("host", {}).get("boot_id") if piece else None


class ReadingJudge:
    def __init__(self, review: NodeReview) -> None:
        self.review, self.history = review, review.history

    def _reading_for(self, rule: Rule) -> Evidence | None:
        check, current = check_for(rule.id), self.history.current
        if check.evidence != INVENTORY:
            return next(reversed(self.history.of_kind(check.evidence.format(id=rule.id))), None)
        if current and check.at_rest and current.inventory.get("under_load"):
            quiet = next(
                (piece for piece in reversed(self.history.inventories) if not piece.inventory.get("under_load")), None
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
            return [result_of(rule, check.missing(rule))] if check.missing else [not_run_yet(rule, waivable=True)]
        if piece.damage:
            return [result_of(rule, Finding(UNKNOWN, piece.damage, remedy=RESTORE), piece)]
        return self._why_unusable(rule, piece) or [
            result_of(rule, finding, piece) for finding in safely(lambda: check.judge(piece.data, rule))
        ]

    def _why_unusable(self, rule: Rule, piece: Evidence) -> list[Result]:
        """Empty if the reading describes the node as it is now."""
        check = check_for(rule.id)
        if check.at_rest and any(job["running"] for job in piece.inventory.get("jobs") or [] if job["owner"]):
            return [replace(not_run(rule, "a test is running", "Run again when it has ended."), in_progress=True)]
        if check.at_rest and piece.inventory.get("slurm", {}).get("allocated"):
            return [not_run(rule, "a Slurm job is running", "Run again when it has ended.")]
        if piece.kind != INVENTORY and (
            changes := what_changed(self.history.identity_at(piece), self.history.identity)
        ):
            return [not_run(rule, f"the result of {piece.recorded_at} is void: {summary(changes)}", "Repeat it.", True)]
        if check.per_boot and _boot_id(self.history.inventory_at(piece)) != _boot_id(self.history.current):
            observed = f"the reading of {piece.recorded_at} is void: the node has rebooted since"
            return [not_run(rule, observed, "Run again with the variables of that run.", True)]
        return []

    def judge(self, rule: Rule) -> list[Result]:
        check, latest = check_for(rule.id), self._reading_for(rule)
        results = self.review.waived(self._current_results(rule, latest))
        selected, guards = rule.stage in self.review.ever_selected, check.guards_load or rule.stage == "health"
        if selected or guards:
            results += self.review.waived(self._earlier_faults(rule, latest, results))
        blocks = [result for result in results if guards and result.status not in ACCEPTABLE]
        if blocks:
            report = self.review.report
            (report.failed_tests if all(result.earlier for result in blocks) else report.blockers).append(rule.id)
        load_was_wanted = wants_load(self.review.ever_selected)
        if not selected and not (blocks and load_was_wanted and latest):
            return [not_run(rule, f"the stage {rule.stage} has not been run", run_stage(rule))]
        return results

    def _earlier_faults(self, rule: Rule, latest: Evidence | None, now: list[Result]) -> list[Result]:
        check = check_for(rule.id)
        earlier = [
            (piece, safely(partial(check.judge, piece.data, rule)))
            for piece in self.history.of_kind(check.evidence.format(id=rule.id))
            if not piece.damage and not check.at_rest and not (piece is latest and now[0].evidence)
        ]
        return self.review.lasting_faults(rule, earlier, now)
