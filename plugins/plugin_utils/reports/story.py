"""Each node's story, from the ledger: what failed, what was done about it, and what showed that it had worked."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..checks.in_service import is_drift
from ..config.waivers_and_repairs import Waiver, decision_of
from ..model.checks import FAIL, NOT_RUN, PASS, UNKNOWN, WAIVED, WARN
from ..model.text import counted, host_list
from ..records.kinds import REPAIR, STEP, WAIVER
from ..records.run import Evidence, Run
from ..verdict.entries import Entry, Kind
from ..verdict.fabric_plan import is_measured
from ..verdict.ledger import By, repair_in
from ..verdict.node_report import NodeReport
from ..verdict.parts import SYSTEM, TRANSCEIVER_OF, Part, PartKind, Slots
from ..verdict.results import ACCEPTED, CheckEntry
from ..verdict.waivers import Waivers
from .causes import MOST_SUSPECTS_OF_A_KIND
from .document import Event, EventKind, FindingEntry, NodeEntry, RepairEntry, VerdictDocument
from .labels import (
    NOUNS,
    WITHOUT_A_SLOT,
    capitalized,
    finding_text,
    part_label,
    serial_text,
    slot_text,
    suspects_text,
    waiver_text,
)
from .places import Places

TITLES = {
    EventKind.ARRIVAL: "First read",
    EventKind.FAULT: "Fault",
    EventKind.SHORTFALL: "Too slow",
    EventKind.CONDITION: "Failed",
    EventKind.COMPARISON: "Failed",
    EventKind.AGREEMENT: "Compared",
    EventKind.REPLACEMENT: "Replaced",
    EventKind.MOVE: "Part",
    EventKind.REPAIR: "Repair",
    EventKind.WAIVER: "Waiver",
    EventKind.EXPIRY: "Waiver expired",
    EventKind.CLOSING: "Re-test",
    EventKind.WITHDRAWAL: "Withdrawn",
    EventKind.TESTS: "Tests passed",
    EventKind.SIGNOFF: "Signed",
    EventKind.SERVICE: "Service",
    EventKind.NOW: "Now",
}
_IN_BRIEF = {
    EventKind.FAULT: "fault",
    EventKind.SHORTFALL: "slow result",
    EventKind.CONDITION: "failed check",
    EventKind.COMPARISON: "failed comparison",
    EventKind.REPLACEMENT: "replacement",
    EventKind.MOVE: "other part change",
    EventKind.REPAIR: "repair",
    EventKind.WAIVER: "waiver",
}
_AFTER = {By.READING: "", By.REPLACEMENT: " after the replacement", By.SETUP: " after a change of setup"}


class _Told(NamedTuple):
    piece: Evidence | Run | None
    """What dates it. Without any, it is as of now."""
    kind: EventKind
    text: str
    findings: tuple[str, ...] = ()


def _in_slot(places: Places, slot: str, part: Part) -> str:
    placed = places.placed(slot, part)
    if part.kind in WITHOUT_A_SLOT:
        return f"The {part.kind}"
    return f"{capitalized(NOUNS[part.kind])} in {slot_text(placed)}" + (
        f" (bay {placed['bay']})" if "bay" in placed else ""
    )


def _position(places: Places, slot: str, slots: Slots) -> str:
    """The slot of a NIC, and of its transceiver, is a name that the kernel may change. The address stays."""
    name = slot.removesuffix(TRANSCEIVER_OF.format(""))
    return places.placed(name, slots[name]).get("address", slot) if name in slots else slot


class Story:
    def __init__(
        self, node: NodeReport, places: Places, findings: Mapping[str, FindingEntry], repairs: list[RepairEntry]
    ) -> None:
        self.node, self.places, self.findings, self.repairs = node, places, findings, repairs
        self.ledger, self.host = places.ledger, node.host
        self.entries = [
            entry
            for entry in places.entries.values()
            if entry.kind != Kind.GAP
            and (entry.host == self.host or entry.finding.lasts or self.host in findings[entry.id]["open_on"])
        ][::-1]

    def _what_and_where(self, entry: Entry) -> str:
        """The parts, each in the slot that it had then."""
        then = Places(self.ledger, entry.host)
        named, unseen = then.pointed_at(entry, entry.suspects)
        parts = [*(then.placed(slot, part) for slot, part in named.items()), *unseen]
        text = finding_text(entry.finding.subject, entry.finding.observed, parts)
        text += f" (expected: {entry.finding.expected})" if entry.finding.expected else ""
        if entry.finding.lasts and not parts:
            suspects = [then.placed(slot, part) for slot, part in entry.suspects.items()]
            text += f". Suspects: {suspects_text(suspects, MOST_SUSPECTS_OF_A_KIND)}"
        return text

    def _where_it_was(self, entry: Entry) -> str:
        """Empty for this node. A copy that came from another server does not say what that was called."""
        first, parts = entry.sightings[0], self.ledger.parts
        if entry.host != self.host:
            return f", while in {entry.host}"
        if not first.is_copy or not self._readings:
            return ""
        (places, arrival), server = self._readings[0], parts.at(self.host, first).get(SYSTEM)
        if not server or not server.serial or server == parts.at(places.host, arrival)[SYSTEM]:
            return ""
        return f", while in {part_label(places.placed(SYSTEM, server))}"

    def _failures(self) -> Iterator[_Told]:
        """What one check found in one piece of evidence is one event."""
        together: dict[tuple[str, str, Kind], list[Entry]] = defaultdict(list)
        for entry in self.entries:
            together[entry.sightings[0].path, entry.check_id, entry.kind].append(entry)
        for (_path, check_id, kind), entries in together.items():
            first, seen = entries[0], list(dict.fromkeys(map(self._what_and_where, entries)))
            if kind == Kind.CONDITION and seen[2:]:
                seen[1:] = [f"and {len(seen) - 1} more"]
            how = " again" if first.repeat_of else ""
            how += self._where_it_was(first)
            if "in_service" in first.sightings[0].data:
                how += " in service" + ", where that is drift" * is_drift(check_id, first.rule.stage, first.finding)
            ids = tuple(entry.id for entry in entries)
            yield _Told(first.sightings[0], EventKind(kind), f"{check_id} failed{how}: {'; '.join(seen)}.", ids)

    @functools.cached_property
    def _readings(self) -> list[tuple[Places, Evidence]]:
        """The node's own, after those that its server had under earlier names."""
        own, parts = self.node.history.inventories, self.ledger.parts
        if not own:
            return []  # It may still have handed over copies of its faults.
        server = parts.at(self.host, own[0])[SYSTEM]
        others = [Places(self.ledger, host) for host in sorted(parts.hosts_of[server] - {self.host})]
        earlier = [
            (places, reading)
            for places in others
            for reading in places.history.inventories
            if reading.run < own[0].run and parts.at(places.host, reading)[SYSTEM] == server
        ]
        return [*sorted(earlier, key=lambda pair: pair[1].run), *((self.places, reading) for reading in own)]

    def _elsewhere(self, part: Part) -> str:
        hosts = self.ledger.parts.hosts_of[part] - {self.host, *(places.host for places, _reading in self._readings)}
        return f" ({part.serial} has also been in {host_list(hosts)})" if hosts else ""

    def _changes(self, before: Slots, after: Slots, places: Places) -> Iterator[tuple[EventKind, str]]:
        came_from, kinds_read = {part: slot for slot, part in before.items()}, {it.kind for it in before.values()}
        left = {slot: part for slot, part in before.items() if part.serial and part not in after.values()}
        if SYSTEM in left and all(slot in left for slot, part in before.items() if part.kind == PartKind.GPU):
            serials = f"serial {before[SYSTEM].serial} out, {after[SYSTEM].serial or 'one without a serial'} in"
            yield EventKind.REPLACEMENT, f"Another server has this name: {serials}{self._elsewhere(before[SYSTEM])}."
            return
        for slot, part in ((slot, part) for slot, part in after.items() if part.serial and before.get(slot) != part):
            here, new = _in_slot(places, slot, part), serial_text(places.placed(slot, part))
            if part in came_from:
                if _position(places, came_from[part], before) != _position(places, slot, after):
                    was = slot_text(places.placed(came_from[part], part))
                    yield EventKind.MOVE, f"{here}: {new} was moved here from {was}."
            elif old := left.pop(slot, None):
                others = self._elsewhere(old) + self._elsewhere(part)
                serials = f"{serial_text(places.placed(slot, old))} out, {part.serial} in"
                yield EventKind.REPLACEMENT, f"{here} was replaced: {serials}{others}."
            elif part.kind in kinds_read and (slot not in before or before[slot].serial):
                yield EventKind.MOVE, f"{here}: {new} was fitted{self._elsewhere(part)}."
        for slot, part in left.items():
            old_one = f"{_in_slot(places, slot, part)}: {serial_text(places.placed(slot, part))}"
            yield EventKind.MOVE, f"{old_one} was taken out{self._elsewhere(part)}."

    def _before_the_record(self) -> Iterator[_Told]:
        """The changes since the copies that the server brought from another acceptance_dir."""
        for places, arrival in self._readings[:1]:
            slots_at = functools.partial(self.ledger.parts.at, places.host)
            copies = (it for it in places.history.evidence if it.is_copy and "identity" in it.data)
            own = [
                it for it in copies if it.run == arrival.run and slots_at(it).get(SYSTEM) == slots_at(arrival)[SYSTEM]
            ]
            for before, after in itertools.pairwise([*sorted(own, key=lambda it: it.seconds), arrival]):
                yield from (_Told(after, *it) for it in self._changes(slots_at(before), slots_at(after), places))

    def _parts(self) -> Iterator[_Told]:
        before: Slots = {}
        absent: set[Part] = set()
        name = ""
        for places, reading in self._readings:
            after = self.ledger.parts.at(places.host, reading)
            if not before:
                server = part_label(places.placed(SYSTEM, after[SYSTEM]))
                gpus = counted(len(reading.inventory.get("gpus", {})), "GPU")
                as_ = "" if places.host == self.host else f" as {places.host}"
                yield _Told(reading, EventKind.ARRIVAL, f"{capitalized(server)} was read{as_}, with {gpus}.")
            elif after != before:
                yield from (_Told(reading, *change) for change in self._changes(before, after, places))
            if name not in ("", places.host):
                yield _Told(reading, EventKind.ARRIVAL, f"The server that was {name} is {places.host} now.")
            missing = {part for slot, part in after.items() if part.serial and places.is_missing(slot, part, reading)}
            for slot, part in after.items() if missing != absent else ():
                if before.get(slot) == part and (part in missing) != (part in absent):
                    state = "is no longer seen" if part in missing else "is back"
                    text = f"{_in_slot(places, slot, part)}: {serial_text(places.placed(slot, part))} {state}."
                    yield _Told(reading, EventKind.MOVE, text)
            before, absent, name = after, missing, places.host

    def _repairs(self) -> Iterator[_Told]:
        listed = {decision_of(repair): repair for repair in self.repairs if self.host in repair["hosts"]}
        for piece in self.node.history.with_copies(REPAIR):
            if repair := listed.pop(decision_of(repair_in(piece)), None):
                own = {*self.places.entries, *(result.finding_id for result in self.node.results)}
                ids = tuple(it for it in repair["findings"] if it in own)
                checks = ", ".join(dict.fromkeys(self.findings[it]["check"] for it in ids if it in self.findings))
                text = f"{repair['action']} ({repair['by']}, {repair['date']}, ticket {repair['ticket']})"
                yield _Told(piece, EventKind.REPAIR, f"For {checks}: {text}." if checks else f"{text}.", ids)

    def _once_excused(self, note: Evidence, entry: Entry) -> bool:
        """Whether, in the first run that had both, the finding was open and the waiver in force."""
        waiver, later = note.data[WAIVER], max(note, entry.sightings[0], key=lambda piece: piece.seconds)
        then, closing = self.ledger.records[self.host].earlier_settings.get(later.run), self.ledger.closing(entry)
        here = not set(entry.suspects.values()).isdisjoint(self.ledger.parts.at(self.host, note).values())
        return (
            then is not None
            and waiver in then.waivers
            and (here or later is not note)
            and not (closing and closing.retest and closing.retest.run <= later.run)
            and Waivers(self.ledger, self.host, later.recorded_at[:10]).excuses(waiver, entry)
        )

    def _waivers(self, checks: list[CheckEntry]) -> Iterator[_Told]:
        """Those that excuse something now, and those that did until they ended or the finding was closed."""
        used: dict[str, tuple[Waiver, dict[str, str]]] = {}
        notes = {it.data["decision"]: it for it in reversed(self.node.history.with_copies(WAIVER))}
        for check in (check for check in checks if "waiver" in check):
            used.setdefault(decision_of(check["waiver"]), (check["waiver"], {}))[1][check["finding"]] = check["id"]
        for decision, note in notes.items():
            for entry in (entry for entry in self.entries if self._once_excused(note, entry)):
                used.setdefault(decision, (note.data[WAIVER], {}))[1][entry.id] = entry.check_id
        for decision, (waiver, excused) in used.items():
            seen = [self.places.entries[it].sightings[0] for it in excused if it in self.places.entries]
            first_run = min((piece.run for piece in seen), default="")
            first = [piece for piece in seen if piece.run == first_run]
            # A waiver that only the playbook report was given is on no record.
            since = max([notes[decision], *first], key=self._moment) if decision in notes else None
            text = f"{', '.join(dict.fromkeys(excused.values()))} was excused: {waiver_text(waiver)}."
            yield _Told(since, EventKind.WAIVER, text, tuple(excused))
        for check in (check for check in checks if "expired_waiver" in check):
            text = f"The waiver of {check['id']} ended on {check['expired_waiver']['expires']}, so it counts."
            yield _Told(None, EventKind.EXPIRY, text, (check["finding"],))

    def _closings(self) -> Iterator[_Told]:
        together: dict[tuple[str, str], tuple[Evidence | None, list[str]]] = {}
        for entry in (entry for entry in self.entries if self.findings[entry.id]["closed"]):
            closing = self.ledger.closing(entry)
            if not closing or closing.cause.by == By.REPEAT:
                continue  # The repeat is told as a fault.
            retest, repair = closing.retest, closing.cause.repair
            after = f" after the repair {repair_in(repair)['ticket']}" if repair else _AFTER.get(closing.cause.by, "")
            there = " on another node" if retest and retest.path not in self.places.own_paths else ""
            text = f"{entry.check_id} passed{there}{after}."
            if closing.cause.by == By.WITHDRAWAL:
                retest, text = None, f"{entry.check_id} no longer has to show {entry.finding.expected}."
            together.setdefault((retest.path if retest else "", text), (retest, []))[1].append(entry.id)
        for (_path, text), (retest, ids) in together.items():
            yield _Told(retest, EventKind.CLOSING if retest else EventKind.WITHDRAWAL, text, tuple(ids))

    def _tests(self) -> Iterator[_Told]:
        """The load tests whose passes count now, by run."""
        not_passed = {result.id for result in self.node.results if result.status not in (PASS, WARN)}
        by_run: dict[str, dict[str, Evidence]] = defaultdict(dict)
        for result in self.node.results:
            piece = result.evidence
            ran = piece and (piece.kind == STEP or is_measured(result)) and not result.finding.not_verified
            if piece and ran and result.id not in not_passed:
                by_run[piece.run][result.id] = piece
        for run, passed in by_run.items():
            readings = (piece for piece in self.node.history.inventories if piece.run == run)
            yield _Told(
                max([*passed.values(), *readings], key=self._moment), EventKind.TESTS, f"{host_list(passed, 12)}."
            )

    def _since_the_signoff(self, signoffs: list[Run]) -> Iterator[_Told]:
        for run in (run for run in signoffs if self.host in run.about["signoff"]["waivers"]):
            signed = run.about["signoff"]
            yield _Told(run, EventKind.SIGNOFF, f"Signed for as accepted, by {signed['signer']}, in {signed['file']}.")
        for before, reading in itertools.pairwise(self.node.history.inventories):
            if (serving := "in_service" in reading.data) != ("in_service" in before.data):
                text = "It is read in service from here on, with no load test." if serving else "It is out of service."
                yield _Told(reading, EventKind.SERVICE, text)

    def _outcome(self, checks: list[CheckEntry]) -> str:
        text = f"{self.host} is {self.node.verdict}."
        for words, statuses in (("Failing", (FAIL,)), ("Waived", (WAIVED,)), ("No result", (UNKNOWN, NOT_RUN))):
            if ids := dict.fromkeys(check["id"] for check in checks if check["status"] in statuses):
                text += f" {words}: {host_list(ids, 6)}."
        return text

    def _moment(self, piece: Evidence | Run | None) -> float:
        """A node's own stamps keep their order even where the clock was set back."""
        if not piece:
            return math.inf
        if isinstance(piece, Run):
            return piece.about["opened_at"]
        return piece.stamp / 1e6 if piece.path in self.places.own_paths and not piece.is_copy else piece.seconds

    def events(self, checks: list[CheckEntry], compared: list[Event], signoffs: list[Run], now: str) -> list[Event]:
        """None for a node that never failed, and still has the parts that it came with."""
        told = [*self._parts(), *self._before_the_record(), *self._repairs(), *self._closings(), *self._failures()]
        told += self._waivers(checks)
        if not compared and all(it.kind == EventKind.ARRIVAL for it in told):
            return []
        events = [
            Event(at=_date(it.piece) or now, kind=it.kind, text=it.text, findings=list(it.findings))
            for it in sorted(
                [*self._since_the_signoff(signoffs), *told, *self._tests()], key=lambda it: self._moment(it.piece)
            )
        ]
        for event in compared:
            later = (place for place, it in enumerate(events) if _comes_after(it, event))
            events.insert(next(later, len(events)), event)
        return [*events, Event(at=now, kind=EventKind.NOW, text=self._outcome(checks), findings=[])]


