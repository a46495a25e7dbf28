"""The host around the GPUs: operating system, CPU, memory, ROCm, DMI, environment and tools."""

from __future__ import annotations

import posixpath
import re

from ..base.facts import BiosEffects, Cpu, Dmi, Host, NicFirmware, OsRelease, Rocm, Tool
from ..base.machine import Machine, Unreadable
from ..base.secrets import without_secrets_on_cmdline
from ..base.version_text import version_or_none
from .programs import installed_tools
from .reading import Reading

BOOT_ID = "/proc/sys/kernel/random/boot_id"
ROCM_VERSION_FILES = ("/opt/rocm/.info/version", "/opt/rocm/core/.info/version", "/opt/rocm/core-*/.info/version")
TOOLS = ("amd-smi", "rvs", "agfhc", "all_reduce_perf", "TransferBench", "rocblas-bench", "hip-stream", "lspci", "hipcc")
# /etc/environment often holds proxy passwords, so only the GPU stack's own variables are read.
GPU_VARIABLE = re.compile(r"(?:HIP|HSA|ROCR|ROCM|NCCL|RCCL|GPU)_(?!.*(?:TOKEN|SECRET|PASS|KEY|PROXY|URL))\w+\Z")


def parse_assignments(text: str) -> dict[str, str]:
    """KEY=value lines, as in os-release and /etc/environment, with or without `export`. The last one wins."""
    values = {}
    for line in text.splitlines():
        if match := re.match(r"""\s*(?:export\s+)?(\w+)=(?:"([^"]*)"|'([^']*)'|([^#]*))""", line):
            values[match[1]] = (match[2] or match[3] or match[4] or "").strip()
    return values


def parse_memory_kib(meminfo: str) -> int:
    match = re.search(r"^MemTotal:\s+([0-9]{1,18}) kB", meminfo, re.MULTILINE)
    if not match:
        raise Unreadable("/proc/meminfo has no MemTotal line")
    return int(match[1])


def parse_rocm_version(text: str) -> Rocm:
    match = re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]{1,9}){1,3})(?:[-+~.]?([A-Za-z0-9][\w.+~-]*))?", text.strip())
    if not match:
        raise Unreadable(f"{text.strip()[:60]!r} is not a ROCm version")
    return {"version": match[1], "build": match[2]}


def parse_agfhc_version(output: str) -> Tool:
    version, package = re.search(r"agfhc version:\s*(.+)", output), re.search(r"package:\s*(\S+)", output)
    readable = version and not version[1].startswith("package:") and version_or_none(version[1])
    return {"version": readable.split()[0] if readable else None, "package": package[1] if package else None}


def _os(reading: Reading) -> OsRelease:
    paths = [path for path in ("/etc/os-release", "/usr/lib/os-release") if reading.machine.exists(path)]
    release = parse_assignments(reading.file((paths or ["/etc/os-release"])[0]))
    if not release.get("ID") or not release.get("VERSION_ID"):
        raise Unreadable("/etc/os-release has no ID or no VERSION_ID")
    return {"id": release["ID"].lower(), "version": release["VERSION_ID"], "name": release.get("PRETTY_NAME", "")}


def _cpu(reading: Reading) -> Cpu:
    cpuinfo = reading.machine.read_text("/proc/cpuinfo")

    def values(name: str) -> list[str]:
        return [value.strip() for value in re.findall(rf"^{name}[ \t]*:(.+)", cpuinfo, re.MULTILINE)]

    if not values("vendor_id"):
        raise Unreadable("/proc/cpuinfo names no CPU vendor")
    return {
        "vendor": values("vendor_id")[0],
        "model": next(iter(values("model name")), None),
        "sockets": len(set(values("physical id"))) or None,
        "threads": len(values("processor")),
    }


def _rocm(reading: Reading) -> Rocm:
    for pattern in ROCM_VERSION_FILES:
        paths = reading.machine.glob(pattern)
        if len(paths) > 1:
            raise Unreadable(f"several ROCm releases and no /opt/rocm/core to choose one: {', '.join(paths)}")
        if paths:
            return {**parse_rocm_version(reading.file(paths[0])), "path": paths[0]}
    if reading.machine.glob("/opt/rocm*"):
        raise Unreadable(f"there is a ROCm folder in /opt, but no {ROCM_VERSION_FILES[0]}")
    return {"version": None, "build": None, "path": None}


