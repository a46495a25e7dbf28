"""What amd-smi knows about each GPU, joined to the PCI addresses: its own numbering matches no other tool's."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..machine import Facts, Unreadable
from ..tools import amd_smi
from .reading import Reading

IDLE_SAMPLES = 4
IDLE_PAUSE_S = 1


def _ask(reading: Reading, arguments: str, envelope: str = "gpu_data") -> dict[int, Facts]:
    output = reading.command(["amd-smi", *arguments.split(), "--json"])
    return amd_smi.gpu_records(amd_smi.parse_document(output), envelope)


def _by_address(reading: Reading, arguments: str, envelope: str = "gpu_data") -> dict[str, Facts]:
    gpus = reading.facts.get("gpus") or {}
    indexes = {gpu["smi_index"]: address for address, gpu in gpus.items() if "smi_index" in gpu}
    found: dict[str, Facts] = {}
    for index, record in _ask(reading, arguments, envelope).items():
        address = amd_smi.address_of(record) or indexes.get(index)
        if address in gpus:
            found.setdefault(str(address), record)
    if not found:
        raise Unreadable(reading.unreadable.get("amd-smi list") or "amd-smi lists none of the GPUs on the PCI bus")
    return found


def _merge(reading: Reading, arguments: str, parse: Callable[[Facts], Facts], envelope: str = "gpu_data") -> None:
    if not reading.facts.get("gpus"):
        return
    with reading.attempt(f"amd-smi {arguments.split()[0]}"):
        for address, record in _by_address(reading, arguments, envelope).items():
            gpu = reading.facts["gpus"][address]
            gpu.update({key: value for key, value in parse(record).items() if value is not None or key not in gpu})


def collect_numbering(reading: Reading) -> None:
    _merge(reading, "list", lambda record: {"smi_index": record.get("gpu"), **amd_smi.listing(record)})


def collect_static(reading: Reading) -> None:
    _merge(reading, "static", amd_smi.static)
    with reading.attempt("amd-smi version"):
        output = reading.command(["amd-smi", "version", "--json"])
        reading.facts["versions"] = amd_smi.versions(amd_smi.parse_document(output))


def collect_firmware(reading: Reading) -> None:
    _merge(reading, "firmware", amd_smi.firmware)


def collect_counters(reading: Reading) -> None:
    _merge(reading, "metric", amd_smi.metric)
    _merge(reading, "xgmi -l", amd_smi.xgmi_links, envelope="link_status")
    _merge(reading, "bad-pages", amd_smi.bad_pages)


def collect_idle(reading: Reading) -> None:
    """One sample of a quiet node; more while any GPU looks busy, since a blip is not a workload."""
    if not reading.facts.get("gpus"):
        return
    with reading.attempt("amd-smi monitor"):
        for taken in range(IDLE_SAMPLES):
            time.sleep(IDLE_PAUSE_S if taken else 0)
            samples = {at: amd_smi.monitor(record) for at, record in _by_address(reading, "monitor -putm").items()}
            for address, sample in samples.items():
                reading.facts["gpus"][address].setdefault("idle_samples", []).append(sample)
            if not any(sample["gfx_percent"] or sample["memory_percent"] for sample in samples.values()):
                break
