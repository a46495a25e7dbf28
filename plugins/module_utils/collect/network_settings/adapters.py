"""The network cards and their transceivers, as parts of the delivery."""

from __future__ import annotations

import contextlib
import functools
import posixpath
import re

from ...base.machine import Machine, Unreadable
from ...base.network_facts import Adapter, Network, Transceiver
from ...base.serials import serial_or_none
from ..pci import ADDRESS, DEVICES, gpu_addresses
from ..reading import Reading
from .answers import ask, json_from
from .vpd import NAME, PART_NUMBER, SERIAL, parse_vpd

NETWORK_CLASS = "0x02"
CHIPS = {
    "1dd8:1002": "AMD Pensando Pollara 400",
    "1dd8:43c6": "AMD Pensando Pollara 400",
    "14e4:1760": "Broadcom Thor2 BCM57608",
    "15b3:1021": "NVIDIA ConnectX-7",
}
"""A card's own name for itself is often only a code, or missing."""


def _root_port(machine: Machine, address: str) -> str:
    return next(filter(ADDRESS.match, machine.realpath(f"{DEVICES}/{address}").split("/")), address)


def _cards(machine: Machine) -> list[list[str]]:
    """The addresses of each card's physical functions."""
    cards: dict[str, list[str]] = {}
    for address in machine.listdir(DEVICES):
        is_nic = (machine.read_value(f"{DEVICES}/{address}/class") or "").startswith(NETWORK_CLASS)
        if is_nic and not machine.exists(f"{DEVICES}/{address}/physfn"):
            cards.setdefault(address.rpartition(".")[0], []).append(address)
    return list(cards.values())


def _names(machine: Machine, functions: list[str], kind: str) -> list[str]:
    return [posixpath.basename(path) for address in functions for path in machine.glob(f"{DEVICES}/{address}/{kind}/*")]


def _ports(machine: Machine, address: str) -> list[tuple[str, str]]:
    """The slot and the interface of each."""
    devices, netdevs = (_names(machine, [address], kind) for kind in ("infiniband", "net"))
    return list(zip([*devices[:1], *netdevs[len(devices[:1]) :]], netdevs))


def _adapter(machine: Machine, functions: list[str], gpu_ports: set[str]) -> Adapter:
    folder, label = f"{DEVICES}/{functions[0]}", {}
    with contextlib.suppress(Unreadable):
        label = parse_vpd(machine.read_bytes(f"{folder}/vpd"))
    ids = ":".join((machine.read_value(f"{folder}/{name}") or "").removeprefix("0x") for name in ("vendor", "device"))
    devices, names = _names(machine, functions, "infiniband"), [CHIPS.get(ids), label.get(PART_NUMBER), label.get(NAME)]
    return {
        "slot": next(iter(devices), functions[0]),
        "model": ", ".join(filter(None, names)) or ids,
        "serial": serial_or_none(label.get(SERIAL)),
        "address": functions[0],
        "part_number": label.get(PART_NUMBER),
        "devices": devices,
        "beside_gpu": _root_port(machine, functions[0]) in gpu_ports,
    }


def _ask_drivers_for_serials(adapters: list[Adapter], reading: Reading) -> None:
    """Pollara's driver reports the serial. Broadcom's `serial_number` is made from the MAC address."""
    with reading.attempt("network.serials"), json_from(reading, ["devlink", "-j", "dev", "info"]) as answer:
        for adapter in adapters:
            info = answer["info"].get(f"pci/{adapter['address']}", {})
            adapter["serial"] = serial_or_none(info.get("board.serial_number") or info.get("serial_number"))


def parse_module(text: str) -> dict[str, str]:
    """The `name`, `PN` and `SN` in the output of `ethtool -m`."""
    return {key: value.strip(" _") for key, value in re.findall(r"^\s*Vendor (name|PN|SN) *: (.*)", text, re.M)}


def _read_transceiver(found: list[Transceiver], adapter: str, slot: str, netdev: str, reading: Reading) -> None:
    with reading.attempt(f"network.transceivers.{netdev}"):  # An empty cage and a port without one end here too.
        if not (module := parse_module(ask(reading, ["ethtool", "-m", netdev]))):
            raise Unreadable(f"this ethtool cannot decode the module of {netdev}")
        model = " ".join(filter(None, (module.get("name"), module.get("PN")))) or None
        found.append({"slot": slot, "model": model, "serial": serial_or_none(module.get("SN")), "adapter": adapter})


def collect_network(reading: Reading) -> None:
    machine, network = reading.machine, Network()
    reading.facts["network"] = network
    with reading.attempt("network.adapters"):
        cards, gpu_ports = _cards(machine), {_root_port(machine, address) for address in gpu_addresses(machine)}
        adapters = network["adapters"] = [_adapter(machine, functions, gpu_ports) for functions in cards]
        found: list[Transceiver] = []
        readers = [
            functools.partial(_read_transceiver, found, adapter["slot"], slot, netdev)
            for adapter, functions in zip(adapters, cards)
            for address in functions
            for slot, netdev in _ports(machine, address)
        ]
        if unlabelled := [adapter for adapter in adapters if not adapter["serial"]]:
            readers.append(functools.partial(_ask_drivers_for_serials, unlabelled))
        reading.side_by_side(*([reader] for reader in readers))
        network["transceivers"] = sorted(found, key=lambda transceiver: transceiver["slot"])
