"""Reads the driver's binary gpu_metrics table, as Linux defines it in kgd_pp_interface.h."""

from __future__ import annotations

import contextlib
import struct

from ..base.facts import GpuMetrics

# Where xgmi_link_width lies in each revision of format 1. xgmi_link_speed follows it.
XGMI_OFFSETS = {4: 52, 5: 116, 6: 64, 7: 72, 8: 72}
# xgmi_link_status has a value for each of eight ports: 1 up, 0 down, and all ones for a port that is not in use.
LINK_STATUS_OFFSETS = {7: 264, 8: 264}
TAGGED_REVISION = 9
XGMI_WIDTH_ID, XGMI_SPEED_ID, LINK_STATUS_ID = 18, 19, 31
TAG_TYPES = "BbHhIiQq"


def _tagged_values(table: bytes) -> dict[int, tuple[int, ...]]:
    """By id. A tag says how many values follow it, and of which type."""
    (entries,), place = struct.unpack_from("<i", table, 4), 8
    found = {}
    for _entry in range(entries):
        (tag,) = struct.unpack_from("<Q", table, place)
        layout = f"<{tag & 0x3FF}{TAG_TYPES[tag >> 20 & 0xF]}"
        found[tag >> 10 & 0x3FF] = struct.unpack_from(layout, table, place + 8)
        place += 8 + struct.calcsize(layout)
    return found


def parse_gpu_metrics(table: bytes) -> GpuMetrics | None:
    """The table's version, and the xGMI figures if that version is known and the firmware fills them in."""
    if len(table) < 4:
        return None
    major, revision = table[2:4]
    width = rate = 0
    ports: tuple[int, ...] = ()
    with contextlib.suppress(struct.error, IndexError):
        if major == 1 and revision in XGMI_OFFSETS:
            width, rate = struct.unpack_from("<HH", table, XGMI_OFFSETS[revision])
            if revision in LINK_STATUS_OFFSETS:
                ports = struct.unpack_from("<8H", table, LINK_STATUS_OFFSETS[revision])
        elif (major, revision) == (1, TAGGED_REVISION):
            values = _tagged_values(table)
            width, rate = (next(iter(values.get(it, ())), 0) for it in (XGMI_WIDTH_ID, XGMI_SPEED_ID))
            ports = values.get(LINK_STATUS_ID, ())
    return {
        "version": f"{major}.{revision}",
        "xgmi_width": width if 0 < width < 0xFFFF else None,
        "xgmi_rate_gbps": rate if 0 < rate < 0xFFFF else None,
        "xgmi_links_down": ports.count(0),
    }
