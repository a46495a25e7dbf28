"""Runs stress-ng's CPU methods with verification. A wrong result is a `fail:` line, whatever the exit status."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypedDict

from ...base.machine import Completed
from ..context import StepContext
from ..gpu_results import NUMBER, Fault, lines_of
from ..outcome import Problem, code_for
from ..spec import Tool
from .results import HostResult, counting_memory_errors, ended_early, host_result, wrong_data

_WORKERS = re.compile(r"dispatching hogs: ([0-9]{1,6}) cpu$", re.M)
_METRICS = re.compile(rf"\] cpu +({NUMBER}) +({NUMBER}) +({NUMBER}) +({NUMBER}) +({NUMBER})")


class CpuParams(TypedDict):
    seconds: int
    workers: int | None
    path: str | None


def _program(params: CpuParams) -> str:
    return params.get("path") or "stress-ng"


def _faults(text: str) -> list[Fault]:
    return wrong_data([line for line in lines_of(text) if line.startswith("stress-ng: fail:")])


def parse_stress_ng(completed: Completed, workers: int, seconds: int) -> HostResult:
    if faults := _faults(completed.stdout):
        return host_result(faults)
    started, metrics = _WORKERS.search(completed.stdout), _METRICS.search(completed.stdout)
    operations, real_s, user_s, system_s, rate = map(float, metrics.groups() if metrics else [0] * 5)
    if trouble := re.search("^stress-ng: error:.*", completed.stdout, re.M):
        doubt = trouble[0][:300]
    elif completed.problem or not started or not operations or "] successful run completed" not in completed.stdout:
        doubt = completed.problem or "stress-ng did not print its workers, their work and a successful end"
    elif int(started[1]) != workers:
        doubt = f"stress-ng started {started[1]} of {workers} workers"
    elif not real_s or ended_early(real_s, seconds):
        doubt = f"stress-ng ended after {real_s:g} of {seconds} s"
    else:
        busy = 100 * (user_s + system_s) / real_s / workers
        return {**host_result([]), "figures": {"workers": workers, "busy_percent": busy, "bogo_ops_per_s": rate}}
    return host_result([], [Problem(code_for(completed), doubt)])


def run_stress_ng(context: StepContext, params: CpuParams) -> HostResult:
    workers = params["workers"] or len(re.findall(r"^processor\s*:", context.machine.read_text("/proc/cpuinfo"), re.M))
    options = ["--cpu", str(workers), "--cpu-method", "all", "--verify", "--timeout", str(params["seconds"])]
    return parse_stress_ng(context.execute([_program(params), *options, "--metrics-brief"]), workers, params["seconds"])


def _short_form(params: CpuParams, _all: Sequence[CpuParams]) -> CpuParams:
    return {**params, "seconds": 2}


def _salvage(text: str) -> HostResult | None:
    return host_result(faults) if (faults := _faults(text)) else None


STRESS_NG = Tool("stress_ng", counting_memory_errors(run_stress_ng), _program, short_form=_short_form, salvage=_salvage)
