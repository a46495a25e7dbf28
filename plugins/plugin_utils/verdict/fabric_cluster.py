"""The fabric's checks of the cluster as a whole, and the figures that reports draw."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypedDict, cast

from ...module_utils.tools.fabric.measurements import Measurement
from ...module_utils.tools.fabric.pairing import Pairing
from ...module_utils.tools.outcome import Outcome
from ...module_utils.tools.rccl.bandwidth import busbw_at, judged_placement
from ..checks.fabric.check import TESTS, Share
from ..checks.fabric.findings import MORE_NODES, slowest_rail, worst_of
from ..checks.fabric.mesh import MESH
from ..checks.training.recipe import MULTI_NODE
from ..model.checks import ACCEPTABLE, FAIL, NOT_RUN, PASS, WARN, WORST_FIRST, Finding, Reason, Rule, Status
from ..model.text import host_list
from .fabric_plan import is_measured, together
from .node_report import NodeReport
from .results import Result, result_of, safely
from .waivers import with_id

if TYPE_CHECKING:
    from .fleet import Fleet

MOST_LISTED = 20


class _Figure(TypedDict):
    check: str
    nodes: list[str]
    status: Status


class PairFigure(_Figure):
    test: str
    value: float | None
    unit: str
    limit: float | None
    round: int


class RunFigure(_Figure):
    collective: str
    label: str
    group: str | None
    curve: list[tuple[int, float]]


class FabricFigures(TypedDict, total=False):
    pairs: list[PairFigure]
    runs: list[RunFigure]


@dataclass
class _Judged:
    step_id: str
    measurement: Measurement
    finding: Finding
    members: list[str]
    rule: Rule

    @property
    def run(self) -> tuple[str, int]:
        return self.step_id, self.measurement.get("run", 0)

    @property
    def figure(self) -> _Figure:
        return {"check": self.rule.id, "nodes": self.members, "status": self.finding.status}


class _Check:
    """The current evidence of one fabric check, from all the nodes that have some."""

    def __init__(self, fleet: Fleet, check_id: str) -> None:
        self.fleet = fleet
        self.rules: dict[str, Rule] = {}
        self.step_ids: dict[str, str] = {}
        self.good: list[str] = []
        self.judged: dict[tuple[str, str], _Judged] = {}
        for host, node in fleet.nodes.items():
            results = [result for result in node.results if result.id == check_id and not result.earlier]
            results = list(filter(is_measured, results))
            if results and results[0].evidence and (data := results[0].evidence.data):
                self.good += [host] * all(result.finding.status in ACCEPTABLE for result in results)
                self._add(host, cast(Share, data), node.settings.profile.rules[check_id])

    def _add(self, host: str, share: Share, rule: Rule) -> None:
        self.rules[host], self.step_ids[host] = rule, share["step_id"]
        for measurement in share["trials"]:
            key = share["step_id"], measurement["folder"]
            if key not in self.judged:
                found = worst_of(safely(partial(TESTS[rule.id].judge_one, measurement, rule)))
                self.judged[key] = _Judged(share["step_id"], measurement, found, list(measurement["members"]), rule)
            if not measurement["members"]:
                self.judged[key].members.append(host)

    def unexplained(self) -> Iterator[tuple[Finding, list[str]]]:
        """Failed runs of several nodes for which no node was named."""
        pairings: dict[tuple[str, int], Pairing] = defaultdict(Pairing)
        for it in self.judged.values():
            if "round" in it.measurement:
                pairings[it.run].add(it.members, it.finding.status in ACCEPTABLE)
        for it in self.judged.values():
            if it.measurement["size"] < 2 or it.finding.status in ACCEPTABLE or it.measurement.get("explained"):
                continue
            current = all(self.step_ids.get(host) == it.step_id for host in it.members)
            if current and not pairings[it.run].named(it.members):
                remedy = f"{it.finding.remedy} {MORE_NODES}"
                yield replace(it.finding, subject=host_list(it.members), remedy=remedy, metrics={}), it.members

    def uncovered(self) -> Iterator[tuple[Finding, list[str]]]:
        steps: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for host in self.good:
            steps[together(self.rules[host], self.fleet.nodes[host].settings)][self.step_ids[host]].append(host)
        for parts in (parts for key, parts in steps.items() if key and len(parts) > 1):
            observed = "tested only apart: " + "; ".join(host_list(hosts) for hosts in parts.values())
            remedy = "Run the fabric stage without --limit."
            if any(rule.id == MULTI_NODE for rule in self.rules.values()):
                remedy += " Give all these nodes the same acceptance_training_* variables."
            found = Finding(NOT_RUN, observed, "one run across them all", remedy=remedy)
            yield found, [host for hosts in parts.values() for host in hosts]

    def _among_the_rest(self) -> Finding:
        """No pass while it rejects a node, or lacks one. Their own results answer for those nodes."""
        check_id = next(iter(self.rules.values())).id
        untested = {host for host, node in self.fleet.nodes.items() if _was_not_tested(node, check_id)}
        good = set(self.good) - untested
        observed, left_out = f"passed on {len(good)} of {len(self.fleet.nodes)} nodes", defaultdict(list)
        for host, node in self.fleet.nodes.items():
            own = {it.finding.status for it in node.results if it.id == check_id}.difference(ACCEPTABLE)
            if own or host in untested:
                left_out["failed on" if FAIL in own else "has no result for"].append(host)
        if not left_out:
            return Finding(PASS, observed)
        but = " and ".join(f"{what} {host_list(hosts)}" for what, hosts in sorted(left_out.items()))
        return Finding(WARN, f"{but}; {observed}", "a pass on every node", code=Reason.NODES_LEFT_OUT)

    def results(self) -> list[Result]:
        found = [*self.unexplained(), *self.uncovered()]
        if self.good and not found:
            found = [(self._among_the_rest(), [])]
        rule = next(iter(self.rules.values()))
        results = [_waived_by_all(result_of(rule, finding), hosts, self.fleet) for finding, hosts in found]
        return sorted(results, key=lambda result: WORST_FIRST.index(result.status))[:MOST_LISTED]


def _was_not_tested(node: NodeReport, check_id: str) -> bool:
    """It has only a warning that it could not take part. One that was never given the stage owes no result."""
    return {it.finding.not_verified for it in node.results if it.id == check_id} == {True}


def _waived_by_all(result: Result, hosts: list[str], fleet: Fleet) -> Result:
    """One node's waiver does not excuse the others."""
    result = with_id(result, "")
    each = [fleet.waivers(host).applied(result) for host in hosts]
    return each[0] if each and all(own.waiver for own in each) else result


