"""Converters for what people type into inventories and profiles. Each returns a clean value or raises BadInput."""

from __future__ import annotations

import contextlib
import datetime
import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
Given = TypeVar("Given")
Converter = Callable[[object], object]
MAX_ITEMS = 10_000
_DATE_SPELLINGS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_SPAN = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PLAIN_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ")
"""Text that was pasted from an order or a web page has no-break spaces."""


class BadInput(Exception):
    """A mistake in the user's settings. The message names the place, the value and the fix."""


def within(place: str, convert: Callable[[Given], T], value: Given) -> T:
    try:
        return convert(value)
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def _shown(value: object) -> str:
    return "a mapping" if isinstance(value, Mapping) else "a list" if isinstance(value, list) else repr(value)[:80]


def known_name(name: object, valid: Iterable[str], what: str) -> str:
    """The valid spelling of `name`, whatever its letter case; otherwise a refusal with the nearest one."""
    spellings = {candidate.lower(): candidate for candidate in valid}
    typed = str(name).strip().lower()
    if typed in spellings:
        return spellings[typed]
    nearest = difflib.get_close_matches(typed[:100], spellings, n=1, cutoff=0.3)
    hint = f" Did you mean '{spellings[nearest[0]]}'?" if nearest else ""
    choices = f" Valid: {', '.join(spellings.values()) or 'none'}." if len(spellings) <= 16 else ""
    raise BadInput(f"unknown {what} '{str(name)[:100]}'.{hint}{choices}")


def text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, float)) or not str(value).strip():
        raise BadInput(f"expected text, got {_shown(value)}")
    return "".join(str(value).strip()).translate(_PLAIN_SPACES)  # join() sheds Ansible's string subclasses.


def number(value: object) -> float:
    try:
        converted = float(text(value))
    except (BadInput, ValueError):
        converted = math.nan
    if not math.isfinite(converted) or converted < 0:
        raise BadInput(f"expected a number of 0 or more, such as 304 or 32.9, got {_shown(value)}")
    return int(converted) if converted.is_integer() else converted


def positive(value: object) -> float:
    if not number(value):
        raise BadInput("expected a number above 0")
    return number(value)


def count(value: object) -> int:
    converted = positive(value)
    if not isinstance(converted, int):
        raise BadInput(f"expected a whole number, got {_shown(value)}")
    return converted


def duration(value: object) -> float:
    """In seconds."""
    typed = re.sub(r"^[0-9.]+$", r"\g<0>s", text(value).lower())
    seconds = sum(float(amount) * _SECONDS[unit[0]] for amount, unit in re.findall(_SPAN, typed))
    if not seconds or not re.fullmatch(f"(?:{_SPAN})+", typed):
        raise BadInput(f"expected a duration such as 7200, 90m or 2h, got {_shown(value)}")
    return number(seconds)


def flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise BadInput(f"expected true or false, got {_shown(value)}")
    return word in ("true", "yes", "on", "1")


def version(value: object) -> str:
    if isinstance(value, float):
        raise BadInput(f"put the version {value} in quotes: as a number, 7.10 cannot be told from 7.1")
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)*", text(value)):
        raise BadInput(f"expected a version such as 7.0.1, got {_shown(value)}")
    return text(value)


def date(value: object) -> str:
    """In any usual spelling that can be read in one way only."""
    typed = value.isoformat()[:10] if isinstance(value, datetime.date) else text(value)
    words, readings = " ".join(re.split(r"[-/., ]+", typed)), set()
    for spelling in _DATE_SPELLINGS:
        with contextlib.suppress(ValueError):
            readings.add(datetime.datetime.strptime(words, spelling).date().isoformat())
    with contextlib.suppress(ValueError):
        readings.add(datetime.date.fromisoformat(typed).isoformat())
    if len(readings) != 1:
        doubt = f", which may be {' or '.join(sorted(readings))}" if readings else ""
        raise BadInput(f"expected a date as YYYY-MM-DD, got {_shown(value)}{doubt}")
    return readings.pop()


def pattern(value: object) -> str:
    try:
        re.compile(text(value))
    except re.error as error:
        raise BadInput(f"{_shown(value)} is not a regular expression: {error}") from None
    return text(value)


def one_of(*choices: str, what: str = "value") -> Callable[[object], str]:
    return lambda value: known_name(text(value), choices, what)


def optional(convert: Callable[[object], T]) -> Callable[[object], T | None]:
    return lambda value: None if value is None or value == "" else convert(value)


def list_of(convert: Callable[[object], T], commas: bool = False) -> Callable[[object], list[T]]:
    """A list. A lone value is a list of one; with `commas`, text is split at them."""

    def converted(value: object) -> list[T]:
        if commas and isinstance(value, str):
            value = [part for part in value.split(",") if part.strip()]
        items = [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]
        if len(items) > MAX_ITEMS:
            raise BadInput(f"more than {MAX_ITEMS} entries")
        return [within(f"entry {position}", convert, item) for position, item in enumerate(items, 1)]

    return converted


def mapping(value: object) -> dict[Any, object]:
    if value is not None and not isinstance(value, Mapping):
        raise BadInput(f"expected a mapping of names to values, got {_shown(value)}")
    if len(value or {}) > MAX_ITEMS:
        raise BadInput(f"more than {MAX_ITEMS} entries")
    return dict(value or {})


def mapping_of(
    convert: Callable[[object], T], keys: Callable[[object], str] = text
) -> Callable[[object], dict[str, T]]:
    return lambda value: {keys(key): within(str(key), convert, item) for key, item in mapping(value).items()}


def fields(
    converters: Mapping[str, Converter], required: Iterable[str] = (), what: str = "key"
) -> Callable[[object], dict[str, Any]]:
    """A mapping with known keys."""

    def converted(value: object) -> dict[str, object]:
        result: dict[str, object] = {}
        for key, item in mapping(value).items():
            name = known_name(key, converters, what)
            if name in result:
                raise BadInput(f"{what} '{name}' is given twice")
            result[name] = within(name, converters[name], item)
        if missing := [name for name in required if name not in result]:
            raise BadInput(f"missing {what}: {', '.join(missing)}")
        return result

    return converted


def quoted(value: object) -> str:
    """Text that YAML would have changed if it had been read as a number, such as 00159017 or 1.10."""
    if isinstance(value, (int, float)):
        raise BadInput(f"put {value} in quotes, exactly as the tool prints it")
    return text(value)
