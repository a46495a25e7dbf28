"""RCCL between nodes: on pairs, and on larger sets whose failures pairs then trace to a node."""

from __future__ import annotations

from collections.abc import Sequence

from ..context import StepContext
from ..rccl.bandwidth import busbw_at, minimums
from ..rccl.request import RunParams
from ..rccl.step import add_doubt, run_rccl
from .launch_probe import short_name
from .measurements import Details, Measurement, Measurements, Test, serious_fault, unowned_fault
from .params import FabricNode, FabricParams

PLUGIN = "NCCL_NET_PLUGIN"


def fallback_env(nodes: Sequence[FabricNode]) -> dict[str, dict[str, str]]:
    """Nodes with RCCL's plugin cannot talk to nodes without it."""
    by_address = {node["address"]: dict(node.get("fallback_env", {})) for node in nodes}
    if not all(PLUGIN in variables for variables in by_address.values()):
        for variables in by_address.values():
            variables.pop(PLUGIN, None)
    return by_address


def _on_nodes(params: FabricParams, run: RunParams, nodes: Sequence[FabricNode]) -> RunParams:
    launch = params["launch"]
    return {
        **launch,
        "mpirun": None,
        **run,
        "env": launch.get("env", {}) | run.get("env", {}),
        "default_env": launch.get("default_env", {}) | run.get("default_env", {}),
        "hosts": [node["address"] for node in nodes],
        "host_env": {node["address"]: node["env"] for node in nodes},
        "fallback_env": fallback_env(nodes),
    }


def rccl_test(params: FabricParams, run: RunParams) -> Test:
    def test(context: StepContext, members: Sequence[str]) -> Measurement:
        nodes = [params["nodes"][name] for name in members]
        result = run_rccl(context, _on_nodes(params, run, nodes))
        ran_on = {short_name(rank["host"]) for rank in result.pop("ranks")}
        mpi_started = ran_on == {short_name(node["hostname"]) for node in nodes}
        if result["whole"] and not mpi_started:
            add_doubt(result, f"the ranks ran on {', '.join(sorted(ran_on)[:8])}")
        least = [minimums(table, len(nodes), run["collective"]) for table in params.get("minimums", [])]
        wanted = [(size, gbps) for table in least for size, gbps in table.items()]
        good = result["whole"] and all((busbw_at(result, size) or gbps) >= gbps for size, gbps in wanted)
        return {**result, **Details(mpi_started=mpi_started, good=good)}

    return test


def measure_pairs(measurements: Measurements, params: FabricParams, nodes: list[str]) -> list[str]:
    at_fault: list[str] = []
    for number, run in enumerate(params["runs"]):
        healthy = [node for node in nodes if node not in at_fault]
        at_fault += measurements.in_pairs(rccl_test(params, run), healthy, params["run_s"], number).named(healthy)
    return at_fault


def sets_of(nodes: Sequence[str], groups: dict[str, str], size: int | None) -> list[list[list[str]]]:
    """Rounds of disjoint sets that leave no node out: of `size` nodes each, or one for each group."""
    if len(nodes) < (size or 2):
        return []
    if size:
        full = [list(nodes[start : start + size]) for start in range(0, len(nodes) - size + 1, size)]
        return [full, [list(nodes[-size:])]] if len(nodes) % size else [full]
    sets = sorted(
        ([node for node in nodes if groups[node] == name] for name in set(map(groups.get, nodes))), key=_order
    )
    while len(sets[0]) < 2:
        sets = sorted([sets[0] + sets[1], *sets[2:]], key=_order)
    return [sets]


def _order(members: list[str]) -> tuple[int, list[str]]:
    return len(members), members


def _each_set(measurements: Measurements, params: FabricParams, nodes: list[str], number: int) -> list[Measurement]:
    groups = {name: params["nodes"][name]["group"] if params["by_group"] else "" for name in nodes}
    test, rounds = rccl_test(params, params["runs"][number]), sets_of(nodes, groups, params["nodes_per_run"])
    return [done for sets in rounds for done in measurements.together(test, sets, params["run_s"], number)]


def measure_sets(measurements: Measurements, params: FabricParams, nodes: list[str]) -> list[str]:
    """A run that fails is traced with pairs, and repeated once without the nodes that they name."""
    healthy = nodes
    for number, run in enumerate(params["runs"]):
        done = _each_set(measurements, params, healthy, number)
        if all(measurement["good"] for measurement in done):
            continue
        once = rccl_test(params, {**run, "duration_s": 0, "result_file": None})
        if named := measurements.in_pairs(once, healthy, params["run_s"], number).named(healthy):
            for measurement in done:
                measurement["explained"] = is_explained(measurement, named, measurements.done)
            healthy = [node for node in healthy if node not in named]
            _each_set(measurements, params, healthy, number)
        elif not any(measurement.get("whole") for measurement in done):
            break  # Nothing to leave out, so every later run would only wait for the same failure.
    return [node for node in nodes if node not in healthy]


def is_explained(failed: Measurement, named: Sequence[str], others: Sequence[Measurement]) -> bool:
    """Whether a named node accounts for this run. For a serious fault, it must have shown the same one in a pair."""
    suspects = set(named) & set(failed["members"])
    if fault := unowned_fault(failed):
        suspects &= {node for it in others if "round" in it and serious_fault(it) == fault for node in it["members"]}
    return not failed["good"] and bool(suspects)
