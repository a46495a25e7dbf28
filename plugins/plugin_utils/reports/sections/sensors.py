"""The burn-in as the sensors saw it: each GPU over the whole plan, and the fleet's peaks by rack, node and slot."""

from __future__ import annotations

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ....module_utils.jobs.curves import LOWEST_CLOCK
from ...checks.sensors import CAUSES, JUDGES
from ...model.checks import PASS, Status, worst
from ...model.text import natural_order
from ...verdict.node_report import NodeReport
from ...verdict.results import Result
from ..blocks import Cell, Line, Mark, Rack, RackMap, Section, Span, Table, Text, Timeline, code_cell
from ..curves import StepCurves, curves_of
from ..view import View

POINTS, POINTS_IN_A_LARGE_FLEET, LARGE_FLEET = 300, 40, 128
"""For each line. A node with a finding always gets the larger number."""
# Each plot's column, caption, and name of its limit.
PLOTS = (
    ("hotspot_c", "Hotspot, °C", "the GPU's limit"),
    ("memory_c", "HBM, °C", "the GPU's limit"),
    ("power_w", "Power, W", "the cap"),
    (LOWEST_CLOCK, "Graphics clock at work, MHz", ""),
)
FIGURES = {
    "peak_hotspot_c": "Hotspot, °C",
    "peak_memory_c": "HBM, °C",
    "peak_vr_c": "Regulators, °C",
    "peak_power_w": "Power, W",
    "loaded_gfx_mhz": "Clock, MHz",
    **dict(
        zip(
            (f"{cause}_percent" for cause in CAUSES),
            ("By chip heat, %", "By HBM, %", "By regulators, %", "By PROCHOT, %"),
        )
    ),
    "ppt_percent": "By power limit, %",
}


def _slots(node: NodeReport, addresses: Sequence[str]) -> dict[str, str]:
    """Their names by address, in the order of the OAM slots."""
    gpus = node.history.last_known.get("gpus") or {}
    oam_ids = {address: gpus.get(address, {}).get("oam_id") for address in addresses}
    names = {at: at.removeprefix("0000:") if oam_id is None else f"OAM {oam_id}" for at, oam_id in oam_ids.items()}
    return dict(sorted(names.items(), key=lambda pair: natural_order(pair[1])))


def _figures(node: NodeReport) -> dict[str, dict[str, float]]:
    by_device: dict[str, dict[str, float]] = defaultdict(dict)
    for figure in node.sensor_figures:
        by_device[figure["subject"]][figure["name"]] = figure["value"]
    return by_device


def _findings(node: NodeReport) -> list[Result]:
    return [it for it in node.results if it.status != PASS and not it.finding.not_verified]


def _rack(name: str, nodes: Sequence[NodeReport], slots: list[str]) -> Rack:
    values, findings = [], []
    for row, node in enumerate(nodes):
        peaks = {at: int(it["peak_hotspot_c"]) for at, it in _figures(node).items() if "peak_hotspot_c" in it}
        names = _slots(node, list(peaks))
        values.append(list(map({names[at]: peak for at, peak in peaks.items()}.get, slots)))
        own = [it for it in _findings(node) if it.id in JUDGES]
        for address, slot in names.items():
            if statuses := [it.status for it in own if it.finding.subject == address]:
                findings.append((row, slots.index(slot), worst(statuses).value))
        if statuses := [it.status for it in own if it.finding.subject not in names]:
            findings.append((row, -1, worst(statuses).value))
    return Rack(name, [node.host for node in nodes], values, findings)


def fleet_sections(view: View) -> Iterator[Section]:
    racks, slots = defaultdict(list), set[str]()
    for node in view.nodes:
        if gpus := [it["subject"] for it in node.sensor_figures if it["name"] == "peak_hotspot_c"]:
            racks[node.settings["group"] or "all"].append(node)
            slots.update(_slots(node, gpus).values())
    if racks:
        columns = sorted(slots, key=natural_order)
        drawn = [_rack(name, racks[name], columns) for name in sorted(racks, key=natural_order)]
        key = "Each GPU's hottest moment. One hot cell points to a cold plate, and a row or a rack to the coolant."
        yield Section("Peak temperature", [Text(key), RackMap(columns, drawn, "°C")])


def _points(steps: Sequence[StepCurves], most: int) -> tuple[list[Span], list[float], list[slice]]:
    """The steps end to end, and each point's time and rows."""
    spans: list[Span] = []
    times: list[float] = []
    for step in steps:
        start, own = spans[-1].to_s if spans else 0, step.times_s
        times += [round(start + at, 2) for at in own]
        spans.append(Span(step.piece.step["key"], start, times[-1]))
    ends = sorted({len(times) * (point + 1) // most for point in range(most)} - {0})
    return spans, [times[end - 1] for end in ends], list(map(slice, [0, *ends], ends))


def _values(steps: Sequence[StepCurves], column: str, points: Sequence[slice]) -> list[int | None]:
    cells = itertools.chain.from_iterable(it.columns.get(column) or [""] * len(it.columns["seconds"]) for it in steps)
    extreme, blank = (min, sys.maxsize) if column.endswith(LOWEST_CLOCK) else (max, -sys.maxsize)
    numbers = [int(cell) if cell else blank for cell in cells]
    return [None if it == blank else it for it in map(extreme, map(numbers.__getitem__, points))]


def _timelines(view: View, node: NodeReport) -> Iterator[Timeline]:
    if not (steps := curves_of(view, node)):
        return
    summaries = [step.piece.step["sensors"]["gpus"] for step in steps]
    slots, paths = _slots(node, list(dict.fromkeys(itertools.chain(*summaries)))), [it.piece.path for it in steps]
    lines = {address: number for number, address in enumerate(slots)}
    marks = [
        Mark(paths.index(it.evidence.path), lines.get(it.finding.subject), it.status, f"{it.id}: {it.finding.observed}")
        for it in _findings(node)
        if it.evidence and it.evidence.path in paths
    ]
    statuses = [worst([PASS, *(Status(it.status) for it in marks if it.line == line)]) for line in lines.values()]
    detailed = _findings(node) or len(view.fleet.nodes) <= LARGE_FLEET
    spans, times, points = _points(steps, POINTS if detailed else POINTS_IN_A_LARGE_FLEET)
    for column, caption, limit_name in PLOTS:
        limits = [gpu["limit"][column] for gpus in summaries for gpu in gpus.values() if column in gpu["limit"]]
        drawn = [
            Line(name, _values(steps, f"{address} {column}", points), status)
            for (address, name), status in zip(slots.items(), statuses)
        ]
        if any(any(line.values) for line in drawn):
            yield Timeline(caption, times, drawn, spans, marks, (limit_name, max(limits)) if limits else None)


def node_sections(view: View, node: NodeReport) -> Iterator[Section]:
    figures, timelines = _figures(node), list(_timelines(view, node))
    others = {name: it["peak_temperature_c"] for name, it in figures.items() if "peak_temperature_c" in it}
    rows: list[list[Cell]] = [
        [name, code_cell(address), *map(figures[address].get, FIGURES)]
        for address, name in _slots(node, [it for it in figures if it not in others]).items()
    ]
    caption = (
        "Peaks, the mean clock in the heaviest test, and the largest share of any test that was throttled, by cause"
    )
    tables = [Table(["Slot", "PCI address", *FIGURES.values()], rows, caption)] if rows else []
    peaks = ", ".join(f"{name.removeprefix('0000:')} {peak:g} °C" for name, peak in others.items())
    if timelines or tables:
        yield Section("Under load", [*timelines, *tables, *([Text(f"NICs and drives: {peaks}.")] if peaks else [])])