def _environment(reading: Reading) -> dict[str, dict[str, str]]:
    machine = reading.machine
    stored = parse_assignments(machine.read_text("/etc/environment")) if machine.exists("/etc/environment") else {}
    places = {"/etc/environment": stored, "login": machine.process_environment()}
    return {
        place: {name: value for name, value in variables.items() if GPU_VARIABLE.match(name)}
        for place, variables in places.items()
    }


def _nic_firmware(reading: Reading) -> dict[str, NicFirmware]:
    """By RDMA device. Cards with one chip but another board id take other firmware."""
    machine, found = reading.machine, dict[str, NicFirmware]()
    for folder in machine.glob("/sys/class/infiniband/*"):
        ids = [
            (machine.read_value(f"{folder}/device/{name}") or "").removeprefix("0x") for name in ("vendor", "device")
        ]
        if all(ids) and not machine.exists(f"{folder}/device/physfn"):  # Neither software nor a virtual function.
            found[posixpath.basename(folder)] = {
                "model": " ".join(filter(None, [":".join(ids), machine.read_value(f"{folder}/board_id")])),
                "version": version_or_none(machine.read_value(f"{folder}/fw_ver")),
                "guid": machine.read_value(f"{folder}/node_guid"),
                "address": posixpath.basename(machine.realpath(f"{folder}/device")),
            }
    return found


def _dmi(machine: Machine) -> Dmi:
    def value(name: str) -> str | None:
        return machine.read_value(f"/sys/class/dmi/id/{name}")

    return {
        "sys_vendor": value("sys_vendor"),
        "product_name": value("product_name"),
        "product_serial": value("product_serial"),
        "board_serial": value("board_serial"),
        "bios_version": value("bios_version"),
        "bios_date": value("bios_date"),
    }


def collect_host(reading: Reading) -> None:
    machine = reading.machine
    host = reading.facts["host"] = Host(
        hostname=machine.read_value("/proc/sys/kernel/hostname"),
        kernel=machine.read_value("/proc/sys/kernel/osrelease"),
        boot_id=machine.read_value(BOOT_ID),
        dmi=_dmi(machine),
    )
    with reading.attempt("host.os"):
        host["os"] = _os(reading)
    with reading.attempt("host.cpu"):
        host["cpu"] = _cpu(reading)
    with reading.attempt("host.rocm"):
        host["rocm"] = _rocm(reading)
    with reading.attempt("host.environment"):
        host["environment"] = _environment(reading)
    with reading.attempt("host.nic_firmware"):
        host["nic_firmware"] = _nic_firmware(reading)
    with reading.attempt("host.memory_kib"):
        host["memory_kib"] = parse_memory_kib(reading.file("/proc/meminfo"))
    with reading.attempt("host.cmdline"):
        cmdline = without_secrets_on_cmdline(machine.read_text("/proc/cmdline"))
        reading.raw.append({"source": "/proc/cmdline", "text": cmdline})
        host["cmdline"] = cmdline.strip()
    if absent := [name for name, value in host["dmi"].items() if not value]:
        reading.unreadable["host.dmi"] = f"absent, or readable by root only: {', '.join(absent)}"


def collect_tools(reading: Reading) -> None:
    tools = reading.facts["tools"] = {name: Tool(path=reading.machine.which(name)) for name in TOOLS}
    if any((prepared := installed_tools(reading.machine)).values()):
        reading.facts["prepared"] = prepared
    if tools["agfhc"]["path"]:
        with reading.attempt("tools.agfhc"):
            tools["agfhc"].update(parse_agfhc_version(reading.command(["agfhc", "-v"])))


def collect_bios(reading: Reading) -> None:
    """The effects of BIOS settings that the operating system can see."""
    machine = reading.machine
    smt = machine.read_value("/sys/devices/system/cpu/smt/active")
    bios = reading.facts["bios"] = BiosEffects(smt_active={"0": False, "1": True}.get(smt or ""))
    with reading.attempt("bios.iommu_units"):
        bios["iommu_units"] = len(machine.listdir("/sys/class/iommu"))
    with reading.attempt("bios.cpu_numa_nodes"):
        lists = machine.glob("/sys/devices/system/node/node*/cpulist")
        if not lists:
            raise Unreadable("/sys/devices/system/node lists no NUMA node")
        bios["cpu_numa_nodes"] = sum(bool(machine.read_text(path).strip()) for path in lists)
