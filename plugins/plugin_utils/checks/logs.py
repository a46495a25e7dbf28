"""The kernel log. The node sorts its lines; this decides what each sort means."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.kernel.log_patterns import CORRECTED, DRIVER_ERROR, FAULT, SUSPECT
from .. import values
from .evidence import need
from .model import (
    FAIL,
    HOST,
    PASS,
    UNKNOWN,
    UNTIL_ANY_PART_CHANGES,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    WARN,
    Check,
    Facts,
    Finding,
    Rule,
)

EXPECTED = "no fault in the kernel log"
LIMITS = {
    "allow": values.list_of(values.pattern),
    "unrecognised": values.one_of(WARN, FAIL),
    "max_corrected": values.number,
}
DEFAULTS = {"allow": [], "unrecognised": WARN, "max_corrected": 100}

_ORDERLY_RESET = re.compile(r"mode1 reset$|reset succeeded, trying to resume$|vram is lost due to gpu reset!$", re.I)
_REPORT = "Report this line to the server's maker, with the evidence."
_STANDS_AND_REMEDY = {
    "gpu_reset": (UNTIL_ANY_PART_CHANGES, "The cause is in the lines before the first reset. " + _REPORT),
    "gpu_page_fault": (UNTIL_SETUP_CHANGES, "If a faulty program caused it, reboot and waive. Otherwise report it."),
    "gpu_init": (UNTIL_SETUP_CHANGES, "Check the driver, its firmware package and pci=realloc=off, then the GPU."),
    "iommu_fault": (UNTIL_SETUP_CHANGES, "Make sure of iommu=pt. If it is set: " + _REPORT),
    "kernel_crash": (UNTIL_SETUP_CHANGES, "Read the trace; update the kernel or driver that it names, and reboot."),
    "driver_error": ("", "Check the driver and its firmware. If the line is harmless, add it to the limit `allow`."),
    "unrecognised": ("", "Read the line. If it is harmless, add a pattern to the limit `allow`."),
    "oversubscribed": ("", "Too many GPU processes ran at once, so performance figures are suspect."),
    "reset_at_load": ("", "The driver reset the GPUs as it loaded, which is usual after a reload. A reboot clears it."),
    "out_of_memory": ("", "Find what used up the host's memory."),
    "nic_link_down": ("", "If this is a backend port, check its cable and switch port."),
}


def _status(entries: list[Facts], limits: Mapping[str, Any]) -> str:
    severity = entries[0]["severity"]
    if severity in (FAULT, DRIVER_ERROR):
        return FAIL
    if severity == CORRECTED and sum(entry["count"] for entry in entries) > limits["max_corrected"]:
        return FAIL
    return str(limits["unrecognised"]) if severity == SUSPECT else WARN


def log_findings(entries: list[Facts], limits: Mapping[str, Any], gpus: Mapping[str, Facts]) -> Iterator[Finding]:
    """One finding for each device and category. A known fault is beyond the allow list: it needs a waiver."""
    behind = {hop["address"]: at for at, gpu in gpus.items() for hop in gpu["hops"]}
    groups: dict[tuple[str, str], list[Facts]] = defaultdict(list)
    for entry in entries:
        allowed = entry["message"] and any(re.search(pattern, entry["message"], re.I) for pattern in limits["allow"])
        if entry["severity"] == FAULT or not allowed:
            nameless = "" if entry["driver"] or entry["severity"] == SUSPECT else HOST
            groups[behind.get(entry["address"], entry["address"] or nameless), entry["category"]].append(entry)
    for (subject, category), group in groups.items():
        status, lines = _status(group, limits), sum(entry["count"] for entry in group)
        stands, remedy = _STANDS_AND_REMEDY.get(category, (UNTIL_PARTS_CHANGE, _REPORT))
        if status == WARN and group[0]["severity"] == CORRECTED:
            remedy = "The hardware corrected this. Report it if it keeps coming."
        more = f" (and {lines - 1} more like it)" if lines > 1 else ""
        yield Finding(status, (group[0]["message"] or group[0]["line"])[:400] + more, EXPECTED, subject, remedy, stands)


def _without_reset_at_load(entries: list[Facts]) -> list[Facts]:
    """A reloaded driver announces a reset of its own. A recovery from a fault logs its beginning."""
    resets = [entry["message"] for entry in entries if entry["category"] == "gpu_reset"]
    announced = any(entry["category"] == "reset_at_load" for entry in entries)
    if announced and all(_ORDERLY_RESET.search(message) for message in resets):
        return [entry for entry in entries if entry["category"] != "gpu_reset"]
    return entries


def _judge(facts: Facts, rule: Rule, driver_only: bool) -> Iterator[Finding]:
    log = need(facts, "kernel_log")
    entries = [entry for entry in _without_reset_at_load(log["entries"]) if entry["driver"] or not driver_only]
    if not driver_only:  # log.driver has the only say on these, so one allow list is enough for a line.
        entries = [entry for entry in entries if entry["severity"] != DRIVER_ERROR]
    else:
        entries = [entry for entry in entries if entry["severity"] != SUSPECT]
    yield from log_findings(entries, rule.limits, facts.get("gpus") or {})
    if log["gap"]:
        yield Finding(UNKNOWN, log["gap"], "the whole log since boot", remedy="Reboot the node, then run again.")
    yield Finding(PASS, f"nothing of concern in {' and '.join(log['sources'])}", EXPECTED)


def driver_log(facts: Facts, rule: Rule) -> Iterator[Finding]:
    return _judge(facts, rule, driver_only=True)


def kernel_log(facts: Facts, rule: Rule) -> Iterator[Finding]:
    return _judge(facts, rule, driver_only=False)


CHECKS = [
    Check(
        "log.driver",
        "health",
        "amdgpu has logged no error since boot",
        driver_log,
        {name: LIMITS[name] for name in ("allow", "max_corrected")},
        {name: DEFAULTS[name] for name in ("allow", "max_corrected")},
    ),
    Check("log.kernel", "health", "The kernel has logged no fault since boot", kernel_log, LIMITS, DEFAULTS),
]
