"""The shape of `hardware` in a node's inventory: the parts of the host, and their health."""

from __future__ import annotations

from typing import TypedDict


class HostPart(TypedDict):
    slot: str
    """Where a technician finds it: the board's label for a CPU, DIMM or supply, and the PCI address of a drive."""
    model: str | None
    serial: str | None


class Hardware(TypedDict, total=False):
    """Each list holds the parts that are fitted. It is absent where it could not be read."""

    cpus: list[HostPart]
    dimms: list[HostPart]
    drives: list[HostPart]
    power_supplies: list[HostPart]
