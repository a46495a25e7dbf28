"""Carries a plan through on the node, with no controller."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import time
import traceback
from functools import partial

from ..base.job_store import LOGIN_VARIABLES, STATE_FOLDER, JobState, JobStore, PlanStep
from ..base.machine import Machine, Unreadable
from ..base.processes import JOB_MARK, adopt_orphans, end_processes
from ..collect.cper import CperFollower
from ..collect.host import BOOT_ID
from ..tools.catalog import TOOLS
from ..tools.context import TICK_S, StepContext
from ..tools.outcome import (
    Outcome,
    Problem,
    ProblemCode,
    ToolResult,
    begin,
    coded_problems,
    outcome_of,
    problem_from,
    result_with,
)
from .curves import CURVES_FILE, curves_csv
from .sampler import Sampler
from .samples import Sample
from .sensor_summary import summary_of
from .status import JobEnd, StepResult, StepStart
from .watch import shows_new_fault
from .watcher import Watch

# Not SIGTERM: a shutdown sends that, and a reboot must not pass for a cancellation.
CANCEL_SIGNAL = signal.SIGUSR1
WATCH_FILE = "watch.json"
"""In a step's folder: what the watch has seen so far."""
LOAD_FILE = "load.json"
"""In a step's folder: the result of its load, until the watch is closed and result.json is written."""
FULL_BELOW_BYTES = 1 << 20
TRIAL_S = 280
"""For all the trials of a plan together. The closing reading of the counters brings it to five minutes."""
REBOOTED = Problem(ProblemCode.REBOOTED, "the node rebooted during this step")


class Runner:
    def __init__(self, store: JobStore, job_id: str) -> None:
        self.store, self.job_id = store, job_id
        self.folder = store.folder(job_id)
        self.plan = store.plan(job_id)
        self.machine = Machine(store.machine.sysroot, self.plan["tool_folders"])
        self.cancelled = False
        self.watch: Watch | None = None
        self.called_off: set[str] = set()
        self.trial_ends_at = time.monotonic() + TRIAL_S

    def cancel(self, *_signal: object) -> None:
        self.cancelled = True

    def run(self) -> None:
        state, reason = JobState.FINISHED, ""
        try:
            for position, step in enumerate(self.plan["steps"]):
                if self.cancelled:
                    break
                if step["key"] in self.called_off or self._time_limit(step) <= 0:
                    continue
                if reason := self._run_step(position, step):
                    state = JobState.STOPPED
                    break
        except OSError as error:
            state, reason = (
                JobState.STOPPED,
                f"the job's state could not be written to {STATE_FOLDER}: {error.strerror}",
            )
        if self.cancelled:
            state, reason = JobState.CANCELLED, "the job was cancelled"
        self.machine.remove(f"{self.folder}/reserve")
        self.store.write(f"{self.folder}/end.json", JobEnd(state=state, reason=reason, ended_at=time.time()))

    def _rest(self, seconds: float, watch: Watch) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until and not self.cancelled and not shows_new_fault(watch.so_far()):
            time.sleep(TICK_S)
            watch.tick()

    def _time_limit(self, step: PlanStep) -> float:
        left_s = round(self.trial_ends_at - time.monotonic()) if "trial_for" in step else math.inf
        return float(min(step["timeout_s"], left_s))

    def _begin_step(self, step: PlanStep, folder: str) -> tuple[StepStart, Watch]:
        self.machine.make_folder(folder)
        save = partial(self.store.write, f"{folder}/{WATCH_FILE}")
        if self.watch:  # First, so that at no moment is the watch's file that of an earlier step.
            self.watch.hand_over(step["tool_timeout_s"], save)
        started: StepStart = {"started_at": time.time(), "boot_id": self.machine.read_value(BOOT_ID)}
        self.store.write(f"{folder}/started.json", started)
        if not self.watch:
            # The head of a fabric job has a second watch, which is the one that is judged.
            cper = None if step["kind"] == "fabric" else CperFollower(self.machine, step["tool_timeout_s"])
            self.watch = Watch(self.machine, step["tool_timeout_s"], save, cper)
        return started, self.watch

    def _run_step(self, position: int, step: PlanStep) -> str:
        """The load and the rest after it. Returns the reason to stop the plan, if there is one."""
        folder = self.store.folder(self.job_id, position)
        started, watch = self._begin_step(step, folder)
        with Sampler(self.machine, folder, watch.gpus, step["tool_timeout_s"]) as sampler:
            result, trouble = self._run_load(step, folder, started, watch, sampler)
            if not trouble:  # Which may be a full disk.
                self.store.write(f"{folder}/{LOAD_FILE}", result)
            result["watch"] = watch.finish()
            is_last = self.cancelled or position + 1 == len(self.plan["steps"])
            has_run = any("exit_code" in entry for entry in result["raw"])  # A missing tool heats nothing.
            if step["rest_s"] and has_run and not is_last and not _reason_to_stop(step, result, trouble):
                watch.begin_rest()
                self._rest(step["rest_s"], watch)
                result.update(
                    {"watch": watch.finish(), "rebooted": self.machine.read_value(BOOT_ID) != started["boot_id"]}
                )
                trouble = [REBOOTED] if result["rebooted"] else []
        result = with_sensors(result, sampler.samples(), step, sampler.problem)
        self.store.write(f"{folder}/result.json", {**result, "raw": result["raw"] + watch.log.raw()})
        self.machine.remove(f"{folder}/{LOAD_FILE}")
        return _reason_to_stop(step, result, trouble)

    def _run_load(
        self, step: PlanStep, folder: str, started: StepStart, watch: Watch, sampler: Sampler
    ) -> tuple[StepResult, list[Problem]]:
        """Also returns the trouble that stops the plan."""

        def tick() -> str:
            watch.tick()
            return "was cancelled" if self.cancelled else ""

        files = step.get("files", {})
        context = StepContext(self.machine, folder, self._time_limit(step), self.plan["env"], tick, files)
        result: StepResult = {**begin(StepResult, _carry_out(context, step)), **started}
        sampler.end_load()
        stopped = [Problem(ProblemCode.CUT_SHORT, f"the step {context.stopped}")] if context.stopped else []
        trouble = self._trouble_on_node(folder, started)
        result = _with_trouble(result, stopped + trouble)
        if "trial_for" in step:
            not_understood = not stopped and not trouble and _ran_but_not_understood(result, context)
            result["called_off"] = step["trial_for"] if not_understood else []
            self.called_off.update(result["called_off"])
            stopped = []  # The time that a trial gets is our own guess, so running out of it stops no plan.
        result.update({"ended_at": time.time(), "rebooted": REBOOTED in trouble, "raw": context.raw})
        return result, stopped + trouble

    def _trouble_on_node(self, folder: str, started: StepStart) -> list[Problem]:
        """Ends what the step left running, and finds what would spoil its result."""
        trouble = []
        if survivors := end_processes(self.job_id):
            trouble.append(Problem(ProblemCode.OTHER, f"processes {sorted(survivors)} could not be ended"))
        if self.machine.free_bytes(folder) < FULL_BELOW_BYTES:
            self.machine.remove(f"{self.folder}/reserve")
            full = f"the disk that holds {STATE_FOLDER} is full, so output may be missing"
            trouble.append(Problem(ProblemCode.OTHER, full))
        if self.machine.read_value(BOOT_ID) != started["boot_id"]:
            trouble.append(REBOOTED)
        return trouble


