"""Reads a kernel command line as the kernel does: quotes, repeated keys, comma lists and `--`."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

from .words import Word

TOKEN = re.compile(r'(?:[^ \t\n\v\f\r"]|"[^"]*"?)+')

# Each member of these is a setting of its own, and repeated tokens add up.
LIST_KEYS = ("pci", "iommu", "intel_iommu", "amd_iommu", "modprobe.blacklist", "rd.driver.blacklist")
# Each token of these counts, whatever follows it.
REPEATABLE_KEYS = ("console", "hugepagesz", "hugepages", "memmap", "acpi_osi", "video", "ip", "rd.lvm.lv")

_PASSTHROUGH = "iommu passthrough"
_SWITCHES = {
    ("pci", "realloc"): ("pci realloc", "on"),
    ("pci", "realloc=on"): ("pci realloc", "on"),
    ("pci", "realloc=off"): ("pci realloc", "off"),
    ("pci", "bfsort"): ("pci bfsort", "on"),
    ("pci", "nobfsort"): ("pci bfsort", "off"),
    ("iommu", "pt"): (_PASSTHROUGH, "on"),
    ("iommu", "nopt"): (_PASSTHROUGH, "off"),
    ("intel_iommu", "on"): ("intel_iommu", "on"),
    ("intel_iommu", "off"): ("intel_iommu", "off"),
}


@dataclass(frozen=True)
class Setting:
    """One thing that a token decides. The last setting of a `subject` wins."""

    subject: str
    value: str | None = None


IOMMU_OFF, AMD_IOMMU_OFF = Setting("iommu=off"), Setting("amd_iommu=off")
INTEL_IOMMU_ON = Setting("intel_iommu", "on")


@dataclass(frozen=True)
class Token:
    text: str
    key: str
    value: str | None

    @property
    def members(self) -> list[str | None]:
        if self.key in LIST_KEYS and self.value:
            return [*self.value.split(",")]
        return [self.value]

    @property
    def settings(self) -> list[Setting]:
        return [setting_of(self.key, member) for member in self.members]


@functools.lru_cache(maxsize=256)  # Every reading of every node has much the same ones.
def parse_token(text: str) -> Token:
    bare = text.removeprefix('"')
    equals = bare.find("=", 1)
    if text.startswith('"') or (equals > 0 and bare[equals + 1 :].startswith('"')):
        bare = bare.removesuffix('"')
    if equals < 0:
        return Token(text, bare if bare == "--" else bare.replace("-", "_"), None)
    return Token(text, bare[:equals].replace("-", "_"), bare[equals + 1 :].removeprefix('"'))


def split(line: str) -> tuple[list[Token], list[Token]]:
    """The kernel's tokens, and those from a bare `--` onwards, which belong to init."""
    tokens = [parse_token(text) for text in TOKEN.findall(line)]
    end = next((at for at, token in enumerate(tokens) if (token.key, token.value) == ("--", None)), len(tokens))
    return tokens[:end], tokens[end:]


@functools.lru_cache(maxsize=256)
def setting_of(key: str, member: str | None) -> Setting:
    if member is None:
        takes_value = key in (*LIST_KEYS, "numa_balancing")
        return Setting(f"{key} without a value" if takes_value else key)
    if (key, member) in _SWITCHES:
        return Setting(*_SWITCHES[key, member])
    if key == "iommu.passthrough":
        if re.match("[1yt]|on", member, re.IGNORECASE):
            return Setting(_PASSTHROUGH, "on")
        if re.match("[0nf]|of", member, re.IGNORECASE):
            return Setting(_PASSTHROUGH, "off")
    if key.endswith(".blacklist"):
        member = member.replace("-", "_")
    ignored = key == "iommu.passthrough" or (key == "numa_balancing" and member not in ("enable", "disable"))
    if ignored or key in LIST_KEYS or key in REPEATABLE_KEYS:
        return Setting(f"{key}={member}")
    return Setting(key, member)


def settings_of(arguments: Sequence[str]) -> list[Setting]:
    return [setting for token in split(" ".join(arguments))[0] for setting in token.settings]


def vetoes(setting: Setting, wanted: Sequence[Setting]) -> Iterator[Setting]:
    """The settings that undo this one wherever they are on the line."""
    passthrough, amd_on = setting == Setting(_PASSTHROUGH, "on"), setting == Setting("amd_iommu=on")
    if passthrough or amd_on or setting == INTEL_IOMMU_ON:
        yield IOMMU_OFF
    # Only an Intel host is asked for intel_iommu=on, and there AMD's driver does not matter.
    if amd_on or (passthrough and INTEL_IOMMU_ON not in wanted):
        yield AMD_IOMMU_OFF


class State(Word):
    MISSING = "missing"
    OVERRIDDEN = "overridden"
    PRESENT = "present"


class Unmet(TypedDict):
    argument: str
    state: str
    """The text of a State."""
    by: str | None
    """The token that decides otherwise."""


def unmet(line: str, wanted: Sequence[str]) -> list[Unmet]:
    """Each wanted argument that is not in effect."""
    last = {setting.subject: (setting, token) for token in split(line)[0] for setting in token.settings}
    everything = settings_of(wanted)
    found: list[Unmet] = []
    for argument in wanted:
        needs = settings_of([argument])
        against = [last[veto.subject][1] for need in needs for veto in vetoes(need, everything) if veto.subject in last]
        against += [last[need.subject][1] for need in needs if need.subject in last and last[need.subject][0] != need]
        if against:
            found.append({"argument": argument, "state": State.OVERRIDDEN.value, "by": against[0].text})
        elif not needs or any(need.subject not in last for need in needs):
            found.append({"argument": argument, "state": State.MISSING.value, "by": None})
    return found
