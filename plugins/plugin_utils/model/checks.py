"""What a check is. Each topic under `checks/` lists its own in `CHECKS`, and `checks/catalog.py` finds them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from ...module_utils.base.words import Word
from .clues import Clues
from .values import Converter

STAGES = ("prerequisites", "health", "host", "burn_in", "performance", "fabric", "supplemental")
INSPECTION_STAGES = STAGES[:2]


class Status(Word):
    """Worst first."""

    FAIL = "fail"
    UNKNOWN = "unknown"
    NOT_RUN = "not_run"
    WAIVED = "waived"
    WARN = "warn"
    PASS = "pass"


WORST_FIRST = tuple(Status)
FAIL, UNKNOWN, NOT_RUN, WAIVED, WARN, PASS = WORST_FIRST
ACCEPTABLE = (PASS, WARN, WAIVED)


class Lasts(Word):
    """How long a failure outlives a later, better reading."""

    UNTIL_NEXT_READING = ""
    UNTIL_PARTS_CHANGE = "parts"
    UNTIL_ANY_PART_CHANGES = "any_part"  # The subject may only be a victim: one fault resets all eight GPUs.
    UNTIL_SETUP_CHANGES = "setup"


UNTIL_NEXT_READING, UNTIL_PARTS_CHANGE, UNTIL_ANY_PART_CHANGES, UNTIL_SETUP_CHANGES = Lasts


class Reason(Word):
    """Why a finding was made, where other code must know. Nothing may branch on a finding's sentences."""

    OTHER = ""
    NOT_RUN_YET = "not_run_yet"
    BLOCKED = "blocked"
    NODES_LEFT_OUT = "nodes_left_out"
    NOT_UNDERSTOOD = "not_understood"
    RUN_MISSING = "run_missing"
    CANNOT_TELL_WHICH_NODE = "cannot_tell_which_node"
    ERRORS_COUNTED = "errors_counted"
    BAD_PAGES = "bad_pages"
    LINK_DEGRADED = "link_degraded"
    PART_MISSING = "part_missing"
    OVERHEATED = "overheated"
    THROTTLED = "throttled"
    CPER_RECORD = "cper_record"
    CPER_UNREAD = "cper_unread"
    REBOOTED = "rebooted"
    LOGGED = "logged"
    TEST_FAILED = "test_failed"
    TOO_SLOW = "too_slow"
    UNDECIDED = "undecided"  # The facts were read, and the criterion does not settle them.
    LEFT_IN_SERVICE = "left_in_service"  # An ordinary run would not pass it, so it closes nothing.


class Blames(Word):
    """Which parts a finding may be the fault of."""

    ITS_SUBJECT = ""  # The GPU, NIC or host that it names. If it names none, every part of the node.
    THE_HOST = "host"
    ITS_SUBJECT_OR_THE_HOST = "subject_or_host"
    ITS_SUBJECT_THEN_AND_AT_COLLECTION = "then_and_at_collection"  # If they differ, each must be cleared by itself.
    THE_MEMORY = "memory"  # The DIMM that it names, or else any DIMM or CPU, or the host.
    ANY_CPU = "any_cpu"  # Or the host.
    ANY_GPU = "any_gpu"
    A_MISSING_GPU = "missing_gpu"
    A_MISSING_NIC = "missing_nic"


class Mender(Word):
    """Who puts a failure right. In doubt it is the vendor, who then gets a fault report."""

    VENDOR = "vendor"
    PREPARE = "prepare"
    REMEDIATE = "remediate"
    SITE = "site"  # By hand: it is in the image or the settings, and no playbook of ours changes it.


HOST = "host"
"""The subject of a fault that no change of GPU can cure."""
_NO_METRICS: Mapping[str, float] = {}


@dataclass(frozen=True, slots=True)
class Finding:
    status: Status
    observed: str
    expected: str = ""
    subject: str = ""
    """A GPU's PCI address wherever one GPU is at fault: that ties the finding to its serial number."""
    remedy: str = ""
    lasts: Lasts = UNTIL_NEXT_READING
    """For a failure: UNTIL_PARTS_CHANGE (a hardware fault) or UNTIL_SETUP_CHANGES (a setting could explain it)."""
    metrics: Mapping[str, float] = field(default_factory=lambda: _NO_METRICS)
    """Figures worth comparing across a fleet and over time. The name ends in the unit, such as `busbw_gbps`."""
    not_verified: bool = False
    """A warning that the node cannot show this. The sign-off lists `observed` among what was not verified."""
    code: Reason = Reason.OTHER
    blames: Blames = Blames.ITS_SUBJECT
    level: float | None = None
    """How bad it is, where the figure varies a little from one reading to the next. Higher is worse."""
    explained_by: str = ""
    """With UNTIL_SETUP_CHANGES: a pattern for the only kernel arguments whose change can explain a better result."""
    victim_of: tuple[str, ...] = ()
    """Other devices, each of which could have caused all of it."""
    reported_under: Rule | None = None
    """The check that it is listed, waived and repaired under, where that is not the load test which showed it."""
    mended_by: Mender | None = None
    """Where that is not the check's own."""
    lacks: str = ""
    """A program that is not installed. If `prepare` can install it, that becomes the remedy."""
    blockers: tuple[str, ...] = ()
    """With BLOCKED: the node's checks that kept this one from a result."""
    clues: Clues = field(default=(), compare=False)
    """Where the evidence shows it."""


