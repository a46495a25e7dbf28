"""The backend NICs' QoS, routes and switches, and the programs that show and try them.

Rail r of node n is 10.r.0.n/16, behind the gateway 10.r.255.254 on the switch leaf-G-r. G counts the leaf groups, and
the option `leaf_group` is their number of nodes. The knob `path_mtu` of the topic `fabric` holds the MTU of the switch
port by device name. 0 lets nothing pass.
"""

from __future__ import annotations

import json
import os
from typing import Any

from ..node import Node
from ..standin import complain, option
from .nics import add_printer, address_of, device_of, is_active, netdev_of, vendor
from .pci import GPUS

ORDER = 60
RAILS = range(len(GPUS))
POLLARA, BROADCOM, NVIDIA = 0x1DD8, 0x14E4, 0x15B3
ROUTES, RULES, NEIGHBORS = "sim/ip/route", "sim/ip/rule", "sim/lldp"
NICCLI = 'case $1 in --list_devices) file=niccli;; --dev) file=qos/$2;; *) echo "Invalid option: $1" >&2; exit 1;; esac'
IP = 'case $* in "-j -4 r"*) file=ip/$3;; *) echo "Not simulated: ip $*" >&2; exit 1;; esac'


def interface_of(rail: int) -> str:
    return netdev_of(rail).rpartition("/")[2]


def ip_of(node: Node, rail: int) -> str:
    return f"10.{rail}.{node.spec['number'] // 256}.{node.spec['number'] % 256}"


def gateway_of(rail: int) -> str:
    return f"10.{rail}.255.254"


def _nicctl(node: Node, rail: int, dscp: int, pfc: list[int], congestion_control: bool) -> None:
    card = f"\nNIC  : 42424650-4c32-3533-3330-32393400000{rail}  ({address_of(rail)})\n\n"
    qos = [
        f"Port : 04908100-0000-4242-4242-00001101000{rail}\n\n  Classification type         : DSCP\n",
        f"  DSCP-to-priority :\n    DSCP bitmap               : {5 << dscp - 2:#018x} ==> priority : 3",
        f"    DSCP                      : 0-{dscp - 3}, {dscp - 1}, {dscp + 1}-45, 47-63 ==> priority : 0",
        f"    DSCP                      : {dscp - 2}, {dscp} ==> priority : 3",
        "    DSCP                      : 46 ==> priority : 6\n",
        f"  PFC :\n    PFC priority bitmap       : {sum(1 << priority for priority in pfc):#x}",
        f"    PFC no-drop priorities    : {','.join(map(str, pfc))}",
    ]
    dcqcn = {"ROCE device": device_of(node, rail), "  DCQCN profile id": 1}
    dcqcn["  Status"] = "Enabled" if congestion_control else "Disabled"
    node.write(f"sim/qos/{rail}", card + "\n".join(qos))
    node.write(f"sim/dcqcn/{rail}", card + "".join(f"{name:<43}: {value}\n" for name, value in dcqcn.items()))


def _niccli(node: Node, rail: int, dscp: int, pfc: list[int], congestion_control: bool) -> None:
    lines = ["IEEE 8021QAZ PFC TLV:", f"\t PFC enabled: {' '.join(map(str, pfc)) or 'none'}", "IEEE 8021QAZ APP TLV:"]
    entries = [(7, "DSCP", 48), (3, "DSCP", dscp), (3, "DSCP", dscp - 2), (3, "UDP or DCCP", 4791)]
    for number, (priority, name, value) in enumerate(entries):
        selector = 5 if name == "DSCP" else 3
        lines.append(f"\t APP#{number}:\n\t  Priority: {priority}\n\t  Sel: {selector}\n\t  {name}: {value}\n")
    node.write(f"sim/qos/{rail + 1}", "\n".join(lines))
    # A real node shows this only while someone keeps the device's folder open.
    folder = f"sys/kernel/config/bnxt_re/{device_of(node, rail)}/ports/1/cc"
    node.write(f"{folder}/ecn_enable", "0x1" if congestion_control else "0")


def _mlnx_qos(node: Node, rail: int, dscp: int, pfc: list[int], congestion_control: bool) -> None:
    priorities = {each: 0 if each >> 3 == 3 else each >> 3 for each in range(63, -1, -1)} | {dscp: 3, dscp - 2: 3}
    lines = ["DCBX mode: OS controlled", "Priority trust state: dscp", "dscp2prio mapping:"]
    lines += [f"\tprio:{p} dscp:" + "".join(f"{d:02d}," for d, q in priorities.items() if q == p) for p in range(8)]
    lines += ["PFC configuration:", "\tpriority    0   1   2   3   4   5   6   7"]
    lines.append("\tenabled     " + "".join(f"{int(priority in pfc)}   " for priority in range(8)))
    node.write(f"sim/qos/{interface_of(rail)}", "\n".join(lines))
    for half in ("roce_np", "roce_rp"):
        node.write_all(f"{netdev_of(rail)}/ecn/{half}/enable", dict.fromkeys("01234567", int(congestion_control)))


