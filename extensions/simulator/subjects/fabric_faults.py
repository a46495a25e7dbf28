"""Faults of the NICs and of the fabric. Those that show only in traffic need two healthy nodes to be named."""

from __future__ import annotations

from ..catalogue import fault
from ..node import Node
from .mpi import set_memlock
from .nics import address_of, bridge_of, device_of, netdev_of, port_of
from .pci import ACS_CONTROL, GPUS, remove_device, set_link, set_register

SKIPPED = ("fabric.rdma_loopback", "fabric.rdma_gpu", "fabric.rccl_groups")
BRIEF_FABRIC = {
    "acceptance_stages": "prerequisites,health,burn_in,performance,fabric",
    "acceptance_overrides": {check: {"enabled": False} for check in SKIPPED},
}
NICS_ONLY = {"acceptance_stages": "fabric"}


@fault("nic.topology", subject=GPUS[6], variables=NICS_ONLY)
def nic_missing(node: Node) -> None:
    """One GPU has no NIC beside it."""
    remove_device(node, address_of(6))


@fault("nic.ports", subject="bnxt_re2", variables=NICS_ONLY)
def nic_port_down(node: Node) -> None:
    """A backend port has no link."""
    node.write_all(port_of(node, 1), {"state": "1: DOWN", "phys_state": "3: Disabled"})


@fault("nic.ports", subject="bnxt_re0", variables=NICS_ONLY)
def nic_at_200g(node: Node) -> None:
    """A backend port has negotiated 200G."""
    node.write(f"{netdev_of(2)}/speed", 200000)


@fault("nic.pcie_link", subject="bnxt_re1", variables=NICS_ONLY)
def nic_narrow_pcie(node: Node) -> None:
    """A NIC's PCIe link has trained at x8."""
    set_link(node, bridge_of(3), address_of(3), width=8)


@fault("nic.verbs", variables=NICS_ONLY)
def verbs_library_mismatch(node: Node) -> None:
    """Every link is active, but the verbs library finds no device."""
    node.set_knobs("fabric", verbs_mismatch=True)


@fault("nic.mtu", subject="bnxt_re5", variables=NICS_ONLY)
def nic_small_mtu(node: Node) -> None:
    """One backend interface has an MTU of 1500."""
    node.write(f"{netdev_of(4)}/mtu", 1500)


@fault("nic.gid", subject="bnxt_re4", variables=NICS_ONLY)
def nic_without_address(node: Node) -> None:
    """One backend interface has no IP address, and so only link-local GIDs."""
    node.write_all(f"{port_of(node, 5)}/gids", dict.fromkeys("23", ":".join(["0000"] * 8)))


@fault("nic.acs", variables=NICS_ONLY)
def acs_on_above_nic(node: Node) -> None:
    """ACS is on at the switch port of one NIC."""
    set_register(node, bridge_of(0), ACS_CONTROL, 0x001D)


@fault("fabric.launch", "unknown", variables=BRIEF_FABRIC)
def refuses_head_node(node: Node) -> None:
    """The head node cannot ssh to this one."""
    node.set_knobs("fabric", refuses_ssh=True)


@fault("fabric.launch", subject="memlock", variables=BRIEF_FABRIC)
def memlock_limited(node: Node) -> None:
    """Ranks may lock only 8 MiB."""
    set_memlock(node, "8388608")


@fault("fabric.rdma_host", subject="bnxt_re7", variables=BRIEF_FABRIC)
def rail_slow(node: Node) -> None:
    """One rail carries half of what it should, though its link looks perfect."""
    node.set_knobs("fabric", rail_speed={device_of(node, 7): 0.5})


@fault("fabric.rccl_pairs", variables=BRIEF_FABRIC)
def fabric_slow(node: Node) -> None:
    """Collectives are fast within this node, and reach about 265 GB/s with any other."""
    node.set_knobs("rccl", fabric_speed=0.7)
