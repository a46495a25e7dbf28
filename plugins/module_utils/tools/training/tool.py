"""The step kind `training`: MaxText on this node's GPUs. The fabric's job has its own test for the cluster."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..context import StepContext
from ..outcome import ToolResult
from ..spec import Tool
from .assessment import outcome
from .launch import Team, run_steps, train
from .result import Load, Training, TrainingParams


class TrainingResult(ToolResult):
    training: Training


def run(context: StepContext, params: TrainingParams) -> TrainingResult:
    training = train(context, params, Team()) if params["duration_s"] else run_steps(context, params, Team(), 0)
    return {**outcome(training, params["criteria"]), "training": training}


def _only_looking(params: TrainingParams, _all: Sequence[TrainingParams]) -> TrainingParams:
    """Compiling alone takes longer than a trial may."""
    return {**params, "duration_s": 0}


def load_in(params: Mapping[str, object]) -> dict[str, object]:
    return {name: params[name] for name in Load.__annotations__}


TRAINING = Tool("training", run, short_form=_only_looking, load=load_in)
