"""The kinds of step that a plan may hold. Plans on nodes and stored evidence name them, so a name never changes."""

from __future__ import annotations

from collections.abc import Callable

from ..base.machine import Facts
from .agfhc.step import run_agfhc, salvage_agfhc
from .babelstream.step import run_babelstream
from .context import StepContext
from .fabric.step import run_fabric
from .finance.step import run_finance
from .rccl.step import run_rccl
from .rocblas_bench.step import run_rocblas_bench
from .rvs.step import run_rvs
from .transferbench.step import run_transferbench

KINDS: dict[str, Callable[[StepContext, Facts], Facts]] = {
    "agfhc": run_agfhc,
    "babelstream": run_babelstream,
    "fabric": run_fabric,
    "finance": run_finance,
    "rccl": run_rccl,
    "rocblas_bench": run_rocblas_bench,
    "rvs": run_rvs,
    "transferbench": run_transferbench,
}

SALVAGE: dict[str, Callable[[str], Facts]] = {"agfhc": salvage_agfhc}
"""Finds the failures in the output that a lost step left behind."""
