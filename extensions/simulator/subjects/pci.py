"""The PCI tree: a root port, a switch and the module's own two bridges above each GPU."""

from __future__ import annotations

import os
import struct

from ..catalogue import fault
from ..node import Node

ORDER = 20
DEVICES = "sys/bus/pci/devices"
GPUS = tuple(f"0000:{bus}:00.0" for bus in ("05", "15", "65", "75", "85", "95", "e5", "f5"))
SPEEDS = (2.5, 5, 8, 16, 32, 64)
ENDPOINT, ROOT_PORT, UPSTREAM_PORT, DOWNSTREAM_PORT = 0, 4, 5, 6
BRIDGE_CLASS, ACCELERATOR_CLASS = 0x060400, 0x120000
DEVICE_STATUS, LINK_STATUS, ACS_CONTROL = 0x4A, 0x52, 0x106
AER_COUNTERS = {
    "correctable": ("COR", ("RxErr", "BadTLP", "BadDLLP", "Rollover", "Timeout", "NonFatalErr", "CorrIntErr")),
    "nonfatal": ("NONFATAL", ("CmpltTO", "DLP", "SDES", "TLP", "FCP", "CmpltAbrt", "MalfTLP", "UnsupReq")),
    "fatal": ("FATAL", ("DLP", "SDES", "TLP", "FCP", "CmpltTO", "CmpltAbrt", "MalfTLP", "UnsupReq")),
}


def chain(gpu: str) -> list[str]:
    """The five bridges above a GPU, root port first, then the GPU. The buses after it are free for a NIC."""
    root_bus = int(gpu[5:7], 16) - 5
    return [f"0000:{root_bus:02x}:01.1", *(f"0000:{root_bus + step:02x}:00.0" for step in range(1, 6))]


def folder_of(node: Node, address: str) -> str:
    """The device's own folder under sys/devices."""
    return os.path.normpath(os.path.join(DEVICES, os.readlink(node.path(f"{DEVICES}/{address}"))))


def config_space(address: str, ids: tuple[int, int], device_class: int, port_type: int, buses: range) -> bytes:
    config = bytearray(4096)
    struct.pack_into("<HHHHI", config, 0x00, *ids, 0x0406, 0x0010, device_class << 8)
    if device_class == BRIDGE_CLASS:
        config[0x0E] = 1
        config[0x18:0x1B] = bytes((int(address[5:7], 16), buses[0], buses[-1]))
        struct.pack_into("<BBHHHHH", config, 0x1C, 0xF1, 0x01, 0, 0xFFF0, 0, 0xFFF1, 1)  # Closed windows.
    config[0x34] = 0x40
    # Error reporting is on, so lspci shows FatalErr+ under DevCtl on a healthy device.
    struct.pack_into("<BBHIHHIHH", config, 0x40, 0x10, 0, 2 | port_type << 4, 0x8002, 0x204F, 0, 0x105, 0, 0x105)
    ari_forwarding = 0x20 if port_type in (ROOT_PORT, DOWNSTREAM_PORT) else 0
    struct.pack_into("<IHHIH", config, 0x64, 0x30000 | ari_forwarding, 0x1000 | ari_forwarding, 0, 0x3E, 5)
    if device_class == BRIDGE_CLASS:
        struct.pack_into("<IHH", config, 0x100, 0x0001000D, 0x005F, 0)  # ACS: offered, and off.
    return bytes(config)


def add_device(
    node: Node,
    address: str,
    parent: str | None,
    ids: tuple[int, int],
    device_class: int,
    port_type: int = ENDPOINT,
    buses: range = range(1),
) -> str:
    """Add a device with a 32 GT/s x16 link, and return its folder. `buses` are those behind a bridge."""
    folder = f"{folder_of(node, parent) if parent else 'sys/devices/pci' + address[:7]}/{address}"
    files = {
        "vendor": f"0x{ids[0]:04x}",
        "device": f"0x{ids[1]:04x}",
        "class": f"0x{device_class:06x}",
        "irq": 0,
        "numa_node": int(address[5:7], 16) // 0x80,
        "config": config_space(address, ids, device_class, port_type, buses),
        "resource": resource_text(0, 0),
    }
    for which in ("current", "max"):
        files.update({f"{which}_link_speed": "32.0 GT/s PCIe", f"{which}_link_width": 16})
    files.update({f"aer_dev_{severity}": aer_text(severity, 0) for severity in AER_COUNTERS})
    node.write_all(folder, files)
    node.link(f"{DEVICES}/{address}", folder)
    return folder


def remove_device(node: Node, address: str) -> None:
    node.remove(folder_of(node, address))
    node.remove(f"{DEVICES}/{address}")


def resource_text(start: int, size: int) -> str:
    first = (start, start + size - 1, 0x14220C) if size else (0, 0, 0)
    return "".join(" ".join(f"0x{value:016x}" for value in row) + "\n" for row in [first, *[(0, 0, 0)] * 12])


def aer_text(severity: str, count: int) -> str:
    total, names = AER_COUNTERS[severity]
    return "".join(f"{name} {count if name == names[0] else 0}\n" for name in names) + f"TOTAL_ERR_{total} {count}"


def add_aer_errors(node: Node, address: str, severity: str, count: int = 1) -> None:
    path = f"{DEVICES}/{address}/aer_dev_{severity}"
    node.write(path, aer_text(severity, int(node.read(path).split()[-1]) + count))


def set_register(node: Node, address: str, offset: int, value: int) -> None:
    """Set 16 bits of a device's configuration space."""
    with open(node.path(f"{DEVICES}/{address}/config"), "r+b") as config:
        config.seek(offset)
        config.write(struct.pack("<H", value))


