"""TransferBench."""

from __future__ import annotations

from ..gpu_results import GPU_OPTIONS, check_counts
from ..spec import Tool, one_of, unchanged
from .step import TESTS, program_of, run_transferbench

TRANSFERBENCH = Tool(
    kind="transferbench",
    run=run_transferbench,
    program=program_of,
    options={"test": one_of(TESTS), **GPU_OPTIONS},
    prepare=check_counts,
    short_form=lambda _params, planned: planned[0],
    replay_params=unchanged,
)
