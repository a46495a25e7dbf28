"""The trial that begins each plan: every tool runs briefly, so that trouble with one is known in minutes."""

from __future__ import annotations

import json
from collections.abc import Callable

from ...module_utils.base.machine import Facts

EXPECTED_S, LONGEST_S = 45, 200
MOST_RCCL_ITERATIONS = 20


def _agfhc(params: Facts, plan: list[Facts]) -> Facts:
    """AMD's own scripts run `hbm` as a short timed test. Nothing shows a time limit and iterations together."""
    if params.get("duration"):
        return {"test": "hbm", "duration": "1m", "iterations": 1}
    repeats = any(step["kind"] == "agfhc" and step["params"]["iterations"] > 1 for step in plan)
    return {"test": "hbm_bw", "iterations": 2 if repeats else 1}


def _first_of(kind: str, plan: list[Facts]) -> Facts:
    return dict(next(step["params"] for step in plan if step["kind"] == kind))


def _rccl(params: Facts, plan: list[Facts]) -> Facts:
    """Each collective is a program of its own. Its first run stands for a whole sweep."""
    alike = [step for step in plan if step["params"].get("collective") == params["collective"]]
    brief: Facts = {**_first_of("rccl", alike), "duration_s": 0, "cycles": None, "result_file": None}
    return {**brief, "iterations": min(brief["iterations"], MOST_RCCL_ITERATIONS)} if "iterations" in brief else brief


def _rvs(params: Facts, _plan: list[Facts]) -> Facts:
    """The other modules take their duration from AMD's files, which we do not edit."""
    return {**params, "module": "gpup", "configs": [], "extra_configs": [], "runs": 1}


# The finance program is our own, and begins by checking itself.
BRIEF: dict[str, Callable[[Facts, list[Facts]], Facts]] = {
    "agfhc": _agfhc,
    "babelstream": lambda params, _plan: params,
    "rccl": _rccl,
    "rocblas_bench": lambda _params, plan: {**_first_of("rocblas_bench", plan), "runs": 1},
    "rvs": _rvs,
    "transferbench": lambda _params, plan: _first_of("transferbench", plan),
}


def trial_of(plan: list[Facts]) -> list[Facts]:
    """Each trial belongs to the check of the first step that it stands for, so a fault that it finds counts there."""
    trials: dict[str, Facts] = {}
    for step in (step for step in plan if step["kind"] in BRIEF):
        params = BRIEF[step["kind"]](step["params"], plan)
        times = {"expected_s": EXPECTED_S, "timeout_s": min(step["timeout_s"], LONGEST_S), "rest_s": 0}
        trial = {**step, **times, "key": f"trial of {step['key']}", "params": params, "trial_for": []}
        trials.setdefault(json.dumps([step["kind"], params], sort_keys=True), trial)["trial_for"].append(step["key"])
    # AGFHC's is the longest, and must not use up the others' time.
    return sorted(trials.values(), key=lambda trial: trial["kind"] == "agfhc")
