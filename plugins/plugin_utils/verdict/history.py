"""One node's evidence over time."""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict
from dataclasses import replace
from typing import cast

from ...module_utils.base.facts import Inventory, OutstandingJob
from ...module_utils.base.job_store import JobState
from ...module_utils.base.machine import Facts
from ...module_utils.base.secrets import without_secrets_on_cmdline
from ..checks.host_parts import Past, hardware_of
from ..records.kinds import CONTACT, COPY, INVENTORY, OWED, PLAN, STEP, StoredCopy, StoredPlan
from ..records.run import Evidence
from .host_past import LogGap, pasts
from .identity import Identity, identity_of
from .reparse import parsed_again

OWNER = "instinct.acceptance.accept"


def _unpacked(piece: Evidence) -> Evidence:
    if piece.kind != COPY or piece.damage:
        return piece
    copy = cast(StoredCopy, piece.data)
    about = {"kind": copy["kind"], "label": copy["label"], "clock": copy["recorded_at"], "copied_from": copy["run"]}
    return replace(piece, data=copy["data"], **cast(Facts, about))


def _masked(identity: Identity) -> Identity:
    """Format 1 stored the passwords on the command line, whose masking is no change of setup."""
    if arguments := identity["setup"].get("kernel arguments"):
        return {**identity, "setup": {**identity["setup"], "kernel arguments": without_secrets_on_cmdline(arguments)}}
    return identity


