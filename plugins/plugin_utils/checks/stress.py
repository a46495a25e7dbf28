"""The stage `host`: load on memory, CPUs and drives. AMD gives no limits for these, so all are this collection's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from ...module_utils.tools.gpu_results import sentence_for
from ...module_utils.tools.host.drives import DriveFigures, DrivesResult
from ...module_utils.tools.outcome import Outcome
from ..model import values
from ..model.checks import (
    FAIL,
    HOST,
    PASS,
    UNKNOWN,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    WARN,
    Blames,
    Check,
    Comparison,
    Finding,
    Reason,
    Rule,
    Step,
)
from ..model.clues import in_facts
from ..model.text import counted, figure
from .comparisons import FEWEST_PEERS
from .evidence import not_verified
from .figures import Limit, converters_and_defaults, percentage
from .host_parts import dimm_named
from .medians import Middle, median_without, middle_of
from .remedies import PREPARE
from .step_evidence import StepEvidence
from .under_load import ONLY_CORRECTED

EXPECTED = "a whole run with no error"
DIMM = "Have the server's maker replace the DIMM. host.dimms and host.event_log may name it."
CPU = "A CPU computed a wrong result. Report it to the server's maker with the evidence."
DRIVE = "Have the server's maker replace this drive."
SLOW_DRIVE = "Check this drive's link (host.nvme), firmware and cooling. If they are in order, have it replaced."
FIND_DRIVE = "Read the kernel log, see that the driver nvme has this drive, then run again."
FILLING_S, SLOWEST_WRITE_MIBPS = 3600, 50
"""For the deadlines. stressapptest fills and checks terabytes outside its own time, with few threads."""


class HostStep(DrivesResult, StepEvidence, total=False):
    pass


def _what_went_wrong(result: HostStep, rule: Rule, remedy: str, blames: Blames) -> Iterator[Finding]:
    faults = result.get("faults", [])
    for fault in faults:
        subject, code = fault["subject"] or HOST, Reason.TEST_FAILED
        yield Finding(FAIL, fault["text"], EXPECTED, subject, remedy, UNTIL_PARTS_CHANGE, code=code, blames=blames)
    stated = {sentence_for(fault) for fault in faults}
    if doubts := [problem for problem in result["problems"] if problem not in stated]:
        advice = f"{PREPARE} if the program is missing, or else read its output in the evidence. Then run again."
        yield Finding(UNKNOWN, "; ".join(doubts[:4]), EXPECTED, remedy=advice)
    for errors in result.get("memory_errors") or []:
        counts = f"{errors['uncorrected']} uncorrected and {errors['corrected']} corrected memory errors"
        observed = f"during the test: {counts} at {errors['label']}"
        expected = f"no uncorrected error, and at most {rule['max_corrected']:g} corrected"
        subject = dimm["slot"] if (dimm := dimm_named(result["inventory"], errors["label"])) else HOST
        clues = (in_facts("memory_errors", item=("label", errors["label"]), line='corrected": [1-9]'),)
        if errors["uncorrected"] or errors["corrected"] > rule["max_corrected"]:
            found = Finding(FAIL, observed, expected, subject, DIMM, UNTIL_PARTS_CHANGE, code=Reason.ERRORS_COUNTED)
            yield replace(found, blames=Blames.THE_MEMORY, clues=clues)
        else:
            yield Finding(WARN, observed, expected, subject, ONLY_CORRECTED, clues=clues)


def memory(result: HostStep, rule: Rule) -> Iterator[Finding]:
    yield from _what_went_wrong(result, rule, DIMM, Blames.THE_MEMORY)
    if result["outcome"] == Outcome.PASSED:
        mib, rate = result["figures"]["tested_mib"], result["figures"]["copy_mibps"]
        observed = f"{figure(mib)} MiB for {rule['seconds']} s, copied at {figure(rate)} MiB/s"
        yield Finding(PASS, observed, EXPECTED, metrics={"copy_mbps": round(rate * 1.048576)})
        if result["memory_errors"] is None:
            remedy = "Load the EDAC driver for this CPU, then run again with acceptance_force=true."
            yield not_verified("EDAC gave no counts, so only the kernel log could show memory errors", remedy)


def cpu(result: HostStep, rule: Rule) -> Iterator[Finding]:
    yield from _what_went_wrong(result, rule, CPU, Blames.ANY_CPU)
    if result["outcome"] == Outcome.PASSED:
        figures = result["figures"]
        observed = f"{figures['workers']} workers for {rule['seconds']} s, {figures['busy_percent']:.0f} % busy"
        if figures["busy_percent"] < rule["min_busy_percent"]:
            remedy = "Find what keeps the workers off the CPUs, such as isolcpus, a cgroup or other work. Run again."
            yield Finding(UNKNOWN, observed, f"at least {rule['min_busy_percent']:g} % busy", remedy=remedy)
        else:
            yield Finding(PASS, observed, EXPECTED, metrics={"bogo_ops_per_s": figures["bogo_ops_per_s"]})


def _peer_names(drive: DriveFigures, rate: str) -> tuple[str, str]:
    """Of the drives like it, and of all of its model. A drive with data reads its flash, while a blank one need not."""
    return f"{rate} {'in use' if drive['in_use'] else 'blank'} {drive['model']}", f"{rate} any {drive['model']}"


def _rates(result: HostStep) -> Iterator[tuple[str, float]]:
    for drive in (drive for drive in result.get("drives", {}).values() if drive["model"]):
        for name, rate in drive["rates"].items():
            yield from ((peers, rate) for peers in _peer_names(drive, name))


def _usual_rate(rates: list[float]) -> Middle | None:
    return middle_of(rates) if len(rates) > 1 else None


def _usual_in_node(result: HostStep) -> dict[str, Middle]:
    rates = defaultdict(list)
    for name, rate in _rates(result):
        rates[name].append(rate)
    return {name: usual for name, found in rates.items() if (usual := _usual_rate(found))}


def _if_slow(
    address: str, drive: DriveFigures, name: str, usual: Mapping[str, Middle], rule: Rule, where: str
) -> Iterator[Finding]:
    alike, of_model = map(usual.get, _peer_names(drive, name))
    decisive = alike is not None and alike["count"] >= FEWEST_PEERS
    if not (peers := alike if decisive else of_model):
        return
    rate = drive["rates"][name]
    median = median_without(rate, peers)
    fails = decisive and 100 * rate < rule["fail_below_percent"] * median
    if fails or 100 * rate < rule["warn_below_percent"] * median:
        observed = (
            f"{drive['model']}, serial {drive['serial']}: {name.removesuffix('_mbps')} at {figure(rate)} MB/s, against "
            f"a median of {figure(median)} MB/s for {counted(peers['count'] - 1, 'other')} of its model in {where}"
        )
        expected = f"at least {rule['fail_below_percent' if fails else 'warn_below_percent']:g} % of that median"
        status, lasts = (FAIL, UNTIL_SETUP_CHANGES) if fails else (WARN, UNTIL_NEXT_READING)
        yield Finding(status, observed, expected, address, SLOW_DRIVE, lasts, code=Reason.TOO_SLOW, level=-rate)


def nvme(result: HostStep, rule: Rule) -> Iterator[Finding]:
    yield from _what_went_wrong(result, rule, DRIVE, Blames.ITS_SUBJECT)
    drives = result.get("drives", {})
    usual = _usual_in_node(result)
    for address, drive in drives.items() if "trial_for" not in result else ():
        for name in drive["rates"]:
            yield from _if_slow(address, drive, name, usual, rule, "this node")
    if result["outcome"] != Outcome.PASSED:
        return
    for part in result["inventory"].get("hardware", {}).get("drives", []):
        if part["slot"] not in drives:
            yield Finding(UNKNOWN, "this drive was not there to be tested", EXPECTED, part["slot"], FIND_DRIVE)
    for address, drive in drives.items():
        rates = ", ".join(f"{name.removesuffix('_mbps')} {figure(it)} MB/s" for name, it in drive["rates"].items())
        yield Finding(PASS, rates, EXPECTED, address, metrics=drive["rates"])
        if drive["serial"].upper() in rule["write_serials"] and "write_mbps" not in drive["rates"]:
            yield Finding(UNKNOWN, "this drive was gone when it was to be written", EXPECTED, address, FIND_DRIVE)
    if not drives:
        yield not_verified("the node has no NVMe drive, so no drive was tested", "Test its drives by other means.")
    elif rule["write_serials"] and not any("write_mbps" in drive["rates"] for drive in drives.values()):
        yield not_verified("no drive was written: none of this node's is in write_serials", "Check the serial numbers.")


def _slow_in_fleet(result: HostStep, usual: Mapping[str, Middle], rule: Rule) -> Iterator[Finding]:
    """For what a node cannot show alone: it has too few drives of the model, or most of them are slow."""
    own = _usual_in_node(result)
    for address, drive in result["drives"].items():
        for name in drive["rates"]:
            said = {it.status for it in _if_slow(address, drive, name, own, rule, "")}
            slow = _if_slow(address, drive, name, usual, rule, "the fleet")
            yield from (it for it in slow if not said & {FAIL, it.status})


def _check(
    name: str,
    title: str,
    kind: str,
    judge: Callable[[HostStep, Rule], Iterable[Finding]],
    options: Mapping[str, Limit],
    limits: Mapping[str, Limit],
    *comparisons: Comparison,
) -> Check:
    """`options` reach the tool, so that changing one calls for a new run."""
    options = {**options, "path": (values.optional(values.text), None)}
    every = {**options, **limits, "max_corrected": (values.number, 100)}

    def steps(rule: Rule) -> list[Step]:
        written_mib = rule["write_mib"] if rule.limits.get("write_serials") else 0
        timeout_s = 2 * rule["seconds"] + FILLING_S + written_mib / SLOWEST_WRITE_MIBPS
        return [Step(kind, {it: rule[it] for it in options}, rule["seconds"] + written_mib / 1000, timeout_s)]

    converters, defaults = converters_and_defaults(every)
    return Check(f"stress.{name}", "host", title, judge, converters, defaults, steps=steps, comparisons=comparisons)


def _serial(value: object) -> str:
    return values.quoted(value).upper()


CHECKS = [
    _check(
        "memory",
        "stressapptest finds no error in the host's memory",
        "stressapptest",
        memory,
        {
            "seconds": (values.count, 1800),
            "percent": (percentage, 90),
            "max_mib": (values.optional(values.count), None),
        },
        {},
    ),
    _check(
        "cpu",
        "Every CPU thread computes stress-ng's known results",
        "stress_ng",
        cpu,
        {"seconds": (values.count, 900), "workers": (values.optional(values.count), None)},
        {"min_busy_percent": (values.number, 75)},
    ),
    _check(
        "nvme",
        "Under fio no drive has an error, or is far slower than others of its model",
        "fio",
        nvme,
        {
            "seconds": (values.count, 300),
            "write_serials": (values.list_of(_serial, commas=True), []),
            "write_mib": (values.count, 65536),
        },
        {"fail_below_percent": (values.number, 60), "warn_below_percent": (values.number, 80)},
        Comparison(_rates, _usual_rate, _slow_in_fleet),
    ),
]
