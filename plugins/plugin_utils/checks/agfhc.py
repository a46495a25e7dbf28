"""Burn-in with AGFHC: one check for each recipe or timed test that the profile names."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...module_utils.tools.agfhc.assessment import name_of_test, skip_problem
from ...module_utils.tools.agfhc.output import TestRecord, reports_failed_test
from ...module_utils.tools.agfhc.step import ITERATIONS, AgfhcParams, AgfhcResult, duration_seconds
from ...module_utils.tools.outcome import Outcome, ProblemCode, result_with
from ..model import values
from ..model.checks import (
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_PARTS_CHANGE,
    WARN,
    Blames,
    Check,
    Finding,
    Mender,
    Reason,
    Rule,
    Step,
)
from ..model.clues import Clue
from .evidence import not_verified
from .step_evidence import StepEvidence, codes_of, problems_of

EXPECTED = "every test executed and passed"
NO_SLOT = (
    " GPU-NN is AGFHC's own number: it is neither an OAM slot nor a PCI address, so pull no module by it. To find the "
    "module, exchange two and run again with acceptance_force=true: if the number changes, it is one of those two."
)
DEADLINE_FACTOR, DEADLINE_SLACK_S = 1.5, 1800
FAILED_TESTS = (
    Clue(("agfhc -",), line=r"FAIL\S*: +[a-z]"),
    Clue(("results.json",), line='"state": "failed"'),
)


class AgfhcEvidence(AgfhcResult, StepEvidence):
    params: AgfhcParams


def _duration(value: object) -> str:
    try:
        duration_seconds(values.text(value).lower())
    except ValueError as problem:
        raise values.BadInput(str(problem)) from None
    return values.text(value).lower()


def _listed_seconds(params: AgfhcParams, rule: Rule) -> float:
    once = duration_seconds(duration) if (duration := params.get("duration")) else rule["listed_s"]
    return float(once * params["iterations"])


def steps(rule: Rule) -> list[Step]:
    if not rule["duration"] and not rule["listed_s"]:
        raise values.BadInput("give `listed_s` for a recipe, or `duration` for a timed test")
    params: AgfhcParams = (
        {"test": rule.name, "duration": rule["duration"]} if rule["duration"] else {"recipe": rule.name}
    )
    params["iterations"] = rule["iterations"]
    expected_s = _listed_seconds(params, rule)
    timeout_s = rule["timeout_s"] or expected_s * DEADLINE_FACTOR + DEADLINE_SLACK_S
    labels = [f"run {run}" if run > 1 else "" for run in range(1, rule["runs"] + 1)]
    return [Step("agfhc", dict(params), expected_s, timeout_s, rule["rest_s"], label) for label in labels]


def without_allowed_skips(result: AgfhcEvidence, rule: Rule) -> AgfhcEvidence:
    allowed = {name.lower() for name in rule.limits.get("allow_skipped", ())}  # A stored rule may lack the limit.
    excused = {skip_problem(test) for test in result.get("skipped_tests") or () if test.lower() in allowed}
    if result["outcome"] != Outcome.UNKNOWN or not excused:
        return result
    problems = [problem for problem in problems_of(result) if problem not in excused]
    return {**result, **result_with(Outcome.UNKNOWN if problems else Outcome.PASSED, problems)}


def _failed_tests(result: AgfhcEvidence) -> list[TestRecord]:
    return [test for test in result["tests"] or [] if test["state"] == "failed"]


def _is_of_hardware(result: AgfhcEvidence) -> bool:
    """A failed test is the hardware's fault, wherever AGFHC reported it, unless AGFHC blames each one on itself."""
    console, failed, codes = result["console"], _failed_tests(result), codes_of(result)
    if not failed:
        return ProblemCode.TOOL_ERROR not in codes or reports_failed_test(console["exit_name"])
    shown = {name_of_test(row["instance"]) for row in console["rows"] if row["result"] == "FAIL"}
    counted = max(console["failed"] or 0, (result["totals"] or {}).get("total_failed", 0))
    if shown - {test["test"] for test in failed} or counted > len(failed) or ProblemCode.UNNAMED_FAILURES in codes:
        return True
    return any(test["subjects"] != ["PROGRAM"] for test in failed)


