"""Each make's way to show PFC and the priority of a DSCP, and the kernel's own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ...base.machine import Unreadable
from ...base.network_facts import NVIDIA, Qos
from ..reading import Reading
from .answers import Port, ask, json_from

T = TypeVar("T")
DSCPS, PRIORITIES = range(64), range(8)
_NVIDIA_PRIORITIES = [dscp >> 3 for dscp in DSCPS]  # Of a DSCP that is not listed.
# Releases after 233 have the first spelling.
NICCLI_LISTS = (["--list_devices"], ["--listdev"])
NICCLI_QOS = (["--dev", "{}", "qos", "--ets", "--show"], ["-dev", "{}", "getqos"], ["-dev", "{}", "get_qos"])
_PCI_ADDRESS = r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"


def _need(pattern: str, text: str, tool: str, what: str) -> str:
    if not (found := re.search(pattern, text, re.M)):
        raise Unreadable(f"{tool} did not show {what}")
    return found[1]


def _by_dscp(pairs: Iterable[Sequence[int]], unlisted: Sequence[int] = (0,) * len(DSCPS)) -> list[int] | None:
    listed = {int(dscp): int(priority) for dscp, priority, *_padding in pairs}
    return [listed.get(dscp, unlisted[dscp]) for dscp in DSCPS] if listed else None


def _numbers(text: str) -> list[int]:
    """Such as `0-23, 25`."""
    spans = re.findall(r"([0-9]{1,2})(?:-([0-9]{1,2}))?", text)
    return [number for first, last in spans for number in range(int(first), int(last or first) + 1)]


def nicctl_cards(text: str) -> dict[str, str]:
    """What a `nicctl show` says of each card, by its PCI address."""
    _head, *parts = re.split(rf"^NIC *: *\S+ +\(({_PCI_ADDRESS})\).*", text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2]))


def parse_nicctl_qos(card: str) -> Qos:
    by_dscp = _need(r"Classification type *: *(\w+)", card, "nicctl", "the classification type") == "DSCP"
    bitmap = int(_need(r"PFC priority bitmap *: *(0x[0-9a-fA-F]+)$", card, "nicctl", "the PFC bitmap"), 16)
    rows = re.findall(r"^ *DSCP *: *([-0-9, ]+)==> priority *: *([0-7])", card, re.M)
    if by_dscp and not rows:
        raise Unreadable("nicctl did not show the priority of any DSCP")
    pairs = [(dscp, int(priority)) for dscps, priority in rows for dscp in _numbers(dscps)]
    return {"priorities": _by_dscp(pairs) if by_dscp else None, "lossless": [p for p in PRIORITIES if bitmap >> p & 1]}


def parse_nicctl_dcqcn(card: str) -> bool:
    _need(r"^ *Status *: *(Enabled|Disabled)", card, "nicctl", "the status of DCQCN")
    return bool(re.search(r"^ *Status *: *Enabled", card, re.M))


def parse_niccli_list(text: str) -> dict[str, str]:
    """Each port's index, by PCI address."""
    _head, *parts = re.split(r"^ *([0-9]{1,3}) *\)", text, flags=re.M)
    found = ((re.search(_PCI_ADDRESS, block.lower()), index) for index, block in zip(parts[::2], parts[1::2]))
    if not (indexes := {address[0]: index for address, index in found if address}):
        raise Unreadable("niccli listed no NIC")
    return indexes


def parse_niccli_qos(text: str) -> Qos:
    enabled = _need(r"PFC enabled: *((?i:none)|[0-7][0-7, ]*)\s*$", text, "niccli", "the priorities with PFC")
    pairs = re.findall(r"Priority: *([0-7])\s+Sel: *5\s+DSCP: *([0-9]{1,2})\b", text)
    if len(pairs) != text.count("DSCP:"):
        raise Unreadable("niccli's table of DSCPs is not understood")
    return {"priorities": _by_dscp(pair[::-1] for pair in pairs), "lossless": _numbers(enabled)}


def parse_mlnx_qos(text: str) -> Qos:
    by_dscp = _need(r"^Priority trust state: (dscp|pcp)", text, "mlnx_qos", "the trust state") == "dscp"
    enabled = _need(r"^\s*enabled((?: +[01]){8})", text, "mlnx_qos", "the priorities with PFC").split()
    rows = re.findall(r"prio:([0-7]) dscp:([0-9,]+)", text)
    if by_dscp and not rows:
        raise Unreadable("mlnx_qos did not show the priority of any DSCP")
    pairs = [(dscp, int(priority)) for priority, dscps in rows for dscp in _numbers(dscps)]
    priorities = _by_dscp(pairs, _NVIDIA_PRIORITIES) if by_dscp else None
    return {"priorities": priorities, "lossless": [priority for priority in PRIORITIES if enabled[priority] == "1"]}


def _spellings(forms: Iterable[Sequence[str]], index: str = "") -> list[list[str]]:
    return [["niccli", *(word.format(index) for word in form)] for form in forms]


def niccli_indexes(reading: Reading) -> dict[str, str]:
    return _first_understood(reading, _spellings(NICCLI_LISTS), parse_niccli_list)


def niccli_qos(reading: Reading, index: str) -> Qos:
    return _first_understood(reading, _spellings(NICCLI_QOS, index), parse_niccli_qos)


def _first_understood(reading: Reading, commands: list[list[str]], parse: Callable[[str], T]) -> T:
    problems = []
    for argv in commands:
        try:
            return parse(ask(reading, argv))
        except Unreadable as problem:
            problems.append(str(problem))
    raise Unreadable("; ".join(dict.fromkeys(problems)))


def dcb_qos(reading: Reading, port: Port) -> Qos:
    with json_from(reading, ["dcb", "-j", "pfc", "show", "dev", port.netdev]) as pfc:
        lossless = [priority for priority in PRIORITIES if pfc["prio_pfc"][priority] is True]
    with json_from(reading, ["dcb", "-j", "app", "show", "dev", port.netdev]) as app:
        pairs = app.get("dscp_prio", [])
        priorities = _by_dscp(pairs, _NVIDIA_PRIORITIES) if port.vendor == NVIDIA else _by_dscp(pairs)
    return {"priorities": priorities, "lossless": lossless}
