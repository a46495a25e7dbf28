"""Runs the benchmark program on one GPU and keeps that GPU's record."""

from __future__ import annotations

from collections.abc import Sequence

from ...base.machine import Unreadable
from ..context import StepContext
from .correctness import describe_failed, missing_checks, unrepeatable, with_verdict
from .devices import describe_gpu
from .method import LAUNCHES, summarise, without_result
from .output import Output, parse_output
from .records import (
    FinanceParams,
    GpuRecord,
    LaunchLine,
)
from .request import PREPARATION_S
from .workloads import WORKLOADS, size_label

STOPPING_RULE = ("min_calls", "min_seconds", "max_calls", "max_seconds")


class GpuSession:
    def __init__(self, context: StepContext, params: FinanceParams, command: Sequence[str], address: str) -> None:
        self.context, self.params, self.address = context, params, address
        self.workload = WORKLOADS[params["workload"]]
        self.command = list(command)
        self.record: GpuRecord = {
            **describe_gpu(context.machine, address),
            "device": None,
            "checks": [],
            "output_digests": {},
            "measurements": [],
            "faults": [],
            "doubts": [],
        }

    @property
    def sound(self) -> bool:
        return not self.record["faults"] and not self.record["doubts"]

    def validate(self) -> None:
        sizes, record = self.params["sizes"], self.record
        output = self._run("validate", sizes, [], PREPARATION_S * len(sizes))
        record["checks"] = [with_verdict(check, self.params) for check in output.lines["check"]]
        record["faults"] += [describe_failed(check) for check in record["checks"] if not check["passed"]]
        record["output_digests"] = {str(line["size"]): line["digest"] for line in output.lines["output"]}
        missing = missing_checks(self.workload, sizes, record["checks"])
        missing += [f"digest at size {size_label(size)}" for size in sizes if str(size) not in record["output_digests"]]
        if missing and not record["doubts"]:
            record["doubts"].append(f"validation left out {', '.join(missing[:5])}")

    def measure(self, size: int, attempt: int = 1) -> None:
        """Five launches, each a new process. Does nothing once the GPU has gone wrong."""
        if not self.sound:
            return
        options = [
            word for name in STOPPING_RULE for word in (f"--{name.replace('_', '-')}", str(self.params.get(name)))
        ]
        launches: list[LaunchLine] = []
        while len(launches) < LAUNCHES and self.sound:
            lines = self._run("time", [size], options, PREPARATION_S + self.params["max_seconds"]).lines
            place = f"launch {len(launches) + 1} at size {size_label(size)}"
            timed = [launch for launch in lines["launch"] if launch["size"] == size]
            if difference := unrepeatable(lines["changed"], timed, self.record["output_digests"][str(size)]):
                self.record["faults"].append(f"unrepeatable answer in {place}: {difference}")
            elif len(timed) != 1 and self.sound:
                self.record["doubts"].append(f"{place} did not report one time")
            launches += timed[:1]
        result = summarise(self.workload, size, launches) if self.sound else without_result(launches)
        self.record["measurements"].append({"size": size, "attempt": attempt, "void": False, **result})

    def void_times(self) -> None:
        self.record["measurements"] = [
            {**it, **without_result(it["launches"]), "void": True} for it in self.record["measurements"]
        ]

    def _run(self, mode: str, sizes: Sequence[int], options: Sequence[str], timeout_s: float) -> Output:
        doubts = self.record["doubts"]
        if self.context.stopped:
            doubts.append(f"not finished: the step {self.context.stopped}")
            return Output()
        program, *device_options = self.command
        argv = [program, mode, "--workload", self.workload.name, "--sizes", ",".join(map(str, sizes))]
        argv += ["--gpu", self.address, "--run-key", str(self.params["run_key"]), *device_options, *options]
        try:
            completed = self.context.execute(argv, timeout_s=timeout_s)
        except Unreadable as error:
            doubts.append(str(error))
            return Output()
        output = parse_output(completed.stdout)
        asked = (self.params["backend"], self.workload.name, self.address)
        for device in output.lines["device"]:
            ran = (device["backend"], device["workload"], device["address"].lower())
            if ran != asked:
                doubts.append(f"the program ran {' '.join(ran)}, not {' '.join(asked)}")
                return Output()
            self.record["device"] = {
                "name": device["name"],
                "width": device["width"],
                "numa_bound": device["numa_bound"],
            }
        if completed.problem or output.problem:
            doubts.append(completed.problem or f"the program {output.problem}")
        return output
