"""A node's jobs as files, so that any controller can read them at any time.

    jobs/ID/plan.json        what to run                 jobs/ID/NN/started.json   a step began, in this boot
    jobs/ID/alive            locked while the runner is  jobs/ID/NN/result.json    and how it ended
    jobs/ID/runner.json      the runner's pid            jobs/ID/end.json          how the job ended
    jobs/ID/collected        a controller has recorded every result

A job is running only while its lock is held. The kernel drops that on any death or reboot, and a pid could not say so.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from .facts import OutstandingJob
from .machine import Machine, Unreadable
from .words import Word

STATE_FOLDER = "/var/lib/instinct-acceptance"
FABRIC_WATCHES = f"{STATE_FOLDER}/fabric-watch"
"""Has jobs of its own, which only watch the node while it is part of a fabric job, and so keep no other job out."""
FORMAT = 1
LOGIN_VARIABLES = "login-variables.json"
"""Exists only until a runner that systemd starts has read it."""
JobContext = Mapping[str, Any]
"""Whatever the caller stores with a plan. The node only hands it back."""


class JobState(Word):
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"  # A step ended the plan.
    CANCELLED = "cancelled"
    LOST = "lost"  # The runner died, or the node rebooted.


class _RequiredOfStep(TypedDict):
    key: str
    kind: str
    timeout_s: float


class PlanStep(_RequiredOfStep, total=False):
    params: Mapping[str, object]
    """Each tool has a type for its own."""
    files: dict[str, str]
    expected_s: float
    rest_s: float
    stop_on_failure: bool
    tool_timeout_s: float
    trial_for: list[str]
    """Makes this the trial for the steps with these keys."""
    check: str
    rule: JobContext


class Plan(TypedDict):
    format: int
    owner: str
    context: JobContext
    created_at: float
    env: dict[str, str]
    tool_folders: list[str]
    steps: list[PlanStep]


def job_number(job_id: str) -> int:
    match = re.match(r"[0-9]+", job_id)
    return int(match[0]) if match else 0


class NoSuchJob(Unreadable):
    code = "no_such_job"
    """The `error_code` that `test_plan` fails with."""


class JobStore:
    def __init__(self, machine: Machine, root: str = STATE_FOLDER) -> None:
        self.machine, self.root = machine, root

    def folder(self, job_id: str, position: int | None = None) -> str:
        return f"{self.root}/jobs/{job_id}" + ("" if position is None else f"/{position:02d}")

    def ids(self) -> list[str]:
        """Oldest first."""
        if not self.machine.exists(self.root) or "jobs" not in self.machine.listdir(self.root):
            return []
        names = self.machine.listdir(f"{self.root}/jobs")
        return [name for name in names if self.machine.exists(f"{self.folder(name)}/plan.json")]

    def read(self, path: str) -> Any:
        """The JSON object in a file, or None if it was never written. Raises Unreadable if it is damaged."""
        if not self.machine.exists(path):
            return None
        try:
            document = json.loads(self.machine.read_text(path))
        except ValueError as error:
            raise Unreadable(f"{path} is damaged: {error}") from error
        if not isinstance(document, dict):
            raise Unreadable(f"{path} is damaged")
        return document

    def write(self, path: str, document: Mapping[str, object]) -> None:
        self.machine.write_bytes(path, json.dumps(document).encode(), 0o600)

    def plan(self, job_id: str) -> Plan:
        plan: Plan | None = None if "/" in job_id else self.read(f"{self.folder(job_id)}/plan.json")
        if plan is None:
            raise NoSuchJob(f"there is no job {job_id} in {self.root}")
        if plan.get("format") != FORMAT:
            raise Unreadable(f"job {job_id} is in format {plan.get('format')}; upgrade the collection to read it")
        return plan

    @contextlib.contextmanager
    def locked(self, path: str) -> Iterator[None]:
        descriptor = os.open(self.machine.locate(path), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def is_running(self, job_id: str) -> bool:
        try:
            with open(self.machine.locate(f"{self.folder(job_id)}/alive"), "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)  # Shared, so that two readers do not see each other.
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def is_collected(self, job_id: str) -> bool:
        return self.machine.exists(f"{self.folder(job_id)}/collected")

    def outstanding(self) -> list[OutstandingJob]:
        """The jobs that are running, or whose results no controller has recorded yet."""
        jobs: list[OutstandingJob] = []
        for job_id in self.ids():
            if not self.is_collected(job_id):
                jobs.append({"id": job_id, "running": self.is_running(job_id), "owner": self.plan(job_id)["owner"]})
        return [job for job in jobs if job["running"] or job["owner"]]
