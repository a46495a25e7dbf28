"""Whether a change of setup can explain the end of a finding. One that cannot would let luck close it."""

from __future__ import annotations

import json
import re

from ...module_utils.collect.programs import LOGGING_VARIABLES, WITH_LOGGING
from ..checks.training.recipe import MULTI_NODE, SINGLE_NODE
from .entries import Entry, Kind
from .identity import SCRIPT
from .parts import PartKind, Slots
from .setups import NIC, Setup

ANOTHER_TEST = "extra_args|data_type|operation|programs|duration|label|maxtext"
MAY_USE_RCCL = ("rccl.", "fabric.rccl_", "agfhc.", "site.", "workload.")
JAX_LOGGING = (
    r"TF_CPP_|GLOG_|JAX_(?:LOG|DEBUG_|TRACEBACK_)|NVTE_(?:DEBUG|LOG_)|(?:HIPBLASLT|ROCBLAS)_(?:LOG|LAYER)|"
    r"PYTHON(?:FAULTHANDLER|UNBUFFERED|WARNINGS)"
)
# What cannot bear on training. A node that trains alone uses no NIC, which the mounts are for.
IDLE_IN_TRAINING = {
    MULTI_NODE: f"|{JAX_LOGGING}|duration",
    SINGLE_NODE: f"|{JAX_LOGGING}|duration|mounts|NCCL_(?:IB_|NET|SOCKET_)",
}
OF_THE_GPU_STACK = ("GPU ", "ROCm", "driver", "environment", "login environment")
HELD_AS_JSON = ("load", "env", "environment", "login environment")


def _without(value: object, names: str, types: tuple[type, ...]) -> object:
    if isinstance(value, list):
        return [_without(it, names, types) for it in value if type(it) not in types]
    if not isinstance(value, dict):
        return value
    kept = (key for key, it in value.items() if type(it) not in types and not re.match(names, key))
    return {key: it for key in kept if (it := _without(value[key], names, types)) not in (None, {}, [])}


def _as_compared(entry: Entry, key: str, value: str) -> object:
    if key not in HELD_AS_JSON:
        return value.removesuffix(WITH_LOGGING)
    idle = f"{LOGGING_VARIABLES}|tcp_port|spelling" + ("" if entry.rule.id.startswith(MAY_USE_RCCL) else "|[NR]CCL_")
    idle += IDLE_IN_TRAINING.get(entry.rule.id, "")
    if entry.rule.id == MULTI_NODE:  # A straggler is measured apart from the model.
        idle += "|maxtext"
    if entry.kind != Kind.SHORTFALL:  # A smaller, shorter or different test may only hide it.
        return _without(json.loads(value), f"{idle}|{ANOTHER_TEST}", (int, float)) or None
    return _without(json.loads(value), idle, ()) or None


def _can_bear(entry: Entry, key: str, slots: Slots) -> bool:
    """Where the finding names GPUs or NICs, what is done to the others cannot."""
    suspects = {slot: part for slot, part in slots.items() if part in entry.suspects.values()}
    if entry.is_of_a_host_part and key.startswith(OF_THE_GPU_STACK):
        return False
    if key.startswith("GPU "):
        gpus = [slot for slot, part in suspects.items() if part.kind == PartKind.GPU]
        if key.endswith("power cap"):
            return entry.kind == Kind.SHORTFALL and key.split()[1] in gpus
        return not gpus or key.split()[1] in gpus
    if key.startswith(SCRIPT):
        return entry.rule.id.startswith(("rccl.", "fabric.", MULTI_NODE))
    guids = [part.serial for part in suspects.values() if part.kind == PartKind.NIC]
    return not key.startswith(NIC) or not guids or key.removeprefix(NIC) in guids


def _logs(setup: Setup) -> bool:
    in_script = any(value.endswith(WITH_LOGGING) for value in setup.values())
    return in_script or any(re.search(LOGGING_VARIABLES, setup.get(key, "")) for key in HELD_AS_JSON)


def can_explain(entry: Entry, slots: Slots, then: Setup, now: Setup) -> bool:
    """`slots` are those of `then`. Only what was read both times can be shown to have changed."""
    if entry.kind == Kind.SHORTFALL and _logs(then) and not _logs(now):
        return True
    return any(
        _as_compared(entry, key, value) != _as_compared(entry, key, now[key])
        for key, value in then.items()
        if now.get(key, value) != value and _can_bear(entry, key, slots)
    )
