"""The GPUs and their driver. What sysfs shows is kept there; the rest is in sim/gpus/ADDRESS.json."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from typing import Any

from ..catalogue import fault
from ..node import Node
from ..standin import complain
from .host import boot_arguments
from .kfd import TOPOLOGY, write_topology
from .pci import DEVICES, GPUS, folder_of

ORDER = 40
DRIVER = "sys/bus/pci/drivers/amdgpu"
DRIVER_VERSION = "6.16.13"
# Bus order, OAM slots and HIP's numbering all differ, as on a real MI355X server.
OAM_IDS = (6, 7, 5, 4, 2, 3, 1, 0)
HIP_IDS = (1, 3, 2, 0, 5, 7, 6, 4)
FIRMWARE = {
    "CP_MEC1": "36",
    "CP_MEC2": "36",
    "RLC": "43",
    "SDMA0": "12",
    "SDMA1": "12",
    "VCN": "09.10.10.1B",
    "PSP_SOSDRV": "00.45.00.25",
    "TA_RAS": "1B.45.00.07",
    "TA_XGMI": "20.00.00.14",
    "PM": "04.86.11.02",
}
PARTITIONS = {"DPX": 2, "QPX": 4, "CPX": 8}
RAS_BLOCKS = ("umc", "sdma", "gfx", "mmhub", "pcie_bif", "hdp", "xgmi_wafl")
PCIE_COUNTERS = (
    "replay_count",
    "l0_to_recovery_count",
    "replay_roll_over_count",
    "nak_sent_count",
    "nak_received_count",
)
HWMON = "hwmon/hwmon0"
HOTSPOT_LIMIT_C, MEMORY_LIMIT_C, IDLE_MHZ = 100, 105, 144
THROTTLES = ("prochot", "ppt", "socket_thermal", "vr_thermal", "hbm_thermal")
ACCUMULATORS = ("energy", "ticks", *THROTTLES)
DRIVER_FILES = (
    "unique_id",
    "serial_number",
    "vbios_version",
    "current_compute_partition",
    "current_memory_partition",
    "mem_info_vram_total",
    "mem_info_vram_used",
    "gpu_busy_percent",
    "mem_busy_percent",
    "ras",
    "hwmon",
    "gpu_metrics",
    "xgmi_num_links",
)


def state(node: Node, gpu: str) -> dict[str, Any]:
    return dict(node.read_json(f"sim/gpus/{gpu}.json"))


def set_state(node: Node, gpu: str, **values: object) -> None:
    node.write_json(f"sim/gpus/{gpu}.json", {**state(node, gpu), **values})
    show_state(node, gpu)


def metrics_table(
    revision: int, width: int, rate: int, ports: list[str], counted: Sequence[int] = (), vr_c: int = 0xFFFF
) -> bytes:
    """gpu_metrics with the figures that have no file of their own. 1.9 tags them, and the others have fixed places.

    `counted` holds the ACCUMULATORS.
    """
    status = [{"U": 1, "D": 0}.get(port, 0xFFFF) for port in ports]
    # The offset, the id, the type and the values.
    entries = [(8, 2, "H", [vr_c]), (72, 18, "H", [width]), (74, 19, "H", [rate]), (264, 31, "H", status)]
    entries += [(24, 7, "Q", [energy]) for energy in counted[:1]]
    entries += [(40 + 4 * place, 9 + place, "I", [count % 2**32]) for place, count in enumerate(counted[1:])]
    table, tagged = bytearray(struct.pack("<HBB", 3872, 1, revision).ljust(3872, b"\xff")), b""
    for offset, id_, kind, values in entries:
        struct.pack_into(f"<{len(values)}{kind}", table, offset, *values)
        tag = "BbHhIiQq".index(kind) << 20 | id_ << 10 | len(values)
        tagged += struct.pack(f"<Q{len(values)}{kind}", tag, *values)
    return struct.pack("<HBBi", 8 + len(tagged), 1, 9, len(entries)) + tagged if revision == 9 else bytes(table)


def table_of(now: dict[str, Any], vr_rise_c: float = 0) -> bytes:
    counted, vr_c = [now["counted"][name] for name in ACCUMULATORS], round(now["memory_c"] + vr_rise_c)
    return metrics_table(now["metrics_revision"], now["xgmi_width"], now["xgmi_rate_gbps"], now["xgmi"], counted, vr_c)


def show_state(node: Node, gpu: str) -> None:
    """What the driver also shows in sysfs."""
    now = state(node, gpu)
    files = {
        f"{HWMON}/temp2_input": now["hotspot_c"] * 1000,
        f"{HWMON}/temp3_input": now["memory_c"] * 1000,
        f"{HWMON}/power1_cap": now["power_cap_w"] * 10**6,
        "gpu_metrics": table_of(now),
        "xgmi_num_links": "".join("01 " if port == "U" else "00 " for port in now["xgmi"]),
    }
    if node.exists(attributes(node, gpu)):
        node.write_all(attributes(node, gpu), files)


def present_gpus(node: Node) -> list[str]:
    return [gpu for gpu in GPUS if node.exists(f"{DEVICES}/{gpu}/device")]


def bound_gpus(node: Node) -> list[str]:
    """The GPUs that ROCm's tools can see, in bus order."""
    return [gpu for gpu in GPUS if node.exists(f"{DEVICES}/{gpu}/driver")] if driver_loaded(node) else []


