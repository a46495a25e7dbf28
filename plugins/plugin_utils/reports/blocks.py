"""What a section of report.html is made of. Blocks hold data only, and all text in them is shown as text."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, Union

from ..model.checks import PASS
from ..model.text import figure

Cell = Union[str, float, None, tuple[str, ...]]
"""Text, a number, nothing, or what one of the functions below returns."""


def status_cell(status: str) -> Cell:
    """A check's status or a node's verdict, as a sign and a word."""
    return ("status", status)


def code_cell(text: object) -> Cell:
    """An address, serial number or version, in fixed width."""
    return ("code", str(text)) if text else None


def remedy_cell(text: str) -> Cell:
    """Our own words, with what is to be typed between backticks. In any other cell a backtick is only a backtick."""
    return ("remedy", text) if "`" in text else text


def node_cell(host: str) -> Cell:
    return ("node", host)


class Citation(NamedTuple):
    path: str
    check_id: str
    subject: str
    observed: str


def evidence_cell(path: str | None, check_id: str = "", subject: str = "", observed: str = "") -> Cell:
    """A link to evidence, by its path. With a finding's words, it opens at the line that decided that finding."""
    return Citation(path, check_id, subject, observed) if path else None


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""


@dataclass(frozen=True)
class Pairs:
    """Names with their values."""

    items: Sequence[tuple[str, Cell]]


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Sequence[float]]
    """(x, y)"""
    style: str = "line"
    """`line`, `points`, or `limit`: a dashed level, which spans the plot if it has one point."""


@dataclass(frozen=True)
class Band:
    name: str
    points: Sequence[Sequence[float]]
    """(x, low, high)"""


@dataclass(frozen=True)
class Plot:
    caption: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    band: Band | None = None
    x_scale: str = "linear"
    """`linear`, `log`, or `bytes`, which is logarithmic and labelled in KiB, MiB and GiB."""
    y_scale: str = "linear"
    """`linear`, which starts at zero, or `log`."""


@dataclass(frozen=True)
class Spot:
    row: int
    column: int
    value: float | None
    status: str = PASS


@dataclass(frozen=True)
class Heatmap:
    """A square matrix. Where there is no spot, nothing was measured."""

    caption: str
    labels: Sequence[str]
    spots: Sequence[Spot]
    unit: str


@dataclass(frozen=True)
class Line:
    name: str
    values: Sequence[int | None]
    status: str = PASS
    """A line that did not pass is drawn bold."""


class Span(NamedTuple):
    name: str
    from_s: float
    to_s: float


class Mark(NamedTuple):
    span: int
    line: int | None
    """None for a finding about no one line."""
    status: str
    text: str


@dataclass(frozen=True)
class Timeline:
    """Lines over the steps of a plan. Values are drawn to one part in 254 of the highest, rounded up."""

    caption: str
    times_s: Sequence[float]
    lines: Sequence[Line]
    spans: Sequence[Span]
    marks: Sequence[Mark] = ()
    limit: tuple[str, int] | None = None


@dataclass(frozen=True)
class Rack:
    name: str
    hosts: Sequence[str]
    values: Sequence[Sequence[int | None]]
    """By node and slot."""
    findings: Sequence[tuple[int, int, str]]
    """The node, the slot and the status."""


@dataclass(frozen=True)
class RackMap:
    """One figure for each slot of each node, on one scale of colours."""

    slots: Sequence[str]
    racks: Sequence[Rack]
    unit: str


Block = Union[Text, Table, Pairs, Plot, Heatmap, Timeline, RackMap]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def _finite(points: Sequence[Sequence[float]]) -> list[Sequence[float]]:
    return [point for point in points if all(map(math.isfinite, point))]


def _in_bytes(values: Sequence[int | None], step: int) -> str:
    return base64.b64encode(bytes(255 if it is None else -(-it // step) for it in values)).decode()


class Packer:
    """Turns sections into JSON for the page's script. Nodes mostly share rows and limits, so each is stored once."""

    def __init__(self) -> None:
        self.shared: list[object] = []
        self._places: dict[object, int] = {}
        self.cite: Callable[[Citation], object] = lambda citation: citation.path
        """What the page that is being packed calls a piece of evidence."""

    def _share(self, value: object) -> int:
        place = self._places.setdefault(value, len(self.shared))
        if place == len(self.shared):
            self.shared.append(value)
        return place

    def _cell(self, cell: Cell) -> object:
        if isinstance(cell, (int, float)):
            return ("number", figure(cell))
        return self.cite(cell) if isinstance(cell, Citation) else cell

    def _row(self, row: Sequence[Cell]) -> int:
        return self._share(tuple(map(self._cell, row)))

    def _points(self, points: Sequence[Sequence[float]]) -> list[int]:
        """By coordinate, since curves share their sizes."""
        return [self._share(column) for column in zip(*_finite(points))]

    def _timeline(self, block: Timeline) -> dict[str, object]:
        step = max(math.ceil(max((max(filter(None, it.values), default=0) for it in block.lines), default=0) / 254), 1)
        return {
            "kind": "timeline",
            "about": self._share((block.caption, block.limit)),
            "times": self._share(tuple(block.times_s)),
            "spans": self._share(tuple(block.spans)),
            "marks": self._share(tuple(block.marks)),
            "names": self._share(tuple((line.name, line.status) for line in block.lines)),
            "step": step,
            "values": _in_bytes([value for line in block.lines for value in line.values], step),
        }

    def _block(self, block: Block) -> dict[str, object]:
        if isinstance(block, Text):
            return {"kind": "text", "text": self._share(block.text)}
        if isinstance(block, Pairs):
            return {"kind": "pairs", "rows": [self._row(item) for item in block.items]}
        if isinstance(block, Table):
            rows = [self._row(row) for row in block.rows]
            return {"kind": "table", "caption": block.caption, "columns": self._row(block.columns), "rows": rows}
        if isinstance(block, Timeline):
            return self._timeline(block)
        if isinstance(block, RackMap):
            return {"kind": "racks", **asdict(block)}
        if isinstance(block, Plot):
            return {
                "kind": "plot",
                "about": self._row((block.caption, block.x_label, block.y_label, block.x_scale, block.y_scale)),
                "series": [(one.name, one.style, self._points(one.points)) for one in block.series],
                "band": block.band and (block.band.name, self._points(block.band.points)),
            }
        places = tuple((spot.row, spot.column, spot.status) for spot in block.spots)
        return {
            "kind": "heatmap",
            "about": self._row((block.caption, block.unit, *block.labels)),
            "places": self._share(places),
            "values": [
                round(spot.value, 2) if spot.value is not None and math.isfinite(spot.value) else None
                for spot in block.spots
            ],
        }

    def pack(self, sections: Sequence[Section]) -> list[object]:
        return [(section.title, [self._block(block) for block in section.blocks]) for section in sections]
