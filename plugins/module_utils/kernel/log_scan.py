"""Scans a kernel log of any size in one pass, keeping a bounded sample of every kind of complaint."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from ..machine import Facts, decode
from .log_patterns import TRIGGERS, classify, from_gpu_driver

MAX_LINE_BYTES = 2048
LINES_PER_DEVICE_AND_CATEGORY = 20
LINES_PER_CATEGORY = 200
TAIL_BYTES = 64 << 10

_TRIGGERS = [trigger.encode() for trigger in TRIGGERS]
_PREFIX = re.compile(
    r"(?:<(?P<priority>\d{1,3})>)?"
    r"(?:\[ *(?P<seconds>\d+\.\d+)\] ?|\[\w{3} \w{3} [ \d:]+\] |\w{3} [ \d]\d [\d:]{8} )?"
    r"(?:(?:\S+ )?kernel: (?:\[ *\d+\.\d+\] )?)?"
)
_ADDRESS = re.compile(r"\b[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b")
_STAMPED_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?(?:<\d{1,3}>)?\[ *(\d+\.\d+)\]", re.MULTILINE)


class LogScan:
    """Feed it bytes, cut anywhere. With `after`, only what follows that line counts, if the line is still there."""

    def __init__(self, after: bytes = b"", priority: int | None = None) -> None:
        self.after = after
        self.priority = priority  # Of lines that do not state their own.
        self.continuous = False
        self.first_seconds: float | None = None
        self.last_line = b""
        self.cursor = ""
        self._pending = b""
        self._start_over()

    def _start_over(self) -> None:
        self.entries: dict[str, Facts] = {}
        self.tail = b""
        self._kept: Counter[tuple[str, str]] = Counter()

    def feed(self, data: bytes) -> None:
        whole, newline, rest = (self._pending + data).rpartition(b"\n")
        self._pending = rest[: 1 << 20]
        if newline:
            self._scan(b"\n" + whole + b"\n")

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
            # The kernel writes no line this long, so one that is must be several run together.
            for offset in range(0, len(line), MAX_LINE_BYTES // 2) if len(line) > MAX_LINE_BYTES else (0,):
                self._examine(decode(line[offset : offset + MAX_LINE_BYTES]).strip())

    def _note_end(self, block: bytes) -> None:
        for line in reversed(block.rsplit(b"\n", 6)[1:]):
            if line.startswith(b"-- cursor: "):
                self.cursor = decode(line[len(b"-- cursor: ") :]).strip()
            elif line.strip() and not line.startswith(b"-- "):
                self.last_line = line
                return

    def _examine(self, line: str) -> None:
        prefix = _PREFIX.match(line)
        message = line[prefix.end() :] if prefix else line
        if message in self.entries:
            self.entries[message]["count"] += 1
            return
        kind = classify(message, int(prefix["priority"]) % 8 if prefix and prefix["priority"] else self.priority)
        if kind is None:
            return
        severity, category = kind
        address = match[0] if (match := _ADDRESS.search(message)) else ""
        driver = from_gpu_driver(message)
        entry = {"severity": severity, "category": category, "address": address, "driver": driver, "count": 0}
        if self._kept[category, "*"] >= LINES_PER_CATEGORY:
            address = entry["address"] = ""
        elif self._kept[category, address] < LINES_PER_DEVICE_AND_CATEGORY:
            self._kept.update([(category, "*"), (category, address)])
            self.entries[message] = {**entry, "count": 1, "message": message, "line": line}
            return
        # No message: what was not kept can match no allow list, so it is never excused.
        overflow = self.entries.setdefault(f"\n{category} {address} {driver}", {**entry, "message": "", "line": line})
        overflow["count"] += 1


def merge_entries(scans: Iterable[dict[str, Facts]], same_period: bool) -> dict[str, Facts]:
    """Join scans. Two sources of one period show the same events, so their counts are not added."""
    merged: dict[str, Facts] = {}
    kept: Counter[str] = Counter()
    for entries in scans:
        for key, entry in entries.items():
            if key not in merged and entry["message"] and kept[entry["category"]] >= 2 * LINES_PER_CATEGORY:
                key, entry = f"\n{entry['category']}  {entry['driver']}", {**entry, "message": "", "address": ""}
            if key in merged:
                counts = merged[key]["count"], entry["count"]
                merged[key]["count"] = max(counts) if same_period else sum(counts)
            else:
                merged[key] = dict(entry)
                kept[entry["category"]] += 1
    return merged
