"""The matrix of nodes and checks, by inventory group."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from ...checks.catalog import find_check
from ...checks.comparisons import DRIFT, OUTLIER
from ...model.checks import PASS, STAGES, WORST_FIRST
from ...model.text import natural_order
from ..document import EventKind, NodeEntry, VerdictDocument
from ..labels import part_label
from ..story import in_brief, was_worked_on

COMPARED = "compared"
LISTED_AT_FIRST = 256
_ROUTINE = (EventKind.ARRIVAL, EventKind.TESTS, EventKind.SIGNOFF, EventKind.SERVICE, EventKind.NOW)
_RANK: dict[str, int] = {status: rank for rank, status in enumerate(WORST_FIRST)}


@dataclass(frozen=True)
class Row:
    host: str
    verdict: str
    statuses: tuple[str, ...]
    """By column. Empty where the node has no such check."""
    search_text: str
    history: str
    """Its story in brief."""
    repaired: bool

    @property
    def clean(self) -> bool:
        return set(self.statuses) <= {PASS, ""} and not self.repaired


@dataclass(frozen=True)
class Group:
    name: str
    rows: list[Row]

    @property
    def summary(self) -> list[tuple[str, int]]:
        """For each column, the worst status and how many nodes have it."""
        tallies = [Counter(column) for column in zip(*(row.statuses for row in self.rows))]
        return [min(tally.items(), key=lambda pair: _RANK.get(pair[0], len(_RANK))) for tally in tallies]


def title_of(check_id: str) -> str:
    check = find_check(check_id)
    return check.title if check else ""


def columns_by_stage(document: VerdictDocument) -> dict[str, list[str]]:
    stages: dict[str, str] = {}
    for node in document["nodes"].values():
        for entry in node["checks"]:
            stages.setdefault(entry["id"], entry["stage"])
    stages.update({check_id: COMPARED for check_id in (OUTLIER, DRIFT) if check_id in stages})
    by_stage = {stage: [id_ for id_ in stages if stages[id_] == stage] for stage in ("", *STAGES, COMPARED)}
    return {stage: ids for stage, ids in by_stage.items() if ids}


def _row(host: str, node: NodeEntry, columns: list[str]) -> Row:
    # A check's worst result comes first.
    statuses: dict[str, str] = {entry["id"]: entry["status"] for entry in reversed(node["checks"])}
    words = [host, node["group"], node["system"].get("product_serial")]
    words += [serial for gpu in node["gpus"].values() for serial in (gpu["serial"], gpu["unique_id"])]
    for entry in node["checks"]:
        if entry["status"] != PASS:
            words += [entry["id"], entry["subject"], entry["observed"][:160], entry.get("finding")]
            words += map(part_label, entry.get("parts", []))
    for event in node["story"] if was_worked_on(node) else ():
        words += [event["text"][:240], *event["findings"]] if event["kind"] not in _ROUTINE else []
    search_text = " ".join(dict.fromkeys(str(word) for word in words if word))
    cells = tuple(statuses.get(check_id, "") for check_id in columns)
    return Row(host, node["verdict"], cells, search_text, in_brief(node), was_worked_on(node))


def groups(document: VerdictDocument, columns: list[str]) -> list[Group]:
    rows = defaultdict(list)
    for host, node in document["nodes"].items():
        rows[node["group"] or "all"].append(_row(host, node, columns))
    return [Group(name, rows[name]) for name in sorted(rows, key=natural_order)]


def patterns(groups: list[Group]) -> dict[tuple[str, ...], int]:
    """A number for each distinct row of statuses."""
    distinct = dict.fromkeys(row.statuses for group in groups for row in group.rows)
    return {statuses: number for number, statuses in enumerate(distinct)}
