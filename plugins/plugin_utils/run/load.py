"""Moves one node's load tests on by one short look: collect what has finished, then start what is outstanding."""

from __future__ import annotations

import time

from ...module_utils.base.machine import Facts
from ..model.checks import wants_load
from ..verdict.fabric import running_plan
from ..verdict.history import OWNER, PLAN, REFUSED, STEP
from ..verdict.node_report import PlannedStep
from ..verdict.trial import trial_of
from .fabric import FabricStage, fabric_stage_is_due, in_fabric_stage
from .node import ModuleFailed, NodeRun, Unreachable
from .progress import position_of


def _wire_step(planned: PlannedStep, tool_timeout_s: float) -> Facts:
    rule, step = planned.rule, planned.step
    return {
        "key": planned.key,
        "kind": step.kind,
        "params": step.params,
        "files": dict(step.files),
        "expected_s": step.expected_s,
        "timeout_s": step.timeout_s,
        "tool_timeout_s": tool_timeout_s,
        "rest_s": step.rest_s,
        "stop_on_failure": rule.stage == "burn_in",
        "check": rule.id,
        "rule": {"stage": rule.stage, "source": rule.source, "limits": dict(rule.limits)},
    }


class Load:
    """The host's state holds `watching` (job ids), `attempted` (step keys not to start in this run) and `done`."""

    def __init__(self, visit: NodeRun) -> None:
        self.visit, self.state, self.settings = visit, visit.state, visit.settings
        self.changed = False

    def advance(self) -> Facts:
        state = self.state
        wanted = wants_load(self.settings["stages"])
        if not state.get("reached") or not wanted or self.visit.session.fleet["check_mode"]:
            state["done"] = True
        try:
            if not state.get("done") and not in_fabric_stage(state):
                self._look_in()
            if fabric_stage_is_due(self.visit):
                self.changed = FabricStage(self.visit).advance() or self.changed
            state.pop("silent_since", None)
        except (Unreachable, ModuleFailed) as problem:
            silent_s = time.time() - state.setdefault("silent_since", time.time())
            if silent_s >= self.settings["grace_seconds"]:
                self.visit.lost_contact(problem)
                state.update(done=True, given_up=True)
        self.visit.save()
        return {"changed": self.changed, "waiting": not state.get("done")}

    def _look_in(self) -> None:
        state = self.state
        if state["watching"]:
            reply = self.visit.call("test_plan", job_ids=state["watching"], known=self.visit.history().step_ids)
            if self._take_in(reply["jobs"]):
                return
            # Only now that the results are on record may the node forget to offer them.
            self.visit.call("test_plan", collected=state["watching"], results=False)
            self.visit.inspect(after_load=True)
            state["watching"] = []
        if state.get("last_plan"):
            state["done"] = True
        else:
            self._start()

    def _start(self) -> None:
        report, force = self.visit.judge(), self.settings["force"]
        steps = [
            _wire_step(planned, self.settings["tool_timeout_seconds"])
            for planned in report.steps
            if planned.rule.stage in self.settings["stages"]
            and (planned.outstanding or force)
            and planned.key not in self.state.get("attempted", [])
        ]
        if not steps or report.blockers or (report.failed_tests and not force):
            self.state["done"] = True
            return
        if (plan := running_plan(report.history)) and not force:  # Its traffic would make a healthy node look slow.
            self._refused(
                steps, f"the node is part of the fabric job {plan['job']['id']}; run that stage to collect it"
            )
            return
        steps = [*trial_of(steps), *steps] if self.settings["trial"] else steps
        env = self.settings.profile.environment
        context = {"identity": report.history.identity, "run": self.visit.session.fleet["run_id"]}
        try:
            reply = self.visit.call("test_plan", steps=steps, env=env, owner=OWNER, context=context, results=False)
        except ModuleFailed as refusal:
            self._refused(steps, f"the tests could not be started: {refusal}")
            return
        own = [job for job in reply["jobs"] if job["owner"] == OWNER]
        if not own:
            self._refused(steps, "the node is busy with a job that was started by hand; see the status playbook")
            return
        self.changed = bool(reply["started"])
        self.state["watching"] = [job["id"] for job in own]
        self.state["seen_running"] = [*self.state["seen_running"], *self.state["watching"]]
        for job in own:
            self._record_plan({**job, "state": "running", "reason": ""})
            self.state["position"] = position_of(job)

    def _refused(self, steps: list[Facts], reason: str) -> None:
        self._record_plan({"id": "", "state": REFUSED, "reason": reason, "steps": steps})
        self.state["done"] = True

    def _record_plan(self, job: Facts) -> None:
        plan = {key: job[key] for key in ("id", "state", "reason")}
        if plan not in self.state.setdefault("plans", []):
            self.visit.record(PLAN, {**plan, "keys": [step["key"] for step in job["steps"]]})
            self.state["plans"].append(plan)

    def _take_in(self, jobs: list[Facts]) -> bool:
        """Record new results. Returns whether a job is still running."""
        state, running = self.state, False
        for job in (job for job in jobs if job["id"] in state["watching"]):
            self._record_steps(job)
            self._record_plan(job)
            state["position"] = position_of(job)
            running = running or job["state"] == "running"
            ours = job["context"]["run"] == self.visit.session.fleet["run_id"]
            # What ends badly before our eyes, a cancellation above all, is not started again behind the user's back.
            if ours or (job["id"] in state["seen_running"] and job["state"] not in ("running", "finished")):
                state["last_plan"] = True
        return running

    def _record_steps(self, job: Facts) -> None:
        for step in job["steps"]:
            result = step.get("result")
            if result:
                about = {key: step[key] for key in ("key", "kind", "params", "rule", "trial_for") if key in step}
                about.update(step_id=step["id"], job_id=job["id"], identity=job["context"]["identity"])
                files = {name: text.encode() for name, text in result.pop("files", {}).items()}
                self.visit.record(STEP, {**result, **about}, step["check"], files)
        if job["id"] in self.state["collected_elsewhere"]:
            return  # It may be months old, so it does not stand in for what this run is asked to do.
        done = [step["key"] for step in job["steps"] if step["state"] == "done"]
        cut_short = done[-1:] if job["state"] not in ("running", "finished") else []
        attempted = {*self.state.get("attempted", []), *done} - set(cut_short)
        self.state["attempted"] = sorted(attempted)


def look(visit: NodeRun, cancel: bool) -> Facts:
    """For the status and cancel playbooks, which record nothing."""
    try:
        jobs = visit.call("test_plan", latest=True, results=False, cancel=cancel)
        if cancel:
            visit.call("job_key", state="absent")
    except (Unreachable, ModuleFailed) as problem:
        visit.state["silent_since"] = time.time()
        visit.save()
        return {"problem": str(problem), "reached": False}
    if jobs["jobs"]:
        visit.state["position"] = position_of(jobs["jobs"][-1])
        visit.save()
    return {"changed": bool(jobs["cancelled"]), "reached": True}
