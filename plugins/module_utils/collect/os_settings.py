"""The OS settings that remedies change, and the command line of the next boot."""

from __future__ import annotations

import re

from ..base.cmdline import unmet
from ..base.facts import DriverAtBoot, NextBoot, OsSettings
from ..base.machine import Machine, Unreadable
from ..base.secrets import without_secrets_on_cmdline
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


def amdgpu_at_boot(machine: Machine) -> DriverAtBoot:
    on_the_line = not unmet(machine.read_text("/proc/cmdline"), ["modprobe.blacklist=amdgpu"])
    in_files = _files_with(machine, ("/etc/modprobe.d/*.conf",), r"^\s*blacklist\s+amdgpu\s*$")
    loaders = _files_with(machine, _STARTED_AT_BOOT, r"^(?!ExecStop)[^#\n]*\bmodprobe +(-[qv] +)*amdgpu\b")
    return {"blacklisted": on_the_line or bool(in_files), "loaded_by": loaders}


def collect_os_settings(reading: Reading) -> None:
    machine = reading.machine
    live = reading.facts["os_settings"] = OsSettings()
    with reading.attempt("os_settings.numa_balancing"):
        live["numa_balancing"] = machine.read_text(os_state.NUMA_BALANCING).strip()
    with reading.attempt("os_settings.deep_idle_states"):
        live["deep_idle_states"] = os_state.enabled_idle_states(machine)
    with reading.attempt("os_settings.limits"):
        live["limits"] = os_state.login_limits(machine)
    with reading.attempt("os_settings.acs"):
        if not machine.privileged:
            raise Unreadable("ACS can be read only by root")
        live["acs"] = os_state.acs_controls(machine)
    with reading.attempt("os_settings.multi_rail"):
        live["multi_rail"] = {key: machine.read_text(os_state.sysctl_path(key)).strip() for key in os_state.MULTI_RAIL}
    next_boot = reading.facts["next_boot"] = NextBoot()
    with reading.attempt("next_boot.cmdline"):
        next_boot["cmdline"] = without_secrets_on_cmdline(read_setup(machine).default.line)
    with reading.attempt("next_boot.amdgpu"):
        next_boot["amdgpu"] = amdgpu_at_boot(machine)
