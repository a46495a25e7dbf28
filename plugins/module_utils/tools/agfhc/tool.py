"""AMD's GPU Field Health Check."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..spec import TEXT, TEXT_LIST, Tool, unchanged
from .step import ITERATIONS, LOG_FOLDER, AgfhcParams, duration_seconds, program_of, run_agfhc, salvage_agfhc, selection


def _short_form(params: AgfhcParams, planned: Sequence[AgfhcParams]) -> AgfhcParams:
    """AMD's own scripts run `hbm` as a short timed test. Nothing shows a time limit and iterations together."""
    if params.get("duration"):
        return {"test": "hbm", "duration": "1m", "iterations": 1}
    return {"test": "hbm_bw", "iterations": 2 if any(other["iterations"] > 1 for other in planned) else 1}


def _load(params: AgfhcParams) -> Mapping[str, object]:
    duration = params.get("duration")
    return {**params, "duration": duration and duration_seconds(duration)}


AGFHC = Tool(
    kind="agfhc",
    run=run_agfhc,
    program=program_of,
    options={
        "recipe": TEXT,
        "test": TEXT,
        "duration": TEXT,
        "iterations": {"type": "int", "default": ITERATIONS},
        "extra_args": TEXT_LIST,
        "path": TEXT,
    },
    option_rules={
        "required_one_of": [("recipe", "test")],
        "mutually_exclusive": [("recipe", "test"), ("recipe", "duration")],
    },
    timeout_s=86400,
    prepare=lambda step: selection(step.params),
    short_form=_short_form,
    slow_trial=True,
    salvage=salvage_agfhc,
    log_folder=LOG_FOLDER,
    load=_load,
    replay_params=unchanged,
)
