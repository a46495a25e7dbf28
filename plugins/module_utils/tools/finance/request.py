"""The parameters of a `finance` step: their defaults, and the checks that the module and the profiles share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import cast

from ...collect.pci import ADDRESS
from ..spec import TEXT, TEXT_LIST, Option, check_ranges, defaults_of
from .method import LAUNCHES
from .records import (
    FinanceParams,
)
from .workloads import WORKLOADS

BACKENDS = ("hip", "cuda", "cpu")
DEFAULT_TARGETS = {"hip": "gfx950", "cuda": "native", "cpu": "native"}
OPTIONS: dict[str, Option] = {
    "sizes": {**TEXT_LIST, "default": ["headline"]},
    "backend": {"type": "str", "choices": list(BACKENDS), "default": "hip"},
    "target": TEXT,
    "gpus": TEXT_LIST,
    "run_key": {"type": "int", "default": 1, "no_log": False},
    "cpu_width": {"type": "int", "default": 64},
    "min_calls": {"type": "int", "default": 10},
    "min_seconds": {"type": "float", "default": 2},
    "max_calls": {"type": "int", "default": 100_000},
    "max_seconds": {"type": "float", "default": 60},
    "formula_tolerance": {"type": "float", "default": 1e-11},
    "same_numbers_tolerance": {"type": "float", "default": 1e-9},
    "standard_errors_tolerance": {"type": "float", "default": 4},
    "rerun_above": {"type": "float", "default": 1.05},
}
DEFAULTS = defaults_of(OPTIONS)
RANGES = {
    "run_key": (0, 2**32 - 1),
    "min_calls": (2, 10**9),
    "min_seconds": (0, 86400),
    "max_calls": (2, 10**9),
    "max_seconds": (0, 86400),
    "formula_tolerance": (0, 1e-3),
    "same_numbers_tolerance": (0, 1e-3),
    "standard_errors_tolerance": (0, 100),
    "rerun_above": (1, 100),
}
# For each size and process: allocating and pinning up to 14 GiB, the reference and the digests.
PREPARATION_S = 300
BUILD_TIMEOUT_S = 900


def _address(typed: str) -> str:
    address = typed.strip().lower()
    address = f"0000:{address}" if address.count(":") == 1 else address
    if not ADDRESS.match(address):
        raise ValueError(f"gpus: '{typed[:40]}' is not a PCI address such as 0000:05:00.0")
    return address


def make_params(workload: str, options: Mapping[str, object], source_digest: str) -> FinanceParams:
    """Takes `options` of the right types, with every key of DEFAULTS. Raises ValueError."""
    check_ranges(options, RANGES)
    params = cast(FinanceParams, {name: options[name] for name in DEFAULTS})
    if params["min_calls"] > params["max_calls"]:
        raise ValueError("min_calls is above max_calls, so no launch could converge")
    if params["min_seconds"] > params["max_seconds"]:
        raise ValueError("min_seconds is above max_seconds, so no launch could converge")
    if params["cpu_width"] not in (32, 64):
        raise ValueError("cpu_width must be 32 or 64")
    target = (params["target"] or DEFAULT_TARGETS[params["backend"]]).strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_:+.-]{0,40}", target):
        raise ValueError(f"target: '{target[:40]}' is not an architecture such as gfx950")
    return {
        **params,
        "workload": workload,
        "sizes": WORKLOADS[workload].chosen_sizes(params["sizes"]),
        "gpus": sorted({_address(typed) for typed in params["gpus"]}),
        "target": target,
        "source_digest": source_digest,
    }


def gpus_at_once(params: FinanceParams, gpu_count: int) -> int:
    """GPUs take turns where they would slow each other: on the host's memory bus, or on its cores."""
    return 1 if WORKLOADS[params["workload"]].bus_bound or params["backend"] == "cpu" else gpu_count


def longest_s(params: FinanceParams, gpu_count: int) -> float:
    """The time after which every process of the step, reruns included, would have met its own limit."""
    sizes = len(params["sizes"])
    per_turn = sizes * PREPARATION_S + (sizes + 1) * LAUNCHES * (PREPARATION_S + params["max_seconds"])
    return float(BUILD_TIMEOUT_S + gpu_count / gpus_at_once(params, gpu_count) * per_turn)
