"""Reads, stages and restores kernel arguments. Running, next boot and wanted are kept apart throughout."""

from __future__ import annotations

from typing import TypedDict

from ...base.cmdline import Unmet
from ...base.machine import Machine, Unreadable
from ...collect.boot_entries import BootSetup, read_setup
from ..changes import ChangeResult, Changes, changing
from ..saved import Refused
from . import grubby
from .defaults import Defaults
from .edit import Wish, check_result, with_keys, words
from .images import boot_problem
from .rollback import put_back, regenerate

TOPIC = "kernel"


class RunningLine(TypedDict):
    line: str
    unmet: list[Unmet]


class NextLine(TypedDict):
    line: str | None
    unmet: list[Unmet] | None
    unreadable: str | None


class Report(TypedDict):
    running: RunningLine
    next_boot: NextLine
    reboot_required: bool


class Result(Report, ChangeResult):
    pass


def _report(machine: Machine, wish: Wish, next_line: str | None, unsupported: str | None = None) -> Report:
    line = machine.read_text("/proc/cmdline").strip()
    running = wish.unmet(line)
    staged = wish.unmet(next_line) if next_line is not None else None
    cured = staged is not None and {entry["argument"] for entry in running} - {entry["argument"] for entry in staged}
    return {
        "running": {"line": line, "unmet": running},
        "next_boot": {"line": next_line, "unmet": staged, "unreadable": unsupported},
        "reboot_required": bool(cured),
    }


def read(machine: Machine, wish: Wish) -> Report:
    try:
        return _report(machine, wish, read_setup(machine).default.line)
    except Unreadable as error:
        return _report(machine, wish, None, str(error))


def _write_menu(changes: Changes, setup: BootSetup, wish: Wish) -> str:
    before = setup.default.line
    defaults = Defaults(changes.machine, setup)
    texts, configured = defaults.edited(wish)
    if not texts and not wish.unmet(before):
        return before
    if defaults.line and f" {defaults.line} " in f" {before} ":
        expected = f" {before} ".replace(f" {defaults.line} ", f" {configured} ", 1).strip()
    else:  # grub.cfg is stale, so it will also gain what others have configured.
        kept = words(wish.without_conflicts(before))
        expected = " ".join([*(word for word in kept if word not in words(configured)), configured])
    place = f"the default entry of {setup.config}"
    check_result(wish, before, expected, place)
    for path, text in texts.items():
        changes.write(path, text)
    # A new menu makes the newest kernel the default, even one that was only half installed.
    was_sound = not boot_problem(changes.machine)
    regenerate(changes, setup.config)
    if was_sound and (problem := boot_problem(changes.machine)):
        raise Refused(f"with a new {setup.config}, {problem}: repair or remove that kernel first")
    after = expected if changes.preview else read_setup(changes.machine).default.line
    check_result(wish, before, after, place)
    changes.show(place, before, after)
    return after


def stage(machine: Machine, wish: Wish, preview: bool) -> Result:
    wish.validate()
    with changing(machine, TOPIC, preview) as changes:
        setup = read_setup(machine)
        notes = changes.saved.notes
        if keys := {key for entry in [setup.default, *setup.bls] for key in wish.keys_changed_in(entry.line)}:
            notes.pop("restored_keys", None)
            notes.setdefault("line", setup.default.line)
            notes["keys"] = sorted({*keys, *notes.get("keys", [])})
        after = (grubby.write if setup.bls else _write_menu)(changes, setup, wish)
    return {**_report(machine, wish, after), **changes.result()}


def restore(machine: Machine, preview: bool, force: bool = False) -> Result:
    with changing(machine, TOPIC, preview) as changes:
        notes = changes.saved.notes
        keys = notes.get("keys") or notes.get("restored_keys", [])
        if changes.saved.files:
            if not force:
                changes.refuse_to_lose_edits()
            put_back(changes, keys, notes.get("line", ""), force)
            changes.forget({"restored_keys": keys})
    report = read(machine, Wish())
    if preview and changes.changed:
        report["next_boot"]["line"] = notes.get("line", report["next_boot"]["line"])
    running, staged = report["running"]["line"], report["next_boot"]["line"]
    report["reboot_required"] = staged is not None and with_keys(running, keys) != with_keys(staged, keys)
    return {**report, **changes.result()}
