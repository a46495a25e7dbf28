"""What amd-smi knows about each GPU, joined to the PCI addresses: its own numbering matches no other tool's."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, get_args

from ..base.facts import Gpu, IdleSample
from ..base.machine import Machine, Unreadable
from ..base.patience import answers
from . import amd_smi
from .amd_smi import Record
from .gpu_metrics import parse_gpu_metrics
from .pci import DEVICES, collect_pci
from .ras import uncorrected_errors
from .reading import Reading
from .sensors import read_all

IDLE_SAMPLES = 4
IDLE_PAUSE_S = 1
# On EPYC it would also open every CPU and core, and an error there ends every subcommand.
GPUS_ONLY = {"AMDSMI_DISABLE_CPU_INIT": "1"}
# Short options where the long ones were renamed between releases.
SECTIONS = {"static": "--asic --bus --vbios --board --ras --limit --vram", "metric": "-e -k -P -m"}
MONITOR = "monitor -putm"
SUBCOMMANDS = {
    "static": ("static", "version"),
    "firmware": ("firmware",),
    "idle": (MONITOR,),
    "counters": ("metric", "xgmi", "bad-pages"),
}
"""By the subset that needs them."""
Sensor = Literal["hotspot_c", "memory_c", "gfx_percent", "memory_percent"]
SENSORS: tuple[Sensor, ...] = get_args(Sensor)


def _command_line(arguments: str) -> list[str]:
    return ["amd-smi", *arguments.split(), "--json"]


def _run(reading: Reading, arguments: str) -> str:
    return reading.command(_command_line(arguments), GPUS_ONLY)


def ask_ahead(subcommands: Iterable[str], reading: Reading) -> None:
    """amd-smi's processes take turns at a GPU by shared locks. `list` has made those, which is not safe in a race."""
    if any("smi_index" in gpu for gpu in reading.facts.get("gpus", {}).values()):
        commands = [_command_line(f"{it} {SECTIONS.get(it, '')}") for it in subcommands]
        reading.run_ahead(commands, GPUS_ONLY, amd_smi.parse_documents)


def _ask(reading: Reading, arguments: str) -> dict[int, Record]:
    if arguments == "xgmi":  # With no option it prints whichever tables the release has.
        return amd_smi.xgmi_records(_run(reading, arguments))
    if arguments in SECTIONS:
        with contextlib.suppress(Unreadable):  # A release that refuses one option still answers with none.
            return amd_smi.records_of(_run(reading, f"{arguments} {SECTIONS[arguments]}"))
    return amd_smi.records_of(_run(reading, arguments))


def _by_address(reading: Reading, arguments: str) -> dict[str, Record]:
    gpus = reading.facts.get("gpus") or {}
    indexes = {gpu["smi_index"]: address for address, gpu in gpus.items() if "smi_index" in gpu}
    found: dict[str, Record] = {}
    for index, record in _ask(reading, arguments).items():
        address = amd_smi.address_of(record) or indexes.get(index)
        if address in gpus:
            found.setdefault(str(address), record)
    if not found:
        raise Unreadable(reading.unreadable.get("amd-smi list") or "amd-smi lists none of the GPUs on the PCI bus")
    return found


def _merge(reading: Reading, subcommand: str, parse: Callable[[Record], Gpu]) -> None:
    if not reading.facts.get("gpus"):
        return
    with reading.attempt(f"amd-smi {subcommand}"):
        for address, record in _by_address(reading, subcommand).items():
            gpu = reading.facts["gpus"][address]
            from_sysfs = gpu["serial"]
            gpu.update(parse(record))
            gpu["serial"] = gpu["serial"] or from_sysfs


def driver_view(machine: Machine, address: str) -> Gpu:
    """What the driver itself says of xGMI. It counts the links to each peer once, as it loads."""
    unread: Gpu = {"gpu_metrics": None, "xgmi_links_trained": None}
    return answers(machine, [address], partial(_driver_view, machine)).get(address, unread)


