"""What a node's fabric evidence says beyond its latest results: running jobs, void passes, keys that are left."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypedDict, cast

from ...module_utils.base.facts import Inventory
from ...module_utils.collect.nics import NicFacts
from ..checks.catalog import check_of
from ..checks.fabric.check import TESTS
from ..checks.fabric.findings import worst_of
from ..checks.fabric.rails import nic_identity
from ..checks.nic import NICS
from ..model.checks import (
    ACCEPTABLE,
    FAIL,
    NOT_RUN,
    WARN,
    Finding,
    Reason,
    Rule,
)
from ..records.run import Evidence
from .fabric_cluster import review_cluster
from .fabric_plan import LAUNCH, is_measured
from .history import History
from .identity import Identity
from .network import changed_path, review_network
from .node_report import NodeReport
from .results import Result, blocked, result_of, safely

if TYPE_CHECKING:
    from .fleet import Fleet

FABRIC_OWNER = "instinct.acceptance.fabric"
FABRIC_PLAN, JOB_KEY = "fabric-plan", "job-key"
FOREIGN_JOB = "foreign-fabric-job"
"""The node was found in a job that this record did not start, and that nobody has collected."""


class FabricJob(TypedDict):
    head: str
    id: str


class NodeAtStart(TypedDict, total=False):
    identity: Identity
    nics: dict[str, str]
    counters: dict[str, dict[str, int]]
    boot_id: str | None


class FabricPlan(NodeAtStart, total=False):
    """Each node records one when a job starts, and one with no `job` when the stage ends."""

    job: FabricJob | None
    reason: str
    """Why tests did not run."""
    blockers: list[str]
    """The node's own checks behind that reason, if any are. Format 1 lacks it."""
    key: str | None
    repeats: list[str]
    """The checks that `acceptance_force` asked for again."""
    cancelled: str | None
    """The id of the job, if it was cancelled."""
    forced_in_vain: bool
    """Format 1 has this in place of `repeats`, for all checks."""


def _plan_in(piece: Evidence) -> FabricPlan:
    return cast(FabricPlan, piece.data)


def running_plan(history: History) -> FabricPlan | None:
    plans = history.of_kind(FABRIC_PLAN)
    return _plan_in(plans[-1]) if plans and plans[-1].data.get("job") else None


def running_job(history: History) -> FabricJob | None:
    plan = running_plan(history)
    return plan["job"] if plan else None


def keys_held(history: History) -> dict[str, str]:
    """The ssh keys of fabric jobs that the node may still hold, each with the reason if a removal failed."""
    latest = {piece.data["id"]: piece.data for piece in history.of_kind(JOB_KEY) if not piece.damage}
    return {key_id: data.get("problem", "") for key_id, data in latest.items() if data["held"]}


def _keys_left(node: NodeReport) -> Iterator[Result]:
    rule = node.settings.profile.rules.get(LAUNCH)
    if not rule or running_plan(node.history):
        return
    for key_id, problem in keys_held(node.history).items():
        observed = f"the ssh key instinct-acceptance-{key_id} has not been removed: {problem or 'no answer'}"
        found = Finding(WARN, observed, remedy="The next run that reaches this node tries again.")
        yield replace(result_of(rule, found), earlier=True)


def _was_to_be_repeated(check_id: str, result: Evidence, history: History) -> bool:
    """Whether a later run was forced to repeat this test. Only cancelling its job withdraws the wish."""
    later = [_plan_in(piece) for piece in history.of_kind(FABRIC_PLAN) if piece.stamp > result.stamp]
    cancelled = {plan.get("cancelled") for plan in later}
    return any(
        (check_id in plan.get("repeats", []) or plan.get("forced_in_vain"))
        and not (plan["job"] and plan["job"]["id"] in cancelled)
        for plan in later
    )


def _nics_at_rest(facts: Inventory) -> dict[str, str]:
    nics = facts.get("host", {}).get("nic_firmware", {})
    return {device: f"{nic['model']} with firmware {nic['version']}" for device, nic in nics.items()}


def _swapped_since_their_reading(history: History) -> list[str]:
    then, now = (
        history.of_kind(NICS)[-1].data.get("nics", {}),
        history.last_known.get("host", {}).get("nic_firmware", {}),
    )
    return [name for name, nic in now.items() if name in then and nic.get("guid") not in (None, then[name]["guid"])]


