"""amd-smi, in the forms of the node's ROCm release. Those of 7.1 and later are compared with AMD's own CLI."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..catalogue import fault
from ..node import Node
from ..standin import break_program, complain, under_load
from .cper import list_records
from .gpu import (
    OAM_IDS,
    RAS_BLOCKS,
    THROTTLES,
    bound_gpus,
    driver_loaded,
    ecc_counts,
    hip_order,
    partitions,
    set_state,
    state,
)
from .host import ROCM_VERSION, boot_arguments
from .kfd import CPU_NODES
from .pci import DEVICES, GPUS
from .thermal import cool_down

Section = dict[str, Any]
ECC_NAMES = {"ce": "correctable_count", "ue": "uncorrectable_count", "de": "deferred_count"}
PAGE_LISTS = {"retired": "RESERVED", "pending": "PENDING", "un_res": "UNRESERVABLE"}


def measured(value: object, unit: str) -> Section | str:
    return "N/A" if value is None else {"value": value, "unit": unit}


def rocm_release(node: Node) -> tuple[int, ...]:
    text = node.read(ROCM_VERSION, "") or node.read("opt/rocm/core/.info/version", "")
    return tuple(map(int, re.findall("[0-9]+", text)[:3]))


class Device:
    """One entry of amd-smi's lists: a GPU, or one partition of it."""

    def __init__(self, node: Node, gpus: list[str], address: str, index: int, partition: int, loaded: bool) -> None:
        self.gpus = gpus
        self.node, self.address, self.index, self.partition, self.loaded = node, address, index, partition, loaded
        self.state = state(node, address)
        self.bdf = f"{address[:-1]}{partition}"
        self.ras_blocks = [] if "0" in boot_arguments(node, "amdgpu.ras_enable") else self.state["ras_blocks"]
        self.decodes_metrics = self.state["metrics_revision"] <= node.knobs("amd-smi").get("metrics_revision", 9)
        self.vram_mib = self.number("mem_info_vram_total") >> 20
        self.vram_used_mib = self.vram_mib * 9 // 10 if loaded else self.number("mem_info_vram_used") >> 20

    @property
    def market_name(self) -> str:
        model, device_id = self.node.model, self.sysfs("device")
        return f"AMD Instinct {model['name']}" if device_id == model["device_id"] else device_id

    @property
    def pages(self) -> list[Section] | None:
        if self.state["bad_pages"] is None or "umc" not in self.ras_blocks:
            return None
        statuses = ["RESERVED"] * self.state["bad_pages"] + self.state.get("other_pages", [])
        return [{"page_address": 0x1F400 + 16 * n, "page_size": 4096, "status": s} for n, s in enumerate(statuses)]

    @property
    def mapped_peers(self) -> list[str]:
        """The GPUs that the driver's port map leads to. Older drivers have no such map."""
        return [gpu for gpu in self.gpus if gpu != self.address and self.state.get("port_map", True)]

    def ecc_counts(self, block: str) -> dict[str, int] | None:
        if block not in self.ras_blocks or not self.sysfs(f"ras/{block}_err_count", ""):
            return None
        return {ECC_NAMES[kind]: count for kind, count in ecc_counts(self.node, self.address, block).items()}

    def sensors(self) -> dict[str, int]:
        """What comes from gpu_metrics."""
        if not self.decodes_metrics:
            return {}
        busy = 100 if self.loaded else self.number("gpu_busy_percent")
        idle_w, cap_w = self.state["idle_power_w"], self.state["power_cap_w"]
        return {
            "power_w": idle_w + (cap_w - idle_w) * busy // 105,
            "hotspot_c": self.state["hotspot_c"] + busy // 5,
            "memory_c": self.state["memory_c"] + busy // 5,
            "gfx_percent": busy,
            "memory_percent": busy // 2,
            "gfx_mhz": 2100 if busy else 144,
            "memory_mhz": self.node.model["idle_memory_clock_mhz"],
        }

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
        threshold, pages = self.state["bad_page_threshold"], self.pages
        exceeded = "N/A" if threshold is None or pages is None else str(self.state["bad_pages"] > threshold)
        link = {
            "max_pcie_width": self.number("max_link_width"),
            "max_pcie_speed": measured(self.number("max_link_speed"), "GT/s"),
            "pcie_levels": "N/A",
            "pcie_interface_version": "Gen 5",
            "slot_type": "OAM",
        }
        return {
            "asic": {
                "market_name": self.market_name,
                "vendor_id": "0x1002",
                "vendor_name": "Advanced Micro Devices Inc. [AMD/ATI]",
                "device_id": device_id,
                "rev_id": "0x00",
                "asic_serial": f"0x{unique.upper()}" if unique else "N/A",
                "oam_id": "N/A" if self.partition else self.state["oam_id"],
                "num_compute_units": model["compute_units"],
                "target_graphics_version": model["target"],
            },
            "bus": {"bdf": self.bdf, **(link if self.decodes_metrics else dict.fromkeys(link, "N/A"))},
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
                "bad_page_threshold": "N/A" if threshold is None else threshold,
                "bad_page_threshold_exceeded": exceeded,
                "poison_schema": "ENABLED",
                "ecc_block_state": {
                    block.upper(): "ENABLED" if block in self.ras_blocks else "DISABLED" for block in RAS_BLOCKS
                },
            },
            "numa": {"node": self.number("numa_node"), "affinity": self.number("numa_node")},
            "vram": {
                "type": "HBM",
                "size": measured(self.vram_mib, "MB"),
                "bit_width": 8192,
            },
        }

    def monitor(self) -> Section:
        now = self.sensors()
        return {
            "xcp": self.partition,
            "power_usage": measured(now.get("power_w"), "W"),
            "max_power": measured(self.state["power_cap_w"], "W"),
            "hotspot_temperature": measured(now.get("hotspot_c"), "C"),
            "memory_temperature": measured(now.get("memory_c"), "C"),
            "gfx_clk": measured(now.get("gfx_mhz"), "MHz"),
            "gfx": measured(now.get("gfx_percent"), "%"),
            "mem": measured(now.get("memory_percent"), "%"),
            "mem_clock": measured(now.get("memory_mhz"), "MHz"),
        }

    def metric(self) -> Section:
        now = self.monitor()
        counted = {block.upper(): self.ecc_counts(block) for block in self.ras_blocks}
        # The totals pass over every block that is off or unreadable.
        totals = {f"total_{name}": sum(n[name] for n in counted.values() if n) for name in ECC_NAMES.values()}
        vram = {"total": self.vram_mib, "used": self.vram_used_mib, "free": self.vram_mib - self.vram_used_mib}
        pcie = {
            "width": self.number("current_link_width"),
            "speed": measured(self.number("current_link_speed"), "GT/s"),
            **self.state["pcie"],
            "max_packet_size": "N/A",
        }
        counted_now = {name: n % 2**32 if self.decodes_metrics else "N/A" for name, n in self.state["counted"].items()}
        return {
            "usage": {"gfx_activity": now["gfx"], "umc_activity": now["mem"], "mm_activity": "N/A"},
            "power": {"socket_power": now["power_usage"], "throttle_status": "N/A"},
            "temperature": {"edge": "N/A", "hotspot": now["hotspot_temperature"], "mem": now["memory_temperature"]},
            "pcie": pcie if self.decodes_metrics else dict.fromkeys(pcie, "N/A"),
            "ecc": totals,
            "ecc_blocks": {block: n or dict.fromkeys(ECC_NAMES.values(), "N/A") for block, n in counted.items()},
            "xgmi_err": "N/A",
            "mem_usage": {f"{name}_vram": measured(size, "MB") for name, size in vram.items()},
            "throttle": {
                "accumulation_counter": counted_now["ticks"],
                **{f"{cause}_accumulated": counted_now[cause] for cause in THROTTLES},
                **{f"{cause}_violation_status": "NOT ACTIVE" for cause in THROTTLES},
            },
        }

    def firmware(self) -> Section:
        return {"fw_list": [{"fw_id": name, "fw_version": version} for name, version in self.state["firmware"].items()]}

    def bad_pages(self) -> Section:
        def shown(status: str) -> object:
            if self.pages is None:
                return "N/A"
            pages = [page for page in self.pages if page["status"] == status]
            return pages[0] if len(pages) == 1 else pages or "No bad pages found."

        return {name: shown(status) for name, status in PAGE_LISTS.items()}

    def xgmi_metric(self) -> Section:
        rate, width = self.state["xgmi_rate_gbps"], self.state["xgmi_width"]
        if rocm_release(self.node) < (7,):  # These releases print the figures of the PCIe link here.
            rate, width = self.number("max_link_speed"), self.number("max_link_width")
        figures = {"bit_rate": rate, "max_bandwidth": rate * width}
        shown = {name: measured(value if self.decodes_metrics else None, "Gb/s") for name, value in figures.items()}
        link_type = "XGMI" if self.decodes_metrics and self.mapped_peers else "N/A"
        return {"bdf": self.bdf, "link_metrics": {**shown, "link_type": link_type}}

    def xgmi_ports(self) -> Section:
        unread = ["N/A"] * len(self.gpus)
        return {"bdf": self.bdf, "link_status": self.state["xgmi"] if self.decodes_metrics else unread}

    def xgmi_peers(self) -> Section:
        def status(peer: str) -> str:
            if self.decodes_metrics and peer in self.mapped_peers:
                return str(self.state["xgmi"][OAM_IDS[GPUS.index(peer)]])
            return "SELF" if peer == self.address else "N/A"

        return {"bdf": self.bdf, "link_status": [status(peer) for peer in self.gpus]}

    def process(self) -> Section:
        return {"process_list": [{"process_info": "No running processes detected"}]}


