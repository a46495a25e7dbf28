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
THROTTLE_CAUSES = ("prochot", "ppt", "socket_thermal", "vr_thermal", "hbm_thermal")
ACCUMULATORS = ("ticks", *THROTTLE_CAUSES)
"""The firmware counts its ticks, and for each cause those in which it throttled."""
# The type and offset in 1.7 and 1.8, and the id in 1.9.
LOAD_FIGURES = {
    "vr_c": ("<H", 8, 2),
    "energy": ("<Q", 24, 7),
    **{name: ("<I", 40 + 4 * place, 9 + place) for place, name in enumerate(ACCUMULATORS)},
}
UNSUPPORTED = {"<H": 2**16 - 1, "<I": 2**32 - 1, "<Q": 2**64 - 1}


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


def parse_load_figures(table: bytes) -> dict[str, int]:
    """Those of LOAD_FIGURES that the firmware fills in. None at all from a version that is not known here."""
    found: dict[str, int] = {}
    with contextlib.suppress(struct.error, IndexError):
        if table[2:4] in (bytes([1, 7]), bytes([1, 8])):
            found = {name: struct.unpack_from(kind, table, at)[0] for name, (kind, at, _id) in LOAD_FIGURES.items()}
        elif table[2:4] == bytes([1, TAGGED_REVISION]):
            values = _tagged_values(table)
            found = {name: values[id_][0] for name, (_kind, _at, id_) in LOAD_FIGURES.items() if values.get(id_)}
    return {
        name: value
        for name, value in found.items()
        if value >= 0 and value not in (UNSUPPORTED[LOAD_FIGURES[name][0]], UNSUPPORTED["<Q"])
    }
