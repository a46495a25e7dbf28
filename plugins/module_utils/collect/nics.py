"""A node's RDMA devices, their links, their place on the PCI tree and their counters."""

from __future__ import annotations

import contextlib
import ipaddress
import posixpath
import re
from typing import TypedDict

from ..base.facts import BaseFacts, Hop
from ..base.machine import Machine, Unreadable
from ..base.network_facts import NicSettings
from .kfd import compute_devices
from .network import default_address
from .network_settings.answers import Port
from .network_settings.settings import read_settings, traffic_class_in_files
from .os_state import acs_controls
from .pci import DEVICES, collect_pci, hops_of
from .rdma_tools import RdmaLink, VerbsDevice, parse_devinfo, parse_ethtool, parse_links, parse_statistics
from .reading import Reading
from .sshd import SshServer, describe_server

# Pause, CNP and ECN counts are left out: they show congestion control at work.
ERROR_COUNTERS = frozenset(
    """frames_rx_bad_fcs frames_rx_dropped hw_rx_dropped req_tx_retry_excd_err req_rx_pkt_seq_err tx_rdma_ack_timeout
    resp_rx_outouf_seq rx_fcs_err_frames rx_stat_discard rx_fec_uncorrectable_blocks link_down_events to_retransmits
    max_retry_exceeded seq_err_naks_rcvd unrecoverable_err rx_crc_errors_phy rx_symbol_err_phy rx_discards_phy
    link_down_events_phy local_ack_timeout_err packet_seq_err out_of_sequence req_cqe_error""".split()  # noqa: SIM905
)
# InfiniBand's own, which neither `rdma statistic` nor ethtool shows. Each stops counting at this value.
PORT_COUNTERS = {
    "link_downed": 255,
    "link_error_recovery": 255,
    "symbol_error": 65535,
    "port_rcv_errors": 65535,
    "local_link_integrity_errors": 15,
    "excessive_buffer_overrun_errors": 15,
}
# Where `make install` and a plain build leave AMD's RCCL plugin for Pollara.
PLUGIN_FOLDERS = ("/opt/rocm/lib", "/opt/rocm/core/lib", "/usr/local/lib", "/opt/amd-anp/build", "/root/amd-anp/build")


class _GidSinceFormat1(TypedDict, total=False):
    address: str


class Gid(_GidSinceFormat1):
    index: int
    type: str | None
    scope: str
    netdev: str | None


class Nic(TypedDict):
    address: str
    vendor_id: str | None
    device_id: str | None
    numa_node: int | None
    guid: str | None
    firmware: str | None
    port: int | None
    state: str | None
    physical_state: str | None
    link_layer: str | None
    rate_gbit_s: int | None
    gids: list[Gid]
    netdev: str | None
    speed_mbit_s: int | None
    mtu: int | None
    hops: list[Hop]
    counters: dict[str, int]


class Verbs(TypedDict):
    devices: dict[str, VerbsDevice]
    complaint: str | None


class NicFacts(BaseFacts, total=False):
    """What `nic_inventory` returns. A key is absent where it could not be read."""

    nics: dict[str, Nic]
    hip_order: list[str]
    rdma_links: list[RdmaLink]
    verbs: Verbs
    acs: dict[str, str]
    rccl_plugin: str | None
    default_address: str | None
    ssh: SshServer | None
    settings: dict[str, NicSettings]
    """Of each Ethernet NIC."""
    own_traffic_class: int | str | None
    ping: str | None
    # The controller adds what the site declared.
    devices: list[str] | None
    gid_index: int | None
    traffic_class: int | str | None
    """Text is a value that is no class."""
    class_may_be_scripted: bool


def _whole_number(text: str | None) -> int | None:
    match = re.match(r"[0-9]{1,18}", text or "")
    return int(match[0]) if match else None


def _gids(machine: Machine, port: str) -> list[Gid]:
    gids: list[Gid] = []
    for path in machine.glob(f"{port}/gids/*"):
        index = posixpath.basename(path)
        with contextlib.suppress(ValueError):
            address = ipaddress.IPv6Address(machine.read_value(path) or "")
            if not address.is_unspecified:
                kind = machine.read_value(f"{port}/gid_attrs/types/{index}")
                scope = "ipv4" if address.ipv4_mapped else "link_local" if address.is_link_local else "ipv6"
                netdev = machine.read_value(f"{port}/gid_attrs/ndevs/{index}")
                plain = str(address.ipv4_mapped or address)
                gids.append({"index": int(index), "type": kind, "scope": scope, "netdev": netdev, "address": plain})
    return sorted(gids, key=lambda gid: gid["index"])


def _nic(machine: Machine, folder: str) -> Nic:
    device = posixpath.dirname(posixpath.dirname(folder))
    ports = machine.glob(f"{folder}/ports/*") or [f"{folder}/ports/1"]
    port = next((port for port in ports if machine.read_value(f"{port}/state") == "4: ACTIVE"), ports[0])
    netdev = next(iter(machine.glob(f"{device}/net/*")), f"{device}/net/")

    def word(path: str) -> str | None:
        return (machine.read_value(path) or "").rpartition(": ")[2].removeprefix("0x") or None

    counted = PORT_COUNTERS if word(f"{port}/link_layer") == "InfiniBand" else {}
    counters = {name: _whole_number(word(f"{port}/counters/{name}")) for name in counted}
    return {
        "address": posixpath.basename(device),
        "vendor_id": word(f"{device}/vendor"),
        "device_id": word(f"{device}/device"),
        "numa_node": _whole_number(word(f"{device}/numa_node")),
        "guid": machine.read_value(f"{folder}/node_guid"),
        "firmware": machine.read_value(f"{folder}/fw_ver"),
        "port": _whole_number(posixpath.basename(port)),
        "state": word(f"{port}/state"),
        "physical_state": word(f"{port}/phys_state"),
        "link_layer": word(f"{port}/link_layer"),
        "rate_gbit_s": _whole_number(word(f"{port}/rate")),
        "gids": _gids(machine, port),
        "netdev": posixpath.basename(netdev) or None,
        "speed_mbit_s": _whole_number(word(f"{netdev}/speed")),
        "mtu": _whole_number(word(f"{netdev}/mtu")),
        "hops": hops_of(machine, posixpath.basename(device)),
        "counters": {name: count for name, count in counters.items() if count is not None},
    }


