"""PCIe Access Control Services, which send GPU-to-NIC traffic through the CPU while they are on."""

from __future__ import annotations

from collections.abc import Mapping

from ..collect.os_state import acs_controls
from .activity import work_in_progress
from .changes import Changes
from .saved import Refused
from .units import install_unit

_REGISTER = "ECAP_ACS+0x6.w"
_OFF = "0000"


def _set(changes: Changes, wanted: Mapping[str, str]) -> None:
    found = acs_controls(changes.machine)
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
    now = wrong if changes.preview else acs_controls(changes.machine)
    if stuck := [address for address, word in wrong.items() if now.get(address) != word]:
        raise Refused(f"ACS did not change on {', '.join(stuck)}; with Secure Boot's lockdown, set it in the BIOS")


def disable(changes: Changes) -> None:
    if not changes.machine.privileged:
        raise Refused("ACS can be read only by root: use become")
    setpci, devices = changes.machine.which("setpci"), acs_controls(changes.machine)
    if setpci is None:
        raise Refused("setpci is not installed: install pciutils")
    if devices:
        commands = [f"-{setpci} -s {address} {_REGISTER}={_OFF}" for address in devices]
        install_unit(changes, "instinct-acs", "Switch PCIe ACS off", commands)
        _set(changes, dict.fromkeys(devices, _OFF))


def restore(changes: Changes) -> None:
    if changes.saved.notes:
        _set(changes, dict(changes.saved.notes))
