"""What an entry of the BMC's event log means."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable

from ...module_utils.base.hardware_facts import Event

TOGETHER_S = 60
"""Entries that one act causes come within a few polls of the BMC's sensors."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Each is looked for in `SENSOR: TEXT`.
MEMORY, CPU, SUPPLY = _any_of(r"memory|dimm|\becc\b"), _any_of("^processor"), _any_of("power supply")
DRIVE_REMOVED, INSERTED = _any_of(r"\bdrive\b.* removed"), _any_of("presence detected", r"\bis present")
_CORRECTED = _any_of(r"(?<!un)(?<!non-)correct(?:able|ed)")
_NO_INPUT = _any_of("ac lost", "ac out-of-range", r"input\b.* los[st]", "power lost")
_INPUT_BACK = _any_of("restored", "operating normally")
_ALL_CLEAR = _any_of(r": (?:state|predictive failure) deasserted", ": transition to ok", ": limit not exceeded")
_DAMAGE = _any_of(
    r"uncorrect|unrecoverable|(?<!non)(?<!non[ _-])fatal|kernel panic|run-time critical|critical overtemp",
    r"(?<![a-z])(?:i|cat|mc)_?err\b|thermal trip|\bfrb[1-3]|\bpci [ps]err|bus timeout|channel check",
    r"(?:hardware|control|fru) failure|bios corruption|mismatch|failure detected|predictive failure|fault status",
    r"drive fault|in (?:critical|failed) array|rebuild aborted|scrub failed|logging limit reached",
    r"(?:memory error|all event) logging disabled|^memory.*: parity",
    r"^(?:memory|processor).*(?:disabled|configuration error)|no (?:usable )?system memory",
    r"^power supply.*config error|^battery.*: failed|240va power down|^voltage.* pg: state asserted",
    r"^watchdog.*: .*(?:reset|power down|power cycle|shut down)",
)
# An alarm says only how grave something is, and BMCs raise one for a pulled cable too.
_ALARM = _any_of(r"non-recoverable|(?<!non-)critical (?:going|from)|^(?:temperature|voltage|current).*limit exceeded")
_HANDLING = _any_of(_NO_INPUT.pattern, "redundan", "intrusion", "chassis is open", "unplugged from lan", "link.* down")
_ROUTINE = _any_of(
    r"log area reset|log cleared|presence detected|(?:device|drive) present|device installed|fully redundant",
    r"^power unit.*power cycle",
    r"^(?:system boot initiated|os boot|system acpi power state|button|version change|session audit)",
    r"system boot event|clock sync|os graceful|power off/down|transition to running|informational",
)
_SUPPLY_NUMBER = _any_of(r"(?:power supply|\bpsu?)[ _]?([0-9]+)")


def seconds_of(time: str | None) -> float | None:
    try:
        moment = datetime.datetime.fromisoformat(time or "")
        return moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc).timestamp()
    except (ValueError, OverflowError):
        return None


def line_of(event: Event) -> str:
    return f"{event['sensor']}: {event['text']}".removeprefix(": ")


def _has_ended(event: Event) -> bool:
    return not event["asserted"] or bool(_ALL_CLEAR.search(line_of(event)))


def is_fault(event: Event) -> bool:
    line = line_of(event)
    alarm = (_ALARM.search(line) or event["severity"] == "Critical") and not _HANDLING.search(line)
    return not _has_ended(event) and bool(alarm or _DAMAGE.search(line))


def is_routine(event: Event) -> bool:
    return _has_ended(event) or event["severity"] == "OK" or bool(_ROUTINE.search(line_of(event)))


def is_corrected_memory_error(event: Event) -> bool:
    line = line_of(event)
    return bool(MEMORY.search(line) and _CORRECTED.search(line)) and not _has_ended(event) and not is_fault(event)


def is_about_input(event: Event) -> bool:
    return bool(SUPPLY.search(line_of(event)) and _NO_INPUT.search(line_of(event)))


def supply_of(event: Event) -> str:
    """Its number, or else its sensor. Over Redfish all supplies have one sensor type."""
    number = _SUPPLY_NUMBER.search(line_of(event))
    return number[1] if number else event["sensor"]


def seconds_between(first: Event, second: Event) -> float:
    """NaN, which is within no limit, unless both have a date."""
    start, end = seconds_of(first["time"]), seconds_of(second["time"])
    return float("nan") if start is None or end is None else end - start


def in_order(events: Iterable[Event]) -> list[Event]:
    """Some BMCs list the newest first."""
    return sorted(events, key=lambda event: seconds_of(event["time"]) or 0)


def still_without_input(events: Iterable[Event]) -> list[Event]:
    """Each supply's last word on its input, if that is a loss."""
    last = {supply_of(it): it for it in in_order(events) if is_about_input(it) or _INPUT_BACK.search(it["text"])}
    return [it for it in last.values() if is_about_input(it) and it["asserted"] and it["severity"] != "OK"]
