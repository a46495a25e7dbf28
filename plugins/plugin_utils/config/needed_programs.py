"""The programs that a node's required and selected stages will start, and where each may be."""

from __future__ import annotations

from ...module_utils.tools.catalog import TOOLS
from ..checks.catalog import check_for
from ..model.checks import Rule
from .fabric_programs import fabric_programs
from .settings import NodeSettings


def rules_in_force(settings: NodeSettings) -> list[Rule]:
    stages = (*settings.profile.stages, *settings["stages"])
    return [rule for rule in settings.profile.rules.values() if rule.enabled and rule.stage in stages]


def needed_programs(settings: NodeSettings) -> dict[str, list[str]]:
    """By name, or by path where the site gave one."""
    needed = list[list[str]]()
    for rule in rules_in_force(settings):
        if steps := check_for(rule.id).steps:
            needed += [[program(step.params)] for step in steps(rule) if (program := TOOLS[step.kind].program)]
        else:
            needed += fabric_programs(rule, settings)
    return {places[-1]: places for places in needed}


def sourced_scripts(settings: NodeSettings) -> list[str]:
    """Those that set the variables of a test's ranks."""
    of_rules = (rule.limits.get("env_script") for rule in settings.profile.rules.values() if rule.enabled)
    return sorted(set(filter(None, (*of_rules, settings["fabric_env_script"]))))
