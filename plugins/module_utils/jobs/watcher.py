"""Watches the node through a whole job, rests included, and writes down what it sees as it goes.

The watch is cut into periods, one for each step with the rest after it. Each begins where the last one ended.
"""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Callable, Mapping
from typing import TypedDict

from ..base.facts import Gpu, RawEntry
from ..base.machine import Machine, Unreadable
from ..collect import pci
from ..collect.cper import CperFollower, CperRecord
from ..collect.gather import gather
from ..collect.kernel_log.read import LogFollower, LogMark
from ..collect.nics import links_lost, rdma_devices
from ..collect.ras import uncorrected_errors
from ..collect.smi import driver_view
from .link_states import FallenLink, Links, fallen, links_of
from .watch import FATAL_COUNTERS, Snapshot, WatchResult, counters_of, counts_memory_errors, growth

LOOK_INTERVAL_S = 15
"""A crash loses what the journal has not yet written, which may be half a minute's lines."""
RETRAIN_S = 0.5


class WatchFile(TypedDict):
    """One period, as far as it has come."""

    watch: WatchResult
    raw: list[RawEntry]
    first_links: Links
    since: LogMark
    until: LogMark
    """Where the log stood when the period was closed. Until then, the same as `since`."""


Save = Callable[[WatchFile], None]


def take_snapshot(machine: Machine, tool_timeout_s: float) -> Snapshot:
    facts = gather(machine, ["counters"], tool_timeout_s)
    gpus = facts.get("gpus", {})
    return {
        "counters": {address: counters_of(gpu) for address, gpu in gpus.items()},
        "memory_counted": [address for address, gpu in gpus.items() if counts_memory_errors(gpu)],
        "links": {address: links_of(gpu) for address, gpu in gpus.items()},
        "links_lost": links_lost(machine),
        "rdma_devices": rdma_devices(machine),
        "unreadable": facts["unreadable"],
    }


def _keeping_flaps(now: Mapping[str, float], watched: WatchResult) -> dict[str, float]:
    seen = watched["after"].get("links_lost", {})
    grown = growth(watched["before"].get("links_lost", {}), seen)
    return {**now, **{device: max(seen[device], now.get(device, 0)) for device in grown}}


def _still_there(now: list[str], watched: WatchResult) -> list[str]:
    return [device for device in now if device in watched["after"].get("rdma_devices", now)]


def keeping_growth(now: Snapshot, watched: WatchResult) -> Snapshot:
    """What was seen to grow stays, though the counter has since been reset or cannot be read."""
    counters = {address: dict(counts) for address, counts in now["counters"].items()}
    for address, counts in counters.items():
        seen = watched["after"]["counters"].get(address, {})
        # That one also counts a device which gave no answer while its link was training.
        for name in growth(watched["before"]["counters"].get(address, {}), seen).keys() - {"pcie_fatal_status"}:
            counts[name] = max(counts.get(name, 0), seen[name])
    kept: Snapshot = {**now, "counters": counters, "links_lost": _keeping_flaps(now.get("links_lost", {}), watched)}
    if "rdma_devices" in now:
        kept["rdma_devices"] = _still_there(now["rdma_devices"], watched)
    return kept


def with_new_records(records: list[CperRecord], cper: CperFollower) -> tuple[list[CperRecord], str]:
    """Also why there may be more."""
    try:
        return records + cper.new_records(), ""
    except (Unreadable, OSError) as problem:
        return records, f"the CPER records could be read earlier in this boot, but not after the test: {problem}"


def _at_least(counts: Mapping[str, float], seen: Mapping[str, float]) -> dict[str, float]:
    """`counts`, with each fatal counter raised to what another reading saw."""
    return {name: max(count, seen.get(name, 0)) if name in FATAL_COUNTERS else count for name, count in counts.items()}


def _gpus_in_sysfs(machine: Machine) -> dict[str, Gpu]:
    return {
        address: {**driver_view(machine, address), "hops": pci.hops_of(machine, address)}
        for address in pci.gpu_addresses(machine)
    }


def _links(gpus: Mapping[str, Gpu]) -> Links:
    return {address: links_of(gpu) for address, gpu in gpus.items()}


