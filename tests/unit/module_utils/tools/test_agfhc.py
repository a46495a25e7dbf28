import json
import re

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed, Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.host import parse_agfhc_version
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.agfhc.assessment import assess
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.agfhc.output import parse_console, parse_results
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.agfhc.step import run_agfhc, selection
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.agfhc import without_allowed_skips
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import worst
from hypothesis import given
from hypothesis import strategies as st

from tests.support import findings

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
        ({"found": results(())}, "unknown"),
        ({"found": results(total_passed=1, total_selected_tests=2)}, "unknown"),
        ({"found": results((), total_failed=0, total_passed=0)}, "unknown"),
        ({"found": results(total_skipped=1)}, "unknown"),
        ({"found": results(status_code_numeric=2)}, "unknown"),
        ({"found": results(s={"total_iterations": 2, "passed": 1, "queued": 1})}, "unknown"),
        ({"console": CONSOLE.replace("2 Total", "3 Total")}, "unknown"),
        ({"console": CONSOLE.replace("All Tests Passed", "1 Passed, 0 Failed")}, "unknown"),
        ({"console": CONSOLE.replace("PASS: alpha", "SKIP: alpha")}, "unknown"),
        ({"console": CONSOLE.replace("AGFHC_SUCCESS [0]", "PROG_BAD_ARGS [2]")}, "failed"),
    ],
)
def test_a_doubt_is_no_pass(change, expected):
    assert outcome(**change) == expected


def judged(console=CONSOLE, found=None, exit_code=0, seconds=0, **limits):
    """The findings for a step that was to take two minutes."""
    found, parsed = found or results(), parse_console(console)
    result = assess(Completed(["agfhc"], exit_code, console), parsed, found)
    result.update(console=parsed, params={"iterations": 1}, seconds=seconds)
    result.update({key: found[key] for key in ("tests", "totals", "gpu_count")})
    return findings("agfhc.all_lvl5", result, listed_s=120, **limits)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"console": re.sub(r" \[00.*?\]", "", CONSOLE)}, "pass"),
        ({"console": CONSOLE.replace("/00:01:00", "/1m")}, "pass"),
        ({"console": CONSOLE.replace("beta", "alpha"), "found": results(names=("alpha", "alpha"))}, "pass"),
        ({"console": CONSOLE.replace("-1-1", "")}, "pass"),
        ({"console": CONSOLE.replace("2 Total", "1 Total")}, "pass"),
        ({"console": CONSOLE.replace("All Tests Passed", "2 passed, 0 tests failed")}, "pass"),
        ({"found": results(total_selected_tests=1, total_passed=2)}, "pass"),
        ({"found": results(total_selected_tests=1, total_passed=1)}, "warn"),
        ({"found": results(("passed",))}, "warn"),
        ({"console": "Tests: 5 Total, 2 Executed, 0 Skipped\n" + CONSOLE}, "warn"),
        ({"console": "Tests: 2 Total, 2 Executed, 0 Skipped | 1 Passed, 0 Failed\n" + CONSOLE}, "warn"),
        ({"console": "Tests: 5 Total, 5 Executed, 0 Skipped\n" + CONSOLE}, "pass"),
        ({"found": results(names=("Alpha", "Beta"))}, "warn"),
        ({"found": results((), total_failed=0)}, "warn"),
        ({"console": CONSOLE.replace("PASS", "ok")}, "warn"),
        ({"console": CONSOLE.replace("Product", "")}, "warn"),
        ({"console": CONSOLE.replace("Product", ""), "found": results(device_ids=list("01234567"))}, "pass"),
        ({"found": results(device_ids=["GPU-00"])}, "unknown"),
        ({"console": CONSOLE.replace("00:01:56", "00:00:30")}, "unknown"),
        ({"console": CONSOLE.replace("00:0", ""), "seconds": 110}, "pass"),
        ({"console": CONSOLE.replace("00:0", ""), "seconds": 10}, "unknown"),
    ],
)
def test_a_pass_hangs_on_no_detail_that_captures_do_not_show(change, expected):
    assert worst(finding.status for finding in judged(**change)) == expected


TWICE = '{"r": {"a-1-1": {"test": "a", "state": "%s"}, "a-1-1": {"test": "a", "state": "%s"}}}'


