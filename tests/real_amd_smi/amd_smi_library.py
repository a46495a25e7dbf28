"""Runs inside a node: libamd_smi as AMD's ctypes binding calls it, answered from the simulated node's files.

A method of Library has the name and arguments of a C function, less `amdsmi_`. A processor handle arrives as the
simulator's Device, and a pointer as what it points to. A function that is not here is not supported.
"""

import ctypes
import re
import struct
import sys

from simulator.subjects.amd_smi import devices, rocm_release
from simulator.subjects.cper import HEADER_BYTES, records_of
from simulator.subjects.gpu import OAM_IDS, RAS_BLOCKS
from simulator.subjects.pci import GPUS

NOT_SUPPORTED, NOT_FOUND, DRIVER_NOT_LOADED, UNEXPECTED_DATA = 2, 31, 34, 43
LIBRARY_VERSION = (27, 1, 0)


def binding():
    return sys.modules["amdsmi.amdsmi_wrapper"]


def constant(name):
    return getattr(binding(), f"AMDSMI_{name}")


def fill(structure, **fields):
    known = {field[0] for field in structure._fields_}
    for name, value in fields.items():
        if name not in known:
            raise AttributeError(f"{type(structure).__name__} has no {name} in this release of amd-smi")
        setattr(structure, name, value.encode() if isinstance(value, str) else value)


def mark_unsupported(structure):
    """All ones in every number, as the C library leaves what it does not know."""
    ctypes.memset(ctypes.addressof(structure), 0xFF, ctypes.sizeof(structure))
    for name, kind, *_bits in structure._fields_:
        if issubclass(kind, (ctypes._Pointer, ctypes.c_void_p)):
            setattr(structure, name, None)


def packed_bdf(text):
    domain, bus, device, function = (int(part, 16) for part in re.split("[:.]", text))
    return domain << 16 | bus << 8 | device << 3 | function


def packed_firmware(name, version):
    """The binding prints a dotted version byte by byte: in decimal for PM, and otherwise in hexadecimal."""
    if "." not in version:
        return int(version)
    return int.from_bytes(bytes(int(part, 10 if name == "PM" else 16) for part in version.split(".")), "big")


def block_name(block):
    return next((name for name in RAS_BLOCKS if constant(f"GPU_BLOCK_{name.upper()}") == block.value), None)


def hand_out(handles, count, array):
    """Callers ask twice: for the number, then with room for that many."""
    count.value = len(handles)
    for place, handle in enumerate(handles if array else ()):
        array[place] = handle


