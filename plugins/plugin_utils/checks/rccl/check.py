"""`rccl.<collective>`: rccl-tests across the GPUs of one node."""

from __future__ import annotations

from ....module_utils.tools.rccl.completeness import RcclResult
from ....module_utils.tools.rccl.request import RunParams
from ...model import values
from ...model.checks import Check, Finding, Rule, Step
from . import runs
from .judge import judge_run
from .thresholds import collective


def _variants(rule: Rule) -> list[tuple[RunParams, runs.Limits]]:
    """Each run's parameters, with the limits that it is held to."""
    named = {"": rule.limits} | {name: runs.RUN_DEFAULTS | more for name, more in rule["extra_runs"].items()}
    return [
        (params, limits)
        for name, limits in named.items()
        for params in runs.expand(collective(rule.name), limits, rule.gpu["count"], name)
    ]


def steps(rule: Rule) -> list[Step]:
    return [
        Step("rccl", dict(params), runs.expected_s(limits), runs.timeout_s(limits), label=params.get("label", ""))
        for params, limits in _variants(rule)
    ]


def judge(result: RcclResult, rule: Rule) -> list[Finding]:
    # A slow plain run still counts after a sweep or a data type has taken its place.
    limits = {"": rule.limits} | {params.get("label", ""): limits for params, limits in _variants(rule)}
    return judge_run(result, limits[result["label"]] if result["outcome"] == "passed" else rule.limits)


CHECKS = [
    Check(
        "rccl.*",
        "performance",
        "RCCL bandwidth within the node",
        judge,
        limits={**runs.RUN_LIMITS, "extra_runs": values.mapping_of(values.fields(runs.RUN_LIMITS, what="limit"))},
        defaults={**runs.RUN_DEFAULTS, "extra_runs": {}},
        steps=steps,
    )
]
