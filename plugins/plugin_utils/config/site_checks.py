"""Adds the checks of `acceptance_site_checks`, or the tests of `acceptance_site_tests`, to a profile."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..checks.catalog import check_for
from ..model import values
from ..model.values import BadInput, within
from .profile import COMMON_LIMITS, Profile, validate

MOST_CHECKS = 200


class SiteVariable(NamedTuple):
    name: str
    added: Literal["inventory_checks", "inventory_tests"]
    """Where a profile lists the ids that it added."""
    needs: str
    """The limit that each of its entries has, and none of the other's."""


SITE_VARIABLES = CHECKS, TESTS = (
    SiteVariable("acceptance_site_checks", "inventory_checks", "query"),
    SiteVariable("acceptance_site_tests", "inventory_tests", "command"),
)


def _check_id(typed: object) -> str:
    name = values.text(typed).lower().removeprefix("site.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,60}", name):
        raise BadInput(f"the name '{name[:80]}' must be up to 61 letters, digits, _ and -")
    return f"site.{name}"


def ids_in(given: object) -> list[str]:
    return list(map(_check_id, values.mapping(given)))


def _by_id(given: object, variable: SiteVariable) -> dict[str, Mapping[str, object]]:
    definitions = values.mapping(given)
    checks: dict[str, Mapping[str, object]] = {}
    if len(definitions) > MOST_CHECKS:
        raise BadInput(f"more than {MOST_CHECKS} entries")
    for typed, definition in definitions.items():
        if (check_id := _check_id(typed)) in checks:
            raise BadInput(f"{check_id} is given twice")
        limits = {**check_for(check_id, [variable.needs]).limits, **COMMON_LIMITS}
        checks[check_id] = within(check_id, values.fields(limits, required=[variable.needs]), definition)
    return checks


def added_checks(profile: Profile, variable: SiteVariable) -> dict[str, Mapping[str, object]]:
    return {check_id: profile.data["checks"][check_id] for check_id in profile.data.get(variable.added, [])}


def with_site_checks(profile: Profile, given: object, variable: SiteVariable = CHECKS) -> Profile:
    """They replace those that an earlier inventory added to a recorded profile."""
    data, checks = copy.deepcopy(profile.data), _by_id(given, variable)
    for check_id in data.pop(variable.added, []):
        del data["checks"][check_id]
    for check_id, definition in checks.items():
        if other := next((it for it in SITE_VARIABLES if check_id in data.get(it.added, [])), None):
            raise BadInput(f"{check_id} is also in {other.name}; give one of them another name")
        if check_id in data["checks"]:
            raise BadInput(f"the profile already has {check_id}; change it with acceptance_overrides")
        data["checks"][check_id] = {"source": variable.name, **definition}
    data[variable.added] = list(checks)
    extended = Profile(data)
    validate(extended)
    return extended
