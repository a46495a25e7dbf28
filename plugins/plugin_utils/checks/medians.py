"""The median of a figure's peers, from a summary that serves all of them and stays small in any fleet."""

from __future__ import annotations

import statistics
from typing import TypedDict


class Middle(TypedDict):
    count: int
    values: list[float]
    """The three or four in the middle. Leaving one figure out cannot move the median beyond them."""


def middle_of(figures: list[float]) -> Middle:
    outer = max(len(figures) - 3, 0) // 2
    return {"count": len(figures), "values": sorted(figures)[outer : len(figures) - outer]}


def median_without(own: float, middle: Middle) -> float:
    others = list(middle["values"])
    others.remove(min(others, key=lambda value: abs(value - own)))
    return statistics.median(others)
