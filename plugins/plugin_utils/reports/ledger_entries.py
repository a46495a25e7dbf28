"""The ledger as verdict.json has it: findings, parts, repairs, and the criteria that were withdrawn."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..config.waivers_and_repairs import Repair, decision_of, is_for_host
from ..model.checks import ACCEPTABLE
from ..records.kinds import REPAIR
from ..verdict.entries import Entry, kind_of
from ..verdict.fleet import Fleet
from ..verdict.ledger import Closing, Ledger, repair_in
from ..verdict.parts import Part, Parts
from ..verdict.results import Result
from .document import CLUSTER, Closed, FindingEntry, PartEntry, Place, RepairEntry, RepairState


def _closed(closing: Closing | None) -> Closed | None:
    if not closing:
        return None
    retest, repair = closing.retest, closing.cause.repair
    return {
        "by": closing.cause.by,
        "at": retest.recorded_at if retest else None,
        "evidence": retest.path if retest else None,
        "repair": repair_in(repair) if repair else None,
    }


def _of_entry(fleet: Fleet, entry: Entry, open_on: list[str]) -> FindingEntry:
    return {
        "id": entry.id,
        "kind": entry.kind,
        "check": entry.check_id,
        "code": entry.finding.code.value or entry.kind.value,
        "host": entry.host,
        "subject": entry.finding.subject,
        "observed": entry.finding.observed,
        "expected": entry.finding.expected,
        "parts": [part.serial for part in entry.suspects.values() if part.serial] if entry.finding.lasts else [],
        "opened_at": entry.sightings[0].recorded_at,
        "evidence": entry.sightings[0].path,
        "repeat_of": entry.repeat_of,
        "open_on": open_on,
        "closed": None if open_on else _closed(fleet.ledger.closing(entry)),
    }


def _of_result(host: str, result: Result) -> FindingEntry:
    finding, piece = result.finding, result.evidence
    return {
        "id": result.finding_id,
        "kind": kind_of(finding),
        "check": result.id,
        "code": finding.code.value or kind_of(finding).value,
        "host": host,
        "subject": finding.subject,
        "observed": finding.observed,
        "expected": finding.expected,
        "parts": [],
        "opened_at": piece.recorded_at if piece else None,
        "evidence": piece.path if piece else None,
        "repeat_of": None,
        "open_on": [host],
        "closed": None,
    }


def finding_entries(fleet: Fleet) -> list[FindingEntry]:
    results = [(host, result) for host, node in fleet.nodes.items() for result in node.results]
    results += [(CLUSTER, result) for result in fleet.cluster]
    results = [
        (host, result) for host, result in results if result.finding_id and result.finding.status not in ACCEPTABLE
    ]
    open_on: dict[str, dict[str, None]] = defaultdict(dict)
    for host, result in results:
        open_on[result.finding_id][host] = None
    found: dict[str, FindingEntry] = {}
    for entry in (entry for host in fleet.ledger.records for entry in fleet.ledger.entries_of(host)):
        if entry.id not in found:  # The same failure under an earlier criterion, or under a server's earlier name.
            found[entry.id] = _of_entry(fleet, entry, list(open_on.get(entry.id, ())))
    for host, result in results:
        if result.finding_id not in found:
            found[result.finding_id] = _of_result(host, result)
    return list(found.values())


def _stays_in(parts: Parts, host: str) -> dict[Part, list[Place]]:
    stays: dict[Part, list[Place]] = defaultdict(list)
    before: dict[tuple[str, Part], Place] = {}
    for contents in (timeline := parts.timelines[host]):
        seen, now = contents.reading.recorded_at, {}
        slots = parts.now(host) if contents is timeline[-1] else parts.at(host, contents.reading)
        for slot, part in slots.items():
            if part.serial and slot not in contents.unread:
                if not (place := before.get((slot, part))):
                    stays[part].append(place := Place(host=host, slot=slot, first_seen=seen, last_seen=seen))
                place["last_seen"], now[slot, part] = seen, place
        before = now
    return stays


@dataclass
class PartEntries:
    """Made as they are written. A node has some sixty, and no other report draws on them."""

    ledger: Ledger

    def __iter__(self) -> Iterator[PartEntry]:
        parts, barred, listed = self.ledger.parts, self.ledger.barred(), set[Part]()
        stays_in = functools.lru_cache(maxsize=16)(functools.partial(_stays_in, parts))
        for host in parts.timelines:
            for part in (part for part in stays_in(host) if part not in listed):
                if len(hosts := sorted({host, *parts.hosts_of[part]})) > 1:
                    listed.add(part)
                places = [place for it in hosts for place in stays_in(it).get(part, ())]
                places.sort(key=lambda it: it["first_seen"])
                yield {"kind": part.kind, "serial": part.serial, "places": places, "faults": barred.get(part, [])}


def repair_entries(fleet: Fleet) -> list[RepairEntry]:
    """Those on record, also where the inventory no longer has them, and those that no run has met yet."""
    found: dict[str, RepairEntry] = {}

    def entry(repair: Repair) -> RepairEntry:
        new: RepairEntry = {**repair, "hosts": [], "findings": [], "state": RepairState.NOT_RECORDED}
        return found.setdefault(decision_of(repair), new)

    for host, node in fleet.nodes.items():
        for repair in (
            repair for repair in node.settings.repairs if is_for_host(repair, host) or repair["host"] not in fleet.nodes
        ):
            entry(repair)
        for piece in node.history.with_copies(REPAIR):
            if not (listed := entry(repair_in(piece)))["findings"]:
                listed["state"] = RepairState.UNUSED
        for piece, answered in fleet.ledger.repairs_on(host):
            listed = entry(repair_in(piece))
            listed["state"] = RepairState.APPLIED
            listed["hosts"] = list(dict.fromkeys([*listed["hosts"], host]))
            listed["findings"] = list(dict.fromkeys([*listed["findings"], answered.id]))
    return list(found.values())
