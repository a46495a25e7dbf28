"""A measurement is one test on one set of nodes. The head node launches those on disjoint sets side by side.

Results store them under the key `trials`.
"""

from __future__ import annotations

import concurrent.futures
import resource
from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict

from ...base.facts import RawEntry
from ...base.machine import Unreadable
from ..context import TICK_S, StepContext
from ..outcome import Outcome, ToolResult, outcome_of, problem_from
from ..rccl.causes import NODE_FAULTS, WRONG_VALUES
from ..rccl.completeness import RcclFacts
from ..training.result import Training
from .pairing import Pairing

AT_ONCE = 64
"""Of those that may slow each other on an oversubscribed fabric."""
AT_ONCE_BESIDES = 256
"""Of the others. Each is a launcher on the head node."""
OPEN_FILES = 8 * (AT_ONCE + AT_ONCE_BESIDES)
MAX_ROUNDS = 6
RAW_BUDGET_CHARACTERS = 12 << 20


class RailOutcome(TypedDict):
    problem: str
    remedy: str
    broken: bool
    """The problem shows a fault, and not only that the test could not run."""
    gbit_s: float | None
    latency_us: float | None


class RailResult(RailOutcome):
    program: str
    rail: int
    devices: list[str]


class Details(RcclFacts, total=False):
    good: bool
    """Whether it met the limits that steer the job."""
    members: list[str]
    folder: str
    round: int
    """Only a pair has one. Round 0 is the mesh's fixed pairs, or a failed trial that was handed on to `check`."""
    check: str
    run: int
    """Its position among the request's RCCL runs."""
    explained: bool
    """A node that was named afterwards accounts for this failure."""
    mpi_started: bool
    rails: list[RailResult]
    training: Training
    memlock: str
    mpi_partner: str
    not_probed: str
    """Why this node has no part in the mesh."""
    # The controller adds these, and empties `members` where there are more than two.
    size: int
    at_fault: str | None


class Measurement(ToolResult, Details):
    """Which details it has depends on the test, and on how far that came."""


Test = Callable[[StepContext, Sequence[str]], Measurement]
"""Takes the names of the nodes."""
Contends = Callable[[Sequence[str]], bool]
"""Whether other traffic may bear on the result of a test on these nodes."""


def _always(_nodes: Sequence[str]) -> bool:
    return True


def allow_enough_open_files() -> None:
    """Every measurement of a round may be starting a program at the same moment."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))


def serious_fault(measurement: Measurement) -> str:
    """The name of a fault that slowness or a bad link cannot account for, such as wrong values or a GPU hang."""
    if measurement.get("wrong_values") or measurement.get("out_of_bounds"):
        return WRONG_VALUES.name
    diagnosis = measurement.get("diagnosis")
    return diagnosis["name"] if diagnosis and diagnosis["name"] in NODE_FAULTS else ""


def node_at_fault(measurement: Measurement) -> str | None:
    """The node that the output itself names as the place of a serious fault."""
    diagnosis = measurement.get("diagnosis")
    number = diagnosis.get("node_at_fault") if diagnosis else None
    if number is None or measurement["outcome"] != Outcome.FAILED:
        return None
    return measurement.get("at_fault") or (measurement["members"][number] if measurement["members"] else None)


def unowned_fault(measurement: Measurement) -> str:
    return "" if node_at_fault(measurement) else serious_fault(measurement)


class Measurements:
    def __init__(self, context: StepContext) -> None:
        self.context = context
        self.done: list[Measurement] = []
        self.handed_on: list[Measurement] = []
        self._started = 0
        self._raw_characters = 0

    def together(
        self,
        test: Test,
        sets: Sequence[Sequence[str]],
        timeout_s: float,
        run: int | None = None,
        contends: Contends = _always,
    ) -> list[Measurement]:
        """One round. What the end of the job cut short is dropped: it says nothing about its nodes."""
        threads = concurrent.futures.ThreadPoolExecutor
        with threads(AT_ONCE) as few, threads(AT_ONCE_BESIDES) as many:
            futures = []
            for nodes in sets:
                self._started += 1
                pool = few if contends(nodes) else many
                futures.append(pool.submit(self._one, test, nodes, timeout_s, f"{self.context.folder}/{self._started}"))
            while concurrent.futures.wait(futures, TICK_S).not_done:
                self.context.stopped = self.context.stopped or self.context.tick()
        done: list[Measurement] = []
        for measurement, raw in filter(None, (future.result() for future in futures)):
            done.append(measurement if run is None else {**measurement, "run": run})
            self._keep(raw, measurement["good"])
        self.done += done
        return done

    def _one(
        self, test: Test, nodes: Sequence[str], timeout_s: float, folder: str
    ) -> tuple[Measurement, list[RawEntry]] | None:
        outer = self.context
        if outer.stopped:
            return None
        outer.machine.make_folder(folder)
        context = StepContext(outer.machine, folder, timeout_s, outer.env, lambda: outer.stopped)
        try:
            result = test(context, nodes)
        except Unreadable as problem:
            result = {**outcome_of([], [problem_from(problem)]), **Details(good=False)}
        if outer.stopped and result["outcome"] == Outcome.UNKNOWN:
            return None
        return {**result, "members": list(nodes), "folder": folder}, context.raw

    def _keep(self, raw: list[RawEntry], good: bool) -> None:
        """On a large cluster, the output of good measurements stays on the head node only."""
        if self._raw_characters < RAW_BUDGET_CHARACTERS * (0.5 if good else 1):
            self._raw_characters += sum(len(entry["text"]) + len(entry["source"]) for entry in raw)
            self.context.raw += raw

    def hand_on(self, pairs: Iterable[Measurement], check: str) -> None:
        """What goes wrong in a trial is evidence. It counts as a failed pair of the test that was tried."""
        self.handed_on += [{**pair, "check": check, "round": 0, "run": 0, "good": False} for pair in pairs]

    def in_pairs(
        self, test: Test, nodes: Sequence[str], timeout_s: float, run: int | None = None, contends: Contends = _always
    ) -> Pairing:
        """Goes on from the pairs of round 0."""
        pairing = Pairing((pair["members"], pair["good"]) for pair in self.done if pair.get("round") == 0 and not run)
        for number in range(1, MAX_ROUNDS + 1):
            if self.context.stopped or not (pairs := pairing.next_round(nodes)):
                break
            for pair in self.together(test, pairs, timeout_s, run, contends):
                pair["round"] = number
                pairing.add(pair["members"], pair["good"])
        return pairing
