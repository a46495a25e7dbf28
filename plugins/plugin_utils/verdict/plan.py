"""What a node still owes, from its report. Judging schedules nothing, and the tasks decide nothing."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils.base.job_store import PlanStep
from ...module_utils.tools.training.tool import TRAINING
from ..checks.fabric.check import TESTS
from ..checks.fabric_watch import NODE_ERRORS
from ..checks.nic import NIC_COUNTERS
from ..config.criteria import origin_of
from ..config.settings import NodeSettings
from ..config.training import is_named
from ..model.checks import ACCEPTABLE, FAIL, WAIVED
from .fabric import unless_void
from .fabric_plan import is_measured
from .node_record import as_stored
from .node_report import NodeReport, PlannedStep
from .results import Result
from .watch_rules import WATCH_CHECKS


def _plan_step(planned: PlannedStep, settings: NodeSettings) -> PlanStep:
    rule, step = planned.rule, planned.step
    stored = as_stored(rule, planned.origin or origin_of(settings, rule.id))
    for check_id in {it["check"] for it in settings.profile.data["overrides"]}.intersection(WATCH_CHECKS):
        own = as_stored(settings.profile.rules[check_id], origin_of(settings, check_id))
        stored.setdefault("watch", {})[check_id] = own
    return {
        "key": planned.key,
        "kind": step.kind,
        "params": step.params,
        "files": dict(step.files),
        "expected_s": step.expected_s,
        "timeout_s": step.timeout_s,
        "tool_timeout_s": settings["tool_timeout_seconds"],
        "rest_s": step.rest_s,
        "stop_on_failure": rule.stage in ("host", "burn_in"),
        "check": rule.id,
        "rule": stored,
    }


def _obstacles(report: NodeReport) -> list[str]:
    return [*report.blockers, *([] if report.settings["force"] else report.failed_tests)]


def owed_steps(report: NodeReport, just_collected: Collection[str] = ()) -> list[PlanStep]:
    """Of the node's own load tests, in the selected stages. A run does not repeat a test that it has just collected."""
    settings = report.settings

    def is_owed(planned: PlannedStep) -> bool:
        due = (planned.outstanding or settings["force"]) and (planned.untried or planned.key not in just_collected)
        named = planned.step.kind != TRAINING.kind or is_named(settings.options)  # It may only be on record.
        return due and named and planned.rule.stage in settings["stages"]

    return [] if _obstacles(report) else [_plan_step(planned, settings) for planned in filter(is_owed, report.steps)]


def fabric_obstacles(report: NodeReport) -> list[str]:
    def forbids(result: Result) -> bool:
        return result.status == FAIL and (result.stage == "performance" or result.id == NODE_ERRORS)

    def is_about_a_port(result: Result) -> bool:
        return result.id.startswith("nic.") and result.id != "nic.counters" and result.stage == "fabric"

    unfit = [
        result.id
        for result in report.results
        if (is_about_a_port(result) and result.status not in ACCEPTABLE)
        or (forbids(result) and not report.settings["force"])
    ]
    return list(dict.fromkeys([*_obstacles(report), *unfit]))


def fabric_tests_done(report: NodeReport) -> dict[str, str]:
    """Those that need not run again, each with the step that it passed in."""
    results = [] if report.settings["force"] else [unless_void(result, report) for result in report.results]
    open_ = {result.id for result in results if result.status not in ACCEPTABLE}
    if "nic.counters" in open_:  # Only traffic can settle it.
        unwatched = any(piece.data.get("rebooted") for piece in report.history.of_kind(NIC_COUNTERS)[-1:])
        open_ |= set(TESTS) if unwatched else {"fabric.rdma_host", "fabric.rccl_pairs"}
    if NODE_ERRORS in open_:
        open_ |= set(TESTS)
    good = [result for result in results if is_measured(result) and result.id not in open_ and not result.earlier]
    return {it.id: it.evidence.data["step_id"] if it.evidence and not it.waiver else WAIVED.value for it in good}
