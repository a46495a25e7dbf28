"""What produced a result: the parts, the software on them, and the settings."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Mapping
from sys import intern
from typing import Final, cast

from ...module_utils.base.facts import Inventory
from ...module_utils.base.hardware_facts import HostPart
from ...module_utils.base.secrets import without_secrets_on_cmdline
from ..checks.evidence import host_of
from ..checks.firmware import firmware_of

Identity = dict[str, dict[str, str]]

# Facts in which a correction can explain a better result. Inventory subsets that hold settings belong here.
SETTING_FACTS: Final = ("bios", "bios_setup", "os_settings")
# The settings that a pass belongs to, besides the parts and the software.
BEARS_ON_LOAD = ("power cap", "partition")
# The stages whose passes also belong to the GPU stack's variables in /etc/environment, and to scripts that set more.
MEASURE_SPEED = ("performance", "fabric", "supplemental")
SCRIPT = "the script "
NO_SERIAL = "no serial"
IN_SERVICE = "in_service"
# The inventory's list of each kind of small part, and the stage whose passes belong to those.
SMALL_PARTS = {
    "cpu": ("hardware", "cpus", "host"),
    "dimm": ("hardware", "dimms", "host"),
    "nvme": ("hardware", "drives", "host"),
    "psu": ("hardware", "power_supplies", ""),
    "transceiver": ("network", "transceivers", "fabric"),
}
_EVERY_NODE_SHOWS = ("BIOS", "ROCm", "driver", "VBIOS", *BEARS_ON_LOAD)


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


def small_parts_of(facts: Inventory) -> dict[str, str]:
    """For each kind that was read, its count, and under `KIND SLOT` each serial."""
    found, sections = dict[str, str](), cast("Mapping[str, Mapping[str, list[HostPart]]]", facts)
    for kind, (section, name, _stage) in SMALL_PARTS.items():
        if (parts := sections.get(section, {}).get(name)) is not None:
            found |= {kind: str(len(parts)), **{f"{kind} {it['slot']}": it["serial"] or NO_SERIAL for it in parts}}
    return {intern(key): serial for key, serial in found.items()}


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
    host, gpus = host_of(facts), facts.get("gpus", {})
    modes = {address: (gpu.get("compute_partition"), gpu.get("memory_partition")) for address, gpu in gpus.items()}
    return {
        "kernel": host.get("kernel"),
        "kernel arguments": without_secrets_on_cmdline(host.get("cmdline") or ""),
        "environment": json.dumps(host.get("environment", {}).get("/etc/environment", {}), sort_keys=True),
        "login environment": json.dumps(host.get("environment", {}).get("login", {}), sort_keys=True),
        **{f"GPU {address} partition": "/".join(filter(None, mode)) for address, mode in modes.items()},
        **{name: intern(json.dumps(facts[name], sort_keys=True)) for name in SETTING_FACTS if name in facts},
        **{f"{SCRIPT}{path}": it[:12] + it[64:] if it else "absent" for path, it in facts.get("scripts", {}).items()},
        **{f"GPU {address} power cap": gpu.get("power_cap_w") for address, gpu in gpus.items()},
    }


def _readable(section: Mapping[str, str | float | None]) -> dict[str, str]:
    return _section(tuple((key, str(value)) for key, value in section.items() if value))


@functools.lru_cache(maxsize=32)
def _section(entries: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Nodes mostly have the same software and setup, and then share one. So an identity is read-only."""
    return {intern(key): value for key, value in entries}


def identity_of(facts: Inventory) -> Identity:
    """Only what could be read has an entry."""
    nics = host_of(facts).get("nic_firmware", {})
    return {
        "parts": _readable(_parts(facts)),
        "software": _readable(_software(facts)),
        "setup": _readable(_setup(facts)),
        "nics": _readable({f"{it['address']} {name}": it["guid"] for name, it in nics.items() if "address" in it}),
        "small_parts": small_parts_of(facts),
        **({IN_SERVICE: {}} if IN_SERVICE in facts else {}),
    }


def nics_of(identity: Identity) -> dict[str, tuple[str, str]]:
    """The name and GUID of each RDMA device, by PCI address. Format 1 has none."""
    return {key.split()[0]: (key.partition(" ")[2], guid) for key, guid in identity.get("nics", {}).items()}


def _setup_of_pass(identity: Identity, bearing: tuple[str, ...]) -> dict[str, str]:
    settings = {key: value for key, value in identity["setup"].items() if key.endswith(BEARS_ON_LOAD) or key in bearing}
    return {**identity["parts"], **identity["software"], **settings}


def _small_parts_changed(then: Identity, now: Identity, stage: str) -> Iterator[str]:
    """A kind that was not read then has not changed: earlier releases read none."""
    before, after = then.get("small_parts", {}), now.get("small_parts", {})
    if before == after:
        return
    for kind in (kind for kind, (*_list, tested_in) in SMALL_PARTS.items() if tested_in == stage and kind in before):
        if kind not in after:
            yield f"no {kind} can be read now"
            continue
        for key in (key for key in before | after if key.startswith(f"{kind} ") and before.get(key) != after.get(key)):
            yield f"{key} changed from {before.get(key, 'none')} to {after.get(key, 'none')}"


def _without_gpus(identity: Identity) -> Identity:
    kept = ("system serial", "board serial", "origin", "BIOS")
    return {name: {key: section[key] for key in kept if key in section} for name, section in identity.items()}


def _parts_alone(identity: Identity) -> Identity:
    return {**identity, "software": {"origin": identity["software"]["origin"]}, "setup": {}}


def what_changed(then: Identity, now: Identity, stage: str = "") -> list[str]:
    """Why a result from `then` no longer holds. What was not read both times cannot be shown to be the same."""
    small_parts = list(_small_parts_changed(then, now, stage)) if stage else []
    if IN_SERVICE in now:  # Any other change is drift.
        then, now = _parts_alone(then), _parts_alone(now)
    if stage == "host":
        then, now = _without_gpus(then), _without_gpus(now)
    read_in_full = "login environment" in then["setup"]  # Format 1 read less, and its passes still count.
    scripts = [key for key in then["setup"] if key.startswith(SCRIPT) and key in now["setup"]]
    bearing = ("environment", *scripts) if read_in_full and stage in MEASURE_SPEED else ()
    before, after = _setup_of_pass(then, bearing), _setup_of_pass(now, bearing)
    if before == after:
        return small_parts
    changed = [f"{key} changed from {was} to {after[key]}" for key, was in before.items() if after.get(key, was) != was]
    changed += [f"GPU {address} is new" for address in sorted(gpu_addresses(now) - gpu_addresses(then))]
    unread = [f"{key} cannot be read now" for key in before if key not in after]
    if read_in_full:
        unread += [f"{key} was not read then" for key in after if key not in before and key.endswith(_EVERY_NODE_SHOWS)]
    return changed + small_parts + unread


def gpu_serials(identity: Identity, address: str = "") -> set[tuple[str, str]]:
    """(kind of serial, value) of one GPU, or of all."""
    prefix = f"GPU {address}"
    return {(key.rpartition(" ")[2], value) for key, value in identity["parts"].items() if key.startswith(prefix)}


def gpu_addresses(identity: Identity) -> set[str]:
    return {key.split()[1] for key in identity["parts"] if key.startswith("GPU ")}
