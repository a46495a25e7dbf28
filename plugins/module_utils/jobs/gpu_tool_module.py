"""The wiring of the modules that return a survey, for the documentation fragment of that name."""

from __future__ import annotations

from typing import Any

from ..base.machine import Facts
from ..tools.gpu_results import MAX_RUNS
from .tool_module import JOB_OPTIONS, run_as_job

SURVEY_OPTIONS: Facts = {
    "gpus": {"type": "int", "default": 8},
    "path": {"type": "str"},
    "timeout_s": {"type": "float", "default": 14400},
    **JOB_OPTIONS,
}
_RANGES = {"gpus": (1, 64), "runs": (1, MAX_RUNS), "iterations": (2, 10**6), "array_size": (1, 2**31 - 1)}


def run_survey(module: Any, kind: str) -> None:
    params = {name: value for name, value in module.params.items() if name not in (*JOB_OPTIONS, "timeout_s")}
    for name, (least, most) in _RANGES.items():
        if name in params and (params[name] is None or not least <= params[name] <= most):
            module.fail_json(msg=f"{name} must be from {least} to {most}, not {params[name]}")
    run_as_job(module, kind, params, module.params["timeout_s"])
