"""Puts the boot files back: byte for byte, except where an old menu could name a kernel that is gone."""

from __future__ import annotations

import posixpath
import re

from ...base.machine import Machine, Unreadable
from ...collect.boot_entries import BLS_FOLDER, read_setup
from ..changes import Changes
from ..saved import Refused, SavedFile, state_of
from . import grubby
from .edit import with_keys


def regenerate(changes: Changes, config: str) -> None:
    changes.keep([config], generated=True)
    debian = config == "/boot/grub/grub.cfg"
    changes.run(["update-grub"] if debian else ["grub2-mkconfig", "-o", changes.machine.locate(config)])


def _is_cut_short(machine: Machine, path: str, file: SavedFile) -> bool:
    present = state_of(machine, path)
    text = present.text.rstrip()
    wholes = [state.text.rstrip() for state in (file.before, file.after) if state]
    unclosed = len(re.findall(r"(?m)\{$", text)) > len(re.findall(r"(?m)^\s*\}", text))
    return present.exists and ("\0" in text or unclosed or any(it != text and it.startswith(text) for it in wholes))


def _why_unreadable(machine: Machine) -> str:
    try:
        read_setup(machine)
    except Unreadable as problem:
        return str(problem)
    return ""


def _restore_menu(changes: Changes, config: str) -> None:
    """The saved menu is better than a damaged one even if it is out of date, so it stays if no new one can be made."""
    changes.restore()
    linux_lines = re.findall(r"(?m)^\s*\$?linux\w*\s+(\S+)", changes.saved.files[config].before.text)
    installed = changes.machine.glob("/boot/vmlinuz-*")
    if set(map(posixpath.basename, linux_lines)) != set(map(posixpath.basename, installed)):
        try:
            regenerate(changes, config)
        except Refused:
            changes.restore()


def _follow_menu(changes: Changes, overtaken: list[str]) -> None:
    setup = read_setup(changes.machine)
    changes.restore(leave=overtaken)
    if overtaken:
        regenerate(changes, setup.config)
        root = with_keys(setup.default.line, ["root"])
        if not changes.preview and with_keys(read_setup(changes.machine).default.line, ["root"]) != root:
            raise Refused(f"the new {setup.config} names another root file system")


def put_back(changes: Changes, keys: list[str], old_line: str, force: bool) -> None:
    machine, known = changes.machine, set(changes.saved.files)
    generated = {path: file for path, file in changes.changed_since().items() if file.generated}
    newer = [path for path in machine.glob(f"{BLS_FOLDER}/*.conf") if machine.realpath(path) not in known]
    if not generated and not newer:
        changes.restore()
        return
    cut = [path for path, file in generated.items() if _is_cut_short(machine, path, file)]
    menu = next((path for path in generated if path.endswith("/grub.cfg")), None)
    unreadable = _why_unreadable(machine)
    if not force and (unreadable or (cut and not menu)):
        problem = unreadable or f"{', '.join(cut)} is cut short"
        raise Refused(f"{problem}: force the rollback to put the saved boot files back")
    if force and menu and (cut or unreadable):
        _restore_menu(changes, menu)
        return
    if not unreadable and not read_setup(machine).bls:
        _follow_menu(changes, list(generated))
        return
    overtaken = set(generated) - set(cut)
    changes.restore(leave=known - set(cut))  # grubby needs whole entries to work on.
    if _why_unreadable(machine):
        changes.restore(leave=[path for path in overtaken if not machine.exists(path)])
        return
    if keys and (overtaken or newer):
        setup = read_setup(machine)
        grubby.set_keys(changes, setup, keys, {entry.name: with_keys(old_line, keys) for entry in setup.bls})
    changes.restore(leave=[*overtaken, *(set(changes.saved.files) - known)])