class History:
    """Copies that the node handed over are in `evidence` and `with_copies` alone: they never describe it as it is."""

    def __init__(self, evidence: list[Evidence]) -> None:
        self.evidence = list(map(_unpacked, evidence))
        self._by_kind: dict[str, list[Evidence]] = defaultdict(list)
        self._identities: dict[str, Identity] = {}
        for piece in self.evidence:
            self._by_kind[COPY if piece.is_copy else piece.kind].append(piece)

    def of_kind(self, kind: str) -> list[Evidence]:
        return self._by_kind.get(kind, [])

    def with_copies(self, kind: str, label: str = "") -> list[Evidence]:
        """Oldest first, without what is damaged. `label` is the check's id, for steps."""
        own = self.steps.get(label, []) if kind == STEP else self.of_kind(kind)
        copies = [piece for piece in self.of_kind(COPY) if (piece.kind, piece.label) == (kind, label)]
        return sorted((it for it in (*own, *copies) if not it.damage), key=lambda piece: piece.stamp)

    @functools.cached_property
    def _pasts(self) -> tuple[dict[str, Past], list[LogGap]]:
        return pasts(self.with_copies(INVENTORY))

    def with_past(self, piece: Evidence) -> Facts:
        """Its data, and for a reading of the host's parts what the earlier ones add."""
        read = piece.kind == INVENTORY and "hardware" in piece.data
        return {**piece.data, "past": self._pasts[0][piece.path]} if read else piece.data

    def log_gap_during(self, test: Evidence) -> str:
        """Why the BMC's log may lack what this test caused. One that is still full is a gap of its own check."""
        still_full = (log := hardware_of(self.last_known).get("event_log")) and log["full"]
        for gap in self._pasts[1]:
            if gap.after < test.stamp and self.began_at(test) < gap.until and (gap.cleared or not still_full):
                return f"the BMC's event log was {'cleared before it was read' if gap.cleared else 'full'}"
        return ""

    def owes(self, kind: str) -> bool:
        """Whether a reading of this kind was begun and never stored."""
        begun = [piece.stamp for piece in self.of_kind(OWED) if piece.label == kind]
        return bool(begun) and all(piece.stamp < begun[-1] for piece in self.of_kind(kind))

    @functools.cached_property
    def _job_starts(self) -> dict[str, int]:
        """For each job, the stamp of the last evidence that is known to be older than it."""
        starts: dict[str, int] = {}
        last_reading = 0
        for piece in (piece for piece in self.evidence if not piece.is_copy and not piece.damage):
            if piece.kind == INVENTORY:  # Another record may have started a job at any time since the reading before.
                starts.update({job: last_reading for job in piece.inventory.get("job_ids", []) if job not in starts})
                last_reading = piece.stamp
            elif job := (piece.plan if piece.kind == PLAN else piece.data.get("job") or {}).get("id"):
                starts.setdefault(job, piece.stamp)
        return starts

    def began_at(self, piece: Evidence) -> int:
        """A test may be collected long after it ran. This is comparable with stamps."""
        job = piece.data.get("step_id", "").rpartition(".")[0]
        return self._job_starts.get(job, int(piece.data.get("first_given", piece.stamp)))

    def run_that_began(self, test: Evidence) -> str:
        """Or, where the start is not on record, the last run before it."""
        began = self.began_at(test)
        return next((piece.run for piece in self.evidence if piece.stamp == began), "")

    def run_that_first_knew(self, step: Evidence) -> str:
        job = step.step["job_id"]
        plans = (it for it in self.of_kind(PLAN) if it.data.get("id") == job)
        listings = (it for it in self.inventories if job in it.inventory.get("job_ids", []))
        return min(piece.run for piece in (step, *plans, *listings))

    @functools.cached_property
    def last_contact(self) -> Evidence | None:
        """The latest inventory, or the failure to get one."""
        return max((*self.of_kind(INVENTORY), *self.of_kind(CONTACT)), key=lambda piece: piece.stamp, default=None)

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

    @property
    def in_service(self) -> bool:
        """Whether it was last read in service."""
        return "in_service" in self.last_known

    def inventory_at(self, piece: Evidence) -> Evidence | None:
        """The last one before it. A copy goes with the one that listed it, which is recorded after it."""
        if piece.is_copy and (listed := next((it for it in self.inventories if it.run >= piece.run), None)):
            return listed
        count = bisect.bisect(self.inventories, piece.stamp, key=lambda it: it.stamp)
        return self.inventories[count - 1] if count else None

    def identity_at(self, piece: Evidence | None) -> Identity:
        """A step brings the identity that its plan was made for. Other evidence has that of the inventory before it."""
        if piece and piece.data.get("identity"):
            return _masked(piece.data["identity"])
        inventory = self.inventory_at(piece) if piece else None
        if inventory is None:
            return identity_of({})
        if inventory.path not in self._identities:
            self._identities[inventory.path] = identity_of(inventory.inventory)
        return self._identities[inventory.path]

    @property
    def identity(self) -> Identity:
        return self.identity_at(self.inventories[-1] if self.inventories else None)

    def remembered(self, identity: Identity) -> Identity:
        """With the GPU last seen in each slot that gives no serial now."""
        parts: dict[str, str] = {}
        for known in (*map(self.identity_at, self.inventories), identity):
            named = {key.rpartition(" ")[0] for key in known["parts"]}
            parts = {key: value for key, value in parts.items() if key.rpartition(" ")[0] not in named} | known["parts"]
        return {**identity, "parts": parts}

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

    def facts_before(self, step: Evidence) -> Inventory:
        """The reading that its plan was made from, if that is on record."""
        began = 0 if step.is_copy else self.began_at(step)
        earlier = (it.inventory for it in reversed(self.inventories) if it.stamp < began)
        return next(earlier, self.facts_at(step))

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

    def starts_of_unfinished_jobs(self) -> dict[str, Evidence]:
        plans = (piece for piece in reversed(self.of_kind(PLAN)) if not piece.damage)
        return {piece.plan["id"]: piece for piece in plans if piece.plan["id"] in self.unfinished_jobs}

    def has_heard_of(self, job_id: str) -> bool:
        return any(job_id in reading.inventory.get("job_ids", []) for reading in self.inventories)


def own_jobs(facts: Inventory) -> list[OutstandingJob]:
    return [job for job in facts.get("jobs") or [] if job["owner"] == OWNER]


def has_a_slurm_job(facts: Inventory) -> bool:
    """In service that is normal, and the checks look at each GPU's use instead."""
    return bool(facts.get("slurm", {}).get("allocated")) and "in_service" not in facts
