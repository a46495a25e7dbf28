"""What each reading of the host's parts owes to those before it: the checks themselves know no history."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, cast

from ...module_utils.base.facts import Inventory
from ...module_utils.base.hardware_facts import DriveHealth, Event, EventLog, Hardware, HostPart
from ...module_utils.base.serials import serial_or_none
from ..checks.evidence import host_of
from ..checks.host_parts import HostReading, Past, dimm_named, hardware_of, powered
from ..checks.log_entries import is_corrected_memory_error, line_of, seconds_of
from ..model.checks import HOST
from ..records.run import Evidence
from .identity import NO_SERIAL, small_parts_of

COUNTED = ("dimms", "drives", "power_supplies")
SOURCES = {
    "cpus": "smbios",
    "memory_errors": "memory_errors",
    "power_sensors": "power_sensors",
    "event_log": "event_log",
}
Key = tuple[object, str, int, int]
READING_S = 300
"""A node tells its jobs' age at the start of a reading, and the BMC its time up to this much later."""


class LogGap(NamedTuple):
    """Between the readings with these stamps, the log was full or was cleared."""

    after: int
    until: int
    cleared: bool


def _keys(entries: list[Event]) -> list[Key]:
    """Not by id, which a BMC uses again, nor by what a vendor's decoder adds in brackets. Twins are numbered."""
    keys, counts = list[Key](), Counter[tuple[object, str]]()
    for event in entries:
        counts[key := (seconds_of(event["time"]) or event["time"], event["text"].partition(" (")[0])] += 1
        keys.append((*key, counts[key], event.get("count", 1)))
    return keys


