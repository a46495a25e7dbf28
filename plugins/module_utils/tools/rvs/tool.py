"""The ROCm Validation Suite."""

from __future__ import annotations

from collections.abc import Sequence

from ..gpu_results import GPU_OPTIONS, check_counts
from ..spec import TEXT, TEXT_LIST, Tool, one_of
from .step import CONFIGS, RvsParams, RvsResult, program_of, run_rvs


def _short_form(params: RvsParams, _planned: Sequence[RvsParams]) -> RvsParams:
    """The other modules take their duration from AMD's files, which we do not edit."""
    return {**params, "module": "gpup", "configs": [], "extra_configs": [], "runs": 1}


def _replay_params(params: RvsParams, stored: RvsResult) -> RvsParams:
    configs = stored.get("configs")
    return {**params, "configs": configs[:1], "extra_configs": configs[1:]} if configs else params


RVS = Tool(
    kind="rvs",
    run=run_rvs,
    program=program_of,
    options={
        "module": one_of(list(CONFIGS)),
        "model": TEXT,
        "configs": TEXT_LIST,
        "extra_configs": TEXT_LIST,
        "runs": {"type": "int", "default": 1},
        **GPU_OPTIONS,
    },
    prepare=check_counts,
    short_form=_short_form,
    replay_params=_replay_params,
)
