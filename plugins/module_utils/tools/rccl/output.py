"""Reads what rccl-tests prints: the text table of any build, or its JSON records."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from .request import PLACEMENTS, Placement

RANK = re.compile(r"#\s*Rank\s+(\d+)\s+(?:Group\s+\d+\s+)?Pid\s+(\d+)\s+on\s+(\S+)\s+device\s+(\d+)\s+\[(\S+)\](.*)")
OUT_OF_BOUNDS = re.compile(r"#\s*Out of bounds values\s*:\s*(\d{1,18})\s+(OK|FAILED)")
AVERAGE = re.compile(r"#\s*Avg bus bandwidth\s*:\s*(\S+)")
VERSION = re.compile(r"(?:# )?(?:rccl-tests:? [Vv]ersion|(RCCL|HIP|ROCm) version)\s*:?\s*(\S+)")
ROW_START = re.compile(r"\d{1,18} \d{1,18} [A-Za-z]")
LOG_LINE = re.compile(r":\d+:\d+ \[-?\d+\] ")
MPI_TAG = re.compile(r"\[\d+,\d+\]<std(?:out|err)>: ?")
FIGURES = {"time": "time", "cputime": "time", "algbw": "algbw", "busbw": "busbw"}
_Label = Literal["root", "algorithm", "protocol", "channels"]
LABELS: dict[str, _Label] = {"root": "root", "algo": "algorithm", "proto": "protocol", "nchannels": "channels"}
HEADINGS: dict[str, Placement] = {"out-of-place": "out_of_place", "in-place": "in_place"}


class Half(TypedDict):
    """One placement's cells of a row."""

    time_us: float
    algbw_gbps: float
    busbw_gbps: float
    wrong: int | None
    """None where the values were not checked."""


class _RowLabels(TypedDict, total=False):
    root: int | str
    algorithm: int | str
    protocol: int | str
    channels: int | str


class Row(_RowLabels):
    size_bytes: int
    type: str
    redop: str
    cycle: int
    out_of_place: Half | None
    in_place: Half | None


class Rank(TypedDict):
    rank: int
    host: str
    device: int
    bus_id: str
    name: str


@dataclass
class Output:
    rows: list[Row] = field(default_factory=list)
    ranks: list[Rank] = field(default_factory=list)
    rank_count: int = 0
    program: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    iterations: int | None = None
    headers: int = 0
    footers: int = 0
    out_of_bounds: int | None = None
    average_busbw_gbps: float | None = None
    broken_rows: int = 0
    """Rows that were begun and are cut short, or whose cells are not understood."""

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(rank["host"] for rank in self.ranks))

    @property
    def traffic_s(self) -> float:
        return sum(half["time_us"] for half in halves(self.rows)) * (self.iterations or 0) / 1e6

    @property
    def wrong_values(self) -> int | None:
        """None where no cell was checked, which is not the same as none wrong."""
        counts = [half["wrong"] for half in halves(self.rows) if half["wrong"] is not None]
        return sum(counts) if counts else None


def halves(rows: Sequence[Row]) -> Iterator[Half]:
    return (half for row in rows for placement in PLACEMENTS if (half := row[placement]))


def pass_of(row: Row) -> tuple[object, ...]:
    """The program goes through the sizes once for each of these."""
    return row["cycle"], row["type"], row["redop"], row.get("root")


def parse_output(text: str) -> Output:
    if text.lstrip("\ufeff[ \t\r\n").startswith("{"):
        return _parse_records(text.lstrip("\ufeff"))
    table = _Table()
    for line in MPI_TAG.sub("", text.lstrip("\ufeff")).splitlines():
        table.read(line.strip())
    table.close_row()
    return table.output


def _figure(cell: object) -> float:
    value = float(str(cell))
    if not math.isfinite(value) or value < 0:
        raise ValueError(cell)
    return value


def _wrong(cell: object, column: str = "#wrong") -> int | None:
    if cell == "N/A":
        return None
    figure = _figure(str(cell).rstrip("*"))
    # The old `error` column holds the largest difference, and an asterisk where that was too large.
    return int(str(cell).endswith("*")) if column == "error" else math.ceil(figure)


