"""Warns of a GPU, a node or a rack that runs clearly hotter or slower than its peers in the same test."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from ..checks.comparisons import FEWEST_PEERS
from ..checks.sensors import CAUSES, COLD_PLATE, COOLANT, LONG_STEP_S, PLACES, THERMAL, WHOLE_NODE
from ..model.checks import WARN, Finding, Rule
from ..records.run import Evidence
from .node_report import NodeReport
from .results import Result, result_of

COOLANT_C = 30
"""Assumed. It serves only to allow for a difference in power, so an error here is of the second order."""
HEAVY_SHARE_OF_CAP = 0.5
CLOCKS = {"gfx_mhz": "graphics", "memory_mhz": "memory"}
SLOW = "Look for a clock limit or a performance level set with amd-smi. Failing that, report this GPU to the maker."
WARM_RACK = "This points to the rack's coolant or air, not to its GPUs. Check the supply's temperature and its flow."
Means = Mapping[str, float]


@dataclass
class Run:
    """One node in one test."""

    node: NodeReport
    piece: Evidence
    rule: Rule
    gpus: dict[str, Means]
    """The means at work, by address."""
    caps: dict[str, int]
    heat: dict[str, dict[str, float]] = field(default_factory=dict)
    """By place and address: the temperature that each would have at the power that is usual in this test."""
    level: dict[str, float] = field(default_factory=dict)
    """By place: the median of those."""

    def slot(self, address: str) -> object:
        oam_id = self.node.history.last_known.get("gpus", {}).get(address, {}).get("oam_id")
        return address if oam_id is None else oam_id

    def warning(self, observed: str, expected: str, subject: str, remedy: str) -> Result:
        finding = Finding(WARN, f"during {self.piece.step['key']}: {observed}", expected, subject, remedy)
        return result_of(self.rule, finding, self.piece)


Warned = Iterator[tuple[Run, str, float, Result]]
"""With what it is about, and how bad it is: of several tests that show the same, the worst is listed."""


def _heavy_run(node: NodeReport, piece: Evidence) -> Run | None:
    """Only under a long and heavy load do temperatures settle and clocks mean something."""
    sensors, rule = piece.step.get("sensors"), node.settings.profile.rules.get(THERMAL)
    if not sensors or not rule or not rule.enabled or max(sensors["planned_s"], sensors["load_s"]) < LONG_STEP_S:
        return None
    worked = {at: it for at, it in sensors["gpus"].items() if it["mean_at_work"].get("power_w")}
    caps = {at: gpu["limit"].get("power_w", 0) for at, gpu in worked.items()}
    gpus: dict[str, Means] = {at: gpu["mean_at_work"] for at, gpu in worked.items()}
    if not gpus or median(it["power_w"] for it in gpus.values()) < HEAVY_SHARE_OF_CAP * median(caps.values()):
        return None
    return Run(node, piece, rule, gpus, caps)


def _allow_for_power(runs: Sequence[Run]) -> None:
    """A GPU that draws far less than usual is cool, and scaling it all the way would only magnify our assumption."""
    usual_w = median(gpu["power_w"] for run in runs for gpu in run.gpus.values())
    for run, place in ((run, place) for run in runs for place in PLACES):
        if heat := {
            address: COOLANT_C + (gpu[place] - COOLANT_C) * min(usual_w / gpu["power_w"], 1.25)
            for address, gpu in run.gpus.items()
            if place in gpu
        }:
            run.heat[place], run.level[place] = heat, median(heat.values())


def _hotter_gpus(group: Sequence[Run], place: str) -> Warned:
    """A slot late in the loop is warmer in every node, so where there are enough nodes that much is allowed."""
    by_slot = defaultdict(list)
    for run in group:
        for address, heat in run.heat[place].items():
            by_slot[run.slot(address)].append(heat - run.level[place])
    usual = {slot: median(offsets) for slot, offsets in by_slot.items() if len(offsets) >= FEWEST_PEERS}
    for run in group:
        for address, heat in run.heat[place].items():
            slot, limit = run.slot(address), run.rule["hotter_by_c"]
            if (excess := heat - run.level[place] - usual.get(slot, 0)) >= limit:
                peers = "is usual for its slot in its group" if slot in usual else "the node's other GPUs"
                observed = f"at the same power its {PLACES[place]} ran {excess:.0f} C hotter than {peers}"
                yield run, "hotter", excess, run.warning(observed, f"less than {limit:g} C", address, COLD_PLATE)


def _slower_gpus(group: Sequence[Run], clock: str) -> Warned:
    """Only GPUs under one power cap are compared. gpu.power_cap answers for the caps."""

    def by_cap(runs: Sequence[Run]) -> dict[int, float]:
        clocks = defaultdict(list)
        for run in runs:
            for address in (address for address, gpu in run.gpus.items() if clock in gpu):
                clocks[run.caps[address]].append(run.gpus[address][clock])
        return {cap: median(values) for cap, values in clocks.items()}

    of_group = by_cap(group)
    for run in group:
        of_node, limit = by_cap([run]), run.rule["slower_by_percent"]
        for address, gpu in ((address, gpu) for address, gpu in run.gpus.items() if clock in gpu):
            usual = max(of_node[run.caps[address]], of_group[run.caps[address]])
            if usual and (percent := 100 * (1 - gpu[clock] / usual)) >= limit:
                observed = (
                    f"its {CLOCKS[clock]} clock was {gpu[clock]:.0f} MHz at {gpu['power_w']:.0f} W, "
                    f"{percent:.0f} % below its peers' {usual:.0f} MHz"
                )
                remedy = _why_slow(run, address)
                yield run, "slower", percent, run.warning(observed, f"less than {limit:g} % below", address, remedy)


def _why_slow(run: Run, address: str) -> str:
    shares = run.piece.step["sensors"]["gpus"][address]["throttled_percent"]
    return next((remedy for cause, (_name, remedy, _subject) in CAUSES.items() if shares.get(cause)), SLOW)


def _warm_nodes(groups: Mapping[str, Sequence[Run]]) -> Warned:
    levels = {name: median(run.level["hotspot_c"] for run in group) for name, group in groups.items()}
    for name, group in groups.items():
        elsewhere = median([level for other, level in levels.items() if other != name] or [levels[name]])
        for run in group:
            limit, own = run.rule["warm_by_c"], run.level["hotspot_c"]
            expected = f"less than {limit:g} C"
            if len(group) >= FEWEST_PEERS and (excess := own - levels[name]) >= limit:
                observed = f"at the same power the whole node ran {excess:.0f} C warmer than the rest of {name}"
                yield run, "node", excess, run.warning(observed, expected, COOLANT, WHOLE_NODE[COOLANT])
            if (excess := levels[name] - elsewhere) >= limit and own - elsewhere >= limit / 2:
                observed = f"at the same power the whole of {name} ran {excess:.0f} C warmer than the other groups"
                yield run, "rack", excess, run.warning(observed, expected, COOLANT, WARM_RACK)


def _in_one_test(runs: Sequence[Run]) -> Warned:
    _allow_for_power(runs)
    groups = defaultdict(list)
    for run in (run for run in runs if "hotspot_c" in run.level):
        groups[run.node.settings["group"] or "all"].append(run)
    for group in groups.values():
        for place in PLACES:
            yield from _hotter_gpus([run for run in group if place in run.level], place)
        for clock in CLOCKS:
            yield from _slower_gpus(group, clock)
    yield from _warm_nodes(groups)


def compare_with_peers(tested: Sequence[tuple[NodeReport, Sequence[Evidence]]]) -> Iterator[tuple[str, list[Result]]]:
    tests = defaultdict(list)
    for run in filter(None, (_heavy_run(node, piece) for node, steps in tested for piece in steps)):
        tests[json.dumps([run.piece.step["key"], run.piece.step["params"]], sort_keys=True)].append(run)
    warned = sorted((it for runs in tests.values() for it in _in_one_test(runs)), key=lambda it: it[2])
    worst = {(run.node.host, result.finding.subject, about): result for run, about, _level, result in warned}
    return ((host, [result]) for (host, _subject, _about), result in worst.items())
