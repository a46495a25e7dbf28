"""The host's parts: CPUs, DIMMs, drives, power supplies and the BMC's event log.

Every first contact runs dmidecode, nvme and ipmitool, so they are shell scripts that print a file under sim/answers.
`changed` edits the parts in sim/hardware.json, and writes those files anew.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterator
from typing import Any

from ..catalogue import fault
from ..node import Node
from . import host, pci

ORDER = 25
STATE, ANSWERS, EDAC = "sim/hardware.json", "sim/answers", "sys/devices/system/edac/mc/mc0"
CPU_SLOTS = ("CPU1", "CPU2")
DIMM_SLOTS = tuple(f"P{socket}-DIMM{channel}1" for socket in (1, 2) for channel in "ABCDEFGHIJKL")
SUPPLY_SLOTS = tuple(f"PSU{number}" for number in range(1, 7))
DRIVES = tuple(f"0000:{bus}:00.0" for bus in ("31", "32", "b1", "b2"))
NVME_CLASS, LOG_ENTRIES = 0x010802, 512
SCRIPTS = {
    "usr/sbin/dmidecode": "dmidecode",
    "usr/sbin/nvme": "nvme-$1-${2##*/}",
    "usr/bin/ipmitool": "ipmitool-$1-$2",
}
Parts = dict[str, Any]


def port_of(drive: str) -> str:
    return f"0000:{drive[5]}0:01.{drive[6]}"


def new_serial(node: Node, *purpose: object) -> str:
    return f"{node.random('part', node.spec['number'], *purpose).getrandbits(48):012X}"


def _record(handle: int, kind: int, length: int, title: str, fields: dict[str, object]) -> str:
    lines = "".join(f"\t{name}: {value}\n" for name, value in fields.items())
    return f"Handle 0x{handle:04X}, DMI type {kind}, {length} bytes\n{title}\n{lines}\n"


def _dmidecode(parts: Parts) -> Iterator[str]:
    yield "# dmidecode 3.5\nGetting SMBIOS data from sysfs.\nSMBIOS 3.5.0 present.\n\n"
    for number, (slot, cpu) in enumerate(parts["cpus"].items()):
        fields = {"Socket Designation": slot, "Type": "Central Processor", "Version": cpu["model"]}
        fields |= {"Status": "Populated, Enabled", "Serial Number": cpu["serial"], "Part Number": "Unknown"}
        yield _record(0x400 + number, 4, 48, "Processor Information", fields)
    array = {"Use": "System Memory", "Error Correction Type": "Multi-bit ECC", "Number Of Devices": len(DIMM_SLOTS)}
    yield _record(0x1000, 16, 23, "Physical Memory Array", array)
    for number, slot in enumerate(DIMM_SLOTS):
        dimm = parts["dimms"].get(slot)
        fields = {"Array Handle": "0x1000", "Size": f"{dimm['gib']} GB" if dimm else "No Module Installed"}
        fields |= {"Locator": slot, "Bank Locator": bank_of(slot), "Type": "DDR5" if dimm else "Unknown"}
        if dimm:
            fields |= {"Speed": "6400 MT/s", "Manufacturer": "Simulated Memory", "Serial Number": dimm["serial"]}
            fields |= {"Part Number": f"{dimm['model']:30}", "Configured Memory Speed": f"{dimm['speed']} MT/s"}
        yield _record(0x1100 + number, 17, 92, "Memory Device", fields)
    for number, slot in enumerate(SUPPLY_SLOTS):
        supply = parts["supplies"].get(slot, {})
        fields = {"Location": slot, "Serial Number": supply.get("serial", "Not Specified")}
        fields |= {"Model Part Number": supply.get("model", "Not Specified")}
        fields |= {"Status": f"Present, {supply['status']}" if supply else "Not Present", "Plugged": "Yes"}
        yield _record(0x2700 + number, 39, 22, "System Power Supply", fields)


def bank_of(slot: str) -> str:
    return f"P{int(slot[1]) - 1}_Node0_Channel{ord(slot[-2]) - ord('A')}_Dimm0"


def _smart_log(drive: Parts) -> str:
    log = {"critical_warning": drive["warning"], "temperature": 305, "avail_spare": 100, "spare_thresh": 10}
    log |= {"percent_used": drive["used"], "power_on_hours": str(drive["hours"]), "media_errors": str(drive["errors"])}
    return json.dumps(log, indent=2, separators=(",", ":"))


def _stamp(seconds: float, between: str = " ") -> str:
    return time.strftime(f"%m/%d/%y{between}%H:%M:%S UTC", time.gmtime(seconds))


def _ipmitool(parts: Parts) -> dict[str, str]:
    log, supplies = parts["log"], parts["supplies"]
    info = {
        "Version": "1.5 (v1.5, v2 compliant)",
        "Entries": len(log),
        "Free Space": f"{16 * (LOG_ENTRIES - len(log))} bytes ",
        "Last Del Time": _stamp(parts["erased"]) if parts["erased"] else "Not Available",
        "Overflow": str(len(log) >= LOG_ENTRIES).lower(),
    }
    return {
        "sel-info": "SEL Information\n" + "".join(f"{name:17}: {value}\n" for name, value in info.items()),
        "sel-elist": "".join(
            f"{number:4x} | {_stamp(it['at'], ' | ')} | {it['sensor']} | {it['text']} | {it['direction']}\n"
            for number, it in enumerate(log, 1)
        ),
        "sel-time": _stamp(parts["clock"]),
        "sdr-type": "".join(
            f"{f'PS{number} Status':16} | {0xC3 + number:02X}h | ok  | 10.{number} | "
            f"{supplies.get(slot, {}).get('sensor', '')}\n"
            for number, slot in enumerate(SUPPLY_SLOTS, 1)
        ),
    }


def _write(node: Node, parts: Parts) -> None:
    node.write_json(STATE, parts)
    answers = {f"ipmitool-{name}": text.encode() for name, text in _ipmitool(parts).items()}
    node.write_all(ANSWERS, {"dmidecode": "".join(_dmidecode(parts)), **answers})
    for address, drive in parts["drives"].items():
        device = f"nvme{DRIVES.index(address)}"
        node.write(f"{ANSWERS}/nvme-smart-log-{device}", _smart_log(drive))
        node.write_all(f"sys/class/nvme/{device}", {"model": f"{drive['model']:40}", "serial": f"{drive['serial']:20}"})


@contextlib.contextmanager
def changed(node: Node) -> Iterator[Parts]:
    parts = node.read_json(STATE)
    yield parts
    _write(node, parts)


def log_event(node: Node, sensor: str, text: str, direction: str = "Asserted", ago_s: int = 0) -> None:
    """The BMC's clock only moves from one entry to the next."""
    with changed(node) as parts:
        parts["clock"] += 1
        parts["log"].append({"at": parts["clock"] - ago_s, "sensor": sensor, "text": text, "direction": direction})


