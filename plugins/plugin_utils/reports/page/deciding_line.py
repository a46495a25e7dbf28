"""Finds, among the outputs of one piece of evidence, the one that decided a finding, and in it the line."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...model.checks import Finding
from ...model.clues import FACTS, Clue, key

MOST_MARKS = 8
SHORTEST_QUOTE = 20
MOST_QUOTABLE_CHARACTERS = 4 << 20
USUAL_OUTPUTS = {
    "os.supported": "/etc/os-release",
    "rocm.version": "/.info/version",
    "memory.total": "/proc/meminfo",
    "kernel.cmdline": "/proc/cmdline",
    "gpu.count": "lspci",
    "gpu.idle": "amd-smi monitor",
    "gpu.vram": "amd-smi static",
    "gpu.power_cap": "amd-smi static",
    "host.power": "ipmitool sdr",
    "host.event_log": "ipmitool sel elist",
    "nic.verbs": "ibv_devinfo",
    "nic.routing": "route show",
    "fabric.cabling": "lldpcli",
}
"""For checks that rest on one output, and give no clue."""


@dataclass(eq=False)
class Output:
    heading: str
    text: str
    exit_code: int | None = 0
    is_command: bool = False

    @functools.cached_property
    def lines(self) -> list[str]:
        """JSON that is stored on one line is spread over many."""
        text = self.text.rstrip()
        if text.startswith(("{", "[")) and "\n" not in text:
            with contextlib.suppress(ValueError, RecursionError):
                text = json.dumps(json.loads(text), indent=2)
        return text.split("\n")


class Place(NamedTuple):
    output: Output
    lines: tuple[int, ...] = ()
    """Counted from 0. Empty where no line can be told."""
    start: int | None = None
    """Then the line to scroll to: the first that names the finding's subject."""

    @property
    def centres(self) -> tuple[int, ...]:
        return self.lines if self.start is None else (self.start,)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _block(lines: Sequence[str], at: int, outer: range) -> range:
    """The lines under this one. For a line that has none, such as `"gpu": 3,`, the lines beside it."""
    first, depth = at, _depth(lines[at])
    if at + 1 < outer.stop and _depth(lines[at + 1]) > depth:
        depth += 1
    else:
        while first > outer.start and _depth(lines[first - 1]) >= depth > 0:
            first -= 1
    beyond = (number for number in range(at + 1, outer.stop) if _depth(lines[number]) < max(depth, 1))
    return range(first, next(beyond, outer.stop))


def _marks(lines: Sequence[str], patterns: Sequence[str], span: range) -> tuple[int, ...]:
    """The matches of the last pattern, in the first block that has any."""
    pattern = re.compile(patterns[0])
    matches = [at for at in span if pattern.search(lines[at])]
    if len(patterns) == 1:
        return tuple(matches[:MOST_MARKS])
    return next(filter(None, (_marks(lines, patterns[1:], _block(lines, at, span)) for at in matches)), ())


def _named_by(clue: Clue, outputs: Sequence[Output]) -> list[Output]:
    of_its_kind = (it for it in outputs if (it.heading == FACTS) == (FACTS in clue.output))
    return [it for it in of_its_kind if all(word in it.heading for word in clue.output)]


def _marked_by(clue: Clue, outputs: Sequence[Output]) -> list[Place]:
    places = (Place(it, _marks(it.lines, (*clue.within, clue.line), range(len(it.lines)))) for it in outputs)
    return [place for place in places if place.lines]


def _quoted_in(observed: str, outputs: Sequence[Output]) -> list[Place]:
    """Many findings repeat a whole line of their tool."""
    if sum(len(it.text) for it in outputs) > MOST_QUOTABLE_CHARACTERS:
        return []
    return [
        Place(output, (at,))
        for output in outputs
        if output.heading != FACTS and not output.text.startswith(("{", "[{"))
        for at, line in enumerate(map(str.strip, output.text.split("\n")))
        if len(line) >= SHORTEST_QUOTE and line in observed
    ]


def _candidates(check_id: str, finding: Finding, outputs: Sequence[Output], ran: bool) -> Iterator[list[Place]]:
    """The surest first."""
    for clue in (clue for clue in finding.clues if clue.line):
        yield _marked_by(clue, _named_by(clue, outputs))
    yield _quoted_in(finding.observed, outputs)
    for clue in (clue for clue in finding.clues if clue.output):
        yield list(map(Place, _named_by(clue, outputs)))
    commands = [it for it in outputs if it.is_command]
    yield [Place(it) for it in commands if " ".join(it.heading.split(maxsplit=2)[:2]) in finding.observed]
    if check_id in USUAL_OUTPUTS:
        yield list(map(Place, _named_by(Clue((USUAL_OUTPUTS[check_id],)), outputs)))
    if ran:
        yield [Place(it) for it in commands if it.exit_code != 0][:1]
        yield list(map(Place, commands))
    yield [Place(it) for it in outputs if it.heading == FACTS]


def deciding_place(check_id: str, finding: Finding, outputs: Sequence[Output], ran: bool = False) -> Place | None:
    """`ran` says that the outputs are those of the check's own load. Whatever fits in two places is not used."""
    place = next((places[0] for places in _candidates(check_id, finding, outputs, ran) if len(places) == 1), None)
    if not place or place.lines or not finding.subject:
        return place
    # Its own entry comes before any mention of it.
    words = (key(finding.subject), re.escape(finding.subject))
    starts = (at for word in words for at, line in enumerate(place.output.lines) if re.search(word, line))
    return place._replace(start=next(starts, None))
