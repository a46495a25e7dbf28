"""Reads the JSON of amd-smi, whose envelopes and key names differ between ROCm releases."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from ..machine import Facts, Unreadable

UNSUPPORTED_COUNTS = (2**64 - 1, 2**32 - 1)
PCIE_COUNTERS = (
    "replay_count",
    "replay_roll_over_count",
    "l0_to_recovery_count",
    "nak_sent_count",
    "nak_received_count",
)


def parse_document(output: str) -> Any:
    """The first JSON document, after any advice that the tool printed before it."""
    for start in list(re.finditer(r"^(?:\{|\[(?=\s*[\[\]{]))", output, re.MULTILINE))[:1]:
        try:
            document, _end = json.JSONDecoder().raw_decode(output, start.start())
        except (ValueError, RecursionError):
            break
        if isinstance(document, dict) and "error" in document:  # Some releases exit 0 after an error.
            raise Unreadable(f"amd-smi reported: {str(document['error'])[:300]}")
        return document
    raise Unreadable(f"amd-smi printed no whole JSON document: {output.strip()[:200] or 'no output'}")


def gpu_records(document: Any, envelope: str = "gpu_data") -> dict[int, Facts]:
    """The records by amd-smi's own GPU index. Of several for one index, the first is the whole GPU's."""
    records = document.get(envelope) if isinstance(document, dict) else document
    found: dict[int, Facts] = {}
    for record in records if isinstance(records, list) else []:
        index = record.get("gpu", record.get("gpu_id")) if isinstance(record, dict) else None
        if isinstance(index, int):
            found.setdefault(index, record)
    if not found:
        raise Unreadable("amd-smi listed no GPU")
    return found


def _at(record: Any, *paths: str) -> Any:
    """The value at the first dotted path that has one."""
    for path in paths:
        value = record
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, dict) and "value" in value:
            value = value["value"]
        if value is not None and value not in ("N/A", ""):
            return value
    return None


def _text(record: Any, *paths: str) -> str | None:
    value = _at(record, *paths)
    return str(value).strip() or None if isinstance(value, (str, int)) else None


def _number(record: Any, *paths: str) -> float | None:
    value = _at(record, *paths)
    if isinstance(value, str) and (match := re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?)(?: ?[^\d\s]+)?", value.strip())):
        value = float(match[1]) if "." in match[1] else int(match[1])
    if isinstance(value, bool) or not isinstance(value, (int, float)) or value in UNSUPPORTED_COUNTS:
        return None
    return value if 0 <= value < math.inf else None


def address_of(record: Facts) -> str | None:
    address = _text(record, "bdf", "bus.bdf")
    return address.lower() if address else None


def versions(document: Any) -> Facts:
    record = document[0] if isinstance(document, list) and document else document
    return {
        "amd_smi": _text(record, "amdsmi_library_version", "version"),
        "rocm": _text(record, "rocm_version"),
        "driver": _text(record, "amdgpu_version"),
    }


def listing(record: Facts) -> Facts:
    return {"kfd_id": _number(record, "kfd_id"), "kfd_node": _number(record, "node_id"), "uuid": _text(record, "uuid")}


def static(record: Facts) -> Facts:
    exceeded = str(_at(record, "ras.bad_page_threshold_exceeded")).lower()
    return {
        "market_name": _text(record, "asic.market_name"),
        "serial": _text(record, "board.product_serial"),
        "asic_serial": _text(record, "asic.asic_serial"),
        "oam_id": _number(record, "asic.oam_id"),
        "target": _text(record, "asic.target_graphics_version"),
        "vram_mib": _number(record, "vram.size"),
        "power_cap_w": _number(record, "limit.ppt0.socket_power_limit", "limit.socket_power"),
        "vbios": _text(record, "ifwi.version", "vbios.version"),
        "vbios_part_number": _text(record, "ifwi.part_number", "vbios.part_number"),
        "bad_page_threshold_exceeded": {"true": True, "false": False}.get(exceeded),
    }


def firmware(record: Facts) -> Facts:
    listed = record.get("fw_list")
    pairs = [(_text(item, "fw_id"), _text(item, "fw_version")) for item in listed] if isinstance(listed, list) else []
    return {"firmware": {name: version for name, version in pairs if name and version} or None}


def metric(record: Facts) -> Facts:
    kinds = ("correctable", "uncorrectable", "deferred")
    counters = {f"ecc_{kind}": _number(record, f"ecc.total_{kind}_count") for kind in kinds}
    counters.update({f"xgmi_{kind}": _number(record, f"ecc_blocks.XGMI_WAFL.{kind}_count") for kind in kinds})
    counters.update({f"pcie_{name[: -len('_count')]}": _number(record, f"pcie.{name}") for name in PCIE_COUNTERS})
    return {"counters": counters, "vram_used_mib": _number(record, "mem_usage.used_vram")}


def monitor(record: Facts) -> Facts:
    return {
        "power_w": _number(record, "power_usage"),
        "hotspot_c": _number(record, "hotspot_temperature"),
        "memory_c": _number(record, "memory_temperature"),
        "gfx_percent": _number(record, "gfx"),
        "memory_percent": _number(record, "mem"),
        "gfx_clock_mhz": _number(record, "gfx_clk", "gfx_clock"),
        "memory_clock_mhz": _number(record, "mem_clock"),
    }


def xgmi_links(record: Facts) -> Facts:
    states = record.get("link_status")
    return {"xgmi_links": [str(state) for state in states] if isinstance(states, list) else None}


def bad_pages(record: Facts) -> Facts:
    def pages(value: Any) -> int | None:
        if isinstance(value, (list, dict)):
            return len(value) if isinstance(value, list) else 1
        return 0 if str(value).startswith("No bad pages") else None

    names = {"retired": "retired", "pending": "pending", "unreservable": "un_res"}
    return {"bad_pages": {name: pages(record.get(key)) for name, key in names.items()}}
