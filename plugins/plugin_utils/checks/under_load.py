"""What the node did while a step ran: reboots, growing error counters and the kernel log. Part of the step's check."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.jobs.watch import FATAL_COUNTERS, growth
from .gpu import REPLACE
from .logs import log_findings
from .model import FAIL, UNKNOWN, UNTIL_ANY_PART_CHANGES, UNTIL_PARTS_CHANGE, WARN, Facts, Finding

EXPECTED = "no hardware error under load"


def _counter_findings(watch: Facts, device_addresses: list[str]) -> Iterator[Finding]:
    before, after = watch["before"]["counters"], watch["after"]["counters"]
    blind = not before
    for address in device_addresses or before:
        if address in before and address not in after and "gpus" not in watch["after"]["unreadable"]:
            yield Finding(
                FAIL, "the GPU left the PCI bus during the test", EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE
            )
            continue
        was, now = before.get(address, {}), after.get(address, {})
        blind = blind or "ecc_uncorrectable" not in was or not set(was) <= set(now)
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
        observed = "the error counters could not be read around the test" + (f": {reasons[0]}" if reasons else "")
        yield Finding(UNKNOWN, observed, EXPECTED, remedy="Make `amd-smi metric` work, then run again.")


def findings_under_load(result: Facts, log_limits: Mapping[str, Any], gpus: Mapping[str, Facts]) -> Iterator[Finding]:
    if result.get("rebooted"):
        remedy = "Read the BMC's event log. If someone rebooted it or cut the power, waive the subject `reboot`."
        yield Finding(FAIL, "the node rebooted during the test", EXPECTED, "reboot", remedy, UNTIL_ANY_PART_CHANGES)
    watch = result.get("watch")
    if not watch:
        if result["outcome"] == "passed":
            yield Finding(UNKNOWN, "the node was not watched during the test", EXPECTED, remedy="Run again.")
        return
    yield from _counter_findings(watch, list(gpus))
    for finding in log_findings(watch["kernel_log"]["entries"], log_limits, gpus):
        yield replace(finding, observed=f"logged during the test: {finding.observed}")
    if gap := watch["kernel_log"]["gap"]:
        remedy = "Enable the systemd journal or raise log_buf_len, then run again."
        yield Finding(UNKNOWN, f"the kernel log of the test is not whole: {gap}", EXPECTED, remedy=remedy)
