"""Reads the JSON of amd-smi, whose envelopes and key names differ between ROCm releases."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping

from ..base.facts import Counts, Gpu, IdleSample, Versions
from ..base.machine import Unreadable
from ..base.version_text import version_or_none
from .gpu_metrics import THROTTLE_CAUSES

UNSUPPORTED_COUNTS = (2**64 - 1, 2**32 - 1)
ECC_KINDS = ("correctable", "uncorrectable", "deferred")
PCIE_COUNTERS = (
    "replay_count",
    "replay_roll_over_count",
    "l0_to_recovery_count",
    "nak_sent_count",
    "nak_received_count",
)

Record = Mapping[str, object]
"""One GPU's part of amd-smi's JSON, not yet checked."""

_DOCUMENT_START = re.compile(r"^(?:\{|\[(?=\s*[\[\]{]))", re.MULTILINE)


def parse_documents(output: str) -> list[object]:
    """Every JSON document, without the advice that the tool prints around them. ROCm 6 prints one for each table."""
    documents: list[object] = []
    end = 0
    while start := _DOCUMENT_START.search(output, end):
        try:
            document, end = json.JSONDecoder().raw_decode(output, start.start())
        except (ValueError, RecursionError):
            documents = []
            break
        if isinstance(document, dict) and "error" in document:  # Some releases exit 0 after an error.
            raise Unreadable(f"amd-smi reported: {str(document['error'])[:300]}")
        documents.append(document)
    if not documents:
        raise Unreadable(f"amd-smi printed no whole JSON document: {output.strip()[:200] or 'no output'}")
    return documents


def parse_document(output: str) -> object:
    return parse_documents(output)[0]


def _by_index(records: object) -> dict[int, Record]:
    """Of several records for one index, the first is the whole GPU's."""
    found: dict[int, Record] = {}
    for entry in records if isinstance(records, list) else []:
        for record in entry if isinstance(entry, list) else [entry]:
            index = record.get("gpu", record.get("gpu_id")) if isinstance(record, dict) else None
            if isinstance(index, int):
                found.setdefault(index, record)
    return found


def records_of(output: str) -> dict[int, Record]:
    """The records by amd-smi's own GPU index."""
    document = parse_document(output)
    found = _by_index(document.get("gpu_data") if isinstance(document, dict) else document)
    if not found:
        raise Unreadable("amd-smi listed no GPU")
    return found


def xgmi_records(output: str) -> dict[int, Record]:
    """One record for each GPU from all the tables of `xgmi`, with each table's states under `link_views`."""
    found: dict[int, Record] = {}
    views: dict[int, list[object]] = {}
    for document in parse_documents(output):
        for table in document.values() if isinstance(document, dict) else [document]:
            for index, record in _by_index(table).items():
                views.setdefault(index, []).append(record.get("link_status"))
                found[index] = {**found.get(index, {}), **record, "link_views": views[index]}
    if not found:
        raise Unreadable("amd-smi listed no GPU")
    return found


def _at(record: object, *paths: str) -> object:
    """The value at the first dotted path that has one. In place of any, the tool may print its library's error."""
    for path in paths:
        value = record
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, dict) and "value" in value:
            value = value["value"]
        if value is not None and value not in ("N/A", "") and not (isinstance(value, str) and "SMI_STATUS_" in value):
            return value
    return None


def _text(record: object, *paths: str) -> str | None:
    value = _at(record, *paths)
    return str(value).strip() or None if isinstance(value, (str, int)) else None


def _version(record: object, *paths: str) -> str | None:
    return next(filter(None, (version_or_none(_text(record, path)) for path in paths)), None)


def _number(record: object, *paths: str) -> float | None:
    value = _at(record, *paths)
    if isinstance(value, str) and (match := re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?)(?: ?[^\d\s]+)?", value.strip())):
        value = float(match[1]) if "." in match[1] else int(match[1])
    if isinstance(value, bool) or not isinstance(value, (int, float)) or value in UNSUPPORTED_COUNTS:
        return None
    return value if 0 <= value < math.inf else None


def address_of(record: Record) -> str | None:
    address = _text(record, "bdf", "bus.bdf")
    return address.lower() if address else None


def versions(document: object) -> Versions:
    record = document[0] if isinstance(document, list) and document else document
    return {
        "amd_smi": _version(record, "amdsmi_library_version", "version"),
        "rocm": _version(record, "rocm_version"),
        "driver": _version(record, "amdgpu_version"),
    }


def listing(record: Record) -> Gpu:
    return {
        "smi_index": index if isinstance(index := record.get("gpu"), int) else None,
        "kfd_id": _number(record, "kfd_id"),
        "kfd_node": _number(record, "node_id"),
        "uuid": _text(record, "uuid"),
    }


def _block_states(record: Record) -> dict[str, str] | None:
    states = _at(record, "ras.ecc_block_state")
    if isinstance(states, list):  # ROCm 6.0
        states = {_text(entry, "block"): _text(entry, "status") for entry in states}
    if not isinstance(states, dict):
        return None
    return {block: state for block in states if block and (state := _text(states, block))} or None


