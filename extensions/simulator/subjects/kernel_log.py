"""The kernel log, and the dmesg and journalctl that serve it.

Knobs of the topic `kernel_log`: ring_lines (dmesg keeps only so many), no_journal, volatile_journal (a reboot
empties it), dmesg_refused.
"""

from __future__ import annotations

import collections
import os
import sys
from collections.abc import Iterable, Iterator

from ..catalogue import fault
from ..node import KERNEL_LOG, Node, split_log_line
from ..standin import complain, option
from .pci import GPUS, chain

ORDER = 30
EARLIER_BOOTS = "sim/journal"
BOOT_LIST = f"{EARLIER_BOOTS}/boots"
BOOT_MESSAGES = (
    "ACPI: Interpreter enabled",
    "iommu: Default domain type: Passthrough (set via kernel command line)",
    "PCI: Using ACPI for IRQ routing",
    "pcieport 0000:00:01.1: AER: enabled with IRQ 40",
    "pcieport 0000:00:01.1: DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+ SwTrigger+ "
    "RP PIO Log 6, DL_ActiveErr+",
    "ERST: Error Record Serialization Table (ERST) support is initialized.",
    "RAS: Correctable Errors collector initialized.",
    "EXT4-fs (dm-0): mounted filesystem with ordered data mode. Quota mode: none.",
)


def boot_id(node: Node) -> str:
    return node.read("proc/sys/kernel/random/boot_id", "").replace("-", "")


def on_shutdown(node: Node) -> None:
    if node.knobs("kernel_log").get("volatile_journal"):
        node.remove(EARLIER_BOOTS)
    elif node.exists(KERNEL_LOG):
        os.renames(node.path(KERNEL_LOG), node.path(f"{EARLIER_BOOTS}/{boot_id(node)}.log"))
        node.append(BOOT_LIST, boot_id(node))


def on_boot(node: Node) -> None:
    kernel = node.read("proc/sys/kernel/osrelease")
    node.write(KERNEL_LOG, f"[    0.000000] Linux version {kernel} (simulated) #1 SMP PREEMPT_DYNAMIC")
    node.log(f"Command line: {node.read('proc/cmdline')}", *BOOT_MESSAGES)


def lines(node: Node, log: str = KERNEL_LOG) -> Iterator[str]:
    with open(node.path(log), encoding="utf-8", errors="replace") as file:
        for line in file:
            yield line.rstrip("\n")


def is_error(line: str) -> bool:
    """The file holds no priorities, so the driver's own marks for an error stand in for them."""
    return "ERROR" in line or "Fatal error" in line


def with_priority(line: str) -> str:
    return f"<{3 if is_error(line) else 6}>{line}"


def dmesg(node: Node, argv: list[str]) -> int:
    knobs = node.knobs("kernel_log")
    if knobs.get("dmesg_refused") or not node.exists(KERNEL_LOG):
        return complain("dmesg: read kernel buffer failed: Operation not permitted")
    kept: Iterable[str] = lines(node)
    if knobs.get("ring_lines"):
        kept = collections.deque(kept, knobs["ring_lines"])
    if {"-r", "--raw"} & set(argv):
        kept = map(with_priority, kept)
    sys.stdout.writelines(line + "\n" for line in kept)
    return 0


def journal_entries(node: Node, log: str, first: int) -> Iterator[tuple[int, float, str]]:
    seconds = 0.0
    for number, line in enumerate(lines(node, log), 1):
        if number >= first:
            stamp, message = split_log_line(line)
            seconds = seconds if stamp is None else stamp
            yield number, seconds, message


def list_boots(node: Node) -> int:
    boots, time = [*node.read(BOOT_LIST, "").split(), boot_id(node)], "Mon 2026-01-05 09:00:00 UTC"
    print(f"IDX {'BOOT ID':32} {'FIRST ENTRY':27} LAST ENTRY")
    sys.stdout.writelines(f"{at:3} {boot} {time} {time}\n" for at, boot in enumerate(boots, 1 - len(boots)))
    return 0


