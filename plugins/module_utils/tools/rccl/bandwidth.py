"""Picks a figure out of a run, and the thresholds that apply to it. The head node needs both to choose new pairs."""

from __future__ import annotations

from .completeness import RcclResult
from .request import Placement, is_rounded_from

Thresholds = dict[str, dict[str, dict[str, float]]]
"""Node count (`2`, `3-16`, `3-` or `any`), then collective, then bytes. Keys are text, so that it is valid JSON."""


def judged_placement(collective: str) -> Placement:
    """The in-place half of an all-to-all is timed but moves the wrong data."""
    return "out_of_place" if collective.startswith("alltoall") else "in_place"


def busbw_at(result: RcclResult, size: int) -> float | None:
    """The slowest reading of that size, however it was rounded."""
    name, ranks = result["collective"], result["rank_count"]
    rows = [row for row in result["rows"] if is_rounded_from(row["size_bytes"], size, name, ranks)]
    nearest = max((row["size_bytes"] for row in rows), default=0)
    halves = [row[judged_placement(name)] for row in rows if row["size_bytes"] == nearest]
    return min((half["busbw_gbps"] for half in halves if half), default=None)


def node_span(nodes: str) -> tuple[float, float]:
    first, dash, last = ("1-" if nodes == "any" else nodes).partition("-")
    return int(first), int(last) if last else float("inf") if dash else int(first)


def minimums(table: Thresholds, nodes: int, name: str) -> dict[int, float]:
    """By size in bytes, from the narrowest span of node counts that lists the collective."""
    spans = [span for span in table if node_span(span)[0] <= nodes <= node_span(span)[1] and name in table[span]]
    if not spans:
        return {}
    narrowest = min(spans, key=lambda span: (node_span(span)[1] - node_span(span)[0], -node_span(span)[0]))
    return {int(size_bytes): least for size_bytes, least in table[narrowest][name].items()}
