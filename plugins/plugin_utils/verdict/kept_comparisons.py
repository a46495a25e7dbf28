"""Earlier limits of node.outlier and node.drift that still count.

These checks have no evidence of their own to judge again, so the earlier verdicts are asked whether they failed.
A pass may only mean that the figure was not compared that day, so nothing but a withdrawal ends such a limit.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..checks.comparisons import OUTLIER
from ..config.criteria import changed_limits, changed_on_purpose, origin_of
from ..config.settings import NodeSettings
from ..model.checks import FAIL, PASS, WARN, Rule
from ..records.run import Run
from ..records.verdict_file import EarlierVerdict
from .node_record import KEPT_LIMIT, NodeRecord
from .results import Result

AFTER_ALL = "~"
"""Sorts after any run's id, and any time."""


@dataclass
class Period:
    """From a run of the node until its next, every verdict of the fleet holds it to that run's settings."""

    run: Run
    host: str
    settings: NodeSettings
    until: str


class Outcome(NamedTuple):
    failed_at: str
    """AFTER_ALL if it fails in this verdict, and empty if it never has."""
    lacked_peers: bool


@dataclass
class EarlierLimits:
    kept: list[Rule]
    withdrawn: list[str]
    """As the sign-off lists them."""


def _periods(runs: list[tuple[Run, NodeRecord]]) -> list[Period]:
    ends = [*(run.id for run, _name in runs[1:]), AFTER_ALL]
    return [Period(run, it.host, it.earlier_settings[run.id], end) for (run, it), end in zip(runs, ends, strict=False)]


class KeptComparisons:
    """For one check, and the whole fleet: every node asks the same of each run."""

    def __init__(self, check_id: str, runs: list[Run]) -> None:
        self.check_id, self.runs = check_id, runs
        self._outcomes: dict[str, dict[str, Outcome] | None] = {}

    def of(self, record: NodeRecord, runs: list[tuple[Run, NodeRecord]]) -> EarlierLimits:
        now, found = record.settings.profile.rules.get(self.check_id), EarlierLimits([], [])
        for rule, periods, is_withdrawn in self._no_longer_given(record.settings, _periods(runs)):
            failed, untried = self._history(periods)
            if is_withdrawn and failed:
                changed = {name: rule.limits[name] for name in sorted(changed_limits(rule, now)) if name in rule.limits}
                found.withdrawn.append(f"{rule.id}, which had failed; it had {json.dumps(changed or rule.limits)}")
            elif not is_withdrawn and (failed or untried):
                today, given_anew = now or rule, origin_of(record.settings, self.check_id)["variables"]
                lost = {name: value for name, value in rule.limits.items() if name not in given_anew}
                found.kept.append(replace(today, enabled=True, limits={**today.limits, **lost}))
        return found

    def _no_longer_given(self, today: NodeSettings, periods: list[Period]) -> Iterator[tuple[Rule, list[Period], bool]]:
        """Each rule that could fail a node, with its periods since it was last withdrawn, and whether it was again."""
        now = today.profile.rules.get(self.check_id)
        given: dict[str, tuple[Rule, list[Period]]] = {}

        def withdrawn_by(later: NodeSettings) -> Iterator[tuple[Rule, list[Period], bool]]:
            for key, (rule, own) in list(given.items()):
                # As with a test, turning the check off does not undo its failure.
                if changed_on_purpose(replace(rule, enabled=False), origin_of(own[-1].settings, rule.id), later):
                    yield *given.pop(key), True

        for period in periods:
            if not period.run.about.get("check_mode"):
                yield from withdrawn_by(period.settings)
            rule = period.settings.profile.rules.get(self.check_id)
            if rule and _can_fail(rule) and changed_limits(rule, now):
                given.setdefault(json.dumps(rule.limits, sort_keys=True), (rule, []))[1].append(period)
        yield from withdrawn_by(today)
        yield from ((rule, own, False) for rule, own in given.values())

    def _history(self, periods: list[Period]) -> tuple[bool, bool]:
        """Whether the node failed the check in that time, and whether a run could not tell."""
        since, untried = periods[0].run.about["started_at"], False
        for period in periods:
            first, end = (bisect_left(self.runs, it, key=lambda run: run.id) for it in (period.run.id, period.until))
            for run in self.runs[first:end]:
                if (outcomes := self._outcomes_of(run)) is None:
                    untried |= run.sealed or run.id == period.run.id  # Another controller's may still be running.
                elif outcome := outcomes.get(period.host):
                    if outcome.failed_at > since:
                        return True, untried
                    untried |= outcome.lacked_peers
        return False, untried

    def _outcomes_of(self, run: Run) -> dict[str, Outcome] | None:
        """By host. None for a run that was killed before its verdict was whole."""
        if run.id not in self._outcomes:
            verdict = EarlierVerdict.of(run)
            self._outcomes[run.id] = {host: self._outcome(verdict, host) for host in verdict.hosts} if verdict else None
        return self._outcomes[run.id]

    def _outcome(self, verdict: EarlierVerdict, host: str) -> Outcome:
        node = verdict.node(host, self.check_id.encode())
        statuses = {it.get("waived_status", it["status"]) for it in node.get("checks", ()) if it["id"] == self.check_id}
        # The story keeps a failure of a day in service whose own verdict is passed over as quiet.
        told = (it["at"] for it in node.get("story", ()) if it["kind"] == "comparison" and it["check"] == self.check_id)
        failed_at = AFTER_ALL if FAIL in statuses else max(told, default="")
        return Outcome(failed_at, lacked_peers=self.check_id == OUTLIER and WARN in statuses)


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
