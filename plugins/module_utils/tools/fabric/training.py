"""Training across the cluster. Nodes that spoil a run are left out, and the others try again."""

from __future__ import annotations

from collections.abc import Sequence

from ...base.machine import Machine
from ...collect.network import address_for_peer
from ..context import StepContext
from ..outcome import outcome_of
from ..rccl.launch import across
from ..rccl.request import Launch, LaunchParams
from ..rccl.srun import slurm_nodes
from ..training.assessment import outcome, troubles
from ..training.launch import Team, longest_s, run_steps, train
from .launch_probe import short_name
from .measurements import Details, Measurement, Measurements
from .params import FabricParams

ATTEMPTS = 3


def _coordinator(machine: Machine, launch: LaunchParams, first: str, second: str) -> str:
    """How the others reach the first node. Slurm's name for it may be no address at all."""
    listed = slurm_nodes(machine) if launch.get("launcher") == "srun" else {}
    first, second = (listed[name].address if name in listed else name for name in (first, second))
    return address_for_peer(machine, second, first)


def _train(context: StepContext, params: FabricParams, members: Sequence[str]) -> Measurement:
    nodes, wanted = [params["nodes"][name] for name in members], params["training"]
    hostnames = [short_name(node["hostname"]) for node in nodes]
    if len(set(hostnames)) < len(nodes):
        return {**outcome_of([], ["training needs nodes whose host names differ"]), **Details(good=False)}
    given: LaunchParams = {**params["launch"], "host_env": {node["address"]: node["env"] for node in nodes}}

    def start_everywhere(line: str, timeout_s: float) -> Sequence[str]:
        lines = {node["address"]: [f"export HOSTNAME; {line}"] for node in nodes}
        return across(context.machine, Launch(**given), lines, 1, timeout_s).argv

    coordinator = _coordinator(context.machine, given, nodes[0]["address"], nodes[1]["address"])
    team = Team(members, hostnames, coordinator, list(given.get("env", {})), start_everywhere)
    training = run_steps(context, wanted, team, 0)  # Or the others would wait in vain for a node without the image.
    if not troubles(training, wanted["criteria"]):
        training = train(context, wanted, team)
    found = troubles(training, wanted["criteria"])
    explained = bool(found) and all(trouble.node for trouble in found)
    return {**outcome(training, wanted["criteria"]), **Details(training=training, good=not found, explained=explained)}


def measure_training(measurements: Measurements, params: FabricParams, nodes: list[str]) -> list[str]:
    healthy, wanted = nodes, params["training"]
    for _attempt in range(ATTEMPTS):
        if len(healthy) < wanted["criteria"]["min_nodes"]:
            break
        done = measurements.together(lambda context, them: _train(context, params, them), [healthy], longest_s(wanted))
        if not done or not done[0].get("explained"):
            break
        named = {trouble.node for trouble in troubles(done[0]["training"], wanted["criteria"])}
        healthy = [node for node in healthy if node not in named]
        if not any(params["nodes"][node]["wanted"] for node in healthy):
            for run in measurements.done:  # The others have their pass, and are spared another day.
                run["members"] = [node for node in run["members"] if node not in healthy]
            break
    return [node for node in nodes if node not in healthy]
