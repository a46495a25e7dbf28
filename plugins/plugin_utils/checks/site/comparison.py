"""The comparisons that a site check can ask for. What cannot be compared is missing evidence, never a pass."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Union

from ...model import values
from ...model.values import BadInput, Converter
from ..evidence import NoEvidence, version_key

Scalar = Union[str, float, bool]
Wanted = Union[Scalar, list[Scalar]]


def shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    return value[:200] if isinstance(value, str) else json.dumps(value)


def _scalar(value: object) -> Scalar:
    if isinstance(value, bool):
        return bool(value)
    return _signed(value) if isinstance(value, (int, float)) else values.text(value)


def _signed(value: object) -> float:
    typed = values.text(value)
    magnitude = values.number(typed.removeprefix("-"))
    number = -magnitude if typed.startswith("-") else magnitude
    return float(number) if isinstance(value, float) else number  # 7.0 may have been typed for the text "7.0".


def _choices(value: object) -> list[Scalar]:
    if not (choices := values.list_of(_scalar, commas=True)(value)):
        raise BadInput("expected at least one value")
    return list(choices)


def _cannot(found: Scalar, wanted: Scalar, remedy: str) -> NoEvidence:
    return NoEvidence(f"{json.dumps(found)[:200]} cannot be compared with {json.dumps(wanted)}", remedy)


def _same(found: Scalar, wanted: Scalar) -> bool:
    try:
        if isinstance(found, bool):
            return found == values.flag(wanted)
        if not isinstance(found, str):
            return found == _signed(wanted)
    except BadInput:
        raise _cannot(found, wanted, "Give the check a value of the same type as the fact.") from None
    # YAML reads 7.10, 0017 and off as 7.1, 15 and false, so only plain whole numbers can stand for text.
    if isinstance(wanted, str) or (type(wanted) is int and re.fullmatch(r"0|[1-9][0-9]*", found)):
        return found.casefold().split() == str(wanted).casefold().split()  # Any kind of space is a space.
    raise _cannot(found, wanted, "Put the check's value in quotes, exactly as the node gives it.")


def _number(found: Scalar, wanted: float) -> float:
    if isinstance(found, str) and re.fullmatch(r"-?[0-9]{1,30}", found):
        return int(found)
    if isinstance(found, (bool, str)) or not math.isfinite(found):
        raise _cannot(found, wanted, "Use min_version for a version, or to_number() in the query.")
    return float(found)


def _version(found: Scalar, wanted: str) -> tuple[int, ...]:
    # 1.4a and 1.4b, or hexadecimal parts, have no order that the digits alone could give.
    match = re.fullmatch(r"v?([0-9]+(?:\.[0-9]+)*(?:-[0-9]+)?)(?:[-+][\w.+-]*)?", str(found))
    if not match or isinstance(found, (bool, float)):
        raise _cannot(found, wanted, "Use one_of or matches for a version that is not made of numbers.")
    return version_key(match[1])


@dataclass(frozen=True)
class Comparison:
    convert: Converter
    holds: Callable[[Scalar, Any], bool]
    """Takes what was found, then what is wanted."""
    words: str


COMPARISONS = {
    "equals": Comparison(_scalar, _same, ""),
    "not_equals": Comparison(_scalar, lambda found, wanted: not _same(found, wanted), "anything but"),
    "one_of": Comparison(_choices, lambda found, wanted: any(_same(found, one) for one in wanted), "one of"),
    "at_least": Comparison(_signed, lambda found, wanted: _number(found, wanted) >= wanted, "at least"),
    "at_most": Comparison(_signed, lambda found, wanted: _number(found, wanted) <= wanted, "at most"),
    "min_version": Comparison(
        values.version, lambda found, wanted: _version(found, wanted) >= version_key(wanted), "at least version"
    ),
    "matches": Comparison(
        values.pattern,
        lambda found, wanted: bool(re.search(wanted, found if isinstance(found, str) else shown(found))),
        "a match for",
    ),
}
