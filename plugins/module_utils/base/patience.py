"""Reading a sick device's sysfs file can block in the kernel for good, where no signal or time limit reaches it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from .machine import Machine

PATIENCE_S = 4
T = TypeVar("T")

_stuck: dict[tuple[str, str], threading.Thread] = {}


def answers(machine: Machine, devices: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
    """From the devices that answer in time. One that still owes an earlier answer is not asked again."""
    found: dict[str, T] = {}
    threads = {}

    def ask(device: str) -> None:
        found[device] = read(device)

    for device in devices:
        earlier = _stuck.get((machine.sysroot, device))
        if not (earlier and earlier.is_alive()):
            threads[device] = threading.Thread(target=ask, args=(device,), daemon=True)
            threads[device].start()
    deadline = time.monotonic() + PATIENCE_S
    for device, thread in threads.items():
        thread.join(max(deadline - time.monotonic(), 0))
        if thread.is_alive():
            _stuck[machine.sysroot, device] = thread
    return {device: found[device] for device in threads if device in found}
