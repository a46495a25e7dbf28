"""The BMC's event log. A fault counts at the first reading that has it; the ledger remembers it from then on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

from ...module_utils.base.hardware_facts import Event
from ..model import values
from ..model.checks import FAIL, HOST, PASS, UNTIL_PARTS_CHANGE, WARN, Blames, Check, Finding, Reason, Rule
from .evidence import not_verified
from .host_parts import HostReading, bay_named, described, dimm_named, hardware_of, lacking, unless_required
from .log_entries import (
    CPU,
    DRIVE_REMOVED,
    INSERTED,
    MEMORY,
    SUPPLY,
    TOGETHER_S,
    in_order,
    is_about_input,
    is_corrected_memory_error,
    is_fault,
    is_routine,
    line_of,
    seconds_between,
    supply_of,
)

EVENT_LOG = "host.event_log"
EXPECTED = "no fault in the BMC's log since our first contact"
MAX_LISTED = 20


class Suspect(NamedTuple):
    subject: str = HOST
    name: str = ""
    blames: Blames = Blames.THE_HOST
    remedy: str = "Report this entry to the server's maker."


def _suspect(facts: HostReading, event: Event) -> Suspect:
    line, hardware = line_of(event), facts["hardware"]
    if MEMORY.search(line):
        if dimm := dimm_named(facts, line):
            before = facts.get("past", {}).get("parts_before", {}).get(f"dimm {dimm['slot']}")
            name = described("DIMM", dimm) + (f" or serial {before}, which was there before" if before else "")
            return Suspect(dimm["slot"], name, Blames.THE_MEMORY, "Have this DIMM replaced.")
        return Suspect(blames=Blames.THE_MEMORY, remedy="Have the server's maker find the DIMM, and replace it.")
    bay = SUPPLY.search(line) and bay_named(hardware, event["sensor"] if event["severity"] is None else event["text"])
    if supply := next((it for it in hardware.get("power_supplies", []) if it["slot"] == bay), None):
        return Suspect(supply["slot"], described("power supply", supply), remedy="Have this supply replaced.")
    return Suspect(blames=Blames.ANY_CPU) if CPU.search(line) else Suspect()


def _came_with_a_cord_or_an_exchange(facts: HostReading, event: Event, its_own: list[Event]) -> bool:
    """`its_own` has the new entries of the same supply. host.power judges what is in the bay now."""
    if any(it["asserted"] and is_about_input(it) and abs(seconds_between(event, it)) <= TOGETHER_S for it in its_own):
        return True
    inserted = next((it for it in in_order(its_own) if it["asserted"] and INSERTED.search(it["text"])), None)
    exchanged = f"psu {_suspect(facts, event).subject}" in facts["past"].get("parts_before", {})
    return exchanged and inserted is not None and seconds_between(inserted, event) <= TOGETHER_S


def _may_be_a_cord(facts: HostReading, event: Event, its_own: list[Event]) -> bool:
    """Some BMCs have no word for lost input, and log a failure that ends when the cord is back."""
    last = [it for it in its_own if it["text"] == event["text"]][-1]
    has_the_word = any(map(is_about_input, facts["hardware"]["event_log"]["entries"]))
    return event["text"].startswith("Failure detected") and not last["asserted"] and not has_the_word


def _was_handled(facts: HostReading, event: Event, new: list[Event]) -> bool:
    """Whether someone's hand explains this fault. What may be either is the part's own if our load ran."""
    at_rest = not facts.get("under_load")
    if not SUPPLY.search(line_of(event)):
        return at_rest and bool(DRIVE_REMOVED.search(line_of(event)))
    its_own = [it for it in new if supply_of(it) == supply_of(event)]
    return _came_with_a_cord_or_an_exchange(facts, event, its_own) or (
        at_rest and _may_be_a_cord(facts, event, its_own)
    )


def _failure(suspect: Suspect, observed: str, expected: str = EXPECTED) -> Finding:
    subject, code = suspect.subject, Reason.LOGGED
    return Finding(
        FAIL, observed, expected, subject, suspect.remedy, UNTIL_PARTS_CHANGE, code=code, blames=suspect.blames
    )


def _too_many_corrected(facts: HostReading, new: list[Event], most: float) -> Iterator[Finding]:
    for suspect in dict.fromkeys(_suspect(facts, it) for it in new if is_corrected_memory_error(it)):
        if (count := facts["past"].get("corrected", {}).get(suspect.subject, 0)) > most:
            observed = f"{suspect.name or 'memory'}: {count} corrected errors logged in one boot"
            yield _failure(suspect, observed, f"at most {most}")


def _summaries(facts: HostReading, events: list[Event]) -> Iterator[tuple[Suspect, str]]:
    """One for each part and kind of entry."""
    groups = defaultdict(list)
    for event in events:
        groups[line_of(event)].append(event)
    for line, (event, *more) in groups.items():
        suspect = _suspect(facts, event)
        when = f"entry {event['id']}, {event['time'] or 'no time'}" + (f", and {len(more)} more" if more else "")
        yield suspect, f"{suspect.name}: ".removeprefix(": ") + f"{line[:300]} ({when})"


def _warnings(facts: HostReading, events: list[Event], what: str, remedy: str) -> Iterator[Finding]:
    summaries = list(_summaries(facts, events))
    for suspect, observed in summaries[-MAX_LISTED:]:
        yield Finding(WARN, f"{what}: {observed}", EXPECTED, suspect.subject, remedy)
    if len(summaries) > MAX_LISTED:
        yield Finding(WARN, f"{what}: {len(summaries) - MAX_LISTED} more kinds of entry", EXPECTED, HOST, remedy)


def event_log(facts: HostReading, rule: Rule) -> Iterator[Finding]:
    if not (log := hardware_of(facts).get("event_log")):
        yield lacking(facts, "event_log", "the BMC's event log", rule["required"])
        return
    past, entries = facts.get("past", {}), log["entries"]
    new, ours = set(past.get("new_events", [])), set(past.get("events_since_contact", []))
    fresh, faults = [entries[at] for at in sorted(new)], {at for at, event in enumerate(entries) if is_fault(event)}
    counting = {at for at in faults & new if not _was_handled(facts, entries[at], fresh)}
    yield from starmap(_failure, _summaries(facts, [entries[at] for at in sorted(counting)]))
    yield from _too_many_corrected(facts, fresh, rule["max_corrected"])
    notable = [(at, it) for at, it in enumerate(entries) if at not in counting and (at in faults or not is_routine(it))]
    before, since = [it for at, it in notable if at not in ours], [it for at, it in notable if at in ours]
    before.sort(key=is_fault)  # The last are listed.
    yield from _warnings(
        facts, before, "from before our first contact", "Ask the server's maker what was done about it."
    )
    yield from _warnings(facts, since, "since our first contact", "Read the entry. Report it if you did not cause it.")
    if log["full"]:
        remedy = "Save it with `ipmitool sel save FILE`, clear it yourself, and run again."
        yield unless_required(rule, "the BMC's event log is full, so it may drop new entries", remedy)
    for recorded_at in past.get("log_erased", []):
        observed = (
            f"the BMC's event log was cleared before {recorded_at}, which may have erased entries that we never read"
        )
        again = "" if rule["required"] else " Test again with acceptance_force=true if a test ran then."
        yield not_verified(observed, f"Find out who cleared it.{again}")
    yield Finding(PASS, f"{len(entries)} entries through {log['source']}, and no new fault", EXPECTED)


CHECKS = [
    Check(
        EVENT_LOG,
        "health",
        "The BMC has logged no fault since our first contact",
        event_log,
        {"required": values.flag, "max_corrected": values.number},
        {"required": False, "max_corrected": 100},
    )
]
