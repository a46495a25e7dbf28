"""Which GPUs to run on, and what sysfs says of each that could change its speed."""

from __future__ import annotations

from ...base.machine import Machine, Unreadable
from ...collect.pci import DEVICES, gpu_addresses
from .records import (
    FinanceParams,
    GpuConditions,
)

NVIDIA_VENDOR = "0x10de"
SMI_LIBRARIES = ("/opt/rocm/lib/libamd_smi.so*", "/opt/rocm/core/lib/libamd_smi.so*")


def chosen_gpus(machine: Machine, params: FinanceParams) -> list[str]:
    """The CPU backend runs once, or once in the place of each GPU that is named."""
    if params["gpus"] or params["backend"] == "cpu":
        return params["gpus"] or ["cpu"]

    def value(address: str, name: str) -> str:
        return (machine.read_value(f"{DEVICES}/{address}/{name}") or "").lower()

    if params["backend"] == "cuda":
        found = [address for address in machine.listdir(DEVICES) if value(address, "vendor") == NVIDIA_VENDOR]
        found = [address for address in found if value(address, "class").startswith("0x03")]
    else:
        # A profile names its model, which keeps the display adapter of the host out.
        model = params.get("device_id")
        found = [address for address in gpu_addresses(machine) if not model or value(address, "device") == f"0x{model}"]
    if not found:
        raise Unreadable(f"there is no GPU for the {params['backend']} backend on the PCI bus")
    return found


def _first(machine: Machine, *patterns: str) -> str | None:
    return next((path for pattern in patterns for path in machine.glob(pattern)), None)


def _hwmon(machine: Machine, address: str, *names: str) -> str | None:
    """The first of these files that gives a number: a GPU may list one that it cannot serve."""
    paths = (path for name in names for path in machine.glob(f"{DEVICES}/{address}/hwmon/hwmon*/{name}"))
    return next((path for path in paths if (machine.read_value(path) or "").isdecimal()), None)


def describe_gpu(machine: Machine, address: str) -> GpuConditions:
    folder, cap = f"{DEVICES}/{address}", _hwmon(machine, address, "power1_cap")
    return {
        "serial": machine.read_value(f"{folder}/serial_number"),
        "unique_id": machine.read_value(f"{folder}/unique_id"),
        "compute_partition": machine.read_value(f"{folder}/current_compute_partition"),
        "memory_partition": machine.read_value(f"{folder}/current_memory_partition"),
        "performance_level": machine.read_value(f"{folder}/power_dpm_force_performance_level"),
        # The driver offers this counter only while the memory has ECC.
        "memory_ecc": machine.exists(f"{folder}/ras/umc_err_count") or None,
        "power_cap_w": int(machine.read_value(cap) or 0) / 1e6 if cap else None,
    }


def device_options(machine: Machine, params: FinanceParams, address: str) -> list[str]:
    if params["backend"] == "cpu":
        return ["--cpu-width", str(params["cpu_width"])]
    numa_node = machine.read_value(f"{DEVICES}/{address}/numa_node")
    cpus = machine.read_value(f"/sys/devices/system/node/node{numa_node}/cpulist")
    options = ["--cpus", cpus] if cpus else []
    if params["backend"] == "hip" and (library := _first(machine, *SMI_LIBRARIES)):
        options += ["--smi-library", machine.locate(library)]
    if power := _hwmon(machine, address, "power1_input", "power1_average"):
        options += ["--power-file", machine.locate(power)]
    return options