def _pair_figure(judged: _Judged) -> PairFigure:
    pair, rule = judged.measurement, judged.rule
    passed = pair["outcome"] == Outcome.PASSED
    if "min_gbit_s" in rule.limits:
        test, unit, limit, value = "rdma", "Gb/s", rule["min_gbit_s"], slowest_rail(pair) if passed else None
    else:
        test, unit, limit = "rccl", "GB/s", rule["min_busbw_gbps"]
        value = busbw_at(pair, rule["at_bytes"]) if passed else None
    return {**judged.figure, "test": test, "value": value, "unit": unit, "limit": limit, "round": pair["round"]}


def _run_figure(judged: _Judged, fleet: Fleet) -> RunFigure:
    run, placement = judged.measurement, judged_placement(judged.measurement["collective"])
    curve = [(row["size_bytes"], half["busbw_gbps"]) for row in run["rows"] if (half := row[placement])]
    groups = {fleet.nodes[host].settings["group"] for host in judged.members if host in fleet.nodes}
    group = groups.pop() if len(groups) == 1 else "all"
    return {**judged.figure, "collective": run["collective"], "label": run["label"], "group": group, "curve": curve}


def review_cluster(fleet: Fleet) -> None:
    fleet.fabric = {"pairs": [], "runs": []}
    for check in (_Check(fleet, check_id) for check_id in TESTS):
        if all(it.measurement["size"] < 2 for it in check.judged.values()):
            continue
        fleet.cluster += check.results()
        for it in check.judged.values():
            if "round" in it.measurement and it.rule.id != MESH:
                fleet.fabric["pairs"].append(_pair_figure(it))
            elif "rows" in it.measurement:
                fleet.fabric["runs"].append(_run_figure(it, fleet))
