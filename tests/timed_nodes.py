"""Nodes that take real-length time on a simulated clock, and otherwise repeat what a really tested pair did."""

from __future__ import annotations

import concurrent.futures
import contextlib
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs import watcher
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.runner import Runner
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric import measurements
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric import step as fabric_step
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.measurements import Measurements
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.node import NodeRun
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.fabric_plan import IN_EVERY_JOB, SOAK_TRIAL

from extensions.simulator.fleet import write_fleet
from tests import in_process
from tests.support import Site

COUNTERS_S = 5
MPIRUN_S = 2
SWEEP_S = 10
RCCL_START_S, RCCL_START_PER_NODE_S = 10, 0.05
ASSUMED = (
    f"amd-smi's counters {COUNTERS_S} s, mpirun's start {MPIRUN_S} s, perftest's sweep {SWEEP_S} s, "
    f"RCCL's start {RCCL_START_S} s + {RCCL_START_PER_NODE_S} s a node"
)
OWN = "the tests, and the guide's rests"
COUNTERS = "counters between steps"


@contextlib.contextmanager
def observed(owner: object, name: str, note: Callable[..., object]) -> Iterator[None]:
    """`note` gets each call's result, then its arguments."""
    real = getattr(owner, name)

    def call(*arguments: Any, **named: Any) -> Any:
        note(result := real(*arguments, **named), *arguments)
        return result

    with mock.patch.object(owner, name, call):
        yield


class RealPair:
    """One real acceptance of two simulated nodes, and what the product did in it."""

    def __init__(self, folder: Path, variables: dict[str, object]) -> None:
        self.variables = variables
        self.reports: list[Any] = []
        self.nics: Any = None
        self.readings: Counter[str] = Counter()
        self.rests: dict[str, float] = {}
        self.rounds: dict[str, list[Any]] = defaultdict(list)
        site, run_step, steps = Site(folder, write_fleet(folder, 2)), Runner._run_step, []
        self.machine, measured = Machine(site.nodes["node01"].root), []

        def noting_the_step(runner: Runner, position: int, step: Any) -> str:
            steps.append(step["key"] if runner.machine.sysroot == self.machine.sysroot else "")
            return run_step(runner, position, step)

        def on_first(note: Callable[[Any], object]) -> Callable[..., object]:
            return lambda result, node: node.host == "node01" and note(result)

        with (
            in_process.in_process(),
            mock.patch.object(Runner, "_run_step", noting_the_step),
            observed(in_process, "rest", lambda _none, _runner, seconds, _w: self.rests.update({steps[-1]: seconds})),
            observed(watcher, "take_snapshot", lambda *_call: self.readings.update(steps[-1:])),
            observed(Measurements, "_one", lambda result, *_call: measured.append(result)),
            observed(Measurements, "together", lambda *_call: self.rounds[steps[-1]].append(measured[-1])),
            observed(NodeRun, "judge", on_first(self.reports.append)),
            observed(NodeRun, "read_nics", on_first(lambda facts: setattr(self, "nics", facts))),
        ):
            outcome = site.accept(**variables)
        checks = outcome.document["nodes"]["node01"]["checks"]
        if {check["status"] for check in checks if check["id"].startswith("fabric.")} - {"pass", "skipped"}:
            raise SystemExit(f"the pair did not pass the fabric stage:\n{outcome.output}")


@dataclass
class TimedStep:
    spent: dict[str, float]
    """The seconds of a node on average, by what they went to."""
    result: object = None

    @property
    def seconds(self) -> float:
        return sum(self.spent.values())


def load_step(pair: RealPair, step: Any, pace: float) -> TimedStep:
    use, rest_s = "trials of the tools" if "trial_for" in step else OWN, pair.rests.get(step["key"], 0)
    return TimedStep({use: step["expected_s"] * pace + rest_s, COUNTERS: pair.readings[step["key"]] * COUNTERS_S})