def count_memory_errors(node: Node, slot: str, corrected: int = 0, uncorrected: int = 0) -> None:
    """As ghes_edac does, which labels each DIMM as the BIOS does."""
    folder = f"{EDAC}/dimm{DIMM_SLOTS.index(slot)}"
    node.write(f"{folder}/dimm_label", f"{bank_of(slot)} {slot}")
    for kind, count in (("ce", corrected), ("ue", uncorrected)):
        for path in (f"{EDAC}/{kind}_count", f"{folder}/dimm_{kind}_count"):
            node.write(path, int(node.read(path, "0")) + count)


def _add_drive(node: Node, address: str) -> None:
    bus, device = int(address[5:7], 16), f"nvme{DRIVES.index(address)}"
    pci.add_device(
        node, port_of(address), None, pci.root_port(node), pci.BRIDGE_CLASS, pci.ROOT_PORT, range(bus, bus + 1)
    )
    folder = pci.add_device(node, address, port_of(address), (0x1B36, 0x0010), NVME_CLASS)
    pci.set_link(node, address, port_of(address), width=4)
    node.write(f"{folder}/max_link_width", 4)
    node.write_all(
        f"{folder}/nvme/{device}", {"state": "live", "firmware_rev": "1.2.0", "transport": "pcie", "address": address}
    )
    node.link(f"sys/class/nvme/{device}", f"{folder}/nvme/{device}")


