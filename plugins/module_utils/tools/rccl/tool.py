"""rccl-tests."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from ..outcome import Outcome
from ..spec import TEXT, TEXT_LIST, ModuleStep, Option, Tool
from .bandwidth import busbw_at
from .completeness import RcclResult
from .request import COLLECTIVES, LAUNCHERS, SOAK_ALLOWANCE, Request, RunParams, as_setting, parse_size, size_argument
from .step import run_rccl

MOST_TRIAL_ITERATIONS = 20
# Every other parameter bears on the load, so that one which is added later cannot be overlooked.
ONLY_ABOUT_OUTPUT = ("label", "result_file", "algorithm_columns", "collective_timeout_s")

_DEFAULTS = asdict(Request())
_COUNT: Option = {"type": "int"}
_OPTIONS: dict[str, Option] = {
    "collective": {"type": "str", "default": _DEFAULTS["collective"], "choices": list(COLLECTIVES)},
    **{name: {"type": "str", "default": size_argument(_DEFAULTS[name])} for name in ("min_bytes", "max_bytes")},
    **{name: {"type": "int", "default": _DEFAULTS[name]} for name in ("step_factor", "gpus", "gpus_per_process")},
    "algorithm_columns": {"type": "bool", "default": _DEFAULTS["algorithm_columns"]},
    "duration_s": {"type": "float", "default": _DEFAULTS["duration_s"]},
    "launcher": {"type": "str", "choices": list(LAUNCHERS)},
    "mpi_pml": {"type": "str", "choices": ["ucx", "ob1"]},
    **dict.fromkeys(("warmup_iterations", "iterations", "check_iterations", "cycles", "collective_timeout_s"), _COUNT),
    **dict.fromkeys(("data_type", "operation", "tests_folder", "result_file", "env_script"), TEXT),
    **dict.fromkeys(("user", "mpi_folder", "mpi_interface"), TEXT),
    **dict.fromkeys(("extra_args", "path", "library_path", "hosts", "launcher_args"), TEXT_LIST),
}


def program_of(params: RunParams) -> str:
    return posixpath.join(params.get("tests_folder") or "", f"{params['collective']}_perf")


def _prepare(step: ModuleStep) -> None:
    params = step.params
    params["launcher"] = params["launcher"] or ("mpirun" if params["hosts"] else "none")
    params["env"] = {str(name): as_setting(value) for name, value in step.env.items()}
    params.update({name: parse_size(params[name]) for name in ("min_bytes", "max_bytes")})
    step.timeout_s += Request.from_params(params).duration_s * SOAK_ALLOWANCE


def _headline(result: RcclResult) -> Mapping[str, object]:
    if result["outcome"] != Outcome.PASSED:
        return {"busbw_gbps": None, "busbw_size_bytes": None}
    largest = max(row["size_bytes"] for row in result["rows"])
    return {"busbw_gbps": busbw_at(result, largest), "busbw_size_bytes": largest}


def _short_form(params: RunParams, planned: Sequence[RunParams]) -> RunParams:
    """Each collective is a program of its own. Its first run serves for a whole sweep."""
    first = next(other for other in planned if other.get("collective") == params["collective"])
    short: RunParams = {**first, "duration_s": 0, "cycles": None, "result_file": None}
    if iterations := short.get("iterations"):
        short["iterations"] = min(iterations, MOST_TRIAL_ITERATIONS)
    return short


def _load(params: RunParams) -> Mapping[str, object]:
    return {
        name: value for name, value in params.items() if name not in ONLY_ABOUT_OUTPUT and value != _DEFAULTS.get(name)
    }


def _replay_params(params: RunParams, _stored: object) -> RunParams:
    return {**params, "result_file": None}


RCCL: Tool[RunParams, RcclResult] = Tool(
    kind="rccl",
    run=run_rccl,
    program=program_of,
    options=_OPTIONS,
    timeout_s=1800,
    prepare=_prepare,
    headline=_headline,
    short_form=_short_form,
    load=_load,
    replay_params=_replay_params,
)
