"""The limits that describe RCCL runs, and the step parameters that they expand to."""

from __future__ import annotations

import itertools
import math
import posixpath
from collections.abc import Mapping
from typing import Any, cast

from ....module_utils.tools.rccl.request import SOAK_ALLOWANCE, VARIABLE_NAME, Request, RunParams, as_setting
from ...model import values
from ...model.values import BadInput, Converter, optional
from .thresholds import size, thresholds

Limits = Mapping[str, Any]
"""Converted values for the keys of RUN_LIMITS."""

MAX_RUNS = 512
NAMED_CHOICES = {
    "NCCL_ALGO": ("algorithm", ("Ring", "Tree", "CollnetDirect", "CollnetChain", "NVLS", "NVLSTree", "PAT")),
    "NCCL_PROTO": ("protocol", ("Simple", "LL", "LL128")),
}
SWEEP_NAMES = {
    "algorithm": "NCCL_ALGO",
    "protocol": "NCCL_PROTO",
    "qp_scale": "NCCL_IB_QPS_PER_CONNECTION",
    "pxn_disable": "NCCL_PXN_DISABLE",
}


def whole(value: object) -> int:
    return values.count(value) if values.number(value) else 0


def variable(value: object) -> str:
    if not VARIABLE_NAME.fullmatch(values.text(value)):
        raise BadInput(f"{str(value)[:80]!r} is not the name of an environment variable")
    return values.text(value)


def setting(value: object) -> str:
    return values.text(as_setting(value) if isinstance(value, bool) else value)


def _swept_variable(value: object) -> str:
    name = variable(value)
    if name.isupper() and name.lower() not in SWEEP_NAMES:
        return name
    return SWEEP_NAMES[values.known_name(name, SWEEP_NAMES, "sweep (or give a variable in capitals)")]


def _swept_values(value: object) -> list[str]:
    if not (settings := list(dict.fromkeys(values.list_of(setting)(value)))):
        raise BadInput("expected at least one value")
    return settings


def sweep(value: object) -> dict[str, list[str]]:
    swept: dict[str, list[str]] = values.mapping_of(_swept_values, keys=_swept_variable)(value)
    # RCCL can ignore a name that it does not know, and the run would then be filed under a setting that it never had.
    for name, (what, known) in NAMED_CHOICES.items():
        for word in (
            word for choice in swept.get(name, []) if ":" not in choice for word in choice.lstrip("^").split(",")
        ):
            values.known_name(word, (*known, "default"), what)
    return swept


environment = values.mapping_of(setting, keys=variable)

PASSED_ON: dict[str, Converter] = {
    "min_bytes": size,
    "max_bytes": size,
    "step_factor": values.count,
    "gpus": optional(values.count),
    "gpus_per_process": optional(values.count),
    "warmup_iterations": optional(whole),
    "iterations": optional(values.count),
    "check_iterations": optional(whole),
    "cycles": optional(values.count),
    "operation": optional(values.text),
    "collective_timeout_s": optional(values.count),
    "algorithm_columns": values.flag,
    "extra_args": values.list_of(values.text),
    "duration_s": values.number,
    "tests_folder": optional(values.text),
    "result_file": optional(values.text),
    "env": environment,
    "default_env": environment,
    "env_script": optional(values.text),
    "path": values.list_of(values.text),
    "library_path": values.list_of(values.text),
}
RUN_LIMITS: dict[str, Converter] = {
    **PASSED_ON,
    "data_types": values.list_of(values.text, commas=True),
    "sweep": sweep,
    "timeout_s": values.positive,
    "min_busbw_gbps": optional(values.positive),
    "warn_below_gbps": optional(values.positive),
    "warn_below_source": optional(values.text),
    "at_bytes": size,
    "min_average_busbw_gbps": optional(values.positive),
    "thresholds": optional(thresholds),
    "enforce_thresholds": values.flag,
    "bandwidth_dip": values.flag,
    "latency_dip": values.flag,
}
RUN_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(RUN_LIMITS),
    "min_bytes": 8,
    "max_bytes": 8 << 30,
    "step_factor": 2,
    "at_bytes": 8 << 30,
    "timeout_s": 1800,
    "duration_s": 0,
    "extra_args": [],
    "path": [],
    "library_path": [],
    "data_types": [],
    "env": {},
    "default_env": {},
    "sweep": {},
    "algorithm_columns": False,
    "enforce_thresholds": True,
    "bandwidth_dip": False,
    "latency_dip": False,
}


def _combinations(name: str, swept: Mapping[str, list[str]]) -> list[dict[str, str]]:
    if math.prod(map(len, swept.values())) > MAX_RUNS:
        raise BadInput(f"the sweep has more than {MAX_RUNS} combinations")
    combinations = [dict(zip(swept, chosen)) for chosen in itertools.product(*swept.values())]
    return [env for env in combinations if _can_run(name, env)]


def _can_run(name: str, env: Mapping[str, str]) -> bool:
    least, most = env.get("NCCL_MIN_NCHANNELS", ""), env.get("NCCL_MAX_NCHANNELS", "")
    if least.isdecimal() and most.isdecimal() and int(least) > int(most):
        return False
    return name == "all_reduce" or env.get("NCCL_ALGO", "").lower() != "tree"  # Only all-reduce has a tree.


def expand(name: str, limits: Limits, gpus: int, prefix: str = "") -> list[RunParams]:
    """One set of step parameters for each data type and each combination of the sweep."""
    base = {"collective": name, "gpus": gpus}
    base |= {key: limits[key] for key in PASSED_ON if limits[key] != RUN_DEFAULTS[key]}
    runs = []
    for data_type, env in itertools.product(limits["data_types"] or [None], _combinations(name, limits["sweep"])):
        words = [prefix, data_type, *(f"{variable}={value}" for variable, value in env.items())]
        chosen = {variable: value for variable, value in (limits["env"] | env).items() if value.lower() != "default"}
        run = {**base, "env": chosen, "data_type": data_type, "label": " ".join(filter(None, words))}
        if data_type and limits["result_file"]:
            stem, extension = posixpath.splitext(limits["result_file"])
            run["result_file"] = f"{stem}_{data_type.replace('/', '_')}{extension}"
        runs.append({key: value for key, value in run.items() if value not in (None, {}, "")})
    if not runs:
        raise BadInput(f"no combination of the sweep can run {name}")
    return [checked(run) for run in runs]


def checked(params: Mapping[str, object]) -> RunParams:
    try:
        Request.from_params(params)
    except ValueError as error:
        raise BadInput(str(error)) from None
    return cast(RunParams, params)


def expected_s(limits: Limits) -> float:
    return float(limits["duration_s"] + 120 * (limits["cycles"] or 1))


def timeout_s(limits: Limits) -> float:
    return float(limits["duration_s"] * SOAK_ALLOWANCE + limits["timeout_s"])
