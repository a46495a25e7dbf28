"""The arithmetic that turns five launches into one result, and that compares a result with its peers."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence

from ...base.machine import Facts
from .workloads import Workload

LAUNCHES = 5
MIN_PEERS = 3
NO_RESULT: Facts = {
    "time_s": None,
    "throughput_per_s": None,
    "ci_pct": None,
    "spread_pct": None,
    "converged": False,
    "energy_wh": None,
    "energy_source": "none",
}


def without_result(launches: Sequence[Facts]) -> Facts:
    return {**NO_RESULT, "launches": [{**launch, "used": False} for launch in launches]}


def summarise(workload: Workload, size: int, launches: Sequence[Facts]) -> Facts:
    """The mean of the middle three launches. Fewer than five launches give no result."""
    if len(launches) != LAUNCHES:
        return without_result(launches)
    fastest, *middle, slowest = sorted(range(LAUNCHES), key=lambda position: launches[position]["mean_s"])
    kept = [launches[position] for position in middle]
    time_s = statistics.fmean(launch["mean_s"] for launch in kept)
    intervals = [launch["ci_pct"] for launch in kept]
    return {
        **NO_RESULT,
        "time_s": time_s,
        "throughput_per_s": workload.throughput_per_s(size, time_s),
        "ci_pct": None if None in intervals else max(intervals),
        "spread_pct": 100 * (launches[slowest]["mean_s"] - launches[fastest]["mean_s"]) / time_s,
        "converged": all(launch["converged"] for launch in launches),
        **_energy(workload, size, kept),
        "launches": [{**launch, "used": position in middle} for position, launch in enumerate(launches)],
    }


def _energy(workload: Workload, size: int, launches: Sequence[Facts]) -> Facts:
    if any(launch["energy_j"] is None for launch in launches):
        return {}
    joules_per_call = statistics.fmean(launch["energy_j"] / launch["warm_calls"] for launch in launches)
    return {
        "energy_wh": joules_per_call / 3600 * workload.energy_items / (size * workload.passes),
        "energy_source": " and ".join(sorted({launch["energy_source"] for launch in launches})),
    }


def latest_measurement(gpu: Facts, size: int) -> Facts | None:
    """A rerun takes the place of the first attempt, which stays on record."""
    return next((entry for entry in reversed(gpu["measurements"]) if entry["size"] == size), None)


def sound_times(gpus: Mapping[str, Facts], size: int) -> dict[str, float]:
    """The times that may be compared: from right answers, whole and converged."""
    latest = {address: latest_measurement(gpu, size) for address, gpu in gpus.items() if not gpu["doubts"]}
    return {address: entry["time_s"] for address, entry in latest.items() if entry and entry["converged"]}


def median_of_peers(times: Mapping[str, float], own: str) -> float | None:
    others = [time for name, time in times.items() if name != own]
    return statistics.median(others) if len(others) >= MIN_PEERS else None
