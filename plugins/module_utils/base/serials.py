"""Tells a serial number from what firmware prints in its place."""

from __future__ import annotations

import functools
import re

from .version_text import is_placeholder

_FILLER = re.compile(r"(?:0x)?(.)\1*|0?1234567(?:890?)?|.*(?:serial|sernum|\btbd\b|\bno dimm).*|na|", re.IGNORECASE)


@functools.lru_cache(maxsize=4096)
def is_serial(value: str) -> bool:
    return not is_placeholder(value) and not _FILLER.fullmatch(value)


def serial_or_none(text: str | None) -> str | None:
    return text if text and is_serial(text) else None
