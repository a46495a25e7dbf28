"""A waiver closes nothing. It excuses an open finding until it expires, and no fault that came after it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..config.settings import NodeSettings
from ..config.waivers_and_repairs import Waiver, decision_of, is_for_host, names_finding
from ..model.checks import ACCEPTABLE, FAIL
from ..records.kinds import WAIVER
from ..records.run import Evidence
from .entries import Entry, finding_id
from .ledger import Ledger, is_later
from .results import Result
from .signed_waivers import trouble_of


def with_id(result: Result, host: str) -> Result:
    """What has no entry in the ledger is known by its place. A failure is also known by what was seen."""
    if result.finding_id or result.finding.status in ACCEPTABLE:
        return result
    finding = result.finding
    seen = finding.observed if finding.status == FAIL else finding.status
    return replace(result, finding_id=finding_id(host, result.id, finding.subject, seen))


@dataclass
class Waivers:
    ledger: Ledger
    host: str
    today: str

    def applied(self, result: Result, entry: Entry | None = None) -> Result:
        result = with_id(result, self.host)
        if result.status in ACCEPTABLE or not result.waivable:
            return result
        for waiver in self.ledger.records[self.host].settings.waivers:
            named = is_for_host(waiver, self.host) and names_finding(
                waiver, result.finding_id, result.id, [result.finding.subject]
            )
            in_force = named and waiver["expires"] >= self.today
            if in_force and self._covers(waiver, entry) and not self._is_beyond_the_signature(waiver, result):
                return replace(result, waiver=waiver)
        return result

    def _is_beyond_the_signature(self, waiver: Waiver, result: Result) -> bool:
        """In service, a waiver for one port that was down must not hide the next."""
        record = self.ledger.records[self.host]
        signed = record.signed_waivers.get(decision_of(waiver)) if record.settings["in_service"] else None
        return bool(signed and not result.finding.lasts and trouble_of(result.as_json()) not in signed.excused)

    def excuses(self, waiver: Waiver, entry: Entry) -> bool:
        """For a waiver that the node may no longer have."""
        subjects = [entry.finding.subject, entry.subject_among(self.ledger.parts.now(self.host))]
        named = is_for_host(waiver, self.host) and names_finding(waiver, entry.id, entry.check_id, subjects)
        return named and waiver["expires"] >= self.today and self._covers(waiver, entry)

    def _covers(self, waiver: Waiver, entry: Entry | None) -> bool:
        """A fault that it does not name must have been on this node by the end of the first run that had the waiver."""
        if "finding" in waiver or not entry or not entry.finding.lasts:
            return True
        record, decision, piece = self.ledger.records[self.host], decision_of(waiver), self._arrival(entry)
        read_in = {reading.run for reading in record.history.inventories}
        runs = (run for run, then in record.earlier_settings.items() if run in read_in and self._has(then, decision))
        # A note is older than that run if the node brought it from another record.
        note = next((it for it in record.history.with_copies(WAIVER) if it.data["decision"] == decision), None)
        before_note = not note or piece.stamp < note.stamp or _own_run(piece) == _own_run(note)
        signed = record.signed_waivers.get(decision)
        return piece.run <= next(runs, piece.run) and before_note and (not signed or piece.run < signed.run)

    def _has(self, settings: NodeSettings, decision: str) -> bool:
        return any(is_for_host(waiver, self.host) and decision_of(waiver) == decision for waiver in settings.waivers)

    def _arrival(self, entry: Entry) -> Evidence:
        """The evidence by which this node was first known to have the finding."""
        if entry.host == self.host:
            return entry.sightings[0]
        timeline = self.ledger.parts.timelines[self.host]
        suspects, parts = set(entry.suspects.values()), self.ledger.parts
        holding = (it.reading for it in timeline if suspects & set(parts.at(self.host, it.reading).values()))
        return next(
            (it for it in holding if is_later(it, self.host, entry.sightings[0], entry.host)), timeline[-1].reading
        )


def _own_run(piece: Evidence) -> str:
    return piece.run if piece.copied_from is None else piece.copied_from
