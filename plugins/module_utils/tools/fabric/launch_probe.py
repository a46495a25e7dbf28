"""`fabric.launch`: finds out in minutes whether the tests can be started at all."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from ...base.machine import Unreadable
from ..context import StepContext
from ..outcome import Outcome, outcome_of
from ..rccl.diagnosis import diagnose
from ..rccl.launch import across
from ..rccl.output import Output
from ..rccl.request import Launch, RunParams
from .measurements import Details, Measurement, Measurements, Test
from .params import FabricParams

LAUNCH_S = 120
MPI_START_S = 180
TRIAL_BYTES = 1 << 20
PROBE = (
    'while read -r a b c limit rest; do [ "$b $c" = "locked memory" ] && '
    'echo "acceptance: started on $HOSTNAME $limit"; '
    "done < {limits}; exit 0"
)


def short_name(hostname: str) -> str:
    return hostname.partition(".")[0].lower()


def trial_of(run: RunParams) -> RunParams:
    """The same program with the same options, at one small size."""
    return {**run, "min_bytes": TRIAL_BYTES, "max_bytes": TRIAL_BYTES, "duration_s": 0, "result_file": None}


def probe_launch(
    measurements: Measurements, params: FabricParams, nodes: list[str], collective: Test | None
) -> list[str]:
    """One launch for each node, so that a failure has an owner, and then MPI in pairs. Returns the nodes that fail."""
    own = measurements.together(
        lambda context, members: _start_rank(context, params, members[0]), [[n] for n in nodes], LAUNCH_S
    )
    if collective:
        _start_mpi(measurements, params, {launch["members"][0]: launch for launch in own if launch["good"]}, collective)
    return [launch["members"][0] for launch in own if not launch["good"]]


def _start_rank(context: StepContext, params: FabricParams, name: str) -> Measurement:
    node = params["nodes"][name]
    probe = PROBE.format(limits=shlex.quote(context.machine.sysroot + "/proc/self/limits"))
    command = across(context.machine, Launch(**params["launch"]), {node["address"]: [probe]}, 1, LAUNCH_S)
    completed = context.execute(command.argv)
    started = re.search(r"^acceptance: started on (\S+) (\S+)$", completed.stdout, re.M)
    if completed.problem or not started:
        diagnosis = diagnose(completed.stdout, Output(), bool(completed.cut_short))
        said = diagnosis["error"] or completed.problem or "the launcher started nothing"
        told = [f"starting a rank on {node['address']}: {said}", *filter(None, [node.get("ssh_note")])]
        return {**outcome_of([], told), **Details(diagnosis=diagnosis, good=False)}
    if short_name(started[1]) != short_name(node["hostname"]):
        raise Unreadable(f"the address {node['address']} leads to {started[1]}, not to {node['hostname']}")
    enough = started[2] == "unlimited" or not params["require_memlock"]
    return {**outcome_of([], []), **Details(memlock=started[2], good=enough)}


def _start_mpi(
    measurements: Measurements, params: FabricParams, launched: dict[str, Measurement], collective: Test
) -> None:
    """rccl-tests lists the ranks once MPI has gathered them from both nodes, and before RCCL touches the fabric."""

    def test(context: StepContext, members: Sequence[str]) -> Measurement:
        result = collective(context, members)
        return {**result, "good": result["mpi_started"] or result["outcome"] == Outcome.FAILED}

    first = len(measurements.done)
    measurements.in_pairs(test, list(launched), params["timeout_s"])
    pairs, measurements.done[first:] = measurements.done[first:], []
    measurements.hand_on((pair for pair in pairs if pair["good"] and not pair["whole"]), params["first_check"])
    for name, launch in launched.items():
        own = {other: pair for pair in pairs if name in pair["members"] for other in pair["members"] if other != name}
        if partners := [other for other, pair in own.items() if pair["good"]]:
            launch["mpi_partner"] = partners[0]
        elif own:
            *_earlier, last = own.values()
            problem = f"MPI did not start with {' or with '.join(own)}: {'; '.join(last['problems'])}"
            launch.update({**outcome_of([], [problem]), **Details(diagnosis=last.get("diagnosis"), good=False)})
