"""Earlier limits of node.outlier and node.drift that still count.

These checks have no evidence of their own to judge again, so the earlier verdicts are asked whether they failed.
A pass may only mean that the figure was not compared that day, so nothing but a withdrawal ends such a limit.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..config.criteria import changed_limits, changed_on_purpose, origin_of
from ..config.settings import NodeSettings
from ..model.checks import FAIL, PASS, Rule
from ..records.run import Run
from ..records.verdict_file import EarlierVerdict
from .node_record import KEPT_LIMIT, NodeRecord
from .results import Result


@dataclass
class Period:
    """From a run of the node until its next, every verdict of the fleet holds it to that run's settings."""

    run: Run
    host: str
    settings: NodeSettings
    until: str | None


@dataclass
class EarlierLimits:
    kept: list[Rule]
    withdrawn: list[str]
    """As the sign-off lists them."""


def _periods(record: NodeRecord, earlier_names: Iterable[NodeRecord]) -> list[Period]:
    before = ((run, it) for it in earlier_names for run in it.runs if run.id < record.runs[0].id)
    runs = [*sorted(before, key=lambda pair: pair[0].id), *((run, record) for run in record.runs)]
    ends = [*(run.id for run, _name in runs[1:]), None]
    return [Period(run, it.host, it.earlier_settings[run.id], end) for (run, it), end in zip(runs, ends, strict=False)]


class KeptComparisons:
    """For one check, and the whole fleet: every node asks the same of each run."""

    def __init__(self, check_id: str, runs: list[Run]) -> None:
        self.check_id, self.runs = check_id, runs
        self._outcomes: dict[str, dict[str, bool] | None] = {}

    def of(self, record: NodeRecord, earlier_names: Iterable[NodeRecord]) -> EarlierLimits:
        now, found = record.settings.profile.rules.get(self.check_id), EarlierLimits([], [])
        for rule, periods, is_withdrawn in self._no_longer_given(record.settings, _periods(record, earlier_names)):
            failed, killed = self._history(periods)
            if is_withdrawn and failed:
                changed = {name: rule.limits[name] for name in sorted(changed_limits(rule, now)) if name in rule.limits}
                found.withdrawn.append(f"{rule.id}, which had failed; it had {json.dumps(changed or rule.limits)}")
            elif not is_withdrawn and (failed or killed):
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
                if changed_on_purpose(rule, origin_of(own[-1].settings, self.check_id), later):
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
        """Whether the node had failed the check by then, and whether a run that was about to tell was killed."""
        killed = False
        for period in periods:
            for run in (it for it in self.runs if period.run.id <= it.id < (period.until or "~")):
                if (outcomes := self._outcomes_of(run)) is None:
                    killed |= run.sealed or run.id == period.run.id  # Another controller's may still be running.
                elif outcomes.get(period.host):
                    return True, False
                elif period.host in outcomes:
                    killed = False
        return False, killed

    def _outcomes_of(self, run: Run) -> dict[str, bool] | None:
        """For each host whose verdict tells of the check, whether it has ever failed. None without a whole verdict."""
        if run.id not in self._outcomes:
            verdict = EarlierVerdict.of(run)
            self._outcomes[run.id] = dict(self._outcomes_in(verdict)) if verdict else None
        return self._outcomes[run.id]

    def _outcomes_in(self, verdict: EarlierVerdict) -> Iterator[tuple[str, bool]]:
        for host in verdict.hosts:
            node = verdict.node(host, self.check_id.encode())
            own = (it for it in node.get("checks", ()) if it["id"] == self.check_id)
            # The story keeps a failure of a day in service whose own verdict is passed over as quiet.
            if any(event.get("check") == self.check_id for event in node.get("story", ())):
                yield host, True
            elif statuses := [it.get("waived_status", it["status"]) for it in own]:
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
