"""Reads the kernel log from both the journal and the ring buffer: either may have lost what the other still has."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field

from ..machine import Facts, Machine, Unreadable, decode
from .log_patterns import ERROR_PRIORITY
from .log_scan import LogScan, merge_entries

_JOURNAL = ["journalctl", "-k", "-b", "--no-pager", "-o", "short-monotonic"]
SOURCES = {"dmesg": ["dmesg", "-r"], "journal": [*_JOURNAL, "--show-cursor"]}
READ_TIMEOUT_S = 600
# A large server can overflow its ring buffer before the journal starts, so the very first line is not demanded.
BOOT_WINDOW_S = 30


def _read(machine: Machine, source: str, previous: LogScan | None = None) -> LogScan:
    scan = LogScan(after=previous.last_line if previous else b"")
    resume = [f"--cursor={previous.cursor}"] if previous and previous.cursor else []
    completed = machine.run(SOURCES[source] + resume, READ_TIMEOUT_S, consume=scan.feed)
    scan.finish()
    if completed.problem:
        raise Unreadable(completed.problem)
    if not scan.last_line:
        raise Unreadable(f"{SOURCES[source][0]} shows no kernel messages")
    return scan


def _tail(source: str, text: bytes) -> Facts:
    return {"source": f"{shlex.join(SOURCES[source])} (last lines)", "text": decode(text)}


def _reaches_boot(scan: LogScan | None) -> bool:
    return scan is not None and scan.first_seconds is not None and scan.first_seconds <= BOOT_WINDOW_S


def _journal_errors(machine: Machine) -> tuple[dict[str, Facts], str]:
    """The entries at error level, which the journal's text does not mark, and the reason if they are not whole."""
    scan = LogScan(priority=ERROR_PRIORITY)
    # No cursor is asked for: with no entry to point at, journalctl would exit 1.
    completed = machine.run([*_JOURNAL, "-p", "err"], READ_TIMEOUT_S, consume=scan.feed)
    scan.finish()
    return scan.entries, completed.problem


def read_since_boot(machine: Machine) -> tuple[Facts, list[Facts]]:
    """The facts and the raw evidence. `gap` says why the log is not whole, and is empty when it is."""
    scans, problems = {}, []
    for source in SOURCES:
        try:
            scans[source] = _read(machine, source)
        except Unreadable as problem:
            problems.append(str(problem))
    if not scans:
        raise Unreadable("; ".join(problems))
    start = min((scan.first_seconds for scan in scans.values() if scan.first_seconds is not None), default=None)
    journal_alone = "journal" in scans and not _reaches_boot(scans.get("dmesg"))
    errors, gap = _journal_errors(machine) if journal_alone else ({}, "")
    if start is None:
        gap = "the log has no time stamps, so it cannot be shown to begin at boot"
    elif start > BOOT_WINDOW_S:
        gap = f"the log begins {start:.0f} s after boot; earlier messages are lost"
    entries = merge_entries([errors, *(scan.entries for scan in scans.values())], same_period=True)
    facts = {"sources": list(scans), "gap": gap, "entries": list(entries.values())}
    return facts, [_tail(source, scan.tail) for source, scan in scans.items()]


@dataclass
class _Followed:
    position: LogScan
    entries: dict[str, Facts] = field(default_factory=dict)
    tail: bytes = b""
    gap: str = ""
    behind: str = ""


class LogFollower:
    """What the kernel logs from now on. A source has a gap if the last line seen is gone at the next look."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.followed: dict[str, _Followed] = {}
        self.problems: list[str] = []
        for source in SOURCES:
            try:
                self.followed[source] = _Followed(_read(machine, source))
            except Unreadable as problem:
                self.problems.append(str(problem))

    def catch_up(self) -> None:
        for source, state in self.followed.items():
            try:
                scan = _read(self.machine, source, state.position)
            except Unreadable as problem:
                state.behind = str(problem)
                continue
            if not scan.continuous:
                state.gap = f"{SOURCES[source][0]} lost messages (wrapped, rotated or cleared)"
            state.entries = merge_entries([state.entries, scan.entries], same_period=False)
            state.position, state.tail, state.behind = scan, (state.tail + scan.tail)[-(64 << 10) :], ""

    def facts(self) -> Facts:
        gaps = [state.gap or state.behind for state in self.followed.values()]
        entries = merge_entries((state.entries for state in self.followed.values()), same_period=True)
        gap = "" if "" in gaps else "; ".join(gaps + self.problems)
        return {"sources": list(self.followed), "gap": gap, "entries": list(entries.values())}

    def raw(self) -> list[Facts]:
        return [_tail(source, state.tail) for source, state in self.followed.items()]
