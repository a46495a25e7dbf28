"""The finance benchmark: results, every launch as a dot, and time against size."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ....module_utils.tools.finance.workloads import WORKLOADS, size_label
from ...verdict.node_report import NodeReport
from ..blocks import Block, Cell, Plot, Section, Series, Table, Text, code_cell, node_cell, status_cell
from ..finance_rows import Row
from ..view import View

Key = TypeVar("Key")
FIGURES = ("Time, ms", "Throughput", "95 % interval", "Launch spread", "Energy")
MAGNITUDES = ((10**12, "tn"), (10**9, "bn"), (10**6, "M"), (10**3, "k"))
METHOD = (
    "A time is the mean of the middle three of five launches, transfers included, and counts only if the GPU's "
    "answers were right. Only the hip backend is acceptance evidence."
)
# Time in ms, throughput per second and energy in Wh, at the headline sizes.
XCELERIT = {
    "lmm": (5.451, 192_367_632, 1.726),
    "barrier": (5.902, 2_710_863, 0.09743),
    "binomial": (72.208, 7_260_760, 37.27),
    "black_scholes": (195.579, 68_625_741_546, 3.509),
}
XCELERIT_SOURCE = "Context only: Xcelerit Finance Benchmarks, record mi355x-2026-11-05, one MI355X"
NOT_COMPARABLE = (
    "Xcelerit's figures come from other code on other inputs. They are not comparable with those above, "
    "and no result is judged by them."
)


def _grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _rows(view: View, host: str) -> list[Row]:
    return list(view.document["nodes"][host]["finance"])


def _name(row: Row) -> str:
    return row["workload"] + ("" if row["backend"] == "hip" else f" ({row['backend']})")


def _throughput(per_s: float, workload: str) -> str:
    scale, word = next((step for step in MAGNITUDES if per_s >= step[0]), (1, ""))
    return f"{per_s / scale:.4g}{word} {WORKLOADS[workload].unit}/s"


def _energy(watt_hours: float, workload: str) -> str:
    return f"{watt_hours:.4g} Wh/{dict(MAGNITUDES)[WORKLOADS[workload].energy_items]}"


def _time_s(row: Row) -> float:
    return row["time_s"] or 0


def _median_ms(rows: Iterable[Row]) -> float:
    return statistics.median(map(_time_s, rows)) * 1e3


def _figures(rows: list[Row]) -> list[Cell]:
    """Medians, and the widest interval and spread. The rows are of one workload and size."""
    timed = [row for row in rows if row["time_s"]]
    if not timed:
        return ["void" if rows[0]["void"] else "not measured", None, None, None, None]
    workload, time_ms = rows[0]["workload"], _median_ms(timed)
    energies = [row["energy_wh"] for row in timed if row["energy_wh"]]
    interval = f"±{max(row['ci_pct'] or 0 for row in timed):.2f} %"
    return [
        time_ms,
        _throughput(WORKLOADS[workload].throughput_per_s(rows[0]["size"], time_ms / 1e3), workload),
        interval if all(row["converged"] for row in timed) else f"{interval}, not converged",
        f"{max(row['spread_pct'] or 0 for row in timed):.2f} %",
        _energy(statistics.median(energies), workload) if energies else None,
    ]


def _scaling(rows: list[Row], with_launches: bool) -> Iterator[Plot]:
    timed = [row for row in rows if row["time_s"]]
    latest = {(row.get("host"), row["gpu"], row["size"]): row for row in timed}.values()
    medians = sorted(
        (size, round(_median_ms(own), 4)) for size, own in _grouped(latest, lambda row: row["size"]).items()
    )
    if len(medians) < 2:
        return
    (smallest, _), (largest, longest_ms) = medians[0], medians[-1]
    linear = [(smallest, round(longest_ms * smallest / largest, 4)), (largest, longest_ms)]
    dots = [(row["size"], round(1e3 * seconds, 4)) for row in timed for seconds in row["launches_s"]]
    measured = Series("Launch", dots, "points") if with_launches else Series("Median GPU", medians)
    series = [measured, Series("Linear scaling", linear, "limit")]
    unit = WORKLOADS[rows[0]["workload"]].unit.capitalize()
    yield Plot(f"{_name(rows[0])}: time against size", unit, "Time, ms", series, x_scale="log", y_scale="log")


def _launches(rows: list[Row], numbers: dict[str, int]) -> Iterator[Plot]:
    """Relative to the median, since launches differ by less than a dot's width on an axis of time."""
    judged = [row for row in rows if row["judged"] and row["time_s"]]
    if not judged:
        return
    median_ms, dots = _median_ms(judged), defaultdict(list)
    for row in (row for row in rows if row["size"] == judged[0]["size"] and row["time_s"]):
        for position, seconds in enumerate(row["launches_s"]):
            dot = (numbers[row["gpu"]] + (position - 2) / 10, round(1e5 * seconds / median_ms - 100, 2))
            dots["Launch" if row["judged"] else "Before the rerun"].append(dot)
    series = [Series(name, dots[name], "points") for name in sorted(dots, reverse=True)]
    caption = f"{_name(rows[0])}: every launch at size {size_label(judged[0]['size'])}"
    yield Plot(caption, "GPU, as numbered in the table", f"% above the median of {median_ms:.4g} ms", series)