def with_sensors(result: StepResult, samples: list[Sample], step: PlanStep, problem: str = "") -> StepResult:
    curves = {CURVES_FILE: curves_csv(samples, crashed="ended_at" not in result or result["rebooted"])}
    sensors = summary_of(samples, step["expected_s"], problem)
    return {**result, "sensors": sensors, "files": {**result.get("files", {}), **curves}}


def _with_trouble(result: StepResult, trouble: list[Problem]) -> StepResult:
    if not trouble:
        return result
    said = coded_problems(result)
    if any(problem.code == ProblemCode.CUT_SHORT for problem in said):
        trouble = [problem for problem in trouble if problem.code != ProblemCode.CUT_SHORT]
    outcome = Outcome.FAILED if result["outcome"] == Outcome.FAILED else Outcome.UNKNOWN
    return {**result, **result_with(outcome, trouble + said)}


def _reason_to_stop(step: PlanStep, result: StepResult, trouble: list[Problem]) -> str:
    if trouble:
        return f"{step['key']}: {trouble[0].text}"
    if shows_new_fault(result["watch"]):
        return f"{step['key']} provoked a hardware fault"
    # The test that a trial asks for is our own choice, so a tool that refuses it may yet run the real one.
    failed = result["outcome"] == Outcome.FAILED and not ("trial_for" in step and result.get("no_test_failed"))
    return f"{step['key']} failed" if step["stop_on_failure"] and failed else ""


def _ran_but_not_understood(result: ToolResult, context: StepContext) -> bool:
    """Only this would waste hours. A tool that is missing, or refuses to run, says so at once in the real step too."""
    exit_codes = {entry["exit_code"] for entry in context.raw if "exit_code" in entry}
    return result["outcome"] == Outcome.UNKNOWN and exit_codes == {0}


def _carry_out(context: StepContext, step: PlanStep) -> ToolResult:
    try:
        result: ToolResult = TOOLS[step["kind"]].run(context, step["params"])
        return result
    except (Unreadable, OSError) as problem:
        return outcome_of([], [problem_from(problem)])
    except Exception as error:  # The step's result must be written whatever went wrong.
        context.keep({"source": "traceback", "text": traceback.format_exc()})
        return outcome_of([], [f"the output was not understood ({type(error).__name__}: {error})"], ProblemCode.OUTPUT)


def main(job_id: str, sysroot: str, root: str) -> None:
    store = JobStore(Machine(sysroot), root)
    runner = Runner(store, job_id)
    signal.signal(CANCEL_SIGNAL, runner.cancel)
    adopt_orphans()
    with contextlib.ExitStack() as locks:
        locks.enter_context(store.locked(f"{runner.folder}/alive"))
        if store.read(f"{runner.folder}/end.json"):
            return  # It was given up for lost while this process was starting.
        if store.read(f"{runner.folder}/runner.json"):
            return  # The unit was restarted. Beginning again would overwrite the results so far.
        os.environ.update({**(store.read(f"{runner.folder}/{LOGIN_VARIABLES}") or {}), JOB_MARK: job_id})
        locks.enter_context(store.locked(f"{root}/run.lock"))
        store.write(f"{runner.folder}/runner.json", {"pid": os.getpid()})
        runner.run()
