"""Burn-in with AGFHC: one check for each recipe or timed test that the profile names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...module_utils.tools.agfhc import duration_seconds
from .. import values
from .model import FAIL, PASS, UNKNOWN, UNTIL_PARTS_CHANGE, WARN, Check, Facts, Finding, Rule, Step

EXPECTED = "every test executed and passed"
DEADLINE_FACTOR, DEADLINE_SLACK_S = 1.5, 1800


def _duration(value: Any) -> str:
    try:
        duration_seconds(values.text(value).lower())
    except ValueError as problem:
        raise values.BadInput(str(problem)) from None
    return values.text(value).lower()


def _listed_seconds(params: Facts, rule: Rule) -> float:
    once = duration_seconds(params["duration"]) if params.get("duration") else rule["listed_s"]
    return float(once * params["iterations"])


def steps(rule: Rule) -> list[Step]:
    if not rule["duration"] and not rule["listed_s"]:
        raise values.BadInput("give `listed_s` for a recipe, or `duration` for a timed test")
    chosen = {"test": rule.name, "duration": rule["duration"]} if rule["duration"] else {"recipe": rule.name}
    params = {**chosen, "iterations": rule["iterations"]}
    expected_s = _listed_seconds(params, rule)
    timeout_s = rule["timeout_s"] or expected_s * DEADLINE_FACTOR + DEADLINE_SLACK_S
    labels = [f"run {run}" if run > 1 else "" for run in range(1, rule["runs"] + 1)]
    return [Step("agfhc", params, expected_s, timeout_s, rule["rest_s"], label) for label in labels]


def judge(result: Facts, rule: Rule) -> Iterator[Finding]:
    problems = "; ".join(result["problems"][:6])
    if result["outcome"] == "unknown":
        yield Finding(UNKNOWN, problems, EXPECTED, remedy="Read AGFHC's output in the evidence, then run again.")
        return
    console = result["console"]
    if result["outcome"] == "failed":
        failed = [test for test in result["tests"] or [] if test["state"] == "failed"]
        blamed = sorted({subject for test in failed for subject in test["subjects"]})
        tested = failed or console["failed"] or any(row["result"] == "FAIL" for row in console["rows"])
        tested = tested or (result["totals"] or {}).get("total_failed")
        if tested and blamed != ["PROGRAM"]:
            remedy = "Send AGFHC's log folder to the server's maker. GPU-NN is AGFHC's own numbering."
            yield Finding(FAIL, problems, EXPECTED, ":".join(blamed), remedy, UNTIL_PARTS_CHANGE)
        else:
            yield Finding(FAIL, problems, EXPECTED, remedy="AGFHC itself failed. Check its installation and run again.")
        return
    listed = _listed_seconds(result["params"], rule)
    elapsed = console["elapsed_s"] or sum(row["elapsed_s"] for row in console["rows"])
    if elapsed < listed * rule["min_time_percent"] / 100:
        remedy = "Compare `agfhc --recipe-info` with the profile: the recipe may have been edited."
        yield Finding(UNKNOWN, f"passed after only {elapsed} s", f"about {listed:.0f} s of testing", remedy=remedy)
    if console["gpus"] != rule.gpu["count"]:
        observed = f"AGFHC tested {console['gpus'] or 'an unknown number of'} GPUs"
        yield Finding(
            UNKNOWN, observed, f"{rule.gpu['count']} GPUs", remedy="Find why AGFHC misses a GPU, then run again."
        )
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
        },
        {
            "listed_s": 0,
            "duration": None,
            "iterations": 1,
            "runs": 1,
            "rest_s": 0,
            "timeout_s": None,
            "min_time_percent": 70,
        },
        steps=steps,
    ),
]
