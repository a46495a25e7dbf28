"""Runs AGFHC. A pass needs its exit status, its console and its results.json all to say so.

No capture shows how the rows and records of a repeated or timed run line up, so a disagreement there only warns.
"""

from __future__ import annotations

import re

from ...base.machine import Completed, Facts, Machine, Unreadable
from ..context import StepContext, outcome_of
from .output import PASSING_WORDS, SUCCESS, TEST_FAILED_CODE, parse_console, parse_results, reports_failed_test

NAME = re.compile(r"[A-Za-z0-9_/][A-Za-z0-9_./-]*\Z")
DURATION = re.compile(r"([1-9][0-9]{0,5})([smh])\Z")
CLOCK_SLACK_S = 5
ENDED_WITH = "AGFHC ended with"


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
    """Only new files in this run's new folder count, whatever folder the console names."""
    machine, texts = context.machine, []
    paths = machine.glob(f"{output}/*/results.json") + machine.glob(f"{output}/results.json")
    if not paths:
        raise Unreadable("AGFHC wrote no results.json for this run")
    for path in paths:
        texts.append(machine.read_text(path))
        context.keep({"source": path, "text": texts[-1]})
        if not machine.realpath(path).startswith(machine.realpath(output) + "/"):
            raise Unreadable("results.json is a link to another run's file")
        if machine.modified_at(path) < started_at - CLOCK_SLACK_S:
            raise Unreadable("results.json is older than this run")
    return {**parse_results(*texts), "path": paths[0]}


def name_of_test(instance: str) -> str:
    return re.sub(r"-[0-9]+-[0-9]+\Z", "", instance)


def skip_problem(test: str) -> str:
    return f"{test} is skipped"


def _failures(console: Facts, results: Facts | None, exit_code: int | None = None) -> list[str]:
    """Every place where AGFHC can say that a test failed. One is enough."""
    recorded = [test for test in (results["tests"] if results else []) if test["state"] == "failed"]
    failures = [
        " ".join([test["test"], "failed", *(["on", *test["subjects"]] if test["subjects"] else [])])
        + (f" ({test['status']})" if test["status"] else "")
        for test in recorded
    ]
    named = dict.fromkeys(results["named_failed"] if results else ())
    named.update({row["instance"]: row["status"] for row in console["rows"] if row["result"] == "FAIL"})
    failures += [
        f"{instance} failed" + (f" ({status})" if status else "")
        for instance, status in named.items()
        if name_of_test(instance) not in {test["test"] for test in recorded}
    ]
    counted, words, codes = [console["failed"]], [console["exit_name"]], [console["exit_code"], exit_code]
    if results:
        counted += [results["totals"].get("total_failed"), results["iterations"].get("failed")]
        words, codes = [*words, results["overall"]], [*codes, results["status_code"]]
    if (most := max(number or 0 for number in counted)) > max(len(failures), len(named)):
        failures.append(f"AGFHC counted {most} failed tests")
    signs = [*filter(reports_failed_test, words), *(f"status {code}" for code in codes if code == TEST_FAILED_CODE)]
    return list(dict.fromkeys(failures)) or [f"AGFHC reported a failed test ({sign})" for sign in signs[:1]]


def _skips(console: Facts, results: Facts | None) -> tuple[list[str], int]:
    """The skipped tests that AGFHC names, and how many more it only counts."""
    shown = [name_of_test(row["instance"]) for row in console["rows"] if row["result"] == "SKIP"]
    recorded = [test["test"] for test in (results["tests"] if results else []) if test["state"] == "skipped"]
    counted = [console["skipped"]]
    if results:
        counted += [results["totals"].get("total_skipped"), results["iterations"].get("skipped")]
    unnamed = max(number or 0 for number in counted) - max(len(shown), len(recorded))
    return sorted({*shown, *recorded}), max(unnamed, 0)