def journalctl(node: Node, argv: list[str]) -> int:
    if "--list-boots" in argv:
        return list_boots(node)
    named = option(argv, "-b", "--boot")
    boot = boot_id(node) if named[:1] in ("", "-") else named
    log = KERNEL_LOG if boot == boot_id(node) else f"{EARLIER_BOOTS}/{boot}.log"
    no_journal = node.knobs("kernel_log").get("no_journal") or not node.exists(KERNEL_LOG)
    if "-" in boot:
        return complain(f"Failed to add match '{boot}': Invalid argument")
    if log != KERNEL_LOG and (no_journal or not node.exists(log)):
        return complain(f"Data from the specified boot ({boot}) is not available: No such boot ID in journal")
    if no_journal:
        print("-- No entries --")
        return complain("No journal files were found.", 0)
    after = option(argv, "--after-cursor")
    first = 1
    if cursor := after or option(argv, "--cursor", "-c"):
        fields = dict(field.partition("=")[::2] for field in cursor.split(";"))
        try:
            first = int(fields["i"], 16) + bool(after) if fields["b"] == boot else 1
        except (KeyError, ValueError):
            return complain("Failed to seek to cursor: Invalid argument")
    entries: Iterable[tuple[int, float, str]] = journal_entries(node, log, first)
    if option(argv, "-p", "--priority") in ("err", "3"):
        entries = (entry for entry in entries if is_error(entry[2]))
    if (newest := option(argv, "-n", "--lines")).isdecimal():
        entries = collections.deque(entries, int(newest))
    host, last, seconds = node.name, 0, 0.0
    for number, seconds, message in entries:
        sys.stdout.write(f"[{seconds:12.6f}] {host} kernel: {message}\n")
        last = number
    if not last:
        print("-- No entries --")
        return int("--show-cursor" in argv)
    if "--show-cursor" in argv:
        micros = round(seconds * 1e6)
        print(f"-- cursor: s={boot[::-1]};i={last:x};b={boot};m={micros:x};t={(0x64 << 44) + micros:x};x={last:016x}")
    return 0


PROGRAMS = {"usr/bin/dmesg": dmesg, "usr/bin/journalctl": journalctl}


def gpu_reset_lines(gpu: str) -> list[str]:
    return [f"amdgpu {gpu}: amdgpu: {event}" for event in ("GPU reset begin!", "MODE1 reset")]


@fault("log.driver")
def gpu_reset_logged(node: Node) -> None:
    """The driver has reset a GPU, in lines that hold none of the words error, warn, fail or exception."""
    node.log(*gpu_reset_lines(GPUS[7]))


@fault("log.driver")
def fault_scrolled_out(node: Node) -> None:
    """A ring timeout is in the journal but has left dmesg's small buffer."""
    node.log("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma1 timeout, signaled seq=310, emitted seq=312")
    node.log(*(f"br0: port {port}(veth{port}) entered forwarding state" for port in range(60)))
    node.set_knobs("kernel_log", ring_lines=40)


@fault("log.kernel")
def machine_check_logged(node: Node) -> None:
    """The host's memory has had an uncorrectable error."""
    node.log("EDAC MC1: 1 UE on mc#1csrow#0channel#7 (csrow:0 channel:7 page:0x51c0a2 offset:0x80 grain:64)")


@fault("log.kernel", "warn")
def corrected_error_logged(node: Node) -> None:
    """A root port has reported a corrected PCIe error."""
    node.log(f"pcieport {chain(GPUS[1])[0]}: AER: Correctable error message received from {GPUS[1]}")


@fault("log.kernel", "pass")
def no_journal(node: Node) -> None:
    """There is no journal, but dmesg holds the whole boot."""
    node.set_knobs("kernel_log", no_journal=True)


@fault("log.kernel", "unknown")
def kernel_log_unreadable(node: Node) -> None:
    """There is no journal, and dmesg is refused."""
    node.set_knobs("kernel_log", no_journal=True, dmesg_refused=True)
