"""Runs perftest on each rail between two nodes, or from each GPU to its own NIC on one."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from ..jobs.context import StepContext, outcome_of
from ..machine import Completed, Facts
from ..rccl.diagnosis import diagnose
from ..rccl.launch import across, find_program, require_program
from ..rccl.output import Output
from ..rccl.request import Launch
from .perftest_output import parse_perftest, perftest_error

LARGEST_BYTES = 8 << 20
RUN_S = 300
# The client gives up at once if the server is not listening yet.
CLIENT = (
    "for attempt in {{1..100}}; do said=$({command} 2>&1); status=$?; "
    'case $said in *"Couldn\'t connect"*) sleep 0.3;; *) break;; esac; done; echo "$said"'
)
# Memory on the far socket would slow a healthy rail.
BESIDE_NIC = 'taskset -pc "$(cat {cpus} 2>&-)" $$ >/dev/null 2>&1'
SERVER = """said=$({command} 2>&1) || {{ echo "$said" | sed 's/^/server: /'; exit 1; }}"""


def run_perftest(context: StepContext, launch: Launch, ends: Sequence[Facts], params: Facts) -> Facts:
    """`ends` are the client's node and the server's, each with its `address` and `rails`; or one node for both."""
    rails = []
    for name in params["programs"]:
        program = find_program(context.machine, name, params.get("folder"))
        for number, pair in enumerate(zip(ends[0]["rails"], ends[-1]["rails"])):
            if not context.stopped:
                found = _run_rail(context, launch, ends, pair, program, params)
                rails.append({"program": name, "rail": number, "devices": [rail["device"] for rail in pair], **found})
    problems = [
        f"{rail['program']} on {' to '.join(rail['devices'])}: {rail['problem']}" for rail in rails if rail["problem"]
    ]
    if len(rails) < len(params["programs"]) * max(1, *(len(end["rails"]) for end in ends)):
        problems.append("not every rail was tested")
    return {**outcome_of([], problems), "rails": rails}


def _command(program: str, rail: Facts, gpu_memory: bool, params: Facts) -> list[str]:
    argv = [program, "-d", rail["device"], "-i", rail["port"], "-p", params["tcp_port"], "-F"]
    if rail["gid_index"] is not None:
        argv += ["-x", rail["gid_index"]]
    argv += ["-D", params["seconds"]] if params.get("seconds") else ["-a"]
    if program.endswith("_bw"):
        argv += ["-b", "--report_gbits", *params.get("extra_args", [])]
    return [*map(str, argv), *([f"--use_rocm={rail['hip_index']}"] if gpu_memory else [])]


def _run_rail(
    context: StepContext, launch: Launch, ends: Sequence[Facts], rails: Sequence[Facts], program: str, params: Facts
) -> Facts:
    machine, gpu_memory, loopback = context.machine, params["gpu_memory"], len(ends) == 1
    if gpu_memory and any(rail["hip_index"] is None for rail in rails):
        return {"problem": "the driver does not list this rail's GPU", "remedy": "", "gbit_s": None, "broken": False}
    located = machine.sysroot + program
    server = shlex.join(_command(located, rails[1], gpu_memory and not loopback, params))
    client = shlex.join([*_command(located, rails[0], gpu_memory, params), ends[-1]["address"]])
    dial = CLIENT.format(command=client)
    cpus = [f"{machine.sysroot}/sys/class/infiniband/{rail['device']}/device/local_cpulist" for rail in rails]
    ready = [f"{require_program(machine, program)}; {BESIDE_NIC.format(cpus=shlex.quote(path))}" for path in cpus]
    if loopback:
        lines = {ends[0]["address"]: [ready[0], f"{server} >/dev/null 2>&1 & {dial}", "kill $! 2>&-", "exit $status"]}
    else:
        lines = {
            ends[0]["address"]: [ready[0], dial, "exit $status"],
            ends[1]["address"]: [ready[1], SERVER.format(command=server)],
        }
    timeout_s = RUN_S + params.get("seconds", 0)
    completed = context.execute(across(machine, launch, lines, 1, timeout_s).argv, timeout_s=timeout_s)
    return _assess(completed, program, params)


def _assess(completed: Completed, program: str, params: Facts) -> Facts:
    table, problem, remedy = parse_perftest(completed.stdout), "", ""
    error = perftest_error(completed.stdout) if completed.problem or not table["rows"] else None
    if error:
        problem, remedy = error["error"], error["remedy"]
    elif completed.problem:
        diagnosis = diagnose(completed.stdout, Output(), hung=False)
        known = diagnosis["name"] != "unrecognised"
        problem, remedy = (diagnosis["cause"], diagnosis["remedy"]) if known else (completed.problem, "")
    elif not table["rows"] or table["tables"] != 1:
        problem = "it did not print one table of results"
    elif not params.get("seconds") and table["rows"][-1]["size_bytes"] < LARGEST_BYTES:
        problem = "the table stops before the largest size"
    elif program.endswith("_bw") and not table["best_average_gbit_s"]:
        problem = "no data was moved"
    latency = min((row["average_us"] for row in table["rows"] if "average_us" in row), default=None)
    return {
        "problem": problem,
        "remedy": remedy,
        "broken": any(words in problem for words in ("Completion with", "modify QP", "state is")),
        "gbit_s": None if problem else table["best_average_gbit_s"],
        "latency_us": None if problem else latency,
    }
