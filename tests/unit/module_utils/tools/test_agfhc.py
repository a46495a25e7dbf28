import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.machine import Completed, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.agfhc import assess, selection
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.agfhc_output import (
    parse_console,
    parse_results,
    parse_version,
)
from hypothesis import given
from hypothesis import strategies as st

CONSOLE = """Product: MI355X | GPUs: 8 | Mode: BM SPX NPS1 | Checks: dmesg+ ras+ perf+
  EXEC: alpha-1-1 [00:00:01/00:01:00]\r  PASS: alpha-1-1 [00:00:58/00:01:00]
  \x1b[92mPASS\x1b[0m: beta-1-1 [00:00:58/00:01:00]
  Tests: 2 Total, 2 Executed, 0 Skipped | All Tests Passed
  Total Time: 00:01:56
Program exiting with return code AGFHC_SUCCESS [0]"""


def results(states=("passed", "passed"), names=("alpha", "beta"), **more):
    return parse_results(
        json.dumps({"x": [{"test": name, "state": state} for name, state in zip(names, states)], **more})
    )


def outcome(console=CONSOLE, found=None, exit_code=0):
    return assess(Completed(["agfhc"], exit_code, console), parse_console(console), found or results())["outcome"]


def test_agreement_passes():
    assert outcome() == "passed"
    assert outcome(found=results(("PASSED", "Passed"), total_failed="0")) == "passed"
    guide = {"overall_result": "PASS", "tests": [{"name": name, "result": "PASS"} for name in ("alpha", "beta")]}
    assert outcome(found=parse_results(json.dumps(guide))) == "passed"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"exit_code": 1}, "unknown"),
        ({"found": results(("passed", "queued"))}, "unknown"),
        ({"found": results(("passed", "aborted"))}, "unknown"),
        ({"found": results(("passed",))}, "unknown"),
        ({"found": results(names=("alpha", "gamma"))}, "unknown"),
        ({"found": results(())}, "unknown"),
        ({"found": results(total_passed=1)}, "unknown"),
        ({"found": results(total_skipped=1)}, "unknown"),
        ({"found": results(status_code_numeric=13)}, "unknown"),
        ({"found": results(s={"total_iterations": 2, "passed": 1, "queued": 1})}, "unknown"),
        ({"found": results(("passed", "failed"))}, "failed"),
        ({"found": results(total_failed=1)}, "failed"),
        ({"found": results(overall_result="FAIL")}, "failed"),
        ({"console": CONSOLE.replace("PASS: alpha", "FAIL: alpha")}, "failed"),
        ({"console": CONSOLE.replace("PASS: alpha", "EXEC: alpha")}, "unknown"),
        ({"console": CONSOLE.replace("AGFHC_SUCCESS [0]", "PROG_BAD_ARGS [2]")}, "failed"),
    ],
)
def test_any_disagreement_is_no_pass(change, expected):
    assert outcome(**change) == expected


@given(st.integers(0, len(CONSOLE) - 1))
def test_a_cut_console_never_passes(length):
    assert outcome(CONSOLE[:length]) == "unknown"


@given(st.text())
def test_noise_never_passes(text):
    assert outcome(text) != "passed"


@pytest.mark.parametrize("text", ["", "{", '{"total_failed": "many"}', "[" * 50 + "]" * 50, "[" * 100_000])
def test_broken_results_are_refused(text):
    with pytest.raises(Unreadable):
        parse_results(text)


@pytest.mark.parametrize(
    "params",
    [{"recipe": "--list"}, {"recipe": "a:i=0"}, {"test": "a", "duration": "3 h"}, {"recipe": "a", "iterations": 0}],
)
def test_what_would_change_the_command_is_refused(params):
    with pytest.raises(ValueError, match=r"not|must"):
        selection(params)


def test_console_captures(node_sample):
    text, expect = node_sample("agfhc/mi350x-all_lvl1-pass.txt")
    console = parse_console(text)
    assert {key: console[key] for key in expect} == expect
    assert outcome(text, results(["passed"] * 5, [row["instance"][:-4] for row in console["rows"]])) == "passed"

    text, expect = node_sample("agfhc/mi325x-fail-ansi-colours.txt")
    console = parse_console(text)
    assert all(console[key] == expect[key] for key in ("exit_name", "exit_code", "total", "passed", "failed"))
    assert {row["instance"]: row["status"] for row in console["rows"] if row["status"]} == expect["failed_instances"]

    text, expect = node_sample("agfhc/recipe-info-all_lvl5.txt")
    console = parse_console(text)
    assert (console["exit_name"], console["executed"], console["estimated_s"]) == (expect["exit_name"], 0, 7727)
    assert outcome(text) == "unknown"


def test_results_captures(node_sample):
    text, expect = node_sample("agfhc/results-one-failed-list-shape.json")
    found = parse_results(text)
    (failed,) = [test for test in found["tests"] if test["state"] == "failed"]
    assert (failed["test"], failed["subjects"], failed["status"]) == (
        expect["failed_test"],
        [expect["subject"]],
        expect["status"],
    )
    assert (found["totals"]["total_passed"], found["status_code"]) == (
        expect["total_passed"],
        expect["status_code_numeric"],
    )

    text, expect = node_sample("agfhc/results-mixed-states-map-shape.json")
    found = parse_results(text)
    for state in ("passed", "failed", "skipped", "queued"):
        assert found["iterations"][state] == [test["state"] for test in found["tests"]].count(state) == expect[state]
    assert found["tests"][4]["subjects"] == expect["test5_blames"]

    with pytest.raises(Unreadable, match="not valid JSON"):
        parse_results(node_sample("agfhc/guide-results-example.txt")[0])
    text, expect = node_sample("agfhc/version.txt")
    assert parse_version(text) == expect
