"""Finds the command line of the next boot in GRUB's own files. Reads only, and runs nothing."""

from __future__ import annotations

import contextlib
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..base.cmdline import split
from ..base.machine import Machine, Unreadable

BLS_FOLDER = "/boot/loader/entries"
_IMAGE_BASED = ("/run/ostree-booted", "/usr/sbin/transactional-update")
_FROM_ELSEWHERE = re.compile(r"BOOTIF=|BOOT_IMAGE=\(?(tftp|http)|root=(live:|nfs|/dev/nfs|squash:)|boot=(casper|live)")
_VARIABLE = re.compile(r"(?<!\\)\$(?:\{(\w+)\}|(\w+))")
_FAMILIES = {"debian": "debian", "ubuntu": "debian", "rhel": "rhel", "centos": "rhel", "fedora": "rhel", "suse": "suse"}
_LEADS_SOMEWHERE = re.compile(r"(?m)^\s*(menuentry|blscfg|bls_import|configfile|source|syslinux_configfile)(\s|$)")


class EmptyMenu(Unreadable):
    """grub.cfg has no entry and names no other file, so GRUB would stop at its prompt."""


@dataclass(frozen=True)
class Entry:
    name: str
    """The file of a BLS entry, or the title of a menu entry."""
    kernel: str
    written: str
    """With GRUB's quotes and variables."""
    line: str
    """As the kernel gets it."""
    initrds: tuple[str, ...] = ()


@dataclass(frozen=True)
class BootSetup:
    family: str
    """`debian`, `rhel` or `suse`."""
    folder: str
    variables: Mapping[str, str]
    default: Entry
    bls: list[Entry]
    entries: list[Entry]
    """All that start Linux."""

    @property
    def config(self) -> str:
        return f"{self.folder}/grub.cfg"


@dataclass
class _MenuItem:
    names: list[str]
    linux: str = ""
    initrd: str = ""
    items: list[_MenuItem] = field(default_factory=list)


def expanded_words(written: str, variables: Mapping[str, str]) -> tuple[str, ...]:
    expanded = written
    for _level in range(2):  # $kernelopts may itself name $tuned_params.
        expanded = _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], ""), expanded)
    return tuple(filter(None, _words(expanded)))


def as_booted(written: str, variables: Mapping[str, str]) -> str:
    """GRUB expands variables, drops quotes, and quotes again each word that holds a space."""
    return " ".join(f'"{word}"' if " " in word else word for word in expanded_words(written, variables))


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise Unreadable(f"GRUB cannot read {text.strip()[:200]!r}: {error}") from None


def _family(machine: Machine) -> str:
    release = machine.read_text("/etc/os-release").lower()
    names = " ".join(re.findall(r"^id(?:_like)?=(.*)", release, re.MULTILINE)).replace("sles", "suse")
    for name in re.findall(r"\w+", names):
        if name in _FAMILIES:
            return _FAMILIES[name]
    raise Unreadable(f"the boot files of {names.strip() or 'this OS'} are not supported")


def _menu(config: str) -> _MenuItem:
    path = [_MenuItem([])]
    for line in map(str.strip, config.splitlines()):
        if re.match(r"(menuentry|submenu|function)\s.*\{$", line):
            words = _words(line)
            ids = [word for flag, word in zip(words, words[1:]) if flag in ("$menuentry_id_option", "--id")]
            item = _MenuItem([words[1], *ids])
            if words[0] != "function":
                path[-1].items.append(item)
            path.append(item)
        elif line == "}" and len(path) > 1:
            path.pop()
        elif found := re.match(r"(?:\$?linux|linuxefi|linux16)\s+(.*)", line):
            path[-1].linux = path[-1].linux or found[1]
        elif found := re.match(r"(?:\$?initrd|initrdefi|initrd16)\s+(.*)", line):
            path[-1].initrd = path[-1].initrd or found[1]
    return path[0]


def _entry_of(item: _MenuItem, variables: Mapping[str, str]) -> Entry:
    kernel, written = [*item.linux.split(None, 1), ""][:2]
    return Entry(item.names[0], kernel, written, as_booted(written, variables), expanded_words(item.initrd, variables))


def _menu_entries(menu: _MenuItem, variables: Mapping[str, str]) -> Iterator[Entry]:
    for item in menu.items:
        if item.linux:
            with contextlib.suppress(Unreadable):  # Only the default entry has to be understood.
                yield _entry_of(item, variables)
        yield from _menu_entries(item, variables)


