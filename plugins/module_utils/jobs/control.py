"""Starts, inspects and cancels jobs. Every call is short, and safe to repeat after a lost connection."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Collection, Mapping, Sequence

from ..base.job_store import FORMAT, LOGIN_VARIABLES, STATE_FOLDER, JobState, JobStore
from ..base.machine import Facts, Machine, Unreadable
from ..base.processes import end_processes
from ..collect.host import BOOT_ID
from ..tools.catalog import KINDS, SALVAGE
from ..tools.context import outcome_of
from .launch import launch
from .runner import CANCEL_SIGNAL, REBOOTED

MIN_FREE_BYTES = 16 << 20
RESERVE_BYTES = 1 << 20
START_PATIENCE_S = 60
CANCEL_PATIENCE_S = 60
STEP_DEFAULTS: Facts = {"params": {}, "expected_s": 0, "rest_s": 0, "stop_on_failure": True, "tool_timeout_s": 60}


class Busy(Unreadable):
    """Another job holds the node."""


class Jobs(JobStore):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self.control_lock = f"{STATE_FOLDER}/control.lock"

    def start(
        self,
        steps: Sequence[Facts],
        env: Mapping[str, str] | None = None,
        owner: str = "",
        context: Facts | None = None,
    ) -> str:
        """Hand a plan to a new runner. A job with an `owner` holds the node until it is marked as collected."""
        for step in steps:
            if missing := [key for key in ("key", "kind", "timeout_s") if not step.get(key)]:
                raise Unreadable(f"a step has no {missing[0]}")
        if unknown := [step["kind"] for step in steps if step["kind"] not in KINDS]:
            raise Unreadable(f"unknown kind of step '{unknown[0]}'; valid: {', '.join(KINDS)}")
        plan = {
            "format": FORMAT,
            "owner": owner,
            "context": context or {},
            "created_at": time.time(),
            "env": {str(name): str(value) for name, value in (env or {}).items()},
            "tool_folders": self.machine.tool_folders,
            "steps": [{**STEP_DEFAULTS, **step} for step in steps],
        }
        try:
            self.machine.make_folder(f"{STATE_FOLDER}/jobs", 0o700)
            with self.locked(self.control_lock):
                return self._start(plan)
        except OSError as error:
            raise Unreadable(f"cannot start a job in {STATE_FOLDER}: {error.strerror}") from error

    def _start(self, plan: Facts) -> str:
        for job in self.outstanding():
            if job["running"] or job["owner"] == plan["owner"]:
                raise Busy(f"job {job['id']} {'is running' if job['running'] else 'has results to collect'}")
        earlier = self.ids()
        if earlier:
            self._settle(earlier[-1])
        if (free := self.machine.free_bytes(STATE_FOLDER)) < MIN_FREE_BYTES:
            raise Unreadable(f"the disk that holds {STATE_FOLDER} is full: {free >> 20} MiB free")
        # Numbered, because a node's clock may be set back.
        numbers = [int(match[0]) for name in earlier if (match := re.match(r"[0-9]+", name))]
        job_id = f"{max(numbers, default=0) + 1:05d}-{os.urandom(6).hex()}"
        folder = self.folder(job_id)
        self.machine.make_folder(folder)
        self.machine.write_bytes(f"{folder}/reserve", bytes(RESERVE_BYTES))  # Room to report a full disk.
        self.write(f"{folder}/plan.json", plan)
        try:
            launch(self, job_id)
            self._await_runner(job_id)
        finally:
            self.machine.remove(f"{folder}/{LOGIN_VARIABLES}")
        return job_id

    def _await_runner(self, job_id: str) -> None:
        folder, deadline = self.folder(job_id), time.monotonic() + START_PATIENCE_S
        while not self.machine.exists(f"{folder}/runner.json"):
            if time.monotonic() > deadline:
                said = self.machine.read_value(f"{folder}/runner.log") or "no output"
                raise Unreadable(f"the runner of job {job_id} did not start: {said[-500:]}")
            time.sleep(0.02)

    def _settle(self, job_id: str) -> Facts | None:
        """How the job ended, or None while it runs. What a dead runner left is concluded once and kept."""
        folder = self.folder(job_id)
        if self.is_running(job_id):
            return None
        end: Facts | None = self.read(f"{folder}/end.json")
        if end:
            return end
        end_processes(job_id)
        steps = range(len(self.plan(job_id)["steps"]))
        begun = [
            started for position in steps if (started := self.read(f"{self.folder(job_id, position)}/started.json"))
        ]
        rebooted = bool(begun) and begun[-1]["boot_id"] != self.machine.read_value(BOOT_ID)
        reason = "the node rebooted" if rebooted else "the runner was killed"
        end = {"state": JobState.LOST.value, "reason": reason, "rebooted": rebooted, "ended_at": time.time()}
        with contextlib.suppress(OSError):
            self.machine.remove(f"{folder}/reserve")
            self.write(f"{folder}/end.json", end)
        return end

    def status(self, job_id: str, known: Collection[str] | None = ()) -> Facts:
        """The job and its steps. Results come along, except those whose `id` is `known` (None: no results)."""
        plan = self.plan(job_id)
        with self.locked(self.control_lock):
            end = self._settle(job_id)
        steps = []
        for position, planned in enumerate(plan["steps"]):
            folder, step_id = self.folder(job_id, position), f"{job_id}.{position:02d}"
            started = self.read(f"{folder}/started.json")
            done = self.machine.exists(f"{folder}/result.json") or bool(started and end)
            step: Facts = {
                **planned,
                "id": step_id,
                "state": "done" if done else JobState.RUNNING.value if started else "pending",
            }
            step.pop("files", None)
            step["started_at"] = started["started_at"] if started else None
            if done and known is not None and step_id not in known:
                step["result"] = self._result(planned["kind"], folder, started or {}, end or {})
            if done and "trial_for" in step:
                tried = step.get("result") or self._result(planned["kind"], folder, started or {}, end or {})
                step.update(problems=tried["problems"][:1], called_off=tried.get("called_off", []))
            steps.append(step)
        return {
            "id": job_id,
            "state": end["state"] if end else JobState.RUNNING.value,
            "reason": end["reason"] if end else "",
            "folder": self.folder(job_id),
            "now": time.time(),
            "steps": steps,
            **{key: plan[key] for key in ("owner", "context", "created_at")},
        }

    def _result(self, kind: str, folder: str, started: Facts, end: Facts) -> Facts:
        try:
            if result := self.read(f"{folder}/result.json"):
                return dict(result)
            problem = REBOOTED if end.get("rebooted") else f"the step was cut short: {end['reason']}"
        except Unreadable as damage:
            problem = str(damage)
        logs = self.machine.glob(f"{folder}/output-*.log")
        raw = [{"source": log, "text": (self.machine.read_value(log) or "")[-(1 << 20) :]} for log in logs]
        failed = SALVAGE[kind](raw[0]["text"]) if raw and kind in SALVAGE else {}
        return {**outcome_of([], [problem]), **failed, **started, "rebooted": problem == REBOOTED, "raw": raw}

    def wait(self, job_id: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.is_running(job_id) and time.monotonic() < deadline:
            time.sleep(0.1)

    def cancel(self, job_id: str) -> bool:
        """End the job's own processes and keep its files. Returns whether it was running."""
        folder = self.folder(job_id)
        with self.locked(self.control_lock):
            runner = self.read(f"{folder}/runner.json")
            if not runner or not self.is_running(job_id):
                return False
            with contextlib.suppress(ProcessLookupError):
                os.kill(runner["pid"], CANCEL_SIGNAL)  # The lock is held, so the pid is still the runner's.
            self.wait(job_id, CANCEL_PATIENCE_S)
            if survivors := end_processes(job_id):
                raise Unreadable(f"processes {sorted(survivors)} of job {job_id} could not be ended")
            if not self.read(f"{folder}/end.json"):
                end = {"state": JobState.CANCELLED.value, "reason": "the job was cancelled", "ended_at": time.time()}
                self.write(f"{folder}/end.json", end)
        return True

    def mark_collected(self, job_id: str) -> None:
        self.plan(job_id)
        if not self.is_running(job_id) and not self.machine.replay:  # A capture replays any number of times.
            # An empty file, because this must work on a full disk.
            with open(self.machine.locate(f"{self.folder(job_id)}/collected"), "ab"):
                pass
