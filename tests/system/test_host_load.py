"""The stage `host` with the real stressapptest, stress-ng and fio, in small sizes.

The drives are files inside the node, and one loop device over such a file.
"""

import contextlib
import hashlib
import os
import shutil
import stat
import subprocess

import pytest

from extensions.simulator.subjects import hardware
from extensions.simulator.subjects.hardware import DRIVES
from tests.system.rig.cluster import SYSTEM_PATH

PROGRAMS = {"stress.memory": "stressapptest", "stress.cpu": "stress-ng", "stress.nvme": "fio"}
HEALTHY, FAULTY = "node01", "node02"
DRIVE_BYTES, EDGE_BYTES = 48 << 20, 16 << 20
SMALL = {
    "stress.memory": {"seconds": 1, "max_mib": 32},
    # Whatever else runs on this machine decides the speeds.
    "stress.cpu": {"seconds": 2, "workers": 2, "min_busy_percent": 0},
    "stress.nvme": {"seconds": 1, "write_mib": 8, "fail_below_percent": 0, "warn_below_percent": 0},
}
# On request stressapptest corrupts its own memory every 10 s. The drive is overwritten between fio's two passes.
WRAPPERS = {
    "stressapptest": 'exec /usr/bin/stressapptest "$@" -s 21 --force_errors_like_crazy',
    "fio": """case "$*" in *--rw=write*nvme1n1*)
    /usr/bin/fio "$@" --do_verify=0 >/dev/null
    printf rot | dd of=/dev/nvme1n1 bs=1 seek=17000000 conv=notrunc,fsync status=none
    exec /usr/bin/fio "$@" --verify_only
esac
exec /usr/bin/fio "$@"
""",
}


def with_real_programs(node):
    for program in PROGRAMS.values():
        node.remove(f"usr/bin/{program}")
    for number in range(len(DRIVES)):
        node.write(f"dev/nvme{number}n1", bytes(DRIVE_BYTES))
        node.write(f"sys/block/nvme{number}n1/size", DRIVE_BYTES // 512)
    for program, script in WRAPPERS.items() if node.name == FAULTY else ():
        node.write(f"usr/local/bin/{program}", f"#!/bin/sh\n{script}", 0o755)


@contextlib.contextmanager
def claimed_block_device(node, name):
    """Puts a loop device in place of the file, and claims it as a mount or swapon would."""
    backing = (node / f"dev/{name}").rename(node / f"var/tmp/{name}")
    losetup = shutil.which("losetup", path=SYSTEM_PATH)
    loop = subprocess.run([losetup, "--find", "--show", backing], check=True, capture_output=True, text=True)
    with contextlib.ExitStack() as undo:
        undo.callback(subprocess.run, [losetup, "--detach", loop.stdout.strip()], check=True)
        node.use_small_disk(1, "/dev/block")  # The node's root may not allow devices.
        os.mknod(node / f"dev/block/{name}", stat.S_IFBLK | 0o600, os.stat(loop.stdout.strip()).st_rdev)
        node.link(f"dev/{name}", f"dev/block/{name}")
        undo.callback(os.close, os.open(node / f"dev/block/{name}", os.O_RDONLY | os.O_EXCL))
        yield


@pytest.fixture(scope="module")
def rig(start_module_rig):
    if missing := [it for it in PROGRAMS.values() if not shutil.which(it, path=SYSTEM_PATH)]:
        pytest.fail(f"this test needs {', '.join(missing)}", pytrace=False)
    rig = start_module_rig(2, prepare=with_real_programs)
    named = {HEALTHY: DRIVES[1:2], FAULTY: DRIVES[1:]}
    serials = [rig[name].read_json(hardware.STATE)["drives"][at]["serial"] for name in named for at in named[name]]
    overrides = {**SMALL, "stress.nvme": {**SMALL["stress.nvme"], "write_serials": serials}}
    rig.write_inventory({"acceptance_poll_seconds": 2, "acceptance_overrides": overrides})
    subprocess.run([shutil.which("mkswap", path=SYSTEM_PATH), "-q", rig[FAULTY] / "dev/nvme3n1"], check=True)
    rig.swap = digest(rig[FAULTY], "nvme3n1")
    with claimed_block_device(rig[FAULTY], "nvme2n1"):
        rig.output = rig.play("accept.yml", "--tags", "prerequisites,health,host").output
        yield rig


def digest(node, name):
    return hashlib.sha256((node / f"dev/{name}").read_bytes()).hexdigest()


def entries(rig, name, check_id):
    return [it for it in rig.verdict()["nodes"][name]["checks"] if it["id"] == check_id]


@pytest.mark.parametrize("check_id", PROGRAMS)
def test_the_real_program_is_understood(rig, check_id):
    assert {it["status"] for it in entries(rig, HEALTHY, check_id)} == {"pass"}, rig.output
    assert rig[HEALTHY].calls(PROGRAMS[check_id]) == []


def test_only_the_named_drive_was_written_and_its_ends_stay_blank(rig):
    contents = [(rig[HEALTHY] / f"dev/nvme{number}n1").read_bytes() for number in range(len(DRIVES))]
    assert [data != bytes(DRIVE_BYTES) for data in contents] == [False, True, False, False]
    assert contents[1][:EDGE_BYTES] == contents[1][-EDGE_BYTES:] == bytes(EDGE_BYTES)


def test_a_miscompare_fails(rig):
    entry = entries(rig, FAULTY, "stress.memory")[0]
    assert entry["status"] == "fail" and "miscompare" in entry["observed"]


def test_changed_data_fails_and_a_drive_in_use_is_left_alone(rig):
    rig[FAULTY].remove("usr/local/bin/stressapptest")
    output = rig.play("accept.yml", "--tags", "host", "--limit", FAULTY, acceptance_force=True, acceptance_trial=False)
    failure, *_earlier, gap = entries(rig, FAULTY, "stress.nvme")
    assert (failure["status"], failure["subject"]) == ("fail", DRIVES[1]), output.output
    assert "verify failed" in failure["observed"]
    assert "nvme2n1 may be mounted, swap or otherwise in use: Device or resource busy" in gap["observed"]
    assert "nvme3n1 holds a file system or other data" in gap["observed"]
    assert (rig[FAULTY] / "var/tmp/nvme2n1").read_bytes() == bytes(DRIVE_BYTES)
    assert digest(rig[FAULTY], "nvme3n1") == rig.swap
