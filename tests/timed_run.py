"""accept.yml for a large fleet, on a simulated clock.

The product plans, polls, coordinates and schedules. The nodes' answers, the judging and the record are replayed from
one really tested pair, and each costs the time that is assumed here or in timed_nodes.py.
"""

from __future__ import annotations

import contextlib
import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

from ansible_collections.instinct.acceptance.plugins.module_utils.tools.catalog import TOOLS
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import Tags
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import STAGES
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import opening, progress, waiting
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.load import advance_load
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.node import NodeRun
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.session import Session

from tests import timed_nodes
from tests.simulated_time import Clock
from tests.stored_fleet import numbered
from tests.timed_nodes import COUNTERS_S, RealPair, TimedJob, fabric_step_of, load_step

RACK, SLOWER_BY = 16, 0.005
TASK_S, ONCE_S, OPENING_S, CLOSING_S = 0.05, 0.5, 15, 15
JUDGING_S, HISTORY_S, RECORD_S = 0.2, 0.02, 0.01
CALL_S, READING_S, NICS_S, KEY_S = 1, 15, 5, 10
ASSUMED = (
    f"a task {TASK_S} s a host, a module's round trip {CALL_S} s, a reading {READING_S} s, the NICs' {NICS_S} s, "
    f"judging a node {JUDGING_S} s, making the job's key {KEY_S} s, opening and closing {OPENING_S} and {CLOSING_S} s, "
    f"{timed_nodes.ASSUMED}; nodes differ in pace by up to {SLOWER_BY:.1%}, and neighbours share their switches"
)


class _News:
    def __init__(self, clock: Clock) -> None:
        self.clock, self.there = clock, False

    def touch(self) -> None:
        self.there = True
        self.clock.wake_light_sleepers(waiting.TICK_S)

    def exists(self) -> bool:
        return self.there

    def unlink(self, missing_ok: bool) -> None:
        self.there = False


class _Session(Session):
    """In memory, and its own archive."""

    def __init__(self, clock: Clock) -> None:
        self.clock, self.states, self.records = clock, dict[str, Any](), defaultdict[Any, list[Any]](list)
        vars(self).update(news=_News(clock), archive=self)

    def reset(self, fleet: Any) -> None:
        self.fleet = {**fleet, "run_id": "0001", "controller_pid": os.getpid()}

    def add_hosts(self, settings: Any) -> None:
        self.states.update({host: {"options": own.options} for host, own in settings.items()})

    def save_fleet(self) -> None:
        pass

    def host(self, name: str) -> Any:
        return self.states[name]

    def save_host(self, name: str, state: Any) -> None:
        self.states[name] = state

    def touch(self, _run_id: str) -> None:
        pass

    def add(self, _run_id: str, host: str, kind: str, data: object, *_more: object) -> None:
        self.clock.owe(RECORD_S)
        self.records[host, kind].append(SimpleNamespace(data=data, damage=""))


