"""One poll of a node's own load tests: record what has finished, then hand over a plan of what is still owed."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import cast

from ...module_utils.base.job_store import JobState, PlanStep
from ...module_utils.jobs.status import JobStatus, StepState
from ...module_utils.jobs.tool_logs import as_bytes
from ...module_utils.tools.site.tool import SITE
from ..config.settings import NodeSettings
from ..model.checks import wants_load
from ..records.kinds import PLAN, REFUSED, STEP
from ..verdict.fabric import running_job
from ..verdict.history import OWNER
from ..verdict.node_report import NodeReport
from ..verdict.plan import owed_steps
from ..verdict.trial import trial_of
from .errors import ModuleFailed, Unreachable
from .hand_over import as_evidence
from .node import NodeRun
from .progress import position_of

ENDED_BADLY = (JobState.STOPPED, JobState.CANCELLED, JobState.LOST)


def advance_load(node: NodeRun) -> bool:
    """Returns whether a plan was started."""
    state, started = node.state, False
    if state.get("done") or "fabric" in state:
        return False
    wanted = state.get("reached") and wants_load(node.settings["stages"]) and not node.session.fleet["check_mode"]
    if not wanted or "fabric_job" in state:
        state["done"] = True
        return False
    if state["watching"]:
        _collect(node)
    if not state["watching"] and not state.get("last_plan"):
        started = _start(node)
    state["done"] = not state["watching"]
    return started


def _steps_for_this_run(node: NodeRun, report: NodeReport) -> list[PlanStep]:
    tools, owed = node.session.fleet["planned"], owed_steps(report, node.state.get("attempted", []))
    return [step for step in owed if step["kind"] in tools.get(step["rule"]["stage"], ())]


def _writes_without_consent(steps: Sequence[PlanStep], settings: NodeSettings) -> list[str]:
    """A running plan and a re-test keep their own limits, but consent to write does not outlive its variable."""
    rule = settings.profile.rules.get("stress.nvme")
    wanted = {serial for step in steps for serial in cast("list[str]", step["params"].get("write_serials", []))}
    return sorted(wanted - set(rule["write_serials"] if rule else ()))


def _commands_without_consent(steps: Sequence[PlanStep], settings: NodeSettings) -> list[str]:
    """Likewise, a re-test runs no command that the site has taken away."""
    commands = {rule.id: rule.limits.get("command") for rule in settings.profile.rules.values()}
    own = (step for step in steps if step["kind"] == SITE.kind)
    return [step["check"] for step in own if step["params"]["command"] != commands.get(step["check"])]


def _start(node: NodeRun) -> bool:
    report, settings = node.judge(), node.settings
    if not (steps := _steps_for_this_run(node, report)):
        return False
    if (fabric := running_job(report.history)) and not settings["force"]:  # Its traffic would make the node look slow.
        reason = f"the node is part of the fabric job {fabric['id']}; run that stage to collect it"
        return _refused(node, steps, reason)
    if serials := _writes_without_consent(steps, settings):
        reason = (
            f"a re-test would write to {', '.join(serials)}; name it in write_serials again, or withdraw that limit"
        )
        return _refused(node, steps, reason)
    if tests := _commands_without_consent(steps, settings):
        reason = f"a re-test would run {', '.join(tests)}; give it in acceptance_site_tests again, or waive its finding"
        return _refused(node, steps, reason)
    steps = [*trial_of(steps), *steps] if settings["trial"] else steps
    context = {"identity": report.history.identity, "run": node.session.fleet["run_id"]}
    try:
        reply = node.jobs(steps=steps, env=settings.profile.environment, owner=OWNER, context=context, results=False)
    except ModuleFailed as refusal:
        return _refused(node, steps, f"the tests could not be started: {refusal}")
    own = [job for job in reply["jobs"] if job["owner"] == OWNER]
    if not own:
        return _refused(node, steps, "the node is busy with a job that was started by hand; see the status playbook")
    node.state["watching"] = [job["id"] for job in own]
    node.state["seen_running"] += node.state["watching"]
    for job in own:
        _record_plan(node, job["id"], JobState.RUNNING, "", job["steps"])
        node.state["position"] = position_of(job)
    return bool(reply["started"])


def _refused(node: NodeRun, steps: Sequence[PlanStep], reason: str) -> bool:
    _record_plan(node, "", REFUSED, reason, steps)
    return False


def _record_plan(node: NodeRun, job_id: str, state: str, reason: str, steps: Sequence[PlanStep]) -> None:
    plan = {"id": job_id, "state": state, "reason": reason}
    if plan not in node.state.setdefault("recorded_plans", []):
        node.record(PLAN, {**plan, "keys": [step["key"] for step in steps]})
        node.state["recorded_plans"].append(plan)


def _watched_jobs(node: NodeRun) -> list[JobStatus]:
    """One that has yet to write to a drive that is no longer named is cancelled."""

    def fetch(cancel: bool) -> list[JobStatus]:
        reply = node.jobs(job_ids=node.state["watching"], known=node.history().step_ids, cancel=cancel)
        return [job for job in reply["jobs"] if job["id"] in node.state["watching"]]

    jobs = fetch(cancel=False)
    running = [job for job in jobs if job["state"] == JobState.RUNNING]
    ahead = [step for job in running for step in job["steps"] if step["state"] != StepState.DONE]
    if not (serials := _writes_without_consent(ahead, node.settings)):
        return jobs
    reason = f"the job was cancelled, since it would write to {', '.join(serials)}, which write_serials no longer names"
    return [{**job, "reason": reason} if job["state"] == JobState.CANCELLED else job for job in fetch(cancel=True)]


def _collect(node: NodeRun) -> None:
    """Record new results. Once every job has ended, read the node again and stop watching."""
    state = node.state
    jobs = _watched_jobs(node)
    for job in jobs:
        _record_steps(node, job)
        _note_attempts(node, job)
        _record_plan(node, job["id"], job["state"], job["reason"], job["steps"])
        state["position"] = position_of(job)
        ours = job["context"]["run"] == node.session.fleet["run_id"]
        # A job that this run saw end badly, above all by a cancellation, is not started again without being asked for.
        if ours or (job["id"] in state["seen_running"] and job["state"] in ENDED_BADLY):
            state["last_plan"] = True
    if all(job["state"] != JobState.RUNNING for job in jobs):
        # Only now that the results are on record may the node stop offering them.
        node.jobs(collected=state["watching"], results=False)
        node.read_inventory(after_load=True)
        state["watching"] = []


def _record_steps(node: NodeRun, job: JobStatus) -> None:
    for step in job["steps"]:
        if result := step.get("result"):
            files = as_bytes(result.pop("files", {}))
            node.record(STEP, as_evidence(job, step), step["check"], files)


def _note_attempts(node: NodeRun, job: JobStatus) -> None:
    if job["id"] in node.state["collected_elsewhere"]:
        return  # It may be months old, so it does not count as what this run is asked to do.
    done = [step["key"] for step in job["steps"] if step["state"] == StepState.DONE]
    cut_short = done[-1:] if job["state"] in ENDED_BADLY else []
    node.state["attempted"] = sorted({*node.state.get("attempted", []), *done} - set(cut_short))


def read_status(node: NodeRun, cancel: bool) -> dict[str, bool | str]:
    """For the status and cancel playbooks, which record nothing."""
    try:
        reply = node.jobs(latest=True, results=False, cancel=cancel)
        if cancel:
            node.call("job_key", state="absent")
            node.jobs(fabric_watch=True, cancel=True, results=False)
    except (Unreachable, ModuleFailed) as problem:
        node.state["silent_since"] = time.time()
        node.save()
        return {"problem": str(problem), "reached": False}
    if reply["jobs"]:
        node.state["position"] = position_of(reply["jobs"][-1])
        node.save()
    return {"changed": bool(reply["cancelled"]), "reached": True}
