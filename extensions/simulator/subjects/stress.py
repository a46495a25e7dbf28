"""stressapptest, stress-ng and fio, and the drives' block devices. The figures are made up.

Knobs of the topic `stress`: `speed` ({PCI address: factor}), `bad` (the address of a drive that cannot be read) and
`weak_dimm` (a slot). Each program knows the outcomes `fail` and `interrupted`.
"""

from __future__ import annotations

import json
import os

from ..catalogue import fault
from ..node import Node
from ..standin import act_out, load_script, option, script_load
from . import hardware
from .hardware import DIMM_SLOTS, DRIVES

ORDER = 70
HOST_STAGE = {"acceptance_stages": "prerequisites,health,host"}
SECTORS = 15_002_931_888


def namespace_of(address: str) -> str:
    return f"nvme{DRIVES.index(address)}n1"


def build(node: Node) -> None:
    """The first drive holds the system, and the others are blank."""
    for address in DRIVES:
        name = namespace_of(address)
        folder = f"sys/class/nvme/{name[:-2]}/{name}"
        node.write(f"{folder}/size", SECTORS)
        os.mkdir(node.path(f"{folder}/holders"))
        node.link(f"sys/block/{name}", os.path.relpath(os.path.realpath(node.path(folder)), os.path.realpath(node)))
        node.write(f"dev/{name}", bytes(512))
    node.write("sys/block/nvme0n1/nvme0n1p1/partition", 1)


def _outcome(node: Node, argv: list[str], seconds: str) -> tuple[bool, float]:
    """Whether it finds an error, and how long it says that it ran."""
    act_out(node, argv[0])
    outcome = load_script(node, argv[0]).get("outcome")
    return outcome == "fail", float(seconds) / (10 if outcome == "interrupted" else 1)


def stressapptest(node: Node, argv: list[str]) -> int:
    print(f"Log: Commandline - {' '.join(argv)}\nStats: SAT revision 1.0.9_autoconf, 64 bit binary")
    print(f"Stats: Starting SAT, {option(argv, '-M')}M, {option(argv, '-s')} seconds")
    fails, seconds = _outcome(node, argv, option(argv, "-s"))
    if (slot := node.knobs("stress").get("weak_dimm")) and seconds > 60:
        hardware.count_memory_errors(node, slot, corrected=140)
    if fails:
        print(
            "Hardware Error: miscompare on CPU 71(0x1) at 0x7f31c07eb160(0x2848ea2160:DIMM Unknown): "
            "read:0x0000000000000400, reread:0x0000000000000400 expected:0x0000000000000000"
        )
    rate = 610000 * node.random("memory").uniform(0.996, 1.004)
    print(f"Stats: Found {fails:d} hardware incidents")
    totals = f"{rate * seconds:.2f}M in {seconds:.2f}s {rate:.2f}MB/s"
    print(f"Stats: Completed: {totals}, with {fails:d} hardware incidents, 0 errors\n")
    print("Status:", "FAIL - test discovered HW problems" if fails else "PASS - please verify no corrected errors")
    return int(fails)


def stress_ng(node: Node, argv: list[str]) -> int:
    workers = int(option(argv, "--cpu"))
    print(f"stress-ng: info:  [4711] dispatching hogs: {workers} cpu")
    fails, seconds = _outcome(node, argv, option(argv, "--timeout"))
    if fails:
        print("stress-ng: fail:  [4790] cpu: sqrt error detected on sqrt(1804289383)")
    rate = 2100 * workers * node.random("cpu").uniform(0.996, 1.004)
    figures = f"{rate * seconds:14.0f} {seconds:9.2f} {seconds * workers * 0.998:9.2f} {0.4:9.2f} {rate:12.2f}"
    print("stress-ng: metrc: [4711] stressor       bogo ops real time  usr time  sys time   bogo ops/s     bogo ops/s")
    print(f"stress-ng: metrc: [4711] cpu      {figures} {rate / workers:14.2f}")
    print(f"stress-ng: info:  [4711] {'un' * fails}successful run completed in {seconds:.2f}s")
    return 2 * fails


def fio(node: Node, argv: list[str]) -> int:
    name, knobs = option(argv, "--name"), node.knobs("stress")
    address = node.read(f"sys/block/{name}/../address")
    fails, seconds = _outcome(node, argv, option(argv, "--runtime", default="10"))
    error = 5 * (fails or knobs.get("bad") == address)
    if error:
        print(f"fio: io_u error on file /dev/{name}: Input/output error: read offset=81604378624, buflen=1048576")
        print("fio: pid=5509, err=5/file:io_u.c:1876, func=io_u error, error=Input/output error")
    rate = int(12e9 * knobs.get("speed", {}).get(address, 1) * node.random("fio", address).uniform(0.99, 1.01))
    written = int(option(argv, "--size", default="0"))
    read = {
        "io_bytes": written or int(rate * seconds),
        "bw_bytes": rate,
        "runtime": int(1000 * seconds),
        "short_ios": 0,
    }
    write = {**read, "bw_bytes": rate // 2} if written else dict.fromkeys(read, 0)
    job = {"jobname": name, "error": error, "read": read, "write": write}
    print(json.dumps({"fio version": "fio-3.36", "jobs": [job]}, indent=2, separators=(",", " : ")))
    return int(bool(error))


PROGRAMS = {"usr/bin/stressapptest": stressapptest, "usr/bin/stress-ng": stress_ng, "usr/bin/fio": fio}


@fault("stress.memory", subject="host", variables=HOST_STAGE)
def memory_miscompare(node: Node) -> None:
    """stressapptest reads back a flipped bit."""
    script_load(node, "stressapptest", outcome="fail")


@fault("stress.memory", "unknown", variables=HOST_STAGE)
def memory_test_interrupted(node: Node) -> None:
    """stressapptest ends after a tenth of its time, and prints PASS."""
    script_load(node, "stressapptest", outcome="interrupted")


@fault("stress.memory", subject=DIMM_SLOTS[3], variables=HOST_STAGE)
def memory_errors_under_load(node: Node) -> None:
    """ECC corrects 140 errors of one DIMM while stressapptest runs, which therefore passes."""
    node.set_knobs("stress", weak_dimm=DIMM_SLOTS[3])


@fault("stress.cpu", subject="host", variables=HOST_STAGE)
def cpu_wrong_result(node: Node) -> None:
    """One of stress-ng's workers gets a square root wrong."""
    script_load(node, "stress-ng", outcome="fail")


@fault("stress.nvme", subject=DRIVES[1], variables=HOST_STAGE)
def drive_read_error(node: Node) -> None:
    """One drive answers a read with an I/O error."""
    node.set_knobs("stress", bad=DRIVES[1])


@fault("stress.nvme", subject=DRIVES[2], variables=HOST_STAGE)
def drive_slow(node: Node) -> None:
    """One drive reads at 40 % of the others' rate."""
    node.set_knobs("stress", speed={DRIVES[2]: 0.4})
