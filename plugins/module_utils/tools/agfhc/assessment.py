"""Judges a run of AGFHC. A pass needs its exit status, its console and its results.json all to say so.

No capture shows how the rows and records of a repeated or timed run line up, so a disagreement there only warns.
"""

from __future__ import annotations

import re

from ...base.machine import Completed
from ..outcome import Problem, ProblemCode, ToolResult, begin, code_for, outcome_of
from .output import (
    PASSING_WORDS,
    SUCCESS,
    TEST_FAILED_CODE,
    Console,
    Results,
    TestRecord,
    reports_failed_test,
    shortfall,
)

NO_RESULTS = Problem(ProblemCode.OTHER, "there is no results.json")


class Assessment(ToolResult, total=False):
    skipped_tests: list[str]
    """Each is among the problems."""
    disagreements: list[str]
    """These do not bear on the outcome."""
    no_test_failed: bool


def name_of_test(instance: str) -> str:
    return re.sub(r"-[0-9]+-[0-9]+\Z", "", instance)


def skip_problem(test: str) -> Problem:
    return Problem(ProblemCode.SKIPPED, f"{test} is skipped")


def _ending(console: Console) -> Problem:
    return Problem(ProblemCode.TOOL_ERROR, f"AGFHC ended with {console['exit_name']} [{console['exit_code']}]")


def _in_state(results: Results | None, state: str) -> list[TestRecord]:
    return [test for test in results["tests"] if test["state"] == state] if results else []


def _most_counted(on_console: int | None, results: Results | None, state: str) -> int:
    in_file = [results["totals"].get(f"total_{state}", 0), results["iterations"].get(state, 0)] if results else []
    return max([on_console or 0, *in_file])


def _failed(name: str, subjects: list[str], status: str | None) -> str:
    return " ".join([name, "failed", *(["on", *subjects] if subjects else [])]) + (f" ({status})" if status else "")


def _signs_of_failure(console: Console, results: Results | None, exit_code: int | None) -> list[str]:
    words, codes = [console["exit_name"]], [console["exit_code"], exit_code]
    if results:
        words, codes = [*words, results["overall"]], [*codes, results["status_code"]]
    signs = [*filter(reports_failed_test, words), *(f"status {code}" for code in codes if code == TEST_FAILED_CODE)]
    return [f"AGFHC reported a failed test ({sign})" for sign in signs]


def failures_of(console: Console, results: Results | None, exit_code: int | None = None) -> list[Problem | str]:
    """Every place where AGFHC can say that a test failed. One is enough."""
    recorded = _in_state(results, "failed")
    named: dict[str, str | None] = dict.fromkeys(results["named_failed"] if results else ())
    named.update({row["instance"]: row["status"] for row in console["rows"] if row["result"] == "FAIL"})
    with_record = {test["test"] for test in recorded}
    failures: list[Problem | str] = [_failed(test["test"], test["subjects"], test["status"]) for test in recorded]
    failures += [_failed(name, [], status) for name, status in named.items() if name_of_test(name) not in with_record]
    if (most := _most_counted(console["failed"], results, "failed")) > max(len(failures), len(named)):
        failures.append(Problem(ProblemCode.UNNAMED_FAILURES, f"AGFHC counted {most} failed tests"))
    return list(dict.fromkeys(failures or _signs_of_failure(console, results, exit_code)[:1]))


def _skips(console: Console, results: Results | None) -> tuple[list[str], int]:
    """The skipped tests that AGFHC names, and how many more it only counts."""
    shown = [name_of_test(row["instance"]) for row in console["rows"] if row["result"] == "SKIP"]
    recorded = [test["test"] for test in _in_state(results, "skipped")]
    unnamed = _most_counted(console["skipped"], results, "skipped") - max(len(shown), len(recorded))
    return sorted({*shown, *recorded}), max(unnamed, 0)


def _console_doubt(console: Console) -> Problem | str:
    if console["exit_name"] is None or console["executed"] is None:
        return "the console output ends without AGFHC's summary (`Tests: N Total, N Executed`, `Program exiting`)"
    if (console["exit_name"], console["exit_code"]) != (SUCCESS, 0):
        return _ending(console)
    return shortfall(console) if console["executed"] else "AGFHC reported success but executed no test"


def _counts_fall_short(results: Results) -> bool:
    """Some totals may count a recipe's entries and others their iterations, so only a shortfall is a doubt."""
    totals, iterations = results["totals"], results["iterations"]
    wanted = min(
        (totals[name] for name in ("total_selected_tests", "total_executed_tests") if name in totals), default=1
    )
    done = [totals[name] for name in ("total_passed", "total_executed_tests") if name in totals]
    short = any(not count or count + totals.get("total_skipped", 0) < wanted for count in done)
    return short or iterations.get("passed", 0) + iterations.get("skipped", 0) < iterations.get("total_iterations", 0)


def _results_doubts(results: Results) -> list[str]:
    tests = results["tests"]
    doubts = [f"{test['test']} is {test['state']}" for test in tests if test["state"] not in ("passed", "skipped")]
    if not tests and not results["iterations"].get("passed") and "total_failed" not in results["totals"]:
        doubts.append("results.json has neither `total_failed` nor the state of any test")
    if _counts_fall_short(results):
        doubts.append("results.json counts tests that did not pass")
    if results["status_code"] or results["overall"] not in (None, *PASSING_WORDS):
        doubts.append(f"results.json ends in {results['status_code'] or results['overall']}")
    return doubts


def _disagreements(console: Console, results: Results | None) -> list[str]:
    if not results or console["executed"] is None:
        return []
    # No capture shows several summaries, so an earlier one may only be a report of progress.
    found = [f"an earlier summary says that {text}" for text in console["earlier_shortfalls"][:1]]
    passes = [row for row in console["rows"] if row["result"] == "PASS"]
    if len(passes) + (console["skipped"] or 0) < console["executed"]:
        found.append(f"the console shows {len(passes)} passes for {console['executed']} executed tests")
    recorded = {test["test"] for test in _in_state(results, "passed")}
    counted = results["totals"].get("total_passed", console["executed"])
    names_differ = passes and recorded != {name_of_test(row["instance"]) for row in passes}
    if names_differ or counted not in (console["executed"], len(passes)):
        found.append("results.json and the console do not list the same tests")
    return found


def assess(completed: Completed, console: Console, results: Results | None, unread: Problem = NO_RESULTS) -> Assessment:
    """`unread` says why there are no `results`."""
    ended_badly = [Problem(code_for(completed), completed.problem)] if completed.problem else []
    if failures := failures_of(console, results, completed.exit_code):
        return begin(Assessment, outcome_of(failures, ended_badly if completed.cut_short else []))
    if not completed.cut_short and console["exit_code"] not in (None, 0):
        return {**begin(Assessment, outcome_of([_ending(console)], [])), "no_test_failed": True}
    skipped, unnamed = _skips(console, results)
    doubts: list[Problem | str] = [*ended_badly, _console_doubt(console)]
    doubts += _results_doubts(results) if results else [unread]
    doubts += map(skip_problem, skipped)
    doubts += [f"AGFHC skipped {unnamed} tests without naming them"] if unnamed else []
    outcome = outcome_of([], [doubt for doubt in doubts if doubt], ProblemCode.OUTPUT)
    return {**begin(Assessment, outcome), "skipped_tests": skipped, "disagreements": _disagreements(console, results)}
