#!/usr/bin/env python3
"""Times the CPU build of each finance workload beside vectorised NumPy, on one core, in CPU seconds."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from benchmarks import finance_numpy
from plugins.module_utils.tools.finance.build import compiler_flags
from plugins.module_utils.tools.finance.output import parse_output
from plugins.plugin_utils.checks.finance.sources import SOURCE_FOLDER

REPEATS = 3
# Workload: size, and the least ratio to NumPy that is acceptable.
CASES = {"lmm": (8192, 3), "barrier": (64, 1), "binomial": (256, 3), "black_scholes": (16384, 1)}
# The first output of each, which shows that NumPy does the same work.
FIRST_VALUES = {"barrier": 13.183404786461, "binomial": 11.623538616277, "black_scholes": 15.643579011455}


def kernel_seconds(program: str, name: str, size: int) -> float:
    command = [program, "time", "--workload", name, "--sizes", ",".join([str(size)] * REPEATS), "--max-calls", "1"]
    output = parse_output(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)
    return float(min(launch["host_cpu_s"] for launch in output.lines["launch"]))


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def numpy_seconds(name: str, size: int) -> float:
    compute = getattr(finance_numpy, name)
    if name == "lmm":
        inputs: Any = size
        np.testing.assert_allclose(compute(1024)[[0, 80]], [49.609570514873, 15.135895008873], rtol=1e-11)
    else:
        inputs = finance_numpy.options(size)
        np.testing.assert_allclose(compute(inputs[:, :1])[0], FIRST_VALUES[name], rtol=1e-11)
    return min(cpu_seconds(lambda: compute(inputs)) for _ in range(REPEATS))


def main() -> None:
    too_slow = []
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/finance_bench"
        build = ["g++", *compiler_flags("cpu", "native"), str(SOURCE_FOLDER / "main.cpp"), "-o", program, "-ldl"]
        subprocess.run(build, check=True)
        print(f"{'workload':<14}{'size':>8}{'C++ ms':>10}{'NumPy ms':>10}{'ratio':>8}{'target':>8}")
        for name, (size, target) in CASES.items():
            ours, theirs = kernel_seconds(program, name, size), numpy_seconds(name, size)
            print(f"{name:<14}{size:>8}{1e3 * ours:>10.1f}{1e3 * theirs:>10.1f}{theirs / ours:>8.1f}{target:>8}")
            if theirs < target * ours:
                too_slow.append(name)
    sys.exit(f"under the target: {', '.join(too_slow)}" if too_slow else None)


if __name__ == "__main__":
    main()
