"""Reads the tables of perftest's programs, and names the cause when there is none."""

from __future__ import annotations

import json
import math
import re
from enum import Enum, auto
from typing import NamedTuple, TypedDict

# perftest's "MB" is 2^20 bytes, whichever way it spells it.
TO_GBITS = {"Gb/sec": 1.0, "MB/sec": 8 * 2**20 / 1e9, "MiB/sec": 8 * 2**20 / 1e9}
LATENCY_CELLS = {
    9: ("min_us", "max_us", "typical_us", "average_us", "deviation_us", "p99_us", "p999_us"),
    4: ("average_us", "per_second"),
}
# CVS allows the same dip between sizes.
DIP_ALLOWED = 0.05


class Trouble(Enum):
    BROKEN = auto()
    NO_ROCM = auto()
    SETUP = auto()
    CONSEQUENCE = auto()  # What one side says when the other has gone.


BROKEN, NO_ROCM, SETUP, CONSEQUENCE = Trouble
BUILD_WITH_ROCM = "Build perftest with --enable-rocm, and name its folder in acceptance_tool_folders."
# The first line that matches decides.
CAUSES = (
    (r"unrecognized option.*use_rocm=", SETUP, BUILD_WITH_ROCM),
    (r"Unsupported memory type", NO_ROCM, BUILD_WITH_ROCM),
    (
        r"(?:unrecognized|invalid) option|Duplicated argument|cannot be used without|Invalid Command line",
        SETUP,
        "Correct extra_args, or install a newer perftest.",
    ),
    (r"error while loading shared libraries", SETUP, "Add ROCm's lib folder to acceptance_fabric_library_path."),
    (r"Couldn't listen to port", SETUP, "Free this TCP port, or set tcp_port."),
    (
        r"IB device \S+ not found|Unable to find the Infiniband|Did not detect devices|No IB devices found",
        SETUP,
        "Check the device's name and the verbs library.",
    ),
    (r"Port number \d+ state is", BROKEN, "Bring the port up: check the cable, the transceiver and the switch port."),
    (
        r"Couldn't allocate MR|verify dmabuf support|export dmabuf handle|does not support DMA-BUF",
        SETUP,
        "Set memlock to unlimited. For GPU memory, install peer-memory or dma-buf support.",
    ),
    (
        r"Couldn't initialize ROCm device|hipDeviceGetCount\(\) returned|Requested ROCm device|hipMalloc error",
        BROKEN,
        "Check that amdgpu is loaded, that the GPU is idle, and that the user is in the groups render and video.",
    ),
    (
        r"(?:Failed|Unable) to create (?:QP|CQ|AH)|Couldn't (?:create (?:CQ|SRQ)|allocate PD|get context)",
        BROKEN,
        "Set memlock to unlimited, match the verbs library to the NIC's driver, and read the kernel log.",
    ),
    (r"Incompatibility issue with GID", SETUP, "Give both ends addresses of one IP version, or set the GID index."),
    (r"Failed to modify QP", BROKEN, "Check the GID index and the route between the two NICs."),
    (
        r"Completion with error|Did not get Message for|Poll send CQ error|Bad wc status",
        BROKEN,
        "Packets are being lost: check the GID, the routes, PFC and the cable.",
    ),
    (
        r"Couldn't connect to|Problem in resolving|Unable to (?:init|open|read|write).*socket",
        CONSEQUENCE,
        "Let the nodes reach each other by name on this TCP port.",
    ),
    (
        r"Couldn't read re|Failed to (?:exchange|sync|negotiate)|perftest did not finish",
        CONSEQUENCE,
        "Run the same perftest on both nodes, and read their kernel logs.",
    ),
)
SIDE = re.compile(r"((?:client|server) on [^\s:]+): ?(.*)")
COMPLAINT = re.compile(
    r"error|fail|couldn't|could not|cannot|can not|unable|not support|unsupported|invalid|fault", re.I
)


class Table(TypedDict, total=False):
    rows: list[dict[str, float]]
    """Each has `size_bytes`, and its cells by column: bandwidth in `unit`, or latency."""
    unit: str
    best_average: float | None
    best_average_gbit_s: float | None
    tables: int
    bidirectional: bool
    gpu_memory: bool
    mtu: int | None


