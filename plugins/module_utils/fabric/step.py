"""The step kind `fabric`: one test of the fabric, run from the head node on the nodes that earlier steps left in.

Its parameters are `test` (a key of TESTS), `launch`, and those of the test. Its file `nodes.json` has each node's
`address`, `hostname`, `group`, `rails` and `env`, and whether it is `wanted`: without a good result so far.
Limits among the parameters only steer the choice of pairs; the controller judges every trial again.
"""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence

from ..jobs.context import StepContext, outcome_of
from ..machine import Facts, Unreadable
from ..rccl.bandwidth import busbw_at, minimums
from ..rccl.diagnosis import diagnose
from ..rccl.launch import across
from ..rccl.output import Output
from ..rccl.request import Launch
from ..rccl.step import run_rccl
from .pairing import NAMED, Pairing
from .perftest import RUN_S, run_perftest
from .trials import Test, Trials

LAUNCH_S = 120
LEFT_OUT = "left-out.json"
PROBE = (
    'while read -r a b c limit rest; do [ "$b $c" = "locked memory" ] && '
    'echo "acceptance: started on $HOSTNAME $limit"; '
    "done < {limits}; exit 0"
)


def run_fabric(context: StepContext, params: Facts) -> Facts:
    # The steps of a job share this file, so the whole sequence goes on with no controller.
    shared = posixpath.join(posixpath.dirname(context.folder), LEFT_OUT)
    left_out = json.loads(context.machine.read_value(shared) or "{}")
    trials = Trials(context)
    params = {**params, "nodes": json.loads(context.files["nodes.json"])}
    nodes = [name for name in params["nodes"] if name not in left_out]
    wanted = any(params["nodes"][name]["wanted"] for name in nodes)
    at_fault = TESTS[params["test"]](trials, params, nodes) if wanted else []
    context.machine.write_bytes(shared, json.dumps({**dict.fromkeys(at_fault, params["check"]), **left_out}).encode())
    return {**outcome_of([], []), "trials": trials.done, "left_out": left_out}


def _short(hostname: str) -> str:
    return hostname.partition(".")[0].lower()


def _named(pairing: Pairing, nodes: Sequence[str]) -> list[str]:
    return [node for node in nodes if pairing.conclusion(node) == NAMED]


def _launch(trials: Trials, params: Facts, nodes: list[str]) -> list[str]:
    """One launch for each node, so that a failure has an owner."""

    def test(context: StepContext, members: Sequence[str]) -> Facts:
        node = params["nodes"][members[0]]
        probe = PROBE.format(limits=shlex.quote(context.machine.sysroot + "/proc/self/limits"))
        command = across(context.machine, Launch(**params["launch"]), {node["address"]: [probe]}, 1, LAUNCH_S)
        completed = context.execute(command.argv)
        started = re.search(r"^acceptance: started on (\S+) (\S+)$", completed.stdout, re.M)
        if completed.problem or not started:
            diagnosis = diagnose(completed.stdout, Output(), bool(completed.cut_short))
            said = diagnosis["error"] or completed.problem or "the launcher started nothing"
            return {**outcome_of([], [said]), "diagnosis": diagnosis, "good": False}
        if _short(started[1]) != _short(node["hostname"]):
            raise Unreadable(f"the address {node['address']} leads to {started[1]}, not to {node['hostname']}")
        enough = started[2] == "unlimited" or not params["require_memlock"]
        return {**outcome_of([], []), "memlock": started[2], "good": enough}

    done = trials.together(test, [[node] for node in nodes], LAUNCH_S)
    return [trial["members"][0] for trial in done if not trial["good"]]


def _rdma(trials: Trials, params: Facts, nodes: list[str]) -> list[str]:
    def test(context: StepContext, members: Sequence[str]) -> Facts:
        result = run_perftest(context, Launch(**params["launch"]), [params["nodes"][name] for name in members], params)
        slow = any((rail["gbit_s"] or 0) < (params["min_gbit_s"] or 0) for rail in result["rails"])
        return {**result, "good": result["outcome"] == "passed" and not slow}

    rails = max((len(node["rails"]) for node in params["nodes"].values()), default=0)
    timeout_s = (RUN_S + params.get("seconds", 0) + 30) * rails * len(params["programs"])
    if params["loopback"]:
        trials.together(test, [[node] for node in nodes], timeout_s)
        return []  # A perftest without ROCm fails here on every node, which must not stop the other tests.
    return _named(trials.in_pairs(test, nodes, timeout_s), nodes)


