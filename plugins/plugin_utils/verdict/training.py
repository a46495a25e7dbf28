"""Training on record still speaks in a run that names no image, and no attestation answers for one that failed."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from ...module_utils.tools.training.assessment import FAILURES, Kind, troubles
from ...module_utils.tools.training.result import Training
from ..checks.attested import EVIDENCE as ATTESTATION
from ..checks.fabric.check import EVIDENCE as SHARE
from ..checks.training.recipe import LAUNCH, Launch, criteria_of
from ..config.training import PLACES
from ..model.checks import Rule
from ..records.kinds import STEP
from ..records.run import Evidence
from .history import History


def _runs_in(piece: Evidence) -> list[Training]:
    return [run["training"] for run in piece.data.get("trials", [piece.data]) if "training" in run]


def by_image_id(setup: dict[str, str], pieces: Sequence[Evidence]) -> dict[str, str]:
    """With the id that the image's name last stood for: a new name is no new setup, and a new image is one."""
    for piece in reversed(pieces):
        for run in reversed(_runs_in(piece)):
            name = (piece.data.get("params") or piece.data["request"]["load"])["image"]
            ids = [node["image_id"] for node in run["nodes"].values() if "image_id" in node]
            if ids and (named := f'"image": {json.dumps(name)}') in setup["load"]:
                return {**setup, "load": setup["load"].replace(named, f'"image": {json.dumps(ids[0])}')}
    return setup


def _went_wrong(piece: Evidence, rule: Rule) -> bool:
    """One that could not start, or was cancelled, tells nothing against the node."""
    runs = _runs_in(piece)
    kinds = {trouble.kind for run in runs for trouble in troubles(run, criteria_of(rule))}
    least = rule["min_tflops_per_gpu"] or 0
    slow = any(run["progress"]["tflops_per_gpu"] < least for run in runs if "progress" in run)
    return slow or not kinds.isdisjoint((*FAILURES, Kind.CUT_SHORT))


def as_last_trained(rule: Rule, history: History) -> Rule:
    """The rule with the image of its last training, where that is what the node is to be judged by."""
    if rule.id not in PLACES or LAUNCH in rule.limits:
        return rule
    pieces = history.with_copies(STEP, rule.id) + history.with_copies(SHARE.format(id=rule.id))
    pieces = [piece for piece in pieces if "trial_for" not in piece.data]
    attested = history.of_kind(ATTESTATION.format(id=rule.id))
    if not pieces or (attested and not any(_went_wrong(piece, rule) for piece in pieces)):
        return rule
    last = pieces[-1].data
    given = last["rule"]["limits"][LAUNCH] if "rule" in last else {"runtime": None, **last["request"]["load"]}
    launch = {name: given[name] for name in Launch.__annotations__}
    return replace(rule, stage=PLACES[rule.id].get("stage", rule.stage), limits={**rule.limits, LAUNCH: launch})
