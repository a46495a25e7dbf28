"""What the node did while a step ran: reboots, growing error counters and the kernel log. Part of the step's check."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.base.facts import Gpu
from ...module_utils.jobs.status import StepResult
from ...module_utils.jobs.watch import (
    FATAL_COUNTERS,
    LEFT_THE_BUS,
    REBOOTED_DURING_TEST,
    Snapshot,
    WatchResult,
    counters_of,
    describe_growth,
    growth,
    log_gap,
    not_counted,
    unread_counters,
)
from ...module_utils.tools.outcome import Outcome
from ..model.checks import FAIL, UNKNOWN, UNTIL_ANY_PART_CHANGES, UNTIL_PARTS_CHANGE, WARN, Finding
from .gpu import REPLACE
from .logs import log_findings

EXPECTED = "no hardware error under load"


def _unwatched(before: Snapshot, address: str, gpu: Gpu | None) -> set[str]:
    """The fatal counters that were not read as the step began. What the node never shows is listed at rest."""
    if "memory_counted" not in before:  # Format 1. The xGMI count is there only while error reporting is on.
        expected = {"xgmi_uncorrectable"}
    else:
        expected = set(counters_of(gpu) if gpu else ()) & set(FATAL_COUNTERS)
    return expected - set(before["counters"].get(address, {}))


def _coverage(watch: WatchResult, addresses: list[str], gpus: Mapping[str, Gpu]) -> Iterator[Finding]:
    unwatched = {name for address in addresses for name in _unwatched(watch["before"], address, gpus.get(address))}
    if reason := unread_counters(watch, addresses):
        yield Finding(UNKNOWN, reason, EXPECTED, remedy="Make `amd-smi metric -e -k` give counts, then run again.")
    elif unwatched and "memory_counted" in watch["before"]:
        remedy = "The node shows these counters at rest. Find why it did not as the test began, then run again."
        yield Finding(UNKNOWN, not_counted(unwatched), EXPECTED, remedy=remedy)
    elif unwatched:  # A format 1 record keeps its verdict.
        remedy = "Run it again with acceptance_force=true."
        yield Finding(WARN, not_counted(unwatched), EXPECTED, remedy=remedy, not_verified=True)


def _counter_findings(watch: WatchResult, gpus: Mapping[str, Gpu]) -> Iterator[Finding]:
    before, after = watch["before"]["counters"], watch["after"]["counters"]
    remaining = []
    for address in gpus or before:
        if address in before and address not in after and "gpus" not in watch["after"]["unreadable"]:
            yield Finding(FAIL, LEFT_THE_BUS, EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE)
            continue
        remaining.append(address)
        grown = growth(before.get(address, {}), after.get(address, {}))
        observed = f"during the test: {describe_growth(grown)}"
        if set(grown) & set(FATAL_COUNTERS):
            yield Finding(FAIL, observed, EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE)
        elif grown:
            yield Finding(WARN, observed, EXPECTED, address, "These were corrected. Report them if they keep coming.")
    yield from _coverage(watch, remaining, gpus)


def findings_under_load(
    result: StepResult, log_limits: Mapping[str, Any], gpus: Mapping[str, Gpu]
) -> Iterator[Finding]:
    if result.get("rebooted"):
        remedy = "Read the BMC's event log. If someone rebooted it or cut the power, waive the subject `reboot`."
        yield Finding(FAIL, REBOOTED_DURING_TEST, EXPECTED, "reboot", remedy, UNTIL_ANY_PART_CHANGES)
    watch = result.get("watch")
    if not watch:
        if result["outcome"] == Outcome.PASSED:
            yield Finding(UNKNOWN, "the node was not watched during the test", EXPECTED, remedy="Run again.")
        return
    yield from _counter_findings(watch, gpus)
    for finding in log_findings(watch["kernel_log"]["entries"], log_limits, gpus):
        yield replace(finding, observed=f"logged during the test: {finding.observed}")
    if gap := log_gap(watch):
        remedy = "Enable the systemd journal or raise log_buf_len, then run again."
        yield Finding(UNKNOWN, gap, EXPECTED, remedy=remedy)
