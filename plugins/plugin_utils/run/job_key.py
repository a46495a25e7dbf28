"""Lets the head node ssh to the other nodes of a fabric job, for as long as that lasts.

Each node's record says that it may hold the key before it does, so any later run knows what to remove.
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ...module_utils.jobs.ssh_key.key_offer import Peer
from ..verdict.fabric import JOB_KEY, keys_held, running_plan
from ..verdict.fabric_plan import FabricStep
from .fabric_state import JobKey, KeyGrant

if TYPE_CHECKING:
    from .node import NodeRun

SPARE_LIFETIME_S = 86400  # Failed runs are repeated and traced, which no estimate covers.
SPARE_PATIENCE_S = 600
SITE_SSH = ("plm_rsh_args", "plm_rsh_agent", "plm_ssh_args", "plm_ssh_agent")
FORBIDDEN = "acceptance_fabric_job_key is false, so no ssh key was made for the job"


def _peers(head: NodeRun, members: Mapping[str, NodeRun]) -> tuple[dict[str, Peer], dict[str, str]]:
    """The nodes that can get a key, and why each of the others cannot."""
    peers: dict[str, Peer] = {}
    notes = {}
    for host, member in members.items():
        own = member.state["fabric"]
        if not (head.settings["fabric_job_key"] and member.settings["fabric_job_key"]):
            notes[host] = FORBIDDEN
        elif ssh := own["ssh"]:
            peers[host] = {**ssh, "address": own["node"]["address"], "default_address": own["node"]["default_address"]}
        elif own["ssh_problem"]:
            notes[host] = f"no ssh key was made for the job: {own['ssh_problem']}"
    return peers, notes


def new_membership(head: NodeRun, members: Mapping[str, NodeRun], steps: Sequence[FabricStep]) -> JobKey:
    lifetime_s = SPARE_LIFETIME_S + 3 * sum(step["expected_s"] for step in steps)
    others = [host for host in members if host != head.host]
    return {"id": secrets.token_hex(8), "head": head.host, "needed": others, "lifetime_s": lifetime_s}


def offer_key(head: NodeRun, members: Mapping[str, NodeRun], membership: JobKey) -> JobKey:
    """Returns what is to be added to `membership`."""
    settings = head.settings
    if settings["fabric_launcher"] != "mpirun" or set(SITE_SSH) & set(settings["fabric_launcher_args"] or ()):
        return {}
    peers, notes = _peers(head, members)
    if not set(peers) - {head.host}:
        return {"notes": notes}
    key_id, lifetime_s, user = membership["id"], membership["lifetime_s"], settings["fabric_user"] or "root"
    head.record(JOB_KEY, {"id": key_id, "held": True})
    patience_s = max(member.settings["grace_seconds"] + member.settings["poll_seconds"] for member in members.values())
    reply = head.call(
        "job_key", state="offered", ids=[key_id], user=user, peers=peers, patience_s=patience_s + SPARE_PATIENCE_S
    )
    grant = KeyGrant(
        ids=[key_id], user=user, public_key=reply.get("public_key"), sources=reply.get("sources"), lifetime_s=lifetime_s
    )
    return {"notes": notes, "keyed": reply["needed"], "config": reply["ssh_config"], "grant": grant}


def authorize_key(node: NodeRun, key: JobKey) -> None:
    if node.host in key.get("keyed", []):
        node.record(JOB_KEY, {"id": key["id"], "held": True})
        node.call("job_key", become=True, state="authorized", **key["grant"])


def remove_keys(node: NodeRun, but: str | None = None) -> None:
    if held := [key_id for key_id in keys_held(node.history()) if key_id != but]:
        kept = node.call("job_key", state="absent", ids=held)["kept"]
        for key_id in held:
            node.record(JOB_KEY, {"id": key_id, "held": key_id in kept, "problem": kept.get(key_id, "")})


def remove_leftover_keys(node: NodeRun) -> None:
    """Those of jobs that have ended, or that never began."""
    if node.session.fleet["check_mode"]:
        return
    plan = running_plan(node.history()) or {}
    job, key_id = plan.get("job"), plan.get("key")
    # The head node keeps its key for as long as the job runs, so its record shows whether the others still need theirs.
    needed = job and job["head"] != node.host and key_id in keys_held(node.history(job["head"]))
    remove_keys(node, but=key_id if needed else None)
