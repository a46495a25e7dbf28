"""RCCL within each node: its curve against the limits and against the band that its peers span."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

from ....module_utils.tools.rccl.bandwidth import judged_placement, minimums
from ....module_utils.tools.rccl.completeness import RcclResult
from ...checks.rccl.runs import Limits
from ...model.checks import PASS
from ...model.text import counted
from ...verdict.node_report import NodeReport
from ..blocks import Band, Block, Plot, Section, Series, Text
from ..view import View, current_evidence

MOST_NAMED_CURVES = 5
FEWEST_FOR_PERCENTILES = 20
Kind = tuple[str, str, str]
"""Profile, check id and the run's label: curves of one kind can be compared."""


@dataclass(frozen=True)
class Curve:
    name: str
    points: dict[int, float]
    limits: list[Series]
    stands_out: bool


def _limits(node: NodeReport, check_id: str, result: RcclResult) -> list[Series]:
    rule = node.settings.profile.rules[check_id]
    extra = [more for name, more in rule["extra_runs"].items() if result["label"].partition(" ")[0] == name]
    return limits_of(extra[0] if extra else rule.limits, result)


def limits_of(limits: Limits, result: RcclResult) -> list[Series]:
    size = limits.get("at_bytes") or max(row["size_bytes"] for row in result["rows"])
    levels = [("Limit", limits.get("min_busbw_gbps")), ("Warning level", limits.get("warn_below_gbps"))]
    found = [Series(f"{name}, {level:g}", [(size, level)], "limit") for name, level in levels if level]
    if limits.get("thresholds") and (table := minimums(limits["thresholds"], result["nodes"], result["collective"])):
        found.append(Series("Limits by size", sorted(table.items()), "points"))
    return found


def points_of(run: RcclResult) -> dict[int, float]:
    """The slowest reading of each size."""
    placement, points = judged_placement(run["collective"]), dict[int, float]()
    for row in run["rows"]:
        if row["size_bytes"] and (half := row[placement]):
            points[row["size_bytes"]] = min(half["busbw_gbps"], points.get(row["size_bytes"], half["busbw_gbps"]))
    return points


def _curves_of(node: NodeReport) -> Iterator[tuple[Kind, Curve]]:
    for piece in current_evidence(node, "rccl."):
        if piece.data.get("kind") != "rccl" or not piece.data.get("rows"):
            continue
        run = cast(RcclResult, piece.data)
        stands_out = any(result.evidence is piece and result.status != PASS for result in node.results)
        if points := points_of(run):
            curve = Curve(node.host, points, _limits(node, piece.label, run), stands_out)
            yield (node.settings.profile.name, piece.label, run["label"]), curve


def _curves(view: View) -> dict[Kind, dict[str, Curve]]:
    by_kind: dict[Kind, dict[str, Curve]] = defaultdict(dict)
    for node in view.nodes:
        for kind, curve in _curves_of(node):
            by_kind[kind][node.host] = curve
    return by_kind


def spread(curves: list[Curve], noun: str = "node") -> tuple[Series, Band]:
    trimmed = len(curves) >= FEWEST_FOR_PERCENTILES
    middle, edges = [], []
    for size in sorted({size for curve in curves for size in curve.points}):
        values = sorted(curve.points[size] for curve in curves if size in curve.points)
        cut = len(values) // 20 if trimmed else 0
        middle.append((size, round(statistics.median(values), 2)))
        edges.append((size, values[cut], values[-1 - cut]))
    name = f"{'Middle 90 %' if trimmed else 'Range'} of {counted(len(curves), noun)}"
    return Series("Median", middle), Band(name, edges)


def _spreads(view: View) -> dict[Kind, tuple[Series, Band]]:
    return {kind: spread(list(curves.values())) for kind, curves in view.once(_curves).items()}


def _plot(kind: Kind, series: list[Series], band: Band | None) -> Plot:
    profile, check_id, label = kind
    return bandwidth_plot(f"{check_id} {label}".strip() + f", within the node ({profile})", series, band)


def bandwidth_plot(caption: str, series: list[Series], band: Band | None = None) -> Plot:
    return Plot(caption, "Message size", "Bus bandwidth, GB/s", series, band, x_scale="bytes")


def line_of(curve: Curve) -> Series:
    return Series(curve.name, sorted(curve.points.items()))


def slowest_first(curves: Iterable[Curve]) -> list[Curve]:
    return sorted(curves, key=lambda curve: curve.points[max(curve.points)])


def fleet_sections(view: View) -> Iterator[Section]:
    blocks: list[Block] = []
    for kind, curves in view.once(_curves).items():
        median, band = view.once(_spreads)[kind]
        odd = slowest_first(curve for curve in curves.values() if curve.stands_out)
        limits = {limit.name: limit for curve in curves.values() for limit in curve.limits}
        blocks.append(_plot(kind, [median, *map(line_of, odd[:MOST_NAMED_CURVES]), *limits.values()], band))
        if len(odd) > MOST_NAMED_CURVES:
            blocks.append(Text(f"The slowest {MOST_NAMED_CURVES} of the {len(odd)} nodes that stand out are drawn."))
    if blocks:
        yield Section("RCCL within each node", blocks)


def node_sections(view: View, node: NodeReport) -> Iterator[Section]:
    plots = [
        _plot(kind, [line_of(curve), *curve.limits], view.once(_spreads)[kind][1] if len(curves) > 1 else None)
        for kind, curves in view.once(_curves).items()
        if (curve := curves.get(node.host))
    ]
    if plots:
        yield Section("RCCL within the node", plots)
