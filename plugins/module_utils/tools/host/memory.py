"""Runs stressapptest over most of the host's memory. When it is interrupted, it prints PASS and exits 0."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypedDict

from ...base.machine import Completed, Machine, Unreadable
from ..context import StepContext
from ..gpu_results import NUMBER, Fault, lines_of
from ..outcome import Problem, code_for
from ..spec import Tool
from .results import HostResult, counting_memory_errors, ended_early, host_result, wrong_data

MOST_ERRORS = 100
TRIAL_MIB = 4096
"""Each thread needs a few pages of 1 MiB, and a server may have 768 threads."""
_SIZE = re.compile(r"Stats: Starting SAT, ([0-9]{1,12})M,")
_TOTALS = re.compile(rf"Stats: Completed: {NUMBER}M in ({NUMBER})s ({NUMBER})MB/s, with 0 hardware incidents, 0 errors")
_INCIDENT = re.compile(
    r"(?:Hardware|Page|Block) Error: |with [1-9][0-9]* hardware incidents|Status: FAIL - test discovered HW"
)


class MemoryParams(TypedDict):
    seconds: int
    percent: float
    max_mib: int | None
    path: str | None


def _program(params: MemoryParams) -> str:
    return params.get("path") or "stressapptest"


def _mib_to_test(machine: Machine, params: MemoryParams) -> int:
    """Left to itself it takes 95 % of all memory, or only the huge pages where there are any."""
    sizes = dict(re.findall(r"^Mem(Total|Available): +([0-9]{1,18}) kB", machine.read_text("/proc/meminfo"), re.M))
    if len(sizes) < 2:
        raise Unreadable("/proc/meminfo lacks MemTotal or MemAvailable")
    total, available = int(sizes["Total"]) >> 10, int(sizes["Available"]) >> 10
    mib = int(available * params["percent"] / 100)
    if params["max_mib"] and params["max_mib"] <= mib:
        return params["max_mib"]
    if 2 * available < total:
        raise Unreadable(f"only {available} of {total} MiB are available; free the rest, huge pages included")
    return mib


def _faults(text: str) -> list[Fault]:
    lines = [line for line in lines_of(text) if _INCIDENT.search(line)]
    return wrong_data([line for line in lines if " Error: " in line] or lines[:1])


def parse_stressapptest(completed: Completed, mib: int, seconds: int) -> HostResult:
    if faults := _faults(completed.stdout):
        return host_result(faults)
    size, totals = _SIZE.search(completed.stdout), _TOTALS.search(completed.stdout)
    if (trouble := re.search("Process Error: .*", completed.stdout)) and not completed.cut_short:
        doubt = f"stressapptest: {trouble[0][:300]}"
    elif completed.problem or not size or not totals or "Status: PASS" not in completed.stdout:
        doubt = completed.problem or "stressapptest did not print its size, its totals and PASS"
    elif int(size[1]) != mib or not float(totals[2]):
        doubt = f"stressapptest tested {size[1]} of {mib} MiB, at {totals[2]} MB/s"
    elif ended_early(float(totals[1]), seconds) or "exiting early" in completed.stdout.lower():
        doubt = f"stressapptest ended after {totals[1]} of {seconds} s"
    else:
        return {**host_result([]), "figures": {"tested_mib": mib, "copy_mibps": float(totals[2])}}
    return host_result([], [Problem(code_for(completed), doubt)])


def run_stressapptest(context: StepContext, params: MemoryParams) -> HostResult:
    mib = _mib_to_test(context.machine, params)
    options = ["-s", str(params["seconds"]), "-M", str(mib), "-W", "--max_errors", str(MOST_ERRORS)]
    return parse_stressapptest(context.execute([_program(params), *options]), mib, params["seconds"])


def _short_form(params: MemoryParams, _all: Sequence[MemoryParams]) -> MemoryParams:
    return {**params, "seconds": 1, "max_mib": min(params["max_mib"] or TRIAL_MIB, TRIAL_MIB)}


def _salvage(text: str) -> HostResult | None:
    return host_result(faults) if (faults := _faults(text)) else None


STRESSAPPTEST = Tool(
    "stressapptest", counting_memory_errors(run_stressapptest), _program, short_form=_short_form, salvage=_salvage
)