def _date(piece: Evidence | Run | None) -> str:
    return piece.about["started_at"] if isinstance(piece, Run) else piece.recorded_at if piece else ""


def _comes_after(event: Event, comparison: Event) -> bool:
    """Within one second, what sums up a run comes last. A waiver follows the failure that it excuses."""
    if event["kind"] == EventKind.WAIVER and comparison["kind"] == EventKind.COMPARISON:
        return event["at"] > comparison["at"] or not set(event["findings"]).isdisjoint(comparison["findings"])
    sums_up = event["kind"] in (EventKind.TESTS, EventKind.SIGNOFF)
    return event["at"] >= comparison["at"] if sums_up else event["at"] > comparison["at"]


def stories(document: VerdictDocument) -> dict[str, list[Event]]:
    return {host: node["story"] for host, node in document["nodes"].items() if node["story"]}


def in_brief(node: NodeEntry) -> str:
    counts = Counter(event["kind"] for event in node["story"])
    return ", ".join(counted(counts[kind], noun) for kind, noun in _IN_BRIEF.items() if counts[kind])


def was_worked_on(node: NodeEntry) -> bool:
    """Whether something happened to it that its present results do not show."""
    over = (
        EventKind.REPLACEMENT,
        EventKind.REPAIR,
        EventKind.CLOSING,
        EventKind.AGREEMENT,
        EventKind.WITHDRAWAL,
        EventKind.MOVE,
    )
    return any(event["kind"] in over for event in node.get("story", []))  # The first sign-offs have none.


def accepted_after_work(document: VerdictDocument) -> list[str]:
    return [host for host, node in document["nodes"].items() if node["verdict"] == ACCEPTED and was_worked_on(node)]


def event_line(event: Event) -> str:
    ids = f" [{', '.join(event['findings'])}]" if event["findings"] else ""
    return f"{event['at']} {TITLES[event['kind']]}: {event['text']}{ids}"
