"""Takes into the record what the node has kept and the record lacks: its copies, and the failures of its jobs."""

from __future__ import annotations

import base64
import gzip
import json
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from ...module_utils.base.copy_store import Copy
from ...module_utils.base.facts import Inventory
from ...module_utils.base.job_store import job_number
from ...module_utils.base.machine import Facts
from ...module_utils.jobs.status import JobStatus, StepState, StepStatus
from ...module_utils.jobs.tool_logs import as_bytes
from ..checks.catalog import check_for, check_of
from ..checks.fabric.check import EVIDENCE
from ..config.profile import Profile
from ..model.checks import ACCEPTABLE, Rule
from ..records.kinds import COPY, SEEN, STEP, StoredCopy, StoredStep
from ..verdict.entries import Kind, kind_of
from ..verdict.fabric import FABRIC_OWNER, FABRIC_PLAN
from ..verdict.fabric_plan import FabricStep, shares_of
from ..verdict.history import OWNER, History
from ..verdict.identity import identity_of
from ..verdict.node_record import stored_rule, watch_criteria
from ..verdict.same_load import step_key
from ..verdict.step_findings import step_findings
from .errors import ModuleFailed
from .node_copies import copy_id_of, copy_if_faulty

if TYPE_CHECKING:
    from .node import NodeRun


def as_evidence(job: JobStatus, step: StepStatus) -> Facts:
    about = {key: value for key, value in step.items() if key in ("key", "kind", "params", "rule", "trial_for")}
    context, data = job["context"], {**step["result"], **about, "step_id": step["id"], "job_id": job["id"]}
    if job["owner"] == OWNER:
        return {**data, "identity": context["identity"]}
    # A tool's module notes the serials alone, and in format 1 nothing.
    serials = identity_of(context["node"]) if isinstance(context.get("node"), dict) else None
    return {**data, "identity": {**serials, "setup": {}}} if serials else data


def _unpacked(copy: Copy) -> StoredCopy:
    try:
        stored: StoredCopy = json.loads(gzip.decompress(base64.b64decode(copy["content"])))
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ModuleFailed(f"the node's copy {copy['id']} of earlier evidence is damaged: {error}") from error
    return stored


def _unknown_jobs(history: History, facts: Inventory) -> list[str]:
    """The node's own plans are followed in the usual way until they are collected, and any job while it runs."""
    known = {plan["id"] for plan in history.plans}
    known.update(job["id"] for job in facts.get("jobs") or [] if job["running"] or job["owner"] == OWNER)
    known.update(piece.data["job"]["id"] for piece in history.of_kind(FABRIC_PLAN) if piece.data.get("job"))
    known.update(job_id for piece in history.of_kind(SEEN) for job_id in piece.data.get("ids", []))
    return [job_id for job_id in facts.get("job_ids", []) if job_id not in known]


def _rule_of_tool(step: StepStatus, profile: Profile) -> Rule | None:
    """A tool's module alone has no rule, so it is held to the profile's check of that tool."""

    def uses_tool(rule: Rule) -> bool:
        plan = check_for(rule.id).steps
        return bool(plan and any(own.kind == step["kind"] for own in plan(rule)))

    rules = filter(uses_tool, profile.rules.values())
    return min(rules, key=lambda rule: (rule.name not in step["params"].values(), not rule.enabled), default=None)


def _kinds_of_trouble(step: StoredStep, facts: Inventory, its_rule: Rule, profile: Profile) -> set[Kind]:
    """Under the rules of its own time, and under today's. Today's may know nothing of such a run, which is no gap."""

    def under(rule: Rule, others: dict[str, Rule]) -> set[Kind]:
        return {kind_of(it) for it in step_findings(step, facts, rule, others) if it.status not in ACCEPTABLE}

    rule = profile.rules.get(its_rule.id, its_rule)
    then = {**profile.rules, **{it.rule.id: it.rule for it in watch_criteria(step, profile)}}
    plan = None if rule is its_rule else check_of(rule).steps
    still_planned = "trial_for" in step or not plan or any(step_key(rule, it) == step["key"] for it in plan(rule))
    return under(its_rule, then) | (under(rule, profile.rules) - (set() if still_planned else {Kind.GAP}))


