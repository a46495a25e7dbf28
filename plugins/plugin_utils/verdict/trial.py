"""The trial that begins each plan: every tool runs briefly, so that trouble with one is known in minutes."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ...module_utils.base.job_store import PlanStep
from ...module_utils.tools.catalog import TOOLS

EXPECTED_S, LONGEST_S = 45, 200


def trial_of(plan: Sequence[PlanStep]) -> list[PlanStep]:
    """Each trial belongs to the check of the first step that it is for, so a fault that it finds counts there."""
    trials: dict[str, PlanStep] = {}
    for step in plan:
        if not (short_form := TOOLS[step["kind"]].short_form):
            continue
        params = short_form(step["params"], [other["params"] for other in plan if other["kind"] == step["kind"]])
        trial: PlanStep = {
            **step,
            "key": f"trial of {step['key']}",
            "params": params,
            "expected_s": EXPECTED_S,
            "timeout_s": min(step["timeout_s"], LONGEST_S),
            "rest_s": 0,
            "trial_for": [],
        }
        trials.setdefault(json.dumps([step["kind"], params], sort_keys=True), trial)["trial_for"].append(step["key"])
    return sorted(trials.values(), key=lambda trial: TOOLS[trial["kind"]].slow_trial)
