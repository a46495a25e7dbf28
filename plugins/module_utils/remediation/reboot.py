"""The node's side of a reboot."""

from __future__ import annotations

import contextlib
from typing import TypedDict

from ..base.machine import Machine, Unreadable
from ..collect.host import BOOT_ID
from ..collect.os_settings import amdgpu_at_boot
from ..collect.pci import driver_of, gpu_addresses
from .activity import work_in_progress
from .boot.driver import NO_DRIVER, would_lose_driver
from .boot.images import boot_problem


class Condition(TypedDict):
    boot_id: str
    system_state: str
    gpus: int
    driven_gpus: int
    driver_loaded: bool
    driver_blacklisted: bool
    busy: list[str]
    obstacles: list[str]
    """What rules a reboot out, whatever the remedies do: `busy`, and a boot entry that would fail."""


def condition(machine: Machine) -> Condition:
    state = ""
    with contextlib.suppress(Unreadable):  # No systemd.
        state = machine.run(["systemctl", "is-system-running"]).stdout.strip()
    gpus, busy = gpu_addresses(machine), work_in_progress(machine)
    return {
        "boot_id": machine.read_text(BOOT_ID).strip(),
        "system_state": state,
        "gpus": len(gpus),
        "driven_gpus": sum(driver_of(machine, address) == "amdgpu" for address in gpus),
        "driver_loaded": machine.exists("/sys/module/amdgpu"),
        "driver_blacklisted": amdgpu_at_boot(machine)["blacklisted"],
        "busy": busy,
        "obstacles": list(filter(None, [boot_problem(machine), *busy])),
    }


def start(machine: Machine, boot_id: str) -> str:
    """Returns why the node was not rebooted, or nothing."""
    if machine.read_text(BOOT_ID).strip() != boot_id:  # Ansible sent the request again after a lost connection.
        return ""
    if busy := work_in_progress(machine):
        return busy[0]
    if unbootable := boot_problem(machine):
        return unbootable
    if would_lose_driver(machine):
        return NO_DRIVER
    try:
        answer = machine.run(["reboot"])
    except Unreadable as problem:
        return str(problem)
    killed_by_the_shutdown = (answer.exit_code or 0) < 0
    return "" if killed_by_the_shutdown else answer.problem
