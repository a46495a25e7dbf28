"""One node's report while it is being made, and the rule that a hardware fault outlives a better reading."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TypedDict

from ..config.settings import NodeSettings
from ..model.checks import FAIL, UNTIL_PARTS_CHANGE, UNTIL_SETUP_CHANGES, Finding, Reason, Rule, Status, Step
from ..records.kinds import INVENTORY
from ..records.run import Evidence
from .history import History
from .identity import cured, gpu_serials
from .results import Result, Verdict, not_run, result_of, shown, verdict_of, with_waiver

ACCESS = "node.access"
OWN_RULE = "This collection's rule"
RESTORE = "Restore the file from a backup. Failing that, test again and waive record.integrity."


@dataclass(frozen=True)
class PlannedStep:
    rule: Rule
    step: Step
    outstanding: bool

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


@dataclass
class NodeReport:
    host: str
    settings: NodeSettings
    history: History
    results: list[Result] = field(default_factory=list)
    """Every finding, passes included. `shown` is what reports list."""
    attempts: list[Attempt] = field(default_factory=list)
    steps: list[PlannedStep] = field(default_factory=list)
    blockers: list[str] = field(default_factory=list)
    """Checks that forbid any load now."""
    failed_tests: list[str] = field(default_factory=list)
    """Checks whose uncured fault forbids more load, unless it is forced."""
    gpu_faults: list[tuple[set[tuple[str, str]], Result]] = field(default_factory=list)
    """Hardware faults of GPUs that have left this node, with their serials."""

    @property
    def shown(self) -> list[Result]:
        return shown(self.results)

    @property
    def verdict(self) -> Verdict:
        return verdict_of(result.status for result in self.results)


def step_key(rule: Rule, step: Step) -> str:
    return f"{rule.id} {step.label}".strip()


def summary(changes: list[str]) -> str:
    return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if len(changes) > 3 else "")


def run_stage(rule: Rule) -> str:
    return f"Run accept.yml with the stage {rule.stage}."


def not_run_yet(rule: Rule, waivable: bool) -> Result:
    return not_run(rule, "not run yet", run_stage(rule), waivable, Reason.NOT_RUN_YET)


def _as_earlier_fault(rule: Rule, finding: Finding, piece: Evidence) -> Result:
    cure = "a setting or part changes" if finding.lasts == UNTIL_SETUP_CHANGES else "the part is replaced"
    remedy = f"{finding.remedy} Seen in an earlier attempt, it stands until {cure} or it is waived."
    return replace(result_of(rule, replace(finding, remedy=remedy), piece), earlier=True)


class NodeReview:
    def __init__(
        self, host: str, settings: NodeSettings, history: History, ever_selected: Collection[str], today: str
    ) -> None:
        self.report = NodeReport(host, settings, history)
        self.settings, self.history, self.today = settings, history, today
        self.ever_selected = {*ever_selected, *settings["stages"]}

    def waived(self, results: list[Result]) -> list[Result]:
        return [with_waiver(result, self.settings.waivers, self.today) for result in results]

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

    def is_cured(self, finding: Finding, piece: Evidence) -> bool:
        inventory = self.history.inventory_at(piece)
        gpus = set((inventory.inventory.get("gpus") or {}) if inventory else ())
        return cured(finding, self.history.identity_up_to(piece), self.history.identity, gpus)

    def _still_counts(self, rule: Rule, finding: Finding, piece: Evidence, now: list[Result]) -> bool:
        """Also notes the failure as an attempt, and keeps a replaced GPU's fault in case the GPU turns up elsewhere."""
        counts = bool(finding.lasts) and not self.is_cured(finding, piece)
        if not counts and finding.lasts == UNTIL_PARTS_CHANGE and finding.subject:
            serials = gpu_serials(self.history.identity_up_to(piece), finding.subject)
            self.report.gpu_faults.append((serials, result_of(rule, finding, piece)))
        if piece.kind == INVENTORY and not any(result.finding == finding for result in now):
            self.note(rule.id, piece, finding, "still stands" if counts else "no longer holds")
        return counts

    def lasting_faults(
        self, rule: Rule, earlier: list[tuple[Evidence, list[Finding]]], now: list[Result]
    ) -> list[Result]:
        """The faults among earlier readings that nothing has cured, one for each subject."""
        faults: dict[str, Result] = {}
        failing_now = {
            result.finding.subject for result in now if result.finding.status == FAIL and result.finding.lasts
        }
        for piece, findings in earlier:
            for finding in (finding for finding in findings if finding.status == FAIL):
                if self._still_counts(rule, finding, piece, now) and finding.subject not in failing_now:
                    faults[finding.subject] = _as_earlier_fault(rule, finding, piece)
        return list(faults.values())
