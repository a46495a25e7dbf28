"""Which parts a result is about, and where a technician finds them. Every view gets its serial numbers from here.

The ledger says which part it was. A slot's present occupant says nothing about what happened in that slot before.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import cast

from ...module_utils.base.hardware_facts import Drive
from ..checks.host_parts import hardware_of
from ..checks.nic import NICS
from ..model.checks import PASS, Blames
from ..records.kinds import INVENTORY
from ..records.run import Evidence
from ..verdict.entries import Entry
from ..verdict.identity import small_parts_of
from ..verdict.ledger import By, Ledger
from ..verdict.node_report import Attempt
from ..verdict.parts import BOARD, SYSTEM, TRANSCEIVER_OF, Part, PartKind, Slots
from ..verdict.results import Blame, FormerPlace, PlacedPart, Result
from .document import AttemptEntry


class Places:
    """The slots of one node."""

    def __init__(self, ledger: Ledger, host: str) -> None:
        self.ledger, self.host, self.history = ledger, host, ledger.records[host].history
        self.now = ledger.parts.now(host)
        self.slot_of = {part: slot for slot, part in self.now.items()}
        self._small_parts: dict[str, dict[str, str]] = {}

    @functools.cached_property
    def entries(self) -> dict[str, Entry]:
        """By id. One may have been entered under several criteria."""
        return {entry.id: entry for entry in reversed(self.ledger.entries_about(self.host))}

    @functools.cached_property
    def own_paths(self) -> set[str]:
        return {piece.path for piece in self.history.evidence}

    def _oam_id(self, address: str) -> int | None:
        """It belongs to the slot, so any reading will do."""
        gpus = (it.inventory.get("gpus", {}).get(address, {}) for it in reversed(self.history.inventories))
        return next((int(number) for gpu in gpus if (number := gpu.get("oam_id")) is not None), None)

    def _of_nic(self, slot: str, guid: str | None) -> Iterator[tuple[str, str | None]]:
        """Its address and interface, latest first. A name can pass to another NIC, and a NIC to another slot."""
        for under_any_name, piece in itertools.product((False, True), reversed(self.history.evidence)):
            at_rest = piece.data.get("host", {}).get("nic_firmware", {}) if piece.kind == INVENTORY else {}
            for name, nic in (piece.data.get("nics", {}) if piece.kind == NICS else at_rest).items():
                if (under_any_name or name == slot) and nic.get("guid") == guid and "address" in nic:
                    yield nic["address"], nic.get("netdev")

    def placed(self, slot: str, part: Part) -> PlacedPart:
        placed = PlacedPart(kind=part.kind, serial=part.serial, slot=slot)
        if part.kind == PartKind.GPU and (oam_id := self._oam_id(slot)) is not None:
            placed["oam_id"] = oam_id
        for address, interface in self._of_nic(slot, part.serial) if part.kind == PartKind.NIC else ():
            if placed.setdefault("address", address) == address and interface:
                placed["interface"] = interface
                break
        if part.kind == PartKind.DRIVE:
            drives = (it for read in reversed(self.history.inventories) for it in _drives(read) if it["slot"] == slot)
            if bay := next((drive["bay"] for drive in drives), None):
                placed["bay"] = bay
        return placed

    def is_missing(self, slot: str, part: Part, reading: Evidence) -> bool:
        """What could not be read at all is not missing."""
        if part.kind == PartKind.GPU:
            return slot not in reading.inventory.get("gpus", [slot])
        if part.kind == PartKind.NIC:
            nics = reading.inventory.get("host", {}).get("nic_firmware")
            # Format 1 has no GUID here.
            return nics is not None and all(nic.get("guid", part.serial) != part.serial for nic in nics.values())
        if reading.path not in self._small_parts:
            self._small_parts[reading.path] = small_parts_of(reading.inventory)
        read = self._small_parts[reading.path]
        return part.kind in read and f"{part.kind} {slot.removesuffix(TRANSCEIVER_OF.format(''))}" not in read

    def _as_now(self, then: str, part: Part, host_then: str) -> PlacedPart:
        placed = self.placed(slot := self.slot_of.get(part, then), part)
        if self.history.inventories and self.is_missing(slot, part, self.history.inventories[-1]):
            placed["missing"] = True
        if (slot, self.host) != (then, host_then) and slot not in (SYSTEM, BOARD):
            placed["was"] = FormerPlace(slot=then)
            if (oam_id := Places(self.ledger, host_then).placed(then, part).get("oam_id")) is not None:
                placed["was"]["oam_id"] = oam_id
        return placed

    def named_by(self, subject: str, slots: Slots) -> Slots:
        words = {subject, *subject.split(" ")} - {SYSTEM, BOARD, ""}
        return {
            slot: part
            for slot, part in (slots.items() if words else ())
            if slot in words or (part.kind == PartKind.NIC and self.placed(slot, part).get("address") in words)
        }

    def _still_suspected(self, entry: Entry) -> Slots:
        def is_cleared(part: Part) -> bool:
            closing = self.ledger.closing_of(entry, part)
            return closing is not None and closing.cause.by != By.SETUP

        here = {slot: part for slot, part in entry.suspects.items() if part in self.slot_of}
        return {slot: part for slot, part in here.items() if not is_cleared(part)} or here or entry.suspects

    def unseen_gpus(self, reading: Evidence, slots: Slots) -> list[PlacedPart]:
        """OAM slots that were empty from the first reading on. None is named unless the others' numbers add up."""
        count = self.ledger.records[self.host].settings.profile.data["gpu"]["count"]
        known = [self._oam_id(slot) for slot, part in slots.items() if part.kind == PartKind.GPU]
        empty = [number for number in range(count) if number not in known]
        adds_up = reading.inventory.get("gpus") and len(known) + len(empty) == count
        return [PlacedPart(kind=PartKind.GPU, serial=None, slot="", oam_id=it, missing=True) for it in empty if adds_up]

    def gpu_slots(self) -> list[PlacedPart]:
        if not self.history.inventories:
            return []
        gpus = [self._as_now(slot, part, self.host) for slot, part in self.now.items() if part.kind == PartKind.GPU]
        gpus += self.unseen_gpus(self.history.inventories[-1], self.now)
        return sorted(gpus, key=lambda gpu: (gpu.get("oam_id", len(gpus)), gpu["slot"]))

    def pointed_at(self, entry: Entry, suspects: Slots) -> tuple[Slots, list[PlacedPart]]:
        """The suspects that the finding names or misses, and the slots that it misses a part of no serial in."""
        its_own, first = self if entry.host == self.host else Places(self.ledger, entry.host), entry.sightings[0]
        if entry.finding.blames not in (Blames.A_MISSING_GPU, Blames.A_MISSING_NIC):
            return its_own.named_by(entry.finding.subject, suspects), []
        of_a_gpu = entry.finding.blames == Blames.A_MISSING_GPU and entry.host == self.host
        unseen = self.unseen_gpus(first, self.ledger.parts.at(self.host, first)) if of_a_gpu else []
        return {slot: part for slot, part in suspects.items() if slot not in (SYSTEM, BOARD)}, unseen

    def with_parts(self, attempt: Attempt) -> AttemptEntry:
        """Its subject is the slot as it was then."""
        named = attempt["subject"] and attempt["status"] != PASS
        pieces = (it for it in self.history.evidence if it.path == attempt["evidence"])
        then = self.ledger.parts.at(self.host, piece) if named and (piece := next(pieces, None)) else {}
        parts = [self._as_now(slot, part, self.host) for slot, part in self.named_by(attempt["subject"], then).items()]
        return AttemptEntry(**attempt, parts=parts) if parts else cast(AttemptEntry, attempt)

    def blame(self, result: Result) -> Blame:
        piece, entry = result.evidence, self.entries.get(result.finding_id)
        if entry and entry.finding.lasts:
            suspects, host_then = self._still_suspected(entry), entry.host
            named, unseen = self.pointed_at(entry, suspects)
            named = suspects if len(suspects) == 1 else named
            for filled in (it for it in unseen if it not in self.gpu_slots()):
                del filled["missing"]
        else:
            then = self.ledger.parts.at(self.host, piece) if piece and piece.path in self.own_paths else self.now
            subject, host_then = (entry or result).finding.subject, entry.host if entry else self.host
            # A condition of a drive or DIMM is held against its server, so it has no suspect to follow.
            suspects = named = (entry and self.named_by(subject, entry.suspects)) or self.named_by(subject, then)
            unseen = []
        blame = Blame()
        if parts := [*(self._as_now(slot, part, host_then) for slot, part in named.items()), *unseen]:
            blame["parts"] = parts
        if others := [self._as_now(slot, part, host_then) for slot, part in suspects.items() if slot not in named]:
            blame["suspects"] = others
        return blame


def _drives(reading: Evidence) -> list[Drive]:
    return hardware_of(reading.inventory).get("drives") or []
