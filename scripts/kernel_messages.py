"""Draws the messages out of a Linux source tree or tarball, and lists those that the log checks have no category for.

python -m scripts.kernel_messages linux-source-7.2.tar.xz
"""

from __future__ import annotations

import argparse
import re
import sys
import tarfile
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from plugins.module_utils.collect.kernel_log.scan import LogScan

ADDRESS = "0000:05:00.0"
ERROR, WARNING, INFO = 3, 4, 6


class Area(NamedTuple):
    name: str
    files: str
    device: str
    """What the kernel puts before a message about one of this driver's devices."""
    module: str = ""
    """What it puts before any other message, where the file does not say."""


_GPU = f"amdgpu {ADDRESS}"
AREAS = (
    *(Area("amdgpu", f"drivers/gpu/drm/amd/{part}/*", _GPU, "amdgpu: ") for part in ("amdgpu", "ras", "pm/swsmu")),
    Area("amdgpu", "drivers/gpu/drm/amd/pm/amdgpu_*", _GPU, "amdgpu: "),
    Area("amdkfd", "drivers/gpu/drm/amd/amdkfd/*", _GPU, "amdgpu: "),
    *(Area("AER", f"drivers/pci/pcie/{name}.c", f"pcieport {ADDRESS}") for name in ("aer", "dpc", "edr", "err", "tlp")),
    Area("APEI", "drivers/acpi/apei/*", "GHES GHES.0"),
    Area("APEI", "arch/x86/kernel/acpi/apei.c", ""),
    Area("MCE", "arch/x86/kernel/cpu/mce/*", "", "mce: "),
    Area("MCE", "drivers/edac/mce_amd.c", ""),
    Area("MCE", "mm/memory-failure.c", ""),
    Area("AMD platform", "drivers/edac/amd64_edac.c", "", "EDAC amd64: "),
    Area("AMD platform", "drivers/ras/*", ""),
    Area("AMD platform", "drivers/iommu/amd/*", f"pci {ADDRESS}"),
    Area("AMD platform", "drivers/platform/x86/amd/hsmp/*", "amd_hsmp amd_hsmp"),
    Area("AMD platform", "arch/x86/kernel/cpu/amd.c", ""),
    Area("AMD platform", "arch/x86/kernel/amd_n*", ""),
    Area("mlx5", "drivers/net/ethernet/mellanox/mlx5/core/*", f"mlx5_core {ADDRESS}"),
    Area("mlx5", "drivers/infiniband/hw/mlx5/*", "infiniband mlx5_0"),
    Area("bnxt", "drivers/net/ethernet/broadcom/bnxt/*", f"bnxt_en {ADDRESS}"),
    Area("bnxt", "drivers/infiniband/hw/bnxt_re/*", f"bnxt_en {ADDRESS}"),
    Area("ionic", "drivers/net/ethernet/pensando/ionic/*", f"ionic {ADDRESS}"),
    Area("ionic", "drivers/infiniband/hw/ionic/*", f"ionic {ADDRESS}"),
)
_LEVELS = {"emerg": 0, "alert": 1, "crit": 2, "err": ERROR, "error": ERROR, "warn": WARNING, "warning": WARNING}
_LEVELS |= {"notice": 5, "info": INFO, "event_log": INFO}
_LEVEL = "|".join(_LEVELS)
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_CALL = re.compile(
    rf"\b(?:(?P<family>\w+?)_(?P<level>{_LEVEL})(?:_once|_ratelimited|_rl|_probe)?\s*\("
    rf"|(?P<plain>printk)\w*\s*\(\s*KERN_(?P<stated>{_LEVEL})\b|aer_printk\()"
    rf'(?P<text>[^";{{}}]{{0,120}}?(?:{_STRING}(?:\s*[A-Z_]*\s*(?="))?)+)',
    re.IGNORECASE,
)
_DEFINITION = re.compile(rf"^#\s*define\s+(\w+)(?:\(fmt\))?[ \t]+(pr_fmt|(?:KBUILD_MODNAME\s*)?{_STRING})", re.M)
_CONVERSION = re.compile(r"%[-+ #0]*[\d*]*(?:\.[\d*]+)?(?:hh?|ll?|[zLt])?(p[A-Za-z0-9]*|[a-zA-Z%])")
_FAMILIES = re.compile(r"pr|printk|dev|drm(_dev)?|pci|net(dev|if)|ibdev|mlx5_(core|ib)|esw|ras(_dev)?|amd64", re.I)


class Message(NamedTuple):
    area: str
    place: str
    priority: int
    text: str