def hip_order(node: Node) -> list[str]:
    return sorted(bound_gpus(node), key=lambda gpu: HIP_IDS[GPUS.index(gpu)])


def partitions(node: Node, gpu: str) -> int:
    return PARTITIONS.get(node.read(f"{DEVICES}/{gpu}/current_compute_partition", ""), 1)


def show_topology(node: Node) -> None:
    if driver_loaded(node):
        devices = [(gpu, part) for gpu in hip_order(node) for part in range(partitions(node, gpu))]
        write_topology(node, [(gpu, part, state(node, gpu)["kfd_id"] + part) for gpu, part in devices])


def driver_loaded(node: Node) -> bool:
    return node.exists("sys/module/amdgpu")


def attributes(node: Node, gpu: str) -> str:
    """The folder of the files that the driver adds. They leave sysfs while it is not bound."""
    return f"sim/unbound/{gpu}" if node.exists(f"sim/unbound/{gpu}") else f"{DEVICES}/{gpu}"


def fit_gpu(node: Node, gpu: str, generation: int) -> str:
    """Put a new, healthy module in the slot, and return its serial number."""
    index, model, numbers = GPUS.index(gpu), node.model, node.random("gpu", gpu, generation)
    serial = f"69{numbers.randrange(10**10):010d}"
    files = {
        "unique_id": f"{numbers.getrandbits(63) | 1 << 63:016x}",
        "serial_number": serial,
        "vbios_version": model["vbios"],
        "current_compute_partition": "SPX",
        "current_memory_partition": "NPS1",
        "mem_info_vram_total": model["vram_mib"] << 20,
        "mem_info_vram_used": 283 << 20,
        "gpu_busy_percent": 0,
        "mem_busy_percent": 0,
        f"{HWMON}/temp2_crit": HOTSPOT_LIMIT_C * 1000,
        f"{HWMON}/temp3_crit": MEMORY_LIMIT_C * 1000,
        f"{HWMON}/power1_input": model["idle_power_w"] * 10**6,
        f"{HWMON}/freq1_input": IDLE_MHZ * 10**6,
        f"{HWMON}/freq2_input": model["idle_memory_clock_mhz"] * 10**6,
    }
    node.write_all(attributes(node, gpu), files)
    hidden = {
        "generation": generation,
        "oam_id": OAM_IDS[index],
        "kfd_id": 1000 + 8000 * index + numbers.randrange(8000),
        "firmware": FIRMWARE,
        "power_cap_w": model["power_cap_w"],
        "idle_power_w": model["idle_power_w"] + numbers.randint(-5, 5),
        "hotspot_c": numbers.randint(48, 52),
        "memory_c": numbers.randint(41, 45),
        "xgmi": ["X" if port == OAM_IDS[index] else "U" for port in range(8)],
        "xgmi_rate_gbps": model["xgmi_rate_gbps"],
        "xgmi_width": 16,
        "metrics_revision": 8,
        "ras_blocks": RAS_BLOCKS,
        "bad_pages": 0,
        "bad_page_threshold": 128,
        # The first GPU's ticks wrap in its first load.
        "counted": {**dict.fromkeys(ACCUMULATORS, 0), "ticks": 2207431 if index else 2**32 - 1000, "ppt": 5114},
    }
    node.write_json(f"sim/gpus/{gpu}.json", hidden)
    clear_counters(node, gpu)
    return serial


