"""What a step's samples come to, for each GPU: peaks, means at work, and the share of the load that was throttled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypedDict

from ..collect.gpu_metrics import ACCUMULATORS, THROTTLE_CAUSES
from ..collect.sensors import Figures
from .samples import Sample

WRAP = 1 << 32
PEAKS = ("hotspot_c", "memory_c", "vr_c", "power_w")
MEANS = ("hotspot_c", "memory_c", "power_w", "gfx_mhz", "memory_mhz")
LIMITS = {"hotspot_c": "hotspot_limit_c", "memory_c": "memory_limit_c", "power_w": "cap_w"}
WORKING_FROM_PERCENT, WORKING_FROM_SHARE_OF_CAP = 5, 0.4
"""An idle GPU shows no use, and draws less than a fifth of its cap."""


class GpuSummary(TypedDict):
    """A figure that could not be read is left out."""

    samples: int
    """Those of the load that had a temperature."""
    unanswered: int
    longest_gap_s: float
    working_samples: int | None
    """None if nothing shows whether it worked."""
    energy_j: int | None
    peak: dict[str, int]
    limit: dict[str, int]
    mean_at_work: dict[str, float]
    ticks: int | None
    """By how many the firmware's count grew during the load."""
    throttled_percent: dict[str, float]


class OtherSummary(TypedDict):
    peak_c: int
    limit_c: int | None


class Sensors(TypedDict):
    planned_s: float
    load_s: float
    gpus: dict[str, GpuSummary]
    others: dict[str, OtherSummary]
    """NICs by PCI address, and drives by name."""
    problem: str


def is_working(figures: Figures) -> bool:
    busy = max(figures.get("gfx_percent", 0), figures.get("memory_percent", 0)) >= WORKING_FROM_PERCENT
    return busy or 0 < figures.get("cap_w", 0) * WORKING_FROM_SHARE_OF_CAP <= figures.get("power_w", 0)


def accumulated(readings: Sequence[Figures]) -> Figures:
    """By how much each accumulator grew. They wrap at 32 bits, and a reset of the GPU starts them from zero."""
    readings = [reading for reading in readings if "ticks" in reading]
    grown: Figures = {}
    for before, after in zip(readings, readings[1:]):
        steps = {name: (after[name] - before[name]) % WRAP for name in ACCUMULATORS if name in before and name in after}
        was_reset = max(steps.values()) > WRAP // 2
        for name, step in steps.items():
            grown[name] = grown.get(name, 0) + (min(step, after[name]) if was_reset else step)
    return grown


def throttled_percent(grown: Figures) -> dict[str, float]:
    causes = [cause for cause in THROTTLE_CAUSES if cause in grown and grown["ticks"]]
    return {cause: round(min(100 * grown[cause] / grown["ticks"], 100), 3) for cause in causes}


def _column(readings: Sequence[Figures], name: str) -> list[int]:
    return [reading[name] for reading in readings if name in reading]


def _gaps_s(address: str, samples: Sequence[Sample], load_s: float) -> Iterator[float]:
    """Of each figure that was read at all. An accumulator needs a reading only at each end."""
    for name in ("hotspot_c", "memory_c", "ticks"):
        if times := [it.at_s for it in samples if not it.resting and name in (it.gpus.get(address) or ())]:
            gaps = [later - earlier for earlier, later in zip([0, *times], [*times, load_s])]
            yield max(gaps[0], gaps[-1]) if name == "ticks" else max(gaps)


def _gpu(address: str, samples: Sequence[Sample], load_s: float) -> GpuSummary:
    every = [sample.gpus.get(address) or {} for sample in samples]
    loaded = [reading for sample, reading in zip(samples, every) if not sample.resting]
    working, grown, energy = list(filter(is_working, loaded)), accumulated(loaded), _column(loaded, "energy_j")
    return {
        "samples": len(_column(loaded, "hotspot_c")),
        "unanswered": sum(sample.gpus.get(address) is None for sample in samples),
        "longest_gap_s": round(max(_gaps_s(address, samples, load_s), default=0), 1),
        "working_samples": len(working) if working or _column(loaded, "gfx_percent") else None,
        "energy_j": energy[-1] - energy[0] if energy and energy[-1] > energy[0] else None,
        "peak": {name: max(values) for name in PEAKS if (values := _column(every, name))},
        "limit": {
            name: min(values) for name, it in LIMITS.items() if (values := list(filter(None, _column(every, it))))
        },
        "mean_at_work": {name: round(sum(it) / len(it), 1) for name in MEANS if (it := _column(working, name))},
        "ticks": grown.get("ticks"),
        "throttled_percent": throttled_percent(grown),
    }


def _others(samples: Sequence[Sample]) -> dict[str, OtherSummary]:
    found = {}
    for name in dict.fromkeys(name for sample in samples for name in sample.others):
        readings = [sample.others.get(name, {}) for sample in samples]
        if heat := _column(readings, "temperature_c"):
            found[name] = OtherSummary(peak_c=max(heat), limit_c=min(_column(readings, "limit_c"), default=0) or None)
    return found


def summary_of(samples: Sequence[Sample], planned_s: float, problem: str = "") -> Sensors:
    load_s = max((sample.at_s for sample in samples if not sample.resting), default=0)
    addresses = dict.fromkeys(address for sample in samples for address in sample.gpus)
    return {
        "planned_s": planned_s,
        "load_s": load_s,
        "gpus": {address: _gpu(address, samples, load_s) for address in addresses},
        "others": _others(samples),
        "problem": problem or ("" if samples else "the samples are lost"),
    }
