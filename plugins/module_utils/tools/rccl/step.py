"""The step kind `rccl`: one rccl-tests program, on this node or from it across several."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import posixpath
import shlex
from collections.abc import Mapping

from ...base.machine import Machine, Unreadable
from ..context import StepContext
from ..outcome import Outcome, Problem, ProblemCode, coded_problems, result_with
from .completeness import RcclFacts, RcclResult, assess
from .launch import find_program, rccl_command, reported_environments
from .output import Row, as_records
from .request import PLACEMENTS, Request

SOAK_RUN_S = 900


def run_rccl(context: StepContext, params: Mapping[str, object]) -> RcclResult:
    try:
        request = Request.from_params(params)
    except ValueError as error:
        raise Unreadable(str(error)) from error
    stale = _set_aside(context.machine, request.result_file)
    program = find_program(context.machine, request.program, request.tests_folder)
    extra = _algorithm_flag(context.machine, program) if request.algorithm_columns else []
    request = dataclasses.replace(request, extra_args=[*request.extra_args, *extra])
    result = _run_once(context, request, program)
    if request.duration_s:
        result = _soak(context, request, program, result)
    if request.result_file and result["whole"]:
        _write_records(context.machine, request.result_file, request, result)
    elif stale:
        add_doubt(result, f"{request.result_file} was left by an earlier run: it was moved to {stale}, unread")
    return result


def _run_once(context: StepContext, request: Request, program: str) -> RcclResult:
    command = rccl_command(context.machine, request, program, context.env, context.timeout_s)
    completed = context.execute(command.argv, command.env)
    return {
        **assess(request, completed),
        "command": shlex.join(command.argv),
        "environment": {**request.default_env, **command.env, **context.env, **request.env},
        "host_environments": reported_environments(completed.stdout),
        "runs": 1,
    }


def _soak(context: StepContext, request: Request, program: str, result: RcclResult) -> RcclResult:
    """Repeat with enough iterations to fill the time, and keep the slowest reading of each size."""
    latest = result
    while result["whole"] and result["traffic_s"] < request.duration_s:
        done = latest["iterations"]
        if not done or not latest["traffic_s"] or done != (request.iterations or done):
            add_doubt(result, "the program did not run the iterations asked for, so the soak is too short")
            break
        wanted_s = min(request.duration_s - result["traffic_s"], SOAK_RUN_S) * 1.02
        iterations = max(math.ceil(done * wanted_s / latest["traffic_s"]), 20)
        # -T would count all the iterations of a size as one wait.
        request = dataclasses.replace(request, iterations=iterations, collective_timeout_s=None)
        latest = _run_once(context, request, program)
        rows = list(map(_slower, result["rows"], latest["rows"])) if latest["whole"] else latest["rows"]
        result = {
            **latest,
            "traffic_s": result["traffic_s"] + latest["traffic_s"],
            "runs": result["runs"] + 1,
            "rows": rows,
        }
    return result


def _slower(earlier: Row, later: Row) -> Row:
    row = later.copy()
    for name in PLACEMENTS:
        row[name] = max(filter(None, (earlier[name], later[name])), key=lambda half: half["time_us"])
    return row


def add_doubt(result: RcclResult, doubt: str) -> None:
    """A failure stays a failure."""
    outcome = Outcome.FAILED if result["outcome"] == Outcome.FAILED else Outcome.UNKNOWN
    problems = [*coded_problems(result), Problem(ProblemCode.OTHER, doubt)]
    result.update({**result_with(outcome, problems), **RcclFacts(whole=False)})


def _algorithm_flag(machine: Machine, program: str) -> list[str]:
    """The letter changed from -M to -A, and -M now means something else."""
    usage = machine.run([program, "--help"], timeout_s=30).stdout
    return ["-M" if "-M,--output_algo" in usage.replace(" ", "") else "-A", "1"]


def _set_aside(machine: Machine, path: str | None) -> str:
    """Nobody may mistake the file of an earlier run for this one's."""
    if not path or not machine.exists(path):
        return ""
    try:
        machine.write_bytes(f"{path}.previous", machine.read_bytes(path))
        machine.remove(path)
    except OSError as error:
        raise Unreadable(f"{path} was left by an earlier run and cannot be moved: {error.strerror}") from error
    return f"{path}.previous"


def _write_records(machine: Machine, path: str, request: Request, result: RcclResult) -> None:
    records = as_records(result["rows"], request.collective, request.nodes, request.ranks)
    with contextlib.suppress(OSError):
        machine.make_folder(posixpath.dirname(path))
    try:
        machine.write_bytes(path, json.dumps(records).replace("}, ", "},\n").encode() + b"\n")
    except OSError as error:
        add_doubt(result, f"{path} cannot be written: {error.strerror}")
