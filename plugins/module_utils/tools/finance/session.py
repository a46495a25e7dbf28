"""Runs the benchmark program on one GPU, or on several at once, and keeps each GPU's record."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...base.machine import Completed, Machine, Unreadable
from ..context import Command, StepContext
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
    def __init__(self, machine: Machine, params: FinanceParams, command: Sequence[str], address: str) -> None:
        self.params, self.address = params, address
        self.workload = WORKLOADS[params["workload"]]
        self.program, *self.device_options = command
        self.record: GpuRecord = {
            **describe_gpu(machine, address),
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

    def command(self, mode: str, sizes: Sequence[int], options: Sequence[str]) -> Command:
        argv = [self.program, mode, "--workload", self.workload.name, "--sizes", ",".join(map(str, sizes))]
        argv += ["--gpu", self.address, "--run-key", str(self.params["run_key"])]
        return Command([*argv, *self.device_options, *options])

    def read(self, completed: Completed) -> Output:
        output, doubts = parse_output(completed.stdout), self.record["doubts"]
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

    def take_validation(self, output: Output) -> None:
        sizes, record = self.params["sizes"], self.record
        record["checks"] = [with_verdict(check, self.params) for check in output.lines["check"]]
        record["faults"] += [describe_failed(check) for check in record["checks"] if not check["passed"]]
        record["output_digests"] = {str(line["size"]): line["digest"] for line in output.lines["output"]}
        missing = missing_checks(self.workload, sizes, record["checks"])
        missing += [f"digest at size {size_label(size)}" for size in sizes if str(size) not in record["output_digests"]]
        if missing and not record["doubts"]:
            record["doubts"].append(f"validation left out {', '.join(missing[:5])}")

    def take_launch(self, output: Output, size: int, number: int) -> list[LaunchLine]:
        """The launch, if it gave a time."""
        place = f"launch {number} at size {size_label(size)}"
        timed = [launch for launch in output.lines["launch"] if launch["size"] == size]
        if difference := unrepeatable(output.lines["changed"], timed, self.record["output_digests"][str(size)]):
            self.record["faults"].append(f"unrepeatable answer in {place}: {difference}")
        elif len(timed) != 1 and self.sound:
            self.record["doubts"].append(f"{place} did not report one time")
        return timed[:1]

    def add_measurement(self, size: int, attempt: int, launches: Sequence[LaunchLine]) -> None:
        result = summarise(self.workload, size, launches) if self.sound else without_result(launches)
        self.record["measurements"].append({"size": size, "attempt": attempt, "void": False, **result})

    def void_times(self) -> None:
        self.record["measurements"] = [
            {**it, **without_result(it["launches"]), "void": True} for it in self.record["measurements"]
        ]


class Turn:
    """The GPUs that work at the same time. Their launches start together."""

    def __init__(self, context: StepContext, params: FinanceParams, sessions: Sequence[GpuSession]) -> None:
        self.context, self.params, self.sessions = context, params, sessions

    def validate(self) -> None:
        sizes = self.params["sizes"]
        for session, output in self._run("validate", sizes, [], PREPARATION_S * len(sizes)):
            session.take_validation(output)

    def measure(self, size: int, wanted: Collection[str], attempt: int = 1) -> None:
        """Five launches, each a new process. GPUs whose time is not `wanted` work too, so that the load is the same."""
        options = [
            word for name in STOPPING_RULE for word in (f"--{name.replace('_', '-')}", str(self.params.get(name)))
        ]
        timed = [session for session in self.sessions if session.sound and session.address in wanted]
        launches: dict[GpuSession, list[LaunchLine]] = {session: [] for session in self.sessions}
        for number in range(1, LAUNCHES + 1):
            if any(session.sound for session in timed):
                for session, output in self._run("time", [size], options, PREPARATION_S + self.params["max_seconds"]):
                    launches[session] += session.take_launch(output, size, number)
        for session in timed:
            session.add_measurement(size, attempt, launches[session])

    def _run(
        self, mode: str, sizes: Sequence[int], options: Sequence[str], timeout_s: float
    ) -> list[tuple[GpuSession, Output]]:
        """Leaves out a GPU that has gone wrong."""
        sessions = [session for session in self.sessions if session.sound]
        try:
            if self.context.stopped:
                raise Unreadable(f"not finished: the step {self.context.stopped}")
            results = self.context.execute_together([it.command(mode, sizes, options) for it in sessions], timeout_s)
        except Unreadable as error:
            for session in sessions:
                session.record["doubts"].append(str(error))
            return []
        return [(session, session.read(completed)) for session, completed in zip(sessions, results)]
