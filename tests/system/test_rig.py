"""The rig itself: other tests rely on these properties, and so does the machine that runs them."""

import json
from pathlib import Path

import pytest

from tests.system.rig import STATE_FOLDER, wait_until


@pytest.fixture(scope="module")
def rig(start_module_rig):
    return start_module_rig(2, {"node02": ["pcie_slow_bridge"]})


def test_the_login_is_unprivileged_until_sudo(rig):
    node = rig["node01"]
    assert node.ssh("id -un; sudo -n id -un; hostname").stdout.split() == ["tester", "root", "node01"]
    node.refuse_sudo()
    assert node.ssh("sudo -n true", check=False).returncode == 1
    node.allow_sudo()


def test_files_and_programs_are_at_their_real_paths(rig):
    node = rig["node02"]
    assert len(json.loads(node.ssh("/opt/rocm/bin/amd-smi list --json").stdout)) == 8
    assert "Speed 16GT/s (downgraded)" in node.ssh("sudo lspci -vv -s 01:00.0").stdout
    node.write("proc/cmdline", "ro edited")
    node.write("etc/new-file", "new")
    assert node.ssh("cat /proc/cmdline /etc/new-file").stdout == "ro edited\nnew\n"


def test_the_real_kernel_and_disks_are_out_of_reach(rig):
    node = rig["node01"]
    assert "sysfs" not in node.ssh("cat /proc/mounts").stdout
    assert "proc" not in node.ssh("stat -f -c %T /proc/sys/kernel /proc/irq").stdout
    assert node.ssh("sudo find /dev -type b").stdout == ""
    assert node.ssh("sudo mount -t tmpfs tmpfs /mnt", check=False).returncode != 0
    for program in ("reboot", "shutdown", "modprobe", "sysctl", "systemctl"):
        found = node.ssh(f"sudo sh -c 'cat $(command -v {program}) </dev/null' | head -c 300 | tr -cd '[:print:]'")
        assert not found.stdout or "stand-in" in found.stdout


def test_nodes_reach_each_other_and_nothing_else(rig):
    assert rig["node01"].ssh("ssh node02 hostname; sudo ssh node02 id -un").stdout.split() == ["node02", "root"]
    assert "default" not in rig.run(["ip", "route"]).stdout


@pytest.mark.parametrize("from_inside", [False, True])
def test_a_reboot_ends_processes_and_keeps_files(rig, from_inside):
    node = rig["node01"]
    before = node.boot_id
    node.ssh("touch kept; setsid sleep 600 </dev/null >/dev/null 2>&1 &")
    if from_inside:
        node.ssh("sudo reboot", check=False)
        node.wait_for_boot(other_than=before)
    else:
        node.reboot()
    assert node.ssh("cat kept /proc/sys/kernel/random/boot_id").stdout.strip() == node.boot_id != before
    assert "sleep" not in node.ssh("cat /proc/[0-9]*/comm", check=False).stdout


def test_a_link_can_be_cut_and_restored(rig):
    node = rig["node02"]
    node.cut_link()
    assert rig.run(["ssh", *rig.ssh_options, "-o", "ConnectTimeout=1", "node02", "true"], check=False).returncode == 255
    node.restore_link()
    assert node.ssh("echo back").stdout == "back\n"


def test_the_state_folder_can_be_filled(rig):
    node, write = rig["node02"], f"sudo sh -c 'echo text > {STATE_FOLDER}/file'"
    node.use_small_disk(1)
    node.fill_disk()
    assert node.ssh(write, check=False).returncode != 0
    node.free_disk()
    assert node.ssh(write, check=False).returncode == 0


def test_a_second_rig_runs_beside_the_first_and_leaves_nothing(rig, start_rig):
    other = start_rig(1, os_name="rhel")
    assert "ID=rhel" in other["node01"].ssh("cat /etc/os-release").stdout
    assert "ID=ubuntu" in rig["node01"].ssh("cat /etc/os-release").stdout
    pid = other["node01"].pid
    other.stop()
    wait_until(lambda: not Path(f"/proc/{pid}").exists(), "the node to end")
    assert str(other.folder) not in Path("/proc/mounts").read_text()
