"""The head node's part of the fabric stage: it starts one job for all, and shares out its results."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import cast

from ...module_utils.base.job_store import JobState, NoSuchJob
from ...module_utils.jobs.status import StepResult
from ...module_utils.tools.fabric.measurements import Measurement
from ...module_utils.tools.fabric.params import FabricNode
from ...module_utils.tools.fabric.step import FabricResult
from ...module_utils.tools.outcome import Outcome
from ..checks.fabric.check import EVIDENCE, Share
from ..checks.fabric.mesh import MESH
from ..config.fabric import traffic_classes
from ..config.settings import NodeSettings
from ..verdict.fabric import FABRIC_OWNER, FABRIC_PLAN, FabricJob, FabricPlan, running_plan
from ..verdict.fabric_plan import FabricStep, enabled_tests, shares_of, steps_for, stranded_trials
from .errors import ModuleFailed
from .fabric_state import Ending, FabricState, Orders, Phase
from .fabric_watch import start_watch
from .job_key import new_membership, offer_key
from .node import NodeRun
from .progress import position_of

FABRIC_STEP = "fabric-step"


def forced_checks(settings: NodeSettings) -> list[str]:
    return [rule.id for rule in enabled_tests(settings)] if settings["force"] else []


def show_waiting(node: NodeRun) -> None:
    node.state["position"] = {"doing": "in the fabric stage", "running": False}


class HeadNode:
    def __init__(self, node: NodeRun, own: FabricState) -> None:
        self.node, self.own = node, own

    def advance(self, orders: Orders) -> bool:
        """Returns whether a job was started."""
        if job_id := self.own.get("job_id") or orders["job_id"]:
            self._collect(job_id)
            return False
        # These serve only for their state and their record.
        members = {host: NodeRun(self.node.session, host, lambda *_arguments: {}) for host in orders["members"]}
        if "key" not in self.own:
            self._make_key(members)
        if self.own["phase"] == Phase.READY and ("authorized" in orders or not self.own["key"].get("needed")):
            self._start(members)
        return self.own["phase"] == Phase.RUNNING

    def _end(self, ending: Ending) -> None:
        self.own.update({"phase": Phase.ENDED, "ending": {**ending, "started": self.own.get("job_id")}})
        show_waiting(self.node)

    def _steps(self, members: Mapping[str, NodeRun]) -> list[FabricStep]:
        key = self.own.get("key", {})
        nodes: dict[str, tuple[NodeSettings, FabricNode]] = {}
        for host, member in members.items():
            state = member.state["fabric"]
            note = key.get("notes", {}).get(host) or state.get("refusal")
            nodes[host] = member.settings, {**state["node"], "ssh_note": note}
        return steps_for(self.node.settings, nodes, key.get("config"))

    def _make_key(self, members: Mapping[str, NodeRun]) -> None:
        if not (steps := self._steps(members)):
            self._end({"reason": ""})
            return
        key = new_membership(self.node, members, steps)
        try:
            key.update(offer_key(self.node, members, key))
        except ModuleFailed as problem:
            key["notes"] = dict.fromkeys(members, f"no ssh key was made for the job: {problem}")
        self.own["key"] = key

    def _start(self, members: Mapping[str, NodeRun]) -> None:
        node, key_id = self.node, self.own["key"].get("id")
        # A job that no record knows of, such as one from another acceptance_dir, must not hold the node for ever.
        stale = [job["id"] for job in node.history().last_known.get("jobs", []) if job["owner"] == FABRIC_OWNER]
        steps, env = self._steps(members), node.settings.profile.environment
        start_watch(node, self.own["key"])
        try:
            reply = node.call(
                "test_plan",
                owner=FABRIC_OWNER,
                steps=steps,
                env=env,
                context={"key": key_id},
                collected=stale,
                results=False,
            )
        except ModuleFailed as refusal:
            self._end({"reason": f"the tests could not be started on {node.host}: {refusal}"})
            return
        if not reply["started"]:
            self._end({"reason": f"the head node {node.host} is busy with another job; see the status playbook"})
            return
        job = FabricJob(head=node.host, id=reply["started"])
        for member in members.values():
            plan = FabricPlan(job=job, reason="", key=key_id, repeats=forced_checks(member.settings))
            member.record(FABRIC_PLAN, {**plan, **member.state["fabric"]["start"]})
        _owe_the_mesh(members, steps, job["id"])
        self.own.update({"phase": Phase.RUNNING, "job_id": job["id"]})
        node.state["position"] = position_of(reply["jobs"][-1])

    def _recorded(self, job_id: str) -> dict[str, FabricResult]:
        pieces = [piece for piece in self.node.history().of_kind(FABRIC_STEP) if not piece.damage]
        own = [piece.data for piece in pieces if piece.data["step_id"].startswith(job_id)]
        return {data["step_id"]: cast(FabricResult, data) for data in own}

    def _collect(self, job_id: str) -> None:
        results = self._recorded(job_id)
        try:
            reply = self.node.call("test_plan", job_ids=[job_id], known=list(results))
        except ModuleFailed as problem:
            if problem.code != NoSuchJob.code:
                raise
            self._end({"reason": f"job {job_id} is gone from {self.node.host}"})
            return
        job = next(job for job in reply["jobs"] if job["id"] == job_id)
        steps = cast("list[FabricStep]", job["steps"])
        for step in (step for step in steps if step.get("result")):
            result = results[step["id"]] = step["result"]
            self._share_out(step, result.get("trials", []), job_id)
            self.node.record(FABRIC_STEP, {**result, "step_id": step["id"], "params": step["params"]}, step["check"])
        self.node.state["position"] = position_of(job)
        if job["state"] != JobState.RUNNING:
            for step, trials in stranded_trials(steps, list(results.values())):
                self._share_out(step, trials, job_id)
            self.node.call("test_plan", collected=[job_id], results=False)
            cancelled = job_id if job["state"] == JobState.CANCELLED else None
            self._end({**_ending_of(list(results.values()), job["reason"]), "cancelled": cancelled})

    def _share_out(self, step: FabricStep, measurements: list[Measurement], job_id: str) -> None:
        session, kind = self.node.session, EVIDENCE.format(id=step["check"])
        classes = traffic_classes(step["params"], self.node.settings.profile.environment)
        for host, share in shares_of(step, measurements).items():
            plan = running_plan(self.node.history(host))
            if plan and plan["job"] and plan["job"]["id"] == job_id:
                data = {**share, "identity": plan["identity"], "nics": plan["nics"], "head": self.node.host}
                session.archive.add(session.fleet["run_id"], host, kind, {**data, "traffic_classes": classes})


def _owe_the_mesh(members: Mapping[str, NodeRun], steps: list[FabricStep], job_id: str) -> None:
    """A record from before this test may lack it. One whose job was to run it may not."""
    kind = EVIDENCE.format(id=MESH)
    for step in (step for step in steps if step["check"] == MESH):
        for host in json.loads(step["files"]["nodes.json"]):
            if not members[host].history().of_kind(kind):
                start = members[host].state["fabric"]["start"]
                share = Share(host=host, step_id=f"{job_id}.0", request=step["request"], trials=[])
                members[host].record(kind, {**share, "identity": start["identity"], "nics": start["nics"]})


def _ending_of(results: list[FabricResult], job_reason: str) -> Ending:
    stopped_by = [result["problems"][0] for result in results if result["outcome"] == Outcome.FAILED]
    trouble = [problem for result in results for problem in result["problems"]]
    return {
        "ended_at": max((cast(StepResult, result).get("ended_at", 0) for result in results), default=0),
        "reason": next(filter(None, (*stopped_by, job_reason, *trouble)), ""),
        "left_out": {host: check for result in results for host, check in result.get("left_out", {}).items()},
    }
