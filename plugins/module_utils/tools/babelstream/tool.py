"""Runs BabelStream on all GPUs at once. It exits 0 when its own validation fails."""

from __future__ import annotations

import re
from typing import TypedDict

from ..context import Command, StepContext
from ..gpu_results import GPU_OPTIONS, NUMBER, FaultKind, GpuParams, GpuResults, GpuToolResult, check_counts, lines_of
from ..spec import Tool, unchanged

KERNELS = ("copy", "mul", "add", "triad", "dot")
ITERATIONS, ARRAY_SIZE = 50, 1 << 28
_HEADER = re.compile(r"Function\s+(?:MBytes/sec|MB/s)\s")
_ROW = re.compile(rf"(Copy|Mul|Add|Triad|Dot)\s+({NUMBER})(?:\s+{NUMBER}){{3}}\Z")


class BabelStreamParams(GpuParams):
    iterations: int
    array_size: int


class Table(TypedDict):
    mbps: dict[str, float]
    wrong: list[str]
    """The lines that report wrong results."""


def _program(params: BabelStreamParams) -> str:
    return params.get("path") or "hip-stream"


def parse_babelstream(text: str) -> Table:
    mbps: dict[str, float] = {}
    lines, in_table = lines_of(text), False
    for line in lines:
        in_table = in_table or bool(_HEADER.match(line))
        if in_table and (row := _ROW.match(line)):
            mbps[row[1].lower()] = min(float(row[2]), mbps.get(row[1].lower(), float(row[2])))
    return {"mbps": mbps, "wrong": [line for line in lines if re.search("(?i)validation failed|failed valid", line)]}


def run_babelstream(context: StepContext, params: BabelStreamParams) -> GpuToolResult:
    results = GpuResults.of_node(context, params["gpus"])
    # AMD's guide uses MPI only to start one process for each GPU.
    size = ["-n", str(params["iterations"]), "-s", str(params["array_size"])]
    commands = [Command([_program(params), "--device", str(index), *size]) for index in range(len(results.gpus))]
    whole = []
    for gpu, completed in zip(results.gpus, context.execute_together(commands)):
        results.ran(completed, gpu)
        output = parse_babelstream(completed.stdout)
        for line in output["wrong"][:1]:
            results.fault(FaultKind.WRONG_DATA, line, gpu)
        for kernel, mbps in output["mbps"].items():
            results.figure(f"{kernel}_mbps", mbps, gpu)
        if all(output["mbps"].get(kernel) for kernel in KERNELS):
            whole.append(gpu)
    results.expect_gpus(whole, "a whole table")
    return results.result()


BABELSTREAM = Tool(
    kind="babelstream",
    run=run_babelstream,
    program=_program,
    options={
        "iterations": {"type": "int", "default": ITERATIONS},
        "array_size": {"type": "int", "default": ARRAY_SIZE},
        **GPU_OPTIONS,
    },
    prepare=lambda step: check_counts(step, iterations=(2, 10**6), array_size=(1, 2**31 - 1)),
    short_form=unchanged,
    replay_params=unchanged,
)
