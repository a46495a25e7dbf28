"""amd-smi as ROCm 7.2 prints it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from ..catalogue import fault
from ..node import Node
from ..standin import break_program, complain, under_load
from .gpu import RAS_BLOCKS, bound_gpus, driver_loaded, ecc_counts, hip_order, partitions, state
from .host import ROCM_VERSION
from .kfd import CPU_NODES
from .pci import DEVICES

Section = dict[str, Any]
ECC_NAMES = {"ce": "correctable_count", "ue": "uncorrectable_count", "de": "deferred_count"}
THROTTLES = ("prochot", "ppt", "socket_thermal", "vr_thermal", "hbm_thermal")


def measured(value: object, unit: str) -> Section:
    return {"value": value, "unit": unit}


class Device:
    """One entry of amd-smi's lists: a GPU, or one partition of it."""

    def __init__(self, node: Node, address: str, index: int, partition: int, loaded: bool) -> None:
        self.node, self.address, self.index, self.partition, self.loaded = node, address, index, partition, loaded
        self.state = state(node, address)
        self.bdf = f"{address[:-1]}{partition}"

    def sysfs(self, name: str, default: str = "N/A") -> str:
        return self.node.read(f"{DEVICES}/{self.address}/{name}", default)

    def number(self, name: str) -> int:
        first_word = (self.sysfs(name).split() or [""])[0].partition(".")[0]
        return int(first_word) if first_word.isdecimal() else 0

    def listing(self) -> Section:
        unique = self.sysfs("unique_id", "0" * 16)
        devices_before = hip_order(self.node).index(self.address) * partitions(self.node, self.address)
        return {
            "bdf": self.bdf,
            "uuid": f"{unique[:2]}ff{self.sysfs('device')[2:]}-0000-1000-80{unique[2:4]}-{unique[4:]}",
            "kfd_id": self.state["kfd_id"] + self.partition,
            "node_id": CPU_NODES + devices_before + self.partition,
            "partition_id": self.partition,
        }

    def static(self) -> Section:
        model, device_id, unique = self.node.model, self.sysfs("device"), self.sysfs("unique_id", "")
        return {
            "asic": {
                "market_name": f"AMD Instinct {model['name']}" if device_id == model["device_id"] else device_id,
                "vendor_id": "0x1002",
                "vendor_name": "Advanced Micro Devices Inc. [AMD/ATI]",
                "device_id": device_id,
                "rev_id": "0x00",
                "asic_serial": f"0x{unique.upper()}" if unique else "N/A",
                "oam_id": "N/A" if self.partition else self.state["oam_id"],
                "num_compute_units": model["compute_units"],
                "target_graphics_version": model["target"],
            },
            "bus": {
                "bdf": self.bdf,
                "max_pcie_width": self.number("max_link_width"),
                "max_pcie_speed": measured(self.number("max_link_speed"), "GT/s"),
                "pcie_levels": "N/A",
                "pcie_interface_version": "Gen 5",
                "slot_type": "OAM",
            },
            "ifwi": {
                "name": f"AMD {model['name']}",
                "build_date": "2026/02/11 09:30",
                "part_number": self.sysfs("vbios_version"),
                "version": "00175784",
            },
            "limit": {
                "ppt0": {
                    "max_power_limit": measured(model["power_cap_w"], "W"),
                    "min_power_limit": measured(0, "W"),
                    "socket_power_limit": measured(self.state["power_cap_w"], "W"),
                },
                "ppt1": dict.fromkeys(("max_power_limit", "min_power_limit", "socket_power_limit"), "N/A"),
                "slowdown_edge_temperature": "N/A",
                "slowdown_hotspot_temperature": measured(100, "C"),
            },
            "driver": {"name": "amdgpu", "version": self.node.read("sys/module/amdgpu/version", "N/A")},
            "board": {
                "product_serial": self.sysfs("serial_number"),
                "product_name": f"AMD Instinct {model['name']} OAM",
                "manufacturer_name": "AMD",
            },
            "ras": {
                "bad_page_threshold": self.state["bad_page_threshold"],
                "bad_page_threshold_exceeded": str(self.state["bad_pages"] >= self.state["bad_page_threshold"]),
                "poison_schema": "ENABLED",
                "ecc_block_state": {block.upper(): "ENABLED" for block in RAS_BLOCKS},
            },
            "numa": {"node": self.number("numa_node"), "affinity": self.number("numa_node")},
            "vram": {
                "type": "HBM",
                "size": measured(self.number("mem_info_vram_total") >> 20, "MB"),
                "bit_width": 8192,
            },
        }

    def monitor(self) -> Section:
        busy = 100 if self.loaded else self.number("gpu_busy_percent")
        idle_w, cap_w = self.state["idle_power_w"], self.state["power_cap_w"]
        return {
            "xcp": self.partition,
            "power_usage": measured(idle_w + (cap_w - idle_w) * busy // 105, "W"),
            "max_power": measured(cap_w, "W"),
            "hotspot_temperature": measured(self.state["hotspot_c"] + busy // 5, "C"),
            "memory_temperature": measured(self.state["memory_c"] + busy // 5, "C"),
            "gfx_clk": measured(2100 if busy else 144, "MHz"),
            "gfx": measured(busy, "%"),
            "mem": measured(busy // 2, "%"),
            "mem_clock": measured(self.node.model["idle_memory_clock_mhz"], "MHz"),
        }

    def metric(self) -> Section:
        now = self.monitor()
        blocks = {
            block.upper(): {
                ECC_NAMES[kind]: count for kind, count in ecc_counts(self.node, self.address, block).items()
            }
            for block in RAS_BLOCKS
        }
        total = self.number("mem_info_vram_total") >> 20
        used = total * 9 // 10 if self.loaded else self.number("mem_info_vram_used") >> 20
        vram = {"total_vram": total, "used_vram": used, "free_vram": total - used}
        throttled = {"ppt": 5114, **self.state.get("throttle", {})}
        return {
            "usage": {"gfx_activity": now["gfx"], "umc_activity": now["mem"], "mm_activity": "N/A"},
            "power": {"socket_power": now["power_usage"], "throttle_status": "N/A"},
            "temperature": {"edge": "N/A", "hotspot": now["hotspot_temperature"], "mem": now["memory_temperature"]},
            "pcie": {
                "width": self.number("current_link_width"),
                "speed": measured(self.number("current_link_speed"), "GT/s"),
                **self.state["pcie"],
                "max_packet_size": "N/A",
                "lc_perf_other_end_recovery": 0,
            },
            "ecc": {f"total_{name}": sum(block[name] for block in blocks.values()) for name in ECC_NAMES.values()},
            "ecc_blocks": blocks,
            "xgmi_err": "N/A",
            "mem_usage": {name: measured(size, "MB") for name, size in vram.items()},
            "throttle": {
                "accumulation_counter": 2207431,
                **{f"{cause}_accumulated": throttled.get(cause, 0) for cause in THROTTLES},
                **{f"{cause}_violation_status": "NOT ACTIVE" for cause in THROTTLES},
            },
        }

    def firmware(self) -> Section:
        return {"fw_list": [{"fw_id": name, "fw_version": version} for name, version in self.state["firmware"].items()]}

    def bad_pages(self) -> Section:
        count, none = self.state["bad_pages"], "No bad pages found."
        pages = [{"page_address": 0x1F400 + 16 * n, "page_size": 4096, "status": "RESERVED"} for n in range(count)]
        return {"retired": pages[0] if count == 1 else pages or none, "pending": none, "un_res": none}

    def xgmi(self) -> Section:
        return {"bdf": self.bdf, "link_status": "N/A" if self.partition else self.state["xgmi"]}

    def process(self) -> Section:
        return {"process_list": [{"process_info": "No running processes detected"}]}


# Each subcommand's section, and the key of the object that its list is wrapped in.
COMMANDS: dict[str, tuple[Callable[[Device], Section], str]] = {
    "list": (Device.listing, ""),
    "static": (Device.static, "gpu_data"),
    "metric": (Device.metric, "gpu_data"),
    "monitor": (Device.monitor, ""),
    "firmware": (Device.firmware, ""),
    "bad-pages": (Device.bad_pages, ""),
    "process": (Device.process, ""),
    "xgmi": (Device.xgmi, "link_status"),
}


def devices(node: Node) -> list[Device]:
    found: list[Device] = []
    loaded = under_load(node)
    for gpu in bound_gpus(node):
        for partition in range(partitions(node, gpu)):
            found.append(Device(node, gpu, len(found), partition, loaded))
    return found


def version(node: Node) -> Section:
    rocm = node.read(ROCM_VERSION, "") or node.read("opt/rocm/core/.info/version", "N/A")
    return {
        "tool": "AMDSMI Tool",
        "version": "26.2.2+simulated",
        "amdsmi_library_version": "26.2.2",
        "rocm_version": rocm.partition("-")[0],
        "amdgpu_version": node.read("sys/module/amdgpu/version", "N/A"),
        "amd_hsmp_driver_version": "N/A",
    }


def text_lines(section: Section, indent: str = "") -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, dict) and "unit" not in value:
            yield f"{indent}{key.upper()}:"
            yield from text_lines(value, indent + "    ")
        else:
            yield f"{indent}{key.upper()}: {'{value} {unit}'.format(**value) if isinstance(value, dict) else value}"
        indent = "    " if key == "gpu" else indent


def amd_smi(node: Node, argv: list[str]) -> int:
    command = (argv[1:] or ["list"])[0]
    if not driver_loaded(node):
        return complain("ERROR:root:Drivers not loaded (amdgpu, amd_hsmp drivers not found in modules)", 255)
    if command != "version" and (command not in COMMANDS or command in node.knobs("amd-smi").get("refuses", ())):
        print(json.dumps({"error": f"Command '{command}' is not supported on the system.", "code": -7}))
        return 0  # As some real releases do.
    if command == "version":
        entries, wrapper = [version(node)], ""
    else:
        section, wrapper = COMMANDS[command]
        entries = [{"gpu": device.index, **section(device)} for device in devices(node)]
    if "--json" in argv:
        print(json.dumps({wrapper: entries} if wrapper else entries, indent=4))
    else:
        print("\n\n".join("\n".join(text_lines(entry)) for entry in entries))
    return 0


PROGRAMS = {"opt/rocm/bin/amd-smi": amd_smi}


@fault("gpu.ecc", "unknown")
def amd_smi_crashes(node: Node) -> None:
    """amd-smi dies of a segmentation fault."""
    break_program(node, "amd-smi", "crash")


@fault("gpu.idle", "unknown", variables={"acceptance_tool_timeout_seconds": 2})
def amd_smi_hangs(node: Node) -> None:
    """amd-smi never answers."""
    break_program(node, "amd-smi", "hang")


@fault("gpu.xgmi", "unknown")
def amd_smi_error_exit_0(node: Node) -> None:
    """`amd-smi xgmi` prints an error and exits 0."""
    node.set_knobs("amd-smi", refuses=["xgmi"])
