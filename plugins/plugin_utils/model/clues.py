"""How a check says which line of its evidence decided a finding. Only report.html looks for it."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

FACTS = "The facts, as recorded"
"""The heading of the evidence's own JSON. What was read from sysfs, or sampled under load, is in no other output."""


class Clue(NamedTuple):
    """It counts only if exactly one output fits. Put the figure that was judged in `line`, so that no other matches."""

    output: tuple[str, ...] = ()
    """Words that are all in the output's heading: its command, or its file's name."""
    within: tuple[str, ...] = ()
    """Patterns for the blocks that lead to the line, outermost first. Blocks go by indentation."""
    line: str = ""
    """A pattern. Without one, or without a match, the output opens with no mark."""


Clues = tuple[Clue, ...]
"""The first that finds a line is used."""


def number(value: float) -> str:
    """A pattern for this figure, with any number of zeros after it."""
    whole, _point, fraction = f"{value:f}".rstrip("0").partition(".")
    return rf"(?<![\d.]){whole}" + (rf"\.{fraction}0*" if fraction else r"(?:\.0*)?") + r"(?![\d.])"


def key(name: str) -> str:
    return re.escape(json.dumps(name)) + ": "


def in_facts(*keys: str, line: str, item: tuple[str, str] | None = None) -> Clue:
    """`item` chooses from a list, by a key and its value."""
    chosen = [key(item[0]) + re.escape(json.dumps(item[1]))] if item else []
    return Clue((FACTS,), (*map(key, keys), *chosen), line)


def in_amd_smi(subcommand: str, index: int | None, *keys: str, line: str) -> Clue:
    return Clue((f"amd-smi {subcommand}",), (rf'"gpu(?:_id)?": {index}\b', *map(key, keys)), line)


def quoting(text: str, *output: str) -> Clue:
    return Clue(output, line=re.escape(text.strip()))
