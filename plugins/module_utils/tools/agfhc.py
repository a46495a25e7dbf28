"""Runs AGFHC. A pass needs its exit status, its console and its results.json all to say so."""

from __future__ import annotations

import re

from ..jobs.context import StepContext, outcome_of
from ..machine import Completed, Facts, Machine, Unreadable
from .agfhc_output import parse_console, parse_results

NAME = re.compile(r"[A-Za-z0-9_/][A-Za-z0-9_./-]*\Z")
DURATION = re.compile(r"([1-9][0-9]{0,5})([smh])\Z")
CLOCK_SLACK_S = 5


def duration_seconds(duration: str) -> int:
    match = DURATION.match(duration)
    if not match:
        raise ValueError(f"the duration {duration!r} is not a number followed by s, m or h, such as 120m")
    return int(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2]]


def selection(params: Facts) -> list[str]:
    """The arguments that choose what runs. Raises ValueError for what AGFHC would read as something else."""
    name = params.get("recipe") or params.get("test") or ""
    if not NAME.match(name):
        raise ValueError(f"{name!r} is not the name of a recipe or test")
    if params.get("duration"):
        duration_seconds(params["duration"])
        name += f":d={params['duration']}"
    iterations = params.get("iterations", 1)
    if iterations < 1:
        raise ValueError("iterations must be 1 or more")
    return ["-r" if params.get("recipe") else "-t", name + (f":i={iterations}" if iterations > 1 else "")]


def _spelled_as_listed(machine: Machine, program: str, test: str) -> str:
    # AMD's pages write both miniHPL and minihpl, and nobody says whether case matters.
    listed = re.findall(r"[\w.-]+", machine.run([program, "--list"]).stdout)
    return test if test in listed else next((word for word in listed if word.lower() == test.lower()), test)


def _read_results(context: StepContext, output: str, started_at: float) -> Facts:
    """Only a new file in this run's new folder counts, whatever folder the console names."""
    paths = context.machine.glob(f"{output}/*/results.json") + context.machine.glob(f"{output}/results.json")
    if len(paths) != 1:
        raise Unreadable(f"AGFHC wrote {len(paths) or 'no'} results.json for this run")
    text = context.machine.read_text(paths[0])
    context.keep({"source": paths[0], "text": text})
    if not context.machine.realpath(paths[0]).startswith(context.machine.realpath(output) + "/"):
        raise Unreadable("results.json is a link to another run's file")
    if context.machine.modified_at(paths[0]) < started_at - CLOCK_SLACK_S:
        raise Unreadable("results.json is older than this run")
    return {**parse_results(text), "path": paths[0]}


def _failures(console: Facts, results: Facts | None) -> list[str]:
    failures = [
        " ".join([test["test"], "failed", *(["on", *test["subjects"]] if test["subjects"] else [])])
        + (f" ({test['status']})" if test["status"] else "")
        for test in (results["tests"] if results else [])
        if test["state"] == "failed"
    ]
    failures = failures or [
        f"{row['instance']} failed" + (f" ({row['status']})" if row["status"] else "")
        for row in console["rows"]
        if row["result"] == "FAIL"
    ]
    counted = [console["failed"]]
    if results:
        counted += [results["totals"].get("total_failed"), results["iterations"].get("failed")]
        counted.append(results["overall"] in ("FAIL", "FAILED"))
    if not failures and any(counted):
        failures.append(f"AGFHC counted {max(number or 0 for number in counted):d} failed tests")
    return list(dict.fromkeys(failures))


def _console_doubts(console: Facts) -> list[str]:
    passed = {row["instance"] for row in console["rows"] if row["result"] == "PASS"}
    if console["exit_name"] is None or console["executed"] is None:
        return ["the console output ends without AGFHC's summary"]
    if (console["exit_name"], console["exit_code"]) != ("AGFHC_SUCCESS", 0):
        return [f"AGFHC ended with {console['exit_name']} [{console['exit_code']}]"]
    if not console["executed"]:
        return ["AGFHC reported success but executed no test"]
    if console["skipped"] or console["executed"] != console["total"]:
        return [f"only {console['executed']} of {console['total']} tests were executed, {console['skipped']} skipped"]
    if len(passed) < console["executed"] or any(row["result"] == "SKIP" for row in console["rows"]):
        return [f"the console shows {len(passed)} passes for {console['executed']} executed tests"]
    return []


def _results_doubts(console: Facts, results: Facts) -> list[str]:
    totals, iterations, tests = results["totals"], results["iterations"], results["tests"]
    doubts = [f"{test['test']} is {test['state']}" for test in tests if test["state"] not in ("passed", "failed")]
    if not tests:
        doubts.append("results.json lists no test")
    if totals.get("total_skipped") or iterations.get("passed") != iterations.get("total_iterations"):
        doubts.append("results.json counts tests that did not pass")
    if results["status_code"] or results["overall"] not in (None, "PASS", "PASSED", "AGFHC_SUCCESS"):
        doubts.append(f"results.json ends in {results['overall'] or results['status_code']}")
    counts = {
        totals[name] for name in ("total_passed", "total_selected_tests", "total_executed_tests") if name in totals
    }
    # Whether a repeated test has one record or several is not known, so names are compared as well as totals.
    shown = {row["instance"].rsplit("-", 2)[0] for row in console["rows"]}
    if tests and (counts - {console["executed"]} or shown != {test["test"] for test in tests}):
        doubts.append("results.json and the console do not list the same tests")
    return doubts


def assess(completed: Completed, console: Facts, results: Facts | None, unreadable: str = "") -> Facts:
    failures = _failures(console, results)
    if failures:
        return outcome_of(failures, [completed.problem] if completed.cut_short else [])
    doubts = [completed.problem] if completed.problem else []
    doubts += _console_doubts(console)
    doubts += _results_doubts(console, results) if results else [unreadable or "there is no results.json"]
    if not completed.cut_short and console["exit_code"] not in (None, 0):
        return outcome_of([f"AGFHC ended with {console['exit_name']} [{console['exit_code']}]"], [])
    return outcome_of([], doubts)


def salvage_agfhc(output: str) -> Facts:
    """A test that failed before the run was lost has failed all the same."""
    console = parse_console(output)
    failures = _failures(console, None)
    return {**outcome_of(failures, []), "console": console, "tests": None, "totals": None} if failures else {}


def run_agfhc(context: StepContext, params: Facts) -> Facts:
    program = params.get("path") or "agfhc"
    if params.get("test"):
        params = {**params, "test": _spelled_as_listed(context.machine, program, params["test"])}
    output = f"{context.folder}/agfhc"
    context.machine.make_folder(output)
    started_at = context.machine.modified_at(output)  # By the clock that will stamp the results.
    extra = params.get("extra_args") or []
    argv = [program, *selection(params), "-o", context.machine.locate(output), "--simple-output", *extra]
    completed = context.execute(argv)
    console = parse_console(completed.stdout)
    results, unreadable = None, ""
    try:
        results = _read_results(context, output, started_at)
    except Unreadable as problem:
        unreadable = str(problem)
    return {
        **assess(completed, console, results, unreadable),
        "command": argv,
        "exit_code": completed.exit_code,
        "console": console,
        "tests": results["tests"] if results else None,
        "totals": results["totals"] if results else None,
        "results_path": results["path"] if results else None,
    }
