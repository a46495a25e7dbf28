"""A step's samples, reduced for the record. A row has the highest figures since the last, so no peak is lost."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence

from ..collect.sensors import Figures
from .samples import Sample
from .sensor_summary import is_working

CURVES_FILE = "sensors.csv"
ROW_S, FEWEST_ROWS = 180, 8
KEPT_WHOLE_BEFORE_A_CRASH = 36
HIGHEST = ("hotspot_c", "memory_c", "vr_c", "power_w", "gfx_percent", "memory_mhz", "gfx_mhz")
LOWEST_CLOCK = "gfx_low_mhz"
"""While the GPU worked."""
GPU_COLUMNS = (*HIGHEST, LOWEST_CLOCK)


def _batches(samples: Sequence[Sample]) -> Iterator[list[Sample]]:
    width_s = min(ROW_S, samples[-1].at_s / FEWEST_ROWS) if samples else 0
    batch: list[Sample] = []
    for sample in samples:
        if batch and sample.at_s - batch[0].at_s >= width_s:
            yield batch
            batch = []
        batch.append(sample)
    yield from filter(None, [batch])


def _highest(readings: Sequence[Figures], name: str) -> int | None:
    return max((reading[name] for reading in readings if name in reading), default=None)


def _gpu_cells(readings: Sequence[Figures]) -> list[int | None]:
    clocks = (reading["gfx_mhz"] for reading in readings if "gfx_mhz" in reading and is_working(reading))
    return [*(_highest(readings, name) for name in HIGHEST), min(clocks, default=None)]


def curves_csv(samples: Sequence[Sample], crashed: bool = False) -> str:
    gpus = dict.fromkeys(address for sample in samples for address in sample.gpus)
    others = dict.fromkeys(name for sample in samples for name in sample.others)
    reduced = samples[:-KEPT_WHOLE_BEFORE_A_CRASH] if crashed else samples
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    of_gpus = (f"{address} {name}" for address in gpus for name in GPU_COLUMNS)
    writer.writerow(["seconds", *of_gpus, *(f"{name} temperature_c" for name in others)])
    for batch in (*_batches(reduced), *([sample] for sample in samples[len(reduced) :])):
        cells = [cell for address in gpus for cell in _gpu_cells([sample.gpus.get(address) or {} for sample in batch])]
        cells += [_highest([sample.others.get(name, {}) for sample in batch], "temperature_c") for name in others]
        writer.writerow([f"{batch[-1].at_s:g}", *cells])
    return text.getvalue()
