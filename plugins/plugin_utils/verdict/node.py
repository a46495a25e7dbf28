"""Judges one node from the ledger. Pure: it needs no node, so old evidence can be judged again."""

from __future__ import annotations

from ..checks.catalog import check_of
from ..config.waivers_and_repairs import ACCESS, RECORD_INTEGRITY
from ..model.checks import PASS, UNKNOWN, Finding
from ..records.kinds import CONTACT, STEP
from ..records.run import Evidence
from .load_tests import LoadTestJudge
from .node_report import NodeReport, NodeReview
from .readings import ReadingJudge
from .results import OWN_RULE, RESTORE, Result

NO_LOAD_IN_A_REPLAY = "the replay, which starts no load"
EXAMINED = "the node answers, with root privileges"


class NodeJudge:
    def __init__(self, review: NodeReview) -> None:
        self.review, self.settings, self.history = review, review.settings, review.history

    def judge(self) -> NodeReport:
        report, readings, tests = self.review.report, ReadingJudge(self.review), LoadTestJudge(self.review)
        report.results = list(map(self.review.waivers.applied, [self._access(), *self._integrity()]))
        report.blockers = [ACCESS] if report.results[0].status != PASS else []
        report.blockers += filter(None, [self.history.last_known.get("slurm", {}).get("obstacle")])
        report.blockers += [NO_LOAD_IN_A_REPLAY] if self.history.last_known.get("replay") else []
        # The ledger may hold findings of checks that this node's profile lacks.
        checks = {rule.id: check_of(rule) for rule in self.review.record.rules.values()}
        checks |= {
            it.entry.rule.id: check_of(it.entry.rule) for it in self.review.held if it.entry.rule.id not in checks
        }
        for check_id in (check_id for check_id, check in checks.items() if not check.steps):
            report.results += readings.judge(check_id)
        tested = [result for check_id, check in checks.items() if check.steps for result in tests.judge(check_id)]
        report.results += map(tests.explain, tested)
        if not any(result.in_progress for result in tested):
            report.results += map(self.review.waivers.applied, self._closing_reading())
        order = {check_id: position for position, check_id in enumerate(self.settings.profile.rules)}
        report.results.sort(key=lambda result: order.get(result.id, len(order) if result.stage else -1))
        report.attempts.sort(key=lambda attempt: attempt["recorded_at"])
        return report

    def _run_that_stored_nothing(self, latest: Evidence) -> str:
        """A run lists its hosts before it reads them. It may have seen a fault and been unable to store it."""
        run = next(reversed(self.review.record.runs), None)
        return run.id if run and run.id > latest.run and run.about.get("opened_at", 0) > latest.seconds else ""

    def _closing_reading(self) -> list[Result]:
        current, steps = self.history.current, self.history.of_kind(STEP)
        if not current or not steps or steps[-1].stamp < current.stamp:
            return []
        finding = Finding(
            UNKNOWN, "the node was not read after its last test", EXAMINED, remedy="Run accept.yml on it."
        )
        return [Result(ACCESS, "", OWN_RULE, finding, steps[-1], waivable=False)]

    def _access(self) -> Result:
        latest, expected = self.history.last_contact, EXAMINED
        if latest is None:
            finding = Finding(UNKNOWN, "the node has not been examined", expected, remedy="Run accept.yml on it.")
        elif latest.damage:
            finding = Finding(UNKNOWN, latest.damage, expected, remedy=RESTORE)
        elif run := self._run_that_stored_nothing(latest):
            observed = f"run {run} was to read the node, and stored nothing"
            finding = Finding(
                UNKNOWN, observed, expected, remedy="See that acceptance_dir has room, then run accept.yml on it."
            )
        elif latest.kind == CONTACT:
            remedy = "Make `ansible HOST -b -m ping` work, then run again. Tests on the node go on meanwhile."
            finding = Finding(UNKNOWN, latest.contact["problem"], expected, remedy=remedy)
        elif not latest.inventory.get("privileged"):
            observed = f"no root privileges: {latest.inventory.get('become_problem') or 'become is off'}"
            finding = Finding(
                UNKNOWN, observed, expected, remedy="Allow sudo for this user, or pass --ask-become-pass."
            )
        elif problem := latest.inventory["unreadable"].get("jobs"):
            finding = Finding(UNKNOWN, problem, "readable job state", remedy="Move that job's folder aside.")
        else:
            finding = Finding(PASS, f"examined at {latest.recorded_at}", expected)
        for piece in self.history.of_kind(CONTACT):
            if piece is not latest and not piece.damage:
                self.review.note(ACCESS, piece, Finding(UNKNOWN, piece.contact["problem"]))
        return Result(ACCESS, "", OWN_RULE, finding, latest, waivable=False)

    def _integrity(self) -> list[Result]:
        # Damaged evidence may have held a fault, so testing again does not make up for it.
        damaged = {piece.damage: piece for piece in self.history.evidence if piece.damage}
        findings = [
            (Finding(UNKNOWN, damage, "evidence that matches its seal", piece.run, RESTORE), piece)
            for damage, piece in damaged.items()
        ]
        return [Result(RECORD_INTEGRITY, "", OWN_RULE, finding, piece) for finding, piece in findings]