def _is_switched_on(machine: Machine, netdev: str) -> bool:
    return not re.fullmatch("0x[0-9a-f]*[02468ace]", machine.read_value(f"{netdev}/flags") or "")


def rdma_devices(machine: Machine) -> list[str]:
    return [posixpath.basename(it) for it in machine.glob("/sys/class/infiniband/*") if machine.exists(it)]


def links_lost(machine: Machine) -> dict[str, float]:
    """How often each RDMA device's link has gone down. It reads sysfs alone, so the watch can afford it."""
    counts: dict[str, float] = {}
    for folder in machine.glob("/sys/class/infiniband/*"):
        # An interface that is switched off, as at a shutdown, counts that too.
        netdevs = [it for it in machine.glob(f"{folder}/device/net/*") if _is_switched_on(machine, it)]
        paths = [f"{netdev}/carrier_down_count" for netdev in netdevs]
        if machine.read_value(f"{folder}/ports/1/link_layer") == "InfiniBand":
            paths = machine.glob(f"{folder}/ports/*/counters/link_downed")
        read = [count for path in paths if (count := _whole_number(machine.read_value(path))) is not None]
        if read and not machine.exists(f"{folder}/device/physfn"):
            counts[posixpath.basename(folder)] = sum(read)
    return counts


def _port(name: str, nic: Nic) -> Port:
    routable = {gid["address"]: gid["netdev"] or nic["netdev"] for gid in nic["gids"] if gid["scope"] != "link_local"}
    addresses = {address: netdev for address, netdev in routable.items() if netdev}
    return Port(name, nic["address"], nic["vendor_id"], nic["port"], nic["netdev"] or "", addresses)


def gather_nics(machine: Machine, timeout_s: float = 60, with_login: bool = False) -> NicFacts:
    """`with_login` adds how other nodes reach this one, which identifies it and so stays out of a capture."""
    reading = Reading(machine, timeout_s)
    collect_pci(reading)
    facts: NicFacts = {"driver": reading.facts["driver"]}
    if "gpus" in reading.facts:
        facts["gpus"] = reading.facts["gpus"]
    with reading.attempt("hip_order"):
        facts["hip_order"] = [device["address"] for device in compute_devices(machine)]
    with reading.attempt("nics"):
        machine.listdir(DEVICES)
        folders = machine.glob(f"{DEVICES}/*/infiniband/*")
        physical = [folder for folder in folders if not machine.exists(f"{folder.partition('/infiniband/')[0]}/physfn")]
        nics = facts["nics"] = {posixpath.basename(folder): _nic(machine, folder) for folder in physical}
        if nics:
            _ask_tools(reading, facts, nics)
        ethernet = [_port(name, nic) for name, nic in nics.items() if nic["link_layer"] == "Ethernet"]
        facts["settings"] = read_settings(reading, ethernet)
    facts.update({"own_traffic_class": traffic_class_in_files(machine), "ping": machine.which("ping")})
    with reading.attempt("acs"):
        if not machine.privileged:
            raise Unreadable("ACS can be read only by root")
        facts["acs"] = acs_controls(machine)
    if with_login:
        facts["default_address"] = default_address(machine)
        with reading.attempt("ssh"):
            facts["ssh"] = describe_server(machine)
    plugins = (f"{folder}/librccl-anp.so" for folder in PLUGIN_FOLDERS)
    facts["rccl_plugin"] = next(filter(machine.exists, plugins), None)
    return {**facts, "simulated": machine.simulated, "unreadable": reading.unreadable, "raw": reading.raw}


def _ask_tools(reading: Reading, facts: NicFacts, nics: dict[str, Nic]) -> None:
    def count(name: str, counters: dict[str, int]) -> None:
        nics[name]["counters"].update({key: value for key, value in counters.items() if key in ERROR_COUNTERS})

    with reading.attempt("rdma.link"):
        facts["rdma_links"] = parse_links(reading.command(["rdma", "link"]))
    with reading.attempt("verbs"):
        completed = reading.machine.run(["ibv_devinfo"], reading.timeout_s)
        reading.raw.append(completed.as_raw())
        if completed.cut_short or (completed.problem and "No IB devices" not in completed.stderr + completed.stdout):
            raise Unreadable(completed.problem)
        complaint = re.search(r"^libibverbs: .*|No IB devices found", completed.stderr + completed.stdout, re.M)
        facts["verbs"] = {"devices": parse_devinfo(completed.stdout), "complaint": complaint[0] if complaint else None}
    with reading.attempt("rdma.statistic"):
        for name, counters in parse_statistics(reading.command(["rdma", "statistic", "-j"])).items():
            if name in nics:
                count(name, counters)
    for name, nic in nics.items():
        if nic["netdev"]:
            with reading.attempt("ethtool"):
                count(name, parse_ethtool(reading.command(["ethtool", "-S", nic["netdev"]])))
            downs = reading.machine.read_value(f"{DEVICES}/{nic['address']}/net/{nic['netdev']}/carrier_down_count")
            if (number := _whole_number(downs)) is not None:
                nic["counters"]["carrier_down_count"] = number
