"""Runs with one seed and setup should compute the same losses. One that does not may have corrupted data silently."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from ....module_utils.tools.training.result import Training
from ...model.checks import WARN, Finding
from ...model.text import counted, host_list

SCATTERS = 8
"""How many times the peers' own median distance from their median a run may stray."""
STEPS_THAT_SHOW_EXACTNESS = 20
REMEDY = (
    "This is how silent data corruption looks, but GPU kernels also differ a little from run to run. Train again with "
    "acceptance_force=true. If the same node departs again, give both logs to the server's maker."
)


def losses_of(training: Training) -> dict[int, float]:
    return {step: loss for step, _seconds, loss in training["progress"]["curve"]} | dict(
        enumerate(training.get("first_losses", []))
    )


@dataclass(frozen=True)
class Usual:
    loss: float
    scatter: float
    """The widest so far. Runs that have drifted apart may cross by chance, but do not agree again."""


class Peers:
    """Runs of one setup that came to their end, by host. They may differ in length."""

    def __init__(self, runs: Mapping[str, Training]) -> None:
        self.losses = {host: losses_of(run) for host, run in runs.items()}
        self.usual = self._usual()
        steps = min(len(run["first_losses"]) for run in runs.values())
        exact, sharing = Counter(tuple(run["first_losses"][:steps]) for run in runs.values()).most_common(1)[0]
        self.exact = exact if 2 * sharing > len(runs) and steps >= STEPS_THAT_SHOW_EXACTNESS else ()
        """The first losses, where most runs have the same to the last bit."""

    def _usual(self) -> dict[int, Usual]:
        """At the steps that enough of the runs have."""
        by_step, count = defaultdict(list), len(self.losses)
        for losses in self.losses.values():
            for step, loss in losses.items():
                by_step[step].append(loss)
        usual, scatter = {}, 0.0
        for step, found in sorted(by_step.items()):
            if len(found) >= max(min(count, 3), count // 2 + 1):
                middle = statistics.median(found)
                if count > 2:
                    scatter = max(scatter, statistics.median(abs(loss - middle) for loss in found))
                usual[step] = Usual(middle, scatter)
        return usual

    def departure(self, host: str, tolerance_percent: float) -> tuple[int, Finding] | None:
        """The first step at which this run leaves the others."""
        others = [name for name in self.losses if name != host] if len(self.losses) <= 2 else []
        least = tolerance_percent / 100 * abs(next(iter(self.usual.values()), Usual(0, 0)).loss)
        for step, usual in self.usual.items():
            loss, is_exact = self.losses[host].get(step), step < len(self.exact)
            theirs = self.losses[others[0]][step] if others else usual.loss
            allowed = 0 if is_exact else max(least, SCATTERS * usual.scatter)
            if loss is None or abs(loss - theirs) <= allowed:
                continue
            whose = f"on {host_list(others)}" if others else f"among {counted(len(self.losses), 'node')}"
            observed = f"the loss departs at step {step}: {loss:.9g}, against {theirs:.9g} {whose} with the same setup"
            observed += "; of two nodes, either may be the wrong one" * bool(others)
            expected = "the same loss, as most have to the last bit" if is_exact else f"within {allowed:.3g} of that"
            return step, Finding(WARN, observed, expected, remedy=REMEDY)
        return None
