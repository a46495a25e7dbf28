"""Decides whether a GPU's answers were right: against the reference, against itself and against its peers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from .records import (
    ChangedLine,
    CheckLine,
    FinanceParams,
    GpuRecord,
    JudgedCheck,
    LaunchLine,
)
from .workloads import Workload, size_label

GENERATOR_CHECKS = ("philox_vector", "first_option_inputs")


def with_verdict(check: CheckLine, params: FinanceParams) -> JudgedCheck:
    tolerance = {
        "exact": 0,
        "formula": params["formula_tolerance"],
        "same_numbers": params["same_numbers_tolerance"],
        "standard_errors": params["standard_errors_tolerance"],
    }[check["rule"]]
    passed = check["worst_error"] is not None and check["worst_error"] <= tolerance
    return {**check, "tolerance": tolerance, "passed": passed}


def _value(number: float | None) -> str:
    return "not finite" if number is None else repr(number)


def describe_failed(check: CheckLine) -> str:
    place = f"at size {size_label(check['size'])}" if check["size"] else "among the known answers"
    if check["name"] == "outputs_not_finite":
        return f"{check['observed']} outputs {place} are not finite, the first at index {check['index']}"
    values = f"{_value(check['observed'])}, not {_value(check['expected'])}"
    return f"wrong answer {place}: value {check['index']} of {check['name']} is {values}"


def missing_checks(workload: Workload, sizes: Sequence[int], checks: Sequence[CheckLine]) -> list[str]:
    made = {(check["name"], check["size"]) for check in checks}
    due = [(name, 0) for name in (*GENERATOR_CHECKS, *workload.known_answers)]
    due += [(name, size) for size in sizes for name in workload.size_checks]
    return [f"{name} at size {size_label(size)}" if size else name for name, size in due if (name, size) not in made]


def unrepeatable(changes: Sequence[ChangedLine], launches: Sequence[LaunchLine], validated_digest: str) -> str:
    """How a launch's outputs differed from each other or from the validated ones. Empty if they did not."""
    for change in changes:
        values = f"{_value(change['observed'])}, but was {_value(change['expected'])} in the first"
        return f"output {change['index']} of warm call {change['call']} is {values}"
    if any({launch["first_digest"], launch["last_digest"]} != {validated_digest} for launch in launches):
        return "the outputs differ from those that were validated"
    return ""


def agreed_digest(digests: Collection[str]) -> str | None:
    """The digest of a strict majority."""
    for digest, holders in Counter(digests).most_common(1):
        if 2 * holders > len(digests):
            return digest
    return None


def compare_outputs(gpus: Mapping[str, GpuRecord], sizes: Sequence[int]) -> None:
    """Adds to each GPU's `faults` or `doubts`. This covers the outputs that the reference does not recompute."""
    for size in sizes:
        sound = {address: gpu["output_digests"] for address, gpu in gpus.items() if not gpu["faults"]}
        digests = {address: outputs[str(size)] for address, outputs in sound.items() if str(size) in outputs}
        agreed = agreed_digest(digests.values())
        for address, digest in digests.items():
            differ = f"its outputs at size {size_label(size)} differ from those of"
            if agreed is None:
                gpus[address]["doubts"].append(f"{differ} other GPUs, and no majority shows which are right")
            elif digest != agreed:
                gpus[address]["faults"].append(f"{differ} {list(digests.values()).count(agreed)} GPUs that agree")


def same_wrong_answer(gpus: Mapping[str, GpuRecord]) -> bool:
    """Broken GPUs do not agree to the last bit, so this points at the compiler, the runtime or the program."""
    failed = [[check for check in gpu["checks"] if not check["passed"]] for gpu in gpus.values()]
    return len(failed) > 1 and bool(failed[0]) and all(checks == failed[0] for checks in failed)
