"""results.csv and metrics.csv: a row for each result, and for each figure, in verdict.json."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator

from ...module_utils.base.machine import Facts
from ..model.text import plain
from .causes import CLUSTER, waiver_text

_OF_NODE = ("group", "verdict", "profile")
_OF_CHECK = ("id", "stage", "status", "subject", "observed", "expected", "remedy", "source", "recorded_at", "evidence")
COLUMNS = ("node", *_OF_NODE, "check", *_OF_CHECK[1:], "gpu_serial", "oam_id", "waiver", "simulated")
METRIC_COLUMNS = ("node", "group", "check", "subject", "metric", "value", "simulated")


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(columns: tuple[str, ...], rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(columns)
    writer.writerows(map(_cell, row) for row in rows)
    return buffer.getvalue().encode("utf-8-sig")  # Without the mark, Excel guesses another encoding.


def _result_rows(document: Facts) -> Iterator[list[object]]:
    cluster = {**document["cluster"], "verdict": document["verdict"], "simulated": document["simulated"], "gpus": {}}
    for host, node in [*document["nodes"].items(), (CLUSTER, cluster)]:
        first = [host, *map(node.get, _OF_NODE)]
        for entry in node["checks"]:
            gpu, waiver = node["gpus"].get(entry["subject"], {}), entry.get("waiver")
            excuse = waiver and waiver_text(waiver)
            yield [*first, *map(entry.get, _OF_CHECK), gpu.get("serial"), gpu.get("oam_id"), excuse, node["simulated"]]


def results_csv(document: Facts) -> bytes:
    return _csv(COLUMNS, _result_rows(document))


def metrics_csv(document: Facts) -> bytes:
    rows = (
        (host, node["group"], metric["id"], metric["subject"], metric["name"], metric["value"], node["simulated"])
        for host, node in document["nodes"].items()
        for metric in node["metrics"]
    )
    return _csv(METRIC_COLUMNS, rows)