def _failed_steps(job: JobStatus, facts: Inventory, profile: Profile, repeated: set[str]) -> Iterator[StoredCopy]:
    """Also those of our own that gave no answer, unless their keys are among those `repeated` since."""
    ours = job["owner"] == OWNER
    for step in (step for step in job["steps"] if "result" in step):
        data = as_evidence(job, step)
        if not (rule := stored_rule(step["check"], data["rule"], profile) if ours else _rule_of_tool(step, profile)):
            continue
        data.setdefault("rule", {"stage": rule.stage, "source": rule.source, "limits": rule.limits})
        kinds = _kinds_of_trouble(cast(StoredStep, data), facts, rule, profile)
        if ours and kinds & {Kind.GAP, Kind.CONDITION} and not repeated >= set(step.get("trial_for", [step["key"]])):
            data["unanswered"] = True
        # Someone's own run may have had any parameters, so its speed says nothing.
        if Kind.FAULT in kinds or (Kind.SHORTFALL in kinds and ours) or "unanswered" in data:
            ended_at, run = step["result"].get("ended_at", job["created_at"]), job["context"]["run"] if ours else ""
            yield StoredCopy(kind=STEP, label=rule.id, run=run, recorded_at=ended_at, data=data)


def _keys_done_since(job: JobStatus, listed: list[JobStatus]) -> set[str]:
    later = (it for it in listed if it["owner"] == OWNER and job_number(it["id"]) > job_number(job["id"]))
    return {step["key"] for it in later for step in it["steps"] if step["state"] == StepState.DONE}


def _share_out_failures(node: NodeRun, job: JobStatus) -> None:
    """Of a fabric job that no record has collected. Had one done so, each node would have its own copy."""
    session = node.session
    for step in (step for step in cast("list[FabricStep]", job["steps"]) if "result" in step):
        kind = EVIDENCE.format(id=step["check"])
        for host, share in shares_of(step, step["result"].get("trials", [])).items():
            data = {**share, "nics": {}, "head": node.host}
            # The job is fetched only once, so a member outside this run gets its failure too.
            settings = session.settings_of(session.host(host)) if host in session.fleet["hosts"] else node.settings
            if copy := copy_if_faulty(settings, kind, data, job["created_at"]):
                session.archive.add(session.fleet["run_id"], host, COPY, copy, kind)


def _failures_of_jobs(node: NodeRun, job_ids: list[str], facts: Inventory) -> Iterator[tuple[int, StoredCopy]]:
    """With each job's number. They are fetched one at a time, since each may have megabytes of output."""
    uncollected = {job["id"] for job in facts.get("jobs") or []}
    since = [it for it in facts.get("job_ids", []) if job_ids and job_number(it) >= min(map(job_number, job_ids))]
    listed = node.jobs(job_ids=since, results=False)["jobs"] if since else []
    for job_id in (it["id"] for it in listed if it["owner"] != FABRIC_OWNER or it["id"] in uncollected):
        jobs = node.jobs(job_ids=[job_id])["jobs"] if job_id in job_ids else []
        for job in (job for job in jobs if job["id"] == job_id):
            if job["owner"] == FABRIC_OWNER:
                _share_out_failures(node, job)
            else:
                failed = _failed_steps(job, facts, node.settings.profile, _keys_done_since(job, listed))
                yield from ((job_number(job_id), copy) for copy in failed)


def take_in(node: NodeRun, facts: Inventory) -> None:
    """In the order in which the node got them, since a repair answers only what came before it."""
    if not facts.get("copy_ids") and not facts.get("job_ids"):
        return
    history = node.history()
    known, job_ids = set(map(copy_id_of, history.evidence)), _unknown_jobs(history, facts)
    known.update(seen for piece in history.of_kind(SEEN) for seen in piece.data.get("ids", []))
    wanted = [copy_id for copy_id in facts.get("copy_ids", []) if copy_id not in known]
    copies: list[Copy] = node.call("evidence_copy", fetch=wanted)["copies"] if wanted else []
    found = [*_failures_of_jobs(node, job_ids, facts), *((copy["after_job"], _unpacked(copy)) for copy in copies)]
    own_runs = {piece.run for piece in history.evidence}
    for _job, copy in sorted(found, key=lambda pair: pair[0]):
        if copy.get("on_record_of") != node.host or copy["run"] not in own_runs:
            raw, files = copy["data"].pop("raw", None), copy["data"].pop("files", {})
            node.record(COPY, {**copy, "raw": raw}, copy["label"] or copy["kind"], as_bytes(files))
    if job_ids or wanted:
        node.record(SEEN, {"ids": [*job_ids, *wanted]})
