"""`gpu.throttling` and `gpu.thermal`: what the sensors showed during one step. verdict/thermal.py compares peers."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...module_utils.jobs.sensor_summary import GpuSummary, Sensors
from ...module_utils.tools.outcome import Outcome
from ...module_utils.tools.site.tool import SITE
from ..model import values
from ..model.checks import (
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_PARTS_CHANGE,
    WARN,
    Blames,
    Check,
    Finding,
    Reason,
    Rule,
    Status,
)
from ..model.text import counted
from .evidence import not_verified
from .step_evidence import StepEvidence

THROTTLING, THERMAL = "gpu.throttling", "gpu.thermal"
COOLANT, POWER = "coolant", "power"
"""The subjects of what most GPUs of a node show at once."""
COLD_PLATE = "Have the server's maker check this GPU's cold plate or heat sink: its seating, its paste and its flow."
REGULATOR = "Have the server's maker check this module's voltage regulators, their cooling and their supply."
WHOLE_NODE = {
    COOLANT: "This points to the coolant or the air, not to the GPUs. Check its inlet temperature and its flow.",
    POWER: "This points to the server, not to the GPUs. Check its power supplies, their feed and the BMC's event log.",
}
# For each cause: its name, the remedy for one GPU, and the subject if most show it. PPT is how full load looks.
CAUSES = {
    "socket_thermal": ("the heat of its chips", COLD_PLATE, COOLANT),
    "hbm_thermal": ("the heat of its HBM", COLD_PLATE, COOLANT),
    "vr_thermal": ("the heat of its voltage regulators", REGULATOR, COOLANT),
    "prochot": ("PROCHOT", "The board told this GPU to slow down. Read the BMC's event log. " + REGULATOR, POWER),
}
PLACES = {"hotspot_c": "hotspot", "memory_c": "HBM"}
MOST = 0.75
"""Of a node's GPUs."""
LONG_STEP_S, ENOUGH_SAMPLES, IDLE_SHARE_OF_ENERGY = 300, 6, 0.6
_MOVES_DATA_OR_READS_ONLY = re.compile("pcie|xgmi|dma|pebb|pbqt|peqt|gpup|transferbench")
_ASK_WHY = "Read the kernel log for this GPU, then run again."
Limits = Mapping[str, float]


def _during(step: StepEvidence) -> str:
    return f"during {step['key']}" if "step_id" in step and "trial_for" not in step else "under load"


def are_most(count: int, gpu_count: int) -> bool:
    return count >= max(MOST * gpu_count, 2)


def _or_whole_node(findings: list[tuple[Finding, float]], gpu_count: int, subject: str) -> Iterator[Finding]:
    """Findings of one cause, each with how bad it is. If most GPUs have one, a finding about `subject` stands in."""
    for status in (FAIL, WARN):
        alike = [pair for pair in findings if pair[0].status == status]
        if not are_most(len(alike), gpu_count):
            yield from (finding for finding, _level in alike)
            continue
        worst = max(alike, key=lambda pair: pair[1])[0]
        observed = f"{len(alike)} of {gpu_count} GPUs, and {worst.subject} the most, {worst.observed}"
        yield replace(worst, observed=observed, subject=subject, remedy=WHOLE_NODE[subject], blames=Blames.THE_HOST)


def _fault(status: Status, observed: str, expected: str, address: str, remedy: str, code: Reason) -> Finding:
    return Finding(status, observed, expected, address, remedy, UNTIL_PARTS_CHANGE, code=code)


def _gpus(step: StepEvidence) -> dict[str, GpuSummary]:
    return step["sensors"]["gpus"] if "sensors" in step else {}


def throttling(step: StepEvidence, limits: Limits) -> Iterator[Finding]:
    gpus = _gpus(step)
    for cause, (name, remedy, whole_node) in CAUSES.items():
        found = []
        for address, share in ((at, gpu["throttled_percent"].get(cause, 0)) for at, gpu in gpus.items()):
            if share > min(limits["warn_above_percent"], limits["max_percent"]):
                status, limit = (FAIL, "max_percent") if share > limits["max_percent"] else (WARN, "warn_above_percent")
                observed = f"{_during(step)}: throttled by {name} for {share:.3g} % of the time"
                found.append(
                    (_fault(status, observed, f"at most {limits[limit]:g} %", address, remedy, Reason.THROTTLED), share)
                )
        yield from _or_whole_node(found, len(gpus), whole_node)
    shown = {cause for gpu in gpus.values() for cause in gpu["throttled_percent"]} & CAUSES.keys()
    for address, gpu in gpus.items() if step["outcome"] == Outcome.PASSED else ():
        if not shown <= gpu["throttled_percent"].keys():
            observed = f"{_during(step)}: its throttle counters stood still or could not be read, unlike its peers'"
            yield Finding(UNKNOWN, observed, "counters that can be read", address, _ASK_WHY)


