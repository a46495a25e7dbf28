"""Reading a sick device's sysfs file can block in the kernel for good, where no signal or time limit reaches it."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from .machine import Machine

USUAL_S, PATIENCE_S = 0.25, 4
T = TypeVar("T")

_stuck: dict[tuple[str, str], threading.Thread] = {}


def answers(machine: Machine, devices: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
    """From the devices that answer in time. One that still owes an earlier answer is not asked again."""
    wanted = [it for it in devices if not (earlier := _stuck.get((machine.sysroot, it))) or not earlier.is_alive()]
    waiting, asked, found = list(wanted), dict[str, threading.Thread](), dict[str, T]()

    def ask() -> None:
        with contextlib.suppress(IndexError):  # None is waiting.
            while device := waiting.pop(0):
                asked[device] = threading.current_thread()
                found[device] = read(device)

    def start(count: int, seconds: float) -> None:
        for _thread in range(count):
            threads.append(threading.Thread(target=ask, daemon=True))
            threads[-1].start()
        deadline = time.monotonic() + seconds
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    threads: list[threading.Thread] = []
    start(1, USUAL_S)
    start(len(waiting), PATIENCE_S)  # One is holding up the rest.
    _stuck.update({(machine.sysroot, it): asked[it] for it in wanted if it in asked and it not in found})
    return {device: found[device] for device in wanted if device in found}
