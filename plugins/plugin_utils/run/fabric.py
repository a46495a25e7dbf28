"""The fabric stage. Every node reads its NICs, the head node runs one job for all, and every node is read again.

A host's state holds `fabric`: its `phase`, its `node` entry if it may take part, and the `job` that it is part of.
Between two looks, `coordinate` sees all of these and gives its orders through the fleet's state.
If the head node has made a `key`, the job waits for each node's `refusal` of it, which is empty when all is well.
"""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.base.job_store import NoSuchJob
from ...module_utils.base.machine import Facts
from ..checks.fabric.check import EVIDENCE, TESTS
from ..checks.fabric.rails import nic_identity, rails_of, rccl_variables
from ..checks.nic import NIC_COUNTERS
from ..config.rccl_env import fallback_variables
from ..model.checks import ACCEPTABLE, FAIL, WAIVED
from ..verdict.fabric import FABRIC_PLAN, running_plan, unless_nics_changed
from ..verdict.fabric_plan import shares_of, steps_for, stranded_trials
from ..verdict.node_report import NodeReport
from .job_key import authorize_key, offer_key, remove_keys
from .node import ModuleFailed, NodeRun
from .progress import position_of
from .session import Session

OWNER = "instinct.acceptance.fabric"
FABRIC_STEP = "fabric-step"
READY, RUNNING, ENDED = "ready", "running", "ended"


def coordinate(session: Session, states: Mapping[str, Facts]) -> bool:
    """Returns whether there are new orders, which the hosts should see at once."""
    waiting = {host: state["fabric"] for host, state in states.items() if "fabric" in state and not state.get("done")}
    orders = session.fleet.get("fabric")
    if not waiting or (orders and "ended" in orders):
        return False
    if orders:
        head = states.get(orders["head"], {"done": True})
        if head.get("fabric", {}).get("phase") == ENDED:
            orders = {**orders, "ended": head["fabric"]["reason"], "left_out": head["fabric"]["left_out"]}
        elif head.get("done"):
            orders = {**orders, "ended": f"the head node {orders['head']} stopped answering", "lost": True}
        elif head["fabric"].get("key", {}).get("needed") and "key" not in orders:
            orders = {**orders, "key": head["fabric"]["key"]}
        elif "key" in orders and "authorized" not in orders and not _yet_to_authorize(orders, waiting):
            orders = {**orders, "authorized": True}
        else:
            return False
    elif any(not state.get("done") and "fabric" not in state for state in states.values()):
        return False
    else:
        orders = _first_orders(waiting, next(iter(states.values()))["options"]["fabric_head"])
    session.fleet["fabric"] = orders
    session.save_fleet()
    return True


def _yet_to_authorize(orders: Facts, waiting: Mapping[str, Facts]) -> list[str]:
    needed = orders.get("key", {}).get("needed", [])
    return [host for host in needed if host in waiting and "refusal" not in waiting[host]]


def _first_orders(waiting: Mapping[str, Facts], chosen: str | None) -> Facts:
    job = next((own["job"] for own in waiting.values() if own.get("job")), None)
    members = [host for host, own in waiting.items() if own.get("node")]
    head = job["head"] if job else chosen or next(iter(members), "")
    orders = {"head": head, "members": members, "job_id": job["id"] if job else None}
    if head in waiting:
        return orders
    return {**orders, "ended": f"the head node {head} is not in this run, or did not answer", "lost": True}


def _obstacles(report: NodeReport, force: bool) -> list[str]:
    unfit = [
        result.id
        for result in report.results
        if (result.id.startswith("nic.") and result.id != "nic.counters" and result.status not in ACCEPTABLE)
        or (result.stage == "performance" and result.status == FAIL and not force)
    ]
    return list(dict.fromkeys([*report.blockers, *([] if force else report.failed_tests), *unfit]))


def _good_results(report: NodeReport) -> dict[str, str]:
    """The tests that need not run again, each with the step that it passed in."""
    results = [unless_nics_changed(result, report.history) for result in report.results]
    open_ = {result.id for result in results if result.status not in ACCEPTABLE}
    if "nic.counters" in open_:  # Only traffic can settle it.
        unwatched = any(piece.data.get("rebooted") for piece in report.history.of_kind(NIC_COUNTERS)[-1:])
        open_ |= set(TESTS) if unwatched else {"fabric.rdma_host", "fabric.rccl_pairs"}
    good = [result for result in results if result.id in TESTS and result.id not in open_]
    return {it.id: it.evidence.data["step_id"] if it.evidence and not it.waiver else WAIVED for it in good}


