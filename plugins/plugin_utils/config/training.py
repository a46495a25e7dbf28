"""Turns a profile's training from an attestation into a test, where the variables name an image or environment."""

from __future__ import annotations

import copy
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ...module_utils.base.machine import Facts
from ..checks.fabric.training import MORE_NODES, too_few
from ..checks.training.recipe import LAUNCH, MULTI_NODE, SINGLE_NODE, Launch, criteria_of
from ..model.values import BadInput
from .profile import Profile
from .variables import PREFIX

if TYPE_CHECKING:
    from .settings import NodeSettings

DURATIONS = {SINGLE_NODE: "training_duration", MULTI_NODE: "training_cluster_duration"}
PLACES: Mapping[str, Facts] = {SINGLE_NODE: {"order": 200}, MULTI_NODE: {"stage": "fabric", "order": 95}}
"""Each comes after the quick tests of its stage."""


def is_named(options: Facts) -> bool:
    return bool(options.get("training_image") or options.get("training_python"))


def with_training(profile: Profile, options: Facts) -> Profile:
    if options["training_image"] and options["training_python"]:
        raise BadInput(f"give either {PREFIX}training_image or {PREFIX}training_python, not both")
    data = copy.deepcopy(profile.data)
    across_nodes = options["training_cluster"] and "fabric" in profile.stages
    for check_id in (it for it in DURATIONS if it in profile.rules and (it == SINGLE_NODE or across_nodes)):
        least_s = profile.rules[check_id]["min_duration_s"]
        if (duration_s := options[DURATIONS[check_id]] or least_s) < least_s:
            raise BadInput(
                f"{PREFIX}{DURATIONS[check_id]} is {duration_s:g} s, and {check_id} requires {least_s:g} s. To accept "
                "less, set its min_duration_s in acceptance_overrides, which the sign-off lists"
            )
        launch = Launch(
            image=options["training_image"],
            python=options["training_python"],
            runtime=options["training_runtime"],
            mounts=options["training_mounts"],
            env=options["training_env"],
            duration_s=duration_s,
        )
        data["checks"][check_id] |= {**PLACES[check_id], LAUNCH: launch}
        own = [*(f"{name}={value}" for name, value in sorted(launch["env"].items())), *launch["mounts"]]
        data["notes"] += [f"{check_id} has the site's own variables or mounts: {', '.join(own)}"] * bool(own)
    return Profile(data)


def training_warnings(settings: Mapping[str, NodeSettings]) -> Iterator[str]:
    """What the operator should know before hours of load."""
    named = [node for node in settings.values() if is_named(node.options)]
    for name in sorted({node.profile.name for node in named if DURATIONS.keys().isdisjoint(node.profile.rules)}):
        yield f"The profile {name} asks for no training, so none will start. mi355x-2026-07 and mi350x-2026-07 do."
    rules = [node.profile.rules.get(MULTI_NODE) for node in named if "fabric" in node["stages"]]
    needs = Counter((too_few(it), criteria_of(it)["min_nodes"]) for it in rules if it and LAUNCH in it.limits)
    launches = [it[LAUNCH] for it in rules if it and LAUNCH in it.limits]
    if differing := [
        name for name in Launch.__annotations__ if len({json.dumps(it[name], sort_keys=True) for it in launches}) > 1
    ]:
        yield (
            f"{MULTI_NODE} takes one run across the nodes, but their acceptance_training_* variables differ in: "
            f"{', '.join(differing)}. Only nodes that have the same train together."
        )
    for (text, fewest), count in needs.items():
        if count < fewest:
            yield f"{MULTI_NODE} will not start: {text}, and this run has {count}. {MORE_NODES}"
