"""What the fabric's evidence says beyond each node's latest result: the cluster's own checks, and the pair results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ...module_utils.base.machine import Facts
from ...module_utils.tools.fabric.pairing import NAMED, Pairing
from ...module_utils.tools.rccl.bandwidth import busbw_at, judged_placement
from ..checks.catalog import check_for
from ..checks.fabric.check import TESTS
from ..checks.fabric.findings import CANNOT_TELL, MORE_NODES, slowest_rail, worst_of
from ..checks.fabric.rails import nic_identity
from ..checks.nic import NICS
from ..model.checks import (
    ACCEPTABLE,
    FAIL,
    NOT_RUN,
    PASS,
    UNKNOWN,
    UNTIL_PARTS_CHANGE,
    WARN,
    WORST_FIRST,
    Finding,
    Rule,
)
from ..model.text import host_list
from .fabric_plan import together
from .history import History
from .node_report import NOT_YET, NodeReport
from .results import Result, result_of, safely, with_waiver

if TYPE_CHECKING:
    from .fleet import Fleet

FABRIC_PLAN, JOB_KEY = "fabric-plan", "job-key"
MOST_LISTED = 20


def running_plan(history: History) -> Facts | None:
    plans = history.of_kind(FABRIC_PLAN)
    return plans[-1].data if plans and plans[-1].data.get("job") else None


def keys_held(history: History) -> dict[str, str]:
    """The ssh keys of fabric jobs that the node may still hold, each with the reason if a removal failed."""
    latest = {piece.data["id"]: piece.data for piece in history.of_kind(JOB_KEY) if not piece.damage}
    return {key_id: data.get("problem", "") for key_id, data in latest.items() if data["held"]}


def _keys_left(node: NodeReport) -> Iterator[Result]:
    rule = node.settings.profile.rules.get("fabric.launch")
    if not rule or running_plan(node.history):
        return
    for key_id, problem in keys_held(node.history).items():
        observed = f"the ssh key instinct-acceptance-{key_id} has not been removed: {problem or 'no answer'}"
        found = Finding(WARN, observed, remedy="The next run that reaches this node tries again.")
        yield replace(result_of(rule, found), earlier=True)


def unless_nics_changed(result: Result, history: History) -> Result:
    """A pass belongs to the NICs that earned it."""
    if result.id not in TESTS or result.finding.status not in ACCEPTABLE or not result.evidence:
        return result
    then, now = result.evidence.data["nics"], nic_identity(history.of_kind(NICS)[-1].data)
    if changed := [address for address in then if then[address] != now.get(address)]:
        observed = f"the result is void: the NIC at {changed[0]} was {then[changed[0]]}"
        return replace(result, finding=Finding(NOT_RUN, observed, remedy="Repeat it."), evidence=None)
    return result


def _awaited(job: Facts) -> Finding:
    remedy = f"Run the fabric stage again with {job['head']} to collect it. If that node is gone, set acceptance_force."
    return Finding(NOT_RUN, f"job {job['id']} on {job['head']} has yet to report", remedy=remedy)


def _uncollected(node: NodeReport) -> Iterator[Result]:
    """A node that is part of a running job is under test, whatever it passed before and whichever stages are chosen."""
    plan, rule = running_plan(node.history), node.settings.profile.rules.get("fabric.launch")
    if plan and rule and not any(result.in_progress and result.stage == "fabric" for result in node.results):
        yield replace(result_of(rule, _awaited(plan["job"])), in_progress=True)


def _explained(result: Result, history: History) -> Result:
    """Say why a test has not run."""
    plans = history.of_kind(FABRIC_PLAN)
    if plans and plans[-1].data.get("forced_in_vain") and result.id in TESTS and result.status in (PASS, WARN):
        result = replace(result, finding=Finding(NOT_RUN, "the forced re-test did not take place"), evidence=None)
    if result.stage != "fabric" or result.status != NOT_RUN or not plans or plans[-1].damage:
        return result
    if job := plans[-1].data["job"]:
        return replace(result, finding=_awaited(job), in_progress=True)
    before = "" if result.finding.observed == NOT_YET else f"{result.finding.observed}; "
    return replace(result, finding=Finding(NOT_RUN, before + plans[-1].data["reason"], remedy="Deal with that first."))


def _earlier(node: NodeReport, rule: Rule) -> Iterator[Result]:
    """A pass does not hide an earlier failure, and corrupted data that no node was named for still needs an owner."""
    if any(result.id == rule.id and result.status not in ACCEPTABLE for result in node.results):
        return
    check = check_for(rule.id)
    for piece in reversed(node.history.of_kind(check.evidence.format(id=rule.id))[:-1]):
        if piece.damage or node.history.identity_at(piece)["parts"] != node.history.identity["parts"]:
            continue
        findings = safely(lambda piece=piece: check.judge(piece.data, rule))  # type: ignore[misc]
        corrupted = [it for it in findings if it.status == UNKNOWN and it.stands == UNTIL_PARTS_CHANGE]
        found = worst_of(corrupted or findings)
        observed = f"at {piece.recorded_at}: {found.observed}"
        if corrupted:
            remedy = "Find the part that corrupted the data, then waive this on the other nodes."
            yield replace(result_of(rule, replace(found, observed=observed, remedy=remedy), piece), earlier=True)
        elif not found.stands and (found.status == FAIL or found.observed.startswith(CANNOT_TELL)):
            remedy = "It passes now. Make sure that a repair explains that, and that the fault does not come and go."
            finding = replace(found, status=WARN, observed=f"failed {observed}", remedy=remedy)
            yield replace(result_of(rule, finding, piece), earlier=True)


class _Check:
    """The current evidence of one fabric check, from all the nodes that have some."""

    def __init__(self, fleet: Fleet, check_id: str) -> None:
        self.nodes: dict[str, tuple[Rule, Facts]] = {}
        self.good: list[str] = []
        self.trials: dict[tuple[str, str], tuple[Facts, Finding, list[str], Rule]] = {}
        for host, node in fleet.nodes.items():
            results = [result for result in node.results if result.id == check_id and not result.earlier]
            if results and results[0].evidence and (data := results[0].evidence.data):
                rule = node.settings.profile.rules[check_id]
                self.nodes[host] = rule, data
                self.good += [host] * all(result.finding.status in ACCEPTABLE for result in results)
                for trial in data["trials"]:
                    self._add(host, trial, data, rule)

    def _add(self, host: str, trial: Facts, data: Facts, rule: Rule) -> None:
        key = data["step_id"], trial["folder"]
        if key not in self.trials:
            found = worst_of(safely(lambda: TESTS[rule.id].trial(trial, rule)))
            self.trials[key] = trial, found, list(trial["members"]), rule
        if not trial["members"]:
            self.trials[key][2].append(host)

    def unexplained(self) -> Iterator[tuple[Finding, list[str]]]:
        """Failed runs of several nodes for which no node was named."""
        pairings: dict[tuple[str, int], Pairing] = defaultdict(Pairing)
        for (step, _folder), (trial, found, members, _rule) in self.trials.items():
            if "round" in trial:
                pairings[step, trial.get("run", 0)].add(members, found.status in ACCEPTABLE)
        for (step, _folder), (trial, found, members, _rule) in self.trials.items():
            if trial["size"] < 2 or found.status in ACCEPTABLE or trial.get("explained"):
                continue
            named = any(pairings[step, trial.get("run", 0)].conclusion(host) == NAMED for host in members)
            current = all(self.nodes.get(host, (None, {}))[1].get("step_id") == step for host in members)
            if current and not named:
                remedy = f"{found.remedy} {MORE_NODES}"
                yield replace(found, subject=host_list(members), remedy=remedy, metrics={}), members

    def uncovered(self, fleet: Fleet) -> Iterator[tuple[Finding, list[str]]]:
        steps: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for host in self.good:
            rule, data = self.nodes[host]
            steps[together(rule, fleet.nodes[host].settings["group"])][data["step_id"]].append(host)
        for parts in (parts for key, parts in steps.items() if key and len(parts) > 1):
            observed = "tested only apart: " + "; ".join(host_list(hosts) for hosts in parts.values())
            found = Finding(
                NOT_RUN, observed, "one run across them all", remedy="Run the fabric stage without --limit."
            )
            yield found, [host for hosts in parts.values() for host in hosts]


def _waived_by_all(result: Result, hosts: list[str], fleet: Fleet) -> Result:
    """One node's waiver does not excuse the others."""
    each = [with_waiver(result, fleet.nodes[host].settings["waivers"], fleet.today) for host in hosts]
    return each[0] if each and all(own.waiver for own in each) else result


