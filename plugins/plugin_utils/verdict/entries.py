"""The ledger's entries: each failure that any evidence showed, with the parts that may be behind it."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...module_utils.base.machine import Facts
from ...module_utils.base.words import Word
from ...module_utils.collect.pci import ADDRESS
from ..checks.catalog import check_for
from ..checks.event_log import EVENT_LOG
from ..checks.fabric.check import TESTS
from ..checks.nic import NICS
from ..config.waivers_and_repairs import names_finding
from ..model.checks import (
    ACCEPTABLE,
    FAIL,
    HOST,
    UNKNOWN,
    UNTIL_ANY_PART_CHANGES,
    UNTIL_PARTS_CHANGE,
    Blames,
    Finding,
    Reason,
    Rule,
)
from ..records.kinds import CLOSED, INVENTORY, REPAIR, STEP
from ..records.run import Evidence
from .history import has_a_slurm_job
from .identity import Identity, identity_of, nics_of
from .node_record import Criterion, Force, NodeRecord
from .parts import OF_THE_HOST, SMALL, TRANSCEIVER_OF, PartKind, Parts, Slots

# These stay through a reboot. Anything else that a later boot or test shows has happened again.
STATES = (Reason.LINK_DEGRADED, Reason.PART_MISSING, Reason.OVERHEATED, Reason.BAD_PAGES, Reason.TOO_SLOW)
NOISE = 0.02
"""By how much of itself a figure may be worse, and still be the same finding."""


class Kind(Word):
    CONDITION = "condition"
    FAULT = "fault"
    SHORTFALL = "shortfall"
    GAP = "gap"


def kind_of(finding: Finding) -> Kind:
    if finding.status == FAIL or (finding.status == UNKNOWN and finding.lasts == UNTIL_PARTS_CHANGE):
        lasting = Kind.SHORTFALL if finding.code == Reason.TOO_SLOW else Kind.FAULT
        return lasting if finding.lasts else Kind.CONDITION
    return Kind.GAP


def finding_id(*parts: object) -> str:
    return "f-" + hashlib.sha256("\n".join(map(str, parts)).encode(errors="replace")).hexdigest()[:10]


@dataclass(eq=False)
class Entry:
    id: str
    host: str
    criterion: Criterion
    finding: Finding
    suspects: Slots
    """By the slot that each was in."""
    sightings: list[Evidence]
    """All the evidence that showed this same state, oldest first."""
    repeat_of: str | None = None

    @property
    def rule(self) -> Rule:
        return self.criterion.rule

    @property
    def check_id(self) -> str:
        """The one that the operator knows it by."""
        return (self.finding.reported_under or self.rule).id

    @property
    def kind(self) -> Kind:
        return kind_of(self.finding)

    @property
    def is_of_a_host_part(self) -> bool:
        """Whether work on it is work on a CPU, DIMM, drive or supply."""
        kinds = {part.kind for part in self.suspects.values()}
        by_check = self.rule.id.startswith(("host.dimms", "host.nvme", "host.power", "memory.total", "stress."))
        return kinds.isdisjoint((PartKind.GPU, PartKind.NIC)) and (by_check or not kinds.isdisjoint(OF_THE_HOST))

    def subject_among(self, slots: Slots) -> str:
        """The subject, with each suspect's slot as it is among these."""
        now = {part: slot for slot, part in slots.items()}
        words = self.finding.subject.split(" ")
        return " ".join(now.get(self.suspects[word], word) if word in self.suspects else word for word in words)

    def is_like(self, other: Entry) -> bool:
        """The same check failed for the same reason, on some of the same parts."""
        same_place = self.subject_among(other.suspects) == other.finding.subject
        alike = [(it.rule.id, it.finding.code, it.finding.lasts) for it in (self, other)]
        return (
            alike[0] == alike[1] and same_place and not set(self.suspects.values()).isdisjoint(other.suspects.values())
        )


def passes(findings: list[Finding], subject: str) -> bool:
    """For one subject, or without one, for all."""
    own = (it for it in findings if not subject or it.subject in ("", subject))
    return all(it.status in ACCEPTABLE and it.code != Reason.LEFT_IN_SERVICE for it in own)


def to_be_entered(rule: Rule, piece: Evidence, findings: list[Finding]) -> list[Finding]:
    """Failures, and tests that gave no answer. Any other gap is found anew in each record's latest evidence."""
    if piece.data.get("unanswered"):
        return [it for it in findings if it.status in (FAIL, UNKNOWN)]
    facts = piece.inventory
    if check_for(rule.id).at_rest:
        at_work = any(job["running"] for job in facts.get("jobs") or []) or has_a_slurm_job(facts)
        if at_work or facts.get("in_fabric_job"):
            return []
    left_for_another_check = piece.is_copy and rule.id not in piece.data.get("rules", {})
    only_lasting = left_for_another_check or (check_for(rule.id).at_rest and facts.get("under_load"))
    entered = (it for it in findings if kind_of(it) != Kind.GAP or (it.status == UNKNOWN and rule.id in TESTS))
    return [it for it in entered if it.lasts or not only_lasting]