def _heat(step: StepEvidence, place: str, limits: Limits) -> Iterator[tuple[Finding, float]]:
    for address, gpu in _gpus(step).items():
        peak, own_limit = gpu["peak"].get(place), gpu["limit"].get(place)
        if peak and own_limit and own_limit - peak <= max(limits["fail_within_c"], limits["warn_within_c"]):
            status = FAIL if own_limit - peak <= limits["fail_within_c"] else WARN
            ceiling = own_limit - limits["fail_within_c" if status == FAIL else "warn_within_c"]
            observed = f"{_during(step)}: the {PLACES[place]} reached {peak} C"
            expected = f"below {ceiling:g} C; the GPU's own limit is {own_limit} C"
            yield _fault(status, observed, expected, address, COLD_PLATE, Reason.OVERHEATED), peak - own_limit


def _figures_read(gpu: GpuSummary) -> set[str]:
    return {*gpu["peak"], *(f"the limit for {name}" for name in gpu["limit"])} - {"vr_c"}


def _gaps(step: StepEvidence, sensors: Sensors, limits: Limits) -> Iterator[Finding]:
    expected, gpus = "a sample of every GPU every 10 s", sensors["gpus"]
    if sensors["problem"]:
        yield Finding(UNKNOWN, f"{_during(step)}: {sensors['problem']}", expected, remedy="See to the node's disk.")
    shown = {name for gpu in gpus.values() for name in _figures_read(gpu)}
    for address, gpu in gpus.items():
        if gpu["unanswered"]:
            observed = f"{_during(step)}: it did not answer for {counted(gpu['unanswered'], 'sample')}"
            yield Finding(UNKNOWN if gpu["unanswered"] > 1 else WARN, observed, expected, address, _ASK_WHY)
        if (unread := sorted(shown - _figures_read(gpu))) and gpu["unanswered"] < 2:
            observed = f"{_during(step)}: {' and '.join(unread)} could not be read, unlike its peers'"
            yield Finding(UNKNOWN, observed, expected, address, _ASK_WHY)
        elif gpu["longest_gap_s"] > limits["max_gap_s"]:
            observed = (
                f"{_during(step)}: a temperature or its throttle counters are missing for {gpu['longest_gap_s']:.0f} s"
            )
            yield Finding(UNKNOWN, observed, expected, address, _ASK_WHY)


def thermal(step: StepEvidence, limits: Limits) -> Iterator[Finding]:
    if not (sensors := step.get("sensors")):
        return
    for place in PLACES:
        yield from _or_whole_node(list(_heat(step, place, limits)), len(sensors["gpus"]), COOLANT)
    for name, other in sensors["others"].items():
        if other["limit_c"] and other["peak_c"] >= other["limit_c"]:
            observed, expected = f"{_during(step)}: it reached {other['peak_c']} C", f"below {other['limit_c']} C"
            yield Finding(WARN, observed, expected, name, "Check the air flow past this NIC or drive.")
    if step["outcome"] == Outcome.PASSED:  # Any other step is not a pass as it is.
        yield from _gaps(step, sensors, limits)


def idle_gpus(step: StepEvidence, rule: Rule) -> Iterator[Finding]:
    """A short test, or one that takes the GPUs in turn, can fall between two samples. So its peers must show more."""
    gpus = _gpus(step)
    if not gpus or step["outcome"] != Outcome.PASSED or "trial_for" in step or step.get("kind") == SITE.kind:
        return
    computes, working = not _MOVES_DATA_OR_READS_ONLY.search(rule.id), [it["working_samples"] for it in gpus.values()]
    peers_worked = statistics.median_low(count or 0 for count in working)
    peers_energy = statistics.median_low(gpu["energy_j"] or 0 for gpu in gpus.values()) if peers_worked else 0
    long_burn_in = rule.stage == "burn_in" and step["sensors"]["load_s"] >= LONG_STEP_S
    for address, gpu in (pair for pair in gpus.items() if pair[1]["working_samples"] == 0):
        drew_little = 0 < (gpu["energy_j"] or 0) < IDLE_SHARE_OF_ENERGY * peers_energy
        if drew_little or (computes and (long_burn_in or peers_worked >= ENOUGH_SAMPLES)):
            observed = "this GPU was idle in every sample of the test" + ", while its peers worked" * bool(peers_worked)
            remedy = "Find what hides it from the tool, such as HIP_VISIBLE_DEVICES, then run again."
            yield Finding(UNKNOWN, observed, "every GPU at work", address, remedy)


