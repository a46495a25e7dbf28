"""What each reading of the host's parts owes to those before it: the checks themselves know no history."""

from __future__ import annotations

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import cast

from ...module_utils.base.hardware_facts import DriveHealth, Event, EventLog, Hardware, HostPart
from ...module_utils.base.serials import serial_or_none
from ..checks.evidence import host_of
from ..checks.host_parts import HostReading, Past, hardware_of
from ..records.run import Evidence

COUNTED = ("dimms", "drives", "power_supplies")
SOURCES = {
    "cpus": "smbios",
    "memory_errors": "memory_errors",
    "power_sensors": "power_sensors",
    "event_log": "event_log",
}
Key = tuple[object, str, int]


def _seconds(time: str | None) -> float | None:
    try:
        moment = datetime.datetime.fromisoformat(time or "")
        return moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc).timestamp()
    except (ValueError, OverflowError):
        return None


def _keys(entries: list[Event]) -> list[Key]:
    """Not by id, which a BMC uses again, nor by what a vendor's decoder adds in brackets. Twins are numbered."""
    keys, counts = list[Key](), Counter[tuple[object, str]]()
    for event in entries:
        counts[key := (_seconds(event["time"]) or event["time"], event["text"].partition(" (")[0])] += 1
        keys.append((*key, counts[key]))
    return keys


class _Server:
    def __init__(self) -> None:
        self.sources: set[str] = set()
        self.fullest: dict[str, list[HostPart]] = {}
        self.supplies: dict[str, str | None] = {}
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
        supplies = {it["slot"]: it["serial"] for it in hardware.get("power_supplies", [])}
        new = [slot for slot, serial in supplies.items() if serial and self.supplies.get(slot) not in (None, serial)]
        self.supplies |= supplies
        missing = {name: self._missing(name, lists[name]) for name in COUNTED if name in lists}
        return {"missing": missing, "new_supplies": new}

    def _by_their_age(self, log: EventLog, piece: Evidence) -> list[int]:
        """For a log that is first read after our first contact. Its own clock tells ages, however wrong that is set."""
        if self.looked_at is None:
            return []
        now = _seconds(log["clock"]) or piece.seconds
        since = now - (piece.seconds - self.looked_at)
        return [at for at, it in enumerate(log["entries"]) if since <= (_seconds(it["time"]) or -1) <= now + 60]

    def _was_erased(self, log: EventLog, keys: list[Key]) -> bool:
        if not (last := self.last_log) or last["source"] != log["source"]:
            return False
        none_left = bool(last["entries"]) and set(_keys(last["entries"])).isdisjoint(keys)
        return none_left or (log["erased_at"] != last["erased_at"] and not log["full"])  # A full one may wrap.

    def _log(self, log: EventLog, piece: Evidence, stored: Past) -> Past:
        keys, seen = _keys(log["entries"]), self.seen.get(log["source"])
        new = self._by_their_age(log, piece) if seen is None else [at for at, it in enumerate(keys) if it not in seen]
        new = sorted({*new, *stored.get("new_events", [])})
        self.ours.update(keys[at] for at in (*new, *stored.get("events_since_contact", [])))
        erased = stored.get("log_erased", [])
        if piece.is_copy:  # It may be older than what was read before it.
            self.seen[log["source"]] = {*(seen or ()), *keys}
        else:
            erased = [piece.recorded_at] * self._was_erased(log, keys)
            self.seen[log["source"]], self.last_log, self.looked_at = set(keys), log, piece.seconds
        self.erased = sorted({*self.erased, *erased})
        since_contact = [at for at, key in enumerate(keys) if key in self.ours]
        return {"new_events": new, "events_since_contact": since_contact, "log_erased": self.erased}

    def past_of(self, piece: Evidence, stored: Past) -> Past:
        hardware = hardware_of(piece.inventory)
        past: Past = {"sources": sorted(self.sources), **self._parts(hardware, stored)}
        if log := hardware.get("event_log"):
            past.update(self._log(log, piece, stored))
        self.sources.update(source for key, source in SOURCES.items() if key in hardware)
        self.sources.update("drive_health" for drive in hardware.get("drives", []) if drive["health"])
        self.looked_at = self.looked_at or piece.seconds
        return past


def pasts(readings: Iterable[Evidence]) -> dict[str, Past]:
    """By the path of each inventory, oldest first. A copy may bring what its own record knew."""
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
    return found
