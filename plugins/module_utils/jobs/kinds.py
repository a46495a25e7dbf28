"""The kinds of step that a plan may hold. Plans on nodes and stored evidence name them, so a name never changes."""

from __future__ import annotations

from collections.abc import Callable

from ..fabric.step import run_fabric
from ..finance.step import run_finance
from ..machine import Facts
from ..rccl.step import run_rccl
from ..tools.agfhc import run_agfhc, salvage_agfhc
from ..tools.babelstream import run_babelstream
from ..tools.rocblas_bench import run_rocblas_bench
from ..tools.rvs import run_rvs
from ..tools.transferbench import run_transferbench
from .context import StepContext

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
