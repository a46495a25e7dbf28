"""Judges one node from its whole history. Pure: it needs no node, so old evidence can be judged again."""

from __future__ import annotations

from ..checks.catalog import check_for
from ..config.settings import RECORD_INTEGRITY
from ..model.checks import PASS, UNKNOWN, Finding, Rule
from ..records.kinds import CONTACT, INVENTORY
from .load_tests import LoadTestJudge
from .node_report import ACCESS, OWN_RULE, RESTORE, NodeReport, NodeReview
from .readings import ReadingJudge
from .results import Result

NO_LOAD_IN_A_REPLAY = "the replay, which starts no load"


class NodeJudge:
    def __init__(self, review: NodeReview) -> None:
        self.review, self.settings, self.history = review, review.settings, review.history

    def judge(self) -> NodeReport:
        report, readings, tests = self.review.report, ReadingJudge(self.review), LoadTestJudge(self.review)
        report.results = self.review.waived([self._access(), *self._integrity()])
        report.blockers = [ACCESS] if report.results[0].status != PASS else []
        report.blockers += filter(None, [self.history.last_known.get("slurm", {}).get("obstacle")])
        report.blockers += [NO_LOAD_IN_A_REPLAY] if self.history.last_known.get("replay") else []
        rules = [rule for rule in self.settings.profile.rules.values() if self._applies(rule)]
        for rule in rules:
            if not check_for(rule.id).steps:
                report.results += readings.judge(rule)
        tested = [result for rule in rules if check_for(rule.id).steps for result in tests.judge(rule)]
        report.results += [tests.explain(result) for result in tested]
        report.results += tests.faults_of_other_profiles()
        order = {check_id: position for position, check_id in enumerate(self.settings.profile.rules)}
        report.results.sort(key=lambda result: order.get(result.id, len(order) if result.stage else -1))
        report.attempts.sort(key=lambda attempt: attempt["recorded_at"])
        return report

    def _applies(self, rule: Rule) -> bool:
        """Evidence on record always counts: turning a check off does not undo its failure."""
        check = check_for(rule.id)
        if check.compares_results:
            return False
        if rule.enabled and rule.stage in (*self.settings.profile.stages, *self.settings["stages"]):
            return True
        if check.steps:
            return rule.id in self.history.steps
        return check.evidence != INVENTORY and bool(self.history.of_kind(check.evidence.format(id=rule.id)))

    def _access(self) -> Result:
        latest, expected = self.history.last_contact, "the node answers, with root privileges"
        if latest is None:
            finding = Finding(UNKNOWN, "the node has not been examined", expected, remedy="Run accept.yml on it.")
        elif latest.damage:
            finding = Finding(UNKNOWN, latest.damage, expected, remedy=RESTORE)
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