def swap_gpu(node: Node, gpu: str = GPUS[0]) -> str:
    """Replace a GPU with a healthy one, and return the new serial number."""
    serial = fit_gpu(node, gpu, state(node, gpu)["generation"] + 1)
    show_topology(node)
    return serial


def clear_counters(node: Node, gpu: str) -> None:
    for block in RAS_BLOCKS:
        node.write(f"{attributes(node, gpu)}/ras/{block}_err_count", "ue: 0\nce: 0\nde: 0")
    set_state(node, gpu, pcie=dict.fromkeys(PCIE_COUNTERS, 0))


def ecc_counts(node: Node, gpu: str, block: str) -> dict[str, int]:
    lines = node.read(f"{attributes(node, gpu)}/ras/{block}_err_count", "").splitlines()
    return {"ue": 0, "ce": 0, "de": 0, **{line[:2]: int(line[3:]) for line in lines}}


def add_ecc_errors(node: Node, gpu: str, block: str = "umc", **more: int) -> None:
    """Raise the uncorrectable (ue), correctable (ce) or deferred (de) count of a block."""
    lines = (f"{kind}: {count + more.get(kind, 0)}" for kind, count in ecc_counts(node, gpu, block).items())
    node.write(f"{attributes(node, gpu)}/ras/{block}_err_count", "\n".join(lines))


def move_attributes(node: Node, source: str, target: str) -> None:
    import shutil

    os.makedirs(node.path(target), exist_ok=True)
    for name in DRIVER_FILES:
        if node.exists(f"{source}/{name}"):
            shutil.move(node.path(f"{source}/{name}"), node.path(f"{target}/{name}"))


def unbind(node: Node, gpu: str) -> None:
    node.remove(f"{DEVICES}/{gpu}/driver")
    move_attributes(node, f"{DEVICES}/{gpu}", f"sim/unbound/{gpu}")


def unload_driver(node: Node) -> None:
    for gpu in present_gpus(node):
        unbind(node, gpu)
    for path in ("sys/module/amdgpu", "dev/kfd", DRIVER, TOPOLOGY):
        node.remove(path)


def load_driver(node: Node) -> None:
    if driver_loaded(node):
        return
    node.write_all("sys/module/amdgpu", {"version": DRIVER_VERSION, "initstate": "live"})
    node.write(f"{DRIVER}/uevent", b"")
    node.write("dev/kfd", b"")
    lines = [
        "amdkcl: module verification failed: signature and/or required key missing - tainting kernel",
        f"[drm] amdgpu version: {DRIVER_VERSION}",
    ]
    for gpu in present_gpus(node):
        if state(node, gpu).get("probe_fails"):
            lines += [
                f"amdgpu {gpu}: amdgpu: Fatal error during GPU init",
                f"amdgpu: probe of {gpu} failed with error -22",
            ]
            continue
        move_attributes(node, f"sim/unbound/{gpu}", f"{DEVICES}/{gpu}")
        node.remove(f"sim/unbound/{gpu}")
        node.link(f"{folder_of(node, gpu)}/driver", DRIVER)
        lines.append(f"amdgpu {gpu}: amdgpu: SMU is initialized successfully!")
    node.log(*lines)
    show_topology(node)