def _console_doubts(console: Facts) -> list[str]:
    if console["exit_name"] is None or console["executed"] is None:
        return ["the console output ends without AGFHC's summary (`Tests: N Total, N Executed`, `Program exiting`)"]
    if (console["exit_name"], console["exit_code"]) != (SUCCESS, 0):
        return [f"{ENDED_WITH} {console['exit_name']} [{console['exit_code']}]"]
    if not console["executed"]:
        return ["AGFHC reported success but executed no test"]
    skipped = console["skipped"] or 0
    if console["executed"] + skipped < console["total"]:
        return [f"only {console['executed']} of {console['total']} tests were executed, {skipped} skipped"]
    if console["passed"] is not None and console["passed"] + skipped < console["executed"]:
        return [f"only {console['passed']} of {console['executed']} executed tests passed"]
    return []


def _results_doubts(results: Facts) -> list[str]:
    totals, iterations, tests = results["totals"], results["iterations"], results["tests"]
    doubts = [f"{test['test']} is {test['state']}" for test in tests if test["state"] not in ("passed", "skipped")]
    if not tests and not iterations.get("passed") and "total_failed" not in totals:
        doubts.append("results.json has neither `total_failed` nor the state of any test")
    # Some totals may count a recipe's entries and others their iterations, so only a shortfall is a doubt.
    wanted = min(
        (totals[name] for name in ("total_selected_tests", "total_executed_tests") if name in totals), default=1
    )
    done = [totals[name] for name in ("total_passed", "total_executed_tests") if name in totals]
    short = any(not count or count + totals.get("total_skipped", 0) < wanted for count in done)
    if short or iterations.get("passed", 0) + iterations.get("skipped", 0) < iterations.get("total_iterations", 0):
        doubts.append("results.json counts tests that did not pass")
    if results["status_code"] or results["overall"] not in (None, *PASSING_WORDS):
        doubts.append(f"results.json ends in {results['status_code'] or results['overall']}")
    return doubts


def _disagreements(console: Facts, results: Facts | None) -> list[str]:
    if not results or console["executed"] is None:
        return []
    passes, found = [row for row in console["rows"] if row["result"] == "PASS"], []
    if len(passes) + (console["skipped"] or 0) < console["executed"]:
        found.append(f"the console shows {len(passes)} passes for {console['executed']} executed tests")
    recorded = {test["test"] for test in results["tests"] if test["state"] == "passed"}
    counted = results["totals"].get("total_passed", console["executed"])
    names_differ = passes and recorded != {name_of_test(row["instance"]) for row in passes}
    if names_differ or counted not in (console["executed"], len(passes)):
        found.append("results.json and the console do not list the same tests")
    return found


def assess(completed: Completed, console: Facts, results: Facts | None, unreadable: str = "") -> Facts:
    """The outcome, the `skipped_tests` that are among its problems, and `disagreements` that do not bear on it."""
    if failures := _failures(console, results, completed.exit_code):
        return outcome_of(failures, [completed.problem] if completed.cut_short else [])
    if not completed.cut_short and console["exit_code"] not in (None, 0):
        ending = f"{ENDED_WITH} {console['exit_name']} [{console['exit_code']}]"
        return {**outcome_of([ending], []), "no_test_failed": True}
    skipped, unnamed = _skips(console, results)
    doubts = [completed.problem] if completed.problem else []
    doubts += _console_doubts(console)
    doubts += _results_doubts(results) if results else [unreadable or "there is no results.json"]
    doubts += map(skip_problem, skipped)
    doubts += [f"AGFHC skipped {unnamed} tests without naming them"] if unnamed else []
    return {**outcome_of([], doubts), "skipped_tests": skipped, "disagreements": _disagreements(console, results)}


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
        "seconds": completed.seconds,
        "gpu_count": results["gpu_count"] if results else None,
        "console": console,
        "tests": results["tests"] if results else None,
        "totals": results["totals"] if results else None,
        "results_path": results["path"] if results else None,
    }
