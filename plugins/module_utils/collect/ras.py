"""The driver's own counts of a GPU's uncorrected errors, which cost far less to read than amd-smi's."""

from __future__ import annotations

import posixpath
import re
from functools import partial

from ..base.machine import Machine
from ..base.patience import answers
from .pci import DEVICES

COUNTERS = {"ue": "ecc_uncorrectable", "de": "ecc_deferred"}


def parse_error_counts(text: str) -> dict[str, int]:
    """Empty while the GPU is being reset: the file then holds a sentence."""
    return {COUNTERS[kind]: int(count) for kind, count in re.findall(r"^(ue|de): ([0-9]{1,20})$", text, re.MULTILINE)}


def uncorrected_errors(machine: Machine, address: str) -> dict[str, int]:
    return answers(machine, [address], partial(_over_all_blocks, machine)).get(address, {})


def _over_all_blocks(machine: Machine, address: str) -> dict[str, int]:
    """A block may have a file under each of two names."""
    folder, blocks = f"{DEVICES}/{address}/ras", {}
    for path in (*machine.glob(f"{folder}/aca_*"), *machine.glob(f"{folder}/*_err_count")):
        if counts := parse_error_counts(machine.read_value(path) or ""):
            blocks[posixpath.basename(path).removeprefix("aca_").removesuffix("_err_count")] = counts
    return {name: sum(counts.get(name, 0) for counts in blocks.values()) for name in COUNTERS.values()}
