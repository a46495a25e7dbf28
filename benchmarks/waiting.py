"""How long GPUs wait for us between the start and the verdict, in simulated time. Arguments: nodes, forks."""

from __future__ import annotations

import statistics
import sys
import tempfile
from pathlib import Path

from tests.timed_nodes import OWN, RealPair
from tests.timed_run import ASSUMED, TimedRun

from .measure import row

PACES = (0.98, 0.99, 1, 1.01, 1.02)
"""Of the whole fleet, against the listed lengths. One run alone may end just before a poll, or just after."""
PLANS = {
    "edition 2026-07": {"profile": "mi355x-2026-07"},
    "edition 2025": {"stages": "prerequisites,health,burn_in,performance,fabric"},
}


def measure(name: str, pair: RealPair, count: int, forks: int) -> None:
    runs = [TimedRun(pair, count, forks, pace) for pace in PACES]
    each = [run.spent() for run in runs]
    spent = {use: statistics.mean(it[use] for it in each) for use in each[0]}
    own_s = spent.pop(OWN)
    waited_s = sum(spent.values())
    detail = f"simulated: {waited_s / 60:.0f} min against {own_s / 3600:.1f} h"
    row(f"GPUs wait for us, {count} nodes, {name}", 100 * waited_s / own_s, 2, "%", detail)
    for use, seconds in spent.items():
        print(f"    {use:<48} {100 * seconds / own_s:8.2f} %  {seconds:6.0f} s")
    print(f"    in {runs[0].rounds} rounds, with {runs[0].calls / count:.0f} calls to each node and {forks} forks")


def main(count: int = 256, forks: int = 32) -> None:
    print(f"Assumed: {ASSUMED}.")
    for name, variables in PLANS.items():
        with tempfile.TemporaryDirectory() as folder:
            measure(name, RealPair(Path(folder), variables), count, forks)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
