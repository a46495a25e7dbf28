"""Reads what the benchmark program prints: one JSON object a line, among whatever the GPU runtime says."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from .records import (
    Lines,
)

MARK = '{"finance": '
MAX_LINE_CHARACTERS = 900
RULES = ("exact", "formula", "same_numbers", "standard_errors")


def _between(value: object, least: float, most: float) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and least <= value <= most


def _number(value: object) -> bool:
    return _between(value, -sys.float_info.max, sys.float_info.max)


def _number_or_null(value: object) -> bool:
    return value is None or _number(value)


def _distance(value: object) -> bool:
    """Null means one that is not finite."""
    return value is None or _between(value, 0, sys.float_info.max)


def _seconds(value: object) -> bool:
    return _between(value, 1e-9, 1e9)


def _whole(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 53


def _count(value: object) -> bool:
    return _whole(value) and value != 0


def _text(value: object) -> bool:
    return isinstance(value, str)


def _flag(value: object) -> bool:
    return isinstance(value, bool)


def _digest(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{64}", value))


_DIFFERENCE = {"size": _whole, "index": _whole, "observed": _number_or_null, "expected": _number_or_null}
FIELDS: dict[str, dict[str, Callable[[object], bool]]] = {
    "device": {
        "backend": _text,
        "workload": _text,
        "address": _text,
        "name": _text,
        "width": _count,
        "numa_bound": _flag,
    },
    "check": {"name": _text, "rule": RULES.__contains__, "compared": _count, "worst_error": _distance, **_DIFFERENCE},
    "output": {"size": _count, "digest": _digest},
    "changed": {"call": _count, **_DIFFERENCE},
    "launch": {
        "size": _count,
        "cold_s": _seconds,
        "warm_calls": _count,
        "mean_s": _seconds,
        "min_s": _seconds,
        "max_s": _seconds,
        "ci_pct": _distance,
        "converged": _flag,
        "host_cpu_s": _number,
        "energy_j": _distance,
        "energy_source": _text,
        "first_digest": _digest,
        "last_digest": _digest,
    },
    "end": {},
}


@dataclass
class Output:
    lines: Lines = field(default_factory=lambda: Lines(device=[], check=[], output=[], changed=[], launch=[]))
    """Every line that was understood, by kind."""
    problem: str = ""
    """Why this is not the whole output of one run. Empty when it is."""


def parse_output(text: str) -> Output:
    understood, problem = [], ""
    for line in text.splitlines():
        if MARK not in line:
            continue
        try:
            # A warning of the runtime may have left its line unfinished.
            values = json.loads(line[line.index(MARK) :][:MAX_LINE_CHARACTERS])
            kind = values["finance"]
            if not all(valid(values[name]) for name, valid in FIELDS[kind].items()):
                raise ValueError
        except (ValueError, KeyError, TypeError, RecursionError):
            problem = problem or f"printed a line that is not understood: {line[:120]}"
            continue
        understood.append((kind, {name: values[name] for name in FIELDS[kind]}))
    return Output(_by_kind(understood), problem or _framing_problem([kind for kind, _values in understood]))


def _by_kind(understood: Sequence[tuple[str, object]]) -> Lines:
    return cast(Lines, {kind: [values for its_kind, values in understood if its_kind == kind] for kind in FIELDS})


def _framing_problem(kinds: list[str]) -> str:
    framed = kinds[:1] == ["device"] and kinds[-1] == "end" and kinds.count("device") == kinds.count("end") == 1
    return "" if framed else "did not print one whole run"
