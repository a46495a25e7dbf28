"""Tells a criterion that was changed on purpose from one that a run merely lacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypedDict

from ..checks.catalog import check_of
from ..model.checks import Rule
from .merging import family_of
from .profile import Profile, named_limits
from .site_checks import SITE_VARIABLES, ids_in
from .variables import PREFIX

if TYPE_CHECKING:
    from .settings import NodeSettings

PROFILE, OVERRIDES, RCCL_CONFIG = (PREFIX + name for name in ("profile", "overrides", "rccl_config"))
WHOLE_CHECK = "*"
Stated = dict[str, dict[str, list[str]]]
"""For each variable that is set, even to nothing, the limits that it names, by check id."""


class Origin(TypedDict):
    """Where a rule's limits came from."""

    profile: str
    variables: dict[str, str]
    """By limit, or for the WHOLE_CHECK. Any other limit is the profile's."""


def stated_in(given: Mapping[str, object], profile: Profile) -> Stated:
    stated: Stated = {name: {} for name in (PROFILE, RCCL_CONFIG) if name in given}
    for variable in SITE_VARIABLES:
        for name, checks in family_of(variable.name, given).items():
            stated[name] = {check_id: [WHOLE_CHECK] for check_id in ids_in(checks)}
    return stated | {name: named_limits(changes, profile) for name, changes in family_of(OVERRIDES, given).items()}


def origin_of(settings: NodeSettings, check_id: str) -> Origin:
    data = settings.profile.data
    variables = {
        it["limit"]: OVERRIDES for it in data["overrides"] if (it["check"], it["origin"]) == (check_id, OVERRIDES)
    }
    if settings["rccl_config"] and check_id.startswith(("rccl.", "fabric.", "nic.ports")):
        variables[WHOLE_CHECK] = RCCL_CONFIG
    for adding in (it for it in SITE_VARIABLES if check_id in data.get(it.added, [])):
        variables[WHOLE_CHECK] = adding.name
    for variable, checks in settings.options.get("stated", {}).items():
        variables.update(dict.fromkeys(checks.get(check_id, []), variable))
    return {"profile": data.get("loaded_from", ""), "variables": variables}


def changed_limits(then: Rule, now: Rule | None) -> set[str]:
    if now is None or check_of(now) is not check_of(then):
        return {WHOLE_CHECK}
    changed = {name for name, value in then.limits.items() if now.limits.get(name, value) != value}
    return changed | ({"enabled"} if then.enabled and not now.enabled else set())


def variables_behind(origin: Origin, limits: set[str]) -> set[str]:
    variables = origin["variables"]
    return {variables.get(limit) or variables.get(WHOLE_CHECK) or PROFILE for limit in limits}


def changed_on_purpose(rule: Rule, origin: Origin, later: NodeSettings) -> bool:
    """Whether these settings have another rule in its place, and say so. Those of format 1 cannot, so they all do."""
    changed = changed_limits(rule, later.profile.rules.get(rule.id))
    if "stated" not in later.options:
        return bool(changed)
    stated: Stated = later.options["stated"]
    named = {limit for checks in stated.values() for limit in checks.get(rule.id, [])}
    deliberate = {variable for variable, checks in stated.items() if not checks}
    if later.profile.data.get("loaded_from") == origin["profile"]:  # Its file was edited, or the collection upgraded.
        deliberate.add(PROFILE)
    return bool(changed) and (WHOLE_CHECK in named or variables_behind(origin, changed - named) <= deliberate)