COMMANDS: dict[str, Callable[[Device], Section]] = {
    "list": Device.listing,
    "static": Device.static,
    "metric": Device.metric,
    "monitor": Device.monitor,
    "firmware": Device.firmware,
    "bad-pages": Device.bad_pages,
    "process": Device.process,
}
# The section that each option selects. A long option may also be a section's own name.
SELECTORS = {
    "static": {"--vbios": "ifwi"},
    "metric": {"-e": "ecc", "-k": "ecc_blocks", "-P": "pcie", "-m": "mem_usage"},
}


class Refused(Exception):
    pass


def devices(node: Node) -> list[Device]:
    found: list[Device] = []
    gpus, loaded = bound_gpus(node), under_load(node)
    if not loaded:
        cool_down(node)
    for gpu in gpus:
        for partition in range(partitions(node, gpu)):
            found.append(Device(node, gpus, gpu, len(found), partition, loaded))
    return found


def version(node: Node) -> Section:
    release = rocm_release(node)
    library = "24.7.1" if (6,) <= release < (6, 4) else "25.3.0" if release[:1] == (6,) else "26.2.2"
    return {
        "tool": "AMDSMI Tool",
        "version": f"{library}+simulated",
        "amdsmi_library_version": library,
        "rocm_version": ".".join(map(str, release)) or "N/A",
        "amdgpu_version": node.read("sys/module/amdgpu/version", "N/A"),
        "amd_hsmp_driver_version": "N/A",
    }


