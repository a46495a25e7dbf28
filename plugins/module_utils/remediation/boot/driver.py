"""Tells whether the next boot would leave the GPUs without their driver."""

from __future__ import annotations

from ...base.cmdline import unmet
from ...base.machine import Machine, Unreadable
from ...collect.boot_entries import read_setup
from ...collect.os_settings import amdgpu_at_boot
from ..saved import Refused, Saved

NO_DRIVER = (
    "the next boot blacklists amdgpu and nothing loads it, so the GPUs would have no driver. "
    "Apply the remedy os, which loads it, or roll the remedy kernel back"
)


def _blacklists(line: str) -> bool:
    return not unmet(line, ["modprobe.blacklist=amdgpu"])


def next_line(machine: Machine) -> str:
    """Empty where the boot loader cannot be read."""
    try:
        return read_setup(machine).default.line
    except Unreadable:
        return ""


def lacks_driver(machine: Machine, line: str) -> bool:
    return _blacklists(line) and not amdgpu_at_boot(machine)["loaded_by"]


def would_lose_driver(machine: Machine) -> bool:
    """A node that the site itself has set up to boot without the driver loses nothing by one more such boot."""
    if not lacks_driver(machine, next_line(machine)):
        return False
    try:
        before_remedy = Saved.load(machine, "kernel").notes.get("line")
    except Refused:
        return True
    ours = before_remedy is not None and not _blacklists(before_remedy)
    return ours or not amdgpu_at_boot(machine)["blacklisted"]


def about_host(machine: Machine, warning: str) -> str:
    """Ansible names no host in a warning, and shows equal ones only once."""
    return f"{machine.read_value('/proc/sys/kernel/hostname') or 'this node'}: {warning}"