def set_link(node: Node, *ends: str, speed: float = 32, width: int = 16) -> None:
    for address in ends:
        set_register(node, address, LINK_STATUS, width << 4 | SPEEDS.index(speed) + 1)
        node.write_all(
            f"{DEVICES}/{address}", {"current_link_speed": f"{speed:.1f} GT/s PCIe", "current_link_width": width}
        )


def set_device_id(node: Node, address: str, device_id: int) -> None:
    set_register(node, address, 0x02, device_id)
    node.write(f"{DEVICES}/{address}/device", f"0x{device_id:04x}")


def root_port(node: Node) -> tuple[int, int]:
    return (0x8086, 0x352A) if node.spec["cpu"] == "intel" else (0x1022, 0x153E)


def build(node: Node) -> None:
    bridges = (
        (root_port(node), ROOT_PORT),
        ((0x1000, 0xC030), UPSTREAM_PORT),
        ((0x1000, 0xC030), DOWNSTREAM_PORT),
        ((0x1022, 0x1500), UPSTREAM_PORT),
        ((0x1002, 0x1501), DOWNSTREAM_PORT),
    )
    for index, gpu in enumerate(GPUS):
        parent = None
        for depth, (address, (ids, port_type)) in enumerate(zip(chain(gpu), bridges)):
            last_bus = int(gpu[5:7], 16) + (10 if depth < 2 else 0)
            buses = range(int(address[5:7], 16) + 1, last_bus + 1)
            add_device(node, address, parent, ids, BRIDGE_CLASS, port_type, buses)
            parent = address
        folder = add_device(node, gpu, parent, (0x1002, int(node.model["device_id"], 16)), ACCELERATOR_CLASS)
        node.write(f"{folder}/resource", resource_text((index + 1) << 44, 512 << 30))
    if not real_lspci():
        node.remove("usr/bin/lspci")


def on_boot(node: Node) -> None:
    for address in node.listdir(DEVICES):
        for severity in AER_COUNTERS:
            path = f"{DEVICES}/{address}/aer_dev_{severity}"
            if not node.read(path, " 0").endswith(" 0"):
                node.write(path, aer_text(severity, 0))


def real_lspci() -> str:
    return next((path for path in ("/usr/bin/lspci", "/usr/sbin/lspci", "/sbin/lspci") if os.path.exists(path)), "")


def lspci_command(node: Node, arguments: list[str]) -> list[str]:
    return [real_lspci(), "-A", "linux-sysfs", "-O", f"sysfs.path={node.path('sys/bus/pci')}", *arguments]


def lspci(node: Node, argv: list[str]) -> int:
    os.execv(real_lspci(), lspci_command(node, argv[1:]))


PROGRAMS = {"usr/bin/lspci": lspci}


@fault("gpu.count")
def gpu_missing(node: Node) -> None:
    """One GPU is not on the bus."""
    remove_device(node, GPUS[5])


@fault("gpu.count")
def wrong_gpu_model(node: Node) -> None:
    """Eight GPUs of another model."""
    for gpu in GPUS:
        set_device_id(node, gpu, 0x75A3 if node.model["device_id"] == "0x75a0" else 0x75A0)


@fault("gpu.count")
def virtual_functions(node: Node) -> None:
    """The GPUs are SR-IOV virtual functions, as in a virtual machine."""
    for gpu in GPUS:
        set_device_id(node, gpu, int(node.model["virtual_function_id"], 16))


@fault("gpu.pcie_link", subject=GPUS[0])
def pcie_slow_bridge(node: Node) -> None:
    """The link from a root port to its switch runs at 16 GT/s x8, above a GPU whose own link is perfect."""
    set_link(node, *chain(GPUS[0])[:2], speed=16, width=8)


@fault("gpu.pcie_link", subject=GPUS[2])
def pcie_narrow_link(node: Node) -> None:
    """A GPU's own link has trained at x8."""
    set_link(node, *chain(GPUS[2])[4:], width=8)


@fault("gpu.pcie_link", subject=GPUS[3])
def pcie_fatal_status(node: Node) -> None:
    """A switch port above a GPU has FatalErr+ in DevSta."""
    set_register(node, chain(GPUS[3])[2], DEVICE_STATUS, 0b0100)


@fault("gpu.pcie_link", "unknown", subject=GPUS[1])
def pcie_link_unreadable(node: Node) -> None:
    """A bridge gives neither its link state nor its capabilities."""
    folder = f"{DEVICES}/{chain(GPUS[1])[1]}"
    node.write_all(folder, {"current_link_speed": "Unknown", "config": (node / f"{folder}/config").read_bytes()[:64]})
    node.remove(f"{folder}/current_link_width")


@fault("gpu.pcie_errors", subject=GPUS[4])
def pcie_aer_errors(node: Node) -> None:
    """A GPU has counted uncorrectable PCIe errors."""
    add_aer_errors(node, GPUS[4], "nonfatal", 3)


@fault("gpu.pcie_errors", "warn")
def aer_firmware_first(node: Node) -> None:
    """The firmware handles AER, so Linux has no counters for it."""
    for address in node.listdir(DEVICES):
        for severity in AER_COUNTERS:
            node.remove(f"{DEVICES}/{address}/aer_dev_{severity}")


@fault("bios.above_4g")
def above_4g_disabled(node: Node) -> None:
    """Above 4G decoding is off, so the GPUs' memory windows lie below 4 GiB."""
    for index, gpu in enumerate(GPUS):
        node.write(f"{DEVICES}/{gpu}/resource", resource_text((8 + index) << 28, 256 << 20))
