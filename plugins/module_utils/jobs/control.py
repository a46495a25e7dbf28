"""Starts, inspects and cancels jobs. Every call is short, and safe to repeat after a lost connection."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Mapping, Sequence
from typing import cast

from ..base.job_store import (
    FORMAT,
    LOGIN_VARIABLES,
    STATE_FOLDER,
    JobContext,
    JobState,
    JobStore,
    Plan,
    PlanStep,
    job_number,
)
from ..base.machine import Unreadable
from ..base.processes import end_processes
from ..base.secrets import without_secrets_within
from ..collect.host import BOOT_ID
from ..tools.catalog import TOOLS
from ..tools.outcome import problem_from
from .last_step import after_the_job, from_output, lost_result
from .launch import launch
from .runner import CANCEL_SIGNAL
from .samples import hottest_now
from .status import JobEnd, JobStatus, StepResult, StepStart, StepState, StepStatus
from .watch import hardware_faults

MIN_FREE_BYTES = 16 << 20
RESERVE_BYTES = 1 << 20
START_PATIENCE_S = 60
CANCEL_PATIENCE_S = 60
_HOW_IT_WAS_RUN = ("command", "commands", "environment", "source")
_MASKED_BY_ITS_TOOL = ("printed",)


def _with_defaults(step: PlanStep) -> PlanStep:
    return {"params": {}, "expected_s": 0, "rest_s": 0, "stop_on_failure": True, "tool_timeout_s": 60, **step}


def completed_result(step: PlanStep, result: StepResult) -> StepResult:
    """Adds what follows from the rest. That is done on reading, so a lost step and an older job have it too."""
    tool = TOOLS.get(step["kind"])
    headline = tool.headline(result) if tool and tool.headline else {}
    faults = hardware_faults(result.get("watch"), result.get("rebooted", False))
    # A tool may print the kernel's command line, and its parser may quote that anywhere.
    whole = {**result, **headline, "hardware_faults": faults}
    return cast(StepResult, without_secrets_within(whole, (*_HOW_IT_WAS_RUN, *_MASKED_BY_ITS_TOOL)))


class Busy(Unreadable):
    """Another job holds the node."""


class Jobs(JobStore):
    @property
    def control_lock(self) -> str:
        return f"{self.root}/control.lock"

    def start(
        self,
        steps: Sequence[PlanStep],
        env: Mapping[str, str] | None = None,
        owner: str = "",
        context: JobContext | None = None,
    ) -> str:
        """Hand a plan to a new runner. A job with an `owner` holds the node until it is marked as collected."""
        for step in steps:
            if missing := [key for key in ("key", "kind", "timeout_s") if not step.get(key)]:
                raise Unreadable(f"a step has no {missing[0]}")
        if unknown := [step["kind"] for step in steps if step["kind"] not in TOOLS]:
            raise Unreadable(f"unknown kind of step '{unknown[0]}'; valid: {', '.join(TOOLS)}")
        plan: Plan = {
            "format": FORMAT,
            "owner": owner,
            "context": context or {},
            "created_at": time.time(),
            "env": {str(name): str(value) for name, value in (env or {}).items()},
            "tool_folders": self.machine.tool_folders,
            "steps": [_with_defaults(step) for step in steps],
        }
        try:
            self.machine.make_folder(f"{self.root}/jobs", 0o700)
            with self.locked(self.control_lock):
                return self._start(plan)
        except OSError as error:
            raise Unreadable(f"cannot start a job in {STATE_FOLDER}: {error.strerror}") from error

    def _start(self, plan: Plan) -> str:
        for job in self.outstanding():
            if job["running"] or job["owner"] == plan["owner"]:
                raise Busy(f"job {job['id']} {'is running' if job['running'] else 'has results to collect'}")
        earlier = self.ids()
        if earlier:
            self._settle(earlier[-1])
        if (free := self.machine.free_bytes(STATE_FOLDER)) < MIN_FREE_BYTES:
            raise Unreadable(f"the disk that holds {STATE_FOLDER} is full: {free >> 20} MiB free")
        # Numbered, because a node's clock may be set back.
        job_id = f"{max(map(job_number, earlier), default=0) + 1:05d}-{os.urandom(6).hex()}"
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

    def _starts(self, job_id: str) -> list[StepStart]:
        """One for each step of the plan, and empty for one that has not begun."""
        folders = (self.folder(job_id, position) for position in range(len(self.plan(job_id)["steps"])))
        return [self.read(f"{folder}/started.json") or StepStart() for folder in folders]

    def _settle(self, job_id: str) -> JobEnd | None:
        """How the job ended, or None while it runs. What a dead runner left is worked out once and kept."""
        folder = self.folder(job_id)
        if self.is_running(job_id):
            return None
        end: JobEnd | None = self.read(f"{folder}/end.json")
        if end:
            return end
        end_processes(job_id)
        begun = [started for started in self._starts(job_id) if started]
        rebooted = bool(begun) and begun[-1]["boot_id"] != self.machine.read_value(BOOT_ID)
        reason = "the node rebooted" if rebooted else "the runner was killed"
        end = {"state": JobState.LOST, "reason": reason, "rebooted": rebooted, "ended_at": time.time()}
        with contextlib.suppress(OSError):
            self.machine.remove(f"{folder}/reserve")
            self.write(f"{folder}/end.json", end)
        return end

    def status(self, job_id: str, known: Collection[str] | None = ()) -> JobStatus:
        """The job and its steps. Results come along, except those whose `id` is `known` (None: no results)."""
        plan = self.plan(job_id)
        with self.locked(self.control_lock):
            end = self._settle(job_id)
        starts = self._starts(job_id)
        begun = [] if end else [position for position, started in enumerate(starts) if started]
        return {
            "id": job_id,
            "state": end["state"] if end else JobState.RUNNING,
            "reason": end["reason"] if end else "",
            "folder": self.folder(job_id),
            "now": time.time(),
            "steps": [self._step(job_id, at, step, starts[at:], end, known) for at, step in enumerate(plan["steps"])],
            "owner": plan["owner"],
            "context": plan["context"],
            "created_at": plan["created_at"],
            "hottest": hottest_now(self.machine, self.folder(job_id, begun[-1])) if begun else None,
        }

    def _step(
        self,
        job_id: str,
        position: int,
        planned: PlanStep,
        starts: list[StepStart],
        end: JobEnd | None,
        known: Collection[str] | None,
    ) -> StepStatus:
        """`starts` are those of this step and the later ones."""
        folder, started, is_last = self.folder(job_id, position), starts[0], not any(starts[1:])
        step: StepStatus = {
            **cast(StepStatus, planned),
            "id": f"{job_id}.{position:02d}",
            "state": StepState.RUNNING if started else StepState.PENDING,
            "started_at": started.get("started_at"),
        }
        step.pop("files", None)
        # A result is fetched only once, so it is held back while more may come to count against it.
        if not started or (is_last and not end):
            return step
        step["state"] = StepState.DONE
        wanted = known is not None and step["id"] not in known
        is_lost = not self.machine.exists(f"{folder}/result.json")  # Closed at once, while the counters are there.
        if wanted or is_lost or "trial_for" in step:
            result = self._result(planned, folder, started, end or {})
            if wanted and is_last and end:
                result = after_the_job(self, job_id, folder, result, bool(starts[1:]) and end.get("rebooted", False))
            result = completed_result(planned, result)
            if wanted:
                step["result"] = result
            if "trial_for" in step:
                step.update({"problems": result["problems"][:1], "called_off": result.get("called_off", [])})
        return step

    def _result(self, step: PlanStep, folder: str, started: StepStart, end: JobEnd) -> StepResult:
        try:
            result: StepResult | None = self.read(f"{folder}/result.json")
            return result or lost_result(self, step, folder, started, end)
        except Unreadable as damage:
            salvaged = from_output(self.machine, step["kind"], folder, problem_from(damage))
            return {**salvaged, **started, "rebooted": False, "damage": str(damage)}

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
                end: JobEnd = {"state": JobState.CANCELLED, "reason": "the job was cancelled", "ended_at": time.time()}
                self.write(f"{folder}/end.json", end)
        return True

    def mark_collected(self, job_id: str) -> None:
        self.plan(job_id)
        if not self.is_running(job_id) and not self.machine.replay:  # A capture replays any number of times.
            # An empty file, because this must work on a full disk.
            with open(self.machine.locate(f"{self.folder(job_id)}/collected"), "ab"):
                pass
