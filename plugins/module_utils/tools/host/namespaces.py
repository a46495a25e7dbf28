"""The block devices of the local NVMe drives, and whether anything could be lost by writing to one."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from dataclasses import dataclass

from ...base.machine import Machine, Unreadable

EDGE_BYTES = 16 << 20
"""Partition tables and the labels of file systems, swap, RAID, LVM, LUKS and Ceph lie this close to an end."""
_NAMESPACE = re.compile(r"(nvme[0-9]+)(?:c[0-9]+)?(n[0-9]+)")


@dataclass(frozen=True)
class Drive:
    address: str
    model: str
    serial: str
    namespaces: list[str]
    """The names of its block devices. With native multipath, nvme0c1n1 is reached as nvme0n1."""


def local_drives(machine: Machine) -> list[Drive]:
    drives = []
    for folder in machine.glob("/sys/class/nvme/nvme*"):
        transport, address, model, serial = (
            machine.read_value(f"{folder}/{name}") or "" for name in ("transport", "address", "model", "serial")
        )
        if transport == "pcie":
            names = [it[1] + it[2] for name in machine.listdir(folder) if (it := _NAMESPACE.fullmatch(name))]
            drives.append(Drive(address or posixpath.basename(folder), model, serial, names))
    return drives


def size_of(machine: Machine, name: str) -> int:
    sectors = machine.read_value(f"/sys/block/{name}/size") or ""
    return int(sectors) * 512 if sectors.isdecimal() else 0


def _has_blank_ends(path: str) -> bool:
    """Blocks that were never written read as all zeros or as all ones. This also finds labels that no tool knows."""
    with open(path, "rb") as device:
        size = device.seek(0, os.SEEK_END)
        for offset in (0, max(size - EDGE_BYTES, 0)):
            device.seek(offset)
            data = device.read(EDGE_BYTES)
            if not size or data not in (b"\0" * min(size, EDGE_BYTES), b"\xff" * min(size, EDGE_BYTES)):
                return False
    return True


def sign_of_use(machine: Machine, name: str) -> str:
    """Empty only for a namespace that is shown to be unused."""
    try:
        if partitions := [it for it in machine.listdir(f"/sys/block/{name}") if it.startswith(f"{name}p")]:
            return f"{name} has the partition {partitions[0]}"
        if holders := machine.listdir(f"/sys/block/{name}/holders"):
            return f"{name} is held by {holders[0]}"
        if not _has_blank_ends(machine.locate(f"/dev/{name}")):
            return f"{name} holds a file system or other data"
    except (Unreadable, OSError) as problem:
        return f"{name} could not be examined: {problem}"
    return ""


def claim(machine: Machine, name: str, claims: contextlib.ExitStack) -> str:
    """Returns why it must not be written. Otherwise nobody can mount it until `claims` is closed.

    The kernel refuses an exclusive open of what is mounted in any mount namespace, used as swap or otherwise claimed.
    """
    try:
        claims.callback(os.close, os.open(machine.locate(f"/dev/{name}"), os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        return f"{name} may be mounted, swap or otherwise in use: {error.strerror}"
    if size_of(machine, name) < 3 * EDGE_BYTES:
        return f"{name} is too small, or its size cannot be read"
    return sign_of_use(machine, name)
