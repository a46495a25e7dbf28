"""Jobs, their steps and the steps' results, as `test_plan` returns them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, TypedDict

from ..base.facts import RawEntry
from ..base.job_store import JobContext, JobState, PlanStep
from ..base.words import Word
from ..tools.outcome import ToolResult
from .samples import Hottest
from .sensor_summary import Sensors
from .watch import HardwareFault, WatchResult


class StepState(Word):
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"


class StepStart(TypedDict, total=False):
    started_at: float
    boot_id: str | None


class JobEnd(TypedDict, total=False):
    state: JobState
    reason: str
    ended_at: float
    rebooted: bool


class FetchedLogs(TypedDict):
    folder: str
    """On the node."""
    left_out: list[str]


class StepResult(ToolResult, StepStart, total=False):
    """A tool's result, with what the runner adds. A load that was lost has no `ended_at`, and may have no `watch`."""

    ended_at: float
    rebooted: bool
    watch: WatchResult
    sensors: Sensors
    hardware_faults: list[HardwareFault]
    raw: list[RawEntry]
    files: dict[str, str]
    """Text by file name, to be kept beside the evidence."""
    logs: FetchedLogs
    called_off: list[str]
    """Of a trial: the keys of the steps that were left out because its output was not understood."""
    damage: str
    """Why the result that the runner stored cannot be read."""
    no_test_failed: bool
    """The outcome is `failed` only because the tool ended with an error of its own."""


class _OnceDone(PlanStep, total=False):
    result: StepResult
    problems: list[str]
    """Of a trial, even where its result is not sent: the first problem, if any."""
    called_off: list[str]


class StepStatus(_OnceDone):
    id: str
    state: StepState
    started_at: float | None


class JobStatus(TypedDict):
    id: str
    state: JobState
    reason: str
    folder: str
    now: float
    steps: list[StepStatus]
    owner: str
    context: JobContext
    created_at: float
    hottest: Hottest | None
    """While the job runs."""


class JobsReply(TypedDict):
    changed: bool
    started: str | None
    cancelled: list[str]
    jobs: list[JobStatus]


def as_plain_json(document: Mapping[str, object]) -> Any:
    """Ansible takes no enum in a module's result."""
    return json.loads(json.dumps(document))