def static(record: Record) -> Gpu:
    exceeded = str(_at(record, "ras.bad_page_threshold_exceeded")).lower()
    cap = _number(record, "limit.ppt0.socket_power_limit", "limit.socket_power", "limit.current_power")
    return {
        "market_name": _text(record, "asic.market_name"),
        "serial": _text(record, "board.product_serial"),
        "asic_serial": _text(record, "asic.asic_serial"),
        "oam_id": _number(record, "asic.oam_id"),
        "target": _text(record, "asic.target_graphics_version"),
        "vram_mib": _number(record, "vram.size", "vram.vram_size_mb"),
        "power_cap_w": cap // 10**6 if cap and cap >= 10**6 else cap,  # ROCm 6.0 passes on its library's unit.
        "vbios": _version(record, "ifwi.version", "vbios.version"),
        "vbios_part_number": _version(record, "ifwi.part_number", "vbios.part_number"),
        "bad_page_threshold_exceeded": {"true": True, "false": False}.get(exceeded),
        "ecc_block_state": _block_states(record),
    }


def firmware(record: Record) -> Gpu:
    listed = record.get("fw_list")
    found = {_text(item, "fw_id"): _version(item, "fw_version") for item in listed} if isinstance(listed, list) else {}
    return {
        "firmware": {name: version for name, version in found.items() if name and version} or None,
        "firmware_unread": [name for name, version in found.items() if name and not version],
    }


def _ecc_counts(section: object, prefix: str = "") -> Counts:
    """ROCm 6.0 has no `_count` in its keys."""
    return {kind: _number(section, f"{prefix}{kind}_count", f"{prefix}{kind}") for kind in ECC_KINDS}


def metric(record: Record) -> Gpu:
    listed = _at(record, "ecc_blocks", "ecc_block")
    blocks = {name: _ecc_counts(counts) for name, counts in listed.items()} if isinstance(listed, dict) else {}
    counters: Counts = {}
    for kind, total in _ecc_counts(record.get("ecc"), "total_").items():
        in_blocks = sum(counts[kind] or 0 for counts in blocks.values())
        counters[f"ecc_{kind}"] = max(total or 0, in_blocks) if in_blocks else total
    counters.update({f"xgmi_{kind}": blocks.get("XGMI_WAFL", {}).get(kind) for kind in ECC_KINDS})
    for name in PCIE_COUNTERS:
        spellings = (f"pcie.{name}", f"pcie.{name.replace('roll_over', 'rollover')}")
        counters[f"pcie_{name.removesuffix('_count')}"] = _number(record, *spellings)
    return {"counters": counters, "ecc_blocks": blocks, "vram_used_mib": _number(record, "mem_usage.used_vram")}


def monitor(record: Record) -> IdleSample:
    return {
        "power_w": _number(record, "power_usage"),
        "hotspot_c": _number(record, "hotspot_temperature"),
        "memory_c": _number(record, "memory_temperature"),
        "gfx_percent": _number(record, "gfx"),
        "memory_percent": _number(record, "mem"),
        "gfx_clock_mhz": _number(record, "gfx_clk", "gfx_clock"),
        "memory_clock_mhz": _number(record, "mem_clock"),
    }


def xgmi_links(record: Record) -> Gpu:
    """Of the views by port and by peer, the one that shows a link down, or else the one that shows the most."""
    tables = record.get("link_views")
    listed = tables if isinstance(tables, list) else [record.get("link_status")]
    views = [[str(state) for state in view] for view in listed if isinstance(view, list)]

    def rank(view: list[str]) -> tuple[bool, int]:
        return any("D" in state.split("/") for state in view), -view.count("N/A")

    rate, bandwidth = (_number(record, f"link_metrics.{name}") for name in ("bit_rate", "max_bandwidth"))
    rate = rate if rate and rate < 0xFFFF else None
    return {
        "xgmi_links": max(views, key=rank, default=None),
        "xgmi_rate_gbps": rate,
        "xgmi_width": round(bandwidth / rate) or None if rate and bandwidth and bandwidth < 0xFFFF else None,
    }


def bad_pages(record: Record) -> Gpu:
    def pages(value: object) -> int | None:
        if isinstance(value, (list, dict)):
            return len(value) if isinstance(value, list) else 1
        return 0 if str(value).startswith("No bad pages") else None

    retired, pending, unreservable = (pages(record.get(key)) for key in ("retired", "pending", "un_res"))
    return {"bad_pages": {"retired": retired, "pending": pending, "unreservable": unreservable}}


def accumulators(record: Record) -> dict[str, int]:
    keys = {"ticks": "accumulation_counter", **{cause: f"{cause}_accumulated" for cause in THROTTLE_CAUSES}}
    counts = {name: _number(record, f"throttle.{key}") for name, key in keys.items()}
    return {name: int(count) for name, count in counts.items() if count is not None}
