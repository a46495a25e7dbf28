"""The benchmarks of AMD's guide other than RCCL: TransferBench, rocblas-bench and BabelStream."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ...module_utils.tools.babelstream import ARRAY_SIZE, ITERATIONS, KERNELS
from ...module_utils.tools.rocblas_bench import GEMMS, RUNS
from ...module_utils.tools.transferbench import EXAMPLES
from .figures import Limit, judge, minimums, pair_limits, run_count, tool_check
from .model import Check, Facts, Finding, Rule


def _transferbench(test: str, title: str, expected_s: float, limits: Mapping[str, Limit]) -> Check:
    return tool_check(f"transferbench.{test}", title, "transferbench", {"test": test}, expected_s, limits)


def _judge_gemm(result: Facts, rule: Rule) -> list[Finding]:
    """The guide asks for the peak of repeated runs, so a slow result does not outlive a better one."""
    return [replace(finding, stands="") for finding in judge(result, rule)]


def _gemm(name: str) -> Check:
    title, options = f"The guide's {name.upper()} GEMM on each GPU", {"runs": (run_count, RUNS)}
    check = tool_check(f"rocblas.{name}", title, "rocblas_bench", {"gemm": name}, 60, minimums("gemm_gflops"), options)
    return replace(check, judge=_judge_gemm)


CHECKS = [
    # In the guide's own passing all-to-all run, the slowest pair is at 80 % of the median.
    _transferbench("a2a", "Bandwidth with all GPUs sending at once", 15, minimums("average_gbps") | pair_limits(75)),
    _transferbench(
        "p2p",
        "Bandwidth between each two GPUs, one way and both ways",
        120,
        minimums("one_way_average_gbps", "two_way_average_gbps") | pair_limits(85),
    ),
    _transferbench(
        "examples",
        "TransferBench's six example tests",
        15,
        minimums(*(name for names in EXAMPLES.values() for name in names)),
    ),
    *map(_gemm, GEMMS),
    tool_check(
        "babelstream.bandwidth",
        "Memory bandwidth of each GPU, with all running at once",
        "babelstream",
        {"iterations": ITERATIONS, "array_size": ARRAY_SIZE},
        30,
        minimums(*(f"{kernel}_mbps" for kernel in KERNELS)),
    ),
]
