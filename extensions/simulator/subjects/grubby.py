"""grubby, as RHEL 8 and 9 ship it for BLS entries: with its habit of replacing every token of a key."""

from __future__ import annotations

import re

from ..node import Node
from ..standin import complain, option
from .grub import DEFAULTS, ENTRIES, environment, folder


def update_arguments(line: str, remove: str, add: str) -> str:
    """Removal matches whole tokens, or a bare key. Each added key first removes its namesakes."""
    gone = {*remove.split(), *(word.partition("=")[0] for word in add.split())}
    kept = [word for word in line.split() if word not in gone and word.partition("=")[0] not in gone]
    return " ".join(kept + add.split())


def _update_all(node: Node, remove: str, add: str) -> None:
    variables = environment(node)
    if "kernelopts" in variables:
        variables["kernelopts"] = update_arguments(variables["kernelopts"], remove, add)
        lines = "".join(f"{name}={value}\n" for name, value in variables.items())
        node.write(f"{folder(node)}/grubenv", f"# GRUB Environment Block\n{lines}".ljust(1024, "#").encode())
    if node.exists("etc/kernel/cmdline"):
        node.write("etc/kernel/cmdline", update_arguments(node.read("etc/kernel/cmdline"), remove, add))
    text = node.read(DEFAULTS, "")
    if found := re.findall(r'(?m)^GRUB_CMDLINE_LINUX="(.+)"', text):
        line = f'GRUB_CMDLINE_LINUX="{update_arguments(found[-1], remove, add)}"'
        node.write(DEFAULTS, re.sub(r"(?m)^GRUB_CMDLINE_LINUX.*", lambda _old: line, text))


def grubby(node: Node, argv: list[str]) -> int:
    kernel, remove, add = (option(argv, name) for name in ("--update-kernel", "--remove-args", "--args"))
    if not kernel:
        return complain("no action specified")
    entries = {f"{ENTRIES}/{name}": node.read(f"{ENTRIES}/{name}") for name in node.listdir(ENTRIES)}
    chosen = [
        path for path, text in entries.items() if kernel == "ALL" or f"linux {kernel.removeprefix('/boot')}\n" in text
    ]
    if not chosen:
        return complain(f"The param {kernel} is incorrect")
    if kernel == "ALL":
        _update_all(node, remove, add)
    shared = environment(node).get("kernelopts", "")
    for path in chosen:
        if node.knobs("grub").get("disk_full") and path == chosen[-1]:
            return complain("sed: couldn't flush: No space left on device")
        options = re.findall(r"(?m)^options (.*)", entries[path])[0]
        if kernel != "ALL" or "$kernelopts" not in options:
            updated = update_arguments(options.replace("$kernelopts", shared), remove, add)
            node.replace(path, f"options {options}", f"options {updated}")
    return 0


def build(node: Node) -> None:
    if node.spec["os"] != "rhel":
        node.remove("usr/sbin/grubby")


PROGRAMS = {"usr/sbin/grubby": grubby}
