"""What the node did while a step ran: reboots, growing error counters and the kernel log. Part of the step's check."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.base.facts import Gpu
from ...module_utils.base.machine import Facts
from ...module_utils.jobs.watch import FATAL_COUNTERS, counters_of, growth
from ..model.checks import FAIL, UNKNOWN, UNTIL_ANY_PART_CHANGES, UNTIL_PARTS_CHANGE, WARN, Finding
from .gpu import REPLACE
from .logs import log_findings

EXPECTED = "no hardware error under load"


def _counted_memory(snapshot: Facts, address: str) -> bool:
    """A format 1 snapshot does not say. Its total is taken as read, and `_unwatched` says what it lacks."""
    has_total = "ecc_uncorrectable" in snapshot["counters"].get(address, {})
    return has_total and address in snapshot.get("memory_counted", [address])


def _unwatched(before: Facts, address: str, gpu: Gpu) -> set[str]:
    """The fatal counters that were not read as the step began. What the node never shows is listed at rest."""
    if "memory_counted" not in before:  # The xGMI count is there only while error reporting is on.
        return {"xgmi_uncorrectable"} - set(before["counters"].get(address, {}))
    shown_at_rest = set(counters_of(gpu)) if gpu else set()
    return (shown_at_rest & set(FATAL_COUNTERS)) - set(before["counters"].get(address, {}))


def _counter_findings(watch: Facts, gpus: Mapping[str, Gpu]) -> Iterator[Finding]:
    before, after = watch["before"]["counters"], watch["after"]["counters"]
    blind, unwatched = not before, set()
    for address in gpus or before:
        if address in before and address not in after and "gpus" not in watch["after"]["unreadable"]:
            yield Finding(
                FAIL, "the GPU left the PCI bus during the test", EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE
            )
            continue
        was, now = before.get(address, {}), after.get(address, {})
        counted = all(_counted_memory(watch[moment], address) for moment in ("before", "after"))
        blind = blind or not counted or not set(was) <= set(now)
        unwatched |= _unwatched(watch["before"], address, gpus.get(address, {}))
        if grown := growth(was, now):
            observed = "during the test: " + ", ".join(f"{name} +{amount}" for name, amount in grown.items())
            if set(grown) & set(FATAL_COUNTERS):
                yield Finding(FAIL, observed, EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE)
            else:
                yield Finding(
                    WARN, observed, EXPECTED, address, "These were corrected. Report them if they keep coming."
                )
    if blind:
        reasons = [*watch["after"]["unreadable"].values(), *watch["before"]["unreadable"].values()]
        reason = reasons[0] if reasons else "amd-smi gave N/A for some, or error reporting was off"
        observed = f"the error counters could not be read around the test: {reason}"
        yield Finding(UNKNOWN, observed, EXPECTED, remedy="Make `amd-smi metric -e -k` give counts, then run again.")
    elif unwatched:
        observed = f"not counted during the test: {', '.join(sorted(unwatched))}"
        remedy = "Run it again with acceptance_force=true."
        yield Finding(WARN, observed, EXPECTED, remedy=remedy, not_verified=True)


def findings_under_load(result: Facts, log_limits: Mapping[str, Any], gpus: Mapping[str, Gpu]) -> Iterator[Finding]:
    if result.get("rebooted"):
        remedy = "Read the BMC's event log. If someone rebooted it or cut the power, waive the subject `reboot`."
        yield Finding(FAIL, "the node rebooted during the test", EXPECTED, "reboot", remedy, UNTIL_ANY_PART_CHANGES)
    watch = result.get("watch")
    if not watch:
        if result["outcome"] == "passed":
            yield Finding(UNKNOWN, "the node was not watched during the test", EXPECTED, remedy="Run again.")
        return
    yield from _counter_findings(watch, gpus)
    for finding in log_findings(watch["kernel_log"]["entries"], log_limits, gpus):
        yield replace(finding, observed=f"logged during the test: {finding.observed}")
    if gap := watch["kernel_log"]["gap"]:
        remedy = "Enable the systemd journal or raise log_buf_len, then run again."
        yield Finding(UNKNOWN, f"the kernel log of the test is not whole: {gap}", EXPECTED, remedy=remedy)
