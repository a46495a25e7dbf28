"""The parts that a node's inventory shows, in the terms of a packing list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....module_utils.base.facts import Gpu, Inventory
from ....module_utils.base.hardware_facts import Dimm, HostPart
from ....module_utils.base.serials import serial_or_none
from ...model.checks import GpuModel
from ..evidence import host_of
from .rows import CPU, DIMM, GPU, NIC, NVME, PSU, SERVER, is_model


@dataclass(frozen=True, eq=False)
class Found:
    """What could not be read is empty."""

    slot: str
    model: str
    serials: tuple[str, ...]
    """The one on its label first."""
    more_words: str = ""
    """Such as its maker, which a packing list may name with the model."""
    incidental: bool = False
    """An on-board or front-end NIC. It counts only for a row that names it."""

    @property
    def serial(self) -> str:
        return self.serials[0] if self.serials else ""

    def is_a(self, model: str) -> bool:
        return bool(self.model) and is_model(model, f"{self.more_words} {self.model}")


Contents = dict[str, "list[Found] | None"]
"""By kind. None where that kind could not be read."""


def _found(slot: str, model: str | None, *serials: str | None) -> Found:
    return Found(
        slot, " ".join((model or "").split()), tuple(dict.fromkeys(filter(None, map(serial_or_none, serials))))
    )


def _host_parts(parts: Sequence[HostPart] | None) -> list[Found] | None:
    return None if parts is None else [_found(part["slot"], part["model"], part["serial"]) for part in parts]


def _dimm(dimm: Dimm) -> Found:
    size = f"{dimm['size_mib'] >> 10} GB" if dimm["size_mib"] else ""
    return replace(_found(dimm["slot"], dimm["model"], dimm["serial"]), more_words=f"{dimm['maker'] or ''} {size}")


def _gpu(address: str, gpu: Gpu, profile: GpuModel) -> Found:
    """By its device id, since amd-smi's names do not tell all models apart."""
    known = {**profile.get("models", {}), profile["device_id"]: profile["model"]}.get(gpu["device_id"] or "")
    model = f"AMD Instinct {known}" if known else gpu.get("market_name")
    found = _found(address, model, gpu.get("serial"), gpu.get("asic_serial"), gpu.get("unique_id"))
    return replace(found, more_words="OAM")


def _nics(facts: Inventory) -> list[Found] | None:
    if (cards := facts.get("network", {}).get("adapters")) is None:
        return None
    has_rails = any(card["beside_gpu"] for card in cards)
    return [
        replace(_found(card["slot"], card["model"], card["serial"]), incidental=has_rails and not card["beside_gpu"])
        for card in cards
    ]


def found_parts(facts: Inventory, profile: GpuModel) -> Contents:
    hardware, dmi, server = facts.get("hardware", {}), host_of(facts).get("dmi"), None
    if dmi:
        model = " ".join(filter(None, [dmi["sys_vendor"], dmi["product_name"]])) if dmi["product_name"] else ""
        server = [_found("system", model, dmi["product_serial"])]
    return {
        SERVER: server,
        # A server that runs has CPUs, memory and power, so an empty list of those says nothing.
        CPU: _host_parts(hardware.get("cpus")) or None,
        DIMM: list(map(_dimm, hardware.get("dimms", []))) or None,
        GPU: [_gpu(address, gpu, profile) for address, gpu in facts["gpus"].items()] if "gpus" in facts else None,
        NIC: _nics(facts),
        NVME: _host_parts(hardware.get("drives")),
        PSU: _host_parts(hardware.get("power_supplies")) or None,
    }
