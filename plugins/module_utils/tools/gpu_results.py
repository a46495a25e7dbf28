"""What RVS, TransferBench, rocblas-bench and BabelStream share: which GPUs must report, and the shape of the result."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import TypedDict

from ..base.machine import Completed, Unreadable
from ..base.words import Word
from ..collect.kfd import ComputeDevice, compute_devices
from .context import StepContext
from .outcome import Problem, ProblemCode, ToolResult, code_for, outcome_of
from .spec import TEXT, ModuleStep, Option, check_ranges

NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,15})?(?:e[+-]?[0-9]{1,2})?"
MAX_PROBLEMS = 200
MAX_RUNS = 1000
RENUMBERING_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")

GPU_OPTIONS: dict[str, Option] = {"gpus": {"type": "int", "default": 8}, "path": TEXT}
"""Those of the `gpu_tool` documentation fragment."""


class GpuParams(TypedDict, total=False):
    gpus: int
    path: str | None
    model: str | None


class FaultKind(Word):
    """Decides how long a failure counts against the node."""

    WRONG_DATA = "wrong_data"
    BELOW_TARGET = "below_target"
    REPORTED = "reported"


class Fault(TypedDict):
    kind: FaultKind
    text: str
    subject: str


class Figure(TypedDict):
    name: str
    gpu: str
    peer: str
    value: float


class GpuToolResult(ToolResult, total=False):
    """These keys are absent where the tool did not start."""

    faults: list[Fault]
    gpus: list[str]
    commands: list[list[str]]
    figures: list[Figure]


def check_counts(step: ModuleStep, **more: tuple[int, int]) -> None:
    check_ranges(step.params, {"gpus": (1, 64), "runs": (1, MAX_RUNS), **more})


def lines_of(text: str) -> list[str]:
    """Without colours and surrounding white space. No line of a result is long, so the rest of one is dropped."""
    return [line[:2000].strip() for line in re.sub(r"\x1b\[[0-9;]{0,20}m", "", text).splitlines()]


def pair_name(source: str, destination: str) -> str:
    return f"{source} to {destination}"


def sentence_for(fault: Fault) -> str:
    return ": ".join(filter(None, [fault["subject"], fault["text"]]))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


class GpuResults:
    """Gathers what a tool says about each GPU. A GPU that it gives no result for has not passed."""

    def __init__(self, devices: Sequence[ComputeDevice]) -> None:
        self.gpus: list[str] = [device["address"] for device in devices]
        """PCI addresses, in HIP's order."""
        self.by_kfd_id: dict[str, str] = {device["kfd_id"]: device["address"] for device in devices}
        self.faults: list[Fault] = []
        self.doubts: list[Problem] = []
        self.commands: list[list[str]] = []
        self._figures: dict[tuple[str, str, str], float] = {}

    @classmethod
    def of_node(cls, context: StepContext, expected_gpus: int) -> GpuResults:
        """Raises Unreadable unless the tool would see every GPU, whole and in the driver's order."""
        results = cls(compute_devices(context.machine))
        if len(set(results.gpus)) < len(results.gpus):
            raise Unreadable("the GPUs are partitioned; these tests need whole GPUs (SPX)")
        if len(results.gpus) != expected_gpus or not results.gpus:
            raise Unreadable(f"the driver offers {len(results.gpus)} GPUs, not {expected_gpus}")
        environment = {**context.machine.process_environment(), **context.env}
        in_order = ",".join(str(index) for index in range(expected_gpus))
        for name in RENUMBERING_VARIABLES:
            if environment.get(name, in_order) != in_order:
                raise Unreadable(f"{name} is set, which hides or renumbers GPUs; unset it")
        return results

    @property
    def clean(self) -> bool:
        return not self.faults and not self.doubts

    def fault(self, kind: FaultKind, text: str, subject: str = "") -> None:
        fault: Fault = {"kind": kind, "text": text[:300], "subject": subject}
        if len(self.faults) >= MAX_PROBLEMS:
            self.doubt(f"there are more than {MAX_PROBLEMS} faults")
        elif fault not in self.faults:
            self.faults.append(fault)

    def doubt(self, text: str, code: ProblemCode = ProblemCode.OUTPUT) -> None:
        if len(self.doubts) < MAX_PROBLEMS and (code, text) not in self.doubts:
            self.doubts.append(Problem(code, text))

    def ran(self, completed: Completed, gpu: str = "") -> None:
        """Note a command, and doubt it unless it ended cleanly with something to read."""
        if completed.argv not in self.commands:
            self.commands.append(completed.argv)
        problem = completed.problem or ("" if completed.stdout.strip() else f"{completed.argv[0]} printed nothing")
        if problem:
            self.doubt(f"{gpu}: {problem}" if gpu else problem, code_for(completed))

    def figure(self, name: str, value: float, gpu: str = "", peer: str = "") -> None:
        """`name` ends in the unit. Of several readings the lowest is kept."""
        self._figures[name, gpu, peer] = min(value, self._figures.get((name, gpu, peer), value))

    def expect_gpus(self, heard: Collection[str], what: str) -> None:
        if silent := [gpu for gpu in self.gpus if gpu not in heard]:
            count = f"{len(self.gpus) - len(silent)} of {len(self.gpus)} GPUs"
            self.doubt(f"{what} for {count}; none for {_some(silent)}")

    def expect_pairs(self, heard: Iterable[tuple[str, str]], what: str) -> None:
        pairs, found = list(itertools.permutations(self.gpus, 2)), set(heard)
        if silent := [pair_name(*pair) for pair in pairs if pair not in found]:
            self.doubt(f"{what} for {len(pairs) - len(silent)} of {len(pairs)} GPU pairs; none for {_some(silent)}")

    def result(self) -> GpuToolResult:
        return {
            **outcome_of([sentence_for(fault) for fault in self.faults], self.doubts),
            "faults": self.faults,
            "gpus": self.gpus,
            "commands": self.commands,
            "figures": [
                {"name": name, "gpu": gpu, "peer": peer, "value": value}
                for (name, gpu, peer), value in self._figures.items()
            ],
        }