def _host_suspects(finding: Finding, rule: Rule, slots: Slots, host: Slots) -> Slots:
    """A part that gives no serial cannot be followed, so its fault stays with the server."""
    if (part := slots.get(finding.subject)) and part.kind in OF_THE_HOST:
        alone = rule.id.startswith(("host.", "stress.")) and finding.blames != Blames.ITS_SUBJECT_OR_THE_HOST
        return {finding.subject: part} | ({} if alone else host)
    kinds = {Blames.THE_MEMORY: (PartKind.DIMM, PartKind.CPU), Blames.ANY_CPU: (PartKind.CPU,)}
    unnamed = kinds.get(finding.blames, ()) if finding.lasts and finding.subject in ("", HOST) else ()
    return host | {slot: part for slot, part in slots.items() if part.kind in unnamed}


def _suspects(finding: Finding, rule: Rule, piece: Evidence, slots: Slots, identity: Identity) -> Slots:
    def of_kind(*kinds: PartKind) -> Slots:
        return {slot: part for slot, part in slots.items() if part.kind in kinds}

    def among(names: Iterable[str]) -> Slots:
        nics = {address: name for address, (name, _guid) in nics_of(identity).items()}
        return {name: slots[name] for name in (nics.get(it, it) for it in names) if name in devices}

    host, gpus, devices = (
        of_kind(PartKind.SERVER, PartKind.BOARD),
        of_kind(PartKind.GPU),
        of_kind(PartKind.GPU, PartKind.NIC),
    )
    if finding.blames == Blames.A_MISSING_GPU:
        return host | {slot: part for slot, part in gpus.items() if slot not in piece.inventory.get("gpus", {})}
    if finding.blames == Blames.A_MISSING_NIC:
        return host | {slot: part for slot, part in of_kind(PartKind.NIC).items() if slot not in piece.data["nics"]}
    if named := among(finding.subject.split(" ")):
        if finding.lasts == UNTIL_ANY_PART_CHANGES:
            return named | among(finding.victim_of)
        # What is measured through a NIC may be the fault of its slot.
        its_own = named.keys() <= gpus.keys() or finding.code == Reason.LOGGED
        alone = its_own and finding.blames != Blames.ITS_SUBJECT_OR_THE_HOST
        on_the_wire = named if finding.lasts and rule.id != "nic.pcie_link" else {}
        transceivers = {slot: slots[slot] for slot in map(TRANSCEIVER_OF.format, on_the_wire) if slot in slots}
        return named if alone else named | transceivers | host
    of_host = finding.blames in (Blames.THE_HOST, Blames.THE_MEMORY, Blames.ANY_CPU) or finding.subject == HOST
    if of_host or rule.id.startswith("host.") or ADDRESS.match(finding.subject) or not finding.lasts:
        return _host_suspects(finding, rule, slots, host)
    if finding.blames == Blames.ANY_GPU and gpus:
        return gpus
    return host | gpus | (of_kind(PartKind.NIC, PartKind.TRANSCEIVER) if "nics" in piece.data else {})


