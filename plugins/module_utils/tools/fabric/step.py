"""The step kind `fabric`: one test of the fabric, run from the head node on the nodes that earlier steps left in."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from ...base.machine import Machine, Unreadable
from ...collect.network import usable_address
from ..context import StepContext
from ..outcome import Outcome, ToolResult, outcome_of
from ..rccl.launch import with_mpirun
from ..rccl.request import Launch, LaunchParams
from .launch_probe import probe_launch, trial_of
from .measurements import Measurement, Measurements, Test, allow_enough_open_files, serious_fault
from .mesh import probe_mesh
from .params import FabricNode, FabricParams, Method, Soak
from .perftest import RUN_S, run_perftest
from .rccl_tests import fallback_env, measure_pairs, measure_sets, rccl_test
from .training import measure_training

NOTES = "notes.json"
SOAK_TRIAL_S = 300


class FabricResult(ToolResult, total=False):
    trials: list[Measurement]
    left_out: dict[str, str]
    handed_on: list[Measurement]


@dataclass
class _Notes:
    """What the steps of a job tell each other, so that the whole sequence goes on with no controller."""

    left_out: dict[str, str] = field(default_factory=dict)
    """The nodes that were named, each with the check that named it."""
    handed_on: list[Measurement] = field(default_factory=list)
    no_answer: str = ""
    """Why more RCCL tests would be a waste of time."""

    def take(self, params: FabricParams) -> list[Measurement]:
        """The failed trials that count for this test."""
        own = [it for it in self.handed_on if it["check"] == params["check"] and {*it["members"]} <= {*params["nodes"]}]
        self.handed_on = [it for it in self.handed_on if it not in own]
        return own

    def hand_on(self, failed: list[Measurement]) -> None:
        """A node that has been named since accounts for a failed trial, unless the fault was a serious one."""
        waiting = [*self.handed_on, *failed]
        self.handed_on = [it for it in waiting if serious_fault(it) or self.left_out.keys().isdisjoint(it["members"])]


def run_fabric(context: StepContext, params: FabricParams) -> FabricResult:
    allow_enough_open_files()
    path = posixpath.join(posixpath.dirname(context.folder), NOTES)
    notes, measurements = _Notes(**json.loads(context.machine.read_value(path) or "{}")), Measurements(context)
    params, left_out = _completed(context.machine, params, json.loads(context.files["nodes.json"])), notes.left_out
    measurements.done += notes.take(params)
    outcome = _measure(measurements, params, notes)
    notes.hand_on(measurements.handed_on)
    context.machine.write_bytes(path, json.dumps(dataclasses.asdict(notes)).encode())
    return {**outcome, "trials": measurements.done, "left_out": left_out, "handed_on": notes.handed_on}


def _measure(measurements: Measurements, params: FabricParams, notes: _Notes) -> ToolResult:
    nodes, is_rccl = [name for name in params["nodes"] if name not in notes.left_out], "runs" in params
    if params["test"] == Method.SOAK_TRIAL:
        return outcome_of(_try_soaks(measurements, params, nodes), [])
    if is_rccl and notes.no_answer:
        return outcome_of([], [notes.no_answer])
    if any(params["nodes"][name]["wanted"] for name in nodes):
        at_fault, done = METHODS[params["test"]](measurements, params, nodes), measurements.done
        notes.left_out = {**dict.fromkeys(at_fault, params["check"]), **notes.left_out}
        if is_rccl and done and all(it["outcome"] == Outcome.UNKNOWN for it in done):
            notes.no_answer = f"no run of {params['check']} gave an answer: {done[0]['problems'][0]}"
    return outcome_of([], [])


def _completed(machine: Machine, params: FabricParams, nodes: dict[str, FabricNode]) -> FabricParams:
    """Adds what only the head node can find out: its mpirun, and the addresses that work from here."""
    launch, run = params["launch"].copy(), params.get("first_run") or {}
    if launch.get("launcher") == "mpirun":
        for node in nodes.values():
            node["address"] = usable_address(machine, node["address"], node.get("default_address"))
    launch["fallback_env"] = fallback_env(list(nodes.values()))
    program = posixpath.join(run.get("tests_folder") or "", f"{run.get('collective', 'all_reduce')}_perf")
    as_in_run: LaunchParams = {
        **launch,
        "path": run.get("path", launch.get("path", [])),
        "library_path": run.get("library_path", launch.get("library_path", [])),
        "env_script": run.get("env_script", launch.get("env_script")),
    }
    with contextlib.suppress(Unreadable):  # Each measurement then says that there is none.
        launch["mpirun"] = with_mpirun(machine, Launch(**as_in_run), machine.which(program)).mpirun
    return {**params, "launch": launch, "nodes": nodes}


def _launch(measurements: Measurements, params: FabricParams, nodes: list[str]) -> list[str]:
    run = params.get("first_run")
    return probe_launch(measurements, params, nodes, rccl_test(params, trial_of(run)) if run else None)


def _trials_of(soak: Soak, params: FabricParams) -> list[Test]:
    """Each of its programs, briefly and held to no limit."""
    if "runs" in soak:
        return [rccl_test(params, trial_of(run)) for run in {run["collective"]: run for run in soak["runs"]}.values()]
    nodes: dict[str, FabricNode] = {name: {**it, "rails": it["rails"][:1]} for name, it in params["nodes"].items()}
    return [_rdma_test({**soak, **FabricParams(launch=params["launch"], nodes=nodes, seconds=2)})]


def _try_soaks(measurements: Measurements, params: FabricParams, nodes: list[str]) -> list[str]:
    """Returns why the soaks' hours would be wasted, if they would."""
    # The second pair keeps one bad node from stopping the tests of all.
    pairs = [nodes[start : start + 2] for start in range(0, len(nodes) - 1, 2)][:2]
    for soak in params["soaks"]:
        for test in _trials_of(soak, params):
            done = measurements.together(test, pairs, SOAK_TRIAL_S)
            measurements.done.clear()
            in_vain = done and not measurements.handed_on and not any(map(_gave_an_answer, done))
            measurements.hand_on((pair for pair in done if not pair["good"]), soak["check"])
            if in_vain:
                return [f"a trial of {soak['check']} on {' and '.join(done[0]['members'])}: {done[0]['problems'][0]}"]
    return []


