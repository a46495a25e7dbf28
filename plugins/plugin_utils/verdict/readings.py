"""Judges the checks that read the node's state."""

from __future__ import annotations

from dataclasses import replace

from ..checks.attested import EVIDENCE as ATTESTATION
from ..checks.catalog import check_for, check_of
from ..checks.fabric.check import TESTS, is_fabric_test
from ..checks.fabric_watch import NODE_ERRORS
from ..config.waivers_and_repairs import ACCESS
from ..model.checks import ACCEPTABLE, UNKNOWN, Finding, Rule, wants_load
from ..records.kinds import INVENTORY
from ..records.run import Evidence
from .history import has_a_slurm_job
from .identity import what_changed
from .node_report import NodeReview, not_run_yet, run_stage, summary
from .results import RESTORE, Result, blocked, not_run, result_of
from .setups import fabric_variables_changed
from .waivers import with_id


def _boot_id(piece: Evidence | None) -> str | None:
    return piece.inventory.get("host", {}).get("boot_id") if piece else None


class ReadingJudge:
    def __init__(self, review: NodeReview) -> None:
        self.review, self.history = review, review.history

    def _reading_for(self, rule: Rule) -> Evidence | None:
        check, current = check_of(rule), self.history.current
        if check.evidence != INVENTORY:
            return next(reversed(self.history.of_kind(check.evidence.format(id=rule.id))), None)
        if current and check.at_rest and current.inventory.get("under_load"):
            at_rest = (it for it in reversed(self.history.inventories) if not it.inventory.get("under_load"))
            quiet = next((it for it in at_rest if self.history.in_service or "in_service" not in it.data), None)
            if quiet and not what_changed(self.history.identity_at(quiet), self.history.identity):
                return quiet
        return current

    def _current_results(self, rule: Rule, piece: Evidence | None) -> list[Result]:
        gaps = self._gaps(rule, piece)
        return self.review.current(rule, piece) if piece and not gaps else list(map(self.review.waivers.applied, gaps))

    def _gaps(self, rule: Rule, piece: Evidence | None) -> list[Result]:
        check = check_of(rule)
        if piece is None and check.evidence == INVENTORY:
            finding = Finding(UNKNOWN, "the node could not be examined", remedy=f"See {ACCESS}.")
            return [replace(result_of(rule, blocked(finding, [ACCESS])), waivable=False)]
        if piece is None:
            return [result_of(rule, check.missing(rule))] if check.missing else [not_run_yet(rule, waivable=True)]
        if piece.damage:
            return [result_of(rule, Finding(UNKNOWN, piece.damage, remedy=RESTORE), piece)]
        return self._why_unusable(rule, piece)

    def _why_unusable(self, rule: Rule, piece: Evidence) -> list[Result]:
        """Empty if the reading describes the node as it is now."""
        check = check_of(rule)
        if check.at_rest and any(job["running"] for job in piece.inventory.get("jobs") or [] if job["owner"]):
            return [replace(not_run(rule, "a test is running", "Run again when it has ended."), in_progress=True)]
        if check.at_rest and has_a_slurm_job(piece.inventory):
            return [not_run(rule, "a Slurm job is running", "Run again when it has ended.")]
        if piece.kind != INVENTORY and (changes := self._changes(rule, piece)):
            return [not_run(rule, f"the result of {piece.recorded_at} is void: {summary(changes)}", "Repeat it.", True)]
        if self.history.owes(piece.kind):
            return [not_run(rule, "a later reading was begun and never stored", "Repeat it.")]
        is_attested = check.evidence == ATTESTATION
        if (is_attested or rule.id in (*TESTS, NODE_ERRORS)) and (void := self._why_void(rule, piece)):
            return [not_run(rule, void, "Repeat it.", waivable=is_attested)]
        if is_fabric_test(rule) and (void := self.review.unlogged(piece, rule)):
            return [not_run(rule, void, "Repeat it.")]
        if check.per_boot and _boot_id(self.history.inventory_at(piece)) != _boot_id(self.history.current):
            observed = f"the reading of {piece.recorded_at} is void: the node has rebooted since"
            return [not_run(rule, observed, f"Run the stage {rule.stage} again, with the variables of that run.", True)]
        return []

    def _changes(self, rule: Rule, piece: Evidence) -> list[str]:
        variables = fabric_variables_changed(self.review.record, piece) if is_fabric_test(rule) else []
        return what_changed(self.history.identity_at(piece), self.history.identity, rule.stage) + variables

    def _why_void(self, rule: Rule, piece: Evidence) -> str:
        answered = self.review.is_answered(piece, self.review.record.findings(piece, rule))
        return self.review.repair_since(piece, rule) or (
            f"it is to be tried again since it failed at {piece.recorded_at}" if answered else ""
        )

    def judge(self, check_id: str) -> list[Result]:
        rule = self.review.record.rules.get(check_id)
        if not rule:
            return self._with_earlier(check_id, [])
        latest, ever_selected = self._reading_for(rule), self.review.record.ever_selected
        results = self._with_earlier(check_id, self._current_results(rule, latest))
        blocks = check_id in (*self.review.report.blockers, *self.review.report.failed_tests)
        if rule.stage not in ever_selected and not (blocks and wants_load(ever_selected) and latest):
            return [
                with_id(not_run(rule, f"the stage {rule.stage} has not been run", run_stage(rule)), self.review.host)
            ]
        return results

    def _with_earlier(self, check_id: str, now: list[Result]) -> list[Result]:
        """Also notes whether the check forbids load."""
        results, report = [*now, *(result for _held, result in self.review.still_open(check_id))], self.review.report
        guards = (result for result in results if check_for(check_id).guards_load or result.stage == "health")
        if blocks := [result for result in guards if result.status not in ACCEPTABLE]:
            (report.failed_tests if all(result.earlier for result in blocks) else report.blockers).append(check_id)
        current, still_open = {result.finding_id for result in now}, {result.finding_id for result in results}
        for entry in self.review.ledger.entries_of(self.review.host):
            if entry.rule.id == check_id and entry.sightings[0].kind == INVENTORY and entry.id not in current:
                note = "still counts" if entry.id in still_open else "no longer holds"
                self.review.note(check_id, entry.sightings[0], entry.finding, note)
        return results
