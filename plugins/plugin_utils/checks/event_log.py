"""The BMC's event log. A fault counts at the first reading that has it; the ledger remembers it from then on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils.base.hardware_facts import Event
from ..model import values
from ..model.checks import FAIL, HOST, PASS, UNTIL_PARTS_CHANGE, WARN, Blames, Check, Finding, Reason, Rule
from .evidence import not_verified
from .host_parts import HostReading, bay_named, described, dimm_named, hardware_of, lacking, unless_required

EXPECTED = "no fault in the BMC's log since our first contact"
MAX_LISTED = 20


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Each is looked for in `SENSOR: TEXT`.
_NO_INPUT = _any_of("ac lost", "ac out-of-range", r"input\b.* lost")
_HANDLING = _any_of(_NO_INPUT.pattern, "redundan", "intrusion", "chassis is open", "unplugged from lan", "link.* down")
_ALL_CLEAR = _any_of(r": (?:state|predictive failure) deasserted", ": transition to ok", ": limit not exceeded")
_FAULT = _any_of(
    r"uncorrect|unrecoverable|non-recoverable|(?<!non-)critical (?:going|overtemp|from)|fatal|kernel panic",
    r"\bierr\b|thermal trip|\bfrb[1-3]|\bpci [ps]err|hardware failure|bios corruption|mismatch|run-time critical",
    r"failure detected|predictive failure|drive fault|fault status|scrub failed|logging limit reached",
    r"memory error logging disabled|^memory.*: parity|^(?:memory|processor).*(?:disabled|configuration error)",
    r"^power supply.*config error|^battery.*: failed|no (?:usable )?system memory",
)
_ROUTINE = _any_of(
    r"log area reset|log cleared|presence detected|(?:device|drive) present|device installed|fully redundant",
    r"^power unit.*power cycle",
    r"^(?:system boot initiated|os boot|system acpi power state|button|version change|session audit)",
    r"system boot event|clock sync|os graceful|power off/down|transition to running|informational",
)
_MEMORY, _CPU, _SUPPLY = _any_of(r"memory|dimm|\becc\b"), _any_of("^processor"), _any_of("power supply")


class Suspect(NamedTuple):
    subject: str = HOST
    name: str = ""
    blames: Blames = Blames.THE_HOST
    remedy: str = "Report this entry to the server's maker."


def _line(event: Event) -> str:
    return f"{event['sensor']}: {event['text']}".removeprefix(": ")


def _has_ended(event: Event) -> bool:
    return not event["asserted"] or bool(_ALL_CLEAR.search(_line(event)))


def _is_fault(event: Event) -> bool:
    line = _line(event)
    return (
        not _has_ended(event)
        and not _HANDLING.search(line)
        and bool(_FAULT.search(line) or event["severity"] == "Critical")
    )


def _is_routine(event: Event) -> bool:
    return _has_ended(event) or event["severity"] == "OK" or bool(_ROUTINE.search(_line(event)))


def _suspect(facts: HostReading, event: Event) -> Suspect:
    line, hardware = _line(event), facts["hardware"]
    if _MEMORY.search(line):
        if dimm := dimm_named(facts, line):
            return Suspect(dimm["slot"], described("DIMM", dimm), Blames.THE_MEMORY, "Have this DIMM replaced.")
        return Suspect(blames=Blames.THE_MEMORY, remedy="Have the server's maker find the DIMM, and replace it.")
    bay = _SUPPLY.search(line) and bay_named(hardware, event["sensor"] if event["severity"] is None else event["text"])
    if supply := next((it for it in hardware.get("power_supplies", []) if it["slot"] == bay), None):
        return Suspect(supply["slot"], described("power supply", supply), remedy="Have this supply replaced.")
    return Suspect(blames=Blames.ANY_CPU) if _CPU.search(line) else Suspect()


def _was_handled(facts: HostReading, event: Event, without_input: set[str]) -> bool:
    """Pulling a supply or its cord logs a failure too. host.power judges what is in the bay now."""
    swapped = _suspect(facts, event).subject in facts.get("past", {}).get("new_supplies", [])
    return bool(_SUPPLY.search(_line(event))) and (swapped or event["sensor"] in without_input)


def _summaries(facts: HostReading, events: list[Event]) -> Iterator[tuple[Suspect, str]]:
    """One for each part and kind of entry."""
    groups = defaultdict(list)
    for event in events:
        groups[_line(event)].append(event)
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
    without_input = {
        entries[at]["sensor"] for at in new if entries[at]["asserted"] and _NO_INPUT.search(_line(entries[at]))
    }
    faults = {at for at, event in enumerate(entries) if _is_fault(event)}
    counting = {at for at in faults & new if not _was_handled(facts, entries[at], without_input)}
    for suspect, observed in _summaries(facts, [entries[at] for at in sorted(counting)]):
        subject, code = suspect.subject, Reason.LOGGED
        yield Finding(
            FAIL, observed, EXPECTED, subject, suspect.remedy, UNTIL_PARTS_CHANGE, code=code, blames=suspect.blames
        )
    notable = [
        (at, it) for at, it in enumerate(entries) if at not in counting and (at in faults or not _is_routine(it))
    ]
    before, since = [it for at, it in notable if at not in ours], [it for at, it in notable if at in ours]
    before.sort(key=_is_fault)  # The last are listed.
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
        yield not_verified(
            observed, "Find out who cleared it. Test again with acceptance_force=true if a test ran then."
        )
    yield Finding(PASS, f"{len(entries)} entries through {log['source']}, and no new fault", EXPECTED)


CHECKS = [
    Check(
        "host.event_log",
        "health",
        "The BMC has logged no fault since our first contact",
        event_log,
        {"required": values.flag},
        {"required": False},
    )
]
