"""Reads the live OS settings of AMD's tuning guide. Each function raises Unreadable when it cannot tell."""

from __future__ import annotations

import posixpath
import re

from ..base.facts import Limit
from ..base.machine import Machine, Unreadable
from .pci import DEVICES

NUMA_BALANCING = "/proc/sys/kernel/numa_balancing"
MULTI_RAIL = {
    "net.ipv4.conf.all.rp_filter": "2",
    "net.ipv4.conf.all.arp_ignore": "2",
    "net.ipv4.conf.all.arp_announce": "1",
}
_ACS_ID, _FIRST_EXTENDED = 0x000D, 0x100
_CPUS = "/sys/devices/system/cpu"
_LIMIT_ROWS = {"memlock": "Max locked memory", "nofile": "Max open files"}


def sysctl_path(key: str) -> str:
    return "/proc/sys/" + key.replace(".", "/")


def deep_idle_states(machine: Machine) -> dict[str, str]:
    """The folder and name of C2 and each deeper state on every CPU. Names decide: on Intel, index 2 is C1E."""
    if not machine.exists(f"{_CPUS}/cpu0"):
        raise Unreadable(f"{_CPUS} lists no CPU")
    names = {
        posixpath.dirname(path): machine.read_text(path).strip()
        for path in machine.glob(f"{_CPUS}/cpu[0-9]*/cpuidle/state*/name")
    }
    return {folder: name for folder, name in names.items() if re.match("C([2-9]|1[0-9])", name)}


def enabled_idle_states(machine: Machine) -> dict[str, int]:
    """On how many CPUs each deep state is on."""
    counts: dict[str, int] = {}
    for folder, name in deep_idle_states(machine).items():
        if machine.read_text(f"{folder}/disable").strip() != "1":
            counts[name] = counts.get(name, 0) + 1
    return counts


def login_limits(machine: Machine) -> dict[str, Limit]:
    """Soft and hard limits of this login, as `unlimited` or a number. memlock is in bytes."""
    table, limits = machine.read_text("/proc/self/limits"), {}
    for name, row in _LIMIT_ROWS.items():
        found = re.search(rf"(?m)^{row} +(unlimited|[0-9]+) +(unlimited|[0-9]+) ", table)
        if not found:
            raise Unreadable(f"/proc/self/limits has no row '{row}'")
        limits[name] = Limit(soft=found[1], hard=found[2])
    return limits


def acs_controls(machine: Machine) -> dict[str, str]:
    """The ACS control word, in hex, of each device that has one."""
    found = {}
    for address in machine.listdir(DEVICES):
        config, at, seen = machine.read_bytes(f"{DEVICES}/{address}/config"), _FIRST_EXTENDED, set()
        while _FIRST_EXTENDED <= at <= len(config) - 8 and at not in seen:
            seen.add(at)
            header = int.from_bytes(config[at : at + 4], "little")
            if header & 0xFFFF == _ACS_ID:
                found[address] = f"{int.from_bytes(config[at + 6 : at + 8], 'little'):04x}"
            at = header >> 20 & 0xFFC
    return found
