"""Faults of the NICs' firmware, settings and cables. Those that show beside peers need two healthy nodes."""

from __future__ import annotations

import json

from ..catalogue import fault
from ..node import Node
from ..standin import script_load
from .fabric_faults import BRIEF_FABRIC, NICS_ONLY
from .network import ROUTES, interface_of, set_cables, set_qos
from .nics import device_of, netdev_of


@fault("nic.firmware", subject="bnxt_re1")
def nic_odd_firmware(node: Node) -> None:
    """One backend NIC has older firmware than the other seven."""
    node.write(f"sys/class/infiniband/{device_of(node, 3)}/fw_ver", "231.2.63.0")


@fault("nic.qos", subject="bnxt_re5", variables=NICS_ONLY)
def pfc_off(node: Node) -> None:
    """PFC is off on one backend port."""
    set_qos(node, 4, pfc=())


@fault("nic.qos", subject="bnxt_re6", variables=NICS_ONLY)
def congestion_control_off(node: Node) -> None:
    """DCQCN is off on one backend port."""
    set_qos(node, 6, congestion_control=False)


@fault("nic.routing", subject="bnxt_re4", variables=NICS_ONLY)
def route_missing(node: Node) -> None:
    """One NIC's routing table has no default route."""
    routes = node.read_json(ROUTES)
    node.write(ROUTES, json.dumps([it for it in routes if (it["dst"], it["dev"]) != ("default", interface_of(5))]))


@fault("fabric.cabling", subject="bnxt_re2", variables=BRIEF_FABRIC)
def cables_crossed(node: Node) -> None:
    """The cables of the second and third rail are in each other's switch."""
    set_cables(node, {1: 2, 2: 1})


@fault("fabric.mesh", subject="bnxt_re3", variables=BRIEF_FABRIC)
def switch_port_small_mtu(node: Node) -> None:
    """The switch port of one NIC has an MTU of 1500, and the NIC of 9000."""
    node.set_knobs("fabric", path_mtu={device_of(node, 0): 1500})


@fault("log.kernel", "pass")
def link_flapped(node: Node) -> None:
    """One backend link has gone down and come back. At rest that is not held against the node."""
    path = f"{netdev_of(7)}/carrier_down_count"
    node.write(path, int(node.read(path)) + 1)


@fault("agfhc.all_lvl5", subject="bnxt_re7")
def link_flaps_under_load(node: Node) -> None:
    """One backend link goes down and comes back during the burn-in."""
    script_load(node, "all_lvl5", plant=["link_flapped"])
