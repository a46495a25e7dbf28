"""One node's report while it is being made, and the rule that a hardware fault outlives a better reading."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...module_utils.base.machine import Facts
from ..config.settings import NodeSettings
from ..model.checks import FAIL, UNTIL_PARTS_CHANGE, UNTIL_SETUP_CHANGES, Finding, Rule, Step
from ..records.run import Evidence
from .history import INVENTORY, History
from .identity import cured, gpu_serials
from .results import Result, result_of, shown, verdict_of, with_waiver

ACCESS = "node.access"
NOT_YET = "not run yet"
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


@dataclass
class NodeReport:
    host: str
    settings: NodeSettings
    history: History
    results: list[Result] = field(default_factory=list)
    """Every finding, passes included. `shown` is what reports list."""
    attempts: list[Facts] = field(default_factory=list)
    steps: list[PlannedStep] = field(default_factory=list)
    blockers: list[str] = field(default_factory=list)
    """Checks that forbid any load now."""
    failed_tests: list[str] = field(default_factory=list)
    """Checks whose standing fault forbids more load, unless it is forced."""
    gpu_faults: list[tuple[set[tuple[str, str]], Result]] = field(default_factory=list)
    """Hardware faults of GPUs that have left this node, with their serials."""

    @property
    def shown(self) -> list[Result]:
        return shown(self.results)

    @property
    def verdict(self) -> str:
        return verdict_of(result.status for result in self.results)


def step_key(rule: Rule, step: Step) -> str:
    return f"{rule.id} {step.label}".strip()


def summary(changes: list[str]) -> str:
    return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if len(changes) > 3 else "")


def run_stage(rule: Rule) -> str:
    return f"Run accept.yml with the stage {rule.stage}."


class NodeReview:
    def __init__(
        self, host: str, settings: NodeSettings, history: History, ever_selected: Collection[str], today: str
    ) -> None:
        self.report = NodeReport(host, settings, history)
        self.settings, self.history, self.today = settings, history, today
        self.ever_selected = {*ever_selected, *settings["stages"]}

    def waived(self, results: list[Result]) -> list[Result]:
        return [with_waiver(result, self.settings["waivers"], self.today) for result in results]

    def note(self, check_id: str, piece: Evidence, finding: Finding, note: str = "") -> None:
        attempt = {"id": check_id, "status": finding.status, "subject": finding.subject, "observed": finding.observed}
        repeated = any(attempt.items() <= earlier.items() for earlier in self.report.attempts)
        if piece.kind != INVENTORY or not repeated:
            self.report.attempts.append(
                {**attempt, "recorded_at": piece.recorded_at, "evidence": piece.path, "note": note}
            )

    def is_cured(self, finding: Finding, piece: Evidence) -> bool:
        inventory = self.history.inventory_at(piece)
        gpus = set((inventory.data.get("gpus") or {}) if inventory else ())
        return cured(finding, self.history.identity_up_to(piece), self.history.identity, gpus)

    def standing(self, rule: Rule, earlier: list[tuple[Evidence, list[Finding]]], now: list[Result]) -> list[Result]:
        """The faults among earlier readings that nothing has cured. Notes every earlier failure as an attempt."""
        standing: dict[str, Result] = {}
        failing_now = {
            result.finding.subject for result in now if result.finding.status == FAIL and result.finding.stands
        }
        for piece, findings in earlier:
            for finding in (finding for finding in findings if finding.status == FAIL):
                stands = bool(finding.stands) and not self.is_cured(finding, piece)
                if not stands and finding.stands == UNTIL_PARTS_CHANGE and finding.subject:
                    serials = gpu_serials(self.history.identity_up_to(piece), finding.subject)
                    self.report.gpu_faults.append((serials, result_of(rule, finding, piece)))
                if piece.kind == INVENTORY and not any(result.finding == finding for result in now):
                    self.note(rule.id, piece, finding, "still stands" if stands else "no longer holds")
                if stands and finding.subject not in failing_now:
                    cure = (
                        "a setting or part changes" if finding.stands == UNTIL_SETUP_CHANGES else "the part is replaced"
                    )
                    remedy = f"{finding.remedy} Seen in an earlier attempt, it stands until {cure} or it is waived."
                    standing[finding.subject] = replace(
                        result_of(rule, replace(finding, remedy=remedy), piece), earlier=True
                    )
        return list(standing.values())
