"""A 400G RoCE NIC beside each GPU, one front-end NIC, and the tools that show them.

The option `nic` picks the vendor: broadcom (the default), pollara or connectx.
"""

from __future__ import annotations

import json

from ..catalogue import require_known
from ..node import Node
from ..standin import complain
from .pci import BRIDGE_CLASS, DEVICES, DOWNSTREAM_PORT, GPUS, add_device, chain

ETHERNET_CLASS = 0x020000
# PCI ids, device name, an ethtool error counter and an RDMA retry counter.
VENDORS = {
    "broadcom": ((0x14E4, 0x1760), "bnxt_re{}", "rx_fcs_err_frames", "to_retransmits"),
    "pollara": ((0x1DD8, 0x1002), "ionic_{}", "frames_rx_bad_fcs", "tx_rdma_ack_timeout"),
    "connectx": ((0x15B3, 0x1021), "mlx5_{}", "rx_crc_errors_phy", "local_ack_timeout_err"),
}
# The product's name and part number, by PCI device id.
LABELS = {
    "0x1760": ("Broadcom BCM57608 1x400G QSFP-DD PCIe Ethernet NIC", "BCM957608-P1400GDF00"),
    "0x1002": ("Pollara 400 AI NIC", "POLLARA-1Q400P"),
    "0x1021": ("NVIDIA ConnectX-7 adapter card, 400GbE, Single-port OSFP", "MCX75310AAS-NEAT"),
    "0x101d": ("ConnectX-6 Dx EN adapter card, 100GbE, Dual-port QSFP56", "MCX623106AN-CDAT"),
}
# NIC n is seldom the one beside GPU n.
NUMBERS = (3, 2, 0, 1, 5, 4, 6, 7)
FRONT_END = "0000:41:00.0"


def vendor(node: Node) -> tuple[tuple[int, int], str, str, str]:
    return VENDORS[require_known("NIC vendor", node.spec["options"].get("nic", "broadcom"), VENDORS)]


def address_of(rail: int) -> str:
    return f"0000:{int(GPUS[rail][5:7], 16) + 1:02x}:00.0"


def bridge_of(rail: int) -> str:
    return chain(GPUS[rail])[2].replace(":00.0", ":01.0")


def device_of(node: Node, rail: int) -> str:
    return vendor(node)[1].format(NUMBERS[rail])


def port_of(node: Node, rail: int) -> str:
    return f"sys/class/infiniband/{device_of(node, rail)}/ports/1"


def netdev_of(rail: int) -> str:
    return f"sys/class/net/ens{NUMBERS[rail] + 21}np0"


def add_printer(node: Node, path: str, choice: str) -> None:
    """A program that prints a file under sim/. A shell starts ten times faster than Python, and can run in threads."""
    node.write(path, f'#!/bin/sh\n{choice}\nexec cat "${{0%/*}}/../../sim/$file"', 0o755)


def set_label(node: Node, address: str, name: str, part_number: str, serial: str) -> None:
    """Writes a card's Vital Product Data."""
    fields = {"PN": part_number, "EC": "A1", "SN": serial, "VU": f"{serial}S0D0F0", "RV": "\0"}
    read_only = "".join(f"{key}{len(value):c}{value}" for key, value in fields.items())
    resources = [bytes([tag, len(text), 0]) + text.encode() for tag, text in ((0x82, name), (0x90, read_only))]
    body = b"".join(resources)[:-1]
    node.write(f"{DEVICES}/{address}/vpd", body + bytes([-sum(body) % 256, 0x78]))


def _add_labels(node: Node, folder: str, netdev: str, subnet: int) -> None:
    address, host = folder.rpartition("/")[2], node.spec["number"]
    set_label(node, address, *LABELS[node.read(f"{folder}/device")], f"NC26{host:04d}X{subnet:02d}")
    module = {"Identifier": "0x18 (QSFP-DD Double Density 8X Pluggable Transceiver (INF-8628))"}
    module |= {"Vendor name": "SIMULATED", "Vendor PN": "QDD-400G-DR4", "Vendor SN": f"TX26{host:04d}Y{subnet:02d}"}
    node.write(f"sim/modules/{netdev}", "".join(f"\t{name:<41} : {value}\n" for name, value in module.items()))


