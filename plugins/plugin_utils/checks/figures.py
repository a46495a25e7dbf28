"""Judges the result that RVS, TransferBench, rocblas-bench and BabelStream have in common.

A limit `min_NAME` applies to every figure called NAME. A figure with no limit is only recorded.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...module_utils.tools.gpu_results import MAX_RUNS, FaultKind, Figure, GpuToolResult, pair_name, sentence_for
from ...module_utils.tools.outcome import Outcome
from ..model import values
from ..model.checks import (
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    WARN,
    Blames,
    Check,
    Finding,
    Reason,
    Rule,
    Status,
    Step,
)
from .remedies import PREPARE

EXPECTED = "a whole run that covers every GPU, with no failure"
UNITS = {"gbps": "GB/s", "mbps": "MB/s", "mibps": "MiB/s", "gflops": "GFLOPS", "w": "W"}
DEADLINE_FACTOR, DEADLINE_SLACK_S = 3, 900

SLOW = (
    "Check the power cap, the cooling and that nothing else used the GPUs. If they are in order, "
    "report it to the server's maker with the evidence."
)
SLOW_LINK = "Have the server's maker check the seating of both GPUs and the xGMI link between them."
FAULTS = {
    FaultKind.WRONG_DATA: (
        UNTIL_PARTS_CHANGE,
        "Data was corrupted. Report it to the server's maker with the evidence.",
    ),
    FaultKind.BELOW_TARGET: (UNTIL_SETUP_CHANGES, SLOW),
    FaultKind.REPORTED: (
        UNTIL_SETUP_CHANGES,
        "Read the tool's output in the evidence, correct the cause and run again.",
    ),
}

Limit = tuple[values.Converter, object]
"""A converter and a default."""


def run_count(value: object) -> int:
    if values.count(value) > MAX_RUNS:
        raise values.BadInput(f"expected at most {MAX_RUNS}")
    return values.count(value)


def percentage(value: object) -> float:
    if values.positive(value) > 100:
        raise values.BadInput("expected a percentage of at most 100")
    return values.positive(value)


def minimums(*names: str) -> dict[str, Limit]:
    return {f"min_{name}": (values.optional(values.positive), None) for name in names}


def pair_limits(warn_percent: float) -> dict[str, Limit]:
    """For the slowest pairs, as a share of the node's median pair."""
    optional = values.optional(percentage)
    return {"pair_fail_percent": (optional, None), "pair_warn_percent": (optional, warn_percent)}


def converters_and_defaults(limits: Mapping[str, Limit]) -> tuple[dict[str, values.Converter], dict[str, object]]:
    return {name: limit[0] for name, limit in limits.items()}, {name: limit[1] for name, limit in limits.items()}


def tool_check(
    check_id: str,
    title: str,
    kind: str,
    params: Mapping[str, object],
    expected_s: float,
    limits: Mapping[str, Limit],
    options: Mapping[str, Limit] | None = None,
) -> Check:
    """`options` are the limits that reach the tool, so that changing one calls for a new run.

    `expected_s` is for one of the option `runs`.
    """
    passed_on = {"path": (values.optional(values.text), None), **(options or {})}
    timing: dict[str, Limit] = {
        "expected_s": (values.positive, expected_s),
        "timeout_s": (values.optional(values.positive), None),
    }
    every = {**limits, **passed_on, **timing}

    def steps(rule: Rule) -> list[Step]:
        given = {name: rule[name] for name in passed_on}
        seconds = rule["expected_s"] * (given.get("runs") or 1)
        timeout_s = rule["timeout_s"] or seconds * DEADLINE_FACTOR + DEADLINE_SLACK_S
        hardware = {"gpus": rule.gpu["count"], "model": rule.gpu["model"]}
        return [Step(kind, {**params, **hardware, **given}, seconds, timeout_s)]

    converters, defaults = converters_and_defaults(every)
    return Check(check_id, "supplemental", title, judge, converters, defaults, steps=steps)


def label_and_unit(name: str) -> tuple[str, str]:
    label, _underscore, unit = name.rpartition("_")
    return label.replace("_", " "), UNITS[unit]


def _shown(name: str, value: float, relation: str = "") -> str:
    label, unit = label_and_unit(name)
    # Cut, not rounded, so that a figure just below its limit does not look equal to it.
    number = f"{int(value):,}" if value >= 1000 else f"{value:.9g}"
    return f"{label} {relation}{number} {unit}"


def _summary(figures: Mapping[str, float], relation: str = "") -> str:
    shown = [_shown(name, value, relation) for name, value in figures.items()]
    return ", ".join(shown if len(shown) <= 7 else [*shown[:2], f"and {len(shown) - 2} more figures"])


