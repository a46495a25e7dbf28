"""A remedy leaves a node that boots and has its driver, and a forced rollback mends what was half written."""

import re

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation import os_settings
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.arguments import restore, stage
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.driver import would_lose_driver
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.edit import Wish
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.images import boot_problem
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.saved import Refused

from extensions.simulator.subjects import grub
from extensions.simulator.subjects.tuning import SITE_UNIT
from tests.kernel_lines import MI355X
from tests.node_files import snapshot

SYSTEMS = pytest.mark.parametrize("system", ["ubuntu", "rhel", "sles"])
MENU, NEWER = "boot/grub/grub.cfg", "9.1.0-1-generic"


def problem(node):
    return boot_problem(Machine(node.root))


def apply(node):
    return stage(Machine(node.root), Wish(MI355X), preview=False)


def release(node):
    return node.read("proc/sys/kernel/osrelease")


def default_file(node):
    saved = grub.environment(node).get("saved_entry")
    return f"{grub.ENTRIES}/{saved}.conf" if saved else f"{grub.folder(node)}/grub.cfg"


def edit(node, pattern, new, count=0):
    text, changed = re.subn(pattern, new, node.read(default_file(node)), count=count)
    assert changed
    node.write(default_file(node), text)


@SYSTEMS
@pytest.mark.parametrize("kind", ["kernel", "initrd"])
def test_an_image_that_is_empty_or_missing_is_named(node, kind):
    assert problem(node) == ""
    path = f"boot/vmlinuz-{release(node)}" if kind == "kernel" else grub.initrd_of(node, release(node))
    node.write(path, b"")
    assert re.search(f"needs the {kind} .*{release(node)}.*, which is empty", problem(node))
    node.remove(path)
    assert problem(node).endswith("which is missing")


@SYSTEMS
@pytest.mark.parametrize("left", ["", "initrd /boot/amd-ucode.img"])
def test_an_entry_needs_an_initrd_only_if_the_running_kernel_had_one(node, left):
    node.write("boot/amd-ucode.img", "microcode")
    edit(node, r"(?m)^\s*initrd\s.*", left)
    assert "has no initrd" in problem(node)
    node.remove("run/initramfs")
    assert problem(node) == ""


def test_the_running_kernel_s_own_entry_shows_that_it_has_an_initrd(node):
    node.remove("run/initramfs")
    node.write(f"boot/vmlinuz-{NEWER}", "a kernel")
    grub.mkconfig(node, ["update-grub"])
    assert f"no initrd for /boot/vmlinuz-{NEWER}" in problem(node)
    node.write("boot/grub/grubenv", "next_entry=1>2")
    assert problem(node) == ""


def test_a_new_kernel_needs_the_gpu_driver(node):
    node.write(f"boot/vmlinuz-{NEWER}", "a kernel")
    node.write(grub.initrd_of(node, NEWER), "an initrd")
    grub.mkconfig(node, ["update-grub"])
    node.write(f"lib/modules/{release(node)}/modules.dep", "updates/dkms/amdgpu.ko.zst: updates/dkms/amdttm.ko.zst")
    assert problem(node) == ""
    node.write(f"lib/modules/{NEWER}/modules.dep", "kernel/fs/xfs/xfs.ko.zst:")
    assert f"no amdgpu module for /boot/vmlinuz-{NEWER}" in problem(node)
    node.append(f"lib/modules/{NEWER}/modules.dep", "updates/dkms/amdgpu.ko.zst:")
    assert problem(node) == ""


@pytest.mark.parametrize(
    "prefix", ["", "/@/boot", "/@/.snapshots/1/snapshot/boot", "/BOOT/a@", "(hd0,gpt2)", "($root)"]
)
def test_a_separate_boot_partition_and_subvolumes_are_healthy(node, prefix):
    edit(node, "/boot/", f"{prefix}/")
    assert problem(node) == ""


def test_a_boot_loader_that_cannot_be_read_is_no_obstacle_but_an_empty_menu_is(node):
    node.write(MENU, "configfile $prefix/other.cfg")
    assert problem(node) == ""
    node.write(MENU, b"")
    assert "holds no boot entry" in problem(node)
    node.remove(MENU)
    assert problem(node) == ""


def test_a_new_menu_may_not_make_a_half_installed_kernel_the_default(node):
    node.write(f"boot/vmlinuz-{NEWER}", "a kernel")
    before = snapshot(node)
    with pytest.raises(Refused, match=f"no initrd for /boot/vmlinuz-{NEWER}.*as they were"):
        apply(node)
    assert snapshot(node) == before
    grub.write_images(node, NEWER)
    assert apply(node)["changed"]


@SYSTEMS
def test_our_blacklist_loses_the_driver_until_something_loads_it(node):
    machine = Machine(node.root)
    node.remove(SITE_UNIT)
    assert not would_lose_driver(machine)
    apply(node)
    assert would_lose_driver(machine)
    grub.on_boot(node)
    assert would_lose_driver(machine)
    node.write("sys/module/amdgpu/initstate", "live")
    os_settings.fix(machine, ["amdgpu"], os_settings.Wanted(), preview=False)
    assert not would_lose_driver(machine)


def test_a_site_that_blacklists_the_driver_and_loads_it_by_hand_loses_nothing(node):
    node.remove(SITE_UNIT)
    grub.install(node, "modprobe.blacklist=amdgpu")
    assert would_lose_driver(Machine(node.root))
    node.write("proc/cmdline", grub.generated_line(node))
    apply(node)
    assert not would_lose_driver(Machine(node.root))


@SYSTEMS
def test_a_forced_rollback_restores_a_file_wherever_it_was_cut(node):
    before, path = snapshot(node), default_file(node)
    for share in (0, 0.2, 0.35, 0.45, 0.7, 0.9):
        apply(node)
        whole = (node / path).read_bytes()
        (node / path).write_bytes(whole[: int(len(whole) * share)])
        damaged = snapshot(node)
        assert restore(Machine(node.root), preview=True, force=True)["changed"] and snapshot(node) == damaged
        restore(Machine(node.root), preview=False, force=True)
        assert snapshot(node) == before, share


@SYSTEMS
def test_a_plain_rollback_says_that_force_would_restore_it(node):
    apply(node)
    node.write(default_file(node), node.read(default_file(node))[:150])
    with pytest.raises(Refused, match="force the rollback"):
        restore(Machine(node.root), preview=False)


@pytest.mark.parametrize("disk_full", [False, True])
def test_the_restored_menu_follows_a_new_kernel_if_the_generator_works(node, disk_full):
    saved = node.read(MENU)
    apply(node)
    grub.write_images(node, NEWER)
    node.write(MENU, b"\0" * 512)
    node.set_knobs("grub", disk_full=disk_full)
    restore(Machine(node.root), preview=False, force=True)
    assert node.read(MENU) == saved if disk_full else NEWER in node.read(MENU)
    assert problem(node) == "" and "bfsort" not in node.read(MENU)
