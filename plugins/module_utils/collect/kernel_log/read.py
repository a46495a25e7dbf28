"""Reads the kernel log from both the journal and the ring buffer: either may have lost what the other still has."""

from __future__ import annotations

import contextlib
import re
import shlex
from dataclasses import dataclass
from typing import TypedDict

from ...base.facts import KernelLog, LogEntry, RawEntry
from ...base.machine import Machine, Unreadable, decode
from .patterns import BY_LEVEL_ALONE, ERROR_PRIORITY
from .scan import LogScan, by_key, merge_entries, without_reset_at_load

SOURCES = ("dmesg", "journal")
READ_TIMEOUT_S = 600
# A large server can overflow its ring buffer before the journal starts, so the very first line is not demanded.
BOOT_WINDOW_S = 30
MAX_BOOTS = 50


def _journalctl(earlier_boot: str) -> list[str]:
    # journalctl refuses an id with the dashes that the kernel puts in it.
    return [
        "journalctl",
        "-k",
        "-b",
        *filter(None, [earlier_boot.replace("-", "")]),
        "--no-pager",
        "-o",
        "short-monotonic",
    ]


def _command(source: str, earlier_boot: str = "") -> list[str]:
    return ["dmesg", "-r"] if source == "dmesg" else [*_journalctl(earlier_boot), "--show-cursor"]


def _read(machine: Machine, source: str, previous: LogScan | None = None, earlier_boot: str = "") -> LogScan:
    scan = LogScan(previous)
    resume = [f"--cursor={previous.cursor}"] if previous and previous.cursor else []
    completed = machine.run(_command(source, earlier_boot) + resume, READ_TIMEOUT_S, consume=scan.feed)
    scan.finish()
    if completed.problem:
        raise Unreadable(completed.problem)
    if not scan.last_line:
        raise Unreadable(f"{_command(source)[0]} shows no kernel messages")
    return scan


def _tail(source: str, text: bytes, earlier_boot: str = "") -> RawEntry:
    return {"source": f"{shlex.join(_command(source, earlier_boot))} (last lines)", "text": decode(text)}


def _reaches_boot(scan: LogScan | None) -> bool:
    return scan is not None and scan.first_seconds is not None and scan.first_seconds <= BOOT_WINDOW_S


def _journal_errors(
    machine: Machine, after_cursor: str = "", earlier_boot: str = ""
) -> tuple[dict[str, LogEntry], str]:
    """The entries at error level, which the journal's text does not mark, and the reason if they are not whole."""
    scan = LogScan(priority=ERROR_PRIORITY)
    # No cursor is asked for: with no entry to point at, journalctl would exit 1.
    resume = [f"--after-cursor={after_cursor}"] if after_cursor else []
    completed = machine.run([*_journalctl(earlier_boot), "-p", "err", *resume], READ_TIMEOUT_S, consume=scan.feed)
    scan.finish()
    # The rest are known by their words, and this scan has seen only parts of their reports.
    errors = {key: entry for key, entry in scan.entries.items() if entry["category"] in BY_LEVEL_ALONE}
    return errors, completed.problem


def read_since_boot(machine: Machine) -> tuple[KernelLog, list[RawEntry]]:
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
    span = [] if start is None or gap else [start, max(scan.last_seconds for scan in scans.values())]
    if start is None:
        gap = "the log has no time stamps, so it cannot be shown to begin at boot"
    elif start > BOOT_WINDOW_S:
        gap = f"the log begins {start:.0f} s after boot; earlier messages are lost"
    entries = merge_entries([errors, *(scan.entries for scan in scans.values())], same_period=True)
    facts: KernelLog = {"sources": list(scans), "gap": gap, "entries": list(entries.values()), "span_s": span}
    return facts, [_tail(source, scan.tail) for source, scan in scans.items()]


