"""One node's evidence over time."""

from __future__ import annotations

import functools
from collections import defaultdict

from ...module_utils.base.facts import Inventory, OutstandingJob
from ...module_utils.base.job_store import JobState
from ..records.kinds import CONTACT, INVENTORY, PLAN, STEP, StoredPlan
from ..records.run import Evidence
from .identity import Identity, identity_of
from .reparse import parsed_again

OWNER = "instinct.acceptance.accept"


class History:
    def __init__(self, evidence: list[Evidence]) -> None:
        self.evidence = evidence
        self._by_kind: dict[str, list[Evidence]] = defaultdict(list)
        self._identities: dict[str, Identity] = {}
        for piece in evidence:
            self._by_kind[piece.kind].append(piece)

    def of_kind(self, kind: str) -> list[Evidence]:
        return self._by_kind.get(kind, [])

    @functools.cached_property
    def last_contact(self) -> Evidence | None:
        """The latest inventory, or the failure to get one."""
        return next((piece for piece in reversed(self.evidence) if piece.kind in (INVENTORY, CONTACT)), None)

    @property
    def current(self) -> Evidence | None:
        """The inventory that describes the node now, if one does."""
        latest = self.last_contact
        return latest if latest and latest.kind == INVENTORY and not latest.damage else None

    @functools.cached_property
    def inventories(self) -> list[Evidence]:
        return [piece for piece in self.of_kind(INVENTORY) if not piece.damage]

    @property
    def last_known(self) -> Inventory:
        return self.inventories[-1].inventory if self.inventories else {}

    def inventory_at(self, piece: Evidence) -> Evidence | None:
        return next((inventory for inventory in reversed(self.inventories) if inventory.stamp <= piece.stamp), None)

    def identity_at(self, piece: Evidence | None) -> Identity:
        """A step brings the identity that its plan was made for. Other evidence has that of the inventory before it."""
        if piece and piece.data.get("identity"):
            return dict(piece.data["identity"])
        inventory = self.inventory_at(piece) if piece else None
        if inventory is None:
            return identity_of({})
        if inventory.path not in self._identities:
            self._identities[inventory.path] = identity_of(inventory.inventory)
        return self._identities[inventory.path]

    @property
    def identity(self) -> Identity:
        return self.identity_at(self.inventories[-1] if self.inventories else None)

    def identity_up_to(self, piece: Evidence) -> Identity:
        """As `identity_at`, but a GPU too broken to give its serial is taken for the one last seen in its slot."""
        identity, parts = self.identity_at(piece), {}
        for inventory in self.inventories:
            if inventory.stamp < piece.stamp:
                parts.update(self.identity_at(inventory)["parts"])
        named = {key.rpartition(" ")[0] for key in identity["parts"]}
        remembered = {key: value for key, value in parts.items() if key.rpartition(" ")[0] not in named}
        return {**identity, "parts": {**remembered, **identity["parts"]}}

    @functools.cached_property
    def steps(self) -> dict[str, list[Evidence]]:
        """By check id. Two controllers may both have recorded a step; it counts once."""
        by_check: dict[str, dict[str, Evidence]] = defaultdict(dict)
        for piece in self.of_kind(STEP):
            by_check[piece.label].setdefault(piece.step.get("step_id", piece.path), piece)
        return {
            check_id: [parsed_again(piece, self.facts_at(piece)) for piece in pieces.values()]
            for check_id, pieces in by_check.items()
        }

    def facts_at(self, piece: Evidence) -> Inventory:
        inventory = self.inventory_at(piece)
        return inventory.inventory if inventory else {}

    def trial_that_called_off(self, key: str) -> Evidence | None:
        """The trial because of which the latest plan with this step left it out."""
        job_id = next((plan["id"] for plan in reversed(self.plans) if key in plan["keys"]), None)
        trials = (piece for piece in self.of_kind(STEP) if key in piece.step.get("called_off", []))
        return next((piece for piece in trials if piece.step["job_id"] == job_id), None)

    @property
    def step_ids(self) -> list[str]:
        return [piece.step["step_id"] for piece in self.of_kind(STEP) if not piece.damage]

    @functools.cached_property
    def plans(self) -> list[StoredPlan]:
        return [piece.plan for piece in self.of_kind(PLAN) if not piece.damage]

    def planned_again(self, key: str, result: Evidence) -> bool:
        """Whether a later plan was to repeat this step. Only cancelling that plan withdraws the wish."""
        first: dict[str, Evidence] = {}
        for piece in (piece for piece in self.of_kind(PLAN) if not piece.damage):
            first.setdefault(piece.plan["id"] or piece.path, piece)
        settled = {result.step["job_id"], *(plan["id"] for plan in self.plans if plan["state"] == JobState.CANCELLED)}
        return any(
            piece.stamp > result.stamp and key in piece.plan["keys"] and job_id not in settled
            for job_id, piece in first.items()
        )

    @functools.cached_property
    def unfinished_jobs(self) -> dict[str, list[str] | None]:
        """Jobs whose end is not on record, with their steps' keys where those are known."""
        seen: dict[str, list[str] | None] = {job["id"]: None for job in own_jobs(self.last_known)}
        since = self.inventories[-1].stamp if self.inventories and "jobs" in self.last_known else 0
        # The node keeps the results of a job that was collected into another record. One that it lacks is gone.
        on_node = {*seen, *self.last_known.get("job_ids", [])}
        for piece in self.of_kind(PLAN):
            if piece.plan.get("state") == JobState.RUNNING and (piece.stamp > since or piece.plan["id"] in on_node):
                seen[piece.plan["id"]] = piece.plan["keys"]
        ended = {plan["id"] for plan in self.plans if plan["state"] != JobState.RUNNING}
        return {job_id: keys for job_id, keys in seen.items() if job_id not in ended}


def own_jobs(facts: Inventory) -> list[OutstandingJob]:
    return [job for job in facts.get("jobs") or [] if job["owner"] == OWNER]
