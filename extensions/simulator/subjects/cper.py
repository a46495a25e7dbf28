"""CPER records, as `amd-smi ras --cper` lists them. Only the header of each is real: its AFIDs just follow it."""

from __future__ import annotations

import os
import struct

from ..catalogue import fault
from ..node import Node
from ..standin import complain, option, script_load
from .pci import GPUS

HEADER_BYTES = 128
# By the number in the header: what the table says, and how the file's name begins.
SEVERITIES = {0: ("NONFATAL-UNCORRECTED", "uncorrected"), 1: ("FATAL", "fatal"), 2: ("NONFATAL-CORRECTED", "corrected")}
UNCORRECTED, FATAL, CORRECTED = SEVERITIES


def add_record(node: Node, gpu: str, severity: int, *afids: int) -> None:
    node.set_knobs("cper", **{gpu: [*node.knobs("cper").get(gpu, []), [severity, afids]]})


def records_of(node: Node, gpu: str) -> list[tuple[int, list[int], bytes]]:
    found = []
    for number, (severity, afids) in enumerate(node.knobs("cper").get(gpu, [])):
        header = struct.pack("<4sHIHIII", b"CPER", 0x100, 2**32 - 1, 1, severity, 3, HEADER_BYTES + 8 * len(afids))
        header = (header + bytes([13, 45, 10, 0, 27, 6, 26, 20])).ljust(96, b"\0") + f"{gpu[5:7]}:{number}".encode()
        found.append((severity, afids, header.ljust(HEADER_BYTES, b"\0") + struct.pack(f"<{len(afids)}Q", *afids)))
    return found


def list_records(node: Node, gpus: dict[int, str], options: list[str]) -> int:
    if node.knobs("cper").get("off"):
        return complain("Error accessing CPER files. This command requires CPER to be enabled.")
    print(f"{'timestamp':<20} {'gpu_id':<7} {'severity':<20} {'file_name':<17} list of afids")
    records = [(index, *record) for index, gpu in gpus.items() for record in records_of(node, gpu)]
    for count, (index, severity, afids, content) in enumerate(records, 1):
        word, name = SEVERITIES[severity][0], f"{SEVERITIES[severity][1]}-{count}.cper"
        with open(os.path.join(option(options, "--folder"), name), "wb") as file:
            file.write(content)
        print(f"{'2026/06/27 10:45:13':<20} {index:<7} {word:<20} {name:<17} {' '.join(map(str, afids))}")
    return 0


def on_shutdown(node: Node) -> None:
    node.set_knobs("cper", **dict.fromkeys(GPUS, ()))


@fault("agfhc.all_lvl5", "pass")
def cper_fatal(node: Node) -> None:
    """One GPU has a fatal CPER record from before the burn-in, as some drivers leave on working GPUs."""
    add_record(node, GPUS[1], FATAL, 30)


@fault("agfhc.all_lvl5", subject=GPUS[1])
def cper_fatal_under_load(node: Node) -> None:
    """One GPU writes a fatal CPER record during the burn-in, and shows nothing else."""
    script_load(node, "all_lvl5", plant=["cper_fatal"])
