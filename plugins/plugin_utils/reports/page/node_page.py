"""The page of one node, as sections."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal

from ....module_utils.base.facts import Gpu
from ...model.checks import FAIL, PASS, worst
from ...records.kinds import OWED, PLAN, SEEN, WAIVER
from ...records.run import Evidence
from ...verdict.node_report import NodeReport
from ...verdict.results import CheckEntry, PlacedPart
from ..advice import advice_for
from ..blocks import Cell, Pairs, Section, Table, Text, code_cell, evidence_cell, remedy_cell, status_cell
from ..causes import causes_among
from ..document import NodeEntry
from ..labels import excuse, finding_text, how_to_narrow, suspicion, waiver_text, what_was_seen
from ..story import TITLES


def listed_evidence(node: NodeReport) -> list[Evidence]:
    return [piece for piece in node.history.evidence if piece.kind not in (PLAN, OWED, SEEN, WAIVER)]


def _system(entry: NodeEntry) -> Pairs:
    system = entry["system"]
    return Pairs(
        [
            ("Group", entry["group"]),
            ("Profile", f"{entry['profile']}, edition {entry['edition']}"),
            ("Server", " ".join(filter(None, [system.get("sys_vendor"), system.get("product_name")])) or None),
            ("System serial", code_cell(system.get("product_serial"))),
            ("Board serial", code_cell(system.get("board_serial"))),
            ("BIOS", system.get("bios_version")),
            ("Operating system", system["os"]),
            ("Kernel", system["kernel"]),
            ("ROCm", system["rocm"]),
            ("Driver", system["driver"]),
        ]
    )


def _what_next(check: CheckEntry, blocks: Collection[str]) -> str:
    if waiver := check.get("waiver"):
        was = check["waived_status"].replace("_", " ")
        return f"Waived ({was}): {waiver_text(waiver)}"
    sentences = [check["remedy"], how_to_narrow(check), excuse(check) and f"{excuse(check)}."]
    sentences += [f"Until then it blocks {', '.join(blocks)}."] if blocks else []
    sentences += [f"(Finding {check['finding']})"] if check["status"] == FAIL and "finding" in check else []
    return " ".join(filter(None, sentences))


def _findings(entry: NodeEntry) -> Table:
    rows = [
        (
            status_cell(check["status"]),
            code_cell(check["id"]),
            what_was_seen(check) + (f". {suspicion(check)}" if "suspects" in check else ""),
            check["expected"],
            remedy_cell(_what_next(check, cause.blocked.get("", {}) if check is cause.entries[-1][1] else {})),
            ("aside", check["source"]),
            evidence_cell(check.get("evidence"), check["id"], check["subject"], check["observed"]),
        )
        for cause in causes_among([("", entry["checks"])])
        for _host, check in cause.entries
    ]
    return Table(("Status", "Check", "Observed", "Expected", "To do", "Source of the rule", "Evidence"), rows)


def _passes(entry: NodeEntry) -> Table:
    rows = [
        (
            status_cell(PASS),
            code_cell(check["id"]),
            (f"{check['subject']}: " if check["subject"] else "") + check["observed"],
            "" if check["expected"] in check["observed"] else check["expected"],
            ("aside", check["source"]),
            evidence_cell(check.get("evidence")),
        )
        for check in entry["checks"]
        if check["status"] == PASS
    ]
    return Table(("Status", "Check", "Observed", "Expected", "Source of the rule", "Evidence"), rows)


def _link(gpu: Gpu) -> str | None:
    """The narrowest point on the way to the CPU."""
    links = [
        (speed, width)
        for hop in gpu.get("hops") or []
        if (speed := hop.get("speed_gts")) and (width := hop.get("width"))
    ]
    slowest = min(links, key=lambda link: link[0] * link[1], default=None)
    return f"{slowest[0]:g} GT/s x{slowest[1]}" if slowest else None


def _gpu_row(slot: PlacedPart, gpu: Gpu, checks: list[CheckEntry]) -> tuple[Cell, ...]:
    def naming(key: Literal["parts", "suspects"]) -> list[CheckEntry]:
        place = slot["slot"], slot.get("oam_id")
        return [it for it in checks if any((part["slot"], part.get("oam_id")) == place for part in it.get(key, []))]

    named, suspected = naming("parts"), naming("suspects")
    ids = [*(check["id"] for check in named), *(f"a suspect of {check['id']}" for check in suspected)]
    serial = code_cell(slot["serial"])
    if slot.get("missing"):
        serial = f"missing; last seen: {slot['serial']}" if slot["serial"] else "missing"
    counters = gpu.get("counters") or {}
    heat = [it for sample in gpu.get("idle_samples") or [] if (it := sample.get("hotspot_c")) is not None]
    return (
        slot.get("oam_id"),
        code_cell(slot["slot"]),
        serial,
        code_cell(gpu.get("unique_id")),
        code_cell(gpu.get("vbios")),
        _link(gpu),
        max(heat, default=None),
        counters.get("ecc_correctable"),
        counters.get("ecc_uncorrectable"),
        status_cell(worst(check["status"] for check in named)) if named else "",
        ", ".join(dict.fromkeys(ids)),
    )


def _gpus(node: NodeReport, entry: NodeEntry) -> Section:
    gpus = node.history.last_known.get("gpus") or {}
    if not entry["gpu_slots"]:
        return Section("GPUs", [Text("No GPU of this node is on record.")])
    columns = ("OAM", "PCI address", "Serial", "Unique id", "VBIOS", "PCIe path", "Hotspot, °C")
    columns_too = ("ECC corrected", "ECC uncorrected", "Findings", "")
    rows = [_gpu_row(slot, gpus.get(slot["slot"], {}), entry["checks"]) for slot in entry["gpu_slots"]]
    caption = "" if node.history.current else f"As last seen, at {node.history.inventories[-1].recorded_at}"
    return Section("GPUs", [Table((*columns, *columns_too), rows, caption)])


def _attempts(entry: NodeEntry) -> Table:
    rows = [
        (
            code_cell(attempt["recorded_at"]),
            status_cell(attempt["status"]),
            code_cell(attempt["id"]),
            finding_text(attempt["subject"], attempt["observed"], attempt.get("parts", [])),
            attempt["note"],
            evidence_cell(attempt["evidence"], attempt["id"], attempt["subject"], attempt["observed"]),
        )
        for attempt in entry["attempts"]
    ]
    return Table(("Recorded", "Status", "Check", "Observed", "Note", "Evidence"), rows)


def own_sections(node: NodeReport, entry: NodeEntry, subjects: list[Section]) -> Iterator[Section]:
    """`entry` is the node in verdict.json, and `subjects` is what the files in `sections/` add."""
    yield Section("", [_system(entry)])
    if (findings := _findings(entry)).rows:
        yield Section("Findings", [*map(Text, filter(None, [advice_for(entry)])), findings])
    if story := entry["story"]:
        rows = [
            (code_cell(it["at"]), TITLES[it["kind"]], it["text"], code_cell(" ".join(it["findings"]))) for it in story
        ]
        yield Section("History", [Table(("When", "Event", "What happened", "Findings"), rows)])
    yield _gpus(node, entry)
    yield from subjects
    if entry["attempts"]:
        yield Section("Attempts", [_attempts(entry)])
    if (passes := _passes(entry)).rows:
        yield Section("Checks passed", [passes])
