"""A step's samples on the node's disk: one line of JSON each, so that a crash can spoil only the last."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypedDict

from ..base.machine import Machine
from ..collect.gpu_metrics import ACCUMULATORS
from ..collect.sensors import Figures

SAMPLES_FILE = "samples.jsonl"
# A line holds each device's figures in this order. Stored jobs depend on it, so only ever add at the end.
GPU_FIELDS = (
    *("hotspot_c", "memory_c", "vr_c", "power_w", "cap_w", "gfx_mhz", "memory_mhz", "gfx_percent", "memory_percent"),
    *("hotspot_limit_c", "memory_limit_c", "energy_j", *ACCUMULATORS),
)
OTHER_FIELDS = ("temperature_c", "limit_c")
TAIL_BYTES = 1 << 15


class Sample(NamedTuple):
    at_s: float
    """Since the step began."""
    resting: bool
    """The load has ended."""
    gpus: dict[str, Figures | None]
    """None for a GPU that did not answer."""
    others: dict[str, Figures]


class Hottest(TypedDict):
    gpu: str
    hotspot_c: int


def append_sample(machine: Machine, folder: str, sample: Sample) -> None:
    """Raises OSError."""
    gpus = {at: None if it is None else list(map(it.get, GPU_FIELDS)) for at, it in sample.gpus.items()}
    others = {name: list(map(it.get, OTHER_FIELDS)) for name, it in sample.others.items()}
    line = json.dumps([round(sample.at_s, 2), sample.resting, gpus, others], separators=(",", ":"))
    with open(machine.locate(f"{folder}/{SAMPLES_FILE}"), "ab") as file:
        file.write(f"\n{line}".encode())  # The newline goes first, to end a line that a full disk tore.
        file.flush()
        os.fdatasync(file.fileno())


def _named(fields: tuple[str, ...], values: list[int | None]) -> Figures:
    return {name: value for name, value in zip(fields, values) if isinstance(value, int)}


def parse_samples(lines: Iterable[bytes]) -> Iterator[Sample]:
    """A damaged line is passed over. That shows as a gap between samples."""
    for line in lines:
        with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
            at_s, resting, gpus, others = json.loads(line)
            yield Sample(
                float(at_s),
                bool(resting),
                {address: None if it is None else _named(GPU_FIELDS, it) for address, it in gpus.items()},
                {name: _named(OTHER_FIELDS, it) for name, it in others.items()},
            )


def read_samples(machine: Machine, folder: str, tail_only: bool = False) -> list[Sample]:
    with contextlib.suppress(OSError), open(machine.locate(f"{folder}/{SAMPLES_FILE}"), "rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - TAIL_BYTES, 0) if tail_only else 0)
        return list(parse_samples(file))
    return []


def hottest_now(machine: Machine, folder: str) -> Hottest | None:
    latest = read_samples(machine, folder, tail_only=True)[-1:]
    heat = [(it["hotspot_c"], at) for sample in latest for at, it in sample.gpus.items() if it and "hotspot_c" in it]
    return Hottest(gpu=max(heat)[1], hotspot_c=max(heat)[0]) if heat else None