class GpuModel(TypedDict, total=False):
    """The GPUs that a profile is for."""

    model: str
    device_id: str
    count: int
    target: str
    models: dict[str, str]
    """The names of all shipped models, by device id."""


@dataclass(frozen=True)
class Rule:
    """A check as one profile configures it, overrides applied."""

    id: str
    stage: str
    source: str
    limits: Mapping[str, Any]
    gpu: GpuModel
    enabled: bool = True
    order: float = 0

    def __getitem__(self, limit: str) -> Any:
        return self.limits[limit]

    @property
    def name(self) -> str:
        return self.id.partition(".")[2]


@dataclass(frozen=True)
class Step:
    """One piece of load for a node's plan. A stored result counts while `kind` and `params` name the same load."""

    kind: str
    params: Mapping[str, object]
    expected_s: float
    timeout_s: float
    rest_s: float = 0
    label: str = ""
    """Tells apart the steps of one check."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Text to send along, by name. It is not recorded, so `params` should hold its digest."""


@dataclass(frozen=True)
class Comparison:
    """How a load test is held against the same test on other nodes. Its failures go into the ledger like any other."""

    figures: Callable[[Any], Iterable[tuple[str, Any]]]
    """Those of one result, each after a name that all which compare share."""
    usual: Callable[[list[Any]], object]
    """Sums up the figures of one name as JSON. None where they are too few."""
    judge: Callable[[Any, Mapping[str, Any], Rule], Iterable[Finding]]
    """Takes a result, and what is usual by name."""
    timeless: bool = False
    """Figures cannot change with time, so later tests of the peers also bear on a test that was repeated since."""


@dataclass(frozen=True)
class Check:
    id: str
    """`topic.name`, or `topic.*` for a family whose members the profile names."""
    stage: str
    title: str
    judge: Callable[[Any, Rule], Iterable[Finding]]
    """Takes one piece of evidence. No finding, or an exception over a missing key, counts as unknown."""
    limits: Mapping[str, Converter] = field(default_factory=dict)
    defaults: Mapping[str, object] = field(default_factory=dict)
    """For limits that a profile may leave out."""
    steps: Callable[[Rule], list[Step]] | None = None
    """Makes this a load test: `judge` gets each step's result, with the node's inventory under `inventory`."""
    evidence: str = "inventory"
    """The kind of evidence that `judge` reads, unless this is a load test. `{id}` stands for the check's id."""
    missing: Callable[[Rule], Finding] | None = None
    """What to say while there is no such evidence."""
    compare: Callable[[Mapping[str, Any], Rule], Mapping[str, list[Finding]]] | None = None
    """Takes the current evidence of a group of peers by host name, and returns more findings by host name."""
    comparisons: tuple[Comparison, ...] = ()
    """For a load test, in place of `compare`."""
    validate: Callable[[Rule], object] | None = None
    """Raises BadInput for limits that do not go together. A load test's `steps` serves for this."""
    excuse: Callable[[Any, Rule], Any] | None = None
    """Takes a step's result, and returns it without the doubts that the rule's limits allow."""
    compares_results: bool = False
    """Judged after all the others, from their results. It has no result where there is nothing to compare."""
    guards_load: bool = False
    """No load starts unless this is acceptable. Always so in the health stage."""
    per_boot: bool = False
    """Its evidence is void once the node has rebooted."""
    at_rest: bool = False
    """Prefers a reading that was not taken during or just after our own load."""
    mended_by: Mender = Mender.VENDOR
    """For its failures that do not last. One that lasts may be the hardware's, so it is always the vendor's."""
    instead: Mapping[str, Check] = field(default_factory=dict)
    """By a limit's name, the check that takes this one's place for a rule with that limit."""


def wants_load(stages: Iterable[str]) -> bool:
    return any(stage not in INSPECTION_STAGES for stage in stages)


def verdict_on(acceptable: bool) -> Status:
    return PASS if acceptable else FAIL


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index, default=UNKNOWN)
