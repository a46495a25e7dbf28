"""Reads TransferBench's tables, with or without the borders of newer releases. GPUs are in HIP's order."""

from __future__ import annotations

import re
from typing import TypedDict

from ..gpu_results import NUMBER, lines_of

Pairs = dict[tuple[int, int], float]

_DEVICE = re.compile(r"([CG]PU) ([0-9]{1,3})\b")
_ROW = re.compile(r"GPU ([0-9]{1,3}) (?:(<->|->|<-) )?(.*)")
_TRANSFER = re.compile(rf"Transfer ([0-9]{{1,4}}) ({NUMBER}) GB/s {NUMBER} ms [0-9]+ bytes ")


class Table(TypedDict, total=False):
    pairs: Pairs
    average_gbps: float | None
    aggregate_gbps: float | None


class Messages(TypedDict):
    version: str | None
    mismatches: list[str]
    errors: list[str]


def _plain(text: str) -> list[str]:
    return [" ".join(re.sub("[|│]", " ", line).split()) for line in lines_of(text)]


def _number(cell: str) -> float | None:
    return float(cell) if re.fullmatch(NUMBER, cell) else None


def _labelled(lines: list[str], label: str) -> float | None:
    found = (re.fullmatch(rf"{re.escape(label)}: ({NUMBER}) GB/s", line) for line in lines)
    return next((float(match[1]) for match in found if match), None)


def _pairs(lines: list[str]) -> Pairs:
    """GB/s by source and destination GPU. Where a direction was measured twice, the lower reading."""
    pairs: Pairs = {}
    columns: list[tuple[str, str]] = []
    for line in lines:
        if line.startswith("SRC"):
            columns = _DEVICE.findall(line)
        row = _ROW.fullmatch(line)
        if not row or row[2] == "<->" or len(cells := row[3].split()) < len(columns):
            continue
        for (kind, column), cell in zip(columns, cells):
            pair = (int(column), int(row[1])) if row[2] == "<-" else (int(row[1]), int(column))
            if kind == "GPU" and pair[0] != pair[1] and (gbps := _number(cell)) is not None:
                pairs[pair] = min(gbps, pairs.get(pair, gbps))
    return pairs


def parse_a2a(text: str) -> Table:
    lines = _plain(text)
    return {
        "pairs": _pairs(lines),
        "average_gbps": _labelled(lines, "Average bandwidth (GPU Timed)"),
        "aggregate_gbps": _labelled(lines, "Aggregate bandwidth (GPU Timed)"),
    }


def parse_p2p(text: str) -> dict[str, Table]:
    """`pairs` and `average_gbps` for `one_way` and for `two_way`, whose figures are per direction."""
    tables: dict[str, Table] = {name: {"pairs": {}, "average_gbps": None} for name in ("one_way", "two_way")}
    section: list[str] = []
    for line in _plain(text):
        section.append(line)
        if averages := re.fullmatch(r"Averages \(During (Uni|Bi)Dir\): \S+ \S+ \S+ (\S+)", line):
            name = "one_way" if averages[1] == "Uni" else "two_way"
            tables[name] = {"pairs": _pairs(section), "average_gbps": _number(averages[2])}
            section = []
    return tables


def parse_tests(text: str) -> dict[tuple[int, int], float]:
    """The GB/s of a configuration file's transfers, by test (from 1) and transfer (from 0)."""
    transfers, test = {}, 0
    for line in _plain(text):
        if heading := re.fullmatch(r"Test ([0-9]{1,4}):", line):
            test = int(heading[1])
        elif row := _TRANSFER.match(line):
            transfers[test, int(row[1])] = float(row[2])
    return transfers


def parse_messages(text: str) -> Messages:
    lines = lines_of(text)
    return {
        "version": next((match[1] for line in lines if (match := re.match(r"TransferBench v([0-9.]+)", line))), None),
        # Newer presets print a failed validation without the [ERROR] tag.
        "mismatches": [line for line in lines if re.search("Unexpected (output )?mismatch", line)],
        "errors": [line for line in lines if line.startswith("[ERROR]")],
    }
