"""The words for a part, and for the parts behind a result. Every view uses these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..config.waivers_and_repairs import Waiver
from ..model.checks import Mender
from ..verdict.parts import PartKind
from ..verdict.results import CheckEntry, FormerPlace, PlacedPart

NOUNS: dict[str, str] = {
    PartKind.SERVER: "server",
    PartKind.BOARD: "board",
    PartKind.GPU: "GPU",
    PartKind.NIC: "NIC",
    PartKind.CPU: "CPU",
    PartKind.DIMM: "DIMM",
    PartKind.DRIVE: "drive",
    PartKind.SUPPLY: "power supply",
    PartKind.TRANSCEIVER: "transceiver",
}
WITHOUT_A_SLOT = (PartKind.SERVER, PartKind.BOARD)
FORCED = "test again with acceptance_force=true"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def serial_text(part: PlacedPart) -> str:
    return f"{'GUID' if part['kind'] == PartKind.NIC else 'serial'} {part['serial']}" if part["serial"] else ""


def slot_text(place: PlacedPart | FormerPlace) -> str:
    return f"OAM {place['oam_id']} at {place['slot']}" if "oam_id" in place else place["slot"]


def part_label(part: PlacedPart, with_serial: bool = True) -> str:
    """Its slot and address, then its serial, and where it was if it has moved since."""
    kind, serial = part["kind"], serial_text(part) if with_serial else ""
    if not part["slot"]:
        return f"OAM {part['oam_id']} ({'empty' if part.get('missing') else 'then empty'}, no serial on record)"
    details = [f"OAM {part['oam_id']}"] if "oam_id" in part else []
    details += [f"bay {part['bay']}"] if "bay" in part else []
    details += [part.get("address", ""), f"interface {part['interface']}" if "interface" in part else ""]
    details += ["missing", serial and f"last seen with {serial}"] if part.get("missing") else [serial]
    details += [f"then in {slot_text(part['was'])}"] if "was" in part else []
    names = {PartKind.GPU: part["slot"], PartKind.NIC: part["slot"], **{it: f"the {it}" for it in WITHOUT_A_SLOT}}
    name = names.get(PartKind(kind), f"{NOUNS[kind]} {part['slot']}".replace("CPU CPU", "CPU"))
    return f"{name} ({', '.join(filter(None, details))})" if any(details) else name


def where(subject: str, parts: Sequence[PlacedPart], with_guids: bool = True) -> str:
    """The subject, with each part spelt out."""
    places = {it for part in parts for it in (part["slot"], part.get("address"), part.get("was", part)["slot"])}
    words = subject.split(" ")
    by_slot = {part["slot"]: part for part in parts}
    if len(words) > 2 and len(by_slot) == 2 and by_slot.keys() == {words[0], words[-1]}:  # Such as "A to B".
        return " ".join([part_label(by_slot[words[0]]), *words[1:-1], part_label(by_slot[words[-1]])])
    rest = "" if subject in places else " ".join(word for word in words if word not in places)
    labels = [part_label(part, with_guids or part["kind"] != PartKind.NIC) for part in parts]
    return ", ".join(filter(None, [rest, *labels]))


def finding_text(subject: str, observed: str, parts: Sequence[PlacedPart], with_guids: bool = True) -> str:
    def is_spelt_out(part: PlacedPart) -> bool:
        said = part["serial"] and part["serial"] in observed and part["slot"] in observed
        return bool(said) and part.keys() == {"kind", "serial", "slot"}

    obvious = all(map(is_spelt_out, parts)) if parts else ":" not in subject and subject in observed
    return observed if obvious else f"{where(subject, parts, with_guids)}: {observed}"


def what_was_seen(check: CheckEntry) -> str:
    """A NIC's setting is told without the GUID, so that the nodes that share it read alike."""
    to_pull = "suspects" in check or check.get("mended_by") == Mender.VENDOR
    text = finding_text(check["subject"], check["observed"], check.get("parts", []), to_pull)
    return text + (f" (on {check['recorded_at']})" if check.get("earlier") else "")


def suspects_text(suspects: Sequence[PlacedPart], most_of_a_kind: int = 1000) -> str:
    counts = Counter(part["kind"] for part in suspects)
    many = [f"{number} {NOUNS[kind]}s (see parts.csv)" for kind, number in counts.items() if number > most_of_a_kind]
    few = (part for part in suspects if counts[part["kind"]] <= most_of_a_kind)
    return ", ".join([*map(part_label, sorted(few, key=lambda part: part.get("oam_id", -1))), *many])


def how_to_narrow(check: CheckEntry) -> str:
    """Empty where the ledger has one suspect, or none."""
    if not (suspects := check.get("suspects")):
        return ""
    if any(part.get("missing") for part in check.get("parts", [])):
        return "Reseat the missing part. If the slot stays empty with a good part in it, the fault is the server's."
    if "parts" in check:
        return (
            f"Exchange the named part with its like from another slot, and {FORCED}. "
            "A fault that goes with the serial is that part's."
        )
    if all(part["kind"] in WITHOUT_A_SLOT for part in suspects):
        return "It names no part that has a serial of its own, so the server's maker must examine the server."
    return (
        "Start with a suspect that another finding names, or else replace one at a time and run again. "
        "A pass after a replacement clears the others."
    )


def suspicion(check: CheckEntry, most_of_a_kind: int = 1000) -> str:
    if "suspects" not in check:
        return ""
    return (
        f"{'Also suspected' if 'parts' in check else 'Suspects'}: {suspects_text(check['suspects'], most_of_a_kind)}."
    )


def waiver_text(waiver: Waiver) -> str:
    return f"{waiver['reason']} ({waiver['owner']}, until {waiver['expires']})"


def excuse(check: CheckEntry) -> str:
    if "waiver" in check:
        return f"Waived: {waiver_text(check['waiver'])}"
    return f"Its waiver has expired: {waiver_text(check['expired_waiver'])}" if "expired_waiver" in check else ""
