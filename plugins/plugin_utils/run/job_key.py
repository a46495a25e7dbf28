"""Lets the head node ssh to the others for as long as one fabric job lasts.

Each node's record says that it may hold the key before it does, so any later run knows what to remove.
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ...module_utils.base.machine import Facts
from ..verdict.fabric import JOB_KEY, keys_held, running_plan

if TYPE_CHECKING:
    from .node import NodeRun

SPARE_LIFETIME_S = 86400  # Failed runs are repeated and traced, which no estimate covers.
SPARE_PATIENCE_S = 600
SITE_SSH = ("plm_rsh_args", "plm_rsh_agent", "plm_ssh_args", "plm_ssh_agent")
FORBIDDEN = "acceptance_fabric_job_key is false, so no ssh key was made for the job"


def offer_key(head: NodeRun, members: Mapping[str, NodeRun], steps: Sequence[Facts]) -> Facts:
    """`needed` lists the nodes that must authorize the key, and `notes` says why a node gets none."""
    settings, notes, peers = head.settings, {}, {}
    if settings["fabric_launcher"] != "mpirun" or set(SITE_SSH) & set(settings["fabric_launcher_args"] or ()):
        return {}
    for host, member in members.items():
        own = member.state["fabric"]
        if not (settings["fabric_job_key"] and member.settings["fabric_job_key"]):
            notes[host] = FORBIDDEN
        elif own["ssh"]:
            peers[host] = {**own["ssh"], **{name: own["node"][name] for name in ("address", "default_address")}}
        elif own["ssh_problem"]:
            notes[host] = f"no ssh key was made for the job: {own['ssh_problem']}"
    if not set(peers) - {head.host}:
        return {"notes": notes}
    key: Facts = {"ids": [secrets.token_hex(8)], "user": settings["fabric_user"] or "root"}
    head.record(JOB_KEY, {"id": key["ids"][0], "held": True})
    patience_s = max(member.settings["grace_seconds"] + member.settings["poll_seconds"] for member in members.values())
    reply = head.call("job_key", state="offered", peers=peers, patience_s=patience_s + SPARE_PATIENCE_S, **key)
    lifetime_s = SPARE_LIFETIME_S + 3 * sum(step["expected_s"] for step in steps)
    grant = {**key, "public_key": reply.get("public_key"), "sources": reply.get("sources"), "lifetime_s": lifetime_s}
    return {
        "id": key["ids"][0],
        "notes": notes,
        "needed": reply["needed"],
        "config": reply["ssh_config"],
        "grant": grant,
    }


def authorize_key(visit: NodeRun, key: Facts) -> None:
    visit.record(JOB_KEY, {"id": key["id"], "held": True})
    visit.call("job_key", state="authorized", **key["grant"])


def remove_keys(visit: NodeRun, but: str | None = None) -> None:
    if ids := [key_id for key_id in keys_held(visit.history()) if key_id != but]:
        kept = visit.call("job_key", state="absent", ids=ids)["kept"]
        for key_id in ids:
            visit.record(JOB_KEY, {"id": key_id, "held": key_id in kept, "problem": kept.get(key_id, "")})


def remove_leftover_keys(visit: NodeRun) -> None:
    """Those of jobs that have ended, or that never began."""
    if visit.session.fleet["check_mode"]:
        return
    plan = running_plan(visit.history()) or {}
    # The head node keeps its key for as long as the job runs, so its record shows whether the others still need theirs.
    head = plan["job"]["head"] if plan.get("key") else visit.host
    needed = head != visit.host and plan["key"] in keys_held(visit.history(head))
    remove_keys(visit, but=plan["key"] if needed else None)