def build(node: Node) -> None:
    for gpu in GPUS:
        fit_gpu(node, gpu, 0)


def finish(node: Node) -> None:
    show_topology(node)


def on_boot(node: Node) -> None:
    """A new node has had its driver loaded by hand. After a reboot the blacklist keeps it out."""
    first_boot = node.knobs("power")["boots"] == 1
    if not first_boot:
        unload_driver(node)
        for gpu in present_gpus(node):
            clear_counters(node, gpu)
    if first_boot or "amdgpu" not in boot_arguments(node, "modprobe.blacklist"):
        modprobe(node, ["modprobe", "amdgpu"])


def modprobe(node: Node, argv: list[str]) -> int:
    names = [word for word in argv[1:] if not word.startswith("-")]
    if names[:1] != ["amdgpu"] or node.knobs("driver").get("absent"):
        kernel = node.read("proc/sys/kernel/osrelease")
        return complain(f"modprobe: FATAL: Module {' '.join(names[:1])} not found in directory /lib/modules/{kernel}")
    if {"-n", "--dry-run"} & set(argv):
        return 0
    if {"-r", "--remove"} & set(argv):
        unload_driver(node)
    elif "amdgpu" in boot_arguments(node, "module_blacklist"):
        return complain("modprobe: ERROR: could not insert 'amdgpu': Operation not permitted")
    elif "nomodeset" in node.read("proc/cmdline", "").split():
        return complain("modprobe: ERROR: could not insert 'amdgpu': Invalid argument")
    else:
        load_driver(node)
    return 0


PROGRAMS = {"usr/sbin/modprobe": modprobe}


@fault("gpu.driver", "pass")
def driver_unloaded(node: Node) -> None:
    """Freshly booted with amdgpu blacklisted; modprobe loads it."""
    unload_driver(node)


@fault("gpu.driver")
def driver_absent(node: Node) -> None:
    """amdgpu was not built for the running kernel."""
    unload_driver(node)
    node.set_knobs("driver", absent=True)


@fault("gpu.driver")
def nomodeset(node: Node) -> None:
    """Booted with nomodeset, so amdgpu refuses to load."""
    node.write("proc/cmdline", node.read("proc/cmdline") + " nomodeset")
    unload_driver(node)


@fault("gpu.driver", subject=GPUS[6])
def driver_probe_failed(node: Node) -> None:
    """The driver cannot start one GPU, which is still on the bus."""
    set_state(node, GPUS[6], probe_fails=True)
    unload_driver(node)
    load_driver(node)


@fault("node.identity")
def duplicate_gpu_serial(node: Node) -> None:
    """Two GPUs report the same serial number and unique id."""
    for name in ("serial_number", "unique_id"):
        node.write(f"{attributes(node, GPUS[1])}/{name}", node.read(f"{attributes(node, GPUS[0])}/{name}"))


@fault("firmware.consistent")
def gpu_firmware_mixed(node: Node) -> None:
    """One GPU has older power-management firmware than the other seven."""
    set_state(node, GPUS[2], firmware={**FIRMWARE, "PM": "04.85.90.00"})


@fault("firmware.consistent")
def gpu_firmware_behind_fleet(node: Node) -> None:
    """All eight GPUs have an older VBIOS than on the other nodes."""
    for gpu in GPUS:
        node.write(f"{attributes(node, gpu)}/vbios_version", node.model["vbios"][:-1] + "A")


