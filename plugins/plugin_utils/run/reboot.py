"""The controller's side of a reboot: the refusals before it, the wait, and what counts as coming back right."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

from ...module_utils.remediation.reboot import Condition
from ..records.archive import Archive
from ..verdict.fabric import running_job
from ..verdict.history import History
from .errors import BecomeFailed, ModuleFailed, Unreachable

_NOT_UP_YET = ("initializing", "starting", "stopping")
_LONGEST_PAUSE_S = 10
_DRIVER_PATIENCE_S = 300


class RebootFailed(Exception):
    pass


class Rebooted(TypedDict, total=False):
    changed: bool
    busy: list[str]
    seconds: int


def work_on_record(folder: str, host: str) -> list[str]:
    """A node that waits for its turn in a fabric job runs nothing, but its record names the job."""
    archive = Archive(folder)
    if not archive.runs():  # Taking the lock would make the folder.
        return []
    with archive.locked():
        job = running_job(History(archive.history_of(host)))
    return (
        [f"it is part of fabric job {job['id']} on {job['head']}, which accept.yml has yet to collect"] if job else []
    )


def _lacks_driver(before: Condition, after: Condition) -> bool:
    """A GPU can be on the bus and still be of no use. A blacklisted driver may have been loaded by hand all along."""
    by_hand = before["driver_blacklisted"] and after["driver_blacklisted"] and not after["driver_loaded"]
    return after["driven_gpus"] < before["driven_gpus"] and not by_hand


@dataclass
class Reboot:
    call: Callable[[Mapping[str, str]], Mapping[str, object]]
    """Runs the module `node_reboot` on the node."""
    reconnect: Callable[[], None]
    local: bool
    sysroot: str | None
    controller_boot_id: str | None
    on_record: Sequence[str] = ()
    """The work that the controller knows the node to have."""

    def _condition(self) -> Condition:
        return cast(Condition, self.call({"step": "probe"}))

    def probe(self) -> Condition:
        if self.local and os.path.realpath(self.sysroot or "/") == "/":
            raise RebootFailed("not rebooted: the connection is local, so this would reboot the controller")
        try:
            found = self._condition()
        except (Unreachable, ModuleFailed) as problem:
            raise RebootFailed(f"not rebooted: {problem}") from problem
        if found["boot_id"] == self.controller_boot_id:
            raise RebootFailed("not rebooted: this host is the controller, or shares its kernel")
        busy = [*self.on_record, *found["busy"]]
        obstacles = list(dict.fromkeys([*found.get("obstacles", []), *busy]))
        return {**found, "busy": busy, "obstacles": obstacles}

    def run(self, timeout_s: float, preview: bool) -> Rebooted:
        before = self.probe()
        if before["obstacles"]:
            raise RebootFailed(f"not rebooted: {'; '.join(before['obstacles'][:4])}")
        if preview:
            return {"changed": True, "busy": []}
        started, refusal, lost = time.monotonic(), "", ""
        try:
            refusal = str(self.call({"step": "reboot", "boot_id": before["boot_id"]})["refusal"] or "")
        except BecomeFailed as problem:
            refusal = str(problem)
        except (Unreachable, ModuleFailed) as problem:  # Usually the shutdown, cutting the answer off.
            lost = f" (the request ended with: {problem})"
        if refusal:
            raise RebootFailed(f"not rebooted: {refusal}")
        after = self._wait(before, timeout_s, lost)
        if after["system_state"] == "maintenance":
            raise RebootFailed("the node came back in emergency mode")
        if after["gpus"] < before["gpus"]:
            raise RebootFailed(f"the node came back with {after['gpus']} of its {before['gpus']} GPUs")
        if _lacks_driver(before, after):
            raise RebootFailed(
                f"the node came back, but amdgpu drives {after['driven_gpus']} of its {before['driven_gpus']} GPUs: "
                + ("read its kernel log" if after["driver_loaded"] else "it is not loaded, which the remedy os does")
            )
        return {"changed": True, "busy": after["busy"], "seconds": round(time.monotonic() - started)}

    def _wait(self, before: Condition, timeout_s: float, lost: str) -> Condition:
        old_boot, driver_deadline = before["boot_id"], 0.0
        deadline, pause = time.monotonic() + timeout_s, 0.1 if self.sysroot else 2.0
        while True:
            time.sleep(min(pause, timeout_s))
            self.reconnect()
            try:
                found = self._condition()
            except (Unreachable, ModuleFailed) as problem:
                why = f"it does not answer, so look at its console ({' '.join(str(problem).split())[:200]})"
            else:
                if found["boot_id"] != old_boot and found["system_state"] not in _NOT_UP_YET:
                    # The driver can still be taking on GPUs when the system calls itself started.
                    driver_deadline = driver_deadline or min(deadline, time.monotonic() + _DRIVER_PATIENCE_S)
                    if not _lacks_driver(before, found) or time.monotonic() >= driver_deadline:
                        return found
                why = f"it never went down{lost}" if found["boot_id"] == old_boot else "it is still starting"
            if time.monotonic() >= deadline:
                raise RebootFailed(f"the node is not back after {timeout_s:g} s: {why}")
            pause = min(pause * 1.5, _LONGEST_PAUSE_S)