def _xcelerit() -> Table:
    rows: list[list[Cell]] = [
        [name, size_label(WORKLOADS[name].headline), time_ms, _throughput(per_s, name), _energy(energy, name)]
        for name, (time_ms, per_s, energy) in XCELERIT.items()
    ]
    return Table(("Workload", "Size", "Time, ms", "Throughput", "Energy"), rows, XCELERIT_SOURCE)


def fleet_sections(view: View) -> Iterator[Section]:
    rows: list[Row] = [{**row, "host": host} for host in view.document["nodes"] for row in _rows(view, host)]
    table: list[list[Cell]] = []
    plots: list[Block] = []
    for (name, setup), own in _grouped(rows, lambda row: (_name(row), row["setup"])).items():
        judged = [row for row in own if row["judged"]]
        timed = [row for row in judged if row["time_s"]]
        worst = max(timed, key=_time_s, default=None)
        slowest = [node_cell(worst["host"]), code_cell(worst["gpu"]), 1e3 * _time_s(worst)] if worst else [None] * 3
        counts = f"{len(timed)} of {len(judged)}"
        table.append([name, size_label(judged[0]["size"]), counts, *_figures(judged), *slowest, code_cell(setup)])
        plots += _scaling(own, with_launches=False)
    if table:
        columns = ("Workload", "Size", "GPUs timed", *FIGURES, "Slowest: node", "GPU", "ms", "Setup")
        baseline = "To make a row the site's baseline, give its time as baseline_ms and its setup as baseline_setup."
        results = Table(columns, table, "Medians over all GPUs, with the widest interval and spread")
        blocks = [Text(f"{METHOD} {baseline}"), results, *plots, _xcelerit(), Text(NOT_COMPARABLE)]
        yield Section("Finance benchmark", blocks)


def node_sections(view: View, node: NodeReport) -> Iterator[Section]:
    rows = _rows(view, node.host)
    numbers = {address: number for number, address in enumerate(sorted({row["gpu"] for row in rows}), 1)}
    blocks: list[Block] = []
    for name, own in _grouped(rows, _name).items():
        judged = [row for row in own if row["judged"]]
        table = [
            [
                numbers[row["gpu"]],
                code_cell(row["gpu"]),
                code_cell(row["serial"]),
                status_cell(row["status"]),
                *_figures([row]),
            ]
            for row in judged
        ]
        workload = WORKLOADS[own[0]["workload"]]
        caption = f"{name}: {workload.title}, {size_label(judged[0]['size'])} {workload.unit}"
        blocks += [Table(("#", "GPU", "Serial", "Status", *FIGURES), table, caption), *_launches(own, numbers)]
        blocks += _scaling(own, with_launches=True)
    if blocks:
        yield Section("Finance benchmark", [Text(METHOD), *blocks])