def _rccl_test(params: Facts, run: Facts) -> Test:
    def test(context: StepContext, members: Sequence[str]) -> Facts:
        nodes = [params["nodes"][name] for name in members]
        merged = {name: {**params["launch"].get(name, {}), **run.get(name, {})} for name in ("env", "default_env")}
        hosts = {"hosts": [node["address"] for node in nodes], "host_env": {n["address"]: n["env"] for n in nodes}}
        result = run_rccl(context, {**params["launch"], **run, **merged, **hosts})
        ran_on = {_short(rank["host"]) for rank in result.pop("ranks")}
        if result["whole"] and ran_on != {_short(node["hostname"]) for node in nodes}:
            result.update(outcome_of([], [f"the ranks ran on {', '.join(sorted(ran_on)[:8])}"]), whole=False)
        least = [minimums(table, len(nodes), run["collective"]) for table in params["minimums"]]
        wanted = [(size, gbps) for table in least for size, gbps in table.items()]
        good = result["whole"] and all((busbw_at(result, size) or gbps) >= gbps for size, gbps in wanted)
        return {**result, "good": good}

    return test


def _rccl_pairs(trials: Trials, params: Facts, nodes: list[str]) -> list[str]:
    at_fault: list[str] = []
    for number, run in enumerate(params["runs"]):
        healthy = [node for node in nodes if node not in at_fault]
        at_fault += _named(trials.in_pairs(_rccl_test(params, run), healthy, params["run_s"], run=number), healthy)
    return at_fault


def sets_of(nodes: Sequence[str], groups: dict[str, str], size: int | None) -> list[list[list[str]]]:
    """Rounds of disjoint sets that leave no node out: of `size` nodes each, or one for each group."""
    if len(nodes) < (size or 2):
        return []
    if size:
        whole = [list(nodes[start : start + size]) for start in range(0, len(nodes) - size + 1, size)]
        return [whole, [list(nodes[-size:])]] if len(nodes) % size else [whole]
    sets = sorted(
        ([node for node in nodes if groups[node] == name] for name in set(map(groups.get, nodes))), key=_order
    )
    while len(sets[0]) < 2:
        sets = sorted([sets[0] + sets[1], *sets[2:]], key=_order)
    return [sets]


def _order(members: list[str]) -> tuple[int, list[str]]:
    return len(members), members


def _rccl_sets(trials: Trials, params: Facts, nodes: list[str]) -> list[str]:
    groups = {name: params["nodes"][name]["group"] if params["by_group"] else "" for name in nodes}
    at_fault: list[str] = []
    for number, run in enumerate(params["runs"]):
        test, brief = _rccl_test(params, run), _rccl_test(params, {**run, "duration_s": 0, "result_file": None})
        for again in (False, True):
            healthy = [node for node in nodes if node not in at_fault]
            done = [
                trial
                for sets in sets_of(healthy, groups, params["nodes_per_run"])
                for trial in trials.together(test, sets, params["run_s"], run=number)
            ]
            if again or all(trial["good"] for trial in done):
                break
            if not (named := _named(trials.in_pairs(brief, healthy, params["run_s"], run=number), healthy)):
                # Nothing to leave out, so every later run would only wait for the same failure.
                if not any(trial.get("whole") for trial in done):
                    return at_fault
                break
            at_fault += named
            for trial in done:
                trial["explained"] = is_explained(trial, named, trials.done)
    return at_fault


def is_explained(trial: Facts, named: Sequence[str], trials: Sequence[Facts]) -> bool:
    """Whether a named node accounts for this failed run. One that is merely slow does not account for wrong values."""
    suspects = set(named) & set(trial["members"])
    if _corrupted(trial):
        suspects &= {node for pair in trials if "round" in pair and _corrupted(pair) for node in pair["members"]}
    return not trial["good"] and bool(suspects)


def _corrupted(trial: Facts) -> bool:
    return bool(trial.get("wrong_values") or trial.get("out_of_bounds"))


TESTS: dict[str, Callable[[Trials, Facts, list[str]], list[str]]] = {
    "launch": _launch,
    "rdma": _rdma,
    "rccl_pairs": _rccl_pairs,
    "rccl_sets": _rccl_sets,
}
