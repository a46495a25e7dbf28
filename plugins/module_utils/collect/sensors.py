"""The sensors of the GPUs, NICs and drives, from sysfs. No process is started."""

from __future__ import annotations

import contextlib
import posixpath
import re

from ..base.machine import Machine, Unreadable
from ..base.patience import answers
from .gpu_metrics import parse_load_figures
from .pci import ADDRESS, DEVICES

Figures = dict[str, int]
# Each file, and how many of its units make one of ours. These GPUs have no edge sensor, so no temp1.
HWMON_FILES = {
    "hotspot_c": ("temp2_input", 10**3),
    "memory_c": ("temp3_input", 10**3),
    "power_w": ("power1_input", 10**6),
    "cap_w": ("power1_cap", 10**6),
    "gfx_mhz": ("freq1_input", 10**6),
    "memory_mhz": ("freq2_input", 10**6),
    "hotspot_limit_c": ("temp2_crit", 10**3),
    "memory_limit_c": ("temp3_crit", 10**3),
}
USE_FILES = {"gfx_percent": ("gpu_busy_percent", 1), "memory_percent": ("mem_busy_percent", 1)}
OTHER_FILES = {"temperature_c": ("temp1_input", 10**3), "limit_c": ("temp1_crit", 10**3)}
NETWORK_CLASS, STORAGE_CLASS = "0x02", "0x01"
NO_READING = 0xFFFF
"""What the firmware gives for a figure that it lacks. Nor is any part at 0 C."""
ENERGY_UNITS_PER_J = 1 << 16


def _figures(machine: Machine, folder: str, files: dict[str, tuple[str, int]]) -> Figures:
    texts = {name: machine.read_value(f"{folder}/{file}") or "" for name, (file, _scale) in files.items()}
    found = {name: int(text) // files[name][1] for name, text in texts.items() if re.fullmatch("[0-9]{1,20}", text)}
    return {name: value for name, value in found.items() if value < NO_READING and (value or not name.endswith("_c"))}


def read_gpu(machine: Machine, address: str) -> Figures:
    """What can be read now. The hwmon folder gets a new number when the driver is bound again."""
    folder = f"{DEVICES}/{address}"
    found = _figures(machine, folder, USE_FILES)
    for hwmon in machine.glob(f"{folder}/hwmon/hwmon*")[:1]:
        found.update(_figures(machine, hwmon, HWMON_FILES))
    with contextlib.suppress(Unreadable):
        found.update(parse_load_figures(machine.read_bytes(f"{folder}/gpu_metrics")))
    if "energy" in found:
        found["energy_j"] = found.pop("energy") // ENERGY_UNITS_PER_J
    return found


def other_sensors(machine: Machine) -> dict[str, str]:
    """The hwmon folder of each NIC, by PCI address, and of each drive, by its name."""
    found = {}
    for folder in machine.glob("/sys/class/hwmon/hwmon*"):
        owner = posixpath.dirname(machine.realpath(folder)).removesuffix("/hwmon")
        address = next(filter(ADDRESS.match, reversed(owner.split("/"))), None)
        kind = (machine.read_value(f"{DEVICES}/{address}/class") or "") if address else ""
        if kind.startswith((NETWORK_CLASS, STORAGE_CLASS)):
            found[posixpath.basename(owner)] = folder
    return found


def read_all(machine: Machine, gpus: list[str], others: dict[str, str]) -> dict[str, Figures]:
    """By device. One that does not answer in time is left out."""

    def read(device: str) -> Figures:
        return _figures(machine, others[device], OTHER_FILES) if device in others else read_gpu(machine, device)

    return answers(machine, [*gpus, *others], read)
