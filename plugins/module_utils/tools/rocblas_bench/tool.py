"""Runs one of the three GEMMs of AMD's guide on each GPU in turn."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..context import StepContext
from ..gpu_results import GPU_OPTIONS, NUMBER, GpuParams, GpuResults, GpuToolResult, check_counts, lines_of
from ..spec import Tool, one_of, unchanged

RATE = "rocblas-Gflops"
_BATCHED = (
    "-f gemm_strided_batched_ex --transposeA N --transposeB T -m 1024 -n 2048 -k 512"
    " --a_type {0} --lda 1024 --stride_a 4096 --b_type {0} --ldb 2048 --stride_b 4096"
    " --c_type {1} --ldc 1024 --stride_c 2097152 --d_type {1} --ldd 1024 --stride_d 2097152"
    " --compute_type {1} --alpha 1.1 --beta 1 --batch_count 5"
)
GEMMS = {
    "fp32": "-f gemm -r s -m 4000 -n 4000 -k 4000 --lda 4000 --ldb 4000 --ldc 4000 --transposeA N --transposeB T",
    # The type `h` is FP16, but the guide's name and threshold belong to this very command.
    "bf16": _BATCHED.format("h", "s"),
    "int8": _BATCHED.format("i8_r", "i32_r"),
}


class RocblasParams(GpuParams):
    gemm: str
    runs: int


def _program(params: RocblasParams) -> str:
    return params.get("path") or "rocblas-bench"


def _short_form(_params: RocblasParams, planned: Sequence[RocblasParams]) -> RocblasParams:
    return {**planned[0], "runs": 1}


def parse_rocblas_bench(text: str) -> dict[str, str | float]:
    """The first result row by column name, with `gflops` and `us` as numbers. Empty if there is no whole row."""
    rows = [[cell.strip() for cell in line.rstrip(",").split(",")] for line in lines_of(text) if "," in line]
    for header, cells in zip(rows, rows[1:]):
        row = dict(zip(header, cells))
        if len(cells) == len(header) and all(re.fullmatch(NUMBER, row.get(name, "")) for name in (RATE, "us")):
            return {**row, "gflops": float(row[RATE]), "us": float(row["us"])}
    return {}


def _best_rate(context: StepContext, results: GpuResults, params: RocblasParams, index: int) -> float | None:
    """None unless every run was whole: a good run does not make up for a crash."""
    arguments = GEMMS[params["gemm"]].split()
    size = [arguments[arguments.index(option) + 1] for option in ("-m", "-n", "-k")]
    rates = []
    for _run in range(params["runs"]):
        completed = context.execute([_program(params), *arguments, "--device", str(index)])
        results.ran(completed, results.gpus[index])
        row = parse_rocblas_bench(completed.stdout)
        if completed.problem or not row.get("gflops") or [row.get(name) for name in "MNK"] != size:
            return None
        rates.append(float(row["gflops"]))
    return max(rates, default=None)


def run_rocblas_bench(context: StepContext, params: RocblasParams) -> GpuToolResult:
    results = GpuResults.of_node(context, params["gpus"])
    measured = []
    for index, gpu in enumerate(results.gpus):
        if not context.stopped and (rate := _best_rate(context, results, params, index)):
            results.figure("gemm_gflops", rate, gpu)
            measured.append(gpu)
    results.expect_gpus(measured, "a result")
    return results.result()


ROCBLAS_BENCH = Tool(
    kind="rocblas_bench",
    run=run_rocblas_bench,
    program=_program,
    options={"gemm": one_of(list(GEMMS)), "runs": {"type": "int", "default": 3}, **GPU_OPTIONS},
    prepare=check_counts,
    short_form=_short_form,
    replay_params=unchanged,
)
