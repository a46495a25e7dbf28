"""What produced a result: the parts, the software on them, and the settings."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Final

from ...module_utils.base.facts import Inventory
from ...module_utils.collect.pci import ADDRESS
from ..checks.evidence import host_of
from ..checks.firmware import firmware_of
from ..model.checks import HOST, UNTIL_ANY_PART_CHANGES, UNTIL_SETUP_CHANGES, Finding

Identity = dict[str, dict[str, str]]

# Facts in which a correction can explain a better result. Inventory subsets that hold settings belong here.
SETTING_FACTS: Final = ("bios", "bios_setup", "os_settings")


def _parts(facts: Inventory) -> dict[str, str | None]:
    dmi = host_of(facts).get("dmi", {})
    parts = {"system serial": dmi.get("product_serial"), "board serial": dmi.get("board_serial")}
    for address, gpu in facts.get("gpus", {}).items():
        serials = {
            "serial": gpu.get("serial"),
            "unique_id": gpu.get("unique_id"),
            "asic_serial": gpu.get("asic_serial"),
        }
        parts.update({f"GPU {address} {kind}": value for kind, value in serials.items()})
    return parts


def _software(facts: Inventory) -> dict[str, str | None]:
    host, driver = host_of(facts), facts.get("driver", {})
    software = {
        "origin": "simulated" if facts.get("simulated") else "hardware",
        "BIOS": host.get("dmi", {}).get("bios_version"),
        "ROCm": host.get("rocm", {}).get("version"),
        "driver": driver.get("version") or (f"of kernel {host.get('kernel')}" if driver.get("loaded") else None),
    }
    for address, gpu in facts.get("gpus", {}).items():
        software.update({f"GPU {address} {name}": version for name, version in firmware_of(gpu).items()})
    return software


def _setup(facts: Inventory) -> dict[str, str | float | None]:
    host = host_of(facts)
    return {
        "kernel": host.get("kernel"),
        "kernel arguments": host.get("cmdline"),
        "environment": json.dumps(host.get("environment", {}).get("/etc/environment", {}), sort_keys=True),
        **{name: json.dumps(facts[name], sort_keys=True) for name in SETTING_FACTS if name in facts},
        **{f"GPU {address} power cap": gpu.get("power_cap_w") for address, gpu in facts.get("gpus", {}).items()},
    }


def _readable(section: Mapping[str, str | float | None]) -> dict[str, str]:
    return {key: str(value) for key, value in section.items() if value}


def identity_of(facts: Inventory) -> Identity:
    """Only what could be read has an entry."""
    return {
        "parts": _readable(_parts(facts)),
        "software": _readable(_software(facts)),
        "setup": _readable(_setup(facts)),
    }


def what_changed(then: Identity, now: Identity) -> list[str]:
    """Why a result from `then` no longer holds. What cannot be read now cannot be shown to be the same."""
    changed, unreadable = [], []
    for section in ("parts", "software"):
        for key, value in then[section].items():
            if key not in now[section]:
                unreadable.append(f"{key} cannot be read now")
            elif now[section][key] != value:
                changed.append(f"{key} changed from {value} to {now[section][key]}")
    return changed + unreadable


def gpu_serials(identity: Identity, address: str = "") -> set[tuple[str, str]]:
    """(kind of serial, value) of one GPU, or of all."""
    prefix = f"GPU {address}"
    return {(key.rpartition(" ")[2], value) for key, value in identity["parts"].items() if key.startswith(prefix)}


def _differs(then: Identity, now: Identity, section: str, prefix: str = "") -> bool:
    return any(key.startswith(prefix) and now[section].get(key, value) != value for key, value in then[section].items())


def _gpu_replaced(then: Identity, now: Identity, address: str) -> bool:
    """Moving a GPU to another slot does not replace it."""
    return _differs(then, now, "parts", f"GPU {address}") and not gpu_serials(then, address) & gpu_serials(now)


def gpu_addresses(identity: Identity) -> set[str]:
    return {key.split()[1] for key in identity["parts"] if key.startswith("GPU ")}


def cured(fault: Finding, then: Identity, now: Identity, gpus: set[str]) -> bool:
    """Whether something has provably changed that can explain the end of `fault`."""
    if then["software"].get("origin") != now["software"].get("origin"):
        return then["software"].get("origin") == "simulated"
    host_replaced = _differs(then, now, "parts", "system") or _differs(then, now, "parts", "board")
    any_replaced = host_replaced or any(_gpu_replaced(then, now, address) for address in gpu_addresses(then))
    if fault.lasts == UNTIL_SETUP_CHANGES:
        return any_replaced or _differs(then, now, "software") or _differs(then, now, "setup")
    if fault.lasts == UNTIL_ANY_PART_CHANGES:
        return any_replaced
    if fault.subject in gpus:
        return _gpu_replaced(then, now, fault.subject)
    return host_replaced if fault.subject == HOST or ADDRESS.match(fault.subject) else any_replaced
