"""Finds the subjects and their named faults."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, NamedTuple

from .node import Node


class SimulatorError(Exception):
    """A request that cannot be met. The message is for the user."""


class Fault(NamedTuple):
    name: str
    description: str
    check: str
    status: str
    """What `check` must report. `pass` marks an oddity that must not count against the node."""
    subject: str
    """The part that the report must name, if any."""
    variables: dict[str, Any]
    """Inventory variables without which the check would not meet the fault: another stage, a short deadline."""
    model: str
    """The GPU model that the fault needs, if any."""
    plant: Callable[[Node], None]


def fault(
    check: str, status: str = "fail", *, subject: str = "", variables: dict[str, Any] | None = None, model: str = ""
) -> Callable[[Callable[[Node], None]], Fault]:
    """Turns a function into a fault, with the function's name and its docstring as the description."""

    def describe(plant: Callable[[Node], None]) -> Fault:
        description = " ".join((plant.__doc__ or "").split())
        return Fault(plant.__name__, description, check, status, subject, variables or {}, model, plant)

    return describe


def subjects() -> list[ModuleType]:
    files = sorted(os.listdir(os.path.join(os.path.dirname(__file__), "subjects")))
    names = [name[:-3] for name in files if name.endswith(".py") and not name.startswith(("_", "."))]
    modules = [importlib.import_module(f".subjects.{name}", __package__) for name in names]
    return sorted(modules, key=lambda module: getattr(module, "ORDER", 50))


def run_hooks(node: Node, hook: str) -> None:
    for subject in subjects():
        if hasattr(subject, hook):
            getattr(subject, hook)(node)


def all_faults() -> dict[str, Fault]:
    found: dict[str, Fault] = {}
    for subject in subjects():
        for value in vars(subject).values():
            if isinstance(value, Fault) and found.setdefault(value.name, value) is not value:
                raise SimulatorError(f"two faults are named {value.name}")
    return found


def require_known(kind: str, name: str, known: Iterable[str]) -> str:
    """The known name, whatever the letter case of `name`."""
    import difflib

    spellings = {each.lower(): each for each in known}
    wanted = name.strip().lower()
    if wanted not in spellings:
        nearest = difflib.get_close_matches(wanted[:100], spellings, 1, cutoff=0)[0]
        raise SimulatorError(f"unknown {kind} {name[:100]!r}; the nearest is {spellings[nearest]!r}")
    return spellings[wanted]


def plant(node: Node, *names: str) -> None:
    faults = all_faults()
    for name in [require_known("fault", name, faults) for name in names]:
        faults[name].plant(node)
