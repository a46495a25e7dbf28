"""The driver's compute topology, which ties HIP's and RVS's GPU numbers to PCI addresses."""

from __future__ import annotations

import re
from typing import TypedDict

from ..base.machine import Machine

NODES = "/sys/class/kfd/kfd/topology/nodes"


class ComputeDevice(TypedDict):
    address: str
    kfd_id: str


def parse_properties(text: str) -> dict[str, int | str]:
    """One node's `properties`, with `is_gpu` and, for a GPU, its `address` and `partition`."""
    numbers = {name: int(value) for name, value in re.findall(r"^(\w+) ([0-9]{1,20})\s*$", text, re.M)}
    node: dict[str, int | str] = {**numbers, "is_gpu": bool(numbers.get("simd_count"))}
    if node["is_gpu"] and "location_id" in numbers:
        location = numbers["location_id"]
        # The driver numbers partitions in the bits that would hold the PCI function.
        node["address"] = f"{numbers.get('domain', 0):04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}.0"
        node["partition"] = location & 7
    return node


def compute_devices(machine: Machine) -> list[ComputeDevice]:
    """Each GPU or partition, in HIP's order. Raises Unreadable."""
    devices = []
    for number in sorted(int(name) for name in machine.listdir(NODES) if name.isdecimal()):
        node = parse_properties(machine.read_text(f"{NODES}/{number}/properties"))
        if "address" in node:
            kfd_id = machine.read_text(f"{NODES}/{number}/gpu_id").strip()
            devices.append(ComputeDevice(address=str(node["address"]), kfd_id=kfd_id))
    return devices
