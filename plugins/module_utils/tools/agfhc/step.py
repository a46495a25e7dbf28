"""Runs AGFHC, and reads what this run, and no other, has written."""

from __future__ import annotations

import re
from typing import TypedDict

from ...base.machine import Machine, Unreadable
from ..context import StepContext
from ..outcome import Problem, ProblemCode, begin, outcome_of, problem_from
from .assessment import NO_RESULTS, Assessment, assess, failures_of
from .output import Console, Results, TestRecord, parse_console, parse_results

NAME = re.compile(r"[A-Za-z0-9_/][A-Za-z0-9_./-]*\Z")
DURATION = re.compile(r"([1-9][0-9]{0,5})([smh])\Z")
CLOCK_SLACK_S = 5
ITERATIONS = 1
LOG_FOLDER = "agfhc"


class AgfhcParams(TypedDict, total=False):
    recipe: str | None
    test: str | None
    duration: str | None
    iterations: int
    extra_args: list[str]
    path: str | None


class AgfhcResult(Assessment, total=False):
    console: Console
    tests: list[TestRecord] | None
    totals: dict[str, int] | None
    gpu_count: int | None
    results_path: str | None
    command: list[str]
    exit_code: int | None
    seconds: float


def program_of(params: AgfhcParams) -> str:
    return params.get("path") or "agfhc"


def duration_seconds(duration: str) -> int:
    match = DURATION.match(duration)
    if not match:
        raise ValueError(f"the duration {duration!r} is not a number followed by s, m or h, such as 120m")
    return int(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2]]


def selection(params: AgfhcParams) -> list[str]:
    """The arguments that choose what runs. Raises ValueError for what AGFHC would read as something else."""
    name = params.get("recipe") or params.get("test") or ""
    if not NAME.match(name):
        raise ValueError(f"{name!r} is not the name of a recipe or test")
    if duration := params.get("duration"):
        duration_seconds(duration)
        name += f":d={duration}"
    iterations = params.get("iterations", ITERATIONS)
    if iterations < 1:
        raise ValueError("iterations must be 1 or more")
    return ["-r" if params.get("recipe") else "-t", name + (f":i={iterations}" if iterations > 1 else "")]


def _spelled_as_listed(machine: Machine, program: str, test: str) -> str:
    # AMD's pages write both miniHPL and minihpl, and nobody says whether case matters.
    listed = re.findall(r"[\w.-]+", machine.run([program, "--list"]).stdout)
    return test if test in listed else next((word for word in listed if word.lower() == test.lower()), test)


def _results_files(context: StepContext, output: str, started_at: float) -> dict[str, str]:
    """Only new files in this run's new folder count, whatever folder the console names."""
    machine, texts = context.machine, {}
    paths = machine.glob(f"{output}/*/results.json") + machine.glob(f"{output}/results.json")
    if not paths:
        raise Unreadable("AGFHC wrote no results.json for this run")
    for path in paths:
        texts[path] = machine.read_text(path)
        context.keep({"source": path, "text": texts[path]})
        if not machine.realpath(path).startswith(machine.realpath(output) + "/"):
            raise Unreadable("results.json is a link to another run's file")
        if machine.modified_at(path) < started_at - CLOCK_SLACK_S:
            raise Unreadable("results.json is older than this run")
    return texts


def _read_results(context: StepContext, output: str, started_at: float) -> tuple[Results | None, str | None, Problem]:
    """The results and their path, or why there are none. Only a file that was read could be understood later."""
    try:
        texts = _results_files(context, output, started_at)
    except Unreadable as error:
        return None, None, problem_from(error)
    try:
        return parse_results(*texts.values()), next(iter(texts)), NO_RESULTS
    except Unreadable as error:
        return None, None, Problem(ProblemCode.OUTPUT, str(error))


def salvage_agfhc(output: str) -> AgfhcResult | None:
    """A test that failed before the run was lost has failed all the same."""
    console = parse_console(output)
    if not (failures := failures_of(console, None)):
        return None
    return {**begin(AgfhcResult, outcome_of(failures, [])), "console": console, "tests": None, "totals": None}


def run_agfhc(context: StepContext, params: AgfhcParams) -> AgfhcResult:
    program = program_of(params)
    if test := params.get("test"):
        params = {**params, "test": _spelled_as_listed(context.machine, program, test)}
    output = f"{context.folder}/{LOG_FOLDER}"
    context.machine.make_folder(output)
    started_at = context.machine.modified_at(output)  # By the clock that will stamp the results.
    extra = params.get("extra_args") or []
    argv = [program, *selection(params), "-o", context.machine.locate(output), "--simple-output", *extra]
    completed = context.execute(argv)
    console = parse_console(completed.stdout)
    results, path, unread = _read_results(context, output, started_at)
    return {
        **assess(completed, console, results, unread),
        "command": argv,
        "exit_code": completed.exit_code,
        "seconds": completed.seconds,
        "gpu_count": results["gpu_count"] if results else None,
        "console": console,
        "tests": results["tests"] if results else None,
        "totals": results["totals"] if results else None,
        "results_path": path,
    }
