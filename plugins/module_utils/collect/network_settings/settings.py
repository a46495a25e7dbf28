"""The settings of each RoCE port: QoS, congestion control, routes and the switch that it is cabled to."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from ...base.machine import Machine, Unreadable
from ...base.network_facts import BROADCOM, NVIDIA, POLLARA, NicSettings, parse_traffic_class
from ..host import parse_assignments
from ..reading import Reading
from . import qos
from .answers import Absent, Port, ask
from .lldp import read_neighbors
from .routes import Routing

BNXT_CONFIGFS = "/sys/kernel/config/bnxt_re"
# The first that sets it wins, as it does for the ranks.
CLASS_FILES = ("/etc/environment", "/root/.rccl.conf", "/root/.nccl.conf", "/etc/rccl.conf", "/etc/nccl.conf")


def traffic_class_in_files(machine: Machine) -> int | str | None:
    given = (parse_assignments(machine.read_value(path) or "").get("NCCL_IB_TC", "") for path in CLASS_FILES)
    return parse_traffic_class(next(filter(None, given), ""))


def _switch(machine: Machine, path: str, lacking: str) -> bool:
    if not machine.exists(path):
        raise Absent(lacking)
    if (value := machine.read_text(path).strip().removeprefix("0x")) not in ("0", "1"):
        raise Unreadable(f"{path} holds {value[:40]!r}")
    return value == "1"


def _broadcom_congestion_control(machine: Machine, port: Port) -> bool:
    """configfs shows a device only while a folder of its name exists. Making one changes no setting."""
    folder = f"{BNXT_CONFIGFS}/{port.device}"
    with contextlib.ExitStack() as tidy:
        with contextlib.suppress(OSError):
            os.mkdir(machine.locate(folder))
            tidy.callback(_remove_folder, machine.locate(folder))
        lacking = "this bnxt_re driver does not show congestion control in configfs"
        return _switch(machine, f"{folder}/ports/{port.number}/cc/ecn_enable", lacking)


def _remove_folder(path: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(path)


def _nvidia_congestion_control(machine: Machine, port: Port) -> list[int]:
    """It takes both halves: the receiver notifies, and the sender reacts."""
    folder, lacking = f"/sys/class/net/{port.netdev}/ecn", "only NVIDIA's own driver shows congestion control"
    return [
        priority
        for priority in qos.PRIORITIES
        if all(_switch(machine, f"{folder}/{half}/enable/{priority}", lacking) for half in ("roce_np", "roce_rp"))
    ]


def _of_card(cards: Mapping[str, str], machine: Machine, port: Port, tool: str) -> str:
    """A Pollara card has a PCIe switch of its own, so the address that names it may be a bridge above the port."""
    path = machine.realpath(f"/sys/bus/pci/devices/{port.pci_address}").split("/")
    if address := next((address for address in reversed(path) if address in cards), None):
        return cards[address]
    raise Unreadable(f"{tool} does not list {port.pci_address}")


class _Settings:
    def __init__(self, ports: Sequence[Port]) -> None:
        self.ports = ports
        self.of: dict[str, NicSettings] = {port.device: {"absent": {}, "unreadable": {}} for port in ports}

    @contextlib.contextmanager
    def attempt(self, key: str, *ports: Port) -> Iterator[None]:
        try:
            yield
        except Unreadable as problem:
            for own in (self.of[port.device] for port in ports):
                own["absent" if isinstance(problem, Absent) else "unreadable"][key] = str(problem)

    def _made_by(self, vendor: str) -> list[Port]:
        return [port for port in self.ports if port.vendor == vendor]

    def neighbors(self, reading: Reading) -> None:
        with self.attempt("neighbors", *self.ports):
            neighbors = read_neighbors(reading, (port.netdev for port in self.ports if port.netdev))
            for port in self.ports:
                self.of[port.device]["neighbors"] = neighbors.get(port.netdev, [])

    def routes(self, reading: Reading) -> None:
        routing = functools.cache(functools.partial(Routing, reading))
        with self.attempt("routes", *self.ports):
            for port in self.ports:
                self.of[port.device]["routes"] = {
                    address: routing(ipaddress.ip_address(address).version).route_of(address, netdev)
                    for address, netdev in port.addresses.items()
                }

    def pollara(self, reading: Reading) -> None:
        ports, machine = self._made_by(POLLARA), reading.machine
        with self.attempt("qos", *ports):
            cards = qos.nicctl_cards(ask(reading, ["nicctl", "show", "qos"]))
            for port in ports:
                with self.attempt("qos", port):
                    self.of[port.device]["qos"] = qos.parse_nicctl_qos(_of_card(cards, machine, port, "nicctl"))
        with self.attempt("congestion_control", *ports):
            cards = qos.nicctl_cards(ask(reading, ["nicctl", "show", "dcqcn"]))
            for port in ports:
                with self.attempt("congestion_control", port):
                    enabled = qos.parse_nicctl_dcqcn(_of_card(cards, machine, port, "nicctl"))
                    self.of[port.device]["congestion_control"] = [*qos.PRIORITIES] * enabled

    def broadcom(self, reading: Reading) -> None:
        """niccli comes first: what it sets goes straight to the firmware, past the kernel's table."""
        ports, machine = self._made_by(BROADCOM), reading.machine
        with self.attempt("qos", *ports):
            indexes = qos.niccli_indexes(reading) if machine.which("niccli") else None
            for port in ports:
                with self.attempt("qos", port):
                    index = indexes and _of_card(indexes, machine, port, "niccli")
                    self.of[port.device]["qos"] = (
                        qos.niccli_qos(reading, index) if index else qos.dcb_qos(reading, port)
                    )
        for port in ports:
            with self.attempt("congestion_control", port):
                enabled = _broadcom_congestion_control(machine, port)
                self.of[port.device]["congestion_control"] = [*qos.PRIORITIES] * enabled

    def nvidia(self, reading: Reading) -> None:
        machine = reading.machine
        for port in self._made_by(NVIDIA):
            own = self.of[port.device]
            with self.attempt("qos", port):
                if machine.which("mlnx_qos"):
                    own["qos"] = qos.parse_mlnx_qos(reading.command(["mlnx_qos", "-i", port.netdev]))
                else:
                    own["qos"] = qos.dcb_qos(reading, port)
            with self.attempt("congestion_control", port):
                own["congestion_control"] = _nvidia_congestion_control(machine, port)
            forced = machine.read_value(f"/sys/class/infiniband/{port.device}/tc/{port.number}/traffic_class") or ""
            if found := re.search(r"Global tclass=([0-9]{1,3})", forced):
                own["forced_class"] = int(found[1])


def read_settings(reading: Reading, ports: Sequence[Port]) -> dict[str, NicSettings]:
    settings = _Settings(ports)
    by_vendor: dict[str | None, Callable[[Reading], None]] = {
        POLLARA: settings.pollara,
        BROADCOM: settings.broadcom,
        NVIDIA: settings.nvidia,
    }
    for port in (port for port in ports if port.vendor not in by_vendor):
        reason = f"the settings of NICs from vendor {port.vendor} are not known here"
        settings.of[port.device]["absent"].update(qos=reason, congestion_control=reason)
    vendors = [read for vendor, read in by_vendor.items() if any(port.vendor == vendor for port in ports)]
    if ports:
        reading.side_by_side(*([read] for read in (settings.neighbors, settings.routes, *vendors)))
    return settings.of
