"""The GPUs as the PCI bus shows them, with no help from the driver, and every link above them."""

from __future__ import annotations

import contextlib
import posixpath
import re

from ..base.facts import Gpu, Hop
from ..base.machine import Machine, Unreadable
from .lspci import LinkState, decode_config, parse_lspci
from .reading import Reading

DEVICES = "/sys/bus/pci/devices"
AMD_GPU_VENDOR = "0x1002"
GPU_CLASSES = ("0x12", "0x03")  # Processing accelerator, display controller.
ADDRESS = re.compile(r"[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\Z")


def _leading_number(value: str | None) -> float | None:
    match = re.match(r"[0-9]{1,4}(?:\.[0-9]+)?", value or "")
    return float(match[0]) if match else None


def _aer_total(text: str | None) -> int | None:
    counts = {name: int(number) for name, number in re.findall(r"^(\S.*?) ([0-9]{1,20})\s*$", text or "", re.M)}
    # One error can set several bits, so the total is not their sum.
    return max(counts.values(), default=None)


def _take_worse(hop: Hop, other: LinkState) -> None:
    """sysfs, configuration space and lspci should agree. Where they do not, the worse reading counts."""
    hop["speed_gts"] = min((it for it in (hop["speed_gts"], other.get("speed_gts")) if it is not None), default=None)
    hop["width"] = min((it for it in (hop["width"], other.get("width")) if it is not None), default=None)
    if "errors" in other:
        hop["errors"] = sorted({*(hop["errors"] or []), *other["errors"]})
    hop["responding"] = hop["responding"] and other.get("responding", True)


def _hop(machine: Machine, folder: str) -> Hop:
    def number(name: str) -> float | None:
        return _leading_number(machine.read_value(f"{folder}/{name}"))

    width, max_width = number("current_link_width"), number("max_link_width")
    hop: Hop = {
        "address": posixpath.basename(folder),
        "speed_gts": number("current_link_speed"),
        "width": None if width is None else int(width),
        "max_speed_gts": number("max_link_speed"),
        "max_width": None if max_width is None else int(max_width),
        "errors": None,
        "responding": True,
        "aer": {
            kind: _aer_total(machine.read_value(f"{folder}/aer_dev_{kind}"))
            for kind in ("correctable", "nonfatal", "fatal")
        },
    }
    with contextlib.suppress(Unreadable):
        _take_worse(hop, decode_config(machine.read_bytes(f"{folder}/config")))
    return hop


def hops_of(machine: Machine, address: str) -> list[Hop]:
    """From the device itself up to its root port."""
    hops, folder = [], machine.realpath(f"{DEVICES}/{address}")
    while ADDRESS.match(posixpath.basename(folder)):
        hops.append(_hop(machine, folder))
        folder = posixpath.dirname(folder)
    return hops


def gpu_addresses(machine: Machine) -> list[str]:
    return [
        address
        for address in machine.listdir(DEVICES)
        if machine.read_value(f"{DEVICES}/{address}/vendor") == AMD_GPU_VENDOR
        and (machine.read_value(f"{DEVICES}/{address}/class") or "").startswith(GPU_CLASSES)
    ]


def driver_of(machine: Machine, address: str) -> str | None:
    name = posixpath.basename(machine.realpath(f"{DEVICES}/{address}/driver"))
    return None if name == "driver" else name


def _gpu(machine: Machine, address: str) -> Gpu:
    folder = f"{DEVICES}/{address}"

    def value(name: str) -> str | None:
        return machine.read_value(f"{folder}/{name}")

    first_bar = re.match(r"0x[0-9a-f]{1,16}\b", value("resource") or "")
    numa_node = value("numa_node") or ""
    return {
        "vendor_id": AMD_GPU_VENDOR[2:],
        "device_id": (value("device") or "").lower().removeprefix("0x") or None,
        "driver": driver_of(machine, address),
        "numa_node": int(numa_node) if numa_node.isdecimal() else None,
        "bar_address": first_bar[0] if first_bar else None,
        "unique_id": value("unique_id"),
        "serial": value("serial_number"),
        "compute_partition": value("current_compute_partition"),
        "memory_partition": value("current_memory_partition"),
        "hops": hops_of(machine, address),
    }


def collect_pci(reading: Reading) -> None:
    machine = reading.machine
    reading.facts["driver"] = {
        "loaded": machine.exists("/sys/module/amdgpu"),
        "version": machine.read_value("/sys/module/amdgpu/version"),
        "kfd": machine.exists("/dev/kfd"),
    }
    with reading.attempt("gpus"):
        gpus = reading.facts["gpus"] = {address: _gpu(machine, address) for address in gpu_addresses(machine)}
        if blind := [hop["address"] for gpu in gpus.values() for hop in gpu["hops"] if hop["errors"] is None]:
            reading.unreadable["pci.config"] = f"no PCIe status for {blind[0]} and {len(blind) - 1} more; it needs root"


def collect_lspci(reading: Reading) -> None:
    """The guide's own view of the GPUs, as a second source and as evidence that a vendor recognises."""
    gpus = reading.facts.get("gpus")
    if not gpus:
        return
    with reading.attempt("lspci"):
        devices = parse_lspci(reading.command(["lspci", "-D", "-nn", "-vvv", "-d", f"{AMD_GPU_VENDOR[2:]}:"]))
        for gpu in gpus.values():
            for hop in gpu["hops"]:
                _take_worse(hop, devices.get(hop["address"], {}))
