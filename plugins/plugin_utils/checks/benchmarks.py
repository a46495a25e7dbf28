"""The benchmarks of AMD's guide other than RCCL: TransferBench, rocblas-bench and BabelStream."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ...module_utils.tools.babelstream.tool import ARRAY_SIZE, ITERATIONS, KERNELS
from ...module_utils.tools.gpu_results import GpuToolResult
from ...module_utils.tools.rocblas_bench.tool import GEMMS, ROCBLAS_BENCH
from ...module_utils.tools.spec import defaults_of
from ...module_utils.tools.transferbench.step import EXAMPLES
from ..model.checks import UNTIL_NEXT_READING, UNTIL_PARTS_CHANGE, UNTIL_SETUP_CHANGES, Check, Finding, Rule
from .figures import Limit, judge, minimums, pair_limits, run_count, tool_check

MISMATCH = (
    "Data arrived changed. First make sure of iommu=pt, and that the driver and ROCm are of one release. "
    "If both are in order, report it to the server's maker with the evidence."
)


def _judge_transfers(result: GpuToolResult, rule: Rule) -> list[Finding]:
    """AMD's FAQ puts most of TransferBench's mismatches down to the set-up, so correcting that allows a new run."""
    return [
        replace(finding, remedy=MISMATCH, lasts=UNTIL_SETUP_CHANGES) if finding.lasts == UNTIL_PARTS_CHANGE else finding
        for finding in judge(result, rule)
    ]


def _transferbench(test: str, title: str, expected_s: float, limits: Mapping[str, Limit]) -> Check:
    check = tool_check(f"transferbench.{test}", title, "transferbench", {"test": test}, expected_s, limits)
    return replace(check, judge=_judge_transfers)


def _judge_gemm(result: GpuToolResult, rule: Rule) -> list[Finding]:
    """The guide asks for the peak of repeated runs, so a slow result does not outlive a better one."""
    return [replace(finding, lasts=UNTIL_NEXT_READING) for finding in judge(result, rule)]


def _gemm(name: str) -> Check:
    title, options = (
        f"The guide's {name.upper()} GEMM on each GPU",
        {"runs": (run_count, defaults_of(ROCBLAS_BENCH.options)["runs"])},
    )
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
