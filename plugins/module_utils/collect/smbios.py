"""CPUs, DIMMs and power supplies, as the BIOS listed them at boot and dmidecode prints them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ..base.hardware_facts import Hardware
from ..base.machine import Unreadable
from ..base.serials import serial_or_none

COMMAND = ("dmidecode", "-t", "4,16,17,39")
PROCESSOR, MEMORY_ARRAY, MEMORY_DEVICE, POWER_SUPPLY = 4, 16, 17, 39
Record = dict[str, str]

_HEADER = re.compile(r"Handle (0x[0-9A-F]{4}), DMI type ([0-9]{1,3}),")
_NO_TEXT = re.compile(
    r"|not (?:specified|provided|available)|unknown|none|n/a|default string|to be filled.*|tbd.*|<.*>"
)
_SOCKET = re.compile(r"(?<![a-z0-9])(?:cpu|proc|socket|p)[ _-]?([0-9])(?![0-9])", re.IGNORECASE)
_MIB = {"k": 1 / 1024, "M": 1, "G": 1 << 10, "T": 1 << 20}


def _records(output: str) -> dict[int, list[Record]]:
    if broken := re.search(r"<TRUNCATED>|DMI table is broken", output):
        raise Unreadable(f"dmidecode could not read the whole table: {broken[0]}")
    by_type: dict[int, list[Record]] = {PROCESSOR: [], MEMORY_ARRAY: [], MEMORY_DEVICE: [], POWER_SUPPLY: []}
    record: Record = {}
    for line in output.splitlines():
        if header := _HEADER.match(line):
            record = {"Handle": header[1]}
            by_type.get(int(header[2]), []).append(record)
        elif field := re.match(r"\t([^\t:]+):(.*)", line):
            record[field[1]] = field[2].strip()
    return by_type


def _text(record: Record, name: str) -> str | None:
    value = record.get(name, "")
    return None if _NO_TEXT.fullmatch(value.lower()) else value


def _slots(records: Sequence[Record], kind: str, *spellings: Sequence[str]) -> list[str]:
    """The first spelling that tells them all apart. A slot is one word, as a finding's subject may hold several."""
    for fields in spellings:
        names = ["_".join(" ".join(_text(it, name) or "" for name in fields).split()) for it in records]
        if all(names) and len(set(names)) == len(names):
            return [kind + name if name.isdecimal() else name for name in names]
    return [f"{kind}#{number}" for number in range(1, len(records) + 1)]


def _size_mib(record: Record) -> int | None:
    size = re.fullmatch(r"([0-9]{1,9}) ([kKMGT])i?B", record.get("Size", ""))
    return int(int(size[1]) * _MIB[size[2].replace("K", "k")]) if size else None


def _speed_mts(record: Record) -> int | None:
    speed = re.fullmatch(r"([0-9]{1,9}) MT/s", record.get("Configured Memory Speed", ""))
    return int(speed[1]) if speed else None


def _sockets(devices: Sequence[Record], cpus: int) -> list[str | None]:
    """From the labels, where they name as many sockets as the board has. Dell's are A1 and B1."""
    labels = [f"{it.get('Locator', '')} {it.get('Bank Locator', '')}" for it in devices]
    for pattern in (_SOCKET, re.compile(r"^([A-D])[0-9]+ ")):
        found = [named[1] if (named := pattern.search(label)) else None for label in labels]
        if all(found) and len(Counter(found)) == cpus and len(set(Counter(found).values())) == 1:
            return found
    return [None] * len(devices)


def _memory(tables: dict[int, list[Record]]) -> Hardware:
    other_uses = {it["Handle"] for it in tables[MEMORY_ARRAY] if it.get("Use") != "System Memory"}  # Such as flash.
    devices = [it for it in tables[MEMORY_DEVICE] if it.get("Array Handle") not in other_uses]
    slots = _slots(devices, "DIMM", ["Locator"], ["Bank Locator", "Locator"])
    sockets = _sockets(devices, len(tables[PROCESSOR]))
    declared = (it.get("Number Of Devices", "") for it in tables[MEMORY_ARRAY] if it["Handle"] not in other_uses)
    return {
        "declared_dimm_slots": sum(int(count) for count in declared if re.fullmatch("[0-9]{1,5}", count)),
        "dimm_slots": [{"slot": slot, "socket": socket} for slot, socket in zip(slots, sockets)],
        "dimms": [
            {
                "slot": slot,
                "model": _text(it, "Part Number"),
                "serial": serial_or_none(_text(it, "Serial Number")),
                "bank": _text(it, "Bank Locator"),
                "maker": _text(it, "Manufacturer"),
                "size_mib": _size_mib(it),
                "speed_mts": _speed_mts(it),
            }
            for it, slot in zip(devices, slots)
            if it.get("Size") != "No Module Installed"
        ],
    }


def _supplies(records: Sequence[Record]) -> Hardware:
    placed = list(zip(records, _slots(records, "PSU", ["Location"], ["Name"])))
    return {
        "power_supplies": [
            {
                "slot": slot,
                "model": _text(it, "Model Part Number"),
                "serial": serial_or_none(_text(it, "Serial Number")),
                "status": it.get("Status", "").partition("Present, ")[2] or None,
                "plugged": it.get("Plugged") != "No",
            }
            for it, slot in placed
            if it.get("Status") != "Not Present"
        ],
        "empty_supply_bays": [slot for it, slot in placed if it.get("Status") == "Not Present"],
    }


def parse_dmidecode(output: str) -> Hardware:
    tables = _records(output)
    cpus, memory = tables[PROCESSOR], _memory(tables)
    if not cpus or not memory["dimms"]:
        raise Unreadable("dmidecode lists no CPU or no memory module")
    return {
        "cpus": [
            {
                "slot": slot,
                "model": _text(it, "Version"),
                "serial": serial_or_none(_text(it, "Serial Number")),
            }
            for it, slot in zip(cpus, _slots(cpus, "CPU", ["Socket Designation"]))
            if not re.search("Unpopulated|Disabled", it.get("Status", ""))
        ],
        **memory,
        **_supplies(tables[POWER_SUPPLY]),
    }
