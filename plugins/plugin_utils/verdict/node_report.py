"""One node's report, and what the judges of its checks share while it is being made."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TypedDict

from ..config.criteria import Origin, changed_limits, variables_behind
from ..config.settings import NodeSettings
from ..model.checks import ACCEPTABLE, NOT_RUN, UNTIL_SETUP_CHANGES, Finding, Reason, Rule, Status, Step
from ..records.kinds import INVENTORY
from ..records.run import Evidence
from .entries import Entry, Kind
from .history import History
from .ledger import By, Held, Ledger, repair_in
from .node_record import Force
from .parts import Slots
from .results import Result, Verdict, not_run, result_of, shown, verdict_of
from .same_load import step_key
from .waivers import Waivers


@dataclass(frozen=True)
class PlannedStep:
    rule: Rule
    step: Step
    outstanding: bool
    untried: bool = False
    """It has no result, good or bad, on the present setup."""
    origin: Origin | None = None
    """Of a rule that the profile no longer has."""

    @property
    def key(self) -> str:
        return step_key(self.rule, self.step)


class Attempt(TypedDict):
    """A load test, or an earlier failure."""

    id: str
    status: Status
    subject: str
    observed: str
    recorded_at: str
    evidence: str
    note: str


class Metric(TypedDict):
    id: str
    subject: str
    name: str
    value: float


class InService(TypedDict):
    accepted_at: str | None
    """When the node was read for its latest acceptance."""
    signed_at: str | None
    new: list[str]
    """The ids of the failures and gaps that the verdict before its latest run did not have."""


@dataclass
class NodeReport:
    host: str
    settings: NodeSettings
    history: History
    results: list[Result] = field(default_factory=list)
    """Every finding, passes included. `shown` is what reports list."""
    attempts: list[Attempt] = field(default_factory=list)
    sensor_figures: list[Metric] = field(default_factory=list)
    """Apart from the results' metrics, which node.outlier and node.drift take for measures of speed."""
    steps: list[PlannedStep] = field(default_factory=list)
    blockers: list[str] = field(default_factory=list)
    """Checks that forbid any load now."""
    failed_tests: list[str] = field(default_factory=list)
    """Checks whose uncured fault forbids more load, unless it is forced."""
    slots: Slots = field(default_factory=dict)
    in_service: InService | None = None
    baselines: list[Evidence] = field(default_factory=list)
    """The readings that node.drift compares it with."""
    kept_comparisons: dict[str, list[Rule]] = field(default_factory=dict)
    """By check id, the earlier rules of node.outlier and node.drift that still count."""
    withdrawn_comparisons: list[str] = field(default_factory=list)

    @property
    def shown(self) -> list[Result]:
        return shown(self.results)

    @property
    def verdict(self) -> Verdict:
        return verdict_of(result.status for result in self.results)


def summary(changes: list[str]) -> str:
    return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if len(changes) > 3 else "")


def run_stage(rule: Rule) -> str:
    return f"Run accept.yml with the stage {rule.stage}."


def not_run_yet(rule: Rule, waivable: bool) -> Result:
    return not_run(rule, "not run yet", run_stage(rule), waivable, Reason.NOT_RUN_YET)


def _what_closes(entry: Entry, rule_now: Rule | None) -> str:
    changed = changed_limits(entry.rule, rule_now)
    if entry.criterion.force == Force.KEPT and entry.criterion.origin and changed:
        names = " and ".join(sorted(variables_behind(entry.criterion.origin, changed)))
        return f"This earlier criterion counts until it passes. To withdraw it, give it anew or set {names} empty."
    if not entry.finding.lasts:
        return run_stage(entry.rule)
    setting = (
        "a change of setup, " if entry.finding.lasts == UNTIL_SETUP_CHANGES and not entry.finding.explained_by else ""
    )
    again = " It has come back, so a second repair needs another ticket or date." if entry.repeat_of else ""
    return f"It counts until {setting}a replacement or a repair record is followed by a pass.{again}"


def _awaiting_retest(held: Held, rule: Rule) -> Finding:
    repair = held.cause and held.cause.repair
    replaced = "a suspect was replaced" if held.cause and held.cause.by == By.REPLACEMENT else "the set-up has changed"
    cause = f"repaired under ticket {repair_in(repair)['ticket']}" if repair else replaced
    observed = f"{cause}, and not yet tested again; it had shown: {held.entry.finding.observed}"
    listed = held.entry.finding.reported_under
    return Finding(NOT_RUN, observed, "a passing re-test", held.subject, run_stage(rule), reported_under=listed)


