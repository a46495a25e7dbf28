"""The arithmetic that turns five launches into one result, and that compares a result with its peers."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence

from .records import (
    GpuRecord,
    LaunchLine,
    Measurement,
    Timing,
)
from .workloads import Workload

LAUNCHES = 5
MIN_PEERS = 3


def without_result(launches: Sequence[LaunchLine]) -> Timing:
    return {
        "time_s": None,
        "throughput_per_s": None,
        "ci_pct": None,
        "spread_pct": None,
        "converged": False,
        "energy_wh": None,
        "energy_source": "none",
        "launches": [{**launch, "used": False} for launch in launches],
    }


def summarise(workload: Workload, size: int, launches: Sequence[LaunchLine]) -> Timing:
    """The mean of the middle three launches. Fewer than five launches give no result."""
    if len(launches) != LAUNCHES:
        return without_result(launches)
    fastest, *middle, slowest = sorted(range(LAUNCHES), key=lambda position: launches[position]["mean_s"])
    kept = [launches[position] for position in middle]
    time_s = statistics.fmean(launch["mean_s"] for launch in kept)
    intervals = [launch["ci_pct"] for launch in kept if launch["ci_pct"] is not None]
    energy_wh, energy_source = _energy(workload, size, kept)
    return {
        "time_s": time_s,
        "throughput_per_s": workload.throughput_per_s(size, time_s),
        "ci_pct": max(intervals) if len(intervals) == len(kept) else None,
        "spread_pct": 100 * (launches[slowest]["mean_s"] - launches[fastest]["mean_s"]) / time_s,
        "converged": all(launch["converged"] for launch in launches),
        "energy_wh": energy_wh,
        "energy_source": energy_source,
        "launches": [{**launch, "used": position in middle} for position, launch in enumerate(launches)],
    }


def _energy(workload: Workload, size: int, launches: Sequence[LaunchLine]) -> tuple[float | None, str]:
    """In Wh, and where the reading came from."""
    joules_per_call = [it["energy_j"] / it["warm_calls"] for it in launches if it["energy_j"] is not None]
    if len(joules_per_call) < len(launches):
        return None, "none"
    watt_hours = statistics.fmean(joules_per_call) / 3600 * workload.energy_items / (size * workload.passes)
    return watt_hours, " and ".join(sorted({launch["energy_source"] for launch in launches}))


def latest_measurement(gpu: GpuRecord, size: int) -> Measurement | None:
    """A rerun takes the place of the first attempt, which stays on record."""
    return next((entry for entry in reversed(gpu["measurements"]) if entry["size"] == size), None)


def sound_times(gpus: Mapping[str, GpuRecord], size: int) -> dict[str, float]:
    """The times that may be compared: from right answers, whole and converged."""
    latest = {address: latest_measurement(gpu, size) for address, gpu in gpus.items() if not gpu["doubts"]}
    return {address: it["time_s"] for address, it in latest.items() if it and it["converged"] and it["time_s"]}


def median_of_peers(times: Mapping[str, float], own: str) -> float | None:
    others = [time for name, time in times.items() if name != own]
    return statistics.median(others) if len(others) >= MIN_PEERS else None
