"""Steps, readings and nodes mostly repeat each other. What is equal is held once, so evidence is read-only."""

from __future__ import annotations

from sys import intern

from ...module_utils.base.machine import Facts

DEPTH = 4


def sharing(data: Facts, earlier: Facts, depth: int = DEPTH) -> Facts:
    """The same data, made of `earlier`'s objects wherever those are equal."""
    return {intern(key): _shared(value, earlier.get(key), depth) for key, value in data.items()}


def _shared(value: object, before: object, depth: int) -> object:
    if value == before:
        return before if type(value) is type(before) else value
    if depth and isinstance(value, dict) and isinstance(before, dict):
        return sharing(value, before, depth - 1)
    if depth and isinstance(value, list) and isinstance(before, list) and len(value) == len(before):
        return [_shared(item, other, depth - 1) for item, other in zip(value, before)]
    return value
