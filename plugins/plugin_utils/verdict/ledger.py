"""The ledger: every finding stays open until something on record closes it. It is derived anew from the records.

A part is cleared by a passing re-test that began after a cause. The causes are in `_cause`, and luck is not among them.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from ...module_utils.base.words import Word
from ..checks.sensors import can_show_again
from ..checks.step_evidence import StepEvidence
from ..config.waivers_and_repairs import Repair, decision_of, is_for_host, names_finding
from ..model.checks import UNTIL_SETUP_CHANGES, Blames, Comparison, Finding, Rule
from ..records.files import iso_time
from ..records.kinds import CLOSED, REPAIR, STEP
from ..records.run import Evidence
from .entries import Entry, Kind, Opener, passes
from .explanations import can_explain
from .node_record import Force, NodeRecord
from .parts import SMALL, SYSTEM, Part, PartKind, Parts, Slots
from .same_load import is_result_of
from .setups import Setup, setup_at, setup_now, steps_that_retest


class By(Word):
    READING = "reading"
    REPAIR = "repair"
    REPLACEMENT = "replacement"
    SETUP = "setup"
    REPEAT = "repeat"  # The re-test failed alike, and that finding has taken this one's place.
    WITHDRAWAL = "withdrawal"


@dataclass(frozen=True)
class Cause:
    by: By
    repair: Evidence | None = None


@dataclass(frozen=True)
class Closing:
    cause: Cause
    retest: Evidence | None


@dataclass(frozen=True)
class Held:
    """An entry that is not closed, on a node that holds one of its suspects."""

    entry: Entry
    subject: str
    cause: Cause | None
    """With one, only the re-test is missing."""


def is_later(piece: Evidence, host: str, other: Evidence, other_host: str) -> bool:
    if host == other_host:
        return piece.stamp > other.stamp
    return piece.seconds > other.seconds if piece.is_copy or other.is_copy else piece.run > other.run


def repair_in(piece: Evidence) -> Repair:
    repair: Repair = piece.data["repair"]
    return repair


def _was_fitted(part: Part, slots: Slots, repair: Evidence, entry: Entry) -> bool:
    """A GPU that is off the bus may be out of the server. Only its absence can have been worked on."""
    if part.kind != PartKind.GPU or entry.finding.blames == Blames.A_MISSING_GPU:
        return part in slots.values()
    return part in (slots.get(address) for address in repair.data.get("gpus", slots))


class Ledger:
    def __init__(self, records: Mapping[str, NodeRecord]) -> None:
        self.records = records
        self.parts = Parts({host: record.history for host, record in records.items()})
        self._opened = {host: Opener(record, self.parts) for host, record in records.items()}
        self._by_host: dict[str, list[Entry]] = defaultdict(list)
        for entry in (entry for opened in self._opened.values() for entry in opened.entries):
            for host in self._hosts_of(entry):
                # A server that was renamed has handed over its own copy.
                if host == entry.host or all(it.id != entry.id for it in self._opened[host].entries):
                    self._by_host[host].append(entry)
        self.closing_of = functools.cache(self._closing_of)
        self._passes_after_a_replacement = functools.cache(self._find_passes_after_a_replacement)

    def _hosts_of(self, entry: Entry) -> list[str]:
        return sorted({entry.host}.union(*(self.parts.hosts_of[part] for part in entry.suspects.values())))

    def entries_of(self, host: str) -> list[Entry]:
        """Those that were opened on this node."""
        return self._opened[host].entries

    def entries_about(self, host: str) -> list[Entry]:
        """Those of every part that this node ever held."""
        return self._by_host[host]

    def entry_of(self, host: str, piece: Evidence, finding: Finding) -> Entry | None:
        return self._opened[host].by_finding.get((piece.path, id(finding)))

    def rule_on(self, entry: Entry, host: str) -> Rule:
        """What a re-test is held to. A criterion that the node failed stays until it passes."""
        if entry.criterion.force == Force.KEPT:
            return entry.rule
        last = self.records[host].last_site_test(entry.rule)
        return self.records[host].rule_in_place_of(entry.rule) or (last or entry).rule

    def in_force(self, entry: Entry) -> bool:
        """Whether it counts, if it is open. Leaving a check out does not undo the hardware fault that it found."""
        if entry.criterion.force != Force.WITHDRAWN:
            return True
        record = self.records[entry.host]
        if record.rule_in_place_of(entry.rule):
            return False
        if not (last := record.last_site_test(entry.rule)):
            return entry.kind == Kind.FAULT
        # It was edited and is gone now, so it counts as it did under its last wording.
        failures = {(it.subject, it.code) for it in record.findings(entry.sightings[-1], last.rule) if it.lasts}
        still_fails = (entry.finding.subject, entry.finding.code) in failures
        return still_fails and (entry.kind == Kind.FAULT or last.force == Force.KEPT)

    def held_by(self, host: str) -> list[Held]:
        record, slots, held = self.records[host], self.parts.now(host), []
        for entry in filter(self.in_force, self._by_host[host]):
            if not entry.finding.lasts and entry.criterion.force == Force.CURRENT and not entry.sightings[-1].is_copy:
                continue  # The latest evidence speaks for itself.
            uncleared = [
                part
                for part in entry.suspects.values()
                if part in slots.values() and not self._is_cleared(entry, part, host)
            ]
            if uncleared:
                setup, latest = setup_now(entry, record, self.rule_on(entry, host)), record.history.evidence[-1]
                causes = [self._cause(entry, part, host, latest, latest.stamp + 1, slots, setup) for part in uncleared]
                if record.history.in_service:  # An update is drift, and asks for no re-test.
                    causes = [None if it and it.by == By.SETUP else it for it in causes]
                held.append(
                    Held(entry, entry.subject_among(slots), causes[0] if all(causes) and entry.finding.lasts else None)
                )
        return held

    def _is_cleared(self, entry: Entry, part: Part, host: str) -> bool:
        closing = self.closing_of(entry, part)
        if closing and closing.cause.by == By.SETUP:  # It counts again on going back to a setup that it failed under.
            setup = setup_now(entry, self.records[host], self.rule_on(entry, host))
            return self._setup_changed(entry, self.parts.now(host), setup)
        return closing is not None

    def _closing_of(self, entry: Entry, part: Part) -> Closing | None:
        closings = [closing for host in self._hosts_of(entry) for closing in self._closings(entry, part, host)]
        closings += self._closed_in_other_records(entry, part)
        return min(closings, key=lambda closing: closing.cause.by == By.SETUP, default=None)

    def _closed_in_other_records(self, entry: Entry, part: Part) -> Iterator[Closing]:
        for host in self._hosts_of(entry):
            for note in self.records[host].history.with_copies(CLOSED):
                by = note.data["findings"].get(entry.id)
                applies = by and (by != By.WITHDRAWAL or entry.criterion.force != Force.CURRENT)
                if (
                    applies
                    and part in self.parts.at(host, note).values()
                    and is_later(note, host, entry.sightings[-1], entry.host)
                ):
                    repair = next((piece for _host, piece in self._repairs(entry, part)), None)
                    yield Closing(Cause(By(by), repair), note)

    def _closings(self, entry: Entry, part: Part, host: str) -> Iterator[Closing]:
        record = self.records[host]
        for piece in self._retests(entry, host):
            slots, contents = self.parts.at(host, piece), self.parts.contents_at(host, piece)
            unread = (
                {slots[slot] for slot in contents.unread if slot in slots and slots[slot].serial} if contents else ()
            )
            if part not in slots.values() or (part in unread and len(entry.suspects) == 1):
                continue
            if entry.finding.lasts and "in_service" in piece.data:
                continue
            began, setup = record.history.began_at(piece), setup_at(entry, record, piece)
            if not (cause := self._cause(entry, part, host, piece, began, slots, setup)):
                continue
            speaks_for_itself = (entry.kind, entry.criterion.force, entry.host) == (Kind.GAP, Force.CURRENT, host)
            if speaks_for_itself or self._passed(entry, host, piece, slots):
                yield Closing(cause, piece)
            elif any(self._takes_over(later, entry, part, piece) for later in self.entries_of(host)):
                yield Closing(Cause(By.REPEAT, cause.repair), piece)

    def _retests(self, entry: Entry, host: str) -> Iterator[Evidence]:
        rule = self.rule_on(entry, host)
        steps = steps_that_retest(entry, rule)
        for piece in self.records[host].pieces(rule):
            same_test = piece.kind != STEP or any(is_result_of(piece.step, rule, step) for step in steps)
            if same_test and not piece.is_copy and self._is_after(piece, host, entry):
                yield piece

    def _is_after(self, piece: Evidence, host: str, entry: Entry) -> bool:
        """Tests on two nodes may be collected in either order, but a part was in only one of them at a time."""
        last = entry.sightings[-1]
        if host == entry.host or piece.kind != STEP or last.is_copy:
            return is_later(piece, host, last, entry.host)
        began = self.records[host].history.run_that_began(piece)
        return began >= last.run or began > self.records[entry.host].history.run_that_first_knew(last)

    def comparison_behind(self, entry: Entry) -> Comparison | None:
        """Of a test that failed beside the node's peers."""
        return self.records[entry.host].peers.comparison_behind(entry.finding, entry.sightings[0], entry.rule)

    def _passed(self, entry: Entry, host: str, piece: Evidence, slots: Slots) -> bool:
        """Another GPU's trouble does not hold this one back, unless the test does not tell them apart."""
        record, subject = self.records[host], entry.subject_among(slots)
        findings = record.findings(piece, rule := self.rule_on(entry, host))
        if comparison := self.comparison_behind(entry):
            failed_on = self.records[entry.host].peers
            beside = record.peers.findings_of_retest(comparison, piece, rule, failed_on, entry.sightings[0])
            if beside is None:
                return False
            findings = findings + beside
        measured = can_show_again(
            entry.finding, cast(StepEvidence, entry.sightings[0].data), cast(StepEvidence, piece.data)
        )
        return measured and passes(findings, "" if piece.kind == STEP and subject not in slots else subject)

    def _takes_over(self, later: Entry, entry: Entry, part: Part, piece: Evidence) -> bool:
        as_strict = entry.criterion.force != Force.KEPT or later.criterion is entry.criterion
        seen_there = any(it.path == piece.path for it in later.sightings)
        return (
            seen_there
            and as_strict
            and self.in_force(later)
            and entry.is_like(later)
            and part in later.suspects.values()
        )

    def _cause(
        self, entry: Entry, part: Part, host: str, piece: Evidence, began: int, slots: Slots, setup: Setup
    ) -> Cause | None:
        """Why the part may be sound by the time of `piece`, whose test began at the stamp `began`."""
        if not entry.finding.lasts:
            return Cause(By.READING)
        for repaired_on, repair in self._repairs(entry, part):
            if repair.stamp < began if repaired_on == host else is_later(piece, host, repair, repaired_on):
                return Cause(By.REPAIR, repair)
        if self._another_suspect_was_replaced(entry, slots, piece.run):
            return Cause(By.REPLACEMENT)
        return Cause(By.SETUP) if self._setup_changed(entry, slots, setup) else None

    def _server_of(self, entry: Entry) -> Part | None:
        return self.parts.at(entry.host, entry.sightings[-1]).get(SYSTEM)

    def _another_suspect_was_replaced(self, entry: Entry, slots: Slots, run: str) -> bool:
        """Taking out one that was cleared already tells nothing, least of all about the one that it was cleared by."""
        cleared = {part for then, held in self._passes_after_a_replacement(entry) if then <= run for part in held}
        return self._one_was_replaced(entry, slots, run, but=cleared)

    def _find_passes_after_a_replacement(self, entry: Entry) -> list[tuple[str, set[Part]]]:
        """The run of each, with the parts that were in the node."""
        found = []
        for host in self._hosts_of(entry):
            for piece in self._retests(entry, host):
                slots = self.parts.at(host, piece)
                if self._one_was_replaced(entry, slots, piece.run) and self._passed(entry, host, piece, slots):
                    found.append((piece.run, set(slots.values())))
            for note in self.records[host].history.with_copies(CLOSED):
                if note.data["findings"].get(entry.id) in (By.REPLACEMENT, By.REPAIR):
                    found.append((note.run, set(self.parts.at(host, note).values())))
        return found

    def _one_was_replaced(self, entry: Entry, slots: Slots, run: str, but: Collection[Part] = ()) -> bool:
        """One that went into another node was only moved, and tells nothing about those that stayed.

        Nor does a new system serial, which is only a label on the chassis.
        """
        gone = {part for slot, part in entry.suspects.items() if slot != SYSTEM} - {*slots.values(), *but}
        then = self.parts.at(entry.host, entry.sightings[-1])
        large = {part for part in then.values() if part.kind not in SMALL}
        in_own_server = 2 * len(large & set(slots.values())) > len(large) or slots.get(SYSTEM) == then.get(SYSTEM)
        return in_own_server and any(not self.parts.has_moved(part, then.get(SYSTEM), run) for part in gone)

    def _setup_changed(self, entry: Entry, slots: Slots, setup: Setup) -> bool:
        """From each one that the finding was seen under. Two servers always differ, which clears no part."""
        if entry.finding.lasts != UNTIL_SETUP_CHANGES:
            return False
        of_whole_node = entry.kind == Kind.SHORTFALL and entry.suspects.keys().isdisjoint(entry.finding.subject.split())
        if not of_whole_node and slots.get(SYSTEM) != self._server_of(entry):
            return False
        suspects = [part for part in entry.suspects.values() if part.kind != PartKind.SERVER]

        def differs_from(piece: Evidence) -> bool:
            its_slots = self.parts.at(entry.host, piece)
            gone = set(its_slots.values()) - set(slots.values())
            other_parts = any(part.kind == PartKind.BOARD or part in suspects for part in gone)
            then = setup_at(entry, self.records[entry.host], piece)
            return can_explain(entry, its_slots, then, setup) or (of_whole_node and other_parts)

        return all(map(differs_from, entry.sightings))

    def _repairs(self, entry: Entry, part: Part) -> Iterator[tuple[str, Evidence]]:
        """Those that name the finding, came after it, and were made while the part was in the node."""
        for host in self._hosts_of(entry):
            for piece in self.records[host].history.with_copies(REPAIR):
                slots = self.parts.at(host, piece)
                subjects = [entry.subject_among(slots), *([entry.finding.subject] if host == entry.host else [])]
                named = names_finding(repair_in(piece), entry.id, entry.check_id, subjects)
                if named and _was_fitted(part, slots, piece, entry) and self._came_after(piece, host, entry):
                    yield host, piece

    def _came_after(self, repair: Evidence, host: str, entry: Entry) -> bool:
        first, last = entry.sightings[0], entry.sightings[-1]
        # Check mode records no repair, but the one that it was given is older than what it saw.
        then = None if first.is_copy else self.records[entry.host].earlier_settings.get(first.run)
        if then and any(
            is_for_host(it, entry.host) and decision_of(it) == repair.data["decision"] for it in then.repairs
        ):
            return False
        if entry.repeat_of and self._was_recorded_before(repair_in(repair), entry):
            return False
        # A test ends before it is collected. And whatever a wrong clock said, it was before the repair was recorded.
        seen = min(last.seconds, last.data.get("ended_at", last.seconds), repair.seconds)
        return is_later(repair, host, last, entry.host) and iso_time(seen)[:10] <= repair_in(repair)["date"]

    def _was_recorded_before(self, repair: Repair, entry: Entry) -> bool:
        """Under the same ticket and date. Editing the record of a repair that did not hold makes no second repair."""
        return any(
            piece.stamp < entry.sightings[0].stamp
            and all(repair_in(piece)[key].lower() == repair[key].lower() for key in ("ticket", "date"))
            and names_finding(repair_in(piece), entry.repeat_of or "", entry.check_id, [entry.finding.subject])
            for piece in self.records[entry.host].history.with_copies(REPAIR)
        )

    def repairs_on(self, host: str) -> list[tuple[Evidence, Entry]]:
        """Each repair of this node, with each finding that it answered."""
        found = []
        for entry in (entry for entry in self._by_host[host] if entry.finding.lasts and self.in_force(entry)):
            for part in entry.suspects.values():
                first, closing = next(self._repairs(entry, part), None), self.closing_of(entry, part)
                needed = not closing or closing.cause.repair or closing.cause.by == By.SETUP
                if first and first[0] == host and needed:
                    found.append((first[1], entry))
                    break
        return found

    def closing(self, entry: Entry) -> Closing | None:
        """How an entry ended that no node holds. A suspect that was taken out is not cleared by that."""
        closings = (self.closing_of(entry, part) for part in entry.suspects.values())
        if closing := next(filter(None, closings), None):
            return closing
        if not self.in_force(entry):
            return Closing(Cause(By.WITHDRAWAL), None)
        record, rule = self.records[entry.host], self.rule_on(entry, entry.host)
        for piece in self._retests(entry, entry.host):
            replaced = set(entry.suspects.values()).isdisjoint(self.parts.at(entry.host, piece).values())
            if replaced and passes(record.findings(piece, rule), entry.finding.subject):
                return Closing(Cause(By.REPLACEMENT), piece)
        return None

    def barred(self) -> dict[Part, list[str]]:
        """The parts that no node may hold, with the ids of their faults."""
        found: dict[Part, list[str]] = defaultdict(list)
        for entry in (entry for opened in self._opened.values() for entry in opened.entries):
            for part in entry.suspects.values() if entry.kind == Kind.FAULT and self.in_force(entry) else ():
                if not self.closing_of(entry, part) and entry.id not in found[part]:
                    found[part].append(entry.id)
        return found
