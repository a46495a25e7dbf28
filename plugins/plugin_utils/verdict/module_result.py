"""Judges what one module returned, by a profile, with no record: the `findings` filter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import cast

from ..checks.catalog import check_for
from ..checks.nic import NICS
from ..checks.sensors import coverage
from ..checks.step_evidence import StepEvidence
from ..config.profile import Profile
from ..model.checks import UNKNOWN, Finding, Rule, Step
from ..model.values import BadInput
from ..records.kinds import INVENTORY, StoredStep
from .results import Result, result_of, safely, shown
from .same_load import load_of
from .step_findings import step_findings
from .thermal import sensor_rules


class _LoadResult(StoredStep):
    finished: bool


def _of_reading(facts: Mapping[str, object], rules: list[Rule], evidence: str) -> Iterator[Result]:
    for rule in rules:
        check = check_for(rule.id)
        if check.evidence == evidence and not check.steps and not check.compares_results:
            yield from (result_of(rule, finding) for finding in safely(partial(check.judge, facts, rule)))


def _is_load_of(result: _LoadResult, step: Step) -> bool:
    # A profile tells every tool the GPU's model, but only some modules take it.
    wanted = {name: value for name, value in step.params.items() if name != "model" or name in result["params"]}
    return step.kind == result["kind"] and load_of(step.kind, wanted) == load_of(step.kind, result["params"])


def _of_load(result: _LoadResult, profile: Profile) -> list[Result]:
    """A profile's limits are for its own load, so a shorter or different run passes none of them."""
    for rule in profile.rules.values():
        steps = check_for(rule.id).steps
        if steps and any(_is_load_of(result, step) for step in steps(rule)):
            if not result["finished"]:
                return [result_of(rule, Finding(UNKNOWN, "the test is still running", remedy="Wait for its result."))]
            results = [result_of(rule, it) for it in step_findings(result, {}, rule, profile.rules)]
            step = cast(StepEvidence, result)
            return results + [result_of(it, coverage(it.id, [step])) for it in sensor_rules(profile)]
    options = ", ".join(f"{name}={value}" for name, value in load_of(result["kind"], result["params"]).items())
    remedy = "Run the tool as the profile does, or describe this run in the overrides."
    finding = Finding(UNKNOWN, f"the profile {profile.name} has no test with {options}", remedy=remedy)
    return [Result(result["kind"], "", "", finding)]


def results_of(facts: Mapping[str, object], profile: Profile) -> list[Result]:
    """Never empty, so that an assertion over the list cannot pass for want of evidence."""
    enabled = [rule for rule in profile.rules.values() if rule.enabled]
    if "kind" in facts and "params" in facts:
        results = _of_load(cast(_LoadResult, facts), profile)
    elif "subsets" in facts:
        results = list(_of_reading(facts, [rule for rule in enabled if rule.stage in profile.stages], INVENTORY))
    elif "rccl_plugin" in facts:
        results = list(_of_reading({"devices": None, "gid_index": None, **facts}, enabled, NICS))
    else:
        said = f" The task said: {facts['msg']}" if "msg" in facts else ""
        raise BadInput(f"expected the result of gpu_inventory, nic_inventory or a load module that ran.{said}")
    if not results:
        raise BadInput(f"the profile {profile.name} has no check for these facts")
    return shown(results)
