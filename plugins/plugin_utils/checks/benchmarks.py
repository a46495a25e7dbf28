"""The benchmarks of AMD's guide other than RCCL: TransferBench, rocblas-bench and BabelStream."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.tools.babelstream import ARRAY_SIZE, ITERATIONS, KERNELS
from ...module_utils.tools.rocblas_bench import GEMMS, RUNS
from ...module_utils.tools.transferbench import EXAMPLES
from .figures import Limit, minimums, pair_limits, run_count, tool_check
from .model import Check


def _transferbench(test: str, title: str, expected_s: float, limits: Mapping[str, Limit]) -> Check:
    return tool_check(f"transferbench.{test}", title, "transferbench", {"test": test}, expected_s, limits)


CHECKS = [
    # In the guide's own passing all-to-all run, the slowest pair is at 81 % of the median.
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
    *(
        tool_check(
            f"rocblas.{gemm}",
            f"The guide's {gemm.upper()} GEMM on each GPU",
            "rocblas_bench",
            {"gemm": gemm},
            60,
            minimums("gemm_gflops"),
            {"runs": (run_count, RUNS)},
        )
        for gemm in GEMMS
    ),
    tool_check(
        "babelstream.bandwidth",
        "Memory bandwidth of each GPU, with all running at once",
        "babelstream",
        {"iterations": ITERATIONS, "array_size": ARRAY_SIZE},
        30,
        minimums(*(f"{kernel}_mbps" for kernel in KERNELS)),
    ),
]