class Watch:
    def __init__(
        self, machine: Machine, tool_timeout_s: float, save: Save = lambda _file: None, cper: CperFollower | None = None
    ) -> None:
        self.machine = machine
        self.log = LogFollower(machine)
        self._after: Snapshot = {"counters": {}, "links": {}, "unreadable": {"watch": "they had yet to be read"}}
        self._first_links: Links = {}
        self._begin(tool_timeout_s, save)  # A sick GPU can take the node down as soon as it is asked.
        self._before = self._after = take_snapshot(machine, tool_timeout_s)
        # Links are held to the job's start, when they were idle: one that saves power is at its slowest then.
        self._first_links = self._before["links"]
        self.gpus = list(self._before["counters"])
        self._write()
        self._cper = cper if self.gpus else None
        if self._cper:
            self._cper.begin()

    def hand_over(self, tool_timeout_s: float, save: Save) -> None:
        """Begin the next period, once `finish` has closed this one."""
        self.log.forget()
        self._begin(tool_timeout_s, save)

    def _begin(self, tool_timeout_s: float, save: Save) -> None:
        self.tool_timeout_s, self._save = tool_timeout_s, save
        self._before, self._since = self._after, self.log.mark()
        self._until = self._since
        self._fallen: dict[tuple[str, str], FallenLink] = {}
        self._rested = False
        self._records: list[CperRecord] = []
        self._cper_gap = ""
        self._written: WatchFile | None = None
        self._looked_at = time.monotonic()
        self._write()

    def so_far(self) -> WatchResult:
        return {
            "before": self._before,
            "after": self._after,
            "kernel_log": self.log.facts(),
            "fallen_links": list(self._fallen.values()),
            "rested": self._rested,
            "cper": self._records,
            "cper_gap": self._cper_gap,
        }

    def _write(self) -> None:
        file: WatchFile = {
            "watch": self.so_far(),
            "raw": self.log.raw(),
            "first_links": self._first_links,
            "since": self._since,
            "until": self._until,
        }
        if file != self._written:
            with contextlib.suppress(OSError):  # A full disk ends the step by itself.
                self._save(file)
                self._written = copy.deepcopy(file)

    def _note_links(self, links: Links) -> None:
        """A link that is being trained again passes through low speeds, so a fall must be seen twice."""
        places = {(fall["gpu"], fall["place"]) for fall in fallen(self._first_links, links)} - set(self._fallen)
        if not places:
            return
        time.sleep(RETRAIN_S)
        with contextlib.suppress(Unreadable):
            links = _links(_gpus_in_sysfs(self.machine))
        for fall in fallen(self._first_links, links):
            self._fallen.setdefault((fall["gpu"], fall["place"]), fall)

    def tick(self) -> None:
        if time.monotonic() - self._looked_at > LOOK_INTERVAL_S:
            self.look()

    def look(self) -> None:
        """The log and sysfs, with no amd-smi. The counts stand in for the closing snapshot if that is never taken."""
        self.log.catch_up()
        self._after = {**self._after, "links_lost": _keeping_flaps(links_lost(self.machine), self.so_far())}
        self._after["rdma_devices"] = _still_there(rdma_devices(self.machine), self.so_far())
        self._write()
        with contextlib.suppress(Unreadable):
            gpus = _gpus_in_sysfs(self.machine)
            counters = {
                address: _at_least(counts, {**counters_of(gpus[address]), **uncorrected_errors(self.machine, address)})
                for address, counts in self._after["counters"].items()
                if address in gpus
            }
            self._after = {**self._after, "counters": counters}
            self._note_links(_links(gpus))
        self._write()
        self._looked_at = time.monotonic()

    def begin_rest(self) -> None:
        self._rested = True
        self._write()

    def finish(self) -> WatchResult:
        """Close the period. After a rest it is closed again."""
        self._after = keeping_growth(take_snapshot(self.machine, self.tool_timeout_s), self.so_far())
        self._note_links(self._after["links"])
        if self._cper:
            self._records, self._cper_gap = with_new_records(self._records, self._cper)
        self.log.catch_up()
        self._until = self.log.mark()
        self._write()
        if self._cper and self._written and self._written["watch"]["cper"] == self._records:  # The disk took them.
            self._cper.mark_as_stored()
        return self.so_far()
