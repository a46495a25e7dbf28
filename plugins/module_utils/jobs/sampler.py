"""Samples the sensors through one step. It has a thread of its own, so a tool that hangs does not hold it up."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable

from ..base.machine import Machine
from ..collect.pci import DEVICES
from ..collect.sensors import Figures, other_sensors, read_all
from ..collect.smi import throttle_accumulators
from .samples import Sample, append_sample, read_samples

INTERVAL_S = 5
"""With the wait for a device that does not answer, the others are still read every 10 s."""


def with_amd_smi(machine: Machine, gpus: list[str], found: dict[str, Figures], timeout_s: float) -> dict[str, Figures]:
    """For throttle counters that we cannot read. A reading at each end of the load is enough for their share."""
    lacking = [at for at in gpus if at in found and "ticks" not in found[at]]
    lacking = [at for at in lacking if machine.exists(f"{DEVICES}/{at}/gpu_metrics")]
    counts = throttle_accumulators(machine, timeout_s) if lacking else {}
    return {**found, **{at: {**found[at], **counts.get(at, {})} for at in lacking}}


class Sampler:
    def __init__(self, machine: Machine, folder: str, gpus: Iterable[str], tool_timeout_s: float) -> None:
        self.machine, self.folder, self.tool_timeout_s = machine, folder, tool_timeout_s
        self.gpus, self.others = list(gpus), other_sensors(machine)
        self.problem = ""
        self._unwritten: list[Sample] = []
        self._began, self._resting = time.monotonic(), False
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling, daemon=True)

    def __enter__(self) -> Sampler:
        self.sample(ends_of_load=True)
        self._thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _keep_sampling(self) -> None:
        while not self._stopped.wait(INTERVAL_S):
            self.sample()

    def end_load(self) -> None:
        self.sample(ends_of_load=True)
        self._resting = True

    def sample(self, ends_of_load: bool = False) -> None:
        with self._lock:
            at_s, found = time.monotonic() - self._began, read_all(self.machine, self.gpus, self.others)
            if ends_of_load:
                started = time.monotonic()
                found = with_amd_smi(self.machine, self.gpus, found, self.tool_timeout_s)
                self._began += time.monotonic() - started  # No load runs meanwhile, so it is no gap.
            others = {name: found[name] for name in self.others if found.get(name)}
            sample = Sample(at_s, self._resting, {at: found.get(at) for at in self.gpus}, others)
            try:
                append_sample(self.machine, self.folder, sample)
            except OSError as error:
                self.problem = f"a sample could not be written: {error.strerror}"
                self._unwritten.append(sample)

    def samples(self) -> list[Sample]:
        """Also those that the disk would not take: they may show a fault."""
        return sorted([*read_samples(self.machine, self.folder), *self._unwritten], key=lambda sample: sample.at_s)
