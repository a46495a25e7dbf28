"""The host's memory modules: all alike, evenly spread, and free of errors."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from ...module_utils.base.hardware_facts import Dimm, Hardware, MemoryErrors
from ..model import values
from ..model.checks import FAIL, HOST, PASS, UNKNOWN, UNTIL_PARTS_CHANGE, WARN, Blames, Check, Finding, Reason, Rule
from .evidence import not_verified
from .host_parts import HostReading, absence, described, dimm_named, hardware_of, lacking, unless_required, vanished

ALIKE = "the same DIMMs on every socket"
FIND_THE_DIMM = "Have the server's maker find the DIMM, by the BMC's event log, and replace it."


def _odd_ones(dimms: list[Dimm], figure: Literal["size_mib", "speed_mts"], unit: str) -> Iterator[Finding]:
    counts = Counter(value for dimm in dimms if (value := dimm[figure]))
    usual = max(counts, key=lambda value: (counts[value], value), default=None)
    for dimm in (it for it in dimms if it[figure] not in (usual, None)):
        observed, remedy = (
            f"{described('DIMM', dimm)} has {dimm[figure]} {unit}",
            "Have it changed for one like the rest.",
        )
        yield Finding(FAIL, observed, f"{usual} {unit}, as the others", dimm["slot"], remedy, blames=Blames.THE_HOST)


def _uneven(hardware: Hardware, gone: set[str]) -> Iterator[Finding]:
    """A slot should be filled where its twin on another socket is."""
    fitted, sockets = {dimm["slot"] for dimm in hardware["dimms"]}, defaultdict(list)
    for it in hardware["dimm_slots"]:
        sockets[it["socket"]].append(it["slot"])
    if None in sockets and (cpus := len(hardware["cpus"])) > 1:
        if len(fitted) % cpus and not gone:
            empty = ", ".join(slot for slot in sockets[None] if slot not in fitted)
            remedy = "Have the server's maker find the empty slot."
            observed = f"{len(fitted)} DIMMs on {cpus} CPUs; empty: {empty or 'none that the BIOS lists'}"
            code, blames = Reason.PART_MISSING, Blames.THE_MEMORY
            yield Finding(FAIL, observed, ALIKE, HOST, remedy, UNTIL_PARTS_CHANGE, code=code, blames=blames)
        elif len(fitted) < len(sockets[None]):
            yield not_verified("the slots' labels do not say which CPU each DIMM is on", "Look in the board's manual.")
        return
    by_count = sorted(sockets.values(), key=lambda slots: -len(fitted.intersection(slots)))
    in_use = by_count[: len(hardware["cpus"])]  # A socket without a CPU needs no memory.
    for twins in zip(*(sorted(slots, key=lambda slot: (len(slot), slot)) for slots in in_use)):
        twin = next((slot for slot in twins if slot in fitted), None)
        for slot in (slot for slot in twins if twin and slot not in fitted | gone):
            yield absence(f"slot {slot} is empty, but {twin} holds a DIMM", ALIKE, slot, "DIMM")


def _population(facts: HostReading, rule: Rule) -> Iterator[Finding]:
    hardware, gone = facts["hardware"], list(vanished(facts, "dimms", "DIMM"))
    dimms = hardware["dimms"]
    if (listed := len(hardware["dimm_slots"])) < (declared := hardware.get("declared_dimm_slots", 0)):
        observed = f"dmidecode lists {listed} of the {declared} memory slots that the BIOS counts"
        yield unless_required(rule, observed, "Compare `dmidecode -t 16,17` with the BMC's list of DIMMs.")
    yield from gone
    yield from _uneven(hardware, {finding.subject for finding in gone})
    yield from (*_odd_ones(dimms, "size_mib", "MiB"), *_odd_ones(dimms, "speed_mts", "MT/s"))
    for dimm in (it for it in dimms if not it["size_mib"]):
        observed, remedy = f"{described('DIMM', dimm)} has no size", "Look in the BIOS whether it was disabled."
        yield Finding(UNKNOWN, observed, ALIKE, dimm["slot"], remedy)
    if not all(dimm["speed_mts"] for dimm in dimms):
        yield not_verified("the BIOS does not give the speed of every DIMM", "Look in the BIOS setup.")
    yield Finding(PASS, f"{len(dimms)} DIMMs of {dimms[0]['size_mib']} MiB at {dimms[0]['speed_mts']} MT/s", ALIKE)


def _errors(facts: HostReading, errors: MemoryErrors, rule: Rule) -> Finding:
    dimm, most = dimm_named(facts, errors["label"]), rule["max_corrected"]
    place = described("DIMM", dimm) if dimm else f"EDAC's {errors['label']}"
    observed = f"{place}: {errors['uncorrected']} uncorrected and {errors['corrected']} corrected errors since boot"
    expected, subject = f"no uncorrected error, and at most {most} corrected", dimm["slot"] if dimm else HOST
    if not errors["uncorrected"] and errors["corrected"] <= most:
        return Finding(WARN, observed, expected, subject, "Watch whether the count grows in the stage host.")
    remedy = "Have the server's maker replace this DIMM." if dimm else FIND_THE_DIMM
    code, blames = Reason.ERRORS_COUNTED, Blames.THE_MEMORY
    return Finding(FAIL, observed, expected, subject, remedy, UNTIL_PARTS_CHANGE, code=code, blames=blames)


def dimms(facts: HostReading, rule: Rule) -> Iterator[Finding]:
    hardware = hardware_of(facts)
    yield from (_errors(facts, errors, rule) for errors in hardware.get("memory_errors", []))
    if hardware and "memory_errors" not in hardware:  # Many healthy servers leave memory errors to their firmware.
        yield lacking(facts, "memory_errors", "the memory's error counts", required=False)
    if "dimms" in hardware:
        yield from _population(facts, rule)
    else:
        yield lacking(facts, "smbios", "the DIMMs", rule["required"])


CHECKS = [
    Check(
        "host.dimms",
        "health",
        "The DIMMs have one size and speed, fill the sockets alike, and have counted no error",
        dimms,
        {"required": values.flag, "max_corrected": values.number},
        {"required": False},
    )
]
