"""What the checks of the host's parts share: their evidence, and which part a label or a message means."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypedDict

from ...module_utils.base.facts import Inventory
from ...module_utils.base.hardware_facts import Dimm, DriveHealth, Hardware, HostPart, PowerSensor
from ..model.checks import FAIL, UNKNOWN, UNTIL_PARTS_CHANGE, Blames, Finding, Reason, Rule
from .evidence import not_recorded, not_verified
from .remedies import PREPARE

_MODPROBE = "`modprobe -a ipmi_si ipmi_devintf`"
_REMEDIES = {
    "smbios": f"{PREPARE} for dmidecode, and make it work as root.",
    "drives": "Make /sys/bus/pci readable.",
    "drive_health": f"{PREPARE} for nvme-cli, and make `nvme smart-log` work as root.",
    "memory_errors": "Load the EDAC driver for these CPUs. Where the firmware handles errors, see host.event_log.",
    "power_sensors": f"{PREPARE} for ipmitool, run {_MODPROBE}, and make `ipmitool sdr` work as root.",
    "event_log": f"{PREPARE} for ipmitool and run {_MODPROBE}, or set acceptance_bmc.",
}
_POSITION = re.compile(r"DIMM[ _-]?([A-Z][0-9]{1,2}|[0-9][A-Z])(?![A-Z0-9])")
_SOCKET = re.compile(r"(?<![A-Z0-9])(?:CPU|P)[ _-]?([0-9])(?![0-9])")


class Past(TypedDict, total=False):
    """What earlier readings of the same server add to this one."""

    sources: list[str]
    """Those that it has shown before."""
    missing: dict[str, list[HostPart]]
    """By the name of their list."""
    first_health: dict[str, DriveHealth]
    """Of each drive by its serial, before our own tests added hours."""
    powered: list[str]
    """The most sensors that ever showed a supply at once."""
    parts_before: dict[str, str]
    """By `KIND SLOT`, the serial at the last reading of the log, where the slot has another now."""
    corrected: dict[str, int]
    """Corrected memory errors that were logged in this boot, by slot."""
    new_events: list[int]
    """Places in the event log that no earlier reading had."""
    events_since_contact: list[int]
    log_erased: list[str]
    """When each reading was taken that found entries gone."""


class HostReading(Inventory, total=False):
    past: Past


def hardware_of(facts: Inventory) -> Hardware:
    return facts.get("hardware", {})


def lacking(facts: HostReading, source: str, what: str, required: bool) -> Finding:
    """For a source that gave nothing. One that failed, or that has gone since an earlier reading, is a gap."""
    failed, remedy = facts["unreadable"].get(f"hardware.{source}"), _REMEDIES[source]
    owed = failed or required or source in facts.get("past", {}).get("sources", [])
    if "hardware" not in facts:
        unread = not_recorded(what)
        return Finding(UNKNOWN, unread.observed, remedy=unread.remedy) if required else unread
    observed = f"no reading of {what}: {failed or facts['hardware']['absent'][source]}"
    return Finding(UNKNOWN, observed, remedy=remedy) if owed else not_verified(observed, remedy)


def unless_required(rule: Rule, observed: str, remedy: str) -> Finding:
    return Finding(UNKNOWN, observed, remedy=remedy) if rule["required"] else not_verified(observed, remedy)


def described(kind: str, part: HostPart) -> str:
    details = [part["model"], f"serial {part['serial']}" if part["serial"] else "no serial"]
    return f"{kind} {part['slot']} ({', '.join(filter(None, details))})"


def absence(observed: str, expected: str, slot: str, kind: str) -> Finding:
    remedy = f"Have the server's maker reseat or replace the {kind} in {slot}."
    blames = Blames.ITS_SUBJECT_OR_THE_HOST
    return Finding(FAIL, observed, expected, slot, remedy, UNTIL_PARTS_CHANGE, code=Reason.PART_MISSING, blames=blames)


def vanished(facts: HostReading, parts: str, kind: str) -> Iterator[Finding]:
    for part in facts.get("past", {}).get("missing", {}).get(parts, []):
        yield absence(f"{described(kind, part)} is gone", "every part that was seen before", part["slot"], kind)


def _words(text: str) -> str:
    return " ".join(re.findall("[A-Z0-9#]+", text.upper().replace("PROCESSOR", "PROC")))


def _is_at(dimm: Dimm, position: str, text: str) -> bool:
    slot = dimm["slot"].upper()
    sockets = [set(_SOCKET.findall(it)) for it in (slot, text)]
    return position in (*_POSITION.findall(slot), slot) and (not all(sockets) or sockets[0] == sockets[1])


def dimm_named(facts: Inventory, text: str) -> Dimm | None:
    """The one DIMM that an EDAC label or an event means. A bare number is no name: tools count from 0 or from 1."""
    dimms, words, positions = hardware_of(facts).get("dimms", []), _words(text), _POSITION.findall(text.upper())
    candidates = (
        [it for it in dimms if words in (_words(it["slot"]), _words(f"{it['bank'] or ''} {it['slot']}"))],
        [it for it in dimms if any(_is_at(it, position, text.upper()) for position in positions)],
        [it for it in dimms if it["slot"].startswith("PROC") and f" {_words(it['slot'])} " in f" {words} "],
    )
    found = next(filter(None, candidates), [])
    return found[0] if len(found) == 1 else None


def shows_a_supply(sensor: PowerSensor) -> bool:
    return "Presence detected" in sensor["states"] or "Device Present" in sensor["states"]


def family_of(sensor: PowerSensor) -> str:
    return re.sub("[0-9]+", "", sensor["name"])


def powered(hardware: Hardware) -> list[str]:
    """One sensor for each supply that the BMC sees, though it may have several."""
    families = defaultdict(list)
    for sensor in filter(shows_a_supply, hardware.get("power_sensors", [])):
        families[family_of(sensor)].append(sensor["name"])
    return max(families.values(), key=len, default=[])


def _number(name: str) -> int | None:
    number = re.search("[0-9]{1,4}", name)
    return int(number[0]) if number else None


def bay_named(hardware: Hardware, sensor: str) -> str | None:
    """The bay that a supply's sensor is numbered for, unless the BMC and the BIOS seem to count differently."""
    slots = [*(it["slot"] for it in hardware.get("power_supplies", [])), *hardware.get("empty_supply_bays", [])]
    bays = {_number(slot): slot for slot in slots if "#" not in slot}
    sensors = (sensor, *(it["name"] for it in hardware.get("power_sensors", [])))
    numbers = {_number(name.partition("#")[0]) for name in sensors} - {None}
    number = _number(sensor.partition("#")[0])
    alike = len(bays) == len(slots) and numbers <= bays.keys() and (0 in bays) == (0 in numbers)
    return bays[number] if alike and number is not None else None