def review_fabric(fleet: Fleet) -> None:
    nodes = [node for node in fleet.nodes.values() if node.history.of_kind(FABRIC_PLAN)]
    if not nodes:
        return
    for node in nodes:
        node.results = [_explained(unless_nics_changed(result, node.history), node.history) for result in node.results]
        rules = node.settings.profile.rules
        fleet.add(node.host, [*_uncollected(node), *_keys_left(node)])
        fleet.add(
            node.host,
            [result for id_ in (*TESTS, "nic.counters") if id_ in rules for result in _earlier(node, rules[id_])],
        )
    fleet.fabric = {"pairs": [], "runs": []}
    for check_id in TESTS:
        check = _Check(fleet, check_id)
        if any(trial["size"] > 1 for trial, *_rest in check.trials.values()):
            rule, _data = next(iter(check.nodes.values()))
            found = [*check.unexplained(), *check.uncovered(fleet)]
            if check.good and not found:
                found = [(Finding(PASS, f"passed on {len(check.good)} of {len(fleet.nodes)} nodes"), [])]
            results = [_waived_by_all(result_of(rule, finding), hosts, fleet) for finding, hosts in found]
            fleet.cluster += sorted(results, key=lambda result: WORST_FIRST.index(result.status))[:MOST_LISTED]
            _add_figures(fleet, check)


def _add_figures(fleet: Fleet, check: _Check) -> None:
    for trial, found, members, rule in check.trials.values():
        about, whole = {"check": rule.id, "nodes": members, "status": found.status}, trial["outcome"] == "passed"
        if "round" in trial and "min_gbit_s" in rule.limits:
            figure = {"test": "rdma", "value": slowest_rail(trial) if whole else None, "unit": "Gb/s"}
            fleet.fabric["pairs"].append({**about, **figure, "limit": rule["min_gbit_s"], "round": trial["round"]})
        elif "round" in trial:
            figure = {"test": "rccl", "value": busbw_at(trial, rule["at_bytes"]) if whole else None, "unit": "GB/s"}
            fleet.fabric["pairs"].append({**about, **figure, "limit": rule["min_busbw_gbps"], "round": trial["round"]})
        elif "rows" in trial:
            half = judged_placement(trial["collective"])
            curve = [[row["size_bytes"], row[half]["busbw_gbps"]] for row in trial["rows"] if row[half]]
            groups = {fleet.nodes[host].settings["group"] for host in members if host in fleet.nodes}
            names = {"collective": trial["collective"], "label": trial["label"]}
            fleet.fabric["runs"].append(
                {**about, **names, "group": groups.pop() if len(groups) == 1 else "all", "curve": curve}
            )
