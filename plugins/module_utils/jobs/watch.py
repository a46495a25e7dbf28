"""The error counters before and after a step, and the kernel log in between."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TypedDict

from ..base.facts import Counts, Gpu, Hop, KernelLog, Severity
from ..base.machine import Machine
from ..base.words import Word
from ..collect.gather import gather
from ..collect.kernel_log.read import LogFollower

LOG_INTERVAL_S = 60
LEFT_THE_BUS = "the GPU left the PCI bus during the test"
REBOOTED_DURING_TEST = "the node rebooted during the test"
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


def _pcie_counters(hops: list[Hop]) -> Counts:
    counts: Counts = {}
    for kind in ("correctable", "nonfatal", "fatal"):
        readable = [count for hop in hops if (count := hop["aer"][kind]) is not None]
        counts[f"aer_{kind}"] = sum(readable) if readable else None
    counts["pcie_fatal_status"] = sum("FatalErr" in (hop["errors"] or []) or not hop["responding"] for hop in hops)
    return counts


def counters_of(gpu: Gpu) -> dict[str, float]:
    """Every readable error count of one GPU, with those of the bridges above it added in."""
    counts = {**(gpu.get("counters") or {}), **_pcie_counters(gpu["hops"])}
    pages = list(gpu["bad_pages"].values()) if gpu.get("bad_pages") else []
    if pages and None not in pages:  # Their sum, since a page is pending before it is retired.
        counts["bad_pages"] = sum(count for count in pages if isinstance(count, int))
    links = gpu.get("xgmi_links") or []
    if set(links) - {"N/A", "SELF"}:
        counts["xgmi_links_down"] = sum("D" in state.split("/") for state in links)
    return {name: count for name, count in counts.items() if count is not None}


def growth(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    # A counter that fell was reset, so all that it shows is new.
    grown = {
        name: count - before[name] if count >= before[name] else count
        for name, count in after.items()
        if name in before
    }
    return {name: amount for name, amount in grown.items() if amount}


def describe_growth(grown: Mapping[str, float]) -> str:
    return ", ".join(f"{name} +{amount}" for name, amount in grown.items())


def _counter_faults(watched: WatchResult) -> Iterator[HardwareFault]:
    after, unlisted = watched["after"]["counters"], watched["after"]["unreadable"].get("gpus")
    for address, before in watched["before"]["counters"].items():
        grown = growth(before, after.get(address, {}))
        if address not in after:
            text = f"the GPU was not found after the test: {unlisted}" if unlisted else LEFT_THE_BUS
            yield {"subject": address, "code": FaultCode.GPU_MISSING, "text": text}
        elif fatal := {name: amount for name, amount in grown.items() if name in FATAL_COUNTERS}:
            text = f"during the test: {describe_growth(fatal)}"
            yield {"subject": address, "code": FaultCode.COUNTER_GREW, "text": text}


def hardware_faults(watched: WatchResult | None, rebooted: bool = False) -> list[HardwareFault]:
    """Any of these stops a plan, and fails a tool's module."""
    faults: list[HardwareFault] = []
    if rebooted:
        faults.append({"subject": "reboot", "code": FaultCode.REBOOTED, "text": REBOOTED_DURING_TEST})
    if watched:
        faults += _counter_faults(watched)
        for entry in watched["kernel_log"]["entries"]:
            if entry["severity"] == Severity.FAULT:
                text = f"logged during the test: {(entry['message'] or entry['line'])[:400]}"
                faults.append({"subject": entry["address"] or "host", "code": FaultCode.KERNEL_LOG, "text": text})
    return faults


def _counted_memory(snapshot: Snapshot, address: str) -> bool:
    """A format 1 snapshot does not say, so its total is believed."""
    has_total = "ecc_uncorrectable" in snapshot["counters"].get(address, {})
    return has_total and address in snapshot.get("memory_counted", [address])


def unread_counters(watched: WatchResult, addresses: Iterable[str]) -> str:
    """Why the counters of these GPUs cannot show a fault. Empty if they can."""
    before, after = watched["before"], watched["after"]

    def were_read(address: str) -> bool:
        still_read = set(before["counters"].get(address, {})) <= set(after["counters"].get(address, {}))
        return still_read and _counted_memory(before, address) and _counted_memory(after, address)

    if before["counters"] and all(map(were_read, addresses)):
        return ""
    reasons = [*after["unreadable"].values(), *before["unreadable"].values()]
    reason = reasons[0] if reasons else "amd-smi gave N/A for some, or error reporting was off"
    return f"the error counters could not be read around the test: {reason}"


def log_gap(watched: WatchResult) -> str:
    gap = watched["kernel_log"]["gap"]
    return gap and f"the kernel log of the test is not whole: {gap}"


def blind_spots(watched: WatchResult) -> list[str]:
    """Why an empty list of hardware faults would prove little."""
    before, after = watched["before"]["counters"], watched["after"]["counters"]
    late = {name for gpu in after for name in after[gpu] if name in FATAL_COUNTERS and name not in before.get(gpu, {})}
    counters = unread_counters(watched, after) or (not_counted(late) if late else "")
    return [reason for reason in (counters, log_gap(watched)) if reason]


def not_counted(names: Iterable[str]) -> str:
    return f"not counted during the test: {', '.join(sorted(names))}"


class Watch:
    def __init__(self, machine: Machine, tool_timeout_s: float) -> None:
        self.machine, self.tool_timeout_s = machine, tool_timeout_s
        self.log = LogFollower(machine)
        self.before = self._snapshot()
        self._read_at = time.monotonic()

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
        if time.monotonic() - self._read_at > LOG_INTERVAL_S:
            self.log.catch_up()
            self._read_at = time.monotonic()

    def finish(self) -> WatchResult:
        after = self._snapshot()
        self.log.catch_up()
        return {"before": self.before, "after": after, "kernel_log": self.log.facts()}
