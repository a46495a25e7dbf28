"""All that other code knows about a load tool. Each tool declares its `Tool` in the `tool.py` of its own folder."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypedDict, TypeVar

from .context import StepContext
from .outcome import Result

Params = TypeVar("Params")


class Option(TypedDict, total=False):
    """An entry of Ansible's argument spec."""

    type: str
    elements: str
    default: object
    required: bool
    choices: list[str]
    no_log: bool


TEXT: Option = {"type": "str"}
TEXT_LIST: Option = {"type": "list", "elements": "str", "default": []}


def one_of(choices: Sequence[str]) -> Option:
    return {"type": "str", "required": True, "choices": list(choices)}


def defaults_of(options: Mapping[str, Option]) -> dict[str, object]:
    return {name: option.get("default") for name, option in options.items() if not option.get("required")}


def check_ranges(values: Mapping[str, object], ranges: Mapping[str, tuple[float, float]]) -> None:
    """Raises ValueError. A name that `values` lacks is not checked."""
    for name, (least, most) in ranges.items():
        value = values.get(name, least)
        if not isinstance(value, (int, float)) or not least <= value <= most:
            raise ValueError(f"{name} must be from {least} to {most}, not {value}")


@dataclass
class ModuleStep:
    """The one step that a tool's module runs. It begins as the module's options."""

    params: Any
    timeout_s: float
    env: Mapping[str, object]
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Tool(Generic[Params, Result]):
    kind: str
    """Plans on nodes and stored evidence name it, so it never changes."""
    run: Callable[[StepContext, Params], Result]
    """May raise Unreadable, which makes the outcome `unknown`. The runner adds every command's output as `raw`."""
    program: Callable[[Params], str] | None = None
    """The name or path of the program, so that a missing one is known before any load."""

    options: Mapping[str, Option] = field(default_factory=dict)
    """The module's own options, which become the step's parameters."""
    option_rules: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)
    """Such as `mutually_exclusive`, in Ansible's terms."""
    timeout_s: float = 14400
    """The default of the module's option."""
    prepare: Callable[[ModuleStep], object] | None = None
    """Checks the module's step, and may change it. Raises ValueError."""
    headline: Callable[[Result], Mapping[str, object]] | None = None
    """More keys for the result, worked out once its outcome is final. The tool may not have run at all."""

    short_form: Callable[[Params, Sequence[Params]], Params] | None = None
    """The trial for a step, given all the plan's steps of this tool. Steps with equal short forms share one trial."""
    slow_trial: bool = False
    """Its trial goes last, so that it cannot use up the time of the others."""
    salvage: Callable[[str], Result | None] | None = None
    """Finds the failures in the output that a lost step left behind."""
    log_folder: str = ""
    """Within the step's folder: logs that the tool's maker asks for. They are fetched unless the step passes."""
    load: Callable[[Params], Mapping[str, object]] | None = None
    """The parameters that bear on the load, in one spelling. By default all of them, as they are."""
    replay_params: Callable[[Params, Result], Params] | None = None
    """Lets a stored result be parsed again: the parameters with which `run` reads only what is on record."""


def unchanged(params: Params, _other: object) -> Params:
    """For `short_form` and `replay_params`."""
    return params
