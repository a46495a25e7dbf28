"""Finds the bad nodes by testing in pairs. A pair passes only if both nodes are good, so a failure blames neither."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto

Pair = tuple[str, str]
# One failure beside a good node could be the path between them.
WITNESSES = 2
# When no pair at all has passed by then, the cause is one that the nodes share.
HOPELESS_ROUNDS = 3


class Conclusion(Enum):
    CLEARED = auto()
    NAMED = auto()
    CANNOT_TELL = auto()


CLEARED, NAMED, CANNOT_TELL = Conclusion


class Pairing:
    def __init__(self, results: Iterable[tuple[Sequence[str], bool]] = ()) -> None:
        self.passed_with: dict[str, set[str]] = defaultdict(set)
        self.failed_with: dict[str, set[str]] = defaultdict(set)
        for pair, passed in results:
            self.add(pair, passed)

    def add(self, pair: Sequence[str], passed: bool) -> None:
        partners = self.passed_with if passed else self.failed_with
        partners[pair[0]].add(pair[1])
        partners[pair[1]].add(pair[0])

    def witnesses(self, node: str) -> list[str]:
        """The partners that failed with this node and passed with another."""
        return sorted(partner for partner in self.failed_with[node] if self.passed_with[partner])

    def conclusion(self, node: str) -> Conclusion:
        if self.passed_with[node]:
            # Two nodes that both pass elsewhere failed together: the path, or a fault that comes and goes.
            return CANNOT_TELL if self.witnesses(node) else CLEARED
        return NAMED if len(self.witnesses(node)) >= WITNESSES else CANNOT_TELL

    def named(self, nodes: Sequence[str]) -> list[str]:
        return [node for node in nodes if self.conclusion(node) == NAMED]

    def next_round(self, nodes: Sequence[str]) -> list[Pair]:
        """Disjoint pairs that have not met. Empty once more tests would settle nothing."""
        good = [node for node in nodes if self.passed_with[node]]
        if not good and any(len(self.failed_with[node]) >= HOPELESS_ROUNDS for node in nodes):
            return []
        waiting = [node for node in nodes if not self.passed_with[node] and self.conclusion(node) != NAMED]
        waiting.sort(key=lambda node: len(self.failed_with[node]))
        pairs = []
        while waiting:
            node = waiting.pop(0)
            for pool in (good, waiting):
                if partner := next((other for other in pool if other not in self.failed_with[node]), None):
                    pool.remove(partner)
                    pairs.append((node, partner))
                    break
        return pairs
