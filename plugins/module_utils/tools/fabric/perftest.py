"""Runs perftest on each rail between two nodes, or from each GPU to its own NIC on one."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Sequence

from ...base.machine import OWN_PREFIX, Completed, Machine
from ...collect.network import address_for_peer
from ..context import StepContext
from ..outcome import outcome_of
from ..rccl.diagnosis import diagnose
from ..rccl.launch import across, find_program, require_program
from ..rccl.open_mpi import home_of
from ..rccl.output import Output
from ..rccl.request import Launch
from .measurements import Details, Measurement, RailOutcome, RailResult
from .params import FabricNode, FabricRequest, Rail
from .perftest_output import BROKEN, NO_ROCM, Table, parse_perftest, perftest_error, sweep_gbit_s

LARGEST_BYTES = 8 << 20
RUN_S = 300
QUEUE_PAIRS = 4
# When this many runs have given no answer and none has, the others would only wait for the same.
HOPELESS_RUNS = 2
# Where `prepare` and AMD's guide build it with ROCm. The distribution's, in /usr/bin, has none.
BUILDS = (f"{OWN_PREFIX}/perftest/bin", "{home}/perftest/install/bin", "/opt/perftest/install/bin", "/opt/perftest/bin")
DMABUF = "--use_rocm_dmabuf"
FIND_DMABUF = "dmabuf=$({program} --help 2>&1 | grep -o -m1 -e " + DMABUF + ")"
DMABUF_TROUBLE = re.compile(r"dma-?buf|allocate MR", re.I)
# Memory on the far socket would slow a healthy rail.
BESIDE_NIC = 'taskset -pc "$(cat {cpus} 2>&-)" $$ >/dev/null 2>&1'
RUN = "said=$(timeout --foreground {seconds} {command} 2>&1); status=$?"
# The client gives up at once if the server is not listening yet.
REDIAL = (
    """for attempt in {{1..100}}; do {run}; case $said in *"Couldn't connect"*) sleep 0.3;; *) break;; esac; done"""
)
# The launcher ends the other side as soon as one fails, so the pause lets that side say its part too.
COMPLAIN = (
    '[ $status = 0 ] || {{ [ $status = 124 ] && how="did not finish within {seconds} s" || how="exited $status"; '
    """printf '%s\\n%s\\n' "$said" "perftest $how" | sed 's/^/{role} on {host}: /'; sleep 0.3; exit 1; }}"""
)


def run_perftest(
    context: StepContext, launch: Launch, ends: Sequence[FabricNode], params: FabricRequest
) -> Measurement:
    """`ends` are the client's node and the server's, or one node for both."""
    rails = _run_rails(context, launch, ends, params)
    problems = [
        f"{rail['program']} on {' to '.join(rail['devices'])}: {rail['problem']}" for rail in rails if rail["problem"]
    ]
    if len(rails) < len(params["programs"]) * max(1, *(len(end["rails"]) for end in ends)):
        problems.append("not every rail was tested")
    return {**outcome_of([], problems), **Details(rails=rails)}


def _run_rails(
    context: StepContext, launch: Launch, ends: Sequence[FabricNode], params: FabricRequest
) -> list[RailResult]:
    rails: list[RailResult] = []
    for name in params["programs"]:
        program = _find(context.machine, launch, name)
        for number, pair in enumerate(zip(ends[0]["rails"], ends[-1]["rails"])):
            if context.stopped or (len(rails) >= HOPELESS_RUNS and all(map(_gave_no_answer, rails))):
                break
            found = _run_rail(context, launch, ends, pair, program, params)
            # A build can offer dma-buf on a kernel that has only peer memory.
            if params["gpu_memory"] and params.get("dmabuf") is None and DMABUF_TROUBLE.search(found["problem"]):
                plain = _run_rail(context, launch, ends, pair, program, {**params, "dmabuf": False})
                if not _gave_no_answer(plain):
                    found, params = plain, {**params, "dmabuf": False}
            rails.append({"program": name, "rail": number, "devices": [rail["device"] for rail in pair], **found})
    return rails


def _gave_no_answer(rail: RailOutcome) -> bool:
    return bool(rail["problem"]) and not rail["broken"]


def _no_figure(problem: str, remedy: str = "", broken: bool = False) -> RailOutcome:
    return {"problem": problem, "remedy": remedy, "broken": broken, "gbit_s": None, "latency_us": None}


def _find(machine: Machine, launch: Launch, name: str) -> str:
    folders = [*machine.tool_folders, *launch.path, *(build.format(home=home_of(launch)) for build in BUILDS)]
    built = (machine.which(posixpath.join(folder, name)) for folder in folders)
    return next(filter(None, built), None) or find_program(machine, name)


def perftest_command(program: str, rail: Rail, gpu_memory: bool, params: FabricRequest) -> str:
    """The server's command as shell text. The client's is the same, followed by the server's address.

    The traffic class is the one that RCCL gets, $NCCL_IB_TC, and $dmabuf is the flag if the build has it.
    """
    bandwidth = program.endswith("_bw")
    extra = list(map(str, params.get("extra_args", []))) if bandwidth else []

    def left_to_us(pattern: str) -> bool:
        """perftest refuses an option that is given twice."""
        return not any(re.match(pattern, word) for word in extra)

    argv = [program, "-d", rail["device"], "-i", rail["port"], "-p", params["tcp_port"], "-F"]
    if rail["gid_index"] is not None:
        argv += ["-x", rail["gid_index"]]
    argv += ["-D", params["seconds"]] if params.get("seconds") else ["-a"]
    if bandwidth:
        argv += ["-b", "--report_gbits"]
        argv += ["-q", params.get("queue_pairs") or QUEUE_PAIRS] * left_to_us(r"-q|--qp(=|$)")
    # The dma-buf flag is refused unless --use_rocm comes before it.
    argv += [f"--use_rocm={rail['hip_index']}"] * gpu_memory
    words = [shlex.join(map(str, argv))]
    if gpu_memory and left_to_us(DMABUF):
        words.append({None: "$dmabuf", True: DMABUF, False: ""}[params.get("dmabuf")])
    words += ['${NCCL_IB_TC:+"--tclass=$NCCL_IB_TC"}'] * left_to_us("--tclass")
    words += [shlex.quote(word) for word in extra if gpu_memory or word != DMABUF]
    return " ".join(filter(None, words))


def _run_rail(
    context: StepContext,
    launch: Launch,
    ends: Sequence[FabricNode],
    rails: Sequence[Rail],
    program: str,
    params: FabricRequest,
) -> RailOutcome:
    machine, gpu_memory, loopback = context.machine, params["gpu_memory"], len(ends) == 1
    hosts = [ends[0]["address"], ends[-1]["address"]]
    if gpu_memory and (lost := [host for host, rail in zip(hosts, rails) if rail["hip_index"] is None]):
        return _no_figure(f"on {lost[0]} the driver does not list this rail's GPU")
    located, seconds = machine.sysroot + program, RUN_S + params.get("seconds", 0)
    dial = f"{perftest_command(located, rails[0], gpu_memory, params)} {shlex.quote(address_for_peer(machine, *hosts))}"
    listen = perftest_command(located, rails[1], gpu_memory and not loopback, params)
    client = [
        REDIAL.format(run=RUN.format(seconds=seconds, command=dial)),
        COMPLAIN.format(seconds=seconds, role="client", host=hosts[0]),
        'echo "$said"',
    ]
    server = [
        RUN.format(seconds=seconds, command=listen),
        COMPLAIN.format(seconds=seconds, role="server", host=hosts[1]),
    ]
    ready = []
    for rail in rails:
        cpus = shlex.quote(f"{machine.sysroot}/sys/class/infiniband/{rail['device']}/device/local_cpulist")
        asked = [FIND_DMABUF.format(program=shlex.quote(located))] * ("$dmabuf" in dial)
        ready.append([require_program(machine, program), BESIDE_NIC.format(cpus=cpus), *asked])
    if loopback:
        # With job control the server has a process group of its own, so that it can be ended whole.
        behind = f"set -m; ({'; '.join(server)}) & set +m; trap 'kill -- -$! 2>&-' EXIT"
        lines = {hosts[0]: [*ready[0], behind, *client]}
    else:
        lines = {hosts[0]: [*ready[0], *client], hosts[1]: [*ready[1], *server]}
    completed = context.execute(across(machine, launch, lines, 1, seconds + 20).argv, timeout_s=seconds + 20)
    return assess_perftest(completed, program, params, hosts[0])


def assess_perftest(completed: Completed, program: str, params: FabricRequest, client: str) -> RailOutcome:
    table = parse_perftest(completed.stdout)
    if (completed.problem or not table["rows"]) and (error := perftest_error(completed.stdout)):
        # Where GPU memory was asked for, its refusal only shows how perftest was built.
        broken = error.kind == BROKEN or (error.kind == NO_ROCM and not params.get("gpu_memory"))
        return _no_figure(f"{error.said_by or client}: {error.error}", error.remedy, broken)
    if completed.problem:
        return _no_figure(*launcher_trouble(completed))
    if gap := _gap_in(table, program, params):
        return _no_figure(f"{gap} (client on {client} {_last_words(completed.stdout)})")
    latency = min((row["average_us"] for row in table["rows"] if "average_us" in row), default=None)
    return {"problem": "", "remedy": "", "broken": False, "gbit_s": sweep_gbit_s(table), "latency_us": latency}


def _gap_in(table: Table, program: str, params: FabricRequest) -> str:
    if not table["rows"] or table.get("tables") != 1:
        return "it did not print one table of results"
    if not params.get("seconds") and table["rows"][-1]["size_bytes"] < LARGEST_BYTES:
        return "the table stops before the largest size"
    return "no data was moved" if program.endswith("_bw") and not sweep_gbit_s(table) else ""


def _last_words(text: str) -> str:
    last = next((line.strip()[:300] for line in reversed(text.splitlines()) if line.strip("- \t")), "")
    return f"ended with: {last}" if last else "printed nothing"


def launcher_trouble(completed: Completed) -> tuple[str, str]:
    """What went wrong with a launch, in the words that decided it, and the remedy if the cause is known."""
    diagnosis = diagnose(completed.stdout, Output(), hung=False)
    quoted = ": ".join(filter(None, (diagnosis["host"], diagnosis["error"])))
    if diagnosis["name"] != "unrecognised":
        return f"{diagnosis['cause']} ({quoted})", diagnosis["remedy"]
    return "; ".join(filter(None, (completed.problem.partition(": ")[0], quoted))) if quoted else completed.problem, ""
