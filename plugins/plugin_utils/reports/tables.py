"""results.csv and metrics.csv: a row for each result, and for each figure, in verdict.json. Also parts.csv."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator

from ..checks.order.found import found_parts
from ..model.checks import PASS
from ..model.text import natural_order, not_real, plain
from ..verdict.fleet import Fleet
from ..verdict.parts import PartKind
from .document import VerdictDocument, checks_by_host
from .labels import part_label, suspects_text, waiver_text

_OF_NODE = ("group", "verdict", "profile")
_OF_CHECK = ("id", "stage", "status", "subject", "observed", "expected", "remedy", "source", "recorded_at", "evidence")
COLUMNS = ("node", *_OF_NODE, "check", *_OF_CHECK[1:], "gpu_serial", "oam_id", "waiver", "simulated", "finding")
COLUMNS_OF_PARTS = ("parts", "suspects", "blocked_by", "expired_waiver")
METRIC_COLUMNS = ("node", "group", "check", "subject", "metric", "value", "simulated")
PART_COLUMNS = ("host", "part", "quantity", "model", "serial", "slot", "note")
ROWS_AT_ONCE = 1000
_LIKE_A_NUMBER = re.compile(r"[0-9.,:/%+ -]+(?:[eE][+-]?[0-9]+)?")


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str) or (value[:1].isalnum() and value.isprintable()):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_text(columns: tuple[str, ...], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    yield "\N{BYTE ORDER MARK}"  # Without it, Excel guesses another encoding.
    left = itertools.chain([columns], rows)
    while some := list(itertools.islice(left, ROWS_AT_ONCE)):
        csv.writer(text := io.StringIO()).writerows(map(_cell, row) for row in some)
        yield text.getvalue()


def _result_rows(document: VerdictDocument) -> Iterator[list[object]]:
    for host, entries in checks_by_host(document):
        node = None if entries is document["cluster"]["checks"] else document["nodes"][host]
        about = node or document
        first = [host, *map(about.get, _OF_NODE)]
        fitted = {gpu["slot"]: [gpu] for gpu in node["gpu_slots"] if gpu["slot"]} if node else {}
        for entry in entries:
            # A pass counts only for the parts that are fitted now.
            parts = fitted.get(entry["subject"], []) if entry["status"] == PASS else entry.get("parts", [])
            gpus, waiver = [part for part in parts if part["kind"] == PartKind.GPU], entry.get("waiver")
            place = (
                " ".join(str(it) for gpu in gpus if (it := gpu.get(key)) is not None) for key in ("serial", "oam_id")
            )
            yield [
                *first,
                *map(entry.get, _OF_CHECK),
                *place,
                waiver_text(waiver) if waiver else None,
                about["simulated"],
                entry.get("finding"),
                ", ".join(map(part_label, entry.get("parts", []))),
                suspects_text(entry.get("suspects", [])),
                " ".join(entry.get("blocked_by", [])),
                waiver_text(entry["expired_waiver"]) if "expired_waiver" in entry else None,
            ]


def results_csv(document: VerdictDocument) -> Iterator[str]:
    return csv_text((*COLUMNS, *COLUMNS_OF_PARTS), _result_rows(document))


def metrics_csv(document: VerdictDocument) -> Iterator[str]:
    rows = (
        (host, node["group"], metric["id"], metric["subject"], metric["name"], metric["value"], node["simulated"])
        for host, node in document["nodes"].items()
        for metric in node["metrics"]
    )
    return csv_text(METRIC_COLUMNS, rows)


def _kept_as_text(text: str) -> str:
    """A spreadsheet would save the serial 692517020434 as 6.92517E+11, and 0042 as 42."""
    return f"'{text}" if _LIKE_A_NUMBER.fullmatch(text) else text


def _part_rows(fleet: Fleet) -> Iterator[list[object]]:
    for host in sorted(fleet.nodes, key=natural_order):
        node = fleet.nodes[host]
        facts = node.history.last_known
        label = not_real({"simulated": facts.get("simulated"), "replay": facts.get("replay")})
        for kind, parts in found_parts(facts, node.settings.profile.data["gpu"]).items():
            if parts is None:  # A row that names nothing is passed over in an order.
                yield [_kept_as_text(host), "", "", "", "", "", f"{kind}: could not be read"]
            for part in parts or ():
                texts = (part.model, part.serial, part.slot)
                yield [_kept_as_text(host), kind, 1, *map(_kept_as_text, texts), label]


def parts_csv(fleet: Fleet) -> Iterator[str]:
    """The delivery as it was last read, in the form of a packing list."""
    return csv_text(PART_COLUMNS, _part_rows(fleet))
