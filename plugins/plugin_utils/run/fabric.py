"""The fabric stage. Every node reads its NICs, the head node runs one job for all, and every node is read again.

Between two polls, `coordinate` sees every host's state and gives its orders through the fleet's state.
"""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.collect.nics import NicFacts
from ...module_utils.tools.fabric.params import FabricNode
from ..checks.fabric.rails import nic_identity, rails_of, rccl_variables
from ..checks.network.cabling import switch_of
from ..checks.nic import NIC_COUNTERS
from ..config.rccl_env import fallback_variables
from ..verdict.fabric import FABRIC_PLAN, FabricPlan, NodeAtStart, running_plan
from ..verdict.node_report import NodeReport
from ..verdict.plan import fabric_obstacles, fabric_tests_done
from .errors import ModuleFailed
from .fabric_head import HeadNode, forced_checks, show_waiting
from .fabric_state import FabricState, JobKey, Orders, Phase
from .fabric_watch import end_watch, start_watch
from .job_key import authorize_key, remove_keys
from .node import NodeRun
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
        if obstacles := fabric_obstacles(report):
            return {"phase": Phase.READY, "blocked": obstacles}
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
        switches = (switch_of(facts.get("settings", {}).get(rail["device"], {})) for rail in rails)
        return {
            "address": self.settings["fabric_address"] or self.node.host,
            "hostname": report.history.last_known["host"]["hostname"] or self.node.host,
            "group": self.settings["group"] or "",
            "rails": rails,
            "switches": [switch["chassis"] if switch else None for switch in switches],
            "ping": facts.get("ping"),
            "env": rccl_variables(rails),
            "fallback_env": fallback_variables(facts, rails),
            "default_address": None if self.settings["fabric_address"] else facts.get("default_address"),
            "results": fabric_tests_done(report),
        }

    def _authorize(self, key: JobKey) -> bool:
        start_watch(self.node, key)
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
        if job or "key" in orders or "key" in self.own:
            end_watch(self.node, plan.get("key"), ending.get("ended_at", 0))
        if job:
            self._record_counters(plan)
        # The record of a job that this run started already lists what was forced.
        repeats = [] if job and job["id"] == ending.get("started") else forced_checks(self.settings)
        closing = {
            "job": None,
            "reason": self._reason(orders),
            "blockers": self._blockers(orders),
            "repeats": repeats,
            "cancelled": ending.get("cancelled"),
        }
        self.node.record(FABRIC_PLAN, closing)

    def _record_counters(self, plan: FabricPlan) -> None:
        rebooted = self.node.read_inventory(after_load=True)["host"]["boot_id"] != plan["boot_id"]
        after = {name: nic["counters"] for name, nic in self.node.read_nics().get("nics", {}).items()}
        counters = {"before": plan["counters"], "after": after, "rebooted": rebooted}
        self.node.record_reading(NIC_COUNTERS, {**counters, "identity": plan["identity"]})

    def _blockers(self, orders: Orders) -> list[str]:
        left_out = orders["ending"].get("left_out", {}).get(self.node.host)
        return self.own.get("blocked") or ([left_out] if left_out else [])

    def _reason(self, orders: Orders) -> str:
        """Why this node has no result for a test, should it lack one."""
        blockers = self._blockers(orders)
        reason = f"blocked by {', '.join(blockers[:4])}" if blockers else orders["ending"]["reason"]
        usual = (
            "this run only collected an earlier job" if orders["job_id"] else "too few healthy nodes were in the run"
        )
        return reason or usual
