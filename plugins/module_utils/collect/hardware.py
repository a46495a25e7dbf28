"""Reads the parts of the host, and their health."""

from __future__ import annotations

import contextlib

from ..base.hardware_facts import Hardware
from ..base.machine import Unreadable
from . import drives, edac, ipmi, smbios
from .reading import Reading

BMC_PATIENCE = 5
"""Times the usual limit. A BMC hands over its sensor list and its log one small record at a time."""


def _installed(reading: Reading, program: str, *sources: str) -> bool:
    if not (found := reading.machine.which(program)):
        reading.facts["hardware"]["absent"].update(dict.fromkeys(sources, f"{program} is not installed"))
    return bool(found)


def _collect_smbios(reading: Reading) -> None:
    if _installed(reading, "dmidecode", "smbios"):
        with reading.attempt("hardware.smbios"):
            reading.command(smbios.COMMAND)
            reading.facts["hardware"].update(smbios.parse_dmidecode(reading.raw[-1]["text"]))  # With its complaints.


def _collect_drives(reading: Reading) -> None:
    with reading.attempt("hardware.drives"):
        found = reading.facts["hardware"]["drives"] = drives.list_drives(reading.machine)
        for drive in found:
            if drive["device"] and _installed(reading, "nvme", "drive_health"):
                with reading.attempt(f"hardware.drives {drive['slot']}"):
                    drive["health"] = drives.parse_smart_log(reading.command(drives.smart_log_command(drive["device"])))


def _collect_from_bmc(reading: Reading) -> None:
    hardware, sources = reading.facts["hardware"], ("event_log", "power_sensors")
    if not _installed(reading, "ipmitool", *sources):
        return
    if not any(map(reading.machine.exists, ipmi.DEVICES)):
        hardware["absent"].update(dict.fromkeys(sources, f"there is no {ipmi.DEVICES[0]}"))
        return
    reading.timeout_s *= BMC_PATIENCE
    with reading.attempt("hardware.power_sensors"):
        hardware["power_sensors"] = ipmi.parse_power_sensors(reading.command(ipmi.SENSOR_COMMAND))
    with reading.attempt("hardware.event_log"):
        info, listing = (reading.command(command, ipmi.IN_UTC) for command in (ipmi.INFO_COMMAND, ipmi.LIST_COMMAND))
        clock = ""
        with contextlib.suppress(Unreadable):
            clock = reading.command(ipmi.CLOCK_COMMAND, ipmi.IN_UTC)
        hardware["event_log"] = ipmi.parse_event_log(info, listing, clock)


def collect_hardware(reading: Reading) -> None:
    hardware = reading.facts["hardware"] = Hardware(absent={})
    with reading.attempt("hardware.memory_errors"):
        if (errors := edac.memory_errors(reading.machine)) is None:
            hardware["absent"]["memory_errors"] = "no EDAC driver is loaded"
        else:
            hardware["memory_errors"] = errors
    reading.side_by_side([_collect_smbios], [_collect_drives], [_collect_from_bmc])
