"""Judges times: a GPU against the others in its node and the site's baseline, and a node against other nodes."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping

from ....module_utils.tools.finance.build import digest_of
from ....module_utils.tools.finance.method import MIN_PEERS, median_of_peers, sound_times
from ....module_utils.tools.finance.records import FinanceParams, FinanceResult
from ....module_utils.tools.finance.step import with_serial
from ...model.checks import (
    FAIL,
    UNKNOWN,
    UNTIL_NEXT_READING,
    UNTIL_SETUP_CHANGES,
    WARN,
    Comparison,
    Finding,
    Reason,
    Rule,
    Status,
)
from ..medians import Middle, median_without, middle_of
from ..step_evidence import StepEvidence

CONDITIONS = ("compute_partition", "memory_partition", "power_cap_w")
SLOW_GPU = (
    "Compare this GPU's power cap, temperature and PCIe link with the others'. If they match, give the server's "
    "maker its record from the run's finance folder."
)
SLOW_NODE = "Compare this node's cooling, power supplies, BIOS settings and firmware with those of a faster one."


class FinanceEvidence(FinanceResult, StepEvidence):
    params: FinanceParams


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.3f} ms"


def setup_of(result: FinanceEvidence) -> str:
    """A name for all that must match before two nodes' times compare. The build covers source, flags and compiler."""
    conditions = sorted({repr([gpu.get(key) for key in CONDITIONS]) for gpu in result["gpus"].values()})
    work = [result["workload"], result["workload_version"], result["judged_size"], result["params"]["run_key"]]
    return "setup-" + digest_of([work, result["build"]["key"], conditions])[:10]


def times_of(result: FinanceEvidence) -> dict[str, float]:
    return sound_times(result["gpus"], result["judged_size"])


def _slowness(time_s: float, usual_s: float, what: str, rule: Rule) -> tuple[Status, str, str] | None:
    """Status, observed and expected, if the time is above either limit."""
    for status, limit in ((FAIL, rule["fail_above"]), (WARN, rule["warn_above"])):
        if time_s > limit * usual_s:
            observed = f"{milliseconds(time_s)}, {time_s / usual_s:.3f} x {what} ({milliseconds(usual_s)})"
            return status, observed, f"at most {limit:g} x {what}"
    return None


def judge_speed(result: FinanceEvidence, rule: Rule) -> Iterator[Finding]:
    times, baseline_s = times_of(result), (rule["baseline_ms"] or 0) / 1e3
    if times and baseline_s and rule["baseline_setup"] != setup_of(result):
        baseline_s = 0
        remedy = "The size, build, partition mode or power cap differs. Restore it, or take a new baseline."
        yield Finding(
            UNKNOWN, f"measured under {setup_of(result)}", f"the baseline's {rule['baseline_setup']}", remedy=remedy
        )
    if 0 < len(times) <= MIN_PEERS and not baseline_s:
        observed = f"too few GPUs to judge speed: {len(times)} with a valid time, and no baseline"
        yield Finding(UNKNOWN, observed, f"{MIN_PEERS} peers for each GPU", remedy="Set baseline_ms for this check.")
    for address in times:
        yield from _slow_gpu(result, address, times, baseline_s, rule)
    yield from _outpaced(times, rule)


def _slow_gpu(
    result: FinanceEvidence, address: str, times: Mapping[str, float], baseline_s: float, rule: Rule
) -> Iterator[Finding]:
    usual_times = {"the median of its peers": median_of_peers(times, address), "the site's baseline": baseline_s}
    slow = [_slowness(times[address], usual, what, rule) for what, usual in usual_times.items() if usual]
    for status, observed, expected in sorted(filter(None, slow), key=lambda found: found[0] != FAIL)[:1]:
        lasts = UNTIL_SETUP_CHANGES if status == FAIL else UNTIL_NEXT_READING
        yield Finding(
            status,
            with_serial(observed, result["gpus"][address]),
            expected,
            address,
            SLOW_GPU,
            lasts,
            code=Reason.TOO_SLOW,
        )


def _outpaced(times: Mapping[str, float], rule: Rule) -> Iterator[Finding]:
    """When most GPUs are slow they are each other's peers, and only the healthy few show it."""
    median_s = statistics.median(times.values()) if len(times) > MIN_PEERS else 0
    fast = [time_s for time_s in times.values() if time_s * rule["fail_above"] < median_s]
    if len(fast) > 1:
        observed = (
            f"{len(fast)} GPUs take at most {milliseconds(max(fast))}, but the median is {milliseconds(median_s)}"
        )
        yield Finding(WARN, observed, "GPUs of like speed", remedy=SLOW_NODE)


def _node_time(result: FinanceEvidence) -> Iterator[tuple[str, float]]:
    if result.get("backend") == "hip" and (times := times_of(result)):
        yield setup_of(result), statistics.median(times.values())


def _usual_time(times: list[float]) -> Middle | None:
    return middle_of(times) if len(times) > MIN_PEERS else None


def _slow_node(result: FinanceEvidence, usual: Mapping[str, Middle], rule: Rule) -> Iterator[Finding]:
    """Its GPUs are all slow together."""
    for setup, time_s in _node_time(result):
        usual_s = setup in usual and median_without(time_s, usual[setup])
        if usual_s and (slow := _slowness(time_s, usual_s, "the median of the other nodes", rule)):
            status, observed, expected = slow
            lasts = UNTIL_SETUP_CHANGES if status == FAIL else UNTIL_NEXT_READING
            yield Finding(
                status, f"its median GPU takes {observed}", expected, "", SLOW_NODE, lasts, code=Reason.TOO_SLOW
            )


SPEED_OF_NODES = Comparison(_node_time, _usual_time, _slow_node)