class _Table:
    def __init__(self) -> None:
        self.output = Output()
        self.columns: list[str] = []
        self.placements: list[Placement] = []
        self.cycle = 1
        self.cells: list[str] = []

    def read(self, line: str) -> None:
        if version := VERSION.match(line):
            self.output.versions[(version[1] or "rccl_tests").lower()] = version[2]
        elif line.startswith("#"):
            self._read_comment(line)
        elif self.columns and (cells := self._without_log(line).split()):
            # A row is printed in three pieces, so other lines can land between them.
            if ROW_START.match(" ".join(cells[:3])):
                self.close_row()
                self.cells = cells
            elif self.cells and self._row()[1] and re.fullmatch(r"[0-9.]+", cells[0]):
                self.cells += cells

    def _without_log(self, line: str) -> str:
        if not (log := LOG_LINE.search(line)):
            return line
        before = line[: log.start()]
        hosts = [host for host in self.output.hosts if before.endswith(host)]
        return before[: -len(max(hosts, key=len))] if hosts else before.rpartition(" ")[0]

    def _read_comment(self, line: str) -> None:
        output, words = self.output, line[1:].split()
        if rank := RANK.match(line):
            number, device = int(rank[1][:9]), int(rank[4][:9])
            output.ranks.append(Rank(rank=number, host=rank[3], device=device, bus_id=rank[5], name=rank[6].strip()))
            output.rank_count += 1
        elif words and set(words) <= set(HEADINGS):
            self.placements = [HEADINGS[word] for word in words]
        elif words[:3] == ["size", "count", "type"]:
            self.close_row()
            self.columns = words
            output.headers += 1
        elif cycle := re.match(r"#\s*Testing (\d{1,9}) cycle", line):
            self.close_row()
            self.cycle = int(cycle[1])
        elif bounds := OUT_OF_BOUNDS.match(line):
            output.footers += 1
            output.out_of_bounds = (output.out_of_bounds or 0) + max(int(bounds[1]), int(bounds[2] == "FAILED"))
        elif average := AVERAGE.match(line):
            try:
                output.average_busbw_gbps = _figure(average[1])
            except ValueError:
                output.average_busbw_gbps = None
        elif words[:3] == ["Collective", "test", "starting:"]:
            output.program = words[-1]
        elif words[:1] == ["nThread"] and (iterations := re.search(r"warmup iters: \d+ iters: (\d{1,12})", line)):
            output.iterations = int(iterations[1])

    def close_row(self) -> None:
        if self.cells:
            row, broken = self._row()
            self.output.broken_rows += broken
            if any(row[placement] for placement in PLACEMENTS):
                self.output.rows.append(row)
        self.cells = []

    def _row(self) -> tuple[Row, bool]:
        """The row so far, and whether a half is missing from it."""
        cells, placements = list(self.cells), list(self.placements)
        if "redop" in self.columns and not "".join(cells[3:4])[:1].isalpha():
            cells.insert(3, "")
        row = _new_row(int(cells[0]), cells[2], "", self.cycle)
        figures: dict[str, float] = {}
        try:
            for column, cell in zip(self.columns, cells):
                if column in FIGURES:
                    figures[FIGURES[column]] = _figure(cell)
                elif column in ("#wrong", "error"):
                    row[placements[0]] = _half(
                        figures["time"], figures["algbw"], figures["busbw"], _wrong(cell, column)
                    )
                    placements, figures = placements[1:], {}
                elif column == "redop":
                    row["redop"] = cell
                elif column in LABELS:
                    row[LABELS[column]] = int(cell) if re.fullmatch(r"-?[0-9]+", cell) else cell
        except (ValueError, KeyError, IndexError):
            return row, True
        return row, bool(placements) or not self.placements


def _half(time_us: object, algbw: object, busbw: object, wrong: int | None) -> Half:
    return Half(time_us=_figure(time_us), algbw_gbps=_figure(algbw), busbw_gbps=_figure(busbw), wrong=wrong)


def _new_row(size: int, data_type: str, redop: str, cycle: int) -> Row:
    return Row(size_bytes=size, type=data_type, redop=redop, cycle=cycle, out_of_place=None, in_place=None)


def _parse_records(text: str) -> Output:
    """Some builds write an array, and some one object after another. Neither form names its hosts or has an end."""
    output = Output()
    for piece in re.findall(r"\{[^{}]*\}?", text):
        try:
            record = json.loads(piece)
            placement = PLACEMENTS[(0, 1).index(record["inPlace"])]
            half = _half(record["time"], record["algBw"], record["busBw"], _wrong(record["wrong"]))
            row = _new_row(int(record["size"]), str(record["type"]), str(record["redop"]), record.get("numCycle", 1))
            output.program, output.rank_count = str(record["name"]), int(record.get("ranks", record.get("gpus", 0)))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            output.broken_rows += 1
            continue
        last = output.rows[-1] if output.rows else None
        if not last or last[placement] or (last["size_bytes"], pass_of(last)) != (row["size_bytes"], pass_of(row)):
            output.rows.append(row)
        output.rows[-1][placement] = half
    return output


def as_records(rows: Sequence[Row], collective: str, nodes: int, ranks: int) -> list[dict[str, float | str]]:
    """Rows in the JSON form of rccl-tests, for programs that expect its result file."""
    irregular = {"alltoall": "AlltoAll", "alltoallv": "AlltoAllv", "sendrecv": "SendRecv"}
    name = irregular.get(collective, collective.title().replace("_", ""))
    return [
        {
            "name": name,
            "nodes": nodes,
            "ranks": ranks,
            "ranksPerNode": ranks // nodes,
            "numCycle": row["cycle"],
            "size": row["size_bytes"],
            "type": row["type"],
            "redop": row["redop"],
            "inPlace": in_place,
            "time": half["time_us"],
            "algBw": half["algbw_gbps"],
            "busBw": half["busbw_gbps"],
            "wrong": "N/A" if half["wrong"] is None else str(half["wrong"]),
        }
        for row in rows
        for in_place, placement in enumerate(PLACEMENTS)
        if (half := row[placement])
    ]
