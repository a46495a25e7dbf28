"""OS settings, and what systemd and PAM make of their files at boot."""

from __future__ import annotations

import fnmatch
import re

from ..catalogue import fault
from ..node import Node
from ..standin import complain, option
from .gpu import modprobe
from .pci import ACS_CONTROL, DEVICES

ORDER = 90
# A few CPUs stand for all: hundreds of folders would make each node slow to write.
CPUS = 2
IDLE_STATES = {"amd": ("POLL", "C1", "C2"), "intel": ("POLL", "C1", "C1E", "C6")}
WANTS = "etc/systemd/system/multi-user.target.wants"
SITE_UNIT, SITE_IDLE = f"{WANTS}/site-amdgpu.service", "etc/tmpfiles.d/site-idle.conf"
SITE_LIMITS = "etc/security/limits.d/50-site.conf"
SITE_ROUTING = "etc/sysctl.d/50-site-rails.conf"
ROUTING = {"rp_filter": 1, "arp_ignore": 0, "arp_announce": 0}


def build(node: Node) -> None:
    deepest = len(IDLE_STATES[node.spec["cpu"]]) - 1
    node.write(SITE_IDLE, f"w /sys/devices/system/cpu/cpu*/cpuidle/state{deepest}/disable - - - - 1")
    node.write(SITE_LIMITS, "root - memlock unlimited\nroot - nofile 1048576")
    node.write("etc/systemd/system/site-amdgpu.service", "[Service]\nType=oneshot\nExecStart=/usr/sbin/modprobe amdgpu")
    node.link(SITE_UNIT, "etc/systemd/system/site-amdgpu.service")
    node.write(
        SITE_ROUTING,
        "\n".join(f"net.ipv4.conf.all.{name}" for name in ("rp_filter=2", "arp_ignore=2", "arp_announce=1")),
    )
    node.write("proc/sys/fs/nr_open", 1048576)


def _lines(node: Node, folder: str) -> list[str]:
    texts = (node.read(f"{folder}/{name}", "") for name in node.listdir(folder) if name.endswith(".conf"))
    return [line for text in texts for line in text.splitlines() if line.strip() and not line.startswith("#")]


def _idle_states(node: Node) -> None:
    rules = [line.split() for line in _lines(node, "etc/tmpfiles.d") if line.startswith("w ")]
    for cpu in range(CPUS):
        for index, name in enumerate(IDLE_STATES[node.spec["cpu"]]):
            state = f"/sys/devices/system/cpu/cpu{cpu}/cpuidle/state{index}"
            written = [rule[-1] for rule in rules if fnmatch.fnmatch(f"{state}/disable", rule[1])]
            node.write_all(state, {"name": name, "disable": written[-1] if written else 0})


def _login(node: Node) -> None:
    limits = {"memlock": "8192", "nofile": "1024"}
    for who, _kind, name, value in map(str.split, _lines(node, "etc/security/limits.d")):
        if who == "root":
            limits[name] = value
    memlock = limits["memlock"] if limits["memlock"] == "unlimited" else str(int(limits["memlock"]) * 1024)
    rows = [
        ("Limit", "Soft Limit", "Hard Limit", "Units"),
        ("Max open files", limits["nofile"], limits["nofile"], "files"),
        ("Max locked memory", memlock, memlock, "bytes"),
    ]
    if node.root != "/":
        node.write("proc/self/limits", "".join("{:<25} {:<20} {:<20} {:<10}\n".format(*row) for row in rows))


def _start_units(node: Node) -> None:
    """Commands are acted out by the stand-ins and never started, so that none can reach the real machine."""
    for name in node.listdir(WANTS):
        for command in re.findall(r"(?m)^ExecStart=-?\S*/(\w+ .*)", node.read(f"etc/systemd/system/{name}", "")):
            argv = command.split()
            if argv[0] in ("modprobe", "setpci"):
                (modprobe if argv[0] == "modprobe" else setpci)(node, argv)


def _set_acs(node: Node, address: str, word: int) -> bool:
    with open(node.path(f"{DEVICES}/{address}/config"), "r+b") as config:
        config.seek(0x100)
        if config.read(2) != b"\x0d\x00":
            return False
        config.seek(ACS_CONTROL)
        config.write(word.to_bytes(2, "little"))
    return True


def _enable_acs(node: Node) -> None:
    for address in node.listdir(DEVICES):
        _set_acs(node, address, 0x001D)


def on_boot(node: Node) -> None:
    node.write_all("proc/sys/net/ipv4/conf/all", ROUTING)
    for key, _equals, value in (line.partition("=") for line in _lines(node, "etc/sysctl.d")):
        if node.exists(path := "proc/sys/" + key.strip().replace(".", "/")):
            node.write(path, value.strip())
    _idle_states(node)
    _login(node)
    if node.knobs("tuning").get("acs_at_boot"):
        _enable_acs(node)
    _start_units(node)


def setpci(node: Node, argv: list[str]) -> int:
    address, (register, _equals, word) = option(argv, "-s"), argv[-1].partition("=")
    if register != "ECAP_ACS+0x6.w" or not word:
        return complain(f'setpci: Unknown register "{register}".')
    if not node.exists(f"{DEVICES}/{address}"):
        return complain(f'setpci: Warning: No devices selected for "{argv[-1]}".', 0)
    if node.knobs("tuning").get("lockdown"):
        return complain("pcilib: sysfs_write: write failed: Operation not permitted", 0)
    if not _set_acs(node, address, int(word, 16)):
        return complain(f"setpci: {address}: Instance #0 of Extended capability 000d not found")
    return 0


def systemctl(node: Node, argv: list[str]) -> int:
    if argv[1:] != ["is-system-running"]:
        return complain(f"Unknown command verb {' '.join(argv[1:2])}.")
    state = node.knobs("tuning").get("system_state", "running")
    print(state)
    return int(state != "running")


PROGRAMS = {"usr/bin/setpci": setpci, "usr/bin/systemctl": systemctl}


@fault("os.numa_balancing", "warn")
def numa_balancing_on(node: Node) -> None:
    """A sysctl file switches NUMA balancing back on after boot."""
    node.write("etc/sysctl.d/60-database.conf", "kernel.numa_balancing = 1")
    node.write("proc/sys/kernel/numa_balancing", 1)


@fault("os.c2_state", "warn")
def c2_state_on(node: Node) -> None:
    """The CPUs may enter their deep idle state."""
    node.remove(SITE_IDLE)
    _idle_states(node)


@fault("os.limits", "warn")
def default_limits(node: Node) -> None:
    """Logins may lock 8 MiB and open 1024 files."""
    node.remove(SITE_LIMITS)
    _login(node)


@fault("os.amdgpu_at_boot", "warn")
def driver_not_loaded_at_boot(node: Node) -> None:
    """amdgpu is blacklisted, and nothing loads it after a boot."""
    node.remove(SITE_UNIT)


@fault("os.acs", "warn", variables={"acceptance_overrides": {"os.acs": {"enabled": True}}})
def acs_on_at_boot(node: Node) -> None:
    """Each boot leaves ACS on at every bridge."""
    node.set_knobs("tuning", acs_at_boot=True)
    _enable_acs(node)


@fault("os.multi_rail", "warn", variables={"acceptance_overrides": {"os.multi_rail": {"enabled": True}}})
def single_rail_routing(node: Node) -> None:
    """Any NIC answers ARP for any other."""
    node.remove(SITE_ROUTING)
    node.write_all("proc/sys/net/ipv4/conf/all", ROUTING)