def _area_of(path: str) -> Area | None:
    return next((area for area in AREAS if fnmatch(path, area.files)), None) if path.endswith(".c") else None


def sources(tree: Path) -> Iterator[tuple[Area, str, str]]:
    """Each file's area, its path inside the tree, and its text. A tarball is read as a stream and never unpacked."""
    if tree.is_dir():
        for file in sorted(tree.rglob("*.c")):
            if area := _area_of(path := file.relative_to(tree).as_posix()):
                yield area, path, file.read_text(errors="replace")
        return
    with tarfile.open(tree, "r|*") as archive:
        for member in archive:
            path = member.name.removeprefix("./").partition("/")[2]
            if member.isfile() and (area := _area_of(path)) and (content := archive.extractfile(member)):
                yield area, path, content.read().decode(errors="replace")


def _joined(code: str, macros: dict[str, str]) -> str:
    """The value of a run of string literals and the macros between them."""
    pieces = re.findall(rf"{_STRING}|\b[A-Z][A-Z_]+\b", code)
    text = "".join(piece[1:-1] if piece.startswith('"') else macros.get(piece, "") for piece in pieces)
    return re.sub(r"\\(.)", lambda escape: {"n": " ", "t": " "}.get(escape[1], escape[1]), text)


def _filled(text: str) -> str:
    return _CONVERSION.sub(lambda field: {"%": "%", "s": "X", "c": "X"}.get(field[1], "1"), text).strip()


def _prefix(family: str, priority: int, area: Area, macros: dict[str, str]) -> str:
    drm = "[drm] *ERROR* " if priority <= ERROR else "[drm] "
    if family == "DRM":
        return "[drm:function [amdgpu]] *ERROR* " if priority <= ERROR else drm
    if family.lower().startswith("drm"):
        return f"{area.device}: {drm}"
    if family in ("pr", "amd64"):
        return macros.get("pr_fmt", area.module)
    if family == "printk":
        return ""
    return f"{area.device}: {macros.get('dev_fmt', area.module)}"


def messages(area: Area, path: str, code: str) -> Iterator[Message]:
    macros = {"HW_ERR": "[Hardware Error]: ", "FW_BUG": "[Firmware Bug]: ", "FW_WARN": "[Firmware Warn]: "}
    macros["KBUILD_MODNAME"] = Path(path).stem
    definitions = list(_DEFINITION.finditer(code))
    for call in _CALL.finditer(code):
        while definitions and definitions[0].start() < call.start():
            name, value = definitions.pop(0).groups()
            macros[name] = macros.get("pr_fmt", "") if value == "pr_fmt" else _joined(value, macros)
        # AER chooses its level as it runs, and this is the higher one.
        family = call["family"] or call["plain"] or "pci"
        priority = _LEVELS[(call["level"] or call["stated"] or "err").lower()]
        if _FAMILIES.fullmatch(family) and (text := _filled(_joined(call["text"], macros))):
            line = code.count("\n", 0, call.start()) + 1
            yield Message(area.name, f"{path}:{line}", priority, _prefix(family, priority, area, macros) + text)


def category_of(message: Message) -> str:
    scan = LogScan()
    scan.feed(f"<{message.priority}>[ 100.000000] {message.text}\n".encode())
    scan.finish()
    return next((entry["category"] for entry in scan.entries.values()), "silent")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tree", type=Path, help="a kernel source tree, or a tarball of one")
    parser.add_argument("--info", action="store_true", help="take notices and informational messages too")
    parser.add_argument("--all", action="store_true", help="list the messages that have a category too")
    options = parser.parse_args(arguments)
    try:
        found = [message for source in sources(options.tree) for message in messages(*source)]
    except (OSError, tarfile.TarError) as error:
        parser.error(f"{options.tree} cannot be read as a source tree or tarball: {error}")
    if not found:
        parser.error(f"{options.tree} holds none of the kernel's folders, such as drivers/gpu/drm/amd")
    distinct = {message.text: message for message in found if options.info or message.priority <= WARNING}
    counts: dict[str, Counter[str]] = {area.name: Counter() for area in AREAS}
    for message in distinct.values():
        category = category_of(message)
        counts[message.area][category] += 1
        if options.all or category in ("silent", "unrecognised"):
            print(category, message.priority, message.place, message.text, sep="\t")
    for name, count in counts.items():
        listed = ", ".join(f"{number} {category}" for category, number in count.most_common())
        print(f"{name}: {sum(count.values())} formats: {listed}", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
