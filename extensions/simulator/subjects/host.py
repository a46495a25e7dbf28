"""The server around the GPUs: operating system, CPUs, memory, BIOS, command line and ROCm."""

from __future__ import annotations

from ..catalogue import fault
from ..node import Node

ORDER = 10
ROCM_VERSION = "opt/rocm/.info/version"
ARGUMENTS = "pci=realloc=off pci=bfsort iommu=pt numa_balancing=disable modprobe.blacklist=amdgpu"
CORES_PER_SOCKET = 64
CPUS = {
    "amd": ("AuthenticAMD", "AMD EPYC 9575F 64-Core Processor", "ivhd"),
    "intel": ("GenuineIntel", "INTEL(R) XEON(R) PLATINUM 8592+", "dmar"),
}
# Kernel release, then NAME, ID_LIKE, VERSION_ID and VERSION of os-release.
SYSTEMS = {
    "ubuntu": ("6.8.0-90-generic", "Ubuntu", "debian", "24.04", "24.04.4 LTS (Noble Numbat)"),
    "rhel": ("5.14.0-570.12.1.el9_6.x86_64", "Red Hat Enterprise Linux", "fedora", "9.6", "9.6 (Plow)"),
    "sles": ("6.4.0-150700.51-default", "SLES", "suse", "15.7", "15-SP7"),
}


def write_os_release(node: Node, system: str, name: str, like: str, version_id: str, version: str) -> None:
    pretty = f"{name} {version.partition(' (')[0]}"
    fields = {"PRETTY_NAME": pretty, "NAME": name, "VERSION_ID": version_id, "VERSION": version}
    quoted = "".join(f'{key}="{value}"\n' for key, value in fields.items())
    node.write("etc/os-release", f"{quoted}ID={system}\nID_LIKE={like}")


