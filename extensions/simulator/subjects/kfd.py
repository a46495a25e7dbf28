"""The compute topology that the driver shows in sysfs. HIP numbers the GPUs in the order of its nodes."""

from __future__ import annotations

from ..node import Node

TOPOLOGY = "sys/class/kfd"
CPU_NODES = 2


def write_topology(node: Node, devices: list[tuple[str, int, int]]) -> None:
    """Takes the PCI address, partition and KFD id of each device."""
    node.remove(TOPOLOGY)
    nodes = [(0, "cpu_cores_count 64\nsimd_count 0\nvendor_id 0\ndevice_id 0\nlocation_id 0\ndomain 0")] * CPU_NODES
    for address, partition, kfd_id in devices:
        properties = {
            "cpu_cores_count": 0,
            "simd_count": 4 * node.model["compute_units"],
            "vendor_id": 0x1002,
            "device_id": int(node.model["device_id"], 16),
            "location_id": int(address[5:7], 16) << 8 | partition,
            "domain": int(address[:4], 16),
        }
        nodes.append((kfd_id, "\n".join(f"{name} {value}" for name, value in properties.items())))
    for number, (kfd_id, text) in enumerate(nodes):
        node.write_all(f"{TOPOLOGY}/kfd/topology/nodes/{number}", {"gpu_id": kfd_id, "properties": text})