@fault("gpu.vram", subject=GPUS[7])
def vram_short(node: Node) -> None:
    """One GPU lacks one of its eight memory stacks."""
    node.write(f"{attributes(node, GPUS[7])}/mem_info_vram_total", node.model["vram_mib"] * 7 // 8 << 20)


@fault("gpu.partition")
def gpu_partitioned(node: Node) -> None:
    """The GPUs are in CPX mode, so amd-smi lists 64."""
    for gpu in GPUS:
        node.write_all(attributes(node, gpu), {"current_compute_partition": "CPX", "current_memory_partition": "NPS2"})


@fault("gpu.power_cap", "warn", subject=GPUS[1])
def power_cap_low(node: Node) -> None:
    """One GPU's power is capped at 600 W."""
    set_state(node, GPUS[1], power_cap_w=600)


@fault("gpu.idle", subject=GPUS[3])
def gpu_hot(node: Node) -> None:
    """One GPU idles at 91 C."""
    set_state(node, GPUS[3], hotspot_c=91)


@fault("gpu.idle", subject=GPUS[0])
def gpu_busy(node: Node) -> None:
    """Someone else's job is running on one GPU."""
    node.write_all(attributes(node, GPUS[0]), {"gpu_busy_percent": 97, "mem_info_vram_used": 120 << 30})


@fault("gpu.ecc", subject=GPUS[2])
def ecc_uncorrectable(node: Node) -> None:
    """One GPU has counted uncorrectable memory errors."""
    add_ecc_errors(node, GPUS[2], ue=2)


@fault("gpu.ecc", subject=GPUS[5])
def ecc_deferred(node: Node) -> None:
    """One GPU has counted a deferred memory error."""
    add_ecc_errors(node, GPUS[5], de=1)


@fault("gpu.ecc", subject=GPUS[4])
def bad_page_threshold(node: Node) -> None:
    """One GPU has retired more memory pages than its threshold allows."""
    set_state(node, GPUS[4], bad_pages=130)


@fault("gpu.ecc", subject=GPUS[3])
def bad_pages_no_threshold(node: Node) -> None:
    """One GPU has retired 500 memory pages, and amd-smi cannot read its threshold."""
    set_state(node, GPUS[3], bad_pages=500, bad_page_threshold=None)


@fault("gpu.ecc")
def ecc_reporting_off(node: Node) -> None:
    """Error reporting is off on every GPU, so amd-smi's totals are 0."""
    for gpu in GPUS:
        set_state(node, gpu, ras_blocks=[])


@fault("gpu.ecc", "unknown", subject=GPUS[6])
def ecc_counts_unreadable(node: Node) -> None:
    """One GPU gives no counts for its memory and xGMI, so amd-smi's totals are 0."""
    for block in ("umc", "xgmi_wafl"):
        node.remove(f"{attributes(node, GPUS[6])}/ras/{block}_err_count")


@fault("gpu.xgmi", subject=GPUS[5])
def xgmi_rate_low(node: Node) -> None:
    """One GPU's xGMI links are up, but at 25 Gb/s."""
    set_state(node, GPUS[5], xgmi_rate_gbps=25)


@fault("gpu.xgmi", subject=GPUS[7])
def xgmi_narrow(node: Node) -> None:
    """One GPU's xGMI links are up, but at x8."""
    set_state(node, GPUS[7], xgmi_width=8)


@fault("gpu.pcie_errors", subject=GPUS[0])
def pcie_replay_storm(node: Node) -> None:
    """One GPU has replayed millions of PCIe packets."""
    replays = {"replay_count": 5_000_000, "replay_roll_over_count": 90_000}
    set_state(node, GPUS[0], pcie={**state(node, GPUS[0])["pcie"], **replays})


@fault("gpu.xgmi", subject=GPUS[1])
def xgmi_link_down(node: Node) -> None:
    """The xGMI link between two GPUs is down."""
    for gpu, peer in ((1, 4), (4, 1)):
        ports = state(node, GPUS[gpu])["xgmi"]
        ports[OAM_IDS[peer]] = "D"
        set_state(node, GPUS[gpu], xgmi=ports)


@fault("gpu.pcie_errors", subject=GPUS[6])
def pcie_nak_storm(node: Node) -> None:
    """One GPU has sent thousands of NAKs."""
    set_state(node, GPUS[6], pcie={**state(node, GPUS[6])["pcie"], "nak_sent_count": 4211})
