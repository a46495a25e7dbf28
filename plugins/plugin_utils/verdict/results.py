"""A finding, once it is tied to its check, its evidence and any waiver."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypedDict

from ...module_utils.base.words import Word
from ..checks.catalog import find_check
from ..checks.evidence import NoEvidence
from ..checks.remedies import installed_by_prepare
from ..config.recipes import installable_programs
from ..config.waivers_and_repairs import Waiver
from ..model.checks import (
    ACCEPTABLE,
    FAIL,
    NOT_RUN,
    PASS,
    UNKNOWN,
    WAIVED,
    WORST_FIRST,
    Finding,
    Mender,
    Reason,
    Rule,
    Status,
)
from ..records.run import Evidence

OWN_RULE = "This collection's rule"
RESTORE = "Restore the file from a backup. Failing that, test again and waive record.integrity."


class Verdict(Word):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    INCOMPLETE = "incomplete"


ACCEPTED, REJECTED, INCOMPLETE = Verdict


class _OfAGpu(TypedDict, total=False):
    oam_id: int


class FormerPlace(_OfAGpu):
    slot: str


class _Whereabouts(FormerPlace, total=False):
    address: str
    interface: str
    """This and `address` are a NIC's."""
    bay: str
    missing: bool
    was: FormerPlace
    """Where it was at the time of the finding, if it has moved since."""


class PlacedPart(_Whereabouts):
    """A part, where a technician finds it. `slot` is the ledger's, and empty for a GPU that was never read."""

    kind: str
    serial: str | None


class Blame(TypedDict, total=False):
    parts: list[PlacedPart]
    """Those that the finding names or misses."""
    suspects: list[PlacedPart]
    """The others in the node that the ledger holds it against."""


class _WhereTheyApply(Blame, total=False):
    code: Reason
    blocked_by: list[str]
    expired_waiver: Waiver
    finding: str
    evidence: str
    recorded_at: str
    waiver: Waiver
    waived_status: Status
    earlier: bool
    in_progress: bool
    mended_by: Mender
    raw: str
    command: str


class CheckEntry(_WhereTheyApply):
    """A result, as verdict.json has it."""

    id: str
    status: Status
    subject: str
    observed: str
    expected: str
    remedy: str
    source: str
    stage: str


@dataclass(frozen=True, slots=True)
class Result:
    id: str
    stage: str
    """Empty for a check that belongs to every run."""
    source: str
    finding: Finding
    evidence: Evidence | None = None
    earlier: bool = False
    """A finding from before the latest reading, which nothing has closed."""
    in_progress: bool = False
    waivable: bool = True
    waiver: Waiver | None = None
    finding_id: str = ""

    @property
    def status(self) -> Status:
        return WAIVED if self.waiver else self.finding.status

    @property
    def mended_by(self) -> Mender:
        finding, check = self.finding, find_check(self.id)
        if finding.lacks and finding.lacks in installable_programs():
            return Mender.PREPARE
        return Mender.VENDOR if finding.lasts or not check else finding.mended_by or check.mended_by

    def as_json(self) -> CheckEntry:
        finding = self.finding
        entry: CheckEntry = {
            "id": self.id,
            "status": self.status,
            "subject": finding.subject,
            "observed": finding.observed,
            "expected": finding.expected,
            "remedy": "" if self.status == PASS else finding.remedy,
            "source": self.source,
            "stage": self.stage,
        }
        if finding.status == FAIL:
            entry["mended_by"] = self.mended_by
        if finding.lacks and self.mended_by == Mender.PREPARE:
            entry.update({"mended_by": Mender.PREPARE, "remedy": installed_by_prepare(finding.lacks)})
        if finding.code and self.status != PASS:
            entry["code"] = finding.code
        if finding.blockers:
            entry["blocked_by"] = list(finding.blockers)
        if self.finding_id:
            entry["finding"] = self.finding_id
        if self.evidence:
            entry.update({"evidence": self.evidence.path, "recorded_at": self.evidence.recorded_at})
        if self.waiver:
            entry.update({"waiver": self.waiver, "waived_status": finding.status})
        if self.earlier:
            entry["earlier"] = True
        if self.in_progress:
            entry["in_progress"] = True
        return entry


def result_of(rule: Rule, finding: Finding, evidence: Evidence | None = None) -> Result:
    listed = finding.reported_under or rule
    return Result(listed.id, rule.stage, listed.source, finding, evidence)


def not_run(rule: Rule, reason: str, remedy: str, waivable: bool = False, code: Reason = Reason.OTHER) -> Result:
    return Result(
        rule.id, rule.stage, rule.source, Finding(NOT_RUN, reason, remedy=remedy, code=code), waivable=waivable
    )


def blocked(finding: Finding, blockers: Iterable[str]) -> Finding:
    return replace(finding, code=Reason.BLOCKED, blockers=names) if (names := tuple(blockers)) else finding


def safely(judge: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """The findings of a check. Silence and exceptions are unknown; what was found before one still counts."""
    findings: list[Finding] = []
    try:
        for finding in judge():
            findings.append(finding)
    except NoEvidence as problem:
        findings.append(Finding(UNKNOWN, str(problem), remedy=problem.remedy))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        remedy = "Read the raw evidence, and report this to the collection's maintainers."
        observed = f"the evidence is not understood ({type(error).__name__}: {error})"
        findings.append(Finding(UNKNOWN, observed, remedy=remedy, code=Reason.NOT_UNDERSTOOD))
    return findings or [Finding(UNKNOWN, "the evidence holds nothing to judge", remedy="Read the raw evidence.")]


def shown(results: Iterable[Result]) -> list[Result]:
    """By check, worst first. A pass is left out beside anything else, so that no reader can pick it by mistake."""
    by_check: dict[str, list[Result]] = {}
    for result in results:
        by_check.setdefault(result.id, []).append(result)
    listed = []
    for group in by_check.values():
        notable = [result for result in group if result.status != PASS] or group
        listed += sorted(notable, key=lambda result: WORST_FIRST.index(result.status))
    return listed


def verdict_of(statuses: Iterable[Status]) -> Verdict:
    found = set(statuses)
    return REJECTED if FAIL in found else ACCEPTED if found and found <= set(ACCEPTABLE) else INCOMPLETE