def lowered_caps(step: StepEvidence) -> Iterator[Finding]:
    """A pass belongs to the cap that the node shows at rest, so it must have been earned under that."""
    for address, gpu in _gpus(step).items() if step["outcome"] == Outcome.PASSED else ():
        at_rest, lowest = (
            step["inventory"].get("gpus", {}).get(address, {}).get("power_cap_w"),
            gpu["limit"].get("power_w"),
        )
        if at_rest and lowest and lowest < at_rest - 1:
            observed, expected = f"its power was capped at {lowest} W during the test", f"{at_rest:g} W, as before it"
            yield Finding(UNKNOWN, observed, expected, address, "Leave the cap alone while tests run, then run again.")


def _is_judged(check_id: str, gpu: GpuSummary) -> bool:
    if check_id == THROTTLING:
        return CAUSES.keys() <= gpu["throttled_percent"].keys()
    return PLACES.keys() <= gpu["peak"].keys() & gpu["limit"].keys()


def _all_are_judged(check_id: str, step: StepEvidence) -> bool:
    return bool(_gpus(step)) and all(_is_judged(check_id, gpu) for gpu in _gpus(step).values())


def can_show_again(finding: Finding, then: StepEvidence, retest: StepEvidence) -> bool:
    """A re-test that did not read what had shown the fault is no re-test of it."""
    check_id = {Reason.THROTTLED: THROTTLING, Reason.OVERHEATED: THERMAL}.get(finding.code)
    if not check_id or not any(_is_judged(check_id, gpu) for gpu in _gpus(then).values()):
        return True
    return _all_are_judged(check_id, retest)


def coverage(check_id: str, steps: Sequence[StepEvidence]) -> Finding:
    """What the check can say of these steps, beside its findings."""
    if any("sensors" not in step and "watch" in step for step in steps):
        return not_verified("a test is from a release that took no samples", "Test again with acceptance_force=true.")
    judged = [step for step in steps if _all_are_judged(check_id, step)]
    # The firmware's counters need not move in a step of a moment.
    passed_over = [it for it in steps if "sensors" in it and it["sensors"]["load_s"] >= 60 and it not in judged]
    if not judged or passed_over:
        what = "throttle counters" if check_id == THROTTLING else "temperatures, or no limits for them,"
        return not_verified(f"the driver showed no {what} under load", "Use a current amdgpu, on bare metal.")
    gpus = [gpu for step in judged for gpu in _gpus(step).values()]
    if check_id == THROTTLING:
        most = max(gpu["throttled_percent"][cause] for gpu in gpus for cause in CAUSES)
        at_cap = max(gpu["throttled_percent"].get("ppt", 0) for gpu in gpus)
        observed = f"at most {most:.3g} % by heat or PROCHOT; up to {at_cap:.0f} % by the power limit, which is normal"
        return Finding(PASS, f"in {counted(len(judged), 'test')}: {observed}", "no throttling but by the power limit")
    peaks = ", ".join(f"{name} {max(gpu['peak'][key] for gpu in gpus)} C" for key, name in PLACES.items())
    return Finding(PASS, f"peaks in {counted(len(judged), 'test')}: {peaks}", "below each GPU's own limits")


JUDGES = {THROTTLING: throttling, THERMAL: thermal}
_THROTTLING_LIMITS = {"max_percent": 1, "warn_above_percent": 0.1}
_THERMAL_LIMITS = {
    "fail_within_c": 0,
    "warn_within_c": 5,
    "hotter_by_c": 10,
    "warm_by_c": 8,
    "slower_by_percent": 10,
    "max_gap_s": 120,
}
CHECKS = [
    Check(
        THROTTLING,
        "burn_in",
        "No GPU is throttled under load, except by its power limit",
        lambda step, rule: throttling(step, rule.limits),
        dict.fromkeys(_THROTTLING_LIMITS, values.number),
        _THROTTLING_LIMITS,
        compares_results=True,
    ),
    Check(
        THERMAL,
        "burn_in",
        "Under load, every GPU stays below its own limits and is like its peers",
        lambda step, rule: thermal(step, rule.limits),
        dict.fromkeys(_THERMAL_LIMITS, values.number),
        _THERMAL_LIMITS,
        compares_results=True,
    ),
]
