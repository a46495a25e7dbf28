"""Runs trials on disjoint sets of nodes side by side, all launched from the head node."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Iterable, Sequence

from ...base.facts import RawEntry
from ...base.machine import Facts, Unreadable
from ..context import TICK_S, StepContext, outcome_of
from .pairing import Pairing

AT_ONCE = 64
MAX_ROUNDS = 6
RAW_BUDGET_CHARACTERS = 12 << 20

Test = Callable[[StepContext, Sequence[str]], Facts]
"""Takes the names of the nodes. Its result has `outcome`, `problems`, and `good`: whether it met the limits."""


class Trials:
    def __init__(self, context: StepContext) -> None:
        self.context = context
        self.done: list[Facts] = []
        self.handed_on: list[Facts] = []
        self._started = 0
        self._raw_characters = 0

    def together(self, test: Test, sets: Sequence[Sequence[str]], timeout_s: float, **about: object) -> list[Facts]:
        """One round. A trial that the end of the job cut short is dropped: it says nothing about its nodes."""
        with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as pool:
            futures = []
            for nodes in sets:
                self._started += 1
                futures.append(pool.submit(self._one, test, nodes, timeout_s, f"{self.context.folder}/{self._started}"))
            while concurrent.futures.wait(futures, TICK_S).not_done:
                self.context.stopped = self.context.stopped or self.context.tick()
        trials = []
        for trial, raw in filter(None, (future.result() for future in futures)):
            trials.append({**trial, **about})
            self._keep(raw, trial)
        self.done += trials
        return trials

    def _one(
        self, test: Test, nodes: Sequence[str], timeout_s: float, folder: str
    ) -> tuple[Facts, list[RawEntry]] | None:
        outer = self.context
        if outer.stopped:
            return None
        outer.machine.make_folder(folder)
        context = StepContext(outer.machine, folder, timeout_s, outer.env, lambda: outer.stopped)
        try:
            result = test(context, nodes)
        except Unreadable as problem:
            result = {**outcome_of([], [str(problem)]), "good": False}
        if outer.stopped and result["outcome"] == "unknown":
            return None
        return {**result, "members": list(nodes), "folder": folder}, context.raw

    def _keep(self, raw: list[RawEntry], trial: Facts) -> None:
        """On a large cluster, the output of good trials stays on the head node only."""
        if self._raw_characters < RAW_BUDGET_CHARACTERS * (0.5 if trial["good"] else 1):
            self._raw_characters += sum(len(entry["text"]) + len(entry["source"]) for entry in raw)
            self.context.raw += raw

    def hand_on(self, pairs: Iterable[Facts], check: str) -> None:
        """What goes wrong in a trial run is evidence. It counts as a failed pair of the test that was tried."""
        self.handed_on += [{**pair, "check": check, "round": 0, "run": 0, "good": False} for pair in pairs]

    def in_pairs(self, test: Test, nodes: Sequence[str], timeout_s: float, **about: object) -> Pairing:
        """Goes on from the pairs that an earlier step handed on."""
        earlier = [trial for trial in self.done if trial.get("round") == 0 and not about.get("run")]
        pairing = Pairing((trial["members"], trial["good"]) for trial in earlier)
        for number in range(1, MAX_ROUNDS + 1):
            if self.context.stopped or not (pairs := pairing.next_round(nodes)):
                break
            for trial in self.together(test, pairs, timeout_s, round=number, **about):
                pairing.add(trial["members"], trial["good"])
        return pairing