def in_fabric_stage(state: Facts) -> bool:
    return "fabric" in state or "fabric_job" in state


def fabric_stage_is_due(visit: NodeRun) -> bool:
    """It follows the node's own load tests."""
    state = visit.state
    if "fabric" in state:
        return not state.get("done")
    wanted = "fabric" in visit.settings["stages"] and state.get("reached") and not visit.session.fleet["check_mode"]
    return bool(wanted and (state.get("done") or "fabric_job" in state) and not state.get("given_up"))


class FabricStage:
    def __init__(self, visit: NodeRun) -> None:
        self.visit, self.settings, self.session = visit, visit.settings, visit.session
        self.own: Facts = visit.state.get("fabric", {})
        self.changed = False

    def advance(self) -> bool:
        """Returns whether a job was started or a key authorized."""
        orders = self.session.fleet.get("fabric")
        self.visit.state["done"] = False
        if not self.own:
            self.own = self.visit.state["fabric"] = self._prepare()
        elif orders and "ended" in orders:
            self._conclude(orders)
            self.visit.state["done"] = True
        elif orders and orders["head"] == self.visit.host and self.own["phase"] != ENDED:
            self._lead(orders)
        elif orders and _yet_to_authorize(orders, {self.visit.host: self.own}):
            self._authorize(orders["key"])
        return self.changed

    def _prepare(self) -> Facts:
        self.visit.state["position"] = {"doing": "in the fabric stage", "running": False}
        if job := self.visit.state.get("fabric_job"):
            return {"phase": READY, "job": job}
        facts, report, force = self.visit.read_nics(), self.visit.judge(), self.settings["force"]
        if obstacles := _obstacles(report, force):
            return {"phase": READY, "blocked": f"blocked by {', '.join(obstacles[:4])}"}
        rails = rails_of(facts, self.settings.profile.rules["nic.ports"])
        node = {
            "address": self.settings["fabric_address"] or self.visit.host,
            "hostname": report.history.last_known["host"]["hostname"] or self.visit.host,
            "group": self.settings["group"] or "",
            "rails": rails,
            "env": rccl_variables(rails),
            "fallback_env": fallback_variables(facts, rails),
            "default_address": None if self.settings["fabric_address"] else facts.get("default_address"),
            "results": {} if force else _good_results(report),
        }
        counters = {rail["device"]: facts["nics"][rail["device"]]["counters"] for rail in rails}
        start = {"identity": report.history.identity, "nics": nic_identity(facts), "counters": counters}
        start["boot_id"] = report.history.last_known["host"]["boot_id"]
        ssh = {"ssh": facts.get("ssh"), "ssh_problem": facts["unreadable"].get("ssh")}
        return {"phase": READY, "node": node, "start": start, **ssh}

    def _authorize(self, key: Facts) -> None:
        try:
            authorize_key(self.visit, key)
            self.own["refusal"], self.changed = "", True
        except ModuleFailed as refusal:
            self.own["refusal"] = f"the job's ssh key could not be authorized: {refusal}"

    def _other(self, host: str) -> NodeRun:
        """For its state and its record only."""
        return NodeRun(self.session, host, lambda *_arguments: {})

    def _end(self, reason: str) -> None:
        self.own.update(phase=ENDED, reason=reason, left_out=self.own.get("left_out", {}))
        self.visit.state["position"] = {"doing": "in the fabric stage", "running": False}

    def _lead(self, orders: Facts) -> None:
        job_id = self.own.get("job_id") or orders["job_id"]
        if job_id:
            self._collect(job_id)
        else:
            self._start({host: self._other(host) for host in orders["members"]}, "authorized" in orders)

    def _steps(self, members: Mapping[str, NodeRun]) -> list[Facts]:
        key, nodes = self.own.get("key", {}), {}
        for host, other in members.items():
            note = key.get("notes", {}).get(host) or other.state["fabric"].get("refusal")
            nodes[host] = other.settings, {**other.state["fabric"]["node"], "ssh_note": note}
        return steps_for(self.settings, nodes, key.get("config"))

    def _start(self, members: Mapping[str, NodeRun], authorized: bool) -> None:
        if "key" not in self.own:
            if not (steps := self._steps(members)):
                self._end("")
                return
            try:
                self.own["key"] = offer_key(self.visit, members, steps)
            except ModuleFailed as problem:
                self.own["key"] = {"notes": dict.fromkeys(members, f"no ssh key was made for the job: {problem}")}
        if self.own["key"].get("needed") and not authorized:
            return
        key = {"key": self.own["key"].get("id")}
        plan: Facts = {"steps": self._steps(members), "env": self.settings.profile.environment, "context": key}
        try:
            # A job that no record knows of, such as one from another acceptance_dir, must not hold the node for ever.
            stale = [job["id"] for job in self.visit.history().last_known.get("jobs", []) if job["owner"] == OWNER]
            reply = self.visit.call("test_plan", owner=OWNER, collected=stale, results=False, **plan)
        except ModuleFailed as refusal:
            self._end(f"the tests could not be started on {self.visit.host}: {refusal}")
            return
        if not reply["started"]:
            self._end(f"the head node {self.visit.host} is busy with another job; see the status playbook")
            return
        job = {"head": self.visit.host, "id": reply["started"]}
        for other in members.values():
            other.record(FABRIC_PLAN, {"job": job, "reason": "", **key, **other.state["fabric"]["start"]})
        self.own.update(phase=RUNNING, job_id=job["id"])
        self.visit.state["position"] = position_of(reply["jobs"][-1])
        self.changed = True

    def _collect(self, job_id: str) -> None:
        recorded = [piece.data for piece in self.visit.history().of_kind(FABRIC_STEP) if not piece.damage]
        try:
            reply = self.visit.call("test_plan", job_ids=[job_id], known=[data["step_id"] for data in recorded])
        except ModuleFailed as problem:
            if problem.code != NoSuchJob.code:
                raise
            self._end(f"job {job_id} is gone from {self.visit.host}")
            return
        job = next(job for job in reply["jobs"] if job["id"] == job_id)
        for step in (step for step in job["steps"] if step.get("result")):
            self._share_out(step, job_id)
            recorded.append({**step["result"], "step_id": step["id"], "params": step["params"]})
            self.visit.record(FABRIC_STEP, recorded[-1], step["check"])
        self.visit.state["position"] = position_of(job)
        if job["state"] != "running":
            steps = [data for data in recorded if data["step_id"].startswith(job_id)]
            for step in stranded_trials(job, steps):
                self._share_out(step, job_id)
            self.visit.call("test_plan", collected=[job_id], results=False)
            self.own["left_out"] = {host: why for data in steps for host, why in data.get("left_out", {}).items()}
            trouble = [problem for data in steps for problem in data["problems"]]
            stopped_by = [data["problems"][0] for data in steps if data["outcome"] == "failed"]
            self._end(next(filter(None, (*stopped_by, job["reason"], *trouble)), ""))

    def _share_out(self, step: Facts, job_id: str) -> None:
        for host, share in shares_of(step).items():
            plan = running_plan(self.visit.history(host))
            if plan and plan["job"]["id"] == job_id:
                kind = EVIDENCE.format(id=step["check"])
                share.update(identity=plan["identity"], nics=plan["nics"], head=self.visit.host)
                self.session.archive.add(self.session.fleet["run_id"], host, kind, share)

    def _conclude(self, orders: Facts) -> None:
        plan = running_plan(self.visit.history())
        if plan and (orders.get("lost") or plan["job"]["head"] != orders["head"]):
            remove_keys(self.visit, but=plan.get("key"))
            return  # The job may still be running, and a later run can collect it.
        remove_keys(self.visit)
        if plan:
            rebooted = self.visit.read_inventory(after_load=True)["host"]["boot_id"] != plan["boot_id"]
            after = {name: nic["counters"] for name, nic in self.visit.read_nics().get("nics", {}).items()}
            counters = {"before": plan["counters"], "after": after, "rebooted": rebooted}
            self.visit.record(NIC_COUNTERS, {**counters, "identity": plan["identity"]})
        left_out = orders.get("left_out", {}).get(self.visit.host)
        reason = self.own.get("blocked") or (left_out and f"blocked by {left_out}") or orders["ended"]
        usual = (
            "this run only collected an earlier job" if orders["job_id"] else "too few healthy nodes were in the run"
        )
        missed = self.settings["force"] and not plan
        self.visit.record(FABRIC_PLAN, {"job": None, "reason": reason or usual, "forced_in_vain": missed})