def read_boots_since(machine: Machine, earlier_boot: str) -> list[LogEntry]:
    """What was logged in the boots between that one and this one, as far as the journal has kept them."""
    scans = []
    with contextlib.suppress(Unreadable):
        listed = machine.run(["journalctl", "--list-boots", "--no-pager"], READ_TIMEOUT_S).stdout
        boots = re.findall(r"^ *-[0-9]+ ([0-9a-f]{32}) ", listed.partition(earlier_boot.replace("-", ""))[2], re.M)
        for boot in boots[:MAX_BOOTS]:
            with contextlib.suppress(Unreadable):
                scans.append(by_key(without_reset_at_load([*_read(machine, "journal", None, boot).entries.values()])))
    return list(merge_entries(scans, same_period=False).values())


def read_earlier_boots(machine: Machine, first: str) -> list[LogEntry]:
    """The whole of that boot, and those between it and this one. Raises Unreadable if the journal lacks it."""
    own = without_reset_at_load([*_read(machine, "journal", None, first).entries.values()])
    return [*own, *read_boots_since(machine, first)]


class _Place(TypedDict):
    last_line: str
    cursor: str


LogMark = dict[str, _Place]
"""How far each source had been read."""


@dataclass
class _Followed:
    scan: LogScan
    gap: str = ""
    behind: str = ""


def _resumed(source: str, mark: LogMark) -> LogScan:
    if source not in mark:
        raise Unreadable(f"{_command(source)[0]} showed no kernel messages while the job ran")
    scan = LogScan()
    scan.last_line, scan.cursor = mark[source]["last_line"].encode("latin-1"), mark[source]["cursor"]
    return scan


class LogFollower:
    """What the kernel logs from now on. A source has a gap if the last line seen is gone at the next reading."""

    def __init__(self, machine: Machine, since: LogMark | None = None, earlier_boot: str = "") -> None:
        """`since` is another follower's mark. If that was made in an earlier boot, only the journal can go on."""
        self.machine, self.earlier_boot = machine, earlier_boot
        self.followed: dict[str, _Followed] = {}
        self.problems: list[str] = []
        for source in ["journal"] if earlier_boot else SOURCES:
            try:
                self.followed[source] = _Followed(_read(machine, source) if since is None else _resumed(source, since))
            except Unreadable as problem:
                self.problems.append(str(problem))
        self.forget()

    def forget(self) -> None:
        """Only what follows the last reading is of interest."""
        for state in self.followed.values():
            state.scan.forget()
            state.gap = ""
        self._first_cursor = self.followed["journal"].scan.cursor if "journal" in self.followed else ""
        self._errors: dict[str, LogEntry] = {}

    def mark(self) -> LogMark:
        return {
            source: {"last_line": state.scan.last_line.decode("latin-1"), "cursor": state.scan.cursor}
            for source, state in self.followed.items()
        }

    def catch_up(self) -> None:
        for source, state in self.followed.items():
            try:
                scan = _read(self.machine, source, state.scan, self.earlier_boot)
            except Unreadable as problem:
                state.behind = str(problem)
                continue
            if not scan.continuous:
                state.gap = f"{_command(source)[0]} lost messages (wrapped, rotated or cleared)"
            state.scan, state.behind = scan, ""
        ring, journal = self.followed.get("dmesg"), self.followed.get("journal")
        if journal and not journal.behind and (not ring or ring.gap or ring.behind):
            errors, journal.behind = _journal_errors(self.machine, self._first_cursor, self.earlier_boot)
            self._errors = merge_entries([self._errors, errors], same_period=True)

    def facts(self) -> KernelLog:
        gaps = [state.gap or state.behind for state in self.followed.values()]
        scans = [self._errors, *(state.scan.entries for state in self.followed.values())]
        gap = "" if "" in gaps else "; ".join(gaps + self.problems)
        entries = merge_entries(scans, same_period=True)
        return {"sources": list(self.followed), "gap": gap, "entries": list(entries.values())}

    def raw(self) -> list[RawEntry]:
        return [_tail(source, state.scan.tail, self.earlier_boot) for source, state in self.followed.items()]
