"""Whether a stored result is of the load that is asked for now. How a command line is spelt has no part in that."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.tools.catalog import TOOLS
from ..model.checks import Rule, Step
from ..records.kinds import StoredStep


def load_of(kind: str, params: Mapping[str, object]) -> Mapping[str, object]:
    """The parameters that bear on the load, in one spelling. An empty one is left out."""
    load = TOOLS[kind].load or dict
    return {name: value for name, value in load(params).items() if value not in (None, "", [], {})}


def step_key(rule: Rule, step: Step) -> str:
    return f"{rule.id} {step.label}".strip()


def is_result_of(result: StoredStep, rule: Rule, step: Step) -> bool:
    same_step = (result["key"], result["kind"]) == (step_key(rule, step), step.kind)
    return same_step and load_of(step.kind, result["params"]) == load_of(step.kind, step.params)
