"""NVMe drives: who they are from sysfs, and their health from nvme-cli."""

from __future__ import annotations

import json
import posixpath
import re

from ..base.hardware_facts import Drive, DriveHealth
from ..base.machine import Machine, Unreadable
from ..base.serials import serial_or_none
from .pci import DEVICES, driver_of, hops_of

NVME_CLASS = "0x010802"


def smart_log_command(device: str) -> list[str]:
    return ["nvme", "smart-log", f"/dev/{device}", "-o", "json"]


def parse_smart_log(output: str) -> DriveHealth:
    """nvme-cli 2 gives its long counters as text, and may give the warning as an object with its bits spelt out."""
    try:
        log = json.loads(output)
    except (ValueError, RecursionError) as error:
        raise Unreadable("nvme smart-log printed no JSON") from error

    def count(name: str) -> int:
        value = log.get(name) if isinstance(log, dict) else None
        text = str(value.get("value") if isinstance(value, dict) else value)
        if not re.fullmatch(r"[0-9]{1,39}", text):
            raise Unreadable(f"nvme smart-log gave no number for {name}")
        return int(text)

    return {
        "critical_warning": count("critical_warning"),
        "media_errors": count("media_errors"),
        "percent_used": count("percent_used"),
        "power_on_hours": count("power_on_hours"),
    }


def _drive(machine: Machine, address: str, bays: dict[str | None, str]) -> Drive:
    controller = next(iter(machine.glob(f"{DEVICES}/{address}/nvme/nvme[0-9]*")), None)

    def value(name: str) -> str | None:
        return machine.read_value(f"{controller}/{name}") if controller else None

    ends = hops_of(machine, address)[:2]
    widths = [end["max_width"] or 0 for end in ends]
    return {
        "slot": address,
        "model": value("model"),
        "serial": serial_or_none(value("serial")),
        "device": controller and posixpath.basename(controller),
        "driver": driver_of(machine, address),
        "state": value("state"),
        "bay": bays.get(address.rpartition(".")[0]),
        "firmware": value("firmware_rev"),
        "width": ends[0]["width"] if ends else None,
        "full_width": min(widths, default=0) or None,
        "health": None,
    }


def list_drives(machine: Machine) -> list[Drive]:
    """From the PCI bus, so that a drive which the driver gave up on is among them. Their health is left out."""
    bays = {machine.read_value(path): path.split("/")[-2] for path in machine.glob("/sys/bus/pci/slots/*/address")}
    return [
        _drive(machine, address, bays)
        for address in machine.listdir(DEVICES)
        if machine.read_value(f"{DEVICES}/{address}/class") == NVME_CLASS
        and not machine.exists(f"{DEVICES}/{address}/physfn")
    ]
