"""The fabric stage. Every node reads its NICs, the head node runs one job for all, and every node is read again.

Between two polls, `coordinate` sees every host's state and gives its orders through the fleet's state.
"""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.collect.nics import NicFacts
from ...module_utils.tools.fabric.params import FabricNode
from ..checks.fabric.check import TESTS
from ..checks.fabric.rails import nic_identity, rails_of, rccl_variables
from ..checks.nic import NIC_COUNTERS
from ..config.rccl_env import fallback_variables
from ..model.checks import ACCEPTABLE, FAIL, WAIVED
from ..verdict.fabric import FABRIC_PLAN, FabricPlan, NodeAtStart, running_plan, unless_void
from ..verdict.node_report import NodeReport
from .fabric_head import HeadNode, forced_checks, show_waiting
from .fabric_state import FabricState, JobKey, Orders, Phase
from .job_key import authorize_key, remove_keys
from .node import ModuleFailed, NodeRun
from .session import HostState, Session


def coordinate(session: Session, states: Mapping[str, HostState]) -> bool:
    """Returns whether there are new orders, which the hosts should see at once."""
    busy = {host: state for host, state in states.items() if not state.get("done")}
    waiting = {host: state["fabric"] for host, state in busy.items() if "fabric" in state}
    orders = session.fleet.get("fabric", {})
    if not waiting or "ending" in orders:
        return False
    if orders:
        news = _next_orders(orders, waiting)
    else:
        chosen = next(iter(states.values()))["options"]["fabric_head"]
        news = _first_orders(waiting, chosen) if len(waiting) == len(busy) else {}
    if news:
        session.fleet["fabric"] = {**orders, **news}
        session.save_fleet()
    return bool(news)


def _first_orders(waiting: Mapping[str, FabricState], chosen: str | None) -> Orders:
    job = next((own["job"] for own in waiting.values() if "job" in own), None)
    members = [host for host, own in waiting.items() if "node" in own]
    head = job["head"] if job else chosen or next(iter(members), "")
    orders = Orders(head=head, members=members, job_id=job["id"] if job else None)
    if head not in waiting:
        orders["ending"] = {"reason": f"the head node {head} is not in this run, or did not answer", "lost": True}
    return orders


def _next_orders(orders: Orders, waiting: Mapping[str, FabricState]) -> Orders:
    """What is to be added to the orders, if anything."""
    if not (head := waiting.get(orders["head"])):
        return {"ending": {"reason": f"the head node {orders['head']} stopped answering", "lost": True}}
    if head["phase"] == Phase.ENDED:
        return {"ending": head["ending"]}
    if head.get("key", {}).get("needed") and "key" not in orders:
        return {"key": head["key"]}
    if "key" in orders and "authorized" not in orders and not _yet_to_authorize(orders, waiting):
        return {"authorized": True}
    return {}


def _yet_to_authorize(orders: Orders, waiting: Mapping[str, FabricState]) -> list[str]:
    needed = orders.get("key", {}).get("needed", [])
    return [host for host in needed if host in waiting and "refusal" not in waiting[host]]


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
    results = [unless_void(result, report.history) for result in report.results]
    open_ = {result.id for result in results if result.status not in ACCEPTABLE}
    if "nic.counters" in open_:  # Only traffic can settle it.
        unwatched = any(piece.data.get("rebooted") for piece in report.history.of_kind(NIC_COUNTERS)[-1:])
        open_ |= set(TESTS) if unwatched else {"fabric.rdma_host", "fabric.rccl_pairs"}
    good = [result for result in results if result.id in TESTS and result.id not in open_]
    return {it.id: it.evidence.data["step_id"] if it.evidence and not it.waiver else WAIVED.value for it in good}


def in_fabric_stage(state: HostState) -> bool:
    return "fabric" in state or "fabric_job" in state


def fabric_stage_is_due(node: NodeRun) -> bool:
    """It follows the node's own load tests."""
    state = node.state
    if "fabric" in state:
        return not state.get("done")
    wanted = "fabric" in node.settings["stages"] and state.get("reached") and not node.session.fleet["check_mode"]
    return bool(wanted and (state.get("done") or "fabric_job" in state) and not state.get("given_up"))


