"""What every tool's result begins with: its outcome, and each problem as a sentence and a code."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypedDict, TypeVar, cast

from ..base.machine import Completed, Unreadable
from ..base.words import Word


class Outcome(Word):
    """By the tool's own account. Limits are applied on the controller."""

    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"


class ProblemCode(Word):
    FAILURE = "failure"  # The tool reported a failed test.
    UNNAMED_FAILURES = "unnamed_failures"  # It counted more failed tests than it named.
    TOOL_ERROR = "tool_error"  # It ended with an error of its own.
    SKIPPED = "skipped"  # It skipped a test, and said which.
    OUTPUT = "output"  # Its exit status and output, as far as they were understood, do not show a pass.
    CUT_SHORT = "cut_short"  # A time limit, a size limit, a cancellation or the runner's death.
    REBOOTED = "rebooted"
    BUILD_FAILED = "build_failed"
    OTHER = "other"


class Problem(NamedTuple):
    code: ProblemCode
    text: str


class StepError(Unreadable):
    """Ends a step as `unknown`, with a code."""

    def __init__(self, code: ProblemCode, text: str) -> None:
        super().__init__(text)
        self.code = code


class _SinceFormat1(TypedDict, total=False):
    problem_codes: list[ProblemCode]
    """One for each of `problems`."""


class ToolResult(_SinceFormat1):
    outcome: Outcome
    problems: list[str]
    """A sentence for each reason why the outcome is not `passed`."""


Result = TypeVar("Result", bound=ToolResult)


def begin(_shape: type[Result], result: ToolResult) -> Result:
    """`result` as the start of a fuller one, whose other keys are all optional. mypy cannot see that this is safe."""
    return cast(Result, dict(result))


def result_with(outcome: Outcome, problems: Sequence[Problem]) -> ToolResult:
    codes = [problem.code for problem in problems]
    return {"outcome": outcome, "problems": [problem.text for problem in problems], "problem_codes": codes}


def outcome_of(
    failures: Sequence[Problem | str], doubts: Sequence[Problem | str], code: ProblemCode = ProblemCode.OTHER
) -> ToolResult:
    """A reported failure outranks doubt, and only the absence of both is a pass. `code` is for plain doubts."""
    problems = [Problem(ProblemCode.FAILURE, it) if isinstance(it, str) else it for it in failures]
    problems += [Problem(code, it) if isinstance(it, str) else it for it in doubts]
    return result_with(Outcome.FAILED if failures else Outcome.UNKNOWN if doubts else Outcome.PASSED, problems)


def coded_problems(result: ToolResult) -> list[Problem]:
    codes = itertools.chain(result.get("problem_codes", ()), itertools.repeat(ProblemCode.OTHER))
    return [Problem(code, text) for text, code in zip(result["problems"], codes)]


def code_for(completed: Completed) -> ProblemCode:
    """The code for doubts about what this command printed."""
    return ProblemCode.CUT_SHORT if completed.cut_short else ProblemCode.OUTPUT


def problem_from(error: Exception) -> Problem:
    return Problem(error.code if isinstance(error, StepError) else ProblemCode.OTHER, str(error))