def _gave_an_answer(pair: Measurement) -> bool:
    return pair["outcome"] != Outcome.UNKNOWN or any(rail["broken"] for rail in pair.get("rails", []))


def _rdma_test(params: FabricParams) -> Test:
    def test(context: StepContext, members: Sequence[str]) -> Measurement:
        result = run_perftest(context, Launch(**params["launch"]), [params["nodes"][name] for name in members], params)
        slow = any((rail["gbit_s"] or 0) < (params.get("min_gbit_s") or 0) for rail in result["rails"])
        return {**result, "good": result["outcome"] == Outcome.PASSED and not slow}

    return test


def _contends(params: FabricParams, members: Sequence[str]) -> bool:
    """perftest keeps to a rail, so two nodes on the same switches use no link but their own."""
    first, last = (params["nodes"][name].get("switches") for name in (members[0], members[-1]))
    keeps_to_itself = len(members) == 1 or (first and all(first) and first == last)
    return bool(params.get("min_gbit_s")) and not keeps_to_itself


def _rdma(measurements: Measurements, params: FabricParams, nodes: list[str]) -> list[str]:
    test, contends = _rdma_test(params), partial(_contends, params)
    rails = max((len(node["rails"]) for node in params["nodes"].values()), default=0)
    timeout_s = (RUN_S + params.get("seconds", 0) + 30) * rails * len(params["programs"])
    if params["loopback"]:
        measurements.together(test, [[node] for node in nodes], timeout_s, contends=contends)
        return []  # A perftest without ROCm fails here on every node, which must not stop the other tests.
    return measurements.in_pairs(test, nodes, timeout_s, contends=contends).named(nodes)


# Each returns the nodes that the later steps must leave out.
METHODS: dict[str, Callable[[Measurements, FabricParams, list[str]], list[str]]] = {
    Method.LAUNCH: _launch,
    Method.MESH: probe_mesh,
    Method.RDMA: _rdma,
    Method.RCCL_PAIRS: measure_pairs,
    Method.RCCL_SETS: measure_sets,
    Method.TRAINING: measure_training,
}
