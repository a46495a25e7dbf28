"""The subsets of `gpu_inventory`, and what each needs read before it."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypedDict

from ..base.copy_store import CopyStore
from ..base.facts import Gpu, Host, Inventory
from ..base.job_store import FABRIC_WATCHES, JobStore
from ..base.machine import Machine, Unreadable
from ..base.options import SYSROOT_OPTIONS
from . import host, pci, smi
from .hardware import collect_hardware
from .kernel_log.read import read_earlier_boots, read_since_boot
from .network_settings.adapters import collect_network
from .os_settings import collect_os_settings
from .programs import digest_of_script, find_programs
from .reading import Reading

DRIVER_LOAD_TIMEOUT_S = 600


def collect_kernel_log(reading: Reading) -> None:
    with reading.attempt("kernel_log"):
        reading.facts["kernel_log"], raw = read_since_boot(reading.machine)
        reading.raw += raw


def collect_jobs(reading: Reading) -> None:
    with reading.attempt("jobs"):
        store = JobStore(reading.machine)
        reading.facts.update({"jobs": store.outstanding(), "job_ids": store.ids()})
        if waiting := reading.facts["jobs"]:
            reading.facts["oldest_job_age_s"] = time.time() - min(store.plan(it["id"])["created_at"] for it in waiting)
        reading.facts["copy_ids"] = CopyStore(reading.machine).ids()
        reading.facts["fabric_watches"] = JobStore(reading.machine, FABRIC_WATCHES).outstanding()


SUBSETS: dict[str, tuple[Callable[[Reading], None], ...]] = {
    "jobs": (collect_jobs,),
    "host": (host.collect_host,),
    "tools": (host.collect_tools,),
    "bios": (host.collect_bios,),
    "os_settings": (collect_os_settings,),
    "hardware": (collect_hardware,),
    "network": (collect_network,),
    "pci": (pci.collect_pci, pci.collect_lspci),
    "static": (pci.collect_pci, smi.collect_numbering, smi.collect_static),
    "firmware": (pci.collect_pci, smi.collect_numbering, smi.collect_firmware),
    "idle": (pci.collect_pci, smi.collect_numbering, smi.collect_idle),
    "counters": (pci.collect_pci, smi.collect_numbering, smi.collect_counters),
    "kernel_log": (collect_kernel_log,),
}
# Their slow programs do not wait for one another.
LANES = (("hardware",), ("network",), ("pci", "static", "firmware", "idle", "counters"))

INVENTORY_OPTIONS = {
    "subsets": {"type": "list", "elements": "str", "choices": ["all", *SUBSETS], "default": ["all"]},
    "timeout_s": {"type": "float", "default": 60},
    "programs": {"type": "dict", "default": {}},
    "scripts": {"type": "list", "elements": "str", "default": []},
    **SYSROOT_OPTIONS,
}
"""Those of the `inventory` and `sysroot` documentation fragments."""


class InventoryParams(TypedDict, total=False):
    subsets: list[str]
    load_driver: bool
    earlier_boot: str | None
    timeout_s: float
    programs: dict[str, list[str] | str]
    scripts: list[str]
    sysroot: str | None
    tool_folders: list[str]


def needs_driver(machine: Machine) -> bool:
    try:
        return any(pci.driver_of(machine, address) is None for address in pci.gpu_addresses(machine))
    except Unreadable:
        return False


def load_driver(machine: Machine) -> str:
    """Returns the reason if it did not work."""
    try:
        return machine.run(["modprobe", "amdgpu"], DRIVER_LOAD_TIMEOUT_S).problem
    except Unreadable as problem:
        return str(problem)


def gather(
    machine: Machine,
    subsets: Iterable[str] = SUBSETS,
    timeout_s: float = 60,
    programs: Mapping[str, Sequence[str]] | None = None,
) -> Inventory:
    reading = Reading(machine, timeout_s)
    if programs:
        reading.facts["programs"] = find_programs(machine, programs)
    wanted = [name for name in SUBSETS if name in set(subsets)]

    def collectors(names: Iterable[str]) -> list[Callable[[Reading], None]]:
        found = list(dict.fromkeys(collector for name in names if name in wanted for collector in SUBSETS[name]))
        if smi.collect_numbering in found:
            subcommands = [it for name in wanted for it in smi.SUBCOMMANDS.get(name, ())]
            found.insert(found.index(smi.collect_numbering) + 1, partial(smi.ask_ahead, subcommands))
        return found

    later = {"kernel_log", *(name for lane in LANES for name in lane)}
    for collect in collectors(name for name in SUBSETS if name not in later):
        collect(reading)
    reading.side_by_side(*map(collectors, LANES))
    if "kernel_log" in wanted:  # Last, so that it holds whatever the other readings provoked.
        collect_kernel_log(reading)
    return {
        **reading.facts,
        "subsets": wanted,
        "simulated": machine.simulated,
        "replay": bool(machine.replay),
        "privileged": machine.privileged,
        "unreadable": reading.unreadable,
        "raw": reading.raw,
    }


def read_serials(machine: Machine) -> Inventory:
    facts = gather(machine, ["host", "pci"])
    gpus = {at: Gpu(serial=gpu["serial"], unique_id=gpu["unique_id"]) for at, gpu in facts.get("gpus", {}).items()}
    host = Host(dmi=facts["host"]["dmi"], nic_firmware=facts["host"].get("nic_firmware", {}))
    return {"host": host, "gpus": gpus, "simulated": facts["simulated"]}


def take_inventory(params: InventoryParams, may_load_driver: bool) -> Inventory:
    """Raises Unreadable only for options that cannot be used."""
    machine = Machine(params.get("sysroot"), params.get("tool_folders", ()))
    programs = {name: _places(name, places) for name, places in params.get("programs", {}).items()}
    subsets = params.get("subsets", ["all"])
    loading = may_load_driver and needs_driver(machine)
    was_loaded = machine.exists("/sys/module/amdgpu")
    refusal = load_driver(machine) if loading else ""
    facts = gather(machine, SUBSETS if "all" in subsets else subsets, params.get("timeout_s", 60), programs)
    if scripts := params.get("scripts"):
        facts["scripts"] = {path: digest_of_script(machine, path) for path in scripts}
    if (boot := params.get("earlier_boot")) and boot != machine.read_value(host.BOOT_ID):
        if not re.fullmatch("[0-9a-f]{32}", boot.replace("-", "")):
            raise Unreadable(f"earlier_boot: {boot[:80]!r} is not a boot id")
        with contextlib.suppress(Unreadable):
            facts["earlier_log"] = read_earlier_boots(machine, boot)
    if refusal:
        facts["unreadable"]["modprobe"] = refusal
    facts["driver_loaded_now"] = loading and not refusal and not was_loaded
    return facts


def _places(program: str, given: object) -> list[str]:
    """As for any list option, text with commas will do."""
    places = given.split(",") if isinstance(given, str) else given
    if not isinstance(places, (list, tuple)):
        raise Unreadable(f"programs: {program} needs a list of places")
    return [str(place) for place in places]