def build(node: Node) -> None:
    for path, answer in SCRIPTS.items():
        node.write(path, f'#!/bin/sh\nexec cat "${{0%/usr/*}}/{ANSWERS}/{answer}"', 0o755)
    node.write("dev/ipmi0", b"")
    for address in DRIVES:
        _add_drive(node, address)

    def each(slots: tuple[str, ...], **part: object) -> Parts:
        return {slot: {"serial": new_serial(node, slot), **part} for slot in slots}

    gib, cpu = node.model["host_memory_gib"] // len(DIMM_SLOTS), node.read("proc/cpuinfo").split("\n")[2].split(": ")[1]
    parts = {
        "cpus": each(CPU_SLOTS, model=cpu),
        "dimms": each(DIMM_SLOTS, model=f"SIM-DDR5-{gib}G", gib=gib, speed=6000),
        "drives": each(DRIVES, model="SIM NVMe 7.68TB", warning=0, errors=0, used=0, hours=31),
        "supplies": each(SUPPLY_SLOTS, model="SIM-PSU-5250W", status="OK", sensor="Presence detected"),
    }
    clock = 1780000000
    cleared = {"at": clock - 86400, "sensor": "Event Logging Disabled #0x07", "text": "Log area reset/cleared"}
    _write(node, {**parts, "clock": clock, "erased": cleared["at"], "log": [{**cleared, "direction": "Asserted"}]})


def on_boot(node: Node) -> None:
    node.remove(EDAC)
    node.write_all(EDAC, {"ce_count": 0, "ue_count": 0})


@fault("host.dimms", subject="P2-DIMMC1")
def dimm_slot_empty(node: Node) -> None:
    """The BIOS finds no module in one of the 24 slots."""
    host.dimm_missing.plant(node)
    with changed(node) as parts:
        del parts["dimms"]["P2-DIMMC1"]


@fault("host.dimms", subject="P1-DIMMF1")
def dimm_slower(node: Node) -> None:
    """One memory module runs at 4800 MT/s."""
    with changed(node) as parts:
        parts["dimms"]["P1-DIMMF1"]["speed"] = 4800


@fault("host.dimms", subject="P1-DIMMB1")
def dimm_uncorrected_error(node: Node) -> None:
    """EDAC has counted an uncorrected error of one module."""
    count_memory_errors(node, "P1-DIMMB1", uncorrected=1)


@fault("host.nvme", subject=DRIVES[1], variables={"acceptance_overrides": {"host.nvme": {"sold_as_new": True}}})
def drive_used(node: Node) -> None:
    """A drive that was sold as new has run for two years."""
    with changed(node) as parts:
        parts["drives"][DRIVES[1]].update(hours=17520, used=14)


@fault("host.nvme", subject=DRIVES[2])
def drive_critical_warning(node: Node) -> None:
    """A drive says that its reliability is degraded."""
    with changed(node) as parts:
        parts["drives"][DRIVES[2]]["warning"] = 4


@fault("host.nvme", subject=DRIVES[3])
def drive_narrow_link(node: Node) -> None:
    """A drive's link has trained at x2."""
    pci.set_link(node, DRIVES[3], port_of(DRIVES[3]), width=2)


@fault("host.power", subject="PSU4")
def supply_dead(node: Node) -> None:
    """A power supply has failed since boot, so only the BMC knows."""
    with changed(node) as parts:
        parts["supplies"]["PSU4"]["sensor"] = "Presence detected, Failure detected"


@fault("host.event_log", "warn", subject="P2-DIMMG1")
def sel_memory_error(node: Node) -> None:
    """The BMC has logged an uncorrectable memory error. It fails a node that was read before."""
    log_event(node, "Memory #0x53", "Uncorrectable ECC (@DIMMG1(CPU2))")


@fault("host.event_log", "warn")
def sel_full(node: Node) -> None:
    """The BMC's event log has no room left."""
    with changed(node) as parts:
        boot = {"sensor": "OS Boot #0x01", "text": "C: boot completed", "direction": "Asserted"}
        parts["log"] += [{"at": parts["clock"] - ago, **boot} for ago in range(LOG_ENTRIES - len(parts["log"]), 0, -1)]