def _menu_default(item: _MenuItem, choice: str, variables: Mapping[str, str]) -> Entry:
    for step in choice.split(">"):
        named = [inner for at, inner in enumerate(item.items) if step in (str(at), *inner.names)]
        # GRUB boots the first entry when the default names none.
        item = next(iter(named or item.items), _MenuItem([]))
    if not item.linux:
        raise Unreadable(f"GRUB's default entry ({choice}) does not start Linux")
    return _entry_of(item, variables)


def _bls_entries(machine: Machine, variables: Mapping[str, str]) -> list[Entry]:
    """Newest first, as in the menu."""
    entries = []
    for name in machine.listdir(BLS_FOLDER):
        if name.endswith(".conf"):
            text = machine.read_text(f"{BLS_FOLDER}/{name}")
            kernel, written, initrd = (
                " ".join(re.findall(rf"(?m)^{key}[ \t]+(.*)", text)).strip() for key in ("linux", "options", "initrd")
            )
            if kernel:
                line, initrds = as_booted(written, variables), expanded_words(initrd, variables)
                entries.append(Entry(f"{BLS_FOLDER}/{name}", kernel, written, line, initrds))
    if not entries:
        raise Unreadable(f"{BLS_FOLDER} holds no boot entry")

    def age(entry: Entry) -> tuple[bool, list[int]]:
        return "rescue" not in entry.name, [int(number) for number in re.findall("[0-9]+", entry.kernel)]

    return sorted(entries, key=age, reverse=True)


def _require_local_grub(machine: Machine) -> None:
    if marker := next(filter(machine.exists, _IMAGE_BASED), None):
        raise Unreadable(f"an image-based system ({marker}) keeps its command line in the image")
    running = split(machine.read_text("/proc/cmdline"))[0]
    if not any(token.key == "BOOT_IMAGE" for token in running) or any(_FROM_ELSEWHERE.match(t.text) for t in running):
        raise Unreadable("the running kernel was not started by GRUB from a local disk")


def _variables_and_choice(machine: Machine, folder: str, config: str) -> tuple[dict[str, str], str]:
    """GRUB's variables, and its name or number for the entry of the next boot."""
    assigned = re.findall(r"""(?m)^\s*set (\w+)=["']?(.*?)["']?\s*$""", config)
    grubenv = machine.read_text(f"{folder}/grubenv") if machine.exists(f"{folder}/grubenv") else ""
    stored = dict(re.findall(r"(?m)^(\w+)=(.*)", grubenv))
    variables = {name: value for name, value in assigned if "next_entry" not in value} | stored
    default = variables.get("default", "")
    choice = stored.get("next_entry") or (stored.get("saved_entry") if "saved_entry" in default else default)
    return variables, choice or "0"


def _bls_default(machine: Machine, entries: list[Entry], choice: str) -> Entry:
    for at, entry in enumerate(entries):
        names = (str(at), posixpath.basename(entry.name).removesuffix(".conf"))
        if choice in names or f"title {choice}\n" in machine.read_text(entry.name):
            return entry
    return entries[0]


def read_setup(machine: Machine) -> BootSetup:
    """Raises Unreadable, with the reason, for a set-up that is not understood."""
    family = _family(machine)
    _require_local_grub(machine)
    folder = "/boot/grub" if family == "debian" else "/boot/grub2"
    on_efi = machine.glob("/boot/efi/EFI/*/grub.cfg") if family == "rhel" else []  # RHEL 8 keeps it there.
    paths = [f"{folder}/grub.cfg"] if machine.exists(f"{folder}/grub.cfg") or not on_efi else on_efi
    config = "\n".join(map(machine.read_text, paths))
    if not _LEADS_SOMEWHERE.search(config):
        raise EmptyMenu(f"{paths[0]} holds no boot entry")
    variables, choice = _variables_and_choice(machine, folder, config)
    if family != "rhel":
        menu = _menu(config)
        default = _menu_default(menu, choice, variables)
        return BootSetup(family, folder, variables, default, [], list(_menu_entries(menu, variables)))
    if not re.search(r"(?m)^\s*blscfg\s*$", config):
        raise Unreadable(f"{paths[0]} does not use the entries in {BLS_FOLDER}")
    entries = _bls_entries(machine, variables)
    return BootSetup(family, folder, variables, _bls_default(machine, entries, choice), entries, entries)
