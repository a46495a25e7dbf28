"""Text from nodes and users, made safe and short for people to read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

SIMULATED = "SIMULATED: not evidence of any hardware"
REPLAY = "REPLAY of a capture: not evidence of any hardware"
# Control characters, direction overrides, and what XML or UTF-8 cannot hold.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str, keep_lines: bool = False) -> str:
    if text.isprintable():
        return text

    def escaped(match: re.Match[str]) -> str:
        return "\n" if keep_lines and match[0] == "\n" else match[0].encode("unicode_escape").decode()

    return _UNSAFE.sub(escaped, text)


def natural_order(name: str) -> list[tuple[str, int]]:
    """node2 before node10."""
    return [(letters, int(digits or 0)) for letters, digits in re.findall(r"([^0-9]*)([0-9]{0,18})", name)]


def host_list(hosts: Iterable[str], most: int = 8) -> str:
    names = sorted(map(plain, hosts), key=natural_order)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def figure(value: float) -> str:
    """Five significant digits, and no exponent for everyday sizes."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def not_real(entry: Mapping[str, object]) -> str:
    """The label of a fleet or node whose results are not of hardware. Empty for one whose results are."""
    return REPLAY if entry.get("replay") else SIMULATED if entry["simulated"] else ""