class PerftestError(NamedTuple):
    error: str
    said_by: str
    remedy: str = ""
    kind: Trouble | None = None


def _numbers(line: str) -> list[float]:
    try:
        cells = [float(cell) for cell in line.split()]
    except ValueError:
        return []
    return cells if all(math.isfinite(cell) and cell >= 0 for cell in cells) else []


def parse_perftest(text: str) -> Table:
    """With -D the peak is 0: only the average counts."""
    if text.lstrip().startswith("{"):
        return _parse_json(text)
    rows: list[dict[str, float]] = []
    unit, tables = "", 0
    for line in text.splitlines():
        if line.split()[:1] == ["#bytes"]:
            tables += 1
            named = re.search(r"BW average\[(\S+)\]|t_avg\[(usec)\]", line)
            unit = named[1] or named[2] if named else ""
        elif cells := _numbers(line):
            names = LATENCY_CELLS.get(len(cells)) if unit == "usec" else None
            if unit in TO_GBITS and len(cells) == 5:
                names = ("peak", "average", "mpps")
            if names:
                rows.append({"size_bytes": int(cells[0]), "iterations": int(cells[1]), **dict(zip(names, cells[2:]))})
    mtu = re.search(r"^ *Mtu +: ([0-9]{1,5})", text, re.M)
    return {
        **_summary(rows, unit),
        "tables": tables,
        "bidirectional": "Bidirectional" in text,
        "gpu_memory": bool(re.search(r"Use ROCm memory *: ON|allocated \d+ bytes of GPU buffer", text)),
        "mtu": int(mtu[1]) if mtu else None,
    }


def _summary(rows: list[dict[str, float]], unit: str) -> Table:
    best = max((row["average"] for row in rows if "average" in row), default=None)
    gbits = best * TO_GBITS[unit] if best is not None and unit in TO_GBITS else None
    return {"rows": rows, "unit": unit, "best_average": best, "best_average_gbit_s": gbits}


def _parse_json(text: str) -> Table:
    """The file of --out_json states no unit, so it is worked out from the message rate."""
    try:
        results = json.loads(text)["results"]
        size, average, rate = (float(results[name]) for name in ("MsgSize", "BW_average", "MsgRate"))
        row = {"size_bytes": int(size), "average": average, "mpps": rate}
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return _summary([], "")
    fitting = [
        unit for unit, factor in TO_GBITS.items() if math.isclose(average * factor, size * rate / 125, rel_tol=0.02)
    ]
    return _summary([row], fitting[-1] if fitting else "")


def sweep_gbit_s(table: Table) -> float | None:
    """The guide takes the best size. A rail that falls off at the largest one is scored by that one instead."""
    if not (best := table["best_average_gbit_s"]):
        return None
    largest = max(table["rows"], key=lambda row: row["size_bytes"]).get("average", 0) * TO_GBITS[table["unit"]]
    return float(best if largest >= best * (1 - DIP_ALLOWED) else largest)


def perftest_error(text: str) -> PerftestError | None:
    """The line that decided a failed run, and who said it. None if perftest said nothing, as when it never started."""
    found: list[tuple[int, PerftestError]] = []
    previous: dict[str, str] = {}
    deserted: set[str] = set()
    for line in text.splitlines():
        labelled = SIDE.match(line)
        side, words = (labelled[1], labelled[2].strip()[:300]) if labelled else ("", line.strip()[:300])
        if ranked := _ranked(words, side, previous.get(side), side in deserted):
            found.append(ranked)
            if ranked[1].kind == CONSEQUENCE:
                deserted.add(side)
        if words.strip("-* "):
            previous[side] = words
    return min(found, key=lambda entry: entry[0])[1] if found else None


def _ranked(words: str, side: str, previous: str | None, deserted: bool) -> tuple[int, PerftestError] | None:
    """The error in one line. The lowest rank says most."""
    for pattern, kind, remedy in CAUSES:
        if re.search(pattern, words):
            return 2 if kind == CONSEQUENCE else 0, PerftestError(words, side, remedy, kind)
    if side and words.startswith("perftest exited"):
        return 3 if deserted else 1, PerftestError(f"{words} after: {previous}" if previous else words, side)
    return (1, PerftestError(words, side)) if side and COMPLAINT.search(words) and not deserted else None
