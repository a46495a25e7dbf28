"""The finance benchmark: one check for each workload, on every GPU."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ....module_utils.tools.finance.build import digest_of
from ....module_utils.tools.finance.correctness import agreed_digest
from ....module_utils.tools.finance.method import LAUNCHES
from ....module_utils.tools.finance.request import BACKENDS, DEFAULTS, gpus_at_once, longest_s, make_params
from ....module_utils.tools.finance.step import with_serial
from ....module_utils.tools.finance.workloads import WORKLOADS, size_label
from ....module_utils.tools.outcome import Outcome, ProblemCode
from ...model import values
from ...model.checks import (
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    Check,
    Comparison,
    Finding,
    Rule,
    Step,
)
from ..evidence import gpus_of
from ..step_evidence import codes_of
from .sources import read_sources, source_digest
from .speed import SPEED_OF_NODES, FinanceEvidence, judge_speed, milliseconds, setup_of, times_of

RIGHT_ANSWERS = "right answers, identical to the bit in every call"
RUN_AGAIN = "Read the program's output in the evidence, correct the cause, then run again."
FIX_SOFTWARE = "A cause that all GPUs share is likely. Check the ROCm installation, or try another release."
REPLACE_GPU = "This GPU corrupts results. Give the server's maker its record from the run's finance folder."
# A guess for the progress display: allocation and checking on top of the timed calls.
LAUNCH_OVERHEAD_S = 5


def steps(rule: Rule) -> list[Step]:
    workload = values.known_name(rule.name, WORKLOADS, "workload")
    if not 1 <= rule["warn_above"] <= rule["fail_above"] < 5:
        raise values.BadInput("warn_above and fail_above are ratios such as 1.05 and 1.10, in that order")
    if bool(rule["baseline_ms"]) != bool(rule["baseline_setup"]):
        raise values.BadInput("give baseline_ms and baseline_setup together; report.html shows both")
    target = rule["target"] or (rule.gpu.get("target") if rule["backend"] == "hip" else None)
    try:
        params = make_params(workload, {**rule.limits, "target": target}, source_digest())
    except ValueError as problem:
        raise values.BadInput(str(problem)) from None
    params["device_id"] = rule.gpu["device_id"]
    gpu_count = len(params["gpus"]) or rule.gpu["count"]
    turns = gpu_count / gpus_at_once(params, gpu_count)
    expected_s = turns * len(params["sizes"]) * LAUNCHES * (params["min_seconds"] + LAUNCH_OVERHEAD_S)
    timeout_s = rule["timeout_s"] or longest_s(params, gpu_count)
    return [Step("finance", dict(params), expected_s, timeout_s, files=read_sources())]


def _answers(result: FinanceEvidence) -> Iterator[Finding]:
    gpus = result["gpus"]
    if result["software_fault"]:
        yield Finding(UNKNOWN, "; ".join(result["problems"]), RIGHT_ANSWERS, remedy=FIX_SOFTWARE)
        return
    all_wrong = len(gpus) > 1 and all(gpu["faults"] for gpu in gpus.values())
    remedy, lasts = (FIX_SOFTWARE, UNTIL_SETUP_CHANGES) if all_wrong else (REPLACE_GPU, UNTIL_PARTS_CHANGE)
    if result["backend"] != "hip":
        remedy, lasts = "This backend does not test AMD GPUs. Check the host and its compiler.", UNTIL_NEXT_READING
    for address, gpu in gpus.items():
        observed = with_serial("; ".join((gpu["faults"] or gpu["doubts"])[:3]), gpu)
        if gpu["faults"]:
            yield Finding(FAIL, observed, RIGHT_ANSWERS, address, remedy, lasts)
        elif gpu["doubts"]:
            yield Finding(UNKNOWN, observed, "a whole, converged measurement", address, RUN_AGAIN)


def _coverage(result: FinanceEvidence, rule: Rule) -> Iterator[Finding]:
    if result["backend"] != "hip":
        observed = f"ran on the {result['backend']} backend, which is not acceptance evidence"
        yield Finding(UNKNOWN, observed, "the hip backend", remedy="Remove the override of `backend`, then run again.")
        return
    fitted, expected = set(gpus_of(result["inventory"], rule)), f"a result for each of {rule.gpu['count']} GPUs"
    for address in sorted(fitted - set(result["gpus"])):
        yield Finding(UNKNOWN, "this GPU was not tested", expected, address, "Leave `gpus` empty, then run again.")
    if len(fitted) < rule.gpu["count"]:
        yield Finding(UNKNOWN, f"the node had {len(fitted)} GPUs", expected, remedy="See gpu.count.")


def judge(result: FinanceEvidence, rule: Rule) -> Iterator[Finding]:
    if "gpus" not in result:
        problems = "; ".join(result["problems"])
        no_hipcc = ProblemCode.BUILD_FAILED in codes_of(result) and rule["backend"] == "hip"
        remedy = "Install ROCm's hipcc and the g++ whose headers it uses." if no_hipcc else RUN_AGAIN
        yield Finding(UNKNOWN, problems, RIGHT_ANSWERS, remedy=remedy)
        return
    yield from _answers(result)
    for finding in judge_speed(result, rule):
        yield finding if result["backend"] == "hip" else replace(finding, lasts=UNTIL_NEXT_READING)
    yield from _coverage(result, rule)
    times = times_of(result)
    if result["outcome"] == Outcome.PASSED and len(times) == len(result["gpus"]):
        workload, size, median_s = (
            WORKLOADS[result["workload"]],
            result["judged_size"],
            statistics.median(times.values()),
        )
        observed = (
            f"{len(times)} GPUs gave right answers; {size_label(size)} {workload.unit} take {milliseconds(median_s)}, "
            f"at worst {milliseconds(max(times.values()))} ({setup_of(result)})"
        )
        yield Finding(PASS, observed, RIGHT_ANSWERS, metrics={"median_time_ms": median_s * 1e3})


def _outputs(result: FinanceEvidence) -> Iterator[tuple[str, str]]:
    gpus = result.get("gpus", {}).values() if result.get("backend") == "hip" else ()
    if sound := next((gpu for gpu in gpus if not gpu["faults"] and not gpu["doubts"]), None):
        work = [result["build"]["key"], result["params"]["run_key"], result["params"]["sizes"]]
        yield digest_of(work), digest_of(sound["output_digests"])


def _agreed_outputs(digests: list[str]) -> str | None:
    """Empty without a majority."""
    return (agreed_digest(digests) or "") if len(digests) > 1 else None


def _other_outputs(result: FinanceEvidence, agreed: Mapping[str, str], _rule: Rule) -> Iterator[Finding]:
    """GPUs that agree within a node could still share a fault of their host."""
    for work, digest in _outputs(result):
        if agreed.get(work, digest) != digest:
            status, lasts = (FAIL, UNTIL_SETUP_CHANGES) if agreed[work] else (UNKNOWN, UNTIL_NEXT_READING)
            observed = "its outputs differ from those of other nodes with the same build"
            remedy = "Compare the ROCm packages of the nodes, and test the host's memory."
            yield Finding(status, observed, "outputs identical to the bit", "", remedy, lasts)


CHECKS = [
    Check(
        "finance.*",
        "supplemental",
        "Every GPU prices a finance workload correctly, repeatably and as fast as its peers",
        judge,
        {
            "sizes": values.list_of(values.text, commas=True),
            "backend": values.one_of(*BACKENDS, what="backend"),
            "target": values.optional(values.text),
            "gpus": values.list_of(values.quoted, commas=True),
            "run_key": values.count,
            "cpu_width": values.count,
            "min_calls": values.count,
            "min_seconds": values.number,
            "max_calls": values.count,
            "max_seconds": values.positive,
            "formula_tolerance": values.number,
            "same_numbers_tolerance": values.number,
            "standard_errors_tolerance": values.positive,
            "rerun_above": values.positive,
            "warn_above": values.positive,
            "fail_above": values.positive,
            "baseline_ms": values.optional(values.positive),
            "baseline_setup": values.optional(lambda value: values.text(value).lower()),
            "timeout_s": values.optional(values.positive),
        },
        {
            **DEFAULTS,
            "warn_above": 1.05,
            "fail_above": 1.10,
            "baseline_ms": None,
            "baseline_setup": None,
            "timeout_s": None,
        },
        steps=steps,
        comparisons=(Comparison(_outputs, _agreed_outputs, _other_outputs, timeless=True), SPEED_OF_NODES),
    ),
]