class _Server:
    def __init__(self) -> None:
        self.sources: set[str] = set()
        self.fullest: dict[str, list[HostPart]] = {}
        self.powered: list[str] = []
        self.parts: dict[str, str] = {}
        self.corrected: dict[str | None, Counter[str]] = defaultdict(Counter)
        self.gaps: list[LogGap] = []
        self.read_at = 0
        self.looked_at: float | None = None
        """When its log was last read, or else when it was first met."""
        self.seen: dict[str, set[Key]] = {}
        self.ours: set[Key] = set()
        self.last_log: EventLog | None = None
        self.erased: list[str] = []

    def _missing(self, name: str, now: list[HostPart]) -> list[HostPart]:
        """A part that only has another slot or address is not missing."""
        if len(now) >= len(self.fullest.get(name, [])):
            self.fullest[name] = now
        stayed = {it["serial"] for it in now if it["serial"]} & {it["serial"] for it in self.fullest[name]}
        refilled = {it["slot"] for it in now if it["serial"] not in stayed}
        gone = [it for it in self.fullest[name] if it["serial"] not in stayed and it["slot"] not in refilled]
        return [HostPart(slot=it["slot"], model=it["model"], serial=it["serial"]) for it in gone]

    def _parts(self, hardware: Hardware, stored: Past) -> Past:
        lists = cast("dict[str, list[HostPart]]", hardware)
        for name, gone in stored.get("missing", {}).items():
            self._missing(name, lists[name] + gone)
        self.powered = max(powered(hardware), self.powered, key=len)
        missing = {name: self._missing(name, lists[name]) for name in COUNTED if name in lists}
        return {"missing": missing, "powered": self.powered}

    def _dated_since_our_last_look(self, log: EventLog, piece: Evidence, time: str | None) -> bool:
        """The BMC's clock tells ages, however wrong it is set."""
        now, then = seconds_of(log["clock"]), seconds_of(time)
        if self.looked_at is None or now is None or then is None:
            return False
        return now - (piece.seconds - self.looked_at) <= then <= now + 60

    def _new(self, log: EventLog, piece: Evidence, keys: list[Key]) -> list[int]:
        if (seen := self.seen.get(log["source"])) is not None:
            return [at for at, key in enumerate(keys) if key not in seen]
        if self.looked_at is not None and seconds_of(log["clock"]) is None:
            known = {key[0] for other in self.seen.values() for key in other}  # Only its time can show an entry old.
            return [at for at, key in enumerate(keys) if key[0] not in known]
        return [at for at, it in enumerate(log["entries"]) if self._dated_since_our_last_look(log, piece, it["time"])]

    def _was_erased(self, log: EventLog, piece: Evidence) -> bool:
        if not (last := self.last_log) or last["source"] != log["source"]:
            return self._dated_since_our_last_look(log, piece, log["erased_at"]) and not log["full"]
        then, now = ({key[:2] for key in _keys(it["entries"])} for it in (last, log))
        if then and then <= now:
            return False
        none_left = bool(then) and then.isdisjoint(now)
        return none_left or (log["erased_at"] != last["erased_at"] and not log["full"])  # A full one may wrap.

    def _count_corrected(self, facts: Inventory, new: Iterable[Event]) -> dict[str, int]:
        counts = self.corrected[host_of(facts).get("boot_id")]
        dimms = (dimm_named(facts, line_of(it)) for it in new if is_corrected_memory_error(it))
        counts.update(dimm["slot"] if dimm else HOST for dimm in dimms)
        return dict(counts)

    def _parts_before(self, facts: Inventory) -> dict[str, str]:
        before, now = self.parts, small_parts_of({"hardware": facts["hardware"]})
        self.parts = before | now
        changed = (key for key in before if " " in key and now.get(key) != before[key])
        return {key: before[key] for key in changed if NO_SERIAL not in (before[key], now.get(key))}

    def _log(self, log: EventLog, piece: Evidence, stored: Past) -> Past:
        keys, facts = _keys(log["entries"]), piece.inventory
        new = sorted({*self._new(log, piece, keys), *stored.get("new_events", [])})
        self.ours.update(keys[at] for at in (*new, *stored.get("events_since_contact", [])))
        erased, corrected, before = (
            stored.get("log_erased", []),
            stored.get("corrected", {}),
            stored.get("parts_before", {}),
        )
        if piece.is_copy:  # It may be older than what was read before it.
            self.seen[log["source"]] = {*self.seen.get(log["source"], ()), *keys}
        else:
            erased = [piece.recorded_at] * self._was_erased(log, piece)
            corrected = self._count_corrected(facts, (log["entries"][at] for at in new))
            before = self._parts_before(facts)
            if erased or log["full"]:
                self.gaps.append(LogGap(self.read_at, piece.stamp, cleared=bool(erased)))
            self.seen[log["source"]], self.last_log = set(keys), log
            self.looked_at, self.read_at = piece.seconds, piece.stamp
        self.erased = sorted({*self.erased, *erased})
        return {
            "new_events": new,
            "events_since_contact": [at for at, key in enumerate(keys) if key in self.ours],
            "log_erased": self.erased,
            "corrected": corrected,
            "parts_before": before,
        }

    def past_of(self, piece: Evidence, stored: Past) -> Past:
        hardware = hardware_of(piece.inventory)
        past: Past = {"sources": sorted(self.sources), **self._parts(hardware, stored)}
        if self.looked_at is None and "oldest_job_age_s" in piece.data and not piece.is_copy:
            # Another record began that job. Its passes will count here, so what was logged meanwhile must too.
            self.looked_at = piece.seconds - piece.inventory["oldest_job_age_s"] - READING_S
        if log := hardware.get("event_log"):
            past.update(self._log(log, piece, stored))
        self.sources.update(source for key, source in SOURCES.items() if key in hardware)
        self.sources.update("drive_health" for drive in hardware.get("drives", []) if drive["health"])
        self.looked_at = self.looked_at or piece.seconds
        return past


def pasts(readings: Iterable[Evidence]) -> tuple[dict[str, Past], list[LogGap]]:
    """Each past is by the path of its inventory. Give the oldest first. A copy may bring what its own record knew."""
    servers: dict[tuple[object, ...], _Server] = defaultdict(_Server)
    first_health: dict[str, DriveHealth] = {}
    found = {}
    for piece in readings:
        facts = cast(HostReading, piece.data)
        dmi, stored = host_of(facts).get("dmi", {}), facts.get("past", {})
        board = serial_or_none(dmi.get("board_serial")) or dmi.get("product_serial")  # The BMC and its log are on it.
        drives = {it["serial"]: it["health"] for it in hardware_of(facts).get("drives", [])}
        now = {serial: health for serial, health in drives.items() if serial and health}
        first_health = now | stored.get("first_health", {}) | first_health
        past = found[piece.path] = servers[facts.get("simulated"), board].past_of(piece, stored)
        past["first_health"] = {serial: first_health[serial] for serial in now}
    return found, [gap for server in servers.values() for gap in server.gaps]
