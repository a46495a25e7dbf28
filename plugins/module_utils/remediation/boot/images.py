"""Tells whether the entry that boots next has its kernel, its initrd and the GPU driver."""

from __future__ import annotations

import os
import posixpath
import re

from ...base.cmdline import split
from ...base.machine import Machine, Unreadable
from ...collect.boot_entries import BootSetup, EmptyMenu, Entry, expanded_words, read_setup

# initramfs-tools and dracut both leave this folder behind.
_LEFT_BY_AN_INITRD = "/run/initramfs"
_MICROCODE = re.compile(r"ucode|microcode|-uc\.img")


def _flaw(machine: Machine, path: str) -> str:
    """GRUB's paths begin at the top of a partition, so they may lack /boot, or have a subvolume before it."""
    parts = re.sub(r"^\(.*?\)", "", path).strip("/").split("/")
    for tail in ("/".join(parts[start:]) for start in range(len(parts))):
        for place in (f"/boot/{tail}", f"/{tail}"):
            if os.path.isfile(located := machine.locate(place)):
                return "" if os.path.getsize(located) else "empty"
    return "missing"


def _has_initrd(entry: Entry) -> bool:
    return any(not _MICROCODE.search(posixpath.basename(path)) for path in entry.initrds)


def _runs_on_an_initrd(machine: Machine, setup: BootSetup) -> bool:
    """The menu alone cannot say, since it may have been generated again after the running kernel lost its initrd."""
    running = split(machine.read_text("/proc/cmdline"))[0]
    images = {posixpath.basename(token.text) for token in running if token.key == "BOOT_IMAGE"}
    own = [entry for entry in setup.entries if posixpath.basename(entry.kernel) in images]
    return machine.exists(_LEFT_BY_AN_INITRD) or any(map(_has_initrd, own))


def _lacks_amdgpu(machine: Machine, entry: Entry) -> bool:
    """As after an update of the kernel for which DKMS could not build it."""

    def modules_of(release: str | None) -> str | None:
        return machine.read_value(f"/lib/modules/{release}/modules.dep")

    now = modules_of(machine.read_value("/proc/sys/kernel/osrelease")) or ""
    then = modules_of(posixpath.basename(entry.kernel).partition("-")[2])
    return "/amdgpu.ko" in now and then is not None and "/amdgpu.ko" not in then


def boot_problem(machine: Machine) -> str:
    """Why the next boot would fail. Empty if it would not, or if the boot loader cannot be read."""
    try:
        setup = read_setup(machine)
        entry = setup.default
        subject = f"the entry that boots next ({entry.name})"
        for kind, paths in (("kernel", expanded_words(entry.kernel, setup.variables)[:1]), ("initrd", entry.initrds)):
            for path in paths:
                if flaw := _flaw(machine, path):
                    return f"{subject} needs the {kind} {path}, which is {flaw}"
        if not _has_initrd(entry) and _runs_on_an_initrd(machine, setup):
            return f"{subject} has no initrd for {entry.kernel}, though the running kernel had one"
        if _lacks_amdgpu(machine, entry):
            return f"{subject} has no amdgpu module for {entry.kernel}, though the running kernel has one"
    except EmptyMenu as problem:
        return str(problem)
    except Unreadable:
        pass
    return ""
