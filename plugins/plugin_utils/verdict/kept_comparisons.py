"""Earlier limits of node.outlier and node.drift that still count.

These checks have no evidence of their own to judge again, so the earlier verdicts are asked whether they failed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..config.criteria import changed_limits, changed_on_purpose, origin_of
from ..model.checks import FAIL, PASS, Rule
from ..records.run import Run
from ..records.verdict_file import EarlierVerdict
from .node_record import KEPT_LIMIT, NodeRecord
from .results import Result


class KeptComparisons:
    """For one check, and the whole fleet: every node asks the same of each run."""

    def __init__(self, check_id: str) -> None:
        self.check_id = check_id
        self._outcomes: dict[str, dict[str, bool] | None] = {}

    def rules(self, record: NodeRecord) -> list[Rule]:
        """Those of the runs since the node last got through the check, unless they were withdrawn."""
        kept: list[Rule] = []
        if dropped := dict(self._dropped(record)):
            for run in self._unsettled(record, since=min(dropped)):
                if run in dropped and dropped[run] not in kept:
                    kept.append(dropped[run])
        return kept

    def _dropped(self, record: NodeRecord) -> Iterator[tuple[str, Rule]]:
        """By run, the rules that could fail a node and that today's settings merely lack."""
        now, later = record.settings.profile.rules.get(self.check_id), [record.settings]
        for run_id, then in reversed(record.earlier_settings.items()):
            rule = then.profile.rules.get(self.check_id)
            if rule and _can_fail(rule) and changed_limits(rule, now):
                origin = origin_of(then, self.check_id)
                if not any(changed_on_purpose(rule, origin, it) for it in later):
                    today, given_anew = now or rule, origin_of(record.settings, self.check_id)["variables"]
                    lost = {name: value for name, value in rule.limits.items() if name not in given_anew}
                    yield run_id, replace(today, enabled=True, limits={**today.limits, **lost})
            later.append(then)

    def _unsettled(self, record: NodeRecord, since: str) -> Iterator[str]:
        for run in (run for run in reversed(record.runs) if run.id >= since):
            outcomes = self._failed_in(run)
            # A run that was killed before its verdict may have been about to fail the node.
            if outcomes is None or outcomes.get(record.host):
                yield run.id
            elif record.host in outcomes:
                return

    def _failed_in(self, run: Run) -> dict[str, bool] | None:
        """For each host that had the check in that run's verdict. None if the run has no whole verdict."""
        if run.id not in self._outcomes:
            verdict = EarlierVerdict.of(run)
            self._outcomes[run.id] = dict(self._outcomes_in(verdict)) if verdict else None
        return self._outcomes[run.id]

    def _outcomes_in(self, verdict: EarlierVerdict) -> Iterator[tuple[str, bool]]:
        for host in verdict.hosts:
            own = (it for it in verdict.node(host)["checks"] if it["id"] == self.check_id)
            if statuses := [it.get("waived_status", it["status"]) for it in own]:
                yield host, FAIL in statuses


def _can_fail(comparison: Rule) -> bool:
    return comparison.enabled and bool(comparison.limits.get("fail") or comparison.limits.get("fail_on"))


def with_kept_failures(results: list[Result], by_kept_rules: Iterable[Result]) -> list[Result]:
    """A kept rule may be looser than today's in some other limit, so it only ever adds failures."""

    def about(result: Result) -> tuple[str, str]:
        return result.finding.subject, result.finding.observed

    failed = {about(it) for it in results if it.status == FAIL}
    more = {about(it): it for it in by_kept_rules if it.status == FAIL and about(it) not in failed}
    if not more:
        return results
    kept = [
        replace(it, finding=replace(it.finding, remedy=f"{it.finding.remedy} {KEPT_LIMIT}")) for it in more.values()
    ]
    return kept + [it for it in results if it.status != PASS and about(it) not in more]
