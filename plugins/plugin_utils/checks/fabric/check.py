"""`fabric.*`: traffic between nodes. Each node's evidence holds the measurements that bear on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypedDict

from ....module_utils.tools.fabric.launch_probe import MPI_START_S
from ....module_utils.tools.fabric.measurements import Measurement
from ....module_utils.tools.fabric.pairing import NAMED
from ....module_utils.tools.fabric.params import FabricRequest, Method
from ....module_utils.tools.outcome import Outcome
from ....module_utils.tools.rccl.request import RunParams
from ....module_utils.tools.training.tool import load_in
from ...model import values
from ...model.checks import (
    ACCEPTABLE,
    FAIL,
    NOT_RUN,
    PASS,
    UNKNOWN,
    UNTIL_SETUP_CHANGES,
    Check,
    Finding,
    Mender,
    Reason,
    Rule,
)
from ..rccl import runs
from ..rccl.thresholds import collective
from ..remedies import PREPARE
from ..training.recipe import LAUNCH, MULTI_NODE, params_of
from .findings import MeasurementJudge, Pairs, own_faults, rccl_findings, rdma_findings, undecided, with_devices
from .mesh import MESH, NOT_REACHED, mesh_findings, never_probed
from .training import node_findings, not_trained, run_findings

EVIDENCE = "trials-{id}"
PERFTEST_PROGRAMS = ("ib_write_bw", "ib_send_bw", "ib_write_lat", "ib_send_lat", "ib_read_lat")
RAILS = 8
NO_LAUNCH = (
    f"{PREPARE} if rccl-tests is missing. Make mpirun or srun start it from the head node on this node and one other."
)
NO_LONGER_ENABLED = "Run again with the acceptance_rccl_config or the overrides that it ran with, or waive it."


class Share(TypedDict):
    """What one node's record keeps of a step of the head node's job."""

    host: str
    step_id: str
    request: FabricRequest
    trials: list[Measurement]


@dataclass(frozen=True)
class FabricTest:
    title: str
    request: Callable[[Rule], FabricRequest]
    judge: Callable[[Share, Rule], Iterator[Finding]]
    judge_one: MeasurementJudge
    limits: dict[str, values.Converter]
    defaults: Mapping[str, object]
    missing: Callable[[Rule], Finding] | None = None


def _launch_findings(measurement: Measurement, rule: Rule) -> list[Finding]:
    expected = "the head node starts a rank here" + (", with unlimited locked memory" * rule["require_memlock"])
    if measurement["outcome"] != Outcome.PASSED:
        diagnosis, vague = measurement.get("diagnosis"), ("unrecognised", "hang_at_start")
        remedy = diagnosis["remedy"] if diagnosis and diagnosis["name"] not in vague else NO_LAUNCH
        remedy += " The acceptance_fabric_* variables set the user, address and interface."
        return [Finding(UNKNOWN, "; ".join(measurement["problems"]), expected, remedy=remedy)]
    if rule["require_memlock"] and measurement["memlock"] != "unlimited":
        remedy = "Set memlock to unlimited in /etc/security/limits.conf, and LimitMEMLOCK=infinity for slurmd."
        return [
            Finding(
                FAIL,
                f"a rank may lock only {measurement['memlock']} bytes",
                expected,
                "memlock",
                remedy,
                mended_by=Mender.SITE,
            )
        ]
    started = f"MPI started with {measurement['mpi_partner']}" if "mpi_partner" in measurement else "a rank started"
    return [Finding(PASS, f"{started}; its limit on locked memory is {measurement['memlock']}", expected)]


def _judge_launch(data: Share, rule: Rule) -> Iterator[Finding]:
    yield from _launch_findings(data["trials"][0], rule)


def _judge_mesh(data: Share, rule: Rule) -> Iterator[Finding]:
    if not data["trials"]:
        yield NOT_REACHED
    elif "round" not in data["trials"][0]:
        yield from mesh_findings(data["trials"][0], rule)
    else:
        yield from Pairs(data["host"], data["trials"], mesh_findings, rule).findings()


def _judge_rdma(data: Share, rule: Rule) -> Iterator[Finding]:
    if data["request"]["loopback"]:
        yield from with_devices(rdma_findings(data["trials"][0], rule), data["trials"][0], data["host"])
    else:
        yield from Pairs(data["host"], data["trials"], rdma_findings, rule).findings()


def _judge_rccl(data: Share, rule: Rule) -> Iterator[Finding]:
    for number, run in enumerate(data["request"]["runs"]):
        of_run = [it for it in data["trials"] if it["run"] == number]
        pairs = Pairs(data["host"], [it for it in of_run if "round" in it], rccl_findings, rule)
        sets = [it for it in of_run if "round" not in it]
        yield from own_faults(data["host"], sets, rule)
        by_pairs = pairs.by_partner and (pairs.conclusion == NAMED or data["request"]["test"] == Method.RCCL_PAIRS)
        yield from pairs.findings() if by_pairs else pairs.serious_findings()
        of_sets = list(_set_findings(sets, rule))
        if not by_pairs and not of_sets:
            yield _not_reached(run)
            return
        yield from of_sets
        if pairs.conclusion == NAMED:
            return


def _set_findings(sets: list[Measurement], rule: Rule) -> Iterator[Finding]:
    for measurement in (measurement for measurement in sets if not measurement.get("explained")):
        for found in rccl_findings(measurement, rule):
            yield found if found.status in ACCEPTABLE else undecided(found, f"in a run of {measurement['size']} nodes")


def _not_reached(run: RunParams) -> Finding:
    name = f"{run['collective']} {run.get('label', '')}".strip()
    return Finding(
        NOT_RUN, f"{name} was not reached", remedy="Deal with what stopped the tests, then run the stage again."
    )


def _rdma(title: str, loopback: bool = False, gpu_memory: bool = False) -> FabricTest:
    def request(rule: Rule) -> FabricRequest:
        if not rule["programs"]:
            raise values.BadInput("programs is empty")
        if rule["min_gbit_s"] and not all(name.endswith("_bw") for name in rule["programs"]):
            raise values.BadInput("a latency program cannot meet min_gbit_s: list it under fabric.rdma_soak")
        seconds = max(round(rule["duration_s"] / RAILS / len(rule["programs"])), 10) if rule["duration_s"] else 0
        made = FabricRequest(test=Method.RDMA.value, loopback=loopback, gpu_memory=gpu_memory, seconds=seconds)
        made.update({"programs": rule["programs"], "tcp_port": rule["tcp_port"], "extra_args": rule["extra_args"]})
        for name in ("queue_pairs", "dmabuf"):
            if rule[name] is not None:
                made[name] = rule[name]
        return made

    limits: dict[str, values.Converter] = {
        "min_gbit_s": values.optional(values.positive),
        "programs": values.list_of(values.one_of(*PERFTEST_PROGRAMS, what="program"), commas=True),
        "duration_s": values.number,
        "tcp_port": values.count,
        "extra_args": values.list_of(values.text),
        "queue_pairs": values.optional(values.count),
        "dmabuf": values.optional(values.flag),
    }
    defaults = {"min_gbit_s": None, "programs": ["ib_write_bw"], "duration_s": 0, "tcp_port": 18515, "extra_args": []}
    defaults |= dict.fromkeys(("queue_pairs", "dmabuf"))
    return FabricTest(title, request, _judge_rdma, rdma_findings, limits, defaults)


def _rccl(title: str, method: Method = Method.RCCL_SETS, by_group: bool = False) -> FabricTest:
    def request(rule: Rule) -> FabricRequest:
        names = list(dict.fromkeys(rule["collectives"]))
        if not names or rule["nodes_per_run"] == 1:
            raise values.BadInput("collectives is empty, or nodes_per_run is 1")
        planned = [run for name in names for run in runs.expand(name, rule.limits, rule.gpu["count"])]
        shares: list[RunParams] = [{**run, "duration_s": rule["duration_s"] / len(planned)} for run in planned]
        return {"test": method.value, "by_group": by_group, "nodes_per_run": rule["nodes_per_run"], "runs": shares}

    limits = {
        **runs.RUN_LIMITS,
        "collectives": values.list_of(collective, commas=True),
        "nodes_per_run": values.optional(values.count),
    }
    defaults = {**runs.RUN_DEFAULTS, "collectives": ["all_reduce"], "nodes_per_run": None}
    return FabricTest(title, request, _judge_rccl, rccl_findings, limits, defaults)


TESTS = {
    "fabric.launch": FabricTest(
        "The head node can start ranks",
        lambda _rule: {"test": Method.LAUNCH.value},
        _judge_launch,
        _launch_findings,
        {"require_memlock": values.flag, "timeout_s": values.positive},
        {"require_memlock": True, "timeout_s": MPI_START_S},
    ),
    MESH: FabricTest(
        "Every NIC reaches its peers at full MTU",
        lambda rule: {"test": Method.MESH.value, "cross_rail": rule["cross_rail"]},
        _judge_mesh,
        mesh_findings,
        {"required": values.flag, "cross_rail": values.flag},
        {"required": False, "cross_rail": False},
        never_probed,
    ),
    "fabric.rdma_loopback": _rdma("RDMA from each GPU to its NIC", loopback=True, gpu_memory=True),
    "fabric.rdma_host": _rdma("RDMA between NICs, through the switch"),
    "fabric.rdma_gpu": _rdma("RDMA between GPUs, through the switch", gpu_memory=True),
    "fabric.rccl_pairs": _rccl("RCCL on pairs of nodes", Method.RCCL_PAIRS),
    "fabric.rccl_groups": _rccl("RCCL on each group", by_group=True),
    "fabric.rccl_cluster": _rccl("RCCL on all healthy nodes"),
    "fabric.rccl_config": _rccl("The runs of the CVS configuration"),
    "fabric.rdma_soak": _rdma("RDMA soak"),
    "fabric.rccl_soak": _rccl("RCCL soak"),
    MULTI_NODE: FabricTest(
        "Llama trains across the cluster, over RDMA",
        lambda rule: {"test": Method.TRAINING.value, "load": load_in(params_of(rule))},
        lambda data, rule: node_findings(data["host"], data["trials"], rule),
        run_findings,
        {},
        {},
        not_trained,
    ),
}


def is_fabric_test(rule: Rule) -> bool:
    """The cluster's training is one only where an image or environment is named."""
    return rule.id in TESTS and (rule.id != MULTI_NODE or LAUNCH in rule.limits)


def _lasting(found: Finding) -> Finding:
    """No node can see a new cable or switch setting, so that takes a repair record."""
    lasts = found.status == FAIL and not found.lasts and found.code in (Reason.TOO_SLOW, Reason.TEST_FAILED)
    return replace(found, lasts=UNTIL_SETUP_CHANGES) if lasts else found


def judge(data: Share, rule: Rule) -> Iterator[Finding]:
    test = TESTS[rule.id]
    findings = list(map(_lasting, test.judge(data, rule)))
    if data["request"] == test.request(rule):
        yield from findings
    else:
        yield from (found for found in findings if found.status == FAIL or found.lasts)
        remedy = "Run the fabric stage again." if rule.enabled else NO_LONGER_ENABLED
        yield Finding(NOT_RUN, "the test's settings have changed since it ran", remedy=remedy)


def check_of_test(check_id: str, test: FabricTest) -> Check:
    return Check(
        check_id,
        "fabric",
        test.title,
        judge,
        test.limits,
        test.defaults,
        evidence=EVIDENCE,
        missing=test.missing,
        validate=test.request,
    )


CHECKS = [check_of_test(check_id, test) for check_id, test in TESTS.items() if check_id != MULTI_NODE]
