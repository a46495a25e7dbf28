"""The step of a node that is part of another's fabric job. It does nothing, so that the runner's watch goes on."""

from __future__ import annotations

import signal
import threading
import time

from ...collect.host import BOOT_ID
from ..context import TICK_S, StepContext
from ..outcome import ToolResult, outcome_of


class IdleResult(ToolResult, total=False):
    shut_down: bool
    """It ended because the node was shutting down in good order. A crash leaves no result at all."""


def run_idle(context: StepContext, _params: object) -> IdleResult:
    machine, terminated = context.machine, threading.Event()
    signal.signal(signal.SIGTERM, lambda *_signal: terminated.set())
    boot_id, until = machine.read_value(BOOT_ID), time.monotonic() + context.timeout_s
    while time.monotonic() < until and machine.exists(context.folder) and not context.tick():
        if terminated.is_set() or machine.read_value(BOOT_ID) != boot_id:
            return {**outcome_of([], []), "shut_down": True}
        time.sleep(TICK_S)
    return {**outcome_of([], []), "shut_down": False}
