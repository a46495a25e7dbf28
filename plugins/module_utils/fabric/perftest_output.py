"""Reads the tables of perftest's programs, and names the cause when there is none."""

from __future__ import annotations

import json
import math
import re

from ..machine import Facts

# perftest's "MB" is 2^20 bytes, whichever way it spells it.
TO_GBITS = {"Gb/sec": 1.0, "MB/sec": 8 * 2**20 / 1e9, "MiB/sec": 8 * 2**20 / 1e9}
LATENCY_CELLS = {
    9: ("min_us", "max_us", "typical_us", "average_us", "deviation_us", "p99_us", "p999_us"),
    4: ("average_us", "per_second"),
}
CAUSES = (
    (r"Couldn't connect to|Couldn't listen to port", "Let the nodes reach each other on this TCP port."),
    (r"unrecognized option.*use_rocm", "Build perftest with --enable-rocm."),
    (r"IB device \S+ not found|Unable to find the Infiniband", "Check the device's name and the verbs library."),
    (r"Port number \d+ state is", "Bring the port up: check the cable, the transceiver and the switch port."),
    (r"Couldn't allocate MR", "Set memlock to unlimited. For GPU memory, install peer-memory or dma-buf support."),
    (r"Failed to modify QP", "Check the GID index and the route between the two NICs."),
    (r"Completion with error", "Packets are being lost: check the GID, the routes, PFC and the cable."),
)


def _numbers(line: str) -> list[float]:
    try:
        cells = [float(cell) for cell in line.split()]
    except ValueError:
        return []
    return cells if all(math.isfinite(cell) and cell >= 0 for cell in cells) else []


def parse_perftest(text: str) -> Facts:
    """`rows` holds bandwidth in the printed `unit`, or latency. With -D the peak is 0: only the average counts."""
    if text.lstrip().startswith("{"):
        return _parse_json(text)
    rows: list[Facts] = []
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


def _summary(rows: list[Facts], unit: str) -> Facts:
    best = max((row["average"] for row in rows if "average" in row), default=None)
    gbits = best * TO_GBITS[unit] if best is not None and unit in TO_GBITS else None
    return {"rows": rows, "unit": unit, "best_average": best, "best_average_gbit_s": gbits}


def _parse_json(text: str) -> Facts:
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


def perftest_error(text: str) -> Facts | None:
    for line in text.splitlines():
        for pattern, remedy in CAUSES:
            if re.search(pattern, line[:1000]):
                return {"error": line.strip()[:300], "remedy": remedy}
    return None