def set_qos(
    node: Node, rail: int, dscp: int = 26, pfc: tuple[int, ...] = (3,), congestion_control: bool = True
) -> None:
    """`dscp` and `dscp - 2` have priority 3, so that the default suits every maker's traffic class."""
    write = {POLLARA: _nicctl, BROADCOM: _niccli, NVIDIA: _mlnx_qos}[vendor(node)[0][0]]
    write(node, rail, dscp, list(pfc), congestion_control)


def _add_vendor_tool(node: Node) -> None:
    if vendor(node)[0][0] == POLLARA:
        node.write("usr/sbin/nicctl", '#!/bin/sh\nexec cat "${0%/*}/../../sim/$2"/*', 0o755)
    elif vendor(node)[0][0] == NVIDIA:
        add_printer(node, "usr/bin/mlnx_qos", "file=qos/$2")
    else:
        add_printer(node, "usr/bin/niccli", NICCLI)
        entry = "{}) Broadcom BCM57608 (Adp#{} Port#1)\n    Device Interface : {}\n    PCI Address      : {}\n"
        node.write("sim/niccli", "\n".join(entry.format(n + 1, n + 1, interface_of(n), address_of(n)) for n in RAILS))


def _add_routes(node: Node) -> None:
    """As AMD's guide has them: a table and a rule for each NIC."""
    rules: list[dict[str, Any]] = [{"priority": 0, "src": "all", "table": "local"}]
    routes: list[dict[str, Any]] = []
    for rail in RAILS:
        table, device, own = str(101 + rail), interface_of(rail), ip_of(node, rail)
        rules.append({"priority": 1010 + 10 * rail, "src": own, "table": table})
        routes.append({"dst": "default", "gateway": gateway_of(rail), "dev": device, "table": table, "flags": []})
        routes.append({"dst": f"10.{rail}.0.0/16", "dev": device, "scope": "link", "prefsrc": own, "flags": []})
    node.write(RULES, json.dumps([*rules, {"priority": 32766, "src": "all", "table": "main"}]))
    node.write(ROUTES, json.dumps(routes))
    add_printer(node, "usr/sbin/ip", IP)


def set_cables(node: Node, leaves: dict[int, int]) -> None:
    """`leaves` gives the leaf of each rail that is not on its own."""
    size = int(node.spec["options"].get("leaf_group", 1024))
    group, place = divmod(node.spec["number"] - 1, size)
    interfaces = []
    for rail in RAILS:
        leaf = leaves.get(rail, rail)
        chassis = {"id": [{"type": "mac", "value": f"02:1c:73:{group >> 8:02x}:{group & 255:02x}:{leaf:02x}"}]}
        chassis["name"] = [{"value": f"leaf-{group + 1}-{leaf}"}]
        port = {"id": [{"type": "ifname", "value": f"Ethernet{place + 1}/1"}]}
        interfaces.append({"name": interface_of(rail), "via": "LLDP", "chassis": [chassis], "port": [port]})
    node.write(NEIGHBORS, json.dumps({"lldp": [{"interface": interfaces}]}))


def build(node: Node) -> None:
    for rail in RAILS:
        set_qos(node, rail)
    _add_vendor_tool(node)
    _add_routes(node)
    set_cables(node, {})
    add_printer(node, "usr/sbin/lldpcli", "file=lldp")


def _owner(node: Node, address: str) -> Node | None:
    *_network, high, low = map(int, address.split("."))
    folder, number = os.path.dirname(node.root), 256 * high + low
    nodes = (Node(os.path.join(folder, name)) for name in (f"node{number:02d}", *os.listdir(folder)))
    return next((other for other in nodes if other.spec.get("number") == number), None)


def _largest_packet(node: Node | None, rail: int) -> int:
    if not node or not is_active(node, device := device_of(node, rail)):
        return 0
    own = int(node.read(f"{netdev_of(rail)}/mtu"))
    return min(own, int(node.knobs("fabric").get("path_mtu", {}).get(device, own)))


def ping(node: Node, argv: list[str]) -> int:
    source, target, size = option(argv, "-I"), argv[-1], int(option(argv, "-s", default="56"))
    rails = [int(address.split(".")[1]) for address in (source, target)]
    if source != ip_of(node, rails[0]):
        return complain("ping: bind: Cannot assign requested address", 2)
    print(f"PING {target} ({target}) from {source} {interface_of(rails[0])}: {size}({size + 28}) bytes of data.")
    answered = size + 28 <= min(map(_largest_packet, (node, _owner(node, target)), rails))
    if answered:
        print(f"{size + 8} bytes from {target}: icmp_seq=1 ttl=64 time=0.063 ms")
    counts = "1 packets transmitted, 1 received, 0%" if answered else "15 packets transmitted, 0 received, 100%"
    print(f"\n--- {target} ping statistics ---\n{counts} packet loss, time {0 if answered else 2856}ms")
    return int(not answered)


PROGRAMS = {"usr/bin/ping": ping}
