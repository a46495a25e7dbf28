"""Reads link and error state from `lspci -vvv`, and the same registers from raw configuration space."""

from __future__ import annotations

import re
import struct
from typing import TypedDict

DEVICE_ERRORS = ("CorrErr", "NonFatalErr", "FatalErr", "UnsupReq")
SPEEDS_GTS = {1: 2.5, 2: 5.0, 3: 8.0, 4: 16.0, 5: 32.0, 6: 64.0}
EXPRESS_CAPABILITY = 0x10

_HEADER = re.compile(r"(?:([0-9a-f]{4,5}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) ")
_LINK = re.compile(r"Speed (?:([0-9]+(?:\.[0-9]+)?)GT/s|unknown)[^,]*, Width x([0-9]{1,2})")


class LinkState(TypedDict, total=False):
    """What one source says of a device. A key is absent where it says nothing."""

    responding: bool
    errors: list[str]
    speed_gts: float | None
    width: int


def parse_lspci(output: str) -> dict[str, LinkState]:
    """Each device's state by address."""
    devices: dict[str, LinkState] = {}
    device: LinkState = {}
    for line in output.splitlines():
        if header := _HEADER.match(line):
            device = devices[f"{header[1] or '0000'}:{header[2]}"] = {}
        if "Unknown header type 7f" in line or (header and "(rev ff)" in line):
            device["responding"] = False
        else:
            device.update(_register(line))
    return devices


def _register(line: str) -> LinkState:
    label, _colon, rest = line.strip().partition(":")
    flags = rest.split()
    if label == "DevSta" and ("FatalErr+" in flags or "FatalErr-" in flags):
        return {"errors": [name for name in DEVICE_ERRORS if f"{name}+" in flags]}
    if label == "LnkSta" and (link := _LINK.search(rest)):
        return {"speed_gts": float(link[1]) if link[1] else None, "width": int(link[2])}
    return {}


def decode_config(config: bytes) -> LinkState:
    """Without root the kernel gives only 64 bytes, which hold none of these registers."""
    if config[:4] == b"\xff" * 4:
        return {"responding": False}
    offset = config[0x34] & 0xFC if len(config) > 0x34 else 0
    for _capability in range(48):  # The list may loop on a broken device.
        if not offset or offset + 0x14 > len(config):
            break
        if config[offset] == EXPRESS_CAPABILITY:
            device_status, link_status = struct.unpack_from("<H6xH", config, offset + 0x0A)
            return {
                "errors": [name for bit, name in enumerate(DEVICE_ERRORS) if device_status >> bit & 1],
                "speed_gts": SPEEDS_GTS.get(link_status & 0xF),
                "width": link_status >> 4 & 0x3F,
            }
        offset = config[offset + 1] & 0xFC
    return {}
