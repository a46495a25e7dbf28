"""What the watch saw during a step and the rest after it, and which of that is a hardware fault."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypedDict

from ..base.facts import Counts, Gpu, Hop, Inventory, KernelLog, LogEntry, Severity
from ..base.words import Word
from ..collect.cper import CORRECTED, CperRecord, describe_records
from .link_states import FallenLink, Links, describe_fall

LEFT_THE_BUS = "the GPU left the PCI bus during the test"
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
    links: Links
    links_lost: dict[str, float]
    """How often each RDMA device's link has gone down."""
    rdma_devices: list[str]
    """At the end of a period, only those that were there at every look."""


class Snapshot(_SinceFormat1):
    counters: dict[str, dict[str, float]]
    """By PCI address and name. A counter that could not be read is left out."""
    unreadable: dict[str, str]


class LaterBoots(TypedDict):
    entries: list[LogEntry]
    node: Inventory
    """Its serials at collection. Parts may have been changed before any of these boots."""


class _WatchedSinceFormat1(TypedDict, total=False):
    fallen_links: list[FallenLink]
    """Slower or narrower than when the job began, even if they have recovered."""
    rested: bool
    """The period takes in a rest after the load."""
    cper: list[CperRecord]
    """The records that are new in this period."""
    cper_gap: str
    log_after_job: KernelLog
    """Of a job's last step, read in a later boot: what was logged from its end to the end of its own boot."""
    later_boots: LaterBoots
    """Likewise, in the boots between those two."""


class WatchResult(_WatchedSinceFormat1):
    before: Snapshot
    after: Snapshot
    kernel_log: KernelLog


class FaultCode(Word):
    COUNTER_GREW = "counter_grew"
    COUNTER_NOT_ZERO = "counter_not_zero"
    LINK_FELL = "link_fell"
    GPU_MISSING = "gpu_missing"
    KERNEL_LOG = "kernel_log"
    REBOOTED = "rebooted"
    CPER_RECORD = "cper_record"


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


def describe_counts(counts: Mapping[str, float]) -> str:
    return ", ".join(f"{name} is {count}" for name, count in counts.items())


def period_of(watched: WatchResult) -> str:
    return "during the test or the rest after it" if watched.get("rested") else "during the test"


def describe_reboot(watched: WatchResult | None) -> str:
    return f"the node rebooted {'in the rest after' if watched and watched.get('rested') else 'during'} the test"


def counted_before(watched: WatchResult, address: str) -> dict[str, float]:
    """The fatal counters that were not zero to begin with. A healthy GPU may have retired some pages."""
    before = watched["before"]
    counts = before["counters"].get(address, {}) if "links" in before else {}  # Format 1 is judged by growth alone.
    return {name: count for name, count in counts.items() if count and name in FATAL_COUNTERS and name != "bad_pages"}


def _counter_faults(watched: WatchResult) -> Iterator[HardwareFault]:
    after, unlisted = watched["after"]["counters"], watched["after"]["unreadable"].get("gpus")
    for address, before in watched["before"]["counters"].items():
        grown = growth(before, after.get(address, {}))
        if address not in after:
            text = f"the GPU was not found after the test: {unlisted}" if unlisted else LEFT_THE_BUS
            yield {"subject": address, "code": FaultCode.GPU_MISSING, "text": text}
        elif fatal := {name: amount for name, amount in grown.items() if name in FATAL_COUNTERS}:
            text = f"{period_of(watched)}: {describe_growth(fatal)}"
            yield {"subject": address, "code": FaultCode.COUNTER_GREW, "text": text}
        elif counted := counted_before(watched, address):
            text = f"as the test began: {describe_counts(counted)}"
            yield {"subject": address, "code": FaultCode.COUNTER_NOT_ZERO, "text": text}


def _logged_faults(entries: list[LogEntry], when: str) -> Iterator[HardwareFault]:
    for entry in entries:
        if entry["severity"] == Severity.FAULT:
            text = f"logged {when}: {(entry['message'] or entry['line'])[:400]}"
            yield {"subject": entry["address"] or "host", "code": FaultCode.KERNEL_LOG, "text": text}


def cper_by_gpu(watched: WatchResult, corrected: bool) -> dict[str, str]:
    """The new records of either sort, in words."""
    records: dict[str, list[CperRecord]] = {}
    for record in (it for it in watched.get("cper", []) if (it["severity"] == CORRECTED) == corrected):
        records.setdefault(record["gpu"], []).append(record)
    return {gpu: f"{period_of(watched)}: {describe_records(own)}" for gpu, own in records.items()}


def hardware_faults(watched: WatchResult | None, rebooted: bool = False) -> list[HardwareFault]:
    """Any of these fails a tool's module. They need no limit from a profile."""
    faults: list[HardwareFault] = []
    if rebooted:
        faults.append({"subject": "reboot", "code": FaultCode.REBOOTED, "text": describe_reboot(watched)})
    if watched:
        faults += _counter_faults(watched)
        for fall in watched.get("fallen_links", []):
            text = f"{period_of(watched)}: {describe_fall(fall)}"
            faults.append({"subject": fall["gpu"], "code": FaultCode.LINK_FELL, "text": text})
        for gpu, text in cper_by_gpu(watched, corrected=False).items():
            faults.append({"subject": gpu or "host", "code": FaultCode.CPER_RECORD, "text": text})
        faults += _logged_faults(watched["kernel_log"]["entries"], period_of(watched))
        if "log_after_job" in watched:
            faults += _logged_faults(watched["log_after_job"]["entries"], "after the job")
        if "later_boots" in watched:
            faults += _logged_faults(watched["later_boots"]["entries"], "after the job")
    return faults


def shows_new_fault(watched: WatchResult) -> bool:
    """This stops a plan. A count from before the job does not: it may have been waived."""
    return any(fault["code"] != FaultCode.COUNTER_NOT_ZERO for fault in hardware_faults(watched))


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
    return [reason for reason in (counters, log_gap(watched), watched.get("cper_gap")) if reason]


def not_counted(names: Iterable[str]) -> str:
    return f"not counted during the test: {', '.join(sorted(names))}"
