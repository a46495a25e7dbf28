"""Looks for sizes that stand out from their neighbours in one run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from ....module_utils.tools.rccl.output import Row, pass_of
from ....module_utils.tools.rccl.request import Placement, size_label

# RCCL changes protocol as each rank's share grows, which puts steps into healthy curves until the share is large.
STEADY_SHARE_BYTES = 16 << 20
SETTLING_SHARE_BYTES = 4 << 20
STEADY_MARGIN = 0.18
MARGIN = 0.25
# Beyond every step in a healthy capture, so it is worth a warning that nobody asked for.
PLAIN_MARGIN = 0.3
LEAST_READABLE_GBPS = 1

Point = tuple[int, float]


def _curves(
    rows: Sequence[Row], placement: Placement, figure: Literal["busbw_gbps", "time_us"]
) -> Iterator[list[Point]]:
    curves: dict[tuple[object, ...], dict[int, float]] = defaultdict(dict)
    for row in rows:
        if row["size_bytes"] and (half := row[placement]):
            curves[pass_of(row)][row["size_bytes"]] = half[figure]
    return (sorted(curve.items()) for curve in curves.values())


def _between(before: Point, after: Point, size: int) -> float:
    """Time is a fixed latency plus size over bandwidth, so it lies on the line between its neighbours."""
    return before[1] + (after[1] - before[1]) * (size - before[0]) / (after[0] - before[0])


def has_shape(rows: Sequence[Row]) -> bool:
    return len({row["size_bytes"] for row in rows} - {0}) >= 2


def bandwidth_dips(rows: Sequence[Row], placement: Placement, ranks: int, least_margin: float = 0) -> list[str]:
    dips = []
    for curve in _curves(rows, placement, "busbw_gbps"):
        for index, (size, busbw) in enumerate(curve[1:], 1):
            expected = max(earlier for _size, earlier in curve[:index])
            neighbours = [(near, near / rate) for near, rate in curve[index - 1 : index + 2 : 2] if rate]
            if size >= SETTLING_SHARE_BYTES * ranks and len(neighbours) == 2:
                expected = max(expected, size / _between(neighbours[0], neighbours[1], size))
            margin = max(least_margin, STEADY_MARGIN if size >= STEADY_SHARE_BYTES * ranks else MARGIN)
            if expected >= LEAST_READABLE_GBPS and busbw < expected * (1 - margin):
                dips.append(f"{busbw:g} GB/s at {size_label(size)}, {1 - busbw / expected:.0%} below the curve")
    return dips


def latency_outliers(rows: Sequence[Row], placement: Placement, ranks: int) -> list[str]:
    """A time well under what both neighbours imply, or twice theirs. A step that lasts is a change of protocol."""
    outliers = []
    for curve in _curves(rows, placement, "time_us"):
        for index, (size, time_us) in enumerate(curve[1:], 1):
            before = curve[index - 1]
            after = curve[index + 1] if index + 1 < len(curve) else (2 * size, before[1] * 2 * size / before[0])
            steady = size >= STEADY_SHARE_BYTES * ranks
            least = _between(before, after, size) if steady else min(before[1], after[1])
            if not least * (1 - MARGIN) <= time_us <= 2 * max(before[1], after[1]):
                outliers.append(f"{time_us:g} us at {size_label(size)}, after {before[1]:g} us")
    return outliers
