"""The shape of `network` in a node's inventory: the RDMA NICs, their settings and their cables."""

from __future__ import annotations

from typing import TypedDict

from .hardware_facts import HostPart


class Network(TypedDict, total=False):
    adapters: list[HostPart]
    """One for each card. Its slot is the name of its first RDMA device."""
    transceivers: list[HostPart]
