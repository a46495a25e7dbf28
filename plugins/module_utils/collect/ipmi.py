"""What ipmitool prints of the BMC's event log and of its power supply sensors."""

from __future__ import annotations

import contextlib
import datetime
import re

from ..base.hardware_facts import PAST_CRITICAL, Event, EventLog, PowerSensor
from ..base.machine import Unreadable

DEVICES = ("/dev/ipmi0", "/dev/ipmi/0", "/dev/ipmidev/0")
INFO_COMMAND, LIST_COMMAND = ("ipmitool", "sel", "info"), ("ipmitool", "sel", "elist")
CLOCK_COMMAND = ("ipmitool", "sel", "time", "get")
SENSOR_COMMAND = ("ipmitool", "sdr", "type", "Power Supply")
IN_UTC = {"TZ": "UTC"}
ENTRY_BYTES = 16

# By the end of a status such as `lcr`, whose first letter is the side.
_THRESHOLDS = {"ok": "", "ns": "", "nc": ", Non-critical", "cr": f", {PAST_CRITICAL}", "nr": f", {PAST_CRITICAL}"}
_ENTRY = re.compile(r" *([0-9a-f]{1,4}) \| (.*)")
# The description may hold bars of its own, as Dell's do. A reading or a DIMM may follow the direction.
_STANDARD = re.compile(r"([^|]*)\|([^|]*)\|([^|]*)\|(.*)\| (Asserted|Deasserted)(?: \| (.*))?")
_OEM = re.compile(r"(?:([^|]*)\|([^|]*)\| )?(OEM record [0-9a-f]{2}) \| (.*)")


def _time(text: str) -> str:
    """ipmitool 1.8.18 prints four digits of the year, and 1.8.19 two and the zone."""
    words = text.split()
    for year in ("%y", "%Y"):
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(" ".join(words[:2]), f"%m/%d/{year} %H:%M:%S").isoformat() + "+00:00"
    return " ".join(words)


def _event(line: str) -> Event:
    if entry := _ENTRY.fullmatch(line.rstrip()):
        event = Event(id=entry[1], time="", sensor="", text=entry[2], asserted=True, severity=None)
        if entry[2].startswith("Linux kernel panic:"):
            return event
        if found := _STANDARD.fullmatch(entry[2]) or _OEM.fullmatch(entry[2]):
            date, time, sensor, text, direction, more = (*found.groups(""), "", "")[:6]
            event["time"], event["asserted"] = _time(f"{date} {time}"), direction != "Deasserted"
            event["sensor"], event["text"] = sensor.strip(), text.strip() + (f" ({more})" if more else "")
            return event
    raise Unreadable(f"a line of `ipmitool sel elist` is not understood: {line[:200]!r}")


def parse_event_log(info: str, listing: str, clock: str) -> EventLog:
    """When the BMC stops answering, ipmitool ends the list and still exits with 0."""
    fields = {name.strip(): value.strip() for name, _, value in (it.partition(":") for it in info.splitlines())}
    count, free = (re.match(r"[0-9]{1,5}\b", fields.get(name, "")) for name in ("Entries", "Free Space"))
    if not count or not free or fields.get("Overflow") not in ("true", "false"):
        raise Unreadable("the output of `ipmitool sel info` is not understood")
    entries = [_event(line) for line in listing.split("\n") if line.strip()]
    if len(entries) < int(count[0]):
        raise Unreadable(f"ipmitool listed {len(entries)} of the event log's {count[0]} entries")
    erased_at = fields.get("Last Del Time", "Not Available")
    return {
        "source": "ipmitool",
        "entries": entries,
        "full": fields["Overflow"] == "true" or int(free[0]) < ENTRY_BYTES,
        "erased_at": None if erased_at == "Not Available" else _time(erased_at),
        "clock": _time(clock) or None,
    }


def _numbered(name: str, entity: str) -> str:
    """Dell calls each supply's sensor `Status`. Entity 10 is a supply."""
    kind, _dot, instance = entity.partition(".")
    return f"{name} {instance}" if kind == "10" and not re.search("[0-9]", name) else name


def parse_power_sensors(output: str) -> list[PowerSensor]:
    """Without those that give no reading. The column of statuses says `ok` of a failed supply too."""
    rows = [[cell.strip() for cell in line.split("|")] for line in output.splitlines() if line.strip()]
    if odd := next((row for row in rows if len(row) != 5 or row[2][-2:] not in _THRESHOLDS), None):
        raise Unreadable(f"a line of `ipmitool sdr type` is not understood: {' | '.join(odd)[:200]!r}")
    return [
        {"name": _numbered(name, entity), "states": states + _THRESHOLDS[status[-2:]]}
        for name, _id, status, entity, states in rows
        if status != "ns"
    ]
