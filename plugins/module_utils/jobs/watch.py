"""The error counters before and after a step, and the kernel log in between."""

from __future__ import annotations

import time
from typing import TypedDict

from ..base.facts import Gpu, KernelLog
from ..base.machine import Machine
from ..base.words import Word
from ..collect.gather import gather
from ..collect.kernel_log.patterns import FAULT
from ..collect.kernel_log.read import LogFollower

LOG_INTERVAL_S = 60
FATAL_COUNTERS = (
    "ecc_uncorrectable",
    "ecc_deferred",
    "xgmi_uncorrectable",
    "xgmi_deferred",
    "xgmi_links_down",
    "bad_pages",
    "aer_fatal",
    "aer_nonfatal",
    "pcie_fatal_status",
)


class _SinceFormat1(TypedDict, total=False):
    memory_counted: list[str]
    """The GPUs whose memory controller gave an error count."""


class Snapshot(_SinceFormat1):
    counters: dict[str, dict[str, float]]
    """By PCI address and name. A counter that could not be read is left out."""
    unreadable: dict[str, str]


class WatchResult(TypedDict):
    before: Snapshot
    after: Snapshot
    kernel_log: KernelLog


class FaultCode(Word):
    COUNTER_GREW = "counter_grew"
    GPU_MISSING = "gpu_missing"
    KERNEL_LOG = "kernel_log"
    REBOOTED = "rebooted"


class HardwareFault(TypedDict):
    subject: str
    """A PCI address, `reboot`, or `host` where the kernel log names no device."""
    code: FaultCode
    text: str


def counts_memory_errors(gpu: Gpu) -> bool:
    """amd-smi's ECC totals pass over blocks that are off or unreadable, so a total of 0 proves nothing alone."""
    return (gpu.get("ecc_blocks") or {}).get("UMC", {}).get("uncorrectable") is not None


def counters_of(gpu: Gpu) -> dict[str, float]:
    """Every readable error count of one GPU, with those of the bridges above it added in."""
    counts = dict(gpu.get("counters") or {})
    for kind in ("correctable", "nonfatal", "fatal"):
        readable = [count for hop in gpu["hops"] if (count := hop["aer"][kind]) is not None]
        counts[f"aer_{kind}"] = sum(readable) if readable else None
    counts["pcie_fatal_status"] = sum(
        "FatalErr" in (hop["errors"] or []) or not hop["responding"] for hop in gpu["hops"]
    )
    pages = [
        gpu.get("bad_pages", {}).get("retired"),
        gpu.get("bad_pages", {}).get("pending"),
        gpu.get("bad_pages", {}).get("unreservable"),
    ]
    if None not in pages:  # Their sum, since a page is pending before it is retired.
        counts["bad_pages"] = sum(filter(None, pages))
    if set(gpu.get("xgmi_links") or ()) - {"N/A", "SELF"}:
        counts["xgmi_links_down"] = sum("D" in state.split("/") for state in gpu["xgmi_links"] or ())
    return {name: count for name, count in counts.items() if count is not None}


def growth(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    # A counter that fell was reset, so all that it shows is new.
    grown = {
        name: count - before[name] if count >= before[name] else count
        for name, count in after.items()
        if name in before
    }
    return {name: amount for name, amount in grown.items() if amount}


def saw_fault(watched: WatchResult) -> bool:
    before, after = watched["before"]["counters"], watched["after"]["counters"]
    return any(entry["severity"] == FAULT for entry in watched["kernel_log"]["entries"]) or any(
        address not in after or set(growth(counts, after[address])) & set(FATAL_COUNTERS)
        for address, counts in before.items()
    )


class Watch:
    def __init__(self, machine: Machine, tool_timeout_s: float) -> None:
        self.machine, self.tool_timeout_s = machine, tool_timeout_s
        self.log = LogFollower(machine)
        self.before = self._snapshot()
        self._looked_at = time.monotonic()

    def _snapshot(self) -> Snapshot:
        facts = gather(self.machine, ["counters"], self.tool_timeout_s)
        gpus = facts.get("gpus", {})
        return {
            "counters": {address: counters_of(gpu) for address, gpu in gpus.items()},
            "memory_counted": [address for address, gpu in gpus.items() if counts_memory_errors(gpu)],
            "unreadable": facts["unreadable"],
        }

    def tick(self) -> None:
        """Read on before the ring buffer can wrap."""
        if time.monotonic() - self._looked_at > LOG_INTERVAL_S:
            self.log.catch_up()
            self._looked_at = time.monotonic()

    def finish(self) -> WatchResult:
        after = self._snapshot()
        self.log.catch_up()
        return {"before": self.before, "after": after, "kernel_log": self.log.facts()}
