"""Reads what the benchmark program prints: one JSON object a line, among whatever the GPU runtime says."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...base.machine import Facts

MARK = '{"finance": '
MAX_LINE_CHARACTERS = 900
RULES = ("exact", "formula", "same_numbers", "standard_errors")


def _number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= 1.7976931348623157e308


def _number_or_null(value: Any) -> bool:
    return value is None or _number(value)


def _distance(value: Any) -> bool:
    """Null stands for one that is not finite."""
    return value is None or (_number(value) and value >= 0)


def _seconds(value: Any) -> bool:
    return _number(value) and 1e-9 <= value <= 1e9


def _whole(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 53


def _count(value: Any) -> bool:
    return _whole(value) and value > 0


def _text(value: Any) -> bool:
    return isinstance(value, str)


def _flag(value: Any) -> bool:
    return isinstance(value, bool)


def _digest(value: Any) -> bool:
    return _text(value) and bool(re.fullmatch("[0-9a-f]{64}", value))


_DIFFERENCE = {"size": _whole, "index": _whole, "observed": _number_or_null, "expected": _number_or_null}
FIELDS: dict[str, dict[str, Callable[[Any], bool]]] = {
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
    lines: dict[str, list[Facts]] = field(default_factory=lambda: {kind: [] for kind in FIELDS})
    """Every line that was understood, by kind."""
    problem: str = ""
    """Why this is not the whole output of one run. Empty when it is."""


def parse_output(text: str) -> Output:
    output, kinds = Output(), []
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
            output.problem = output.problem or f"printed a line that is not understood: {line[:120]}"
            continue
        kinds.append(kind)
        output.lines[kind].append({name: values[name] for name in FIELDS[kind]})
    framed = kinds[:1] == ["device"] and kinds[-1] == "end" and kinds.count("device") == kinds.count("end") == 1
    output.problem = output.problem or ("" if framed else "did not print one whole run")
    return output