def selected(command: str, section: Section, options: list[str]) -> Section:
    if command not in SELECTORS or not options:
        return section
    names = {option: SELECTORS[command].get(option, option[2:].replace("-", "_")) for option in options}
    if strange := [option for option, name in names.items() if name not in section]:
        raise Refused(f"Parameter '{strange[0]}' is invalid.")
    return {name: value for name, value in section.items() if name in names.values()}


def xgmi_documents(node: Node, options: list[str]) -> list[Any]:
    """Link status came with ROCm 6.4, as a document of its own. In 7.1 it became -s, and -l a table of peers."""
    release = rocm_release(node) or (7, 2)
    views = {"-m": ("xgmi_metric", Device.xgmi_metric)}
    if release >= (7, 1):
        views.update({"-s": ("link_port_status", Device.xgmi_ports), "-l": ("link_status", Device.xgmi_peers)})
    elif release >= (6, 4):
        views["-l"] = ("link_status", Device.xgmi_ports)
    if strange := [option for option in options if option not in views]:
        raise Refused(f"Parameter '{strange[0]}' is invalid.")
    whole = [device for device in devices(node) if not device.partition]
    tables = {
        key: [{"gpu": device.index, **view(device)} for device in whole]
        for option, (key, view) in views.items()
        if option in (options or views)
    }
    if release < (7,):
        bare = [{"gpu": device.index, "bdf": device.bdf} for device in whole]
        return list({"xgmi_metric": bare, **tables}.values())
    return [{key: [table] if key == "xgmi_metric" else table for key, table in tables.items()}]