class Library:
    def __init__(self, node):
        self.node, self.devices = node, devices(node)
        self.build = ctypes.create_string_buffer(".".join(map(str, LIBRARY_VERSION)).encode())

    def getROCmVersion(self, *numbers):  # Of librocm-core.
        for number, value in zip(numbers, rocm_release(self.node)):
            number.value = value

    def init(self, flags):
        return None if getattr(flags, "value", flags) else DRIVER_NOT_LOADED

    def shut_down(self):
        return None

    def get_lib_version(self, version):
        fill(version, **dict(zip(("major", "minor", "release"), LIBRARY_VERSION)))
        version.build = ctypes.cast(self.build, type(version.build))

    def get_socket_handles(self, count, array):
        hand_out([device.index + 1 for device in self.devices if not device.partition], count, array)

    def get_processor_handles(self, socket, count, array):
        hand_out([device.index + 1 for device in self.devices if device.address == socket.address], count, array)

    def get_processor_handles_by_type(self, socket, kind, array, count):
        if getattr(kind, "value", kind) == constant("PROCESSOR_TYPE_AMD_GPU"):
            self.get_processor_handles(socket, count, array)
        else:
            count.value = 0

    def get_processor_type(self, _device, kind):
        kind.value = constant("PROCESSOR_TYPE_AMD_GPU")

    def get_processor_handle_from_bdf(self, bdf, handle):
        handle.value = next((each.index + 1 for each in self.devices if packed_bdf(each.bdf) == bdf.as_uint), None)
        return None if handle.value else NOT_FOUND

    def get_gpu_device_bdf(self, device, bdf):
        bdf.as_uint = packed_bdf(device.bdf)

    def get_gpu_device_uuid(self, device, _length, text):
        text.value = device.listing()["uuid"].encode()

    def get_gpu_virtualization_mode(self, _device, mode):
        mode.value = constant("VIRTUALIZATION_MODE_BAREMETAL")

    def get_gpu_kfd_info(self, device, info):
        listed = device.listing()
        fill(info, kfd_id=listed["kfd_id"], node_id=listed["node_id"], current_partition_id=device.partition)

    def get_gpu_asic_info(self, device, info):
        model = self.node.model
        fill(info, market_name=device.market_name, vendor_id=0x1002, device_id=int(device.sysfs("device"), 16))
        fill(info, vendor_name="Advanced Micro Devices, Inc. [AMD/ATI]", asic_serial=device.sysfs("unique_id", ""))
        fill(info, oam_id=2**32 - 1 if device.partition else device.state["oam_id"])
        fill(info, num_of_compute_units=model["compute_units"], target_graphics_version=int(model["target"][3:], 16))

    def get_gpu_vbios_info(self, device, info):
        image = device.static()["ifwi"]
        fill(info, **{name: image[name] for name in ("name", "build_date", "part_number", "version")})

    def get_gpu_board_info(self, device, info):
        fill(info, **device.static()["board"])

    def get_gpu_driver_info(self, _device, info):
        fill(info, driver_name="amdgpu", driver_version=self.node.read("sys/module/amdgpu/version", ""))

    def get_gpu_vram_info(self, device, info):
        fill(info, vram_type=constant("VRAM_TYPE_HBM"), vram_size=device.vram_mib, vram_bit_width=8192)

    def get_gpu_memory_total(self, device, _kind, size):
        size.value = device.vram_mib << 20

    def get_gpu_memory_usage(self, device, _kind, size):
        size.value = device.vram_used_mib << 20

    def get_supported_power_cap(self, _device, count, _indexes, _kinds):
        count.value = 1

    def get_power_cap_info(self, device, _sensor, info):
        fill(info, power_cap=device.state["power_cap_w"] * 10**6, max_power_cap=self.node.model["power_cap_w"] * 10**6)

    def get_temp_metric(self, _device, sensor, metric, degrees):
        if (sensor, metric) != (constant("TEMPERATURE_TYPE_HOTSPOT"), constant("TEMP_CRITICAL")):
            return NOT_SUPPORTED
        degrees.value = 100
        return None

    def get_fw_info(self, device, info):
        info.num_fw_info = len(device.state["firmware"])
        for entry, (name, version) in zip(info.fw_info_list, device.state["firmware"].items()):
            fill(entry, fw_id=constant(f"FW_ID_{name}"), fw_version=packed_firmware(name, version))

    def get_gpu_metrics_info(self, device, table):
        if not device.decodes_metrics:
            return UNEXPECTED_DATA
        now = device.sensors()
        mark_unsupported(table)
        fill(table.common_header, format_revision=1, content_revision=8, structure_size=ctypes.sizeof(table))
        fill(table, temperature_hotspot=now["hotspot_c"], temperature_mem=now["memory_c"], num_partition=1)
        fill(table, average_gfx_activity=now["gfx_percent"], average_umc_activity=now["memory_percent"])
        fill(table, current_socket_power=now["power_w"], current_gfxclk=now["gfx_mhz"], current_uclk=now["memory_mhz"])
        return None

    def get_violation_status(self, device, status):
        if not device.decodes_metrics:
            return UNEXPECTED_DATA
        counted = {name: count % 2**32 for name, count in device.state["counted"].items()}
        mark_unsupported(status)
        fill(status, acc_counter=counted["ticks"], acc_prochot_thrm=counted["prochot"], acc_ppt_pwr=counted["ppt"])
        return fill(status, **{f"acc_{it}_thrm": counted[f"{it}_thermal"] for it in ("socket", "vr", "hbm")})

    def get_gpu_cper_entries(self, device, _severities, buffer, _size, _headers, count, cursor):
        if self.node.knobs("cper").get("off"):
            return NOT_SUPPORTED
        records = [content for _severity, _afids, content in records_of(self.node, device.address)][cursor.value :]
        ctypes.memmove(buffer, b"".join(records), sum(map(len, records)))
        count.value, cursor.value = len(records), cursor.value + len(records)
        return None

    def get_afids_from_cper(self, first_byte, size, afids, count):
        body = ctypes.string_at(ctypes.addressof(first_byte), size.value)[HEADER_BYTES:]
        hand_out([afid for (afid,) in struct.iter_unpack("<Q", body)], count, afids)

    def get_pcie_info(self, device, info):
        if not device.decodes_metrics:
            return UNEXPECTED_DATA
        fill(info.pcie_static, max_pcie_width=device.number("max_link_width"), pcie_interface_version=5)
        fill(info.pcie_static, max_pcie_speed=device.number("max_link_speed") * 1000)
        fill(info.pcie_static, slot_type=constant("CARD_FORM_FACTOR_OAM"))
        fill(info.pcie_metric, pcie_width=device.number("current_link_width"))
        fill(info.pcie_metric, pcie_speed=device.number("current_link_speed") * 1000)
        for name, count in device.state["pcie"].items():
            fill(info.pcie_metric, **{f"pcie_{name}": 2**64 - 1 if count == "N/A" else count})
        return None

    def get_gpu_ras_feature_info(self, _device, info):
        fill(info, ras_eeprom_version=0x10000, ecc_correction_schema_flag=0b1000)

    def get_gpu_ras_block_features_enabled(self, device, block, state):
        enabled = block_name(block) in device.ras_blocks
        state.value = constant("RAS_ERR_STATE_ENABLED" if enabled else "RAS_ERR_STATE_DISABLED")

    def get_gpu_ecc_count(self, device, block, counts):
        found = device.ecc_counts(block_name(block))
        if found is None:
            return NOT_SUPPORTED
        return fill(counts, **found)

    def get_gpu_total_ecc_count(self, device, counts):
        """Like AMD's, it passes over every block that is off or unreadable, and still succeeds."""
        for found in filter(None, map(device.ecc_counts, device.ras_blocks)):
            fill(counts, **{name: getattr(counts, name) + count for name, count in found.items()})

    def get_gpu_bad_page_threshold(self, device, threshold):
        if device.state["bad_page_threshold"] is None:
            return NOT_SUPPORTED
        threshold.value = device.state["bad_page_threshold"]
        return None

    def get_gpu_bad_page_info(self, device, count, records):
        if device.pages is None:
            return NOT_SUPPORTED
        count.value = len(device.pages)
        for record, page in zip(records or (), device.pages):
            fill(record, **{**page, "status": constant(f"MEM_PAGE_STATUS_{page['status']}")})
        return None

    def get_gpu_xgmi_link_status(self, device, links):
        if not device.decodes_metrics:
            return UNEXPECTED_DATA
        names = {"U": "UP", "D": "DOWN", "X": "DISABLE"}
        links.total_links = len(device.state["xgmi"])
        for port, state in enumerate(device.state["xgmi"]):
            links.status[port] = constant(f"XGMI_LINK_{names[state]}")
        return None

    def get_link_metrics(self, device, metrics):
        if not device.decodes_metrics:
            return UNEXPECTED_DATA
        rate, width = device.state["xgmi_rate_gbps"], device.state["xgmi_width"]
        metrics.num_links = len(OAM_IDS)
        for peer, port in zip(GPUS, OAM_IDS):
            fill(metrics.links[port], bit_rate=rate, max_bandwidth=rate * width, link_type=constant("LINK_TYPE_XGMI"))
            if peer in device.mapped_peers:
                metrics.links[port].bdf.as_uint = packed_bdf(peer)
        return None

    def topo_get_link_type(self, _device, _peer, hops, kind):
        hops.value, kind.value = 1, constant("LINK_TYPE_XGMI")


class SharedObject:
    """What ctypes.CDLL would give: each attribute is a function that returns a status."""

    def __init__(self, node):
        self._library = Library(node)

    def _unwrap(self, argument):
        if isinstance(argument, ctypes.c_void_p):
            return self._library.devices[argument.value - 1]
        if isinstance(argument, ctypes._Pointer):
            return argument.contents if argument else None
        return getattr(argument, "_obj", argument)

    def __getattr__(self, name):
        method = getattr(self._library, name.removeprefix("amdsmi_"), None)

        def function(*arguments):
            return (method(*map(self._unwrap, arguments)) or 0) if method else NOT_SUPPORTED

        setattr(self, name, function)
        return function
