"""Each node of a fabric job watches itself, as in its own load tests, until the job is collected."""

from __future__ import annotations

import contextlib
import secrets
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...module_utils.base.facts import Inventory
from ...module_utils.base.job_store import JobState
from ...module_utils.base.machine import Facts
from ...module_utils.jobs.status import JobStatus
from ..checks.fabric_watch import FABRIC_WATCH
from ..checks.nic import NIC_COUNTERS
from ..model.checks import wants_load
from ..records.kinds import COPY
from ..verdict.fabric import FABRIC_OWNER, FOREIGN_JOB, running_plan
from ..verdict.step_findings import gpus_of_model
from ..verdict.watch_rules import watch_limits
from .errors import ModuleFailed
from .fabric_state import JobKey
from .node_copies import copy_if_faulty

if TYPE_CHECKING:
    from .node import NodeRun

WATCHED_OF_A_GPU = ("hops", "counters", "bad_pages", "xgmi_links", "gpu_metrics")


def start_watch(node: NodeRun, key: JobKey) -> None:
    """A node that cannot keep a watch is tested all the same, and its verdict says that it was not watched."""
    history, profile, tool_timeout_s = node.history(), node.settings.profile, node.settings["tool_timeout_seconds"]
    at_rest = {
        address: {name: value for name, value in gpu.items() if name in WATCHED_OF_A_GPU}
        for address, gpu in gpus_of_model(history.last_known, profile.data["gpu"]).items()
    }
    evidence = {"identity": history.identity, "limits": watch_limits(profile.rules), "gpus": at_rest}
    step = {"key": FABRIC_WATCH, "kind": "idle", "timeout_s": key["lifetime_s"], "tool_timeout_s": tool_timeout_s}
    with contextlib.suppress(ModuleFailed):
        node.jobs(
            fabric_watch=True,
            cancel=True,
            steps=[step],
            owner=f"{FABRIC_OWNER} {secrets.token_hex(4)}",  # Or an uncollected one would keep it out.
            context={
                "key": key["id"],
                "head": key["head"],
                "evidence": evidence,
                "start": node.state["fabric"].get("start"),
            },
            results=False,
        )


def _as_evidence(watch: JobStatus, job_ended_at: float = 0) -> Facts:
    """A reboot is no fault if the node was shut down in good order, once the job was over."""
    step = watch["steps"][0]
    result: Facts = {key: value for key, value in step.get("result", {}).items() if key != "files"}
    rebooted = result["ended_at"] < job_ended_at if result.get("shut_down") else result.get("rebooted", False)
    return {**result, **watch["context"]["evidence"], "uid": step["id"], "rebooted": rebooted}


def _ended(node: NodeRun, cancel: bool) -> Iterator[JobStatus]:
    """Each is marked as collected once the caller has recorded them all."""
    watches = node.jobs(fabric_watch=True, cancel=cancel)["jobs"]
    ended = [watch for watch in watches if watch["state"] != JobState.RUNNING]
    yield from ended
    if ended:
        node.jobs(fabric_watch=True, collected=[watch["id"] for watch in ended], results=False)


def _record_if_faulty(node: NodeRun, watch: JobStatus) -> None:
    """As a copy, which can open a finding and close none: nothing shows that any traffic ran meanwhile."""
    data = _as_evidence(watch)
    raw = data.pop("raw", None)
    if copy := copy_if_faulty(node.settings, FABRIC_WATCH, data, data.get("ended_at", watch["created_at"])):
        node.record(COPY, {**copy, "raw": raw}, FABRIC_WATCH)


def end_watch(node: NodeRun, key_id: str | None, job_ended_at: float) -> None:
    """`key_id` is that of the job which is being collected, if there is one."""
    for watch in _ended(node, cancel=True):
        if watch["context"]["key"] == key_id:
            node.record_reading(FABRIC_WATCH, {**_as_evidence(watch, job_ended_at), "key": key_id})
        else:
            _record_if_faulty(node, watch)
    if key_id and all(piece.data.get("key") != key_id for piece in node.history().of_kind(FABRIC_WATCH)):
        node.record(FABRIC_WATCH, {"key": key_id})


def _record_nic_faults(node: NodeRun, watch: JobStatus, facts: Inventory) -> None:
    """Counters that are lost leave a gap, which only new traffic closes."""
    if not (start := watch["context"].get("start")):
        return
    nics = node.call("nic_inventory", timeout_s=node.settings["tool_timeout_seconds"]).get("nics")
    before = start["counters"]
    after = {name: nic["counters"] for name, nic in nics.items()} if nics else {name: {} for name in before}
    data = {"before": before, "after": after, "rebooted": start["boot_id"] != facts["host"]["boot_id"]}
    data |= {"identity": start["identity"], "uid": watch["id"], "unanswered": True}
    if copy := copy_if_faulty(node.settings, NIC_COUNTERS, data, time.time()):
        node.record(COPY, copy, NIC_COUNTERS)


def take_in_watches(node: NodeRun, facts: Inventory) -> None:
    """Those of jobs that this record will not collect. A run that starts no load leaves a running one alone."""
    if not facts.get("fabric_watches"):
        return
    if not running_plan(node.history()):
        for watch in node.jobs(fabric_watch=True, results=False)["jobs"]:
            node.record(FOREIGN_JOB, {"head": watch["context"]["head"]})
    elif not node.settings["force"]:
        return
    for watch in _ended(node, cancel=wants_load(node.settings["stages"])):
        _record_if_faulty(node, watch)
        _record_nic_faults(node, watch, facts)