class TimedRun:
    """accept.yml on healthy nodes."""

    def __init__(self, pair: RealPair, count: int, forks: int, pace: float) -> None:
        self.pair, self.hosts, self.forks, self.pace = pair, numbered(count), forks, pace
        self.clock, self.chance = Clock(), random.Random(pace)
        self.session = _Session(self.clock)
        self.jobs: dict[str, list[TimedJob]] = defaultdict(list)
        self.watches: dict[str, Any] = {}
        self.calls = self.rounds = 0
        racks = {host: f"rack{number // RACK}" for number, host in enumerate(self.hosts)}
        given = {f"acceptance_{name}": value for name, value in {**pair.variables, "sysroot": "simulated"}.items()}
        self.settings = opening.read_settings(self.hosts, lambda it: {**given, "acceptance_group": racks[it]}, Tags())

    def _answer(self, host: str, module: str, arguments: Any) -> Any:
        self.calls += 1
        self.clock.sleep(CALL_S + {"gpu_inventory": READING_S, "nic_inventory": NICS_S}.get(module, 0))
        if module == "gpu_inventory":
            return self.pair.reports[-1].history.last_known
        if module == "nic_inventory":
            return {**self.pair.nics, "ssh": {"port": 22, "host_keys": []}}
        if module == "job_key":
            self.clock.sleep(KEY_S * (arguments["state"] == "offered"))
            return {"needed": self.hosts[1:], "ssh_config": "config", "kept": {}}
        return self._watch(host, arguments) if arguments.get("fabric_watch") else self._plan(host, arguments)

    def _watch(self, host: str, arguments: Any) -> Any:
        if "steps" in arguments:
            self.watches[host] = {**arguments, "id": "1", "state": "cancelled", "steps": [{"id": "1.00"}]}
        elif arguments.get("cancel"):
            self.clock.sleep(COUNTERS_S)
        return {"jobs": [self.watches[host]]}

    def _plan(self, host: str, arguments: Any) -> Any:
        jobs, started = self.jobs[host], None
        if steps := arguments.get("steps"):
            started, pace = str(len(jobs) + 1), self.pace + self.chance.uniform(0, SLOWER_BY)
            if steps[0]["kind"] == "fabric":
                timed = [fabric_step_of(self.pair, step, len(self.hosts), pace) for step in steps]
            else:
                timed = [load_step(self.pair, step, pace) for step in steps]
            jobs.append(TimedJob(started, arguments, timed, self.clock.now))
        return {"started": started, "jobs": [jobs[-1].status(self.clock.now, arguments.get("known", ()))]}

    @contextlib.contextmanager
    def _replayed(self) -> Iterator[None]:
        clock, records, read = self.clock, self.session.records, self.pair.reports[-1].history

        def judge(node: NodeRun) -> object:
            clock.owe(JUDGING_S)
            return self.pair.reports[len(self.jobs[node.host])]

        def history(node: NodeRun, host: str = "") -> object:
            clock.owe(HISTORY_S)
            known = {"step_ids": [], "last_known": read.last_known, "identity": read.identity}
            return SimpleNamespace(of_kind=lambda kind: records[host or node.host, kind], **known)

        def record_reading(node: NodeRun, kind: str, data: Any) -> None:
            clock.owe(JUDGING_S)
            node.record(kind, data)

        def read_inventory(node: NodeRun, after_load: bool = False) -> object:
            record_reading(node, "inventory", facts := node.call("gpu_inventory"))
            return facts

        def pause(session: Session, seconds: float) -> None:
            clock.sleep(min(seconds, session.fleet["round_ends_at"] - clock.now), lightly=True)

        of_a_node = {it.__name__: it for it in (judge, history, record_reading, read_inventory)}
        with (
            mock.patch.multiple(NodeRun, settings=property(lambda node: self.settings[node.host]), **of_a_node),
            mock.patch.multiple(waiting, time=clock, _pause=pause),
            mock.patch.object(progress, "time", SimpleNamespace(**{**vars(time), "time": clock.time})),
        ):
            yield

    def _task(self, work: Callable[[NodeRun], object]) -> None:
        def for_host(host: str) -> None:
            work(NodeRun(self.session, host, lambda module, arguments, _root: self._answer(host, module, arguments)))

        self.clock.for_each(self.hosts, for_host, self.forks, TASK_S)

    def _end_round(self) -> int:
        self.clock.sleep(ONCE_S)
        self.rounds += 1
        return waiting.end_round(self.session, set(self.hosts), self.forks, lambda _text: None)["rounds"]

    def _wait(self, advance: Callable[[NodeRun], bool]) -> float:
        """As roles/acceptance/tasks/wait.yml, which runs all the rounds that it has queued."""
        queued = self._end_round()
        while queued:
            self.clock.sleep(TASK_S * len(self.hosts))  # Each of its two includes is a task too.
            for _ in range(queued):
                self._task(lambda node: waiting.follow(node, advance))
                queued = self._end_round()
            self.clock.sleep(TASK_S * len(self.hosts))
        return self.clock.now

    def _first_contact(self, node: NodeRun) -> None:
        node.read_inventory()
        node.state.update({"reached": True, "watching": [], "seen_running": [], "collected_elsewhere": []})

    def spent(self) -> dict[str, float]:
        """The seconds of a node on average, in order."""
        with self._replayed():
            self.clock.sleep(OPENING_S)
            opening.open_run(self.session, self.settings, {"check_mode": False}, None)
            self._task(self._first_contact)
            read_at = self.clock.now
            for stage in STAGES:
                opening.add_to_plans(self.session, stage, TOOLS)
            self._task(lambda node: waiting.follow(node, advance_load))
            collected_at = self._wait(advance_load)
            self._task(waiting.read_nics)
            nics_at = self.clock.now
            concluded_at = self._wait(waiting.advance_fabric)
        own, fabric = [jobs[0] for jobs in self.jobs.values()], self.jobs[self.hosts[0]][1]
        last_at, seen_at = max(job.ends_at for job in own), fabric.seen_ended_at or 0
        spent = defaultdict(float, {"opening, and the first reading": read_at})
        spent["handing over the plans"] = statistics.mean(job.began_at for job in own) - read_at
        _add(spent, own)
        spent["nodes that end later"] = last_at - statistics.mean(job.ends_at for job in own)
        spent["noticing their end, and reading them again"] = collected_at - last_at
        spent["reading the NICs"] = nics_at - collected_at
        spent["the head node, its key and the watches"] = fabric.began_at - nics_at
        _add(spent, [fabric])
        spent["noticing the fabric job's end"] = seen_at - fabric.ends_at
        spent["sharing out, the last reading, and closing"] = concluded_at - seen_at + CLOSING_S
        if abs(sum(spent.values()) - concluded_at - CLOSING_S) > 1:
            raise SystemExit("some of the time is not accounted for")
        return spent


def _add(spent: dict[str, float], jobs: list[TimedJob]) -> None:
    for use, seconds in (part for job in jobs for step in job.timed for part in step.spent.items()):
        spent[use] += seconds / len(jobs)
