"""Runs BabelStream on all GPUs at once. It exits 0 when its own validation fails."""

from __future__ import annotations

import re

from ...base.machine import Facts
from ..context import Command, StepContext
from ..gpu_results import NUMBER, WRONG_DATA, GpuResults, lines_of

KERNELS = ("copy", "mul", "add", "triad", "dot")
ITERATIONS, ARRAY_SIZE = 50, 1 << 28
_HEADER = re.compile(r"Function\s+(?:MBytes/sec|MB/s)\s")
_ROW = re.compile(rf"(Copy|Mul|Add|Triad|Dot)\s+({NUMBER})(?:\s+{NUMBER}){{3}}\Z")


def parse_babelstream(text: str) -> Facts:
    """`mbps` by kernel, and the lines that report `wrong` results."""
    mbps: dict[str, float] = {}
    lines, in_table = lines_of(text), False
    for line in lines:
        in_table = in_table or bool(_HEADER.match(line))
        if in_table and (row := _ROW.match(line)):
            mbps[row[1].lower()] = min(float(row[2]), mbps.get(row[1].lower(), float(row[2])))
    return {"mbps": mbps, "wrong": [line for line in lines if re.search("(?i)validation failed|failed valid", line)]}


def run_babelstream(context: StepContext, params: Facts) -> Facts:
    survey = GpuResults.of_node(context, params["gpus"])
    # AMD's guide uses MPI only to start one process for each GPU.
    size = ["-n", str(params["iterations"]), "-s", str(params["array_size"])]
    program = params.get("path") or "hip-stream"
    commands = [Command([program, "--device", str(index), *size]) for index in range(len(survey.gpus))]
    whole = []
    for gpu, completed in zip(survey.gpus, context.execute_together(commands)):
        survey.ran(completed, gpu)
        output = parse_babelstream(completed.stdout)
        for line in output["wrong"][:1]:
            survey.fault(WRONG_DATA, line, gpu)
        for kernel, mbps in output["mbps"].items():
            survey.figure(f"{kernel}_mbps", mbps, gpu)
        if all(output["mbps"].get(kernel) for kernel in KERNELS):
            whole.append(gpu)
    survey.expect_gpus(whole, "a whole table")
    return survey.result()
