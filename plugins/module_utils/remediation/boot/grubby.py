"""Changes BLS boot entries through grubby, which replaces all tokens of a key at once."""

from __future__ import annotations

from collections.abc import Sequence

from ...base.cmdline import split
from ...base.machine import Machine
from ...collect.boot_entries import BootSetup, Entry, as_booted, read_setup
from ..changes import Changes
from ..saved import Refused, put, state_of, text_of
from .defaults import MAIN, Defaults
from .edit import SAFE_TOKEN, Wish, check_result, with_keys

NEW_KERNELS = "/etc/kernel/cmdline"


def _own(setup: BootSetup, entry: Entry) -> str:
    """The part of an entry that grubby edits: tuned's arguments stay behind their variable."""
    return entry.written.replace("$kernelopts", setup.variables.get("kernelopts", ""))


def _command(setup: BootSetup, kernel: str, keys: Sequence[str], tokens: Sequence[str]) -> list[str]:
    # To grubby, numa-balancing and numa_balancing are two keys.
    found = [text for entry in setup.bls for text in with_keys(_own(setup, entry), keys)]
    for text in [*found, *tokens]:
        if not SAFE_TOKEN.fullmatch(text):
            raise Refused(f"grubby would damage {text}, which is in a boot entry: edit the entry by hand")
    spellings = sorted({text.partition("=")[0] for text in found})
    options = {"--update-kernel": kernel, "--remove-args": " ".join(spellings), "--args": " ".join(tokens)}
    return ["grubby", *(f"{name}={value}" for name, value in options.items() if value)]


def set_keys(changes: Changes, setup: BootSetup, keys: Sequence[str], tokens: dict[str, list[str]]) -> None:
    """Give each entry its own `tokens` for these keys, and leave the files under /etc as they are."""
    machine = changes.machine
    for entry in setup.bls:
        if split(_own(setup, entry))[1]:
            raise Refused(f"{entry.name} has `--`, and grubby would add arguments after it, where they do nothing")
    common = tokens[setup.default.name]
    commands = [_command(setup, "ALL", keys, common)]
    for entry in setup.bls:
        if tokens[entry.name] != common:
            kernel = entry.kernel if entry.kernel.startswith("/boot/") else f"/boot{entry.kernel}"
            commands.append(_command(setup, kernel, keys, tokens[entry.name]))
    changes.keep([*(entry.name for entry in setup.bls), f"{setup.folder}/grubenv"], generated=True)
    changes.keep([MAIN, NEW_KERNELS])
    # grubby copies one line over both variables of /etc/default/grub, so its edits there are discarded.
    spared = {path: state_of(machine, path) for path in map(machine.realpath, (MAIN, NEW_KERNELS))}
    for command in commands:
        changes.run(command)
    if not changes.preview:
        for path, state in spared.items():
            put(machine, path, state)


def _files_for_new_kernels(machine: Machine, setup: BootSetup, wish: Wish) -> dict[str, str]:
    """The new text of each that must change."""
    texts = Defaults(machine, setup).edited(wish)[0] if machine.exists(MAIN) else {}
    # Without this file a new kernel inherits the running line, which lacks the arguments until the reboot.
    template = text_of(machine, NEW_KERNELS).strip()
    if template and wish.unmet(template) and wish.unmet(f"{template} {setup.variables.get('tuned_params', '')}"):
        texts[NEW_KERNELS] = wish.applied_to(template) + "\n"
    return texts


def write(changes: Changes, setup: BootSetup, wish: Wish) -> str:
    """Returns the line of the next boot."""
    machine = changes.machine
    texts = _files_for_new_kernels(machine, setup, wish)
    keys = sorted({key for entry in setup.bls for key in wish.keys_changed_in(entry.line)})
    tokens, expected = {}, {}
    for entry in setup.bls:
        own = _own(setup, entry)
        tokens[entry.name] = with_keys(wish.applied_to(own), keys)
        others = [token.text for token in split(own)[0] if token.key not in keys]
        expected[entry.name] = as_booted(" ".join(others + tokens[entry.name]), setup.variables)
        if keys:
            tuned = " (with tuned's arguments)" if "tuned_params" in own else ""
            check_result(wish, entry.line, expected[entry.name], entry.name + tuned)
            changes.show(entry.name, entry.line, expected[entry.name])
    if keys:
        set_keys(changes, setup, keys, tokens)
    for path, text in texts.items():
        changes.write(path, text)
    if changes.preview:
        return expected[setup.default.name] if keys else setup.default.line
    after = read_setup(machine)
    lines = {entry.name: entry.line for entry in after.bls}
    for entry in setup.bls:
        check_result(wish, entry.line, lines.get(entry.name, ""), entry.name)
    return after.default.line