def _failure(result: AgfhcEvidence, problems: str) -> Finding:
    if not _is_of_hardware(result):
        remedy = "AGFHC itself failed. Check its installation and run again."
        return Finding(FAIL, problems, EXPECTED, remedy=remedy, mended_by=Mender.SITE)
    subjects = sorted({subject for test in _failed_tests(result) for subject in test["subjects"]})
    remedy = "Send AGFHC's log folder to the server's maker."
    remedy += NO_SLOT if any(subject.startswith("GPU") for subject in subjects) else ""
    elsewhere = [subject for subject in subjects if not subject.startswith("GPU") and subject != "PROGRAM"]
    blames = Blames.ITS_SUBJECT if elsewhere else Blames.ANY_GPU
    found = Finding(FAIL, problems, EXPECTED, ":".join(subjects), remedy, UNTIL_PARTS_CHANGE, code=Reason.TEST_FAILED)
    return replace(found, blames=blames, clues=FAILED_TESTS)


def _coverage(result: AgfhcEvidence, rule: Rule) -> Iterator[Finding]:
    counts, expected = (
        [*filter(None, [result["console"]["gpus"], result.get("gpu_count")])],
        f"{rule.gpu['count']} GPUs",
    )
    if not counts:
        yield not_verified("AGFHC did not say how many GPUs it tested", "Look in its log folder.")
    elif wrong := [count for count in counts if count != rule.gpu["count"]]:
        remedy = "Find why AGFHC misses a GPU, then run again."
        yield Finding(UNKNOWN, f"AGFHC tested {wrong[0]} GPUs", expected, remedy=remedy)
    if skipped := ", ".join(result.get("skipped_tests") or ()):
        yield not_verified(f"AGFHC skipped {skipped}", "The limit allow_skipped permits this.")
    for warning in result.get("disagreements") or ():
        remedy = "AGFHC's exit status and totals say that all passed. Please send the maintainers a capture."
        yield Finding(WARN, warning, "a row and a record for each test", remedy=remedy)


def judge(result: AgfhcEvidence, rule: Rule) -> Iterator[Finding]:
    problems = "; ".join(result["problems"][:6])
    # Format 1 took a failure at the end of results.json for a doubt, so the outcome alone does not show it.
    if result["outcome"] == Outcome.FAILED or ProblemCode.FAILURE in codes_of(result):
        yield _failure(result, problems)
    elif result["outcome"] == Outcome.UNKNOWN:
        remedy = "Read AGFHC's output in the evidence, then run again."
        allow = " If AMD confirms that a skipped test does not apply, name it in the limit allow_skipped."
        yield Finding(UNKNOWN, problems, EXPECTED, remedy=remedy + allow * bool(result.get("skipped_tests")))
    else:
        yield from _of_passed_run(result, rule)


def _of_passed_run(result: AgfhcEvidence, rule: Rule) -> Iterator[Finding]:
    console, listed = result["console"], _listed_seconds(result["params"], rule)
    # AGFHC's own clock leaves out its start and end. Where it printed none, ours will do.
    elapsed = console["elapsed_s"] or sum(row["elapsed_s"] for row in console["rows"]) or int(result.get("seconds", 0))
    if elapsed < listed * rule["min_time_percent"] / 100:
        remedy = "Compare `agfhc --recipe-info` with the profile: the recipe may have been edited."
        yield Finding(UNKNOWN, f"passed after only {elapsed} s", f"about {listed:.0f} s of testing", remedy=remedy)
    yield from _coverage(result, rule)
    if console["product"] and console["product"].upper() != rule.gpu["model"].upper():
        remedy = "Check with `agfhc -v` that the package suits this GPU."
        yield Finding(WARN, f"AGFHC ran as for {console['product']}", rule.gpu["model"], remedy=remedy)
    off = [name for name, on in console["checks"].items() if not on]
    note = f"; AGFHC's own {' and '.join(off)} checks were off" if off else ""
    yield Finding(PASS, f"{console['executed']} tests passed in {elapsed // 60} min{note}", EXPECTED)


CHECKS = [
    Check(
        "agfhc.*",
        "burn_in",
        "An AGFHC recipe or timed test ran in full and passed",
        judge,
        {
            "listed_s": values.number,
            "duration": values.optional(_duration),
            "iterations": values.count,
            "runs": values.count,
            "rest_s": values.number,
            "timeout_s": values.optional(values.positive),
            "min_time_percent": values.number,
            "allow_skipped": values.list_of(values.text, commas=True),
        },
        {
            "listed_s": 0,
            "duration": None,
            "iterations": ITERATIONS,
            "runs": 1,
            "rest_s": 0,
            "timeout_s": None,
            "min_time_percent": 70,
            "allow_skipped": [],
        },
        steps=steps,
        excuse=without_allowed_skips,
    ),
]