def write_memory(node: Node, total_kb: int) -> None:
    sizes = {"MemTotal": total_kb, "MemFree": total_kb * 96 // 100, "MemAvailable": total_kb * 98 // 100}
    sizes.update(Buffers=265104, Cached=41877360, SwapTotal=0, SwapFree=0, HardwareCorrupted=0)
    node.write("proc/meminfo", "".join(f"{name + ':':<15} {size:>8} kB\n" for name, size in sizes.items()))


def usable_kb(fitted_gib: int) -> int:
    return int(fitted_gib * 2**20 * 0.9843)


def write_cpus(node: Node, threads_per_core: int = 1, numa_nodes: int = 2) -> None:
    vendor, name, _ = CPUS[node.spec["cpu"]]
    cores = 2 * CORES_PER_SOCKET
    blocks = (
        f"processor\t: {cpu}\nvendor_id\t: {vendor}\nmodel name\t: {name}\n"
        f"physical id\t: {cpu % cores // CORES_PER_SOCKET}\nsiblings\t: {CORES_PER_SOCKET * threads_per_core}\n"
        f"core id\t\t: {cpu % CORES_PER_SOCKET}\ncpu cores\t: {CORES_PER_SOCKET}\n\n"
        for cpu in range(cores * threads_per_core)
    )
    node.write("proc/cpuinfo", "".join(blocks))
    node.write("sys/devices/system/cpu/smt/active", int(threads_per_core > 1))
    node.remove("sys/devices/system/node")
    share = cores // numa_nodes
    for numa in range(numa_nodes):
        firsts = (thread * cores + numa * share for thread in range(threads_per_core))
        node.write(f"sys/devices/system/node/node{numa}/cpulist", ",".join(f"{n}-{n + share - 1}" for n in firsts))


def build(node: Node) -> None:
    kernel, *release = SYSTEMS[node.spec["os"]]
    write_os_release(node, node.spec["os"], *release)
    write_cpus(node)
    write_memory(node, usable_kb(node.model["host_memory_gib"]))
    arguments = ARGUMENTS + (" intel_iommu=on" if node.spec["cpu"] == "intel" else "")
    node.write("proc/cmdline", f"BOOT_IMAGE=/boot/vmlinuz-{kernel} root=/dev/mapper/system-root ro {arguments}")
    node.write_all("proc/sys/kernel", {"osrelease": kernel, "hostname": node.name})
    node.write("etc/hostname", node.name)
    node.write(
        "etc/environment",
        'PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"\n'
        "HIP_FORCE_DEV_KERNARG=1\nHSA_OVERRIDE_CPU_AFFINITY_DEBUG=0",
    )
    node.write(ROCM_VERSION, "7.2.2")
    serials = node.random("dmi")
    dmi = {
        "sys_vendor": "Simulated Systems",
        "product_name": f"SIM-8U-{node.model['name']}",
        "product_serial": f"SIM{serials.randrange(10**10):010d}",
        "board_serial": f"SIMB{serials.randrange(10**10):010d}",
        "bios_version": "1.4a",
        "bios_date": "03/17/2026",
    }
    node.write_all("sys/class/dmi/id", dmi)
    for unit in range(8):
        node.write(f"sys/class/iommu/{CPUS[node.spec['cpu']][2]}{unit}/uevent", b"")


def boot_arguments(node: Node, key: str) -> list[str]:
    """Every value that the running command line gives to `key`, with comma lists taken apart."""
    pairs = (word.partition("=") for word in node.read("proc/cmdline", "").split())
    return [item for name, _, value in pairs if name == key for item in value.split(",")]


def on_boot(node: Node) -> None:
    import uuid

    boots = node.knobs("power").get("boots", 0) + 1
    node.set_knobs("power", boots=boots)
    node.write("proc/sys/kernel/random/boot_id", uuid.UUID(int=node.random("boot", boots).getrandbits(128), version=4))
    node.write("proc/sys/kernel/numa_balancing", int(boot_arguments(node, "numa_balancing")[-1:] != ["disable"]))


@fault("os.supported")
def unsupported_os(node: Node) -> None:
    """Debian 12, which ROCm does not list for this GPU."""
    write_os_release(node, "debian", "Debian GNU/Linux", "debian", "12", "12 (bookworm)")


@fault("os.supported", "pass")
def newer_point_release(node: Node) -> None:
    """Ubuntu 24.04.5 with ROCm 7.2.4, ahead of the published list."""
    write_os_release(node, "ubuntu", "Ubuntu", "debian", "24.04", "24.04.5 LTS (Noble Numbat)")
    node.write(ROCM_VERSION, "7.2.4")


@fault("rocm.version")
def old_rocm(node: Node) -> None:
    """ROCm 6.4.10."""
    node.write(ROCM_VERSION, "6.4.10-120")


@fault("rocm.version", "pass")
def rocm_7_14(node: Node) -> None:
    """ROCm 7.14, which is newer than 7.2."""
    node.write(ROCM_VERSION, "7.14.0")


@fault("rocm.version", "pass")
def rocm_10(node: Node) -> None:
    """ROCm 10.0, with its version file under /opt/rocm/core."""
    node.remove(ROCM_VERSION)
    node.write("opt/rocm/core/.info/version", "10.0.0")


@fault("kernel.cmdline")
def cmdline_missing_argument(node: Node) -> None:
    """Booted without pci=realloc=off."""
    node.replace("proc/cmdline", " pci=realloc=off", "")


@fault("kernel.cmdline")
def cmdline_overridden(node: Node) -> None:
    """iommu=pt is followed by iommu=nopt."""
    node.write("proc/cmdline", node.read("proc/cmdline") + " iommu=nopt")


@fault("kernel.cmdline", "pass")
def cmdline_comma_joined(node: Node) -> None:
    """Two arguments are joined as pci=realloc=off,bfsort."""
    node.replace("proc/cmdline", "pci=realloc=off pci=bfsort", "pci=realloc=off,bfsort")


@fault("kernel.cmdline")
def intel_iommu_missing(node: Node) -> None:
    """An Intel host booted without intel_iommu=on."""
    for amd, intel in zip(CPUS["amd"], CPUS["intel"]):
        node.replace("proc/cpuinfo", amd, intel)
    node.replace("proc/cmdline", " intel_iommu=on", "")


@fault("memory.total")
def dimm_missing(node: Node) -> None:
    """One of 24 memory modules is not seen."""
    write_memory(node, usable_kb(node.model["host_memory_gib"] * 23 // 24))


@fault("memory.total", "pass")
def memory_as_reported(node: Node) -> None:
    """MemTotal is 3170749444 kB, as on a real host with 3 TiB."""
    write_memory(node, 3170749444)


@fault("env.variables")
def wrong_environment(node: Node) -> None:
    """A later line of /etc/environment exports HIP_FORCE_DEV_KERNARG=0."""
    node.append("etc/environment", "export HIP_FORCE_DEV_KERNARG=0")


@fault("bios.iommu")
def iommu_disabled(node: Node) -> None:
    """The IOMMU is off in the BIOS."""
    for unit in node.listdir("sys/class/iommu"):
        node.remove(f"sys/class/iommu/{unit}")


@fault("bios.numa")
def numa_nps0(node: Node) -> None:
    """NPS0: one NUMA node spans both sockets."""
    write_cpus(node, numa_nodes=1)


@fault("bios.smt", "warn")
def smt_enabled(node: Node) -> None:
    """SMT is on."""
    write_cpus(node, threads_per_core=2)


@fault("firmware.consistent")
def old_bios(node: Node) -> None:
    """The BIOS is older than on the other nodes."""
    node.write_all("sys/class/dmi/id", {"bios_version": "1.1", "bios_date": "08/04/2025"})


@fault("nic.firmware", subject="bnxt_re0")
def old_nic_firmware(node: Node) -> None:
    """The NICs' firmware is older than on the other nodes."""
    for device in node.listdir("sys/class/infiniband"):
        node.write(f"sys/class/infiniband/{device}/fw_ver", "231.2.63.0")
