"""What the loads on the host share: the shape of their result, and the memory errors counted while they ran."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from ...base.hardware_facts import MemoryErrors
from ...base.machine import Machine, Unreadable
from ...collect.edac import memory_errors
from ..context import StepContext
from ..gpu_results import Fault, FaultKind, sentence_for
from ..outcome import Outcome, Problem, ProblemCode, ToolResult, begin, coded_problems, outcome_of, result_with
from ..spec import Params

WHOLE_SHARE, START_S = 0.9, 1
"""All three programs end cleanly when they are interrupted, so each must account for this share of its time."""


class HostResult(ToolResult, total=False):
    faults: list[Fault]
    figures: dict[str, float]
    memory_errors: list[MemoryErrors] | None
    """Those that were counted during the load. None where no EDAC driver is loaded."""


Result = TypeVar("Result", bound=HostResult)


def _counts(machine: Machine) -> dict[str, Counter[str]] | None:
    if (listed := memory_errors(machine)) is None:
        return None
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for errors in listed:
        counts[errors["label"]].update(corrected=errors["corrected"], uncorrected=errors["uncorrected"])
    return counts


def _run_and_count(load: Callable[[StepContext, Params], Result], context: StepContext, params: Params) -> Result:
    before, result = _counts(context.machine), load(context, params)
    try:
        if (after := _counts(context.machine)) is None and before is not None:
            raise Unreadable("the EDAC driver was unloaded")
    except Unreadable as problem:
        doubt = Problem(ProblemCode.OTHER, f"the memory errors could not be counted after the test: {problem}")
        outcome = Outcome.FAILED if result["outcome"] == Outcome.FAILED else Outcome.UNKNOWN
        return cast(Result, {**result, **result_with(outcome, [*coded_problems(result), doubt])})
    errors: list[MemoryErrors] = []
    for label, counts in (after or {}).items():
        earlier = (before or {}).get(label, Counter())
        new = counts if earlier - counts else counts - earlier  # Counters that fell were reset.
        errors += [{"label": label, "corrected": new["corrected"], "uncorrected": new["uncorrected"]}] if new else []
    result["memory_errors"] = None if after is None else errors
    return result


def counting_memory_errors(load: Callable[[StepContext, Params], Result]) -> Callable[[StepContext, Params], Result]:
    """ECC hides from a program the errors that it corrects, and rasdaemon keeps some out of the kernel log."""
    return functools.partial(_run_and_count, load)


def ended_early(ran_s: float, asked_s: float) -> bool:
    return ran_s < WHOLE_SHARE * asked_s - START_S


def wrong_data(lines: Sequence[str]) -> list[Fault]:
    """One fault for all the lines that report it."""
    more = f" (and {len(lines) - 1} more such lines)" if lines[1:] else ""
    return [{"kind": FaultKind.WRONG_DATA, "text": line[:300] + more, "subject": ""} for line in lines[:1]]


def host_result(faults: list[Fault], doubts: Sequence[Problem] = ()) -> HostResult:
    return {**begin(HostResult, outcome_of([sentence_for(fault) for fault in faults], doubts)), "faults": faults}
