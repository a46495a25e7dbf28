"""The step kind `finance`: one workload on each GPU, validated and then timed."""

from __future__ import annotations

import itertools
from typing import Literal

from ...base.machine import Unreadable
from ..context import StepContext
from ..outcome import ProblemCode, ToolResult, outcome_of
from .build import build_program, digest_of
from .correctness import compare_outputs, same_wrong_answer
from .devices import chosen_gpus, device_options
from .method import latest_measurement, median_of_peers, sound_times
from .records import (
    FinanceParams,
    FinanceResult,
    GpuRecord,
)
from .request import gpus_at_once
from .session import GpuSession, Turn
from .workloads import WORKLOAD_VERSION, WORKLOADS, size_label


def run_finance(context: StepContext, params: FinanceParams) -> FinanceResult:
    if digest_of(context.files) != params["source_digest"]:
        raise Unreadable("the sources that came with the step are not those that its digest names")
    machine, sizes = context.machine, params["sizes"]
    addresses = chosen_gpus(machine, params)
    build = build_program(context, context.files, params["backend"], params["target"])
    sessions = [
        GpuSession(machine, params, [build["program"], *device_options(machine, params, address)], address)
        for address in addresses
    ]
    at_once = gpus_at_once(params, len(sessions))
    turns = [Turn(context, params, sessions[first : first + at_once]) for first in range(0, len(sessions), at_once)]
    for turn in turns:
        turn.validate()
    gpus = {session.address: session.record for session in sessions}
    compare_outputs(gpus, sizes)

    for turn, size in itertools.product(turns, sizes):
        turn.measure(size, addresses)
    judged_size = WORKLOADS[params["workload"]].judged_size(sizes)
    again = _worth_a_rerun(gpus, judged_size, params["rerun_above"])
    for turn in turns:
        turn.measure(judged_size, again, attempt=2)
    for session in sessions:
        _conclude(session, judged_size)

    software_fault = same_wrong_answer(gpus)
    return {
        **_outcome(gpus, software_fault, context.stopped),
        "workload": params["workload"],
        "workload_version": WORKLOAD_VERSION,
        "backend": params["backend"],
        "judged_size": judged_size,
        "concurrent_gpus": at_once,
        "software_fault": software_fault,
        "build": build,
        "gpus": gpus,
    }


def _worth_a_rerun(gpus: dict[str, GpuRecord], size: int, slow_ratio: float) -> list[str]:
    """Those that are slow beside their peers, and those that have no time to compare."""
    times = sound_times(gpus, size)

    def is_slow(address: str) -> bool:
        median = median_of_peers(times, address)
        return median is not None and times[address] > slow_ratio * median

    return [address for address in gpus if address not in times or is_slow(address)]


def _conclude(session: GpuSession, judged_size: int) -> None:
    latest = latest_measurement(session.record, judged_size)
    if session.record["faults"]:
        session.void_times()
    elif session.sound and not (latest and latest["converged"]):
        doubt = f"the time at size {size_label(judged_size)} did not converge to within 1 %, in two attempts"
        session.record["doubts"].append(doubt)


def _outcome(gpus: dict[str, GpuRecord], software_fault: bool, stopped: str) -> ToolResult:
    if software_fault:
        fault = next(iter(gpus.values()))["faults"][0]
        return outcome_of([], [f"all {len(gpus)} GPUs give the same {fault}, which points at the build or software"])

    def said(key: Literal["faults", "doubts"]) -> list[str]:
        return [f"{address}: {with_serial(text, gpu)}" for address, gpu in gpus.items() for text in gpu[key][:3]]

    return outcome_of(said("faults"), said("doubts"), ProblemCode.CUT_SHORT if stopped else ProblemCode.OUTPUT)


def with_serial(text: str, gpu: GpuRecord) -> str:
    serial = gpu["serial"] or gpu["unique_id"]
    return f"{text} (serial {serial})" if serial else text
