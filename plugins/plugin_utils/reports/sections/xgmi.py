"""The bandwidth between each two GPUs of a node, where an average would hide one slow link."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from ....module_utils.tools.gpu_results import Figure, GpuToolResult, pair_name
from ...checks.figures import label_and_unit, pair_status, pair_tables
from ...model.checks import PASS, UNKNOWN
from ...verdict.node_report import NodeReport
from ..blocks import Heatmap, Section, Spot, Table, Text, code_cell, node_cell, status_cell
from ..view import View, current_evidence

MOST_ROWS = 20


@dataclass(frozen=True)
class Matrix:
    check_id: str
    name: str
    gpus: list[str]
    spots: list[Spot]
    median: float

    @property
    def title(self) -> str:
        return f"{self.check_id} {label_and_unit(self.name)[0].removesuffix('pair')}".strip()

    @property
    def has_slow_pair(self) -> bool:
        return any(spot.status != PASS for spot in self.spots)


def _matrix(
    check_id: str, name: str, result: GpuToolResult, figures: list[Figure], limits: Mapping[str, object]
) -> Matrix:
    gpus, median = sorted(result["gpus"]), statistics.median(figure["value"] for figure in figures)
    measured = {(figure["gpu"], figure["peer"]): figure["value"] for figure in figures}
    spots = []
    for row, source in enumerate(gpus):
        for column, destination in enumerate(gpus):
            if row != column:
                value = measured.get((source, destination))
                status = pair_status(value, median, limits)[0] if value else UNKNOWN
                spots.append(Spot(row, column, value, status))
    return Matrix(check_id, name, gpus, spots, median)


def _matrices(node: NodeReport) -> Iterator[Matrix]:
    rules = node.settings.profile.rules
    for piece in (*current_evidence(node, "transferbench."), *current_evidence(node, "rvs.")):
        result = cast(GpuToolResult, piece.data)
        for name, figures in pair_tables(result).items() if piece.label in rules else ():
            yield _matrix(piece.label, name, result, figures, rules[piece.label].limits)


def _by_host(view: View) -> dict[str, list[Matrix]]:
    return {node.host: list(_matrices(node)) for node in view.nodes}


def fleet_sections(view: View) -> Iterator[Section]:
    slow = [
        (spot.value / matrix.median, host, matrix, spot)
        for host, matrices in view.once(_by_host).items()
        for matrix in matrices
        for spot in matrix.spots
        if spot.value and spot.status != PASS
    ]
    slow.sort(key=lambda entry: entry[0])
    rows = [
        (
            status_cell(spot.status),
            node_cell(host),
            code_cell(pair_name(matrix.gpus[spot.row], matrix.gpus[spot.column])),
            matrix.title,
            spot.value,
            matrix.median,
        )
        for _share, host, matrix, spot in slow[:MOST_ROWS]
    ]
    if rows:
        caption = f"The slowest {MOST_ROWS} of {len(slow)} readings" if len(slow) > MOST_ROWS else ""
        yield Section("Slow xGMI links", [Table(["Status", "Node", "GPUs", "Test", "GB/s", "Median"], rows, caption)])


def node_sections(view: View, node: NodeReport) -> Iterator[Section]:
    matrices = view.once(_by_host)[node.host]
    # RVS can give six matrices, so beyond the first only those with something to see are drawn.
    drawn = [matrix for position, matrix in enumerate(matrices) if not position or matrix.has_slow_pair]
    heatmaps = [
        Heatmap(matrix.title, [gpu.removeprefix("0000:") for gpu in matrix.gpus], matrix.spots, "GB/s")
        for matrix in drawn
    ]
    key = "Each row sends to each column. GPUs are named by PCI address."
    if others := len(matrices) - len(drawn):
        key += f" No pair stands out in the {others} other measurement(s)."
    if heatmaps:
        yield Section("xGMI bandwidth", [Text(key), *heatmaps])