class FabricStage:
    def __init__(self, node: NodeRun) -> None:
        self.node, self.settings = node, node.settings
        self.own = node.state.get("fabric", {})

    def advance(self) -> bool:
        """Returns whether a job was started or a key authorized."""
        orders = self.node.session.fleet.get("fabric", {})
        self.node.state["done"] = False
        if not self.own:
            self.own = self.node.state["fabric"] = self._prepare()
        elif "ending" in orders:
            self._conclude(orders)
            self.node.state["done"] = True
        elif orders.get("head") == self.node.host and self.own["phase"] != Phase.ENDED:
            return HeadNode(self.node, self.own).advance(orders)
        elif _yet_to_authorize(orders, {self.node.host: self.own}):
            return self._authorize(orders["key"])
        return False

    def _prepare(self) -> FabricState:
        show_waiting(self.node)
        if job := self.node.state.get("fabric_job"):
            return {"phase": Phase.READY, "job": job}
        facts, report = self.node.read_nics(), self.node.judge()
        if obstacles := _obstacles(report, self.settings["force"]):
            return {"phase": Phase.READY, "blocked": f"blocked by {', '.join(obstacles[:4])}"}
        entry = self._entry(facts, report)
        start = NodeAtStart(
            identity=report.history.identity,
            nics=nic_identity(facts),
            counters={rail["device"]: facts["nics"][rail["device"]]["counters"] for rail in entry["rails"]},
            boot_id=report.history.last_known["host"]["boot_id"],
        )
        ssh, problem = facts.get("ssh"), facts["unreadable"].get("ssh")
        return {"phase": Phase.READY, "node": entry, "start": start, "ssh": ssh, "ssh_problem": problem}

    def _entry(self, facts: NicFacts, report: NodeReport) -> FabricNode:
        rails = rails_of(facts, self.settings.profile.rules["nic.ports"])
        return {
            "address": self.settings["fabric_address"] or self.node.host,
            "hostname": report.history.last_known["host"]["hostname"] or self.node.host,
            "group": self.settings["group"] or "",
            "rails": rails,
            "env": rccl_variables(rails),
            "fallback_env": fallback_variables(facts, rails),
            "default_address": None if self.settings["fabric_address"] else facts.get("default_address"),
            "results": {} if self.settings["force"] else _good_results(report),
        }

    def _authorize(self, key: JobKey) -> bool:
        try:
            authorize_key(self.node, key)
            self.own["refusal"] = ""
        except ModuleFailed as refusal:
            self.own["refusal"] = f"the job's ssh key could not be authorized: {refusal}"
        return not self.own["refusal"]

    def _conclude(self, orders: Orders) -> None:
        plan, ending = running_plan(self.node.history()) or {}, orders["ending"]
        job = plan.get("job")
        if job and (ending.get("lost") or job["head"] != orders["head"]):
            remove_keys(self.node, but=plan.get("key"))
            return  # The job may still be running, and a later run can collect it.
        remove_keys(self.node)
        if job:
            self._record_counters(plan)
        # The record of a job that this run started already lists what was forced.
        repeats = [] if job and job["id"] == ending.get("started") else forced_checks(self.settings)
        closing = {
            "job": None,
            "reason": self._reason(orders),
            "repeats": repeats,
            "cancelled": ending.get("cancelled"),
        }
        self.node.record(FABRIC_PLAN, closing)

    def _record_counters(self, plan: FabricPlan) -> None:
        rebooted = self.node.read_inventory(after_load=True)["host"]["boot_id"] != plan["boot_id"]
        after = {name: nic["counters"] for name, nic in self.node.read_nics().get("nics", {}).items()}
        counters = {"before": plan["counters"], "after": after, "rebooted": rebooted}
        self.node.record(NIC_COUNTERS, {**counters, "identity": plan["identity"]})

    def _reason(self, orders: Orders) -> str:
        """Why this node has no result for a test, should it lack one."""
        left_out = orders["ending"].get("left_out", {}).get(self.node.host)
        reason = self.own.get("blocked") or (left_out and f"blocked by {left_out}") or orders["ending"]["reason"]
        usual = (
            "this run only collected an earlier job" if orders["job_id"] else "too few healthy nodes were in the run"
        )
        return reason or usual
