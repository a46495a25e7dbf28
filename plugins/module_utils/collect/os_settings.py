"""The OS settings that remedies change, and the command line of the next boot."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ..base.cmdline import unmet
from ..base.machine import Facts, Machine, Unreadable
from . import os_state
from .boot_entries import read_setup
from .reading import Reading

_STARTED_AT_BOOT = (
    "/etc/systemd/system/*.wants/*.service",
    "/etc/rc.local",
    "/etc/crontab",
    "/etc/cron.d/*",
    "/var/spool/cron/root",
    "/var/spool/cron/*/root",
)


def _files_with(machine: Machine, patterns: tuple[str, ...], line: str) -> list[str]:
    paths = [path for pattern in patterns for path in machine.glob(pattern)]
    return [path for path in paths if re.search(line, machine.read_value(path) or "", re.MULTILINE)]


def amdgpu_at_boot(machine: Machine) -> Facts:
    on_the_line = not unmet(machine.read_text("/proc/cmdline"), ["modprobe.blacklist=amdgpu"])
    in_files = _files_with(machine, ("/etc/modprobe.d/*.conf",), r"^\s*blacklist\s+amdgpu\s*$")
    loaders = _files_with(machine, _STARTED_AT_BOOT, r"^(?!ExecStop)[^#\n]*\bmodprobe +(-[qv] +)*amdgpu\b")
    return {"blacklisted": on_the_line or bool(in_files), "loaded_by": loaders}


def _acs(machine: Machine) -> dict[str, str]:
    if not machine.privileged:
        raise Unreadable("ACS can be read only by root")
    return os_state.acs_controls(machine)


def _multi_rail(machine: Machine) -> dict[str, str]:
    return {key: machine.read_text(os_state.sysctl_path(key)).strip() for key in os_state.MULTI_RAIL}


_READERS: dict[str, dict[str, Callable[[Machine], Any]]] = {
    "os_settings": {
        "numa_balancing": lambda machine: machine.read_text(os_state.NUMA_BALANCING).strip(),
        "deep_idle_states": os_state.enabled_idle_states,
        "limits": os_state.login_limits,
        "acs": _acs,
        "multi_rail": _multi_rail,
    },
    "next_boot": {"cmdline": lambda machine: read_setup(machine).default.line, "amdgpu": amdgpu_at_boot},
}


def collect_os_settings(reading: Reading) -> None:
    for topic, readers in _READERS.items():
        found = reading.facts[topic] = {}
        for name, read in readers.items():
            with reading.attempt(f"{topic}.{name}"):
                found[name] = read(reading.machine)