class NodeReview:
    def __init__(self, ledger: Ledger, host: str, today: str) -> None:
        self.ledger, self.host, self.record = ledger, host, ledger.records[host]
        self.settings, self.history, self.waivers = (
            self.record.settings,
            self.record.history,
            Waivers(ledger, host, today),
        )
        self.report = NodeReport(host, self.settings, self.history, slots=ledger.parts.now(host))
        self.held, self.repairs = ledger.held_by(host), ledger.repairs_on(host)
        self._listed: set[str] = set()

    def entry_of(self, piece: Evidence, finding: Finding) -> Entry | None:
        return self.ledger.entry_of(self.host, piece, finding)

    def current(self, rule: Rule, piece: Evidence, label: str = "") -> list[Result]:
        """The results of the evidence that describes the node now."""
        results = []
        for finding in self.record.findings(piece, rule):
            entry = self.entry_of(piece, finding)
            result = result_of(rule, replace(finding, observed=label + finding.observed) if label else finding, piece)
            results.append(self._listing(result, entry) if entry else self.waivers.applied(result))
        return results

    def _listing(self, result: Result, entry: Entry) -> Result:
        self._listed.add(entry.id)
        if entry.repeat_of:
            observed = f"{result.finding.observed} (a repeat of {entry.repeat_of})"
            result = replace(result, finding=replace(result.finding, observed=observed))
        return self.waivers.applied(replace(result, finding_id=entry.id), entry)

    def still_open(self, check_id: str) -> list[tuple[Held, Result]]:
        """What the ledger holds against the node under this check, beyond its current results."""
        return [
            (held, self._listing(self._earlier(held), held.entry))
            for held in self.held
            if held.entry.rule.id == check_id and held.entry.id not in self._listed
        ]

    def _earlier(self, held: Held) -> Result:
        entry = held.entry
        finding = replace(entry.finding, subject=held.subject, metrics={})
        if held.cause:
            finding = _awaiting_retest(held, entry.rule)
            if self.ledger.comparison_behind(entry):
                finding = replace(finding, remedy=f"{finding.remedy} Its peers need the same test and setup.")
        else:
            place = "" if entry.host == self.host else f"while in {entry.host}: "
            remedy = f"{finding.remedy} {_what_closes(entry, self.settings.profile.rules.get(entry.rule.id))}"
            finding = replace(finding, observed=place + finding.observed, remedy=remedy)
        return replace(result_of(entry.rule, finding, entry.sightings[-1]), earlier=True)

    def is_answered(self, piece: Evidence, findings: list[Finding]) -> bool:
        """Whether a failure in this test has met a cause for trying it again."""
        lasting = [entry for it in findings if it.lasts and (entry := self.entry_of(piece, it))]
        return any(all(held.cause for held in self.held if held.entry is entry) for entry in lasting)

    def repair_since(self, piece: Evidence, rule: Rule) -> str:
        """Hardware that was worked on is another setup, as after a replacement. The fabric and the node are apart.

        Work on a CPU, DIMM, drive or supply asks only for the stage host again.
        """
        for repair, entry in self.repairs:
            same_side = (entry.rule.stage == "fabric") == (rule.stage == "fabric")
            if entry.is_of_a_host_part:
                same_side = rule.stage == "host"
            if entry.kind == Kind.FAULT and same_side and repair.stamp > self.history.began_at(piece):
                return f"the result of {piece.recorded_at} is older than the repair {repair_in(repair)['ticket']}"
        return ""

    def unlogged(self, test: Evidence, rule: Rule) -> str:
        """Where the event log is required, a pass counts only if the log could have shown a fault."""
        gap = self.record.needs_the_event_log and self.history.log_gap_during(test)
        if gap and all(finding.status in ACCEPTABLE for finding in self.record.findings(test, rule)):
            return f"the result of {test.recorded_at} is void: {gap}"
        return ""

    def note(self, check_id: str, piece: Evidence, finding: Finding, note: str = "") -> None:
        same = {"id": check_id, "status": finding.status, "subject": finding.subject, "observed": finding.observed}
        if piece.kind != INVENTORY or not any(same.items() <= earlier.items() for earlier in self.report.attempts):
            self.report.attempts.append(
                Attempt(
                    id=check_id,
                    status=finding.status,
                    subject=finding.subject,
                    observed=finding.observed,
                    recorded_at=piece.recorded_at,
                    evidence=piece.path,
                    note=note,
                )
            )
