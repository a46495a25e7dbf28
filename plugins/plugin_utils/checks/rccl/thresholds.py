"""Least bus bandwidth by node count, collective and message size."""

from __future__ import annotations

import functools
import re
from pathlib import Path

import yaml

from ....module_utils.tools.rccl.bandwidth import Thresholds, node_span
from ....module_utils.tools.rccl.request import COLLECTIVES, parse_size
from ...model.values import BadInput, known_name, mapping_of, positive, text


def size(value: object) -> int:
    try:
        return parse_size(text(value))
    except ValueError as error:
        raise BadInput(str(error)) from None


def collective(value: object) -> str:
    return known_name(text(value).lower().removesuffix("_perf"), COLLECTIVES, "collective")


def _node_counts(value: object) -> str:
    typed = text(value).lower().replace(" ", "")
    if not re.fullmatch(r"any|[0-9]{1,6}(-[0-9]{0,6})?", typed) or node_span(typed)[0] > node_span(typed)[1]:
        raise BadInput(f"expected a node count such as 2, 3-16, 17- or any, got {typed[:80]!r}")
    return typed


by_size = mapping_of(positive, keys=lambda key: str(size(key)))
_table = mapping_of(mapping_of(by_size, keys=collective), keys=_node_counts)


@functools.cache
def named_sets() -> dict[str, Thresholds]:
    sets = yaml.safe_load(Path(__file__).with_name("threshold_sets.yml").read_text(encoding="utf-8"))
    return {name: _table(table) for name, table in sets.items()}


def thresholds(value: object) -> Thresholds:
    """The name of a shipped set, or a table of the same shape."""
    if isinstance(value, str):
        return named_sets()[known_name(value, named_sets(), "threshold set")]
    table: Thresholds = _table(value)
    return table