def _of_subject(subject: str, figures: Mapping[str, float], floors: Mapping[str, float]) -> Finding:
    short = {name: value for name, value in figures.items() if value < floors.get(name, 0)}
    limited = {name: floors[name] for name in short or figures if name in floors}
    expected = _summary(limited, "at least ") if limited else EXPECTED
    metrics = {name: value for name, value in figures.items() if not name.endswith("_w")}
    if short:
        level = -min(value / floors[name] for name, value in short.items())
        return Finding(
            FAIL,
            _summary(short),
            expected,
            subject,
            SLOW,
            UNTIL_SETUP_CHANGES,
            metrics,
            code=Reason.TOO_SLOW,
            level=level,
        )
    return Finding(PASS, _summary(figures), expected, subject, metrics=metrics)


def pair_status(value: float, median: float, limits: Mapping[str, object]) -> tuple[Status, float]:
    """With the percentage of the median that the pair falls short of."""
    for status, name in ((FAIL, "pair_fail_percent"), (WARN, "pair_warn_percent")):
        percent = limits.get(name)
        if isinstance(percent, (int, float)) and value * 100 < median * percent:
            return status, percent
    return PASS, 0


def _of_pairs(name: str, figures: Sequence[Figure], rule: Rule) -> Iterator[Finding]:
    median = statistics.median(figure["value"] for figure in figures)
    slowest = min(figures, key=lambda figure: figure["value"])
    observed = f"slowest {_shown(name, slowest['value'])} ({pair_name(slowest['gpu'], slowest['peer'])})"
    metrics = {f"slowest_{name}": slowest["value"]}
    yield Finding(PASS, f"{observed}, median {median:g} GB/s", "no pair far below the median", metrics=metrics)
    for figure in sorted(figures, key=lambda figure: figure["value"]):
        status, percent = pair_status(figure["value"], median, rule.limits)
        if status != PASS:
            observed = f"{_shown(name, figure['value'])}, against a median of {median:g} GB/s"
            expected, subject = f"at least {percent:g} % of the median", pair_name(figure["gpu"], figure["peer"])
            lasts = UNTIL_SETUP_CHANGES if status == FAIL else UNTIL_NEXT_READING
            yield Finding(
                status, observed, expected, subject, SLOW_LINK, lasts, code=Reason.TOO_SLOW, level=-figure["value"]
            )


def pair_tables(result: GpuToolResult) -> dict[str, list[Figure]]:
    tables: dict[str, list[Figure]] = {}
    for figure in result.get("figures", []):
        if figure["peer"]:
            tables.setdefault(figure["name"], []).append(figure)
    return tables


def _of_figures(result: GpuToolResult, rule: Rule) -> Iterator[Finding]:
    floors = {name.removeprefix("min_"): value for name, value in rule.limits.items() if name.startswith("min_")}
    floors = {name: value for name, value in floors.items() if value}
    by_subject: dict[str, dict[str, float]] = {}
    for figure in result["figures"]:
        if not figure["peer"]:
            by_subject.setdefault(figure["gpu"], {})[figure["name"]] = figure["value"]
    for subject, figures in sorted(by_subject.items()):
        yield _of_subject(subject, figures, floors)
    for name, pairs in pair_tables(result).items():
        yield from _of_pairs(name, pairs, rule)
    absent = set(floors) - {figure["name"] for figure in result["figures"]}
    for name in sorted(absent) if result["outcome"] == Outcome.PASSED else []:
        remedy = f"Use a configuration that measures it, or clear min_{name}."
        yield Finding(UNKNOWN, f"{name} was not measured", _shown(name, floors[name], "at least "), remedy=remedy)


def judge(result: GpuToolResult, rule: Rule) -> Iterator[Finding]:
    faults = result.get("faults", [])
    for fault in faults:
        lasts, remedy = FAULTS[fault["kind"]]
        code = Reason.TOO_SLOW if fault["kind"] == FaultKind.BELOW_TARGET else Reason.TEST_FAILED
        yield Finding(FAIL, fault["text"], EXPECTED, fault["subject"], remedy, lasts, code=code, blames=Blames.ANY_GPU)
    # Doubts stay on show beside a fault, so that waiving the fault does not excuse them.
    stated = {sentence_for(fault) for fault in faults}
    if doubts := [problem for problem in result["problems"] if problem not in stated]:
        remedy = (
            f"Read the tool's output in the evidence. {PREPARE} if the tool is missing, or name its folder in "
            "acceptance_tool_folders. Then run again."
        )
        yield Finding(UNKNOWN, "; ".join(doubts[:4]), EXPECTED, remedy=remedy)
    if "figures" not in result:
        return
    for finding in _of_figures(result, rule):
        if result["outcome"] == Outcome.PASSED:
            yield finding
        elif finding.status != PASS:
            yield replace(finding, metrics={})
