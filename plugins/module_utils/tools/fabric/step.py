"""The step kind `fabric`: one test of the fabric, run from the head node on the nodes that earlier steps left in.

Its parameters are `test` (a key of TESTS), `launch`, and those of the test. Its file `nodes.json` has each node's
`address`, `hostname`, `group`, `rails`, `env` and `fallback_env`, and whether it is `wanted`: without a good result.
Limits among the parameters only steer the choice of pairs; the controller judges every trial again.
"""

from __future__ import annotations

import contextlib
import json
import posixpath
from collections.abc import Callable, Sequence

from ...base.machine import Facts, Machine, Unreadable
from ...collect.network import usable_address
from ..context import StepContext, outcome_of
from ..rccl.bandwidth import busbw_at, minimums
from ..rccl.launch import with_mpirun
from ..rccl.request import Launch
from ..rccl.step import run_rccl
from .launch_probe import brief, probe_launch, short_name
from .pairing import NAMED, Pairing
from .perftest import RUN_S, run_perftest
from .trials import Test, Trials

NOTES = "notes.json"
REHEARSAL_S = 300
PLUGIN = "NCCL_NET_PLUGIN"


def run_fabric(context: StepContext, params: Facts) -> Facts:
    # The steps of a job share this file, so the whole sequence goes on with no controller.
    shared = posixpath.join(posixpath.dirname(context.folder), NOTES)
    notes = {"left_out": {}, "handed_on": [], **json.loads(context.machine.read_value(shared) or "{}")}
    left_out, trials, is_rccl = notes["left_out"], Trials(context), "runs" in params
    params = _settled(context.machine, params, json.loads(context.files["nodes.json"]))
    nodes = [name for name in params["nodes"] if name not in left_out]
    handed_on = notes["handed_on"]
    trials.done += [it for it in handed_on if it["check"] == params["check"] and {*it["members"]} <= {*params["nodes"]}]
    waiting = [trial for trial in handed_on if trial not in trials.done]
    failures, doubts = [], []
    if params["test"] == "rehearsal":
        failures = _rehearse(trials, params, nodes)
    elif is_rccl and "no_answer" in notes:
        doubts = [notes["no_answer"]]
    elif any(params["nodes"][name]["wanted"] for name in nodes):
        at_fault = TESTS[params["test"]](trials, params, nodes)
        notes["left_out"] = {**dict.fromkeys(at_fault, params["check"]), **left_out}
        if is_rccl and trials.done and all(trial["outcome"] == "unknown" for trial in trials.done):
            notes["no_answer"] = f"no run of {params['check']} gave an answer: {trials.done[0]['problems'][0]}"
    notes["handed_on"] = [it for it in [*waiting, *trials.handed_on] if _still_counts(it, notes["left_out"])]
    context.machine.write_bytes(shared, json.dumps(notes).encode())
    return {
        **outcome_of(failures, doubts),
        "trials": trials.done,
        "left_out": left_out,
        "handed_on": notes["handed_on"],
    }


def _still_counts(trial: Facts, left_out: Facts) -> bool:
    """A node that has been named since accounts for a failed trial run, but not for wrong values or a GPU's fault."""
    grave = _corrupted(trial) or (trial.get("diagnosis") or {}).get("node_at_fault") is not None
    return grave or not any(name in left_out for name in trial["members"])


def _settled(machine: Machine, params: Facts, nodes: Facts) -> Facts:
    """Adds what only the head node can find out: its mpirun, and the addresses that work from here."""
    launch, run = params["launch"], params.get("first_run") or {}
    if launch.get("launcher") == "mpirun":
        nodes = {name: {**node, "address": usable_address(machine, node)} for name, node in nodes.items()}
    launch = {**launch, "fallback_env": _fallback_env(list(nodes.values()))}
    program = posixpath.join(run.get("tests_folder", ""), f"{run.get('collective', 'all_reduce')}_perf")
    places = {name: run[name] for name in ("path", "library_path", "env_script") if name in run}
    with contextlib.suppress(Unreadable):  # Each trial then says that there is none.
        launch["mpirun"] = with_mpirun(machine, Launch(**{**launch, **places}), machine.which(program)).mpirun
    return {**params, "launch": launch, "nodes": nodes}