class _FabricRounds:
    """Stands in for the threads of one step, and for each measurement. The product chooses which run together."""

    def __init__(self, real_rounds: list[Any], params: Any) -> None:
        self.real_rounds, self.params, self.number = real_rounds, params, 0
        self.now = self.ends_at = self.last_s = self.own_s = self.starting_s = 0.0

    def one(self, _test: object, nodes: Sequence[str], _timeout_s: float, folder: str) -> tuple[Any, list[Any]]:
        real, launches = self.real_rounds[min(self.number, len(self.real_rounds) - 1)]
        self.last_s = MPIRUN_S * len(launches)
        if "traffic_s" in real:
            start_s = RCCL_START_S + RCCL_START_PER_NODE_S * len(nodes)
            runs = (run for run in self.params.get("runs", []) if run["collective"] == real["collective"])
            asked_s = next((run["duration_s"] for run in runs), 0)
            own_s = start_s + (asked_s or real["traffic_s"])
            self.last_s += start_s * len(launches) + real["traffic_s"]
        else:
            perftests = [it["source"] for it in launches if re.search(r"/ib_\w+ ", it["source"])]
            own_s = sum(int(timed[1]) if (timed := re.search(r" -D (\d+)", it)) else SWEEP_S for it in perftests)
            self.last_s += own_s
        self.own_s += own_s * len(nodes)
        self.starting_s += (self.last_s - own_s) * len(nodes)
        return {**real, "members": list(nodes), "folder": folder}, []

    @contextlib.contextmanager
    def pool(self, workers: int) -> Iterator[SimpleNamespace]:
        free_at = [self.now] * workers

        def submit(function: Callable[..., object], *arguments: object) -> concurrent.futures.Future[object]:
            future: concurrent.futures.Future[object] = concurrent.futures.Future()
            future.set_result(function(*arguments))
            self.ends_at = max(self.ends_at, free_at[0] + self.last_s)
            heapq.heapreplace(free_at, free_at[0] + self.last_s)
            return future

        yield SimpleNamespace(submit=submit)

    def wait(self, futures: Any, _timeout_s: float) -> object:
        self.now, self.number = self.ends_at, self.number + 1
        return concurrent.futures.wait(futures)


def fabric_step_of(pair: RealPair, step: Any, count: int, pace: float) -> TimedStep:
    rounds = _FabricRounds(pair.rounds[step["key"]], step["params"])
    threads = SimpleNamespace(futures=SimpleNamespace(ThreadPoolExecutor=rounds.pool, wait=rounds.wait))
    with (
        mock.patch.object(measurements, "concurrent", threads),
        mock.patch.object(Measurements, "_one", staticmethod(rounds.one)),
        mock.patch.object(fabric_step, "_completed", lambda _machine, params, nodes: {**params, "nodes": nodes}),
    ):
        context = StepContext(pair.machine, "/var/step", step["timeout_s"], files=step["files"])
        result = fabric_step.run_fabric(context, step["params"])
    if step["key"] in (*IN_EVERY_JOB, SOAK_TRIAL):
        spent = {"the fabric's trials, and the mesh": rounds.now}
    else:
        spent = {
            OWN: rounds.own_s / count,
            "mpirun, and the RCCL soak's restarts and overrun": rounds.starting_s / count,
        }
        spent["other nodes' turns in the fabric"] = rounds.now - sum(spent.values())
        spent[OWN] *= pace
    return TimedStep(({**spent, COUNTERS: pair.readings[step["key"]] * COUNTERS_S}), result)


class TimedJob:
    def __init__(self, job_id: str, arguments: Any, timed: list[TimedStep], now: float) -> None:
        self.id, self.arguments, self.timed, self.began_at = job_id, arguments, timed, now
        self.ends_at = now + sum(step.seconds for step in timed)
        self.seen_ended_at: float | None = None

    def status(self, now: float, known: Sequence[str]) -> dict[str, object]:
        steps, at = [], self.began_at
        for position, (planned, timed) in enumerate(zip(self.arguments["steps"], self.timed, strict=True)):
            state = "pending" if now < at else "running" if now < min(at + timed.seconds, self.ends_at) else "done"
            step = {"rest_s": 0, **planned, "id": f"{self.id}.{position:02d}", "state": state}
            step["started_at"] = at if now >= at else None
            steps.append({**step, "result": timed.result} if state == "done" and step["id"] not in known else step)
            at += timed.seconds
        if now >= self.ends_at:
            self.seen_ended_at = self.seen_ended_at or now
        about = {name: self.arguments[name] for name in ("owner", "context")}
        about |= {"id": self.id, "state": "running" if now < self.ends_at else "finished", "reason": ""}
        return {**about, "now": now, "created_at": self.began_at, "hottest": None, "steps": steps}
