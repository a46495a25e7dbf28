"""What the hosts of the fabric stage tell `coordinate`, and the orders that it gives them."""

from __future__ import annotations

from typing import TypedDict

from ...module_utils.base.words import Word
from ...module_utils.collect.sshd import SshServer
from ...module_utils.tools.fabric.params import FabricNode
from ..verdict.fabric import FabricJob, NodeAtStart


class Phase(Word):
    """Only the head node gets beyond READY."""

    READY = "ready"
    RUNNING = "running"
    ENDED = "ended"


class KeyGrant(TypedDict):
    """The options with which `job_key` authorizes a key."""

    ids: list[str]
    user: str
    public_key: str | None
    sources: list[str] | None
    lifetime_s: float


class JobKey(TypedDict, total=False):
    id: str
    config: str | None
    needed: list[str]
    """The nodes that must begin to watch themselves before the job starts, whether or not a key was made."""
    keyed: list[str]
    """Those among them that must also authorize the key."""
    head: str
    lifetime_s: float
    grant: KeyGrant
    notes: dict[str, str]
    """Why a node gets no key."""


class Ending(TypedDict, total=False):
    reason: str
    left_out: dict[str, str]
    lost: bool
    """The head node is out of reach, so its job may still be running."""
    ended_at: float
    """Of the last step that ended, by the head node's clock."""
    started: str | None
    """The id of the job, if this run started it."""
    cancelled: str | None
    """The id of the job, if it was cancelled."""


class FabricState(TypedDict, total=False):
    """One host's."""

    phase: Phase
    job: FabricJob
    """An earlier run's, which this host is part of."""
    blocked: list[str]
    """Why it may not take part. If it may, it has the next four."""
    node: FabricNode
    start: NodeAtStart
    ssh: SshServer | None
    ssh_problem: str | None
    refusal: str
    """Why it could not authorize the job's key. Empty once it has."""
    # The head node's
    key: JobKey
    job_id: str
    ending: Ending


class Orders(TypedDict, total=False):
    head: str
    members: list[str]
    job_id: str | None
    """An earlier run's job, to be collected in place of starting one."""
    key: JobKey
    authorized: bool
    ending: Ending
