"""A load step's result as its check is given it, and the codes of its problems."""

from __future__ import annotations

import re

from ...module_utils.base.facts import Inventory
from ...module_utils.jobs.status import StepResult
from ...module_utils.tools.outcome import Problem, ProblemCode, ToolResult, coded_problems

# Format 1 stored sentences and no codes. The first pattern that matches gives the code.
_FORMAT_1_CODES = {
    "did not finish within|was cancelled|cut short: |printed more than": ProblemCode.CUT_SHORT,
    "rebooted": ProblemCode.REBOOTED,
    "could not be ended|is full, so output|older than this run|link to another run|cannot be written|cannot be moved"
    "|left by an earlier run|^/[^:]*: ": ProblemCode.OTHER,
    "^AGFHC ended with": ProblemCode.TOOL_ERROR,
    "^AGFHC counted": ProblemCode.UNNAMED_FAILURES,
    "^results.json ends.*FAIL_IN_TEST": ProblemCode.FAILURE,
    "hipcc": ProblemCode.BUILD_FAILED,
    r"^\S+ is skipped$": ProblemCode.SKIPPED,
}


class StepEvidence(StepResult, total=False):
    """Each tool's check adds the type of its own result, and of its `params`."""

    key: str
    kind: str
    step_id: str
    job_id: str
    trial_for: list[str]
    inventory: Inventory


def _format_1_code(text: str) -> ProblemCode:
    return next((code for pattern, code in _FORMAT_1_CODES.items() if re.search(pattern, text)), ProblemCode.OUTPUT)


def problems_of(result: ToolResult) -> list[Problem]:
    if "problem_codes" in result:
        return coded_problems(result)
    return [Problem(_format_1_code(text), text) for text in result["problems"]]


def codes_of(result: ToolResult) -> set[ProblemCode]:
    return {problem.code for problem in problems_of(result)}
