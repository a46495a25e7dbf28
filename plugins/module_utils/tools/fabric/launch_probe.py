"""`fabric.launch`: finds out in minutes whether the tests can be started at all."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from ...base.machine import Facts, Unreadable
from ..context import StepContext, outcome_of
from ..rccl.diagnosis import diagnose
from ..rccl.launch import across
from ..rccl.output import Output
from ..rccl.request import Launch
from .trials import Test, Trials

LAUNCH_S = 120
MPI_START_S = 180
BRIEF_BYTES = 1 << 20
PROBE = (
    'while read -r a b c limit rest; do [ "$b $c" = "locked memory" ] && '
    'echo "acceptance: started on $HOSTNAME $limit"; '
    "done < {limits}; exit 0"
)


def short_name(hostname: str) -> str:
    return hostname.partition(".")[0].lower()


def brief(run: Facts) -> Facts:
    """The same program with the same options, at one small size."""
    return {**run, "min_bytes": BRIEF_BYTES, "max_bytes": BRIEF_BYTES, "duration_s": 0, "result_file": None}


def probe_launch(trials: Trials, params: Facts, nodes: list[str], collective: Test | None) -> list[str]:
    """One launch for each node, so that a failure has an owner, and then MPI in pairs. Returns the nodes that fail."""
    own = trials.together(
        lambda context, members: _start_rank(context, params, members[0]), [[n] for n in nodes], LAUNCH_S
    )
    if collective:
        _start_mpi(trials, params, {trial["members"][0]: trial for trial in own if trial["good"]}, collective)
    return [trial["members"][0] for trial in own if not trial["good"]]


def _start_rank(context: StepContext, params: Facts, name: str) -> Facts:
    node = params["nodes"][name]
    probe = PROBE.format(limits=shlex.quote(context.machine.sysroot + "/proc/self/limits"))
    command = across(context.machine, Launch(**params["launch"]), {node["address"]: [probe]}, 1, LAUNCH_S)
    completed = context.execute(command.argv)
    started = re.search(r"^acceptance: started on (\S+) (\S+)$", completed.stdout, re.M)
    if completed.problem or not started:
        diagnosis = diagnose(completed.stdout, Output(), bool(completed.cut_short))
        said = diagnosis["error"] or completed.problem or "the launcher started nothing"
        told = [f"starting a rank on {node['address']}: {said}", *filter(None, [node.get("ssh_note")])]
        return {**outcome_of([], told), "diagnosis": diagnosis, "good": False}
    if short_name(started[1]) != short_name(node["hostname"]):
        raise Unreadable(f"the address {node['address']} leads to {started[1]}, not to {node['hostname']}")
    enough = started[2] == "unlimited" or not params["require_memlock"]
    return {**outcome_of([], []), "memlock": started[2], "good": enough}


def _start_mpi(trials: Trials, params: Facts, launched: dict[str, Facts], collective: Test) -> None:
    """rccl-tests lists the ranks once MPI has gathered them from both nodes, and before RCCL touches the fabric."""

    def test(context: StepContext, members: Sequence[str]) -> Facts:
        result = collective(context, members)
        return {**result, "good": result["mpi_started"] or result["outcome"] == "failed"}

    first = len(trials.done)
    trials.in_pairs(test, list(launched), params["timeout_s"])
    pairs, trials.done[first:] = trials.done[first:], []
    trials.hand_on((pair for pair in pairs if pair["good"] and not pair["whole"]), params["first_check"])
    for name, trial in launched.items():
        own = {other: pair for pair in pairs if name in pair["members"] for other in pair["members"] if other != name}
        if partners := [other for other, pair in own.items() if pair["good"]]:
            trial["mpi_partner"] = partners[0]
        elif own:
            *_earlier, last = own.values()
            problem = f"MPI did not start with {' or with '.join(own)}: {'; '.join(last['problems'])}"
            trial.update(outcome_of([], [problem]), diagnosis=last.get("diagnosis"), good=False)
