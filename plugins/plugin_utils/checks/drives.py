"""The NVMe drives: their own health log, their age and their links."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...module_utils.base.hardware_facts import Drive, DriveHealth
from ..model import values
from ..model.checks import FAIL, PASS, UNKNOWN, UNTIL_PARTS_CHANGE, WARN, Blames, Check, Finding, Reason, Rule
from .evidence import not_verified
from .host_parts import HostReading, absence, described, hardware_of, lacking, unless_required, vanished

EXPECTED = "no critical warning, no media error, and a full link"
REPLACE = "Have the drive replaced."
# By bit, from the lowest.
WARNINGS = (
    "spare capacity is low",
    "temperature is out of range",
    "reliability is degraded",
    "the media are read-only",
    "the backup of volatile memory has failed",
    "persistent memory is unreliable",
)
TEMPERATURE_ALONE = 0b10


def _name(drive: Drive) -> str:
    return described("drive", drive) + (f" in bay {drive['bay']}" if drive["bay"] else "")


def _fault(drive: Drive, observed: str, code: Reason, level: float, remedy: str = REPLACE) -> Finding:
    observed = f"{_name(drive)} {observed}"
    return Finding(FAIL, observed, EXPECTED, drive["slot"], remedy, UNTIL_PARTS_CHANGE, code=code, level=level)


def _health(drive: Drive, health: DriveHealth, rule: Rule) -> Iterator[Finding]:
    if bits := health["critical_warning"]:
        meaning = ", ".join(text for bit, text in enumerate(WARNINGS) if bits >> bit & 1) or "of a kind unknown to us"
        observed = f"has the critical warning {bits:#04x}: {meaning}"
        if bits == TEMPERATURE_ALONE:
            yield _fault(drive, observed, Reason.OVERHEATED, bits, "Have the server's maker check this bay's cooling.")
        else:
            yield _fault(drive, observed, Reason.OTHER, bits)
    if (errors := health["media_errors"]) > rule["max_media_errors"]:
        yield _fault(drive, f"has had {errors} media errors", Reason.ERRORS_COUNTED, errors)


def _age(drive: Drive, first: DriveHealth, rule: Rule) -> Iterator[Finding]:
    hours, worn = first["power_on_hours"], first["percent_used"]
    if hours > rule["max_power_on_hours"] or worn > rule["max_percent_used"]:
        observed = f"{_name(drive)} had run {hours} hours and used {worn} % of its life when we first read it"
        expected = f"at most {rule['max_power_on_hours']} hours and {rule['max_percent_used']} %"
        remedy = "If it was sold as new, have it changed for a new one."
        yield Finding(FAIL if rule["sold_as_new"] else WARN, observed, expected, drive["slot"], remedy)


def _link(drive: Drive, drives: list[Drive]) -> Iterator[Finding]:
    width, full = drive["width"], drive["full_width"]
    if width is None or not full:
        yield not_verified(f"{_name(drive)} does not show its link's width", "Look at it with lspci.")
    elif width < full:
        observed, remedy = f"has a link of x{width}, not x{full}", "Have the drive reseated, and its cable checked."
        alike = [it["width"] for it in drives if it["model"] == drive["model"]]
        narrow = _fault(drive, observed, Reason.LINK_DEGRADED, full - width, remedy)
        if width and len(alike) > 1 and set(alike) == {width}:
            remedy = "So do all drives of this model. Ask the server's maker whether the backplane is wired so."
            yield Finding(WARN, narrow.observed, EXPECTED, drive["slot"], remedy)
        else:
            yield replace(narrow, blames=Blames.ITS_SUBJECT_OR_THE_HOST)


def _unread(facts: HostReading, drive: Drive, rule: Rule) -> Iterator[Finding]:
    slot = drive["slot"]
    if problem := facts["unreadable"].get(f"hardware.drives {slot}"):
        yield Finding(UNKNOWN, f"{_name(drive)}: {problem}", EXPECTED, slot, "Make that command work as root.")
    elif not drive["device"] and drive["driver"] not in (None, "nvme"):
        yield unless_required(rule, f"{_name(drive)} belongs to {drive['driver']}", "Bind it to the nvme driver.")
    elif not drive["device"]:
        remedy = "Load the nvme driver. If that gave up on the drive, the kernel log says why."
        yield Finding(UNKNOWN, f"{_name(drive)} is on the bus, but has no device", EXPECTED, slot, remedy)


def nvme(facts: HostReading, rule: Rule) -> Iterator[Finding]:
    hardware = hardware_of(facts)
    if (drives := hardware.get("drives")) is None:
        yield lacking(facts, "drives", "the drives", rule["required"])
        return
    yield from vanished(facts, "drives", "drive")
    for drive in drives:
        if drive["state"] == "dead":
            yield absence(f"{_name(drive)} is dead to the kernel", EXPECTED, drive["slot"], "drive")
        if health := drive["health"]:
            yield from _health(drive, health, rule)
            yield from _age(
                drive, facts.get("past", {}).get("first_health", {}).get(drive["serial"] or "", health), rule
            )
        yield from (*_link(drive, drives), *_unread(facts, drive, rule))
    if "drive_health" in hardware["absent"]:
        yield lacking(facts, "drive_health", "the drives' health", rule["required"])
    if drives:
        yield Finding(PASS, f"{len(drives)} drives: {EXPECTED}", EXPECTED)
    else:
        yield unless_required(rule, "no NVMe drive is on the bus", "Drives behind a RAID controller need its own tool.")


CHECKS = [
    Check(
        "host.nvme",
        "health",
        "Every NVMe drive is healthy, unused, and on a full link",
        nvme,
        {
            "required": values.flag,
            "sold_as_new": values.flag,
            "max_media_errors": values.number,
            "max_power_on_hours": values.number,
            "max_percent_used": values.number,
        },
        {"required": False, "sold_as_new": False},
    )
]