@pytest.mark.parametrize(
    "change",
    [
        {"found": results(("passed", "failed"))},
        {"found": results(total_failed=1)},
        {"found": results(overall_result="FAIL")},
        {"found": results(a={"overall_result": "DONE"}, b={"overall_result": "Failed"})},
        {"found": results(status_code_text="PROG_FAIL_IN_TEST_EXECUTION")},
        {"found": results(status_code_numeric=13, later={"status_code_numeric": 0})},
        {"found": results(failed_instances=["beta-1-1"])},
        {"found": results(test_summary={"beta": {"total_iterations": 2, "passed": 1, "failed": 1}})},
        {"found": results(test_summary={"beta": {"failed": 1}})},
        {"found": results(r={"test": "beta", "state": "passed", "primary_status_name": "TEST_HBM_STRESS_FAIL"})},
        {"found": parse_results(TWICE % ("failed", "passed"))},
        {"found": parse_results(TWICE % ("passed", "failed"))},
        {"found": parse_results('{"total_failed": 1}', '{"total_failed": 0}')},
        {"console": CONSOLE.replace("PASS: alpha", "FAIL: alpha")},
        {"console": "FAIL: alpha-1-2\n" + CONSOLE},
        {"console": "FAIL: alpha\n" + CONSOLE},
        {"console": "ABORT: alpha-1-2\n" + CONSOLE},
        {"console": "Tests: 2 Total, 2 Executed, 0 Skipped | 1 Passed, 1 Failed\n" + CONSOLE},
        {"console": CONSOLE.replace("All Tests Passed", "All Tests Failed")},
        {"console": "Program exiting with return code PROG_FAIL_IN_TEST_EXECUTION [13]\n" + CONSOLE},
        {"exit_code": 13},
    ],
)
def test_a_failure_in_any_one_place_is_a_hardware_fault(change):
    assert [(finding.status, finding.lasts) for finding in judged(**change)] == [("fail", "parts")]


def test_agfhc_s_own_failure_is_not_blamed_on_the_hardware():
    own = {"test": "beta", "state": "failed", "primary_action_subject": "PROGRAM"}
    changes = [
        {"console": CONSOLE.replace("AGFHC_SUCCESS [0]", "PROG_BAD_ARGS [2]")},
        {"found": results((), r=own, total_failed=1)},
        {"found": results((), r=own, total_failed=2)},
        {"found": results(("failed",), r=own)},
        {"found": results((), r=own), "console": CONSOLE.replace("PASS: alpha", "FAIL: alpha")},
    ]
    assert [judged(**change)[0].lasts for change in changes] == ["", "", "parts", "parts", "parts"]


@pytest.mark.parametrize(
    ("stored", "problem"),
    [("failed", "AGFHC counted 1 failed tests"), ("unknown", "results.json ends in PROG_FAIL_IN_TEST_EXECUTION")],
)
def test_a_failure_that_format_1_stored_stands_too(stored, problem):
    result = {"outcome": stored, "problems": [problem], "console": parse_console(CONSOLE), "tests": [], "totals": {}}
    assert [(finding.status, finding.lasts) for finding in findings("agfhc.all_lvl5", result)] == [("fail", "parts")]


def test_a_named_skip_can_be_allowed_with_no_new_run(make_site):
    site = make_site(1, {"node01": ["agfhc_test_skipped"]})
    assert "sprites is skipped" in site.accept().entry("node01", "agfhc.all_lvl5")["observed"]

    def allowing(name):
        return site.report(profile="mi355x", overrides={"agfhc.*": {"allow_skipped": name}})

    assert allowing("mall").status("node01", "agfhc.all_lvl5") == "unknown"
    allowed = allowing("sprites")
    assert allowed.verdicts() == {"node01": "accepted"}
    assert any("skipped sprites" in gap["text"] for gap in allowed.document["not_verified"])


def test_allowing_one_skip_excuses_nothing_else():
    rule = load_profile("mi355x", {"agfhc.all_lvl5": {"allow_skipped": ["beta"]}}).rules["agfhc.all_lvl5"]
    console = parse_console(CONSOLE)

    def excused(exit_code=0, **more):
        result = assess(Completed(["agfhc"], exit_code), console, results(("passed", "skipped"), **more))
        return without_allowed_skips(result, rule)["outcome"]

    assert [excused(), excused(total_skipped=2), excused(exit_code=1)] == ["passed", "unknown", "unknown"]


@pytest.mark.parametrize("iterations", [1, 2])
def test_a_short_timed_test(node, iterations):
    (node / "step").mkdir()
    params = {"test": "hbm", "duration": "1m", "iterations": iterations}
    result = run_agfhc(StepContext(Machine(node.root), "/step", 120), params)
    assert (result["outcome"], result["disagreements"], len(result["tests"])) == ("passed", [], iterations)
    assert result["console"]["elapsed_s"] >= 60 * iterations


@pytest.mark.parametrize("text", ["N/A", "ERROR: no file 2", "package: mi355x"])
def test_what_is_no_version_is_none(text):
    assert parse_agfhc_version(f"agfhc version:\n{text}")["version"] is None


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
    assert parse_agfhc_version(text) == expect
