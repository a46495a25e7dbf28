"""What the node did during a step and its rest: reboots, counters, links and the log. Part of the step's check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.base.facts import Gpu, LogEntry
from ...module_utils.jobs.link_states import XGMI, Link, describe_fall, describe_link, is_below, links_of, name_of_link
from ...module_utils.jobs.status import StepResult
from ...module_utils.jobs.watch import (
    FATAL_COUNTERS,
    LEFT_THE_BUS,
    Snapshot,
    WatchResult,
    counted_before,
    counters_of,
    cper_by_gpu,
    describe_counts,
    describe_growth,
    describe_reboot,
    growth,
    log_gap,
    not_counted,
    period_of,
    unread_counters,
)
from ...module_utils.tools.outcome import Outcome
from ..model.checks import (
    FAIL,
    UNKNOWN,
    UNTIL_ANY_PART_CHANGES,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    WARN,
    Blames,
    Finding,
    Reason,
)
from ..model.clues import Clues, in_facts, key
from .gpu import REPLACE
from .links import BASEBOARD, RESEAT, RETRY_COUNTERS
from .logs import log_findings
from .nic import CABLE

EXPECTED = "no hardware error under load"
ONLY_CORRECTED = "These were corrected. Report them if they keep coming."
Limits = Mapping[str, Any]
"""Those of the kernel log. Also `max_retries`, `pcie_link` and `xgmi_link`, where their checks are enabled."""


def _unwatched(before: Snapshot, address: str, gpu: Gpu | None) -> set[str]:
    """The fatal counters that were not read as the step began. What the node never shows is listed at rest."""
    read = before["counters"].get(address, {})
    if "memory_counted" not in before:  # Format 1. The xGMI count is there only while error reporting is on.
        return {"xgmi_uncorrectable"}.difference(read)
    unread = set(FATAL_COUNTERS).difference(read)
    return unread.intersection(counters_of(gpu) if gpu and unread else ())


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


def _beyond(counts: Mapping[str, float], at_rest: Gpu | None) -> dict[str, float]:
    """A count that the reading at rest shows too is the finding of that check, where it may have been waived."""
    shown = counters_of(at_rest) if at_rest and counts else {}
    return {name: count for name, count in counts.items() if count > shown.get(name, 0)}


def _too_many_retries(watch: WatchResult, address: str, at_rest: Gpu | None, most: float | None) -> dict[str, float]:
    if most is None or "links" not in watch["before"]:  # A format 1 record keeps its verdict.
        return {}
    before, after = watch["before"]["counters"].get(address, {}), watch["after"]["counters"].get(address, {})
    news = {**_beyond(before, at_rest), **_beyond(after, at_rest)}
    news.update({name: max(after[name], news.get(name, 0)) for name in growth(before, after)})
    return {
        name: count for name, count in news.items() if name.removeprefix("pcie_") in RETRY_COUNTERS and count > most
    }


def _counts(when: str, address: str, names: Iterable[str]) -> Clues:
    return (in_facts("watch", when, "counters", address, line=f"(?:{'|'.join(map(key, names))})[1-9]"),)


def _gpu_counters(watch: WatchResult, address: str, at_rest: Gpu | None, limits: Limits) -> Iterator[Finding]:
    before, after = watch["before"]["counters"].get(address, {}), watch["after"]["counters"].get(address, {})
    if {*before.values(), *after.values()} == {0}:
        return
    grown = growth(before, after)
    observed = f"{period_of(watch)}: {describe_growth(grown)}"
    if retries := _too_many_retries(watch, address, at_rest, limits.get("max_retries")):
        expected = f"at most {limits['max_retries']} recoveries, replays or NAKs"
        yield Finding(
            FAIL,
            f"{period_of(watch)}: {describe_counts(retries)}",
            expected,
            address,
            RESEAT,
            UNTIL_PARTS_CHANGE,
            code=Reason.ERRORS_COUNTED,
            clues=_counts("after", address, retries),
        )
    fault = Finding(FAIL, observed, EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE, code=Reason.ERRORS_COUNTED)
    if set(grown) & set(FATAL_COUNTERS):
        yield replace(fault, clues=_counts("after", address, grown))
    elif counted := _beyond(counted_before(watch, address), at_rest):
        observed = f"as the test began: {describe_counts(counted)}"
        yield replace(fault, observed=observed, clues=_counts("before", address, counted))
    elif set(grown) - set(retries):
        yield Finding(WARN, observed, EXPECTED, address, ONLY_CORRECTED, clues=_counts("after", address, grown))


def _bad_links(watch: WatchResult, gpus: Mapping[str, Gpu], limits: Limits) -> Iterator[tuple[str, str, str]]:
    """The GPU, the place and the words for each link that fell, in the job or after the reading at rest."""
    for fall in watch.get("fallen_links", []):
        yield fall["gpu"], fall["place"], f"{period_of(watch)}: {describe_fall(fall)}"
    for address, links in watch["before"].get("links", {}).items():
        for place, link in links.items():
            wanted = limits.get("xgmi_link" if place == XGMI else "pcie_link") or Link(speed_gts=None, width=None)
            if not is_below(link, wanted):
                continue
            at_rest = links_of(gpus[address]) if address in gpus else {}
            if (at_rest or not gpus) and is_below(link, at_rest.get(place, wanted)):
                yield address, place, f"as the test began: {name_of_link(address, place)} was at {describe_link(link)}"


def _link_findings(watch: WatchResult, gpus: Mapping[str, Gpu], limits: Limits) -> Iterator[Finding]:
    """Both ends of a PCIe link show its fall, so each GPU has one finding for PCIe and one for xGMI."""
    first: dict[tuple[str, str], str] = {}
    for address, place, observed in _bad_links(watch, gpus, limits):
        first.setdefault((address, BASEBOARD if place == XGMI else RESEAT), observed)
    for (address, remedy), observed in first.items():
        yield Finding(
            FAIL,
            observed,
            "links at full speed and width",
            address,
            remedy,
            UNTIL_PARTS_CHANGE,
            code=Reason.LINK_DEGRADED,
        )


def _flaps(watch: WatchResult) -> Iterator[Finding]:
    for device, count in growth(*(watch[when].get("links_lost", {}) for when in ("before", "after"))).items():
        observed = f"{period_of(watch)}: the link went down " + ("once" if count == 1 else f"{count:g} times")
        yield Finding(FAIL, observed, "no link lost", device, CABLE, UNTIL_PARTS_CHANGE, code=Reason.ERRORS_COUNTED)
    watched = watch["before"].get("links_lost", {})
    for device in sorted(watched.keys() - watch["after"].get("rdma_devices", watched)):
        observed, remedy = f"{period_of(watch)}: the RDMA device vanished", "Have this NIC reseated or replaced."
        yield Finding(FAIL, observed, "no link lost", device, remedy, UNTIL_PARTS_CHANGE, code=Reason.PART_MISSING)


def _counter_findings(watch: WatchResult, gpus: Mapping[str, Gpu], limits: Limits) -> Iterator[Finding]:
    before, after = watch["before"]["counters"], watch["after"]["counters"]
    remaining = []
    for address in gpus or before:
        if address in before and address not in after and "gpus" not in watch["after"]["unreadable"]:
            yield Finding(FAIL, LEFT_THE_BUS, EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE, code=Reason.PART_MISSING)
            continue
        remaining.append(address)
        yield from _gpu_counters(watch, address, gpus.get(address), limits)
    yield from _coverage(watch, remaining, gpus)


def _cper_findings(watch: WatchResult) -> Iterator[Finding]:
    """One GPU's fatal error makes each GPU of the node write a record."""
    remedy, failed = (
        "Give the AFIDs to the server's maker. The vendor bundle has the records.",
        cper_by_gpu(watch, False),
    )
    for address, observed in failed.items():
        lasts, code = UNTIL_ANY_PART_CHANGES, Reason.CPER_RECORD
        yield Finding(FAIL, observed, EXPECTED, address, remedy, lasts, code=code, victim_of=tuple(failed))
    for address, observed in cper_by_gpu(watch, corrected=True).items():
        yield Finding(WARN, observed, EXPECTED, address, ONLY_CORRECTED)
    if gap := watch.get("cper_gap"):
        remedy = "Make `amd-smi ras --cper` work, then run again with no reboot."
        yield Finding(UNKNOWN, gap, EXPECTED, remedy=remedy, code=Reason.CPER_UNREAD)


