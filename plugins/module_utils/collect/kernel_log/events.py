"""Turns sorted lines into counted events. A report of many lines is one event, named after its first line."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from ...base.facts import LogEntry
from .patterns import (
    AER,
    CORRECTED,
    COUNT,
    DETAIL,
    FAULT,
    FIRST,
    GPU_ERROR,
    HARMLESS,
    HOST_ERROR,
    LINK_DOWN,
    NOTICE,
    PAGE_FAULT,
    RDMA_PORT,
    STACK,
    TRACE,
    TRACE_BODY,
    Kind,
    from_gpu_driver,
    kind_of,
)

LINES_PER_DEVICE_AND_CATEGORY = 20
LINES_PER_CATEGORY = 200
MOST_REMEMBERED = 2000
# The longest pause inside one report. A GPU reset takes seconds, and so does a trace on a serial console.
REPORT_PAUSE_S = 30
PORTS_START_WITHIN_S = 600

_WEIGHT = {NOTICE: 0, CORRECTED: 1, FAULT: 2}
_ADDRESS = re.compile(r"\b[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b")
_AER_SOURCE = re.compile(rf"received(?: from|:) (?!0000:00:00\.0)({_ADDRESS.pattern})")
_RDMA_DEVICE = re.compile(rf"^(?:infiniband|\w+ {_ADDRESS.pattern}) ([\w.-]+):")
_RECORD_NUMBER = re.compile(r"\{\d+\}")
_STATED = re.compile(r"\b(\d{1,18}) (?:[CU]E\b|callbacks suppressed)")
_GPU_COUNT = re.compile(
    r"(socket: \d+, die: \d+)?\W*(?<![\w.])(\d{1,18}) (new )?(\w+) (?:hardware errors|consumption)(.*)"
)
_FAULTING_PROCESS = re.compile(r": +(?:for |in )?process \S* ?pid \d+", re.IGNORECASE)


class Line(NamedTuple):
    text: str
    message: str
    priority: int | None
    seconds: float


@dataclass
class _Report:
    kind: Kind
    address: str
    first: Line
    seconds: float
    parts: set[str] = field(default_factory=set)
    decided_by: str = ""
    headings: int = 1
    stated: int = 0
    key: str = ""
    booked: int = 0


def stated_as_new(message: str) -> int:
    count = _GPU_COUNT.search(message)
    return int(count[2]) if count and count[3] else 0


def _address_in(message: str) -> str:
    if source := _AER_SOURCE.search(message):
        return source[1]
    return address[0] if (address := _ADDRESS.search(message)) else ""


class Events:
    """Keeps a bounded sample of every kind of event. Each is booked at once, and booked again as its report goes on."""

    def __init__(self) -> None:
        self.entries: dict[str, LogEntry] = {}
        self._kept: Counter[tuple[str, str]] = Counter()
        self._open: dict[tuple[str, str], _Report] = {}
        self._totals: dict[tuple[str, ...], int] = {}
        self._ports: dict[str, list[_Report] | None] = {}
        self._since_boot = True

    def from_here(self) -> Events:
        """An empty tally for what follows. It knows the running totals, and a trace that is no fault."""
        events = Events()
        events._totals, events._since_boot = dict(self._totals), False
        if (trace := self._open.get((TRACE, ""))) and trace.kind.severity != FAULT:
            events._open[TRACE, ""] = copy.deepcopy(trace)
        return events

    def add(self, line: Line, earlier: Callable[[], Iterator[Line]]) -> None:
        """`earlier` gives the lines before this one, the nearest first."""
        kind, address = kind_of(line.message, line.priority), _address_in(line.message)
        if not kind.report and kind.severity != FAULT and self._is_body(line, address):
            return
        if kind.category in ("nic_link_up", "nic_link_down"):
            self._note_link(kind, address, line)
        elif kind.report == TRACE:
            self._add_to_trace(kind, line, earlier)
        elif kind.report:
            self._add_to_report(kind, address, line)
        elif kind.severity != HARMLESS:
            self._book(_Report(kind, address, line, line.seconds))

    def _current(self, report: str, place: str, line: Line) -> _Report | None:
        found = self._open.get((report, place))
        return found if found and abs(line.seconds - found.seconds) <= REPORT_PAUSE_S else None

    def _is_body(self, line: Line, address: str) -> bool:
        """Lines that mean nothing but inside their report."""
        if (trace := self._current(TRACE, "", line)) and TRACE_BODY.match(line.message.lower()):
            trace.seconds = line.seconds
            return True
        return bool(self._current(PAGE_FAULT, address, line) and _FAULTING_PROCESS.search(line.message))

    def _note_link(self, kind: Kind, port: str, line: Line) -> None:
        """A port is down when its driver opens it. That is forgotten once it has come up."""
        waiting = self._ports.get(port, [])
        if kind.severity == LINK_DOWN:
            self._book(report := _Report(kind, port, line, line.seconds))
            if waiting is not None and self._since_boot and line.seconds <= PORTS_START_WITHIN_S:
                self._ports[port] = [*waiting[:LINES_PER_DEVICE_AND_CATEGORY], report]
        else:
            for report in waiting or []:
                self._withdraw(report.key, report.booked)
            self._ports[port] = None

    def _add_to_trace(self, kind: Kind, line: Line, earlier: Callable[[], Iterator[Line]]) -> None:
        report = self._current(TRACE, "", line)
        if report and kind.part != FIRST:
            # A crash may dump the stack of every CPU. An OOM kill excuses one stack, and nothing else.
            excused = kind.part == STACK and STACK not in report.parts
            repeats = kind.part == STACK and report.kind.part != STACK
            if excused or (kind.severity == report.kind.severity and (repeats or kind.part not in report.parts)):
                report.parts.add(kind.part)
                report.seconds = line.seconds
                if kind.part == "victim":
                    report.parts.add(STACK)
                    report.decided_by = line.message
                    self._book(report)
                return
        report = _Report(kind, "", line, line.seconds, {kind.part, STACK} if kind.part == "victim" else {kind.part})
        if opening := _opening_of_trace(kind, line, earlier):
            if (booked := self.entries.get(opening.message)) and booked["severity"] not in (FAULT, CORRECTED):
                self._withdraw(opening.message, 1)
            report.first, report.decided_by = opening, line.message
        self._open[TRACE, ""] = report
        self._book(report)

    def _add_to_report(self, kind: Kind, address: str, line: Line) -> None:
        place, address = _place_and_address(kind, address, line.message)
        stated = self._stated(kind, address, line.message)
        if kind.part == "suppressed":
            self._add_suppressed(kind, line, stated)
            return
        report = self._report_for(kind, place, line)
        if report is None:
            if kind.part == COUNT and not stated and kind.severity != FAULT:
                return
            report = self._begin(_Report(kind, address, line, line.seconds), place)
        elif kind.part == FIRST:
            report.headings += 1
        if _WEIGHT[kind.severity] > _WEIGHT[report.kind.severity]:
            report.kind, report.decided_by = kind, line.message
        if kind.report == HOST_ERROR and "device_id: " in line.message and address and not report.address:
            report.address = address
            self._open[AER, address] = report  # The AER driver goes on to describe the same error.
        self._open[kind.report, ""] = report
        report.parts.add(kind.part)
        report.stated += stated
        report.seconds = line.seconds
        self._book(report)

    def _begin(self, report: _Report, place: str) -> _Report:
        if len(self._open) >= MOST_REMEMBERED:
            self._open.clear()
        self._open[report.kind.report, place] = report
        return report

    def _add_suppressed(self, kind: Kind, line: Line, count: int) -> None:
        """The kernel says how many reports like the last one it left out."""
        last = self._open.get((kind.report, ""))
        like = last if last and last.kind.severity == kind.severity else _Report(kind, "", line, 0)
        self._book(_Report(like.kind, like.address, line, line.seconds, stated=count))

    def _report_for(self, kind: Kind, place: str, line: Line) -> _Report | None:
        """The report that this line goes on with."""
        report = self._current(kind.report, place, line)
        if kind.report == AER and kind.part == DETAIL:
            # Recovery is told by the bridge and by every device below it.
            latest = self._current(AER, "", line)
            if kind.severity == FAULT and latest and latest.kind.severity == FAULT:
                return latest
            return report if kind.severity == FAULT else report or latest
        return report if report and _continues(report, kind, line) else None

    def _stated(self, kind: Kind, address: str, message: str) -> int:
        """How many errors the line says are new. The GPU driver repeats running totals, of which only growth counts."""
        if kind.part != COUNT or not (count := _GPU_COUNT.search(message)):
            return int(stated[1]) if (stated := _STATED.search(message)) else 0
        die, number, is_new, sort, rest = count[1] or "", int(count[2]), count[3], count[4], count[5]
        key = (address, die, sort, rest.replace(" in total", ""))
        known = self._totals.get(key, 0)
        if key in self._totals or len(self._totals) < MOST_REMEMBERED:
            self._totals[key] = known + number if is_new else number
        if is_new:
            return number
        if "in total" in rest:
            return max(number - known, 0)
        return number - known if number > known else 1 if number == known else number

    def _withdraw(self, key: str, count: int) -> None:
        if entry := self.entries.get(key):
            entry["count"] -= count
            if entry["count"] <= 0:
                del self.entries[key]
                if entry["message"]:
                    self._kept.subtract([(entry["category"], "*"), (entry["category"], entry["address"])])

    def _book(self, report: _Report) -> None:
        self._withdraw(report.key, report.booked)
        report.booked = max(report.headings, report.stated)
        message = report.first.message + (f" ... {report.decided_by}" if report.decided_by else "")
        category, address = report.kind.category, report.address
        report.key = message if address in message else f"{message}\n{address}"
        if report.key not in self.entries:
            driver = from_gpu_driver(message)
            if self._kept[category, "*"] >= LINES_PER_CATEGORY:
                address = message = ""
            elif self._kept[category, address] >= LINES_PER_DEVICE_AND_CATEGORY:
                message = ""
            if message:
                self._kept.update([(category, "*"), (category, address)])
            else:  # What was not kept can match no allow list, so it is never excused.
                report.key = f"\n{category} {address} {driver}"
            entry = LogEntry(
                severity=report.kind.severity.value,
                category=category,
                address=address,
                driver=driver,
                count=0,
                unit="events",
                message=message,
                line=report.first.text,
            )
            self.entries.setdefault(report.key, entry)
        self.entries[report.key]["count"] += report.booked


def _place_and_address(kind: Kind, address: str, message: str) -> tuple[str, str]:
    """The lines of one report have the same place."""
    if kind.report == HOST_ERROR:
        return "", address
    if kind.report == RDMA_PORT and (device := _RDMA_DEVICE.match(message)):
        return device[1], address or device[1]
    return address, address


def _continues(report: _Report, kind: Kind, line: Line) -> bool:
    if kind.report == GPU_ERROR:
        # The driver lists the banks that hold an error, and then counts the errors in them.
        begins_another = kind.category != report.kind.category if kind.part == COUNT else kind.part == FIRST
        return not (begins_another and COUNT in report.parts)
    number, first_number = (_RECORD_NUMBER.match(message) for message in (line.message, report.first.message))
    if number and (not first_number or number[0] != first_number[0]):
        return False
    return kind.part == DETAIL or kind.part not in (FIRST, *report.parts)


def _opening_of_trace(kind: Kind, trace: Line, earlier: Callable[[], Iterator[Line]]) -> Line | None:
    """A driver says what is wrong, in words of its own, and then has the kernel dump the stack or print a WARNING."""
    recent = takewhile(lambda line: trace.seconds - line.seconds <= REPORT_PAUSE_S, earlier())
    before = (line for line in recent if not TRACE_BODY.match(line.message.lower()))
    if kind.severity != FAULT or (nearest := next(before, None)) is None or "[ cut here ]" in nearest.message:
        return None
    if kind.part == STACK:
        return None if kind_of(nearest.message).report == TRACE else nearest
    return nearest if "[ cut here ]" in next(before, nearest).message else None
