"""Finds a site's patterns and figures in what its command printed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TypedDict

from ...model import values

SEPARATORS = (",", "'", "_", " ")
_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_INSIDE_A_NUMBER = re.compile(r"(?<=[0-9][.,])[0-9]|(?<=[0-9])[.,]?[0-9]|(?<=[^\w]-)[0-9]|(?<=[0-9])[eE][-+]?[0-9]")
_MORE_DIGITS = re.compile(r"[.,'_:]?[0-9]")
MEND = "Read the output in the evidence. A corrected figure is judged by the report playbook, with no new run."


class Figure(TypedDict, total=False):
    after: str
    """A pattern for what stands before the number. We read the number, so that no pattern can cut or skip one."""
    unit: str
    thousands: str
    times: int
    take: str
    at_least: float
    at_most: float


def pattern(value: object) -> str:
    if re.search(values.pattern(value), "", re.MULTILINE):
        raise values.BadInput(f"{values.text(value)[:80]!r} also matches where nothing was printed")
    return values.text(value)


def separator(value: object) -> str:
    if value not in SEPARATORS:
        raise values.BadInput(f"expected one of {', '.join(map(repr, SEPARATORS))}")
    return SEPARATORS[SEPARATORS.index(value)]


def cleaned(printed: str) -> str:
    return _COLOURS.sub("", printed).replace("\N{MINUS SIGN}", "-")


def _line_at(text: str, position: int) -> str:
    before, after = text[max(position - 120, 0) : position], text[position : position + 120]
    return (before.rpartition("\n")[2] + after.partition("\n")[0]).strip()


def line_matching(wanted: str, text: str) -> str:
    """Empty if there is none. A match of no text, or of blanks, is none."""
    matches = (found for found in re.finditer(wanted, text, re.MULTILINE) if found[0].strip())
    return next((_line_at(text, found.end() - len(found[0].lstrip())) for found in matches), "")


def numbers(figure: Figure, text: str) -> Iterator[float | str]:
    """One for each match, NaN and infinity included. Where no clear number follows, what is wrong with it."""
    mark, unit = figure.get("thousands", ""), figure.get("unit", "")
    whole = rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+|[0-9]+" if mark else "[0-9]+"
    decimal = rf"(?:(?:{whole})(?:\.[0-9]+)?|\.[0-9]+)(?:e[-+]?[0-9]+)?"
    number = re.compile(rf"[ \t:=]*([-+]?(?:{decimal}|(?:nan|inf(?:inity)?)\b))", re.IGNORECASE)
    # A letter may scale the number, as in 12.3k.
    ending = re.compile(rf"[ \t]*{re.escape(unit)}(?![A-Za-z])" if unit else r"(?![^\W_])")
    for label in re.finditer(figure["after"], text, re.MULTILINE):
        found = None if _INSIDE_A_NUMBER.match(text, label.end()) else number.match(text, label.end())
        if not found:
            problem = "no whole number follows `after`"
        elif not unit.startswith(",") and _MORE_DIGITS.match(text, found.end()):
            problem = "the number has a separator that `thousands` does not name"
        elif not ending.match(text, found.end()):
            problem = f"the unit is not {unit}" if unit else "the number has a unit, which `unit` must name"
        else:
            yield float(found[1].replace(mark, ""))
            continue
        yield f"{problem}, in: {_line_at(text, label.end())}"
