"""The shape of verdict.json, which schemas/verdict.schema.json gives to other programs.

Keys may be added, never changed or removed.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict

from ...module_utils.base.words import Word
from ..config.profile import Override
from ..config.waivers_and_repairs import Repair, Waiver
from ..verdict.entries import Kind
from ..verdict.fabric_cluster import FabricFigures
from ..verdict.ledger import By
from ..verdict.node_report import Attempt, InService, Metric
from ..verdict.parts import PartKind
from ..verdict.results import CheckEntry, PlacedPart, Verdict
from .finance_rows import Row

FORMAT = 1
CLUSTER = "(cluster)"
"""Takes the place of a host's name for the checks of the whole fleet."""


class _Firmware(TypedDict, total=False):
    """Absent for a node that was never read."""

    sys_vendor: str | None
    product_name: str | None
    product_serial: str | None
    board_serial: str | None
    bios_version: str | None
    bios_date: str | None


class System(_Firmware):
    os: str | None
    kernel: str | None
    rocm: str | None
    driver: str | None


class GpuEntry(TypedDict):
    device_id: str | None
    serial: str | None
    unique_id: str | None
    oam_id: float | None
    vbios: str | None


class EventKind(Word):
    ARRIVAL = "arrival"
    FAULT = "fault"
    SHORTFALL = "shortfall"
    CONDITION = "condition"
    COMPARISON = "comparison"
    AGREEMENT = "agreement"
    REPLACEMENT = "replacement"
    MOVE = "move"
    REPAIR = "repair"
    WAIVER = "waiver"
    EXPIRY = "expiry"
    CLOSING = "closing"
    WITHDRAWAL = "withdrawal"
    TESTS = "tests"
    SIGNOFF = "signoff"
    SERVICE = "service"
    NOW = "now"


class _OfAComparison(TypedDict, total=False):
    check: str


class Event(_OfAComparison):
    at: str
    kind: EventKind
    text: str
    findings: list[str]


class _WhileInService(TypedDict, total=False):
    in_service: InService


class AttemptEntry(Attempt, total=False):
    parts: list[PlacedPart]


class NodeEntry(_WhileInService):
    verdict: Verdict
    simulated: bool
    replay: bool
    group: str | None
    profile: str
    edition: str | None
    overrides: list[Override]
    system: System
    gpus: dict[str, GpuEntry]
    checks: list[CheckEntry]
    metrics: list[Metric]
    attempts: list[AttemptEntry]
    finance: list[Row]
    gpu_slots: list[PlacedPart]
    story: list[Event]


class _WithFabric(TypedDict, total=False):
    fabric: FabricFigures


class ClusterEntry(_WithFabric):
    checks: list[CheckEntry]


class OnHosts(TypedDict):
    hosts: list[str]


class OverrideEntry(Override, OnHosts):
    pass


class WaiverState(Word):
    APPLIED = "applied"
    EXPIRED = "expired"
    UNUSED = "unused"


class WaiverEntry(Waiver, OnHosts):
    state: WaiverState


class RepairState(Word):
    APPLIED = "applied"
    UNUSED = "unused"
    NOT_RECORDED = "not_recorded"


class RepairEntry(Repair, OnHosts):
    findings: list[str]
    state: RepairState


class Closed(TypedDict):
    by: By
    at: str | None
    evidence: str | None
    """Of the re-test."""
    repair: Repair | None


class FindingEntry(TypedDict):
    id: str
    kind: Kind
    check: str
    code: str
    host: str
    """Where it was found. `open_on` has the nodes that it counts against now."""
    subject: str
    observed: str
    expected: str
    parts: list[str]
    opened_at: str | None
    evidence: str | None
    repeat_of: str | None
    open_on: list[str]
    closed: Closed | None


class Place(TypedDict):
    host: str
    slot: str
    first_seen: str
    last_seen: str


class PartEntry(TypedDict):
    kind: PartKind
    serial: str | None
    places: list[Place]
    faults: list[str]
    """The ids of those that it has not been cleared of."""


class Statement(OnHosts):
    text: str


class RunEntry(TypedDict):
    id: str
    sha256: str | None
    sealed: bool


class Signoff(TypedDict):
    buyer: str
    vendor: str
    order_number: str
    release: str
    """Of the collection that judged it."""


class _InASignoff(TypedDict, total=False):
    signoff: Signoff


class VerdictDocument(_InASignoff):
    format: int
    verdict: Verdict
    simulated: bool
    replay: bool
    generated_at: str
    counts: dict[Verdict, int]
    nodes: dict[str, NodeEntry]
    cluster: ClusterEntry
    overrides: list[OverrideEntry]
    waivers: list[WaiverEntry]
    notes: list[Statement]
    withdrawn_comparisons: list[Statement]
    not_verified: list[Statement]
    retired: list[str]
    excluded: list[str]
    runs: list[RunEntry]
    findings: list[FindingEntry]
    parts: Iterable[PartEntry]
    repairs: list[RepairEntry]


def checks_by_host(document: VerdictDocument) -> list[tuple[str, list[CheckEntry]]]:
    """The nodes' checks, then the cluster's."""
    of_nodes = [(host, node["checks"]) for host, node in document["nodes"].items()]
    return [*of_nodes, (CLUSTER, document["cluster"]["checks"])]


def hosts_by_verdict(document: VerdictDocument) -> dict[str, list[str]]:
    nodes = document["nodes"].items()
    return {verdict: [host for host, node in nodes if node["verdict"] == verdict] for verdict in Verdict}