def documents(node: Node, command: str, options: list[str]) -> list[Any]:
    if command not in (*COMMANDS, "version", "xgmi") or command in node.knobs("amd-smi").get("refuses", ()):
        raise Refused(f"Command '{command}' is not supported on the system.")
    if command == "version":
        return [[version(node)]]
    if command == "xgmi":
        return xgmi_documents(node, options)
    entries = [{"gpu": each.index, **selected(command, COMMANDS[command](each), options)} for each in devices(node)]
    return [{"gpu_data": entries} if command in SELECTORS and rocm_release(node)[:1] != (6,) else entries]


def entries_of(document: Any) -> Iterator[Section]:
    if isinstance(document, dict) and document.keys() & {"gpu", "tool"}:
        yield document
    else:
        for part in document.values() if isinstance(document, dict) else document:
            yield from entries_of(part)


def text_lines(section: Section, indent: str = "") -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, dict) and "unit" not in value:
            yield f"{indent}{key.upper()}:"
            yield from text_lines(value, indent + "    ")
        else:
            yield f"{indent}{key.upper()}: {'{value} {unit}'.format(**value) if isinstance(value, dict) else value}"
        indent = "    " if key == "gpu" else indent


def amd_smi(node: Node, argv: list[str]) -> int:
    command, *options = [word for word in argv[1:] if word != "--json"] or ["list"]
    if not driver_loaded(node):
        return complain("ERROR:root:Drivers not loaded (amdgpu, amd_hsmp drivers not found in modules)", 255)
    if command == "ras":
        return list_records(node, {it.index: it.address for it in devices(node) if not it.partition}, options)
    try:
        printed = documents(node, command, options)
    except Refused as refusal:
        print(json.dumps({"error": str(refusal), "code": -7}))
        return 0  # As some real releases do.
    if "--json" in argv:
        print("\n".join(json.dumps(document, indent=4) for document in printed))
    else:
        print("\n\n".join("\n".join(text_lines(entry)) for entry in entries_of(printed)))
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


@fault("gpu.pcie_errors", "unknown")
def gpu_metrics_too_new(node: Node) -> None:
    """The driver writes gpu_metrics 1.9, which this amd-smi cannot decode."""
    node.set_knobs("amd-smi", metrics_revision=8)
    for gpu in GPUS:
        set_state(node, gpu, metrics_revision=9)


@fault("gpu.xgmi", "warn", model="mi300x")
def rocm_6_3(node: Node) -> None:
    """ROCm 6.3.3, whose amd-smi has no xGMI link status."""
    node.write(ROCM_VERSION, "6.3.3-74")


@fault("gpu.xgmi", "pass", model="mi300x")
def rocm_6_4(node: Node) -> None:
    """ROCm 6.4.1, whose amd-smi prints several JSON documents in a row."""
    node.write(ROCM_VERSION, "6.4.1-83")


@fault("gpu.xgmi", "unknown")
def amd_smi_error_exit_0(node: Node) -> None:
    """`amd-smi xgmi` prints an error and exits 0."""
    node.set_knobs("amd-smi", refuses=["xgmi"])