def unless_void(result: Result, node: NodeReport) -> Result:
    """A pass belongs to the NICs and paths that earned it, and counts only until someone asks for the test again."""
    history = node.history
    if not is_measured(result) or result.finding.status not in ACCEPTABLE or not result.evidence:
        return result
    then, now = result.evidence.data["nics"], nic_identity(cast(NicFacts, history.of_kind(NICS)[-1].data))
    # Every run reads the NICs' firmware and GUIDs, also without this stage.
    then, now = then | _nics_at_rest(history.facts_at(result.evidence)), now | _nics_at_rest(history.last_known)
    if history.in_service:  # Other firmware, or another path, is drift.
        then, now = ({at: nic.split()[0] for at, nic in nics.items()} for nics in (then, now))
    if changed := [address for address in then if then[address] != now.get(address)]:
        observed = f"the result is void: the NIC at {changed[0]} was {then[changed[0]]}"
    elif swapped := _swapped_since_their_reading(history):
        observed = f"the result is void: {swapped[0]} is another NIC now"
    elif not history.in_service and (moved := changed_path(node, result.id, result.evidence)):
        observed = f"the result is void: {moved}"
    elif _was_to_be_repeated(result.id, result.evidence, history):
        observed = f"the result of {result.evidence.recorded_at} was to be repeated"
    else:
        return result
    return replace(result, finding=Finding(NOT_RUN, observed, remedy="Repeat it."), evidence=None)


def _awaited(job: FabricJob) -> Finding:
    remedy = f"Run the fabric stage again with {job['head']} to collect it. If that node is gone, set acceptance_force."
    return Finding(NOT_RUN, f"job {job['id']} on {job['head']} has yet to report", remedy=remedy)


def _uncollected(node: NodeReport) -> Iterator[Result]:
    """A node that is part of a running job is under test, whatever it passed before and whichever stages are chosen."""
    job, rule = running_job(node.history), node.settings.profile.rules.get(LAUNCH)
    if job and rule and not any(result.in_progress and result.stage == "fabric" for result in node.results):
        yield replace(result_of(rule, _awaited(job)), in_progress=True)


def _foreign_jobs(node: NodeReport, fleet: Fleet) -> Iterator[Result]:
    """Such a job's results are on its head node, which hands over the failures once the job has ended."""
    rule = node.settings.profile.rules.get(LAUNCH)
    for head, piece in {it.data["head"]: it for it in node.history.of_kind(FOREIGN_JOB) if not it.damage}.items():
        readings = fleet.ledger.records[head].history.inventories if head in fleet.ledger.records else []
        jobs = (it.inventory.get("jobs") for it in readings if it.run >= piece.run and it.inventory["privileged"])
        busy = (it is None or any(job["running"] and job["owner"] == FABRIC_OWNER for job in it) for it in jobs)
        if rule and all(busy):
            observed = (
                f"it was in a fabric job on {head} that was started from another acceptance_dir, and has yet to report"
            )
            remedy = f"Run accept.yml with {head} too, once that job has ended. If that node is gone, waive this."
            yield result_of(rule, Finding(NOT_RUN, observed, subject=head, remedy=remedy), piece)


def _explained(result: Result, history: History) -> Result:
    """Say why a test has not run."""
    plans = history.of_kind(FABRIC_PLAN)
    if result.stage != "fabric" or result.status != NOT_RUN or not plans or plans[-1].damage:
        return result
    if result.earlier and not plans[-1].data["job"]:
        return result
    if job := plans[-1].data["job"]:
        return replace(result, finding=_awaited(job), in_progress=True)
    before = "" if result.finding.code == Reason.NOT_RUN_YET else f"{result.finding.observed}; "
    finding = Finding(NOT_RUN, before + plans[-1].data["reason"], remedy="Deal with that first.")
    return replace(result, finding=blocked(finding, plans[-1].data.get("blockers", ())))


def _earlier(node: NodeReport, rule: Rule) -> Iterator[Result]:
    """A failure that the ledger does not hold against this node is still worth a look once the test passes."""
    if any(result.id == rule.id and result.status not in ACCEPTABLE for result in node.results):
        return
    check = check_of(rule)
    for piece in reversed(node.history.of_kind(check.evidence.format(id=rule.id))[:-1]):
        if piece.damage or node.history.identity_at(piece)["parts"] != node.history.identity["parts"]:
            continue
        if found := _left_over(safely(partial(check.judge, piece.data, rule)), piece.recorded_at):
            yield replace(result_of(rule, found, piece), earlier=True)


def _left_over(findings: list[Finding], recorded_at: str) -> Finding | None:
    found = worst_of(findings)
    observed = f"at {recorded_at}: {found.observed}"
    if not found.lasts and (found.status == FAIL or found.code == Reason.CANNOT_TELL_WHICH_NODE):
        remedy = "It passes now. Make sure that a repair explains that, and that the fault does not come and go."
        return replace(found, status=WARN, observed=f"failed {observed}", remedy=remedy)
    return None


def review_fabric(fleet: Fleet) -> None:
    nodes = [node for node in fleet.nodes.values() if node.history.of_kind(FABRIC_PLAN)]
    for node in nodes:
        node.results = [_explained(unless_void(result, node), node.history) for result in node.results]
        rules = [rule for check_id in (*TESTS, "nic.counters") if (rule := node.settings.profile.rules.get(check_id))]
        fleet.add(node.host, [*_uncollected(node), *_keys_left(node)])
        fleet.add(node.host, [result for rule in rules for result in _earlier(node, rule)])
    for node in fleet.nodes.values():
        fleet.add(node.host, _foreign_jobs(node, fleet))
    review_network(fleet)
    if nodes:
        review_cluster(fleet)
