"""The node as a second witness. It keeps a copy of what counts against it, and hands over what a record lacks."""

from __future__ import annotations

import base64
import contextlib
import gzip
import json
import os
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, cast

from ...module_utils.base.copy_store import Copy, job_number
from ...module_utils.base.facts import Inventory
from ...module_utils.base.machine import Facts
from ...module_utils.jobs.status import JobStatus, StepStatus
from ..checks.catalog import check_for, find_check
from ..checks.fabric.check import TESTS
from ..config.waivers_and_repairs import Repair, Waiver, decision_of, is_for_host
from ..model.checks import Rule
from ..records.files import digest
from ..records.kinds import COPY, INVENTORY, JOBS_SEEN, NOTE, REPAIR, STEP, WAIVER, StoredCopy, StoredStep
from ..records.run import Evidence
from ..verdict.entries import Kind, kind_of, lasting_findings
from ..verdict.history import OWNER, History
from ..verdict.identity import Identity, identity_of
from ..verdict.node_record import evidence_kind, is_required, read_by
from ..verdict.step_findings import step_findings
from .errors import ModuleFailed, Unreachable

if TYPE_CHECKING:
    from .node import NodeRun

STATE_DIGITS = 16


def as_evidence(job: JobStatus, step: StepStatus) -> Facts:
    about = {key: value for key, value in step.items() if key in ("key", "kind", "params", "rule", "trial_for")}
    identity = {"identity": job["context"]["identity"]} if job["owner"] == OWNER else {}
    return {**step["result"], **about, "step_id": step["id"], "job_id": job["id"], **identity}


def _unpacked(copy: Copy) -> StoredCopy:
    try:
        stored: StoredCopy = json.loads(gzip.decompress(base64.b64decode(copy["content"])))
    except (ValueError, OSError, EOFError) as error:
        raise ModuleFailed(f"the node's copy {copy['id']} of earlier evidence is damaged: {error}") from error
    return stored