def _logged_after(entries: list[LogEntry], limits: Limits, gpus: Mapping[str, Gpu]) -> Iterator[Finding]:
    for finding in log_findings(entries, limits, gpus):
        if finding.status == FAIL and finding.lasts:  # Anything less ended with that boot.
            yield replace(finding, observed=f"logged after the job: {finding.observed}")


def findings_under_load(result: StepResult, limits: Limits, gpus: Mapping[str, Gpu]) -> Iterator[Finding]:
    if result.get("rebooted"):
        remedy = (
            "Read the BMC's event log. If someone rebooted it or cut the power, say so in a repair record or a waiver."
        )
        yield Finding(
            FAIL,
            describe_reboot(result.get("watch")),
            EXPECTED,
            "reboot",
            remedy,
            UNTIL_ANY_PART_CHANGES,
            code=Reason.REBOOTED,
        )
    if damage := result.get("damage"):
        remedy = "It may have held a fault. Read the step's output on the node, then add a repair record or a waiver."
        yield Finding(UNKNOWN, damage, EXPECTED, "result", remedy, UNTIL_PARTS_CHANGE, blames=Blames.ANY_GPU)
    watch = result.get("watch")
    if not watch:
        if result["outcome"] == Outcome.PASSED:
            yield Finding(UNKNOWN, "the node was not watched during the test", EXPECTED, remedy="Run again.")
        return
    yield from _counter_findings(watch, gpus, limits)
    yield from _link_findings(watch, gpus, limits)
    yield from _flaps(watch)
    yield from _cper_findings(watch)
    for finding in log_findings(watch["kernel_log"]["entries"], limits, gpus):
        yield replace(finding, observed=f"logged {period_of(watch)}: {finding.observed}")
    if "log_after_job" in watch:
        yield from _logged_after(watch["log_after_job"]["entries"], limits, gpus)
    for finding in _logged_after(watch["later_boots"]["entries"], limits, gpus) if "later_boots" in watch else ():
        # Neither the parts nor the setup of that boot are on record.
        lasts = UNTIL_PARTS_CHANGE if finding.lasts == UNTIL_SETUP_CHANGES else finding.lasts
        yield replace(finding, lasts=lasts, blames=Blames.ITS_SUBJECT_THEN_AND_AT_COLLECTION)
    if gap := log_gap(watch):
        remedy = "Make the systemd journal persistent, or raise log_buf_len, then run again."
        yield Finding(UNKNOWN, gap, EXPECTED, remedy=remedy)
