"""The shape of `network` in a node's inventory, and of the settings that the fabric stage reads for each NIC."""

from __future__ import annotations

import re
from typing import TypedDict

from .hardware_facts import HostPart

POLLARA, BROADCOM, NVIDIA = "1dd8", "14e4", "15b3"
LOSSLESS_DSCP = {POLLARA: 24, BROADCOM: 26, NVIDIA: 26}
"""What each maker's instructions put into the lossless queue. A traffic class is four times the DSCP."""


def parse_traffic_class(text: str) -> int | str | None:
    """As RCCL reads a number: 0x20 and 040 are 32. What is no class stays text, and nothing is None."""
    for pattern, base in (("0[xX][0-9a-fA-F]{1,8}", 16), ("0[0-7]{0,8}", 8), ("[1-9][0-9]{0,2}", 10)):
        if re.fullmatch(pattern, text.strip()) and int(text, base) < 256:
            return int(text, base)
    return text[:40] or None


class Adapter(HostPart):
    """A network card. Its slot is the name of its first RDMA device, or its PCI address if it has none."""

    address: str
    part_number: str | None
    devices: list[str]
    """Its RDMA devices."""
    beside_gpu: bool
    """It is under a GPU's root port."""


class Transceiver(HostPart):
    """Its slot is its port's RDMA device, or else the interface. Both ends of a copper cable have one serial."""

    adapter: str
    """The slot of its card."""


class Network(TypedDict, total=False):
    adapters: list[Adapter]
    transceivers: list[Transceiver]


class Qos(TypedDict):
    priorities: list[int] | None
    """The priority of each DSCP from 0 to 63. None if the NIC does not classify by DSCP."""
    lossless: list[int]
    """The priorities that have PFC."""


class Route(TypedDict):
    """The widest one that an address can use through its own interface."""

    destination: str
    gateway: str | None
    mtu: int | None
    """The smallest that any of its routes sets."""
    leaves_by: list[str]
    """The interfaces that the source address alone would choose for that destination."""


class Neighbor(TypedDict):
    chassis: str
    name: str | None
    port: str | None


class NicSettings(TypedDict, total=False):
    """A key is absent where it could not be read. `absent` or `unreadable` then says why, under that key."""

    qos: Qos
    congestion_control: list[int]
    """The priorities that have it."""
    forced_class: int
    """The driver gives every connection this traffic class."""
    routes: dict[str, Route | None]
    """By the NIC's own addresses."""
    neighbors: list[Neighbor]
    absent: dict[str, str]
    unreadable: dict[str, str]