class NodeCopies:
    def __init__(self, node: NodeRun) -> None:
        self.node = node

    def _leave(self, copy_id: str, kind: str, data: Mapping[str, object], identity: Identity) -> None:
        """The record must get the evidence even if the node cannot keep it."""
        if self.node.session.fleet["check_mode"]:
            return
        run = self.node.session.fleet["run_id"]
        copy = StoredCopy(kind=kind, label="", run=run, recorded_at=time.time(), data={**data, "identity": identity})
        content = base64.b64encode(gzip.compress(json.dumps(copy).encode())).decode()
        with contextlib.suppress(Unreachable, ModuleFailed):
            self.node.call("evidence_copy", id=copy_id, content=content)

    def _faults_in(self, kind: str, data: Facts) -> list[tuple[str, str, str]]:
        settings, piece = self.node.settings, Evidence(kind, 0, "", "", data)
        rules = (
            it for it in settings.profile.rules.values() if is_required(it, settings) and evidence_kind(it) == kind
        )
        found = ((rule, read_by(rule, data)) for rule in rules if not check_for(rule.id).compares_results)
        return [
            (rule.id, it.subject, it.observed)
            for rule, findings in found
            for it in lasting_findings(rule, piece, findings)
        ]

    def leave_if_faulty(self, kind: str, data: Facts) -> dict[str, str]:
        """Returns what is to be stored with the reading. A state that was seen last time too is not copied again."""
        if not (faults := self._faults_in(kind, data)):
            return {}
        history = self.node.history()
        own = identity_of(cast(Inventory, data)) if kind == INVENTORY else data.get("identity") or history.identity
        identity, boot = (
            history.remembered(own),
            (data if kind == INVENTORY else history.last_known).get("host", {}).get("boot_id"),
        )
        state = digest(json.dumps([faults, identity, boot], sort_keys=True).encode())[:STATE_DIGITS]
        last = [piece.data.get("copy_id", "") for piece in history.evidence if piece.kind in (kind, REPAIR)][-1:]
        copy_id = last[0] if last and last[0].startswith(state) and kind == INVENTORY else state + os.urandom(4).hex()
        if copy_id not in data.get("copy_ids", []):
            self._leave(copy_id, kind, {**data, "copy_id": copy_id}, identity)
        return {"copy_id": copy_id}

    def leave_results_of(self, fabric_job: str) -> None:
        """Only the head node holds a fabric job."""
        history = self.node.history()
        for rule in (rule for rule in self.node.settings.profile.rules.values() if rule.id in TESTS):
            for piece in history.of_kind(evidence_kind(rule)):
                if piece.data.get("step_id", "").startswith(fabric_job) and self._faults_in(piece.kind, piece.data):
                    self._leave(_copy_id_of(piece), piece.kind, piece.data, piece.data["identity"])

    def record_decisions(self, facts: Inventory) -> None:
        """Each repair and waiver once, before the reading: a repair answers only what is on record before it."""
        settings, host = self.node.settings, self.node.host
        entries: list[Repair | Waiver] = [
            *settings.repairs,
            *(waiver for waiver in settings.waivers if "finding" not in waiver),
        ]
        decisions = {decision_of(entry): entry for entry in entries if is_for_host(entry, host)}
        if self.node.session.fleet["check_mode"] or not decisions:
            return
        history = self.node.history()
        known = {piece.data.get("decision") for piece in history.evidence}
        identity = history.remembered(identity_of(facts))
        for decision, entry in decisions.items():
            kind = WAIVER if "expires" in entry else REPAIR
            copy_id = digest(f"{decision} {identity['parts'].get('system serial')}".encode())[:24]
            data = {kind: entry, "decision": decision, "copy_id": copy_id, "identity": identity}
            if copy_id not in facts.get("copy_ids", []):
                # Another server may have had this name when the repair was made. This one only learns that it is old.
                self._leave(copy_id, NOTE if decision in known and kind == REPAIR else kind, data, identity)
            if decision not in known:
                self.node.record(kind, data)

    def take_in(self, facts: Inventory) -> None:
        """Record, in the node's order, its copies and the failed steps of jobs that this record does not know."""
        if not facts.get("copy_ids") and not facts.get("job_ids"):
            return
        history = self.node.history()
        known = set(map(_copy_id_of, history.evidence))
        wanted = [copy_id for copy_id in facts.get("copy_ids", []) if copy_id not in known]
        copies: list[Copy] = self.node.call("evidence_copy", fetch=wanted)["copies"] if wanted else []
        job_ids = _unknown_jobs(history, facts)
        found = [
            ((job_number(job["id"]), 0), copy) for job in self._jobs(job_ids) for copy in self._failed_steps(job, facts)
        ]
        found += [((copy["after_job"], 1), _unpacked(copy)) for copy in copies]
        for _position, copy in sorted(found, key=lambda pair: pair[0]):
            raw, files = copy["data"].pop("raw", None), copy["data"].pop("files", {})
            attached = {name: text.encode() for name, text in files.items()}
            self.node.record(COPY, {**copy, "raw": raw}, copy["label"] or copy["kind"], attached)
        if job_ids:
            self.node.record(JOBS_SEEN, {"ids": job_ids})

    def _jobs(self, job_ids: list[str]) -> Iterator[JobStatus]:
        """One at a time, since each may have megabytes of output. The fabric's are left to `leave_results_of`."""
        listed = self.node.jobs(job_ids=job_ids, results=False)["jobs"] if job_ids else []
        for job_id in [job["id"] for job in listed if job["id"] in job_ids and job["owner"] in (OWNER, "")]:
            yield next(job for job in self.node.jobs(job_ids=[job_id])["jobs"] if job["id"] == job_id)

    def _rule_of(self, job: JobStatus, step: StepStatus) -> Rule | None:
        """A tool's module alone has none, so it is held to the profile's check of that tool."""
        profile = self.node.settings.profile
        if job["owner"] == OWNER:
            stored, check = step["rule"], find_check(step["check"])
            limits = {**(check.defaults if check else {}), **stored["limits"]}
            return (
                Rule(step["check"], stored["stage"], stored["source"], limits, profile.data["gpu"]) if check else None
            )
        of_tool = [
            it
            for it in profile.rules.values()
            if (plan := check_for(it.id).steps) and any(own.kind == step["kind"] for own in plan(it))
        ]
        return min(of_tool, key=lambda rule: (not rule.enabled, rule.name not in step["params"].values()), default=None)

    def _failed_steps(self, job: JobStatus, facts: Inventory) -> Iterator[StoredCopy]:
        profile = self.node.settings.profile
        for step in (step for step in job["steps"] if "result" in step):
            if not (rule := self._rule_of(job, step)):
                continue
            data = {
                "rule": {"stage": rule.stage, "source": rule.source, "limits": rule.limits},
                **as_evidence(job, step),
            }
            rules = (rule, profile.rules.get(rule.id, rule))
            kinds = {
                kind_of(found) for it in rules for found in step_findings(cast(StoredStep, data), facts, it, profile)
            }
            # Someone's own run may have had any parameters, so its speed says nothing.
            if Kind.FAULT in kinds or (Kind.SHORTFALL in kinds and job["owner"] == OWNER):
                ended_at = step["result"].get("ended_at") or step["started_at"] or job["created_at"]
                run = job["context"].get("run", "") if job["owner"] == OWNER else ""
                yield StoredCopy(kind=STEP, label=rule.id, run=run, recorded_at=ended_at, data=data)


def _copy_id_of(piece: Evidence) -> str:
    return piece.data.get("copy_id") or digest(piece.uid.encode())[:24]


def _unknown_jobs(history: History, facts: Inventory) -> list[str]:
    """Those that are running or not yet collected are followed in the usual way."""
    known = {plan["id"] for plan in history.plans} | {job["id"] for job in facts.get("jobs") or []}
    known.update(job_id for piece in history.of_kind(JOBS_SEEN) for job_id in piece.data.get("ids", []))
    return [job_id for job_id in facts.get("job_ids", []) if job_id not in known]
