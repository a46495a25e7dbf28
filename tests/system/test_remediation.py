"""remediate.yml over ssh and sudo, with the real update-grub and a reboot that ends the connection."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.node_files import snapshot

CACHE = Path(__file__).parents[2] / ".cache/grub"
PACKAGES = ("grub-common", "grub2-common", "libdevmapper1.02.1")
# The real one needs a block device.
GRUB_PROBE = """#!/bin/sh
case "$*" in
*--target=device*) echo /dev/mapper/system-root ;;
*--target=fs | *--target=fs\\ *) echo ext2 ;;
*--target=drive*) echo '(hd0)' ;;
esac
"""
ARGUMENTS = {"pci=realloc=off", "pci=bfsort", "iommu=pt", "numa_balancing=disable", "modprobe.blacklist=amdgpu"}


@pytest.fixture
def real_grub(tmp_path):
    """Unpacked and never installed, so that it exists only inside the node."""
    CACHE.mkdir(parents=True, exist_ok=True)
    for package in PACKAGES:
        if not list(CACHE.glob(f"{package}_*.deb")):
            subprocess.run(["apt-get", "download", package], cwd=CACHE, check=True)
        subprocess.run(["dpkg", "-x", next(CACHE.glob(f"{package}_*.deb")), tmp_path], check=True)

    def unpack_into(node):
        unwanted = shutil.ignore_patterns("doc", "locale", "man", "grub-install")
        for source, target in (("usr", "usr"), ("lib", "usr/lib"), ("etc/grub.d", "etc/grub.d")):
            if (tmp_path / source).exists():
                shutil.copytree(tmp_path / source, node / target, ignore=unwanted, symlinks=True, dirs_exist_ok=True)
        node.write("usr/sbin/grub-probe", GRUB_PROBE, 0o755)
        for image in ("vmlinuz", "initrd.img"):
            node.write(f"boot/{image}-{node.read('proc/sys/kernel/osrelease')}", "an image")

    return unpack_into


def test_the_real_update_grub_a_reboot_and_a_rollback(start_rig, real_grub):
    rig = start_rig(1, {"node01": ["fresh_install_arguments", "c2_state_on"]}, prepare=real_grub)
    node = rig["node01"]
    node.ssh("sudo update-grub")
    assert "### BEGIN /etc/grub.d/10_linux ###" in node.read("boot/grub/grub.cfg")
    watched = ("boot", "etc/default", "etc/tmpfiles.d", "etc/systemd")
    before, first_boot = snapshot(node, watched), node.boot_id

    run = rig.play("remediate.yml", acceptance_reboot=True)
    assert run.returncode == 0, run.output
    booted = set(node.ssh("cat /proc/cmdline").stdout.split())
    assert booted >= ARGUMENTS | {"pci=noaer", "console=ttyS0"} and "iommu=nopt" not in booted
    assert node.boot_id != first_boot and node.exists("sys/module/amdgpu")

    run = rig.play("playbooks/rollback.yml", acceptance_reboot=True)
    assert run.returncode == 0, run.output
    assert snapshot(node, watched) == before
    assert not ARGUMENTS & set(node.ssh("cat /proc/cmdline").stdout.split())
    assert len(node.calls("reboot")) == 2
