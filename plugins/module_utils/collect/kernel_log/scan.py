"""Scans a kernel log of any size in one pass, keeping a bounded sample of every kind of complaint."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from ...base.facts import LogEntry
from ...base.machine import decode
from ...base.secrets import without_secrets_in_log
from .events import LINES_PER_CATEGORY, Events, Line
from .patterns import CORRECTED, TRIGGERS

MAX_LINE_BYTES = 2048
LOOK_BACK_BYTES = 16 << 10
TAIL_BYTES = 64 << 10

_TRIGGERS = [trigger.encode() for trigger in TRIGGERS]
_PREFIX = re.compile(
    r"(?:<(?P<priority>\d{1,3})>)?"
    r"(?:\[ *(?P<seconds>\d+\.\d+)\] ?|\[\w{3} \w{3} [ \d:]+\] |\w{3} [ \d]\d [\d:]{8} )?"
    r"(?:\[ *[TC]\d+\] )?"
    # The journal says "unknown" of a line that was written to /dev/kmsg.
    r"(?:(?:(?:\S+ )?kernel|[\w.-]+ unknown): (?:\[ *\d+\.\d+\] )?)?\s*"
)
_ORDERLY_RESET = re.compile(r"mode1 reset$|reset succeeded, trying to resume$|vram is lost due to gpu reset!$", re.I)
_STAMPED_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?(?:<\d{1,3}>)?\[ *(\d+\.\d+)\]", re.MULTILINE)


class LogScan:
    """Feed it bytes, cut anywhere. A scan that goes on from another takes over its events and unfinished reports.

    Only what follows the other's last line is added then, if that line is still there.
    """

    def __init__(self, previous: LogScan | None = None, priority: int | None = None) -> None:
        self.after: bytes = previous.last_line if previous else b""
        self.priority = priority  # Of lines that do not state their own.
        self.continuous = False
        self.first_seconds: float | None = None
        self.last_line: bytes = b""
        self.cursor = ""
        self._pending = b""
        self._seconds = 0.0
        self._taken_over: tuple[Events, bytes] = (previous.events, previous.tail) if previous else (Events(), b"")
        self._start_over()

    def _start_over(self) -> None:
        self.events, self.tail = copy.deepcopy(self._taken_over)

    @property
    def entries(self) -> dict[str, LogEntry]:
        return self.events.entries

    @property
    def last_seconds(self) -> float:
        return float(stamp[1]) if (stamp := _STAMPED_LINE.match(self.last_line)) else 0

    def forget(self) -> None:
        """Only what comes after this scan is of interest."""
        self.events, self.tail = self.events.from_here(), b""

    def feed(self, data: bytes) -> None:
        whole, newline, rest = (self._pending + data).rpartition(b"\n")
        self._pending = rest[: 1 << 20]
        if newline:
            self._scan(b"\n" + without_secrets_in_log(whole) + b"\n")

    def finish(self) -> None:
        self.feed(b"\n")

    def _scan(self, block: bytes) -> None:
        if self.first_seconds is None and (stamp := _STAMPED_LINE.search(block)):
            self.first_seconds = float(stamp[1])
        self._note_end(block)
        if self.after and not self.continuous and (at := block.find(b"\n" + self.after + b"\n")) >= 0:
            self.continuous = True
            self._start_over()
            block = block[at + len(self.after) + 1 :]
        before = self.tail
        if block.strip():
            self.tail = (self.tail + block[1:])[-TAIL_BYTES:]
        lowered = block.lower()
        starts = set()
        for trigger in _TRIGGERS:
            at = lowered.find(trigger)
            while at >= 0:
                starts.add(lowered.rfind(b"\n", 0, at) + 1)
                at = lowered.find(trigger, lowered.find(b"\n", at))
        for start in sorted(starts):
            line = block[start : block.find(b"\n", start)]
            earlier = partial(self._lines_before, before, block, start)
            # The kernel writes no line this long, so one that is must be several run together.
            for offset in range(0, len(line), MAX_LINE_BYTES // 2) if len(line) > MAX_LINE_BYTES else (0,):
                parsed = self._parsed(line[offset : offset + MAX_LINE_BYTES])
                self._seconds = parsed.seconds
                self.events.add(parsed, earlier)

    def _note_end(self, block: bytes) -> None:
        for line in reversed(block.rsplit(b"\n", 6)[1:]):
            if line.startswith(b"-- cursor: "):
                self.cursor = decode(line[len(b"-- cursor: ") :]).strip()
            elif line.strip() and not line.startswith(b"-- "):
                self.last_line = line
                return

    def _parsed(self, raw: bytes) -> Line:
        text = decode(raw).strip()
        if not (prefix := _PREFIX.match(text)):
            return Line(text, text, self.priority, self._seconds)
        priority = int(prefix["priority"]) % 8 if prefix["priority"] else self.priority
        return Line(text, text[prefix.end() :], priority, float(prefix["seconds"] or self._seconds))

    def _lines_before(self, before: bytes, block: bytes, start: int) -> Iterator[Line]:
        recent = (before[-LOOK_BACK_BYTES:] + block[max(start - LOOK_BACK_BYTES, 1) : start])[-LOOK_BACK_BYTES:]
        for raw in reversed(recent.split(b"\n")):
            if not raw.startswith(b"-- ") and (line := self._parsed(raw[:MAX_LINE_BYTES])).message:
                yield line


def by_key(entries: Iterable[LogEntry]) -> dict[str, LogEntry]:
    """Stored entries, ready for `merge_entries`."""
    return {f"{it['message']}\n{it['category']} {it['address']} {it['driver']}": it for it in entries}


def without_reset_at_load(entries: list[LogEntry]) -> list[LogEntry]:
    """A reloaded driver announces a reset of its own. A recovery from a fault logs its beginning."""
    resets = [entry["message"] for entry in entries if entry["category"] == "gpu_reset"]
    announced = any(entry["category"] == "reset_at_load" for entry in entries)
    if announced and all(_ORDERLY_RESET.search(message) for message in resets):
        return [entry for entry in entries if entry["category"] != "gpu_reset"]
    return entries


def _corrected(entries: dict[str, LogEntry]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for entry in entries.values():
        if entry["severity"] == CORRECTED:
            counts[entry["address"]] += entry["count"]
    return counts


def merge_entries(scans: Iterable[dict[str, LogEntry]], same_period: bool) -> dict[str, LogEntry]:
    """Join scans. Two sources of one period show the same events, so their counts are not added."""
    sources = [(entries, _corrected(entries)) for entries in scans]
    merged: dict[str, LogEntry] = {}
    kept: Counter[str] = Counter()
    for entries, _counts in sources:
        for key, entry in entries.items():
            # A source that begins later names the same errors after other lines, so the fullest alone is counted.
            counted = same_period and entry["severity"] == CORRECTED
            if counted and max(sources, key=lambda source: source[1][entry["address"]])[0] is not entries:
                continue
            if key not in merged and entry["message"] and kept[entry["category"]] >= 2 * LINES_PER_CATEGORY:
                key, entry = f"\n{entry['category']}  {entry['driver']}", {**entry, "message": "", "address": ""}
            if key in merged:
                counts = merged[key]["count"], entry["count"]
                merged[key]["count"] = max(counts) if same_period else sum(counts)
            else:
                merged[key] = entry.copy()
                kept[entry["category"]] += 1
    return merged
