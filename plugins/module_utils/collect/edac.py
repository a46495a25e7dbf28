"""The kernel's counts of host memory errors."""

from __future__ import annotations

import posixpath

from ..base.hardware_facts import MemoryErrors
from ..base.machine import Machine, Unreadable

CONTROLLERS = "/sys/devices/system/edac/mc/mc[0-9]*"


def _counts(machine: Machine, prefix: str, label: str) -> MemoryErrors:
    def count(name: str) -> int:
        text = machine.read_text(prefix + name).strip()
        if not text.isdecimal():
            raise Unreadable(f"{prefix}{name} holds no count")
        return int(text)

    return {"label": label, "corrected": count("ce_count"), "uncorrected": count("ue_count")}


def _of_controller(machine: Machine, folder: str) -> list[MemoryErrors]:
    rest = _counts(machine, f"{folder}/", posixpath.basename(folder))
    if not rest["corrected"] and not rest["uncorrected"]:
        return []
    labels = machine.glob(f"{folder}/*/dimm_label")  # In dimmN or rankN.
    dimms = [_counts(machine, path.removesuffix("label"), machine.read_value(path) or rest["label"]) for path in labels]
    rest["corrected"] = max(rest["corrected"] - sum(it["corrected"] for it in dimms), 0)
    rest["uncorrected"] = max(rest["uncorrected"] - sum(it["uncorrected"] for it in dimms), 0)
    return [it for it in (*dimms, rest) if it["corrected"] or it["uncorrected"]]


def memory_errors(machine: Machine) -> list[MemoryErrors] | None:
    """None where no EDAC driver is loaded."""
    controllers = machine.glob(CONTROLLERS)
    return [errors for folder in controllers for errors in _of_controller(machine, folder)] if controllers else None
