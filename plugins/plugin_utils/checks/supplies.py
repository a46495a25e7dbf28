"""The power supplies, as the BIOS found them at boot and as the BMC's sensors show them now."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils.base.hardware_facts import PAST_CRITICAL, Hardware, PowerSupply
from ..model import values
from ..model.checks import FAIL, PASS, UNKNOWN, UNTIL_PARTS_CHANGE, WARN, Check, Finding, Rule
from .evidence import not_verified
from .host_parts import (
    HostReading,
    absence,
    bay_named,
    described,
    family_of,
    hardware_of,
    lacking,
    powered,
    shows_a_supply,
    unless_required,
    vanished,
)
from .log_entries import line_of, still_without_input

EXPECTED = "every supply present, powered and sound"
KIND, CORD = "power supply", "Check its cord and its outlet."
REPLACE = "Have the supply replaced, and reboot: the BIOS lists the supplies only then."
_NO_INPUT = re.compile("AC lost|AC out-of-range|unplugged")
_FAILED = re.compile("Failure detected|Predictive [Ff]ailure(?! Deasserted)|Config Error|Critical|Non-recoverable")
_DOUBTFUL = re.compile("Non-critical|Redundancy (?:Lost|Degraded)|Non-Redundant")


def _judged(name: str, subject: str, states: list[str]) -> Iterator[Finding]:
    """Some supplies report a failure when their cord is out, so that is looked for first."""
    observed = f"{name}: {'; '.join(states)}"
    if any(map(_NO_INPUT.search, states)):
        yield Finding(FAIL, observed, EXPECTED, subject, f"{CORD} The BIOS notices at a reboot.")
    elif any(map(_FAILED.search, states)):
        level = 0 if "Predictive" in observed and "Failure detected" not in observed else 1
        yield Finding(FAIL, observed, EXPECTED, subject, REPLACE, UNTIL_PARTS_CHANGE, level=level)
    elif any(PAST_CRITICAL in state for state in states):
        yield Finding(FAIL, observed, EXPECTED, subject, f"{CORD} If they are sound, have the supply replaced.")
    elif any(map(_DOUBTFUL.search, states)):
        yield Finding(WARN, observed, EXPECTED, subject, "Look at the supplies in the BMC.")


def _at_boot(supply: PowerSupply) -> list[str]:
    return [f"{supply['status']} at boot", *([] if supply["plugged"] else ["unplugged at boot"])]


def _empty_by_sensor(hardware: Hardware) -> list[str]:
    """The bays, or else the sensors, that show no supply where their namesakes do."""
    sensors = hardware.get("power_sensors", [])
    showing = {family_of(it) for it in sensors if shows_a_supply(it)}
    empty = (it["name"] for it in sensors if family_of(it) in showing and it["states"] in ("", "Device Absent"))
    return list(dict.fromkeys(bay_named(hardware, name) or name for name in empty))


def _unseen(facts: HostReading, rule: Rule) -> Iterator[Finding]:
    """A dead supply may stop answering the BMC, whose sensor then says nothing at all."""
    hardware, past = facts["hardware"], facts.get("past", {})
    now, supplies = powered(hardware), hardware.get("power_supplies", [])
    emptied = set(_empty_by_sensor(hardware)).difference(hardware.get("empty_supply_bays", []))
    gone = {it["slot"] for it in past.get("missing", {}).get("power_supplies", [])}
    remedy = "Look at the supplies in the BMC, and at their lights."
    if len(now) + len(gone | emptied) < len(past.get("powered", [])):
        silent = ", ".join(name for name in past["powered"] if name not in now)
        yield Finding(UNKNOWN, f"no supply shows any more at the sensor {silent}", EXPECTED, remedy=remedy)
    elif now and len(now) + len(emptied) < len(supplies):
        yield unless_required(rule, f"the BMC's sensors show {len(now)} of the BIOS's {len(supplies)} supplies", remedy)
    elif not now:
        yield not_verified("no sensor of the BMC shows a supply, so their state is that at boot", remedy)


def _by_the_log(facts: HostReading) -> Iterator[Finding]:
    """For a node whose sensors cannot tell whether the input is back."""
    entries = facts["hardware"]["event_log"]["entries"]
    for event in still_without_input(entries[at] for at in facts.get("past", {}).get("events_since_contact", [])):
        observed = f"the BMC has logged no end to this: {line_of(event)[:300]} (entry {event['id']})"
        yield Finding(UNKNOWN, observed, EXPECTED, remedy=f"{CORD} With ipmitool, the supply's sensor is asked.")


def _absent(facts: HostReading, rule: Rule) -> Iterator[Finding]:
    hardware, gone = facts["hardware"], list(vanished(facts, "power_supplies", KIND))
    supplies, empty = (
        {it["slot"]: it for it in hardware.get("power_supplies", [])},
        hardware.get("empty_supply_bays", []),
    )
    by_sensor = _empty_by_sensor(hardware)
    yield from gone
    for slot in (slot for slot in by_sensor if slot in supplies):
        yield absence(f"{described(KIND, supplies[slot])} is gone since boot", EXPECTED, slot, KIND)
    unfilled = max(empty, [it for it in by_sensor if it not in supplies], key=len)
    if len(unfilled) > rule["max_empty_bays"]:
        remedy = "Have a supply fitted. If the server was ordered so, raise the limit max_empty_bays."
        for bay in (bay for bay in unfilled if bay not in [finding.subject for finding in gone]):
            yield Finding(FAIL if rule["required"] else WARN, f"no supply in {bay}", EXPECTED, bay, remedy)


def power(facts: HostReading, rule: Rule) -> Iterator[Finding]:
    hardware = hardware_of(facts)
    supplies, sensors = hardware.get("power_supplies", []), hardware.get("power_sensors", [])
    if "power_supplies" not in hardware:
        yield lacking(facts, "smbios", "the power supplies", rule["required"])
    if not hardware:
        return
    if "power_sensors" not in hardware:
        yield lacking(facts, "power_sensors", "the supplies' state since boot", required=False)
    else:
        yield from _unseen(facts, rule)
    if "event_log" in hardware and not powered(hardware):
        yield from _by_the_log(facts)
    states = {supply["slot"]: _at_boot(supply) for supply in supplies}
    for sensor in sensors:
        if (bay := bay_named(hardware, sensor["name"])) in states:
            states[bay].append(f"{sensor['name']} says {sensor['states'] or 'nothing'}")
        elif bay not in hardware.get("empty_supply_bays", []) or shows_a_supply(sensor):
            yield from _judged(f"sensor {sensor['name']}", sensor["name"], [sensor["states"]])
    for supply in supplies:
        yield from _judged(described(KIND, supply), supply["slot"], states[supply["slot"]])
    yield from _absent(facts, rule)
    present = len(powered(hardware))
    if count := present or (all(it["status"] not in (None, "Unknown", "Other") for it in supplies) and len(supplies)):
        yield Finding(PASS, f"{count} supplies", EXPECTED)
    elif "power_supplies" in hardware:
        yield unless_required(rule, "neither the BIOS nor the BMC gives the supplies' state", "Look at their lights.")


CHECKS = [
    Check(
        "host.power",
        "health",
        "No power supply is absent, without power or failed",
        power,
        {"required": values.flag, "max_empty_bays": values.number},
        {"required": False, "max_empty_bays": 0},
    )
]