def _fallback_env(nodes: Sequence[Facts]) -> dict[str, dict[str, str]]:
    """Nodes with RCCL's plugin cannot talk to nodes without it."""
    by_address = {node["address"]: dict(node.get("fallback_env", {})) for node in nodes}
    if not all(PLUGIN in variables for variables in by_address.values()):
        for variables in by_address.values():
            variables.pop(PLUGIN, None)
    return by_address


def _named(pairing: Pairing, nodes: Sequence[str]) -> list[str]:
    return [node for node in nodes if pairing.conclusion(node) == NAMED]


def _launch(trials: Trials, params: Facts, nodes: list[str]) -> list[str]:
    run = params.get("first_run")
    return probe_launch(trials, params, nodes, _rccl_test({**params, "minimums": []}, brief(run)) if run else None)


def _rehearse(trials: Trials, params: Facts, nodes: list[str]) -> list[str]:
    """Runs each program of the soaks briefly, and returns why their hours would be wasted, if they would."""
    # The second pair keeps one bad node from stopping the tests of all.
    pairs = [nodes[start : start + 2] for start in range(0, len(nodes) - 1, 2)][:2]
    one_rail = {name: {**node, "rails": node["rails"][:1]} for name, node in params["nodes"].items()}
    shared: Facts = {"launch": params["launch"], "nodes": one_rail, "minimums": [], "min_gbit_s": None, "seconds": 2}
    for soak in params["soaks"]:
        runs = {run["collective"]: run for run in soak.get("runs", [])}.values()
        for test in [_rccl_test(shared, brief(run)) for run in runs] or [_rdma_test({**soak, **shared})]:
            done = trials.together(test, pairs, REHEARSAL_S)
            trials.done.clear()
            in_vain = done and not trials.handed_on and not any(map(_gave_an_answer, done))
            trials.hand_on((trial for trial in done if not trial["good"]), soak["check"])
            if in_vain:
                return [f"a trial of {soak['check']} on {' and '.join(done[0]['members'])}: {done[0]['problems'][0]}"]
    return []


def _gave_an_answer(trial: Facts) -> bool:
    return trial["outcome"] != "unknown" or any(rail["broken"] for rail in trial.get("rails", []))


def _rdma_test(params: Facts) -> Test:
    def test(context: StepContext, members: Sequence[str]) -> Facts:
        result = run_perftest(context, Launch(**params["launch"]), [params["nodes"][name] for name in members], params)
        slow = any((rail["gbit_s"] or 0) < (params["min_gbit_s"] or 0) for rail in result["rails"])
        return {**result, "good": result["outcome"] == "passed" and not slow}

    return test


def _rdma(trials: Trials, params: Facts, nodes: list[str]) -> list[str]:
    test = _rdma_test(params)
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
        hosts["fallback_env"] = _fallback_env(nodes)
        result = run_rccl(context, {**params["launch"], "mpirun": None, **run, **merged, **hosts})
        ran_on = {short_name(rank["host"]) for rank in result.pop("ranks")}
        result["mpi_started"] = ran_on == {short_name(node["hostname"]) for node in nodes}
        if result["whole"] and not result["mpi_started"]:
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
        test, once = _rccl_test(params, run), _rccl_test(params, {**run, "duration_s": 0, "result_file": None})
        for again in (False, True):
            healthy = [node for node in nodes if node not in at_fault]
            done = [
                trial
                for sets in sets_of(healthy, groups, params["nodes_per_run"])
                for trial in trials.together(test, sets, params["run_s"], run=number)
            ]
            if again or all(trial["good"] for trial in done):
                break
            if not (named := _named(trials.in_pairs(once, healthy, params["run_s"], run=number), healthy)):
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
