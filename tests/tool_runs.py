"""Runs RVS and the benchmarks of a simulated node in this process, and judges them as a profile would."""

import itertools
import json

from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.catalog import TOOLS
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.outcome import outcome_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.catalog import check_for
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import WORST_FIRST

NO_TOOLS = {f"{tool}.*": {"enabled": False} for tool in ("rvs", "transferbench", "rocblas", "babelstream")}
"""Overrides for a test of the rest of the supplemental stage."""
_FOLDERS = itertools.count()


def _rule(check_id, profile, limits):
    return load_profile(profile, {check_id: limits} if limits else None).rules[check_id]


def judged(result, check_id, profile="mi300x", **limits):
    found = check_for(check_id).judge(result, _rule(check_id, profile, limits))
    return sorted(found, key=lambda finding: WORST_FIRST.index(finding.status))


def run_check(node, check_id, profile="mi300x", env=None, inventory=None, **limits):
    """The step's result, with `raw`, and its findings, worst first."""
    rule = _rule(check_id, profile, limits)
    check, machine, folder = check_for(check_id), Machine(node.root), f"/var/step-{next(_FOLDERS)}"
    (step,) = check.steps(rule)
    machine.make_folder(folder)
    context = StepContext(machine, folder, step.timeout_s, env or {})
    try:
        result = TOOLS[step.kind].run(context, step.params)
    except Unreadable as problem:
        result = outcome_of([], [str(problem)])
    result = json.loads(json.dumps({**result, "raw": context.raw}))
    return result, judged({**result, "inventory": inventory or {}}, check_id, profile, **limits)


def worst_finding(node, check_id, profile="mi300x", **limits):
    return run_check(node, check_id, profile, **limits)[1][0]


def print_instead(node, program, text, exit_code=0):
    node.write(f"{program}.txt", text.encode())
    node.write(program, f'#!/bin/sh\ncat "$0.txt"\nexit {exit_code}', 0o755)
