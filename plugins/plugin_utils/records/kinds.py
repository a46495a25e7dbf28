"""The main kinds of evidence, and what each holds. An inventory's shape is in module_utils/base/facts.py."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

from ...module_utils.base.machine import Facts
from ...module_utils.jobs.status import StepResult
from ..config.criteria import Origin

INVENTORY, CONTACT, PLAN, STEP = "inventory", "contact", "plan", "step"
REPAIR, WAIVER = "repair", "waiver"
"""Each is recorded when a run first meets it, which fixes the findings that it can cover."""
OWED = "owed"
"""A reading of the kind in its label is about to be taken."""
COPY, SEEN = "copy", "seen"
"""What a node handed over, and the ids of the jobs and copies that need not be fetched again."""
CLOSED, NOTE = "closed", "note"
"""Kinds of copies: the findings that a record had closed, and an attestation or another server's repair."""
REFUSED = "refused"
"""The state of a plan that the node would not start."""


class StoredContact(TypedDict):
    """A failure to read the node."""

    problem: str


class StoredPlan(TypedDict):
    """A plan of load tests, recorded whenever its state changes."""

    id: str
    """The job's. Empty for a refused plan."""
    state: str
    """A JobState, or REFUSED."""
    reason: str
    keys: list[str]


class _LeftAtTheEnd(TypedDict, total=False):
    on_record_of: str
    """The host whose record had all this by the end of the run."""


class StoredCopy(_LeftAtTheEnd):
    """Evidence that the node kept, or a step of a job that it ran for another record."""

    kind: str
    label: str
    run: str
    recorded_at: float
    data: Facts


class _SinceFormat1(TypedDict, total=False):
    origin: Origin
    watch: dict[str, StoredRule]
    """Of a step: the rules for its watch that the site had changed, by check id."""


class StoredRule(_SinceFormat1):
    stage: str
    source: str
    limits: Mapping[str, object]


class StoredStep(StepResult, total=False):
    """A step's result, with what was asked for and of which parts."""

    key: str
    kind: str
    params: Mapping[str, object]
    rule: StoredRule
    trial_for: list[str]
    step_id: str
    job_id: str
    identity: dict[str, dict[str, str]]
