"""PCIe Access Control Services, which send GPU-to-NIC traffic through the CPU while they are on."""

from __future__ import annotations

from collections.abc import Mapping

from ..machine import Machine
from .activity import work_in_progress
from .changes import Changes
from .saved import Refused
from .units import install_unit

_DEVICES = "/sys/bus/pci/devices"
_REGISTER = "ECAP_ACS+0x6.w"
_OFF = "0000"
_ACS_ID, _FIRST_EXTENDED = 0x000D, 0x100


def controls(machine: Machine) -> dict[str, str]:
    """The ACS control word, in hex, of each device that has one."""
    found = {}
    for address in machine.listdir(_DEVICES):
        config, at, seen = machine.read_bytes(f"{_DEVICES}/{address}/config"), _FIRST_EXTENDED, set()
        while _FIRST_EXTENDED <= at <= len(config) - 8 and at not in seen:
            seen.add(at)
            header = int.from_bytes(config[at : at + 4], "little")
            if header & 0xFFFF == _ACS_ID:
                found[address] = f"{int.from_bytes(config[at + 6 : at + 8], 'little'):04x}"
            at = header >> 20 & 0xFFC
    return found


def _set(changes: Changes, wanted: Mapping[str, str]) -> None:
    found = controls(changes.machine)
    wrong = {address: word for address, word in wanted.items() if found.get(address, word) != word}
    if not wrong:
        return
    if busy := work_in_progress(changes.machine):
        raise Refused(f"ACS is not switched under load: {busy[0]}")
    before, after = ("\n".join(f"{address}: {words[address]}" for address in wrong) for words in (found, wrong))
    changes.show("ACS control", before, after)
    for address, word in wrong.items():
        changes.saved.notes.setdefault(address, found[address])
        changes.on_failure(["setpci", "-s", address, f"{_REGISTER}={found[address]}"])
        changes.run(["setpci", "-s", address, f"{_REGISTER}={word}"])
    now = wrong if changes.preview else controls(changes.machine)
    if stuck := [address for address, word in wrong.items() if now.get(address) != word]:
        raise Refused(f"ACS did not change on {', '.join(stuck)}; with Secure Boot's lockdown, set it in the BIOS")


def disable(changes: Changes) -> None:
    if not changes.machine.privileged:
        raise Refused("ACS can be read only by root: use become")
    setpci, devices = changes.machine.which("setpci"), controls(changes.machine)
    if setpci is None:
        raise Refused("setpci is not installed: install pciutils")
    if devices:
        commands = [f"-{setpci} -s {address} {_REGISTER}={_OFF}" for address in devices]
        install_unit(changes, "instinct-acs", "Switch PCIe ACS off", commands)
        _set(changes, dict.fromkeys(devices, _OFF))


def restore(changes: Changes) -> None:
    if changes.saved.notes:
        _set(changes, dict(changes.saved.notes))
