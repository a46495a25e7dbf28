"""The main kinds of evidence, and what each holds. An inventory's shape is in module_utils/base/facts.py."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

from ...module_utils.jobs.status import StepResult

INVENTORY, CONTACT, PLAN, STEP = "inventory", "contact", "plan", "step"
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


class StoredRule(TypedDict):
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