def _add_nic(node: Node, folder: str, name: str, netdev: str, gbits: int, subnet: int) -> None:
    host, device = node.spec["number"], f"{folder}/infiniband/{name}"
    files = {"fw_ver": "233.0.152.2", "node_guid": f"0200:00ff:fe{subnet:02x}:{host:04x}"}
    port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": "Ethernet"}
    port["rate"] = f"{gbits} Gb/sec (4X {'NDR' if gbits == 400 else 'EDR'})"
    for index in range(4):
        routable = f"0000:0000:0000:0000:0000:ffff:0a{subnet:02x}:{host:04x}"
        port[f"gids/{index}"] = routable if index > 1 else f"fe80:0000:0000:0000:{files['node_guid']}"
        port[f"gid_attrs/types/{index}"] = "RoCE v2" if index % 2 else "IB/RoCE v1"
    node.write_all(device, files)
    node.write_all(f"{device}/ports/1", {**port, "gids/4": ":".join(["0000"] * 8)})
    node.write_all(f"{folder}/net/{netdev}", {"speed": gbits * 1000, "mtu": 9000, "carrier_down_count": 1})
    node.link(f"{device}/device", folder)
    node.link(f"sys/class/infiniband/{name}", device)
    node.link(f"sys/class/net/{netdev}", f"{folder}/net/{netdev}")
    add_errors(node, name, 0)
    _add_labels(node, folder, netdev, subnet)


def build(node: Node) -> None:
    add_printer(node, "usr/sbin/ethtool", "case $1 in -m) file=modules/$2;; *) file=ethtool/$2;; esac")
    for rail, gpu in enumerate(GPUS):
        bus = int(address_of(rail)[5:7], 16)
        buses = range(bus, bus + 1)
        add_device(node, bridge_of(rail), chain(gpu)[1], (0x1000, 0xC030), BRIDGE_CLASS, DOWNSTREAM_PORT, buses)
        folder = add_device(node, address_of(rail), bridge_of(rail), vendor(node)[0], ETHERNET_CLASS)
        _add_nic(node, folder, device_of(node, rail), netdev_of(rail).rpartition("/")[2], 400, rail)
    _add_nic(node, add_device(node, FRONT_END, None, (0x15B3, 0x101D), ETHERNET_CLASS), "mlx5_bond_0", "eth0", 100, 99)


def devices(node: Node) -> list[str]:
    return [name for name in node.listdir("sys/class/infiniband") if node.exists(f"sys/class/infiniband/{name}")]


def is_active(node: Node, name: str) -> bool:
    return node.read(f"sys/class/infiniband/{name}/ports/1/state", "") == "4: ACTIVE"


def _netdev(node: Node, name: str) -> str:
    return node.listdir(f"sys/class/infiniband/{name}/device/net")[0]


def add_errors(node: Node, name: str, count: int) -> None:
    """Frames with a bad checksum, as `ethtool -S` shows them."""
    path = f"sim/ethtool/{_netdev(node, name)}"
    total = int(node.read(path, "0").split()[-1]) + count
    node.write(path, f"NIC statistics:\n     rx_packets: 3116274\n     {vendor(node)[2]}: {total}")


def rdma(node: Node, argv: list[str]) -> int:
    if "statistic" in argv:
        ports = [{"ifname": name, "port": 1, vendor(node)[3]: 0} for name in devices(node)]
        print(json.dumps(ports))
        return 0
    for name in devices(node):
        state = "ACTIVE physical_state LINK_UP" if is_active(node, name) else "DOWN physical_state DISABLED"
        print(f"link {name}/1 state {state} netdev {_netdev(node, name)} ")
    return 0


def ibv_devinfo(node: Node, _argv: list[str]) -> int:
    if node.knobs("fabric").get("verbs_mismatch"):
        path = f"/sys/class/infiniband/{device_of(node, 0)}"
        complain(
            f"libibverbs: Warning: Driver does not support the kernel ABI of 6 (supports 1 to 1) for device {path}"
        )
        return complain("No IB devices found", 255)
    for name in devices(node):
        jumbo = int(node.read(f"sys/class/net/{_netdev(node, name)}/mtu")) >= 4200
        print(f"hca_id:\t{name}\n\ttransport:\t\t\tInfiniBand (0)")
        print(f"\tfw_ver:\t\t\t\t{node.read(f'sys/class/infiniband/{name}/fw_ver')}\n\t\tport:\t1")
        print(f"\t\t\tstate:\t\t\t{'PORT_ACTIVE (4)' if is_active(node, name) else 'PORT_DOWN (1)'}")
        print(f"\t\t\tmax_mtu:\t\t4096 (5)\n\t\t\tactive_mtu:\t\t{'4096 (5)' if jumbo else '1024 (3)'}")
        print("\t\t\tlink_layer:\t\tEthernet\n")
    return 0


PROGRAMS = {"usr/bin/rdma": rdma, "usr/bin/ibv_devinfo": ibv_devinfo}