def _driver_view(machine: Machine, address: str) -> Gpu:
    counts = machine.read_value(f"{DEVICES}/{address}/xgmi_num_links") or ""
    counted = re.fullmatch(r"[0-9a-f]{2}(?: [0-9a-f]{2})*", counts)
    view: Gpu = {"gpu_metrics": None, "xgmi_links_trained": sum(bytes.fromhex(counts)) if counted else None}
    with contextlib.suppress(Unreadable):
        view["gpu_metrics"] = parse_gpu_metrics(machine.read_bytes(f"{DEVICES}/{address}/gpu_metrics"))
    return view


def _with_sensor_files(machine: Machine, address: str, sample: IdleSample) -> IdleSample:
    """amd-smi shows no sensor when it cannot decode the driver's gpu_metrics."""
    if missing := [key for key in SENSORS if sample[key] is None]:
        figures = read_all(machine, [address], {}).get(address, {})
        for key in missing:
            sample[key] = figures.get(key)
    return sample


def collect_numbering(reading: Reading) -> None:
    _merge(reading, "list", amd_smi.listing)


def collect_static(reading: Reading) -> None:
    _merge(reading, "static", amd_smi.static)
    with reading.attempt("amd-smi version"):
        reading.facts["versions"] = amd_smi.versions(amd_smi.parse_document(_run(reading, "version")))


def collect_firmware(reading: Reading) -> None:
    _merge(reading, "firmware", amd_smi.firmware)


def collect_counters(reading: Reading) -> None:
    _merge(reading, "metric", amd_smi.metric)
    _merge(reading, "xgmi", amd_smi.xgmi_links)
    _merge(reading, "bad-pages", amd_smi.bad_pages)
    for address, gpu in reading.facts.get("gpus", {}).items():
        gpu.update(driver_view(reading.machine, address))
        counters = gpu.get("counters", {})
        if counters.get("ecc_uncorrectable") is None:  # A sick GPU may stop amd-smi. A count of 0 here proves less.
            errors = {name: count for name, count in uncorrected_errors(reading.machine, address).items() if count}
            gpu.update({"counters": counters | errors} if errors else {})


def collect_idle(reading: Reading) -> None:
    """One sample of a quiet node; more while any GPU looks busy, since a blip is not a workload."""
    if not reading.facts.get("gpus"):
        return
    with reading.attempt("amd-smi monitor"):
        for taken in range(IDLE_SAMPLES):
            time.sleep(IDLE_PAUSE_S if taken else 0)
            samples = {
                address: _with_sensor_files(reading.machine, address, amd_smi.monitor(record))
                for address, record in _by_address(reading, MONITOR).items()
            }
            for address, sample in samples.items():
                reading.facts["gpus"][address].setdefault("idle_samples", []).append(sample)
            if not any(sample["gfx_percent"] or sample["memory_percent"] for sample in samples.values()):
                break
    if not any("idle_samples" in gpu for gpu in reading.facts["gpus"].values()):  # A sick GPU may stop amd-smi.
        for address, gpu in reading.facts["gpus"].items():
            gpu["driver_sample"] = _with_sensor_files(reading.machine, address, amd_smi.monitor({}))


def numbered(machine: Machine, timeout_s: float) -> Reading:
    """A reading that has the GPUs and amd-smi's index of each, and nothing more."""
    reading = Reading(machine, timeout_s)
    collect_pci(reading)
    collect_numbering(reading)
    return reading


def throttle_accumulators(machine: Machine, timeout_s: float) -> dict[str, dict[str, int]]:
    """By address, for a gpu_metrics that amd-smi knows and we do not. Empty if it does not either."""
    with contextlib.suppress(Unreadable):
        records = _by_address(numbered(machine, timeout_s), "metric --throttle")
        return {address: amd_smi.accumulators(record) for address, record in records.items()}
    return {}
