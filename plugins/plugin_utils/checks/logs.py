"""The kernel log. The node sorts its lines; this decides what each sort means."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.base.facts import Gpu, Inventory, LogEntry
from ...module_utils.collect.kernel_log.events import stated_as_new
from ...module_utils.collect.kernel_log.patterns import (
    CORRECTED,
    DETAIL,
    DRIVER_ERROR,
    FAULT,
    HARMLESS,
    NOTICE,
    SUSPECT,
    has_guide_word,
    known_kind,
)
from ...module_utils.collect.kernel_log.scan import without_reset_at_load
from ..model import values
from ..model.checks import (
    FAIL,
    HOST,
    PASS,
    UNKNOWN,
    UNTIL_ANY_PART_CHANGES,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    WARN,
    Blames,
    Check,
    Finding,
    Reason,
    Rule,
    Status,
)
from ..model.clues import FACTS, quoting
from .evidence import need
from .sensors import COOLANT, WHOLE_NODE, are_most

EXPECTED = "no fault in the kernel log"
LIMITS = {
    "allow": values.list_of(values.pattern),
    "unrecognised": values.one_of(WARN, FAIL),
    "max_corrected": values.number,
}
DEFAULTS = {"allow": [], "unrecognised": WARN, "max_corrected": 100}
THROTTLED = "gpu_throttled"
ONE_INCIDENT_S = 300
"""Our own limit: a ring times out after a minute, and the reset of eight GPUs follows."""

_STAMP = re.compile(r"(?:<\d+>)?\[ *(\d+\.\d+)\]")
_REPORT = "Report this line to the server's maker, with the evidence."
_COOLING = "Have the server's maker check the cooling and the power."
_BESIDE_A_FAULT = "This device has also logged a fault, of which this line is probably a part. Deal with that first."
_LASTS_AND_REMEDY = {
    "gpu_reset": (UNTIL_ANY_PART_CHANGES, "The cause is in the lines before the first reset. " + _REPORT),
    "gpu_page_fault": (UNTIL_SETUP_CHANGES, "If a faulty program caused it, reboot and waive. Otherwise report it."),
    "gpu_init": (UNTIL_SETUP_CHANGES, "Check the driver, its firmware package and pci=realloc=off, then the GPU."),
    "iommu_fault": (UNTIL_SETUP_CHANGES, "Make sure of iommu=pt. If it is set: " + _REPORT),
    "kernel_crash": (UNTIL_SETUP_CHANGES, "Read the trace; update the kernel or driver that it names, and reboot."),
    "driver_error": (
        UNTIL_NEXT_READING,
        "Check the driver and its firmware. If the line is harmless, add it to the limit `allow`.",
    ),
    "unrecognised": (UNTIL_NEXT_READING, "Read the line. If it is harmless, add a pattern to the limit `allow`."),
    "oversubscribed": (UNTIL_NEXT_READING, "Too many GPU processes ran at once, so performance figures are suspect."),
    "reset_at_load": (
        UNTIL_NEXT_READING,
        "The driver reset the GPUs as it loaded, which is usual after a reload. A reboot clears it.",
    ),
    "out_of_memory": (UNTIL_NEXT_READING, "Find what used up the host's memory."),
    "nic_link_down": (UNTIL_NEXT_READING, "If this is a backend port, check its cable and switch port."),
    THROTTLED: (UNTIL_PARTS_CHANGE, _COOLING),
    "gpu_overheated": (UNTIL_PARTS_CHANGE, _COOLING),
    "host_overheated": (UNTIL_PARTS_CHANGE, _COOLING),
    "nic_overheated": (UNTIL_PARTS_CHANGE, _COOLING),
    "gpu_bad_pages": (UNTIL_PARTS_CHANGE, "The GPU has retired more memory than AMD allows. Have it replaced."),
    "gpu_self_test": (UNTIL_PARTS_CHANGE, "The GPU failed its own test at power-on. " + _REPORT),
    "gpu_ecc_off": (
        UNTIL_NEXT_READING,
        "The GPU cannot report memory errors. Remove any amdgpu.ras_* option, and check its firmware.",
    ),
    "nic_init": (UNTIL_SETUP_CHANGES, "Make the NIC's driver and firmware match, and reboot. Then check the NIC."),
    "gpu_pages_retired": (UNTIL_NEXT_READING, "The GPU has had to retire memory. Ask the server's maker about it."),
    "gpu_ras_impaired": (
        UNTIL_NEXT_READING,
        "The GPU may not report every error. Check that its firmware suits the driver.",
    ),
    "gpu_program": (UNTIL_NEXT_READING, "A program misused the GPU. Find out which, if it was not one of yours."),
    "gpu_degraded": (UNTIL_NEXT_READING, "Check the BIOS settings, the driver's options and its firmware."),
    "nic_degraded": (UNTIL_NEXT_READING, "Check this NIC's cable, transceiver, cooling and firmware."),
    "nic_error": (UNTIL_NEXT_READING, "Check that the NIC's driver and firmware match."),
    "host_degraded": (UNTIL_NEXT_READING, "Read the BMC's event log, and report this line to the server's maker."),
    "platform_error": (UNTIL_NEXT_READING, "Read the BMC's event log, and check that the BIOS is current."),
}
_OF_CPU_OR_MEMORY = ("machine_check", "host_corrected")
_MAY_BE_ALLOWED = ("driver_error", "unrecognised")
"""The categories whose remedy offers the allow list."""


def _status(entries: list[LogEntry], max_corrected: float, unrecognised: Status) -> Status:
    severity = entries[0]["severity"]
    if severity in (FAULT, DRIVER_ERROR):
        return FAIL
    if severity == CORRECTED and sum(entry["count"] for entry in entries) > max_corrected:
        return FAIL
    # `unrecognised: fail` is the guide's literal rule, so it takes in every notice that has one of the guide's words.
    by_the_guide = severity == NOTICE and any(has_guide_word(entry["line"]) for entry in entries)
    return unrecognised if severity == SUSPECT or by_the_guide else WARN


def _sorted_again(entries: list[LogEntry]) -> Iterator[LogEntry]:
    """An entry without `unit` is one line, sorted by patterns that knew less. Its count stays a count of lines."""
    for entry in entries:
        kind = None if "unit" in entry or not entry["message"] else known_kind(entry["message"])
        if kind is None or kind.severity == entry["severity"] == FAULT:
            yield entry
        elif kind.severity != HARMLESS and (kind.part != DETAIL or kind.severity in (FAULT, entry["severity"])):
            count = entry["count"] * max(stated_as_new(entry["message"]), 1)
            yield {**entry, "severity": kind.severity.value, "category": kind.category, "count": count, "unit": "lines"}


def _observed(group: list[LogEntry]) -> str:
    first, count = group[0]["message"] or group[0]["line"], sum(entry["count"] for entry in group)
    if count == 1:
        return first[:400]
    counted = group[0].get("unit") == "events"
    return f"{first[:400]} ({count} events)" if counted else f"{first[:400]} (and {count - 1} more like it)"


def _grouped(
    entries: list[LogEntry], allow: list[str], gpus: Mapping[str, Gpu]
) -> dict[tuple[str, str], list[LogEntry]]:
    """By subject and category. A known fault is beyond the allow list: it needs a waiver."""
    behind = {hop["address"]: at for at, gpu in gpus.items() for hop in gpu["hops"]}
    groups = defaultdict(list)
    for entry in _sorted_again(entries):
        allowed = entry["message"] and any(re.search(pattern, entry["message"], re.I) for pattern in allow)
        if entry["severity"] == FAULT or not allowed:
            nameless = "" if entry["driver"] or entry["severity"] in (SUSPECT, NOTICE) else HOST
            groups[behind.get(entry["address"], entry["address"] or nameless), entry["category"]].append(entry)
    return groups


def _seconds(group: list[LogEntry]) -> list[float]:
    return [float(stamp[1]) for entry in group if (stamp := _STAMP.match(entry["line"]))]


def _logged_with(group: list[LogEntry], faults: Mapping[str, list[float]]) -> tuple[str, ...]:
    """The devices that logged a fault at the time of each of these lines."""
    return tuple(
        subject
        for subject, times in faults.items()
        if all(any(abs(own - time) <= ONE_INCIDENT_S for time in times) for own in _seconds(group))
    )


def log_findings(entries: list[LogEntry], limits: Mapping[str, Any], gpus: Mapping[str, Gpu]) -> Iterator[Finding]:
    """One finding for each device and category."""
    groups = _grouped(entries, limits["allow"], gpus)
    throttled = sum(category == THROTTLED for _subject, category in groups)
    faulty: dict[str, list[float]] = {}
    for (subject, _category), group in groups.items():
        if group[0]["severity"] == FAULT:
            faulty.setdefault(subject, []).extend(_seconds(group))
    for (subject, category), group in groups.items():
        status = _status(group, limits["max_corrected"], Status(limits.get("unrecognised", WARN)))
        lasts, remedy = _LASTS_AND_REMEDY.get(category, (UNTIL_PARTS_CHANGE, _REPORT))
        if status == WARN and group[0]["severity"] == CORRECTED:
            remedy = "The hardware corrected this. Report it if it keeps coming."
        if category in _MAY_BE_ALLOWED and (subject in faulty if subject else group[0]["driver"] and faulty):
            remedy = _BESIDE_A_FAULT
        causes = _logged_with(group, faulty) if lasts == UNTIL_ANY_PART_CHANGES else ()
        code = Reason.THROTTLED if category == THROTTLED else Reason.LOGGED
        if category == THROTTLED and are_most(throttled, len(gpus)):
            remedy = f"{throttled} GPUs logged this. {WHOLE_NODE[COOLANT]}"
        blames = Blames.THE_MEMORY if subject == HOST and category in _OF_CPU_OR_MEMORY else Blames.ITS_SUBJECT
        # Only the log's last lines are kept as text.
        clues = quoting(group[0]["line"]), quoting(json.dumps(group[0]["line"]), FACTS)
        found = Finding(status, _observed(group), EXPECTED, subject, remedy, lasts, code=code, blames=blames)
        yield replace(found, victim_of=causes, clues=clues if group[0]["line"] else ())


def _judge(facts: Inventory, rule: Rule, driver_only: bool) -> Iterator[Finding]:
    log = need(facts, facts.get("kernel_log"), "kernel_log")
    entries = without_reset_at_load(list(_sorted_again(log["entries"])))
    entries = [entry for entry in entries if entry["driver"] or not driver_only]
    if not driver_only:  # log.driver has the only say on these, so one allow list is enough for a line.
        entries = [entry for entry in entries if entry["severity"] != DRIVER_ERROR]
    else:
        entries = [entry for entry in entries if entry["severity"] != SUSPECT]
    yield from log_findings(entries, rule.limits, facts.get("gpus") or {})
    if log["gap"]:
        yield Finding(UNKNOWN, log["gap"], "the whole log since boot", remedy="Reboot the node, then run again.")
    yield Finding(PASS, f"nothing of concern in {' and '.join(log['sources'])}", EXPECTED)


def driver_log(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    return _judge(facts, rule, driver_only=True)


def kernel_log(facts: Inventory, rule: Rule) -> Iterator[Finding]:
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