class Opener:
    """Goes through one node's evidence in order."""

    def __init__(self, record: NodeRecord, parts: Parts) -> None:
        self.record, self.parts = record, parts
        self.entries: list[Entry] = []
        self.by_finding: dict[tuple[str, int], Entry] = {}
        """Under the current criteria: by the evidence's path, and the identity of a finding in it."""
        for criterion in record.criteria():
            self._follow(criterion)

    def _follow(self, criterion: Criterion) -> None:
        rule, unbroken = criterion.rule, list[Entry]()
        own = {piece.path for piece in criterion.taken_under}
        for piece in self.record.pieces(rule):
            unbroken = [it for it in unbroken if not self._was_answered(it, piece)]
            if own and piece.path not in own and not (unbroken and criterion.force == Force.KEPT):
                continue
            findings = self.record.findings(piece, rule)
            # A reading in service is no re-test, so a state that comes and goes stays one finding. An event does not.
            kept = [it for it in unbroken if "in_service" in piece.data and it.finding.code in STATES]
            unbroken = [
                it for it in unbroken if (it in kept and it.finding.lasts) or not passes(findings, it.finding.subject)
            ]
            for finding, new in list(self._candidates(criterion, piece, findings)):
                entry = next((it for it in unbroken if self._is_same_state(it, new)), None)
                if entry:
                    entry.sightings.append(piece)
                else:
                    like = (
                        it.id
                        for it in reversed(self.entries)
                        if it.criterion is criterion and it.is_like(new) and it.sightings[0] is not piece
                    )
                    entry = replace(new, repeat_of=next(like, None) if finding.lasts else None)
                    self.entries.append(entry)
                    unbroken.append(entry)
                if criterion.force == Force.CURRENT:
                    self.by_finding[piece.path, id(finding)] = entry

    def _candidates(
        self, criterion: Criterion, piece: Evidence, findings: list[Finding]
    ) -> Iterator[tuple[Finding, Entry]]:
        counts, current = Counter[tuple[str, str]](), self.record.rule_in_place_of(criterion.rule)
        for finding in to_be_entered(criterion.rule, piece, findings):
            counts[key := (finding.subject, finding.code.value)] += 1
            if current and current is not criterion.rule and finding in self.record.findings(piece, current):
                continue  # What has changed, such as a variable for the tool, is not what this was judged by.
            slots, identity = self._slots(piece), self.record.history.identity_at(piece)
            own_id = finding_id(piece.uid, criterion.rule.id, *key, counts[key])
            entry = Entry(
                own_id,
                self.record.host,
                criterion,
                finding,
                _suspects(finding, criterion.rule, piece, slots, identity),
                [piece],
            )
            yield finding, entry
            if other := self._other_contents(criterion.rule, finding, piece):
                suspects = _suspects(finding, criterion.rule, piece, self.parts.updated(slots, other), other)
                if not set(suspects.values()) <= set(entry.suspects.values()):
                    yield finding, replace(entry, id=finding_id(own_id), suspects=suspects, sightings=[piece])

    def _other_contents(self, rule: Rule, finding: Finding, piece: Evidence) -> Identity | None:
        """For a fault that came at some time between two readings, the parts at the other one."""
        if finding.blames == Blames.ITS_SUBJECT_THEN_AND_AT_COLLECTION:
            return identity_of(piece.data["watch"]["later_boots"]["node"])
        history = self.record.history
        before = rule.id == EVENT_LOG and history.with_past(piece).get("past", {}).get("parts_before")
        return {**history.identity_at(piece), "small_parts": before} if before else None

    def _slots(self, piece: Evidence) -> Slots:
        """A GPU that gives no serial, where a faulty one was in an earlier boot, may well be its replacement."""
        host = self.record.host
        slots, contents = self.parts.at(host, piece), self.parts.contents_at(host, piece)
        if piece.is_copy or piece.kind != INVENTORY or not contents:
            return slots
        unread = contents.unread & piece.inventory.get("gpus", {}).keys()
        doubtful = [slot for slot in unread if self._was_faulty_in_another_boot(slot, slots, piece)]
        return slots | {slot: self.parts.next_in(host, piece, slot) or slots[slot] for slot in doubtful}

    def _was_faulty_in_another_boot(self, slot: str, slots: Slots, piece: Evidence) -> bool:
        faults = (it for it in self.entries if it.finding.lasts and it.suspects == {slot: slots[slot]})
        return any(
            it.sightings[0].stamp < piece.stamp and self._boot(it.sightings[0]) != self._boot(piece) for it in faults
        )

    def _boot(self, piece: Evidence) -> str | None:
        facts = piece.inventory if piece.kind == INVENTORY else self.record.history.facts_at(piece)
        return facts.get("host", {}).get("boot_id")

    def _was_answered(self, entry: Entry, piece: Evidence) -> bool:
        """By a repair, or in another record, since it was last seen. Whatever shows after that is a return."""

        def since(kind: str) -> list[Facts]:
            pieces = self.record.history.with_copies(kind)
            return [it.data for it in pieces if entry.sightings[-1].stamp < it.stamp < piece.stamp]

        subjects = [entry.finding.subject]
        repaired = any(names_finding(it["repair"], entry.id, entry.check_id, subjects) for it in since(REPAIR))
        return repaired or any(entry.id in note["findings"] for note in since(CLOSED))

    def _same_suspects(self, entry: Entry, new: Entry) -> bool:
        """Apart from kinds of part that were not read when it was first seen."""
        known = {part.kind for part in self.parts.at(entry.host, entry.sightings[0]).values()}
        comparable = {part for part in new.suspects.values() if part.kind in known or part.kind not in SMALL}
        return set(entry.suspects.values()) == comparable

    def _is_same_state(self, entry: Entry, new: Entry) -> bool:
        then, now, last, piece = entry.finding, new.finding, entry.sightings[-1], new.sightings[0]
        if last.uid == piece.uid and last is not piece:  # The same evidence was handed over twice.
            return entry.id == new.id or then == now
        if last is piece or not entry.is_like(new) or not self._same_suspects(entry, new):
            return False
        if then.level is not None and now.level is not None:
            return now.level <= then.level + NOISE * abs(then.level) and _load(last) == _load(piece)
        one_event = piece.kind in (INVENTORY, NICS) and self._boot(last) == self._boot(piece)
        return then.observed == now.observed and (
            one_event or not now.lasts or (now.code in STATES and piece.kind != STEP)
        )


def _load(piece: Evidence) -> Sequence[object]:
    return [piece.data.get(key) for key in ("key", "params", "request")]
