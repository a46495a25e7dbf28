"""Adds the checks of `acceptance_site_checks` to a profile."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Final

from ..checks.catalog import check_for
from ..model import values
from ..model.values import BadInput, within
from .profile import COMMON_LIMITS, Profile, validate

MOST_CHECKS = 200
ADDED: Final = "inventory_checks"


def _check_id(typed: object) -> str:
    name = values.text(typed).lower().removeprefix("site.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,60}", name):
        raise BadInput(f"the name '{name[:80]}' must be up to 61 letters, digits, _ and -")
    return f"site.{name}"


def by_id(given: object) -> dict[str, Mapping[str, object]]:
    definitions = values.mapping(given)
    checks: dict[str, Mapping[str, object]] = {}
    if len(definitions) > MOST_CHECKS:
        raise BadInput(f"more than {MOST_CHECKS} checks")
    for typed, definition in definitions.items():
        if (check_id := _check_id(typed)) in checks:
            raise BadInput(f"{check_id} is given twice")
        checks[check_id] = within(check_id, values.fields({**check_for(check_id).limits, **COMMON_LIMITS}), definition)
    return checks


def added_checks(profile: Profile) -> dict[str, Mapping[str, object]]:
    return {check_id: profile.data["checks"][check_id] for check_id in profile.data.get(ADDED, [])}


def with_site_checks(profile: Profile, given: object) -> Profile:
    """They replace those that an earlier inventory added to a recorded profile."""
    data, checks = copy.deepcopy(profile.data), by_id(given)
    for check_id in data.get(ADDED, []):
        del data["checks"][check_id]
    for check_id, definition in checks.items():
        if check_id in data["checks"]:
            raise BadInput(f"the profile already has {check_id}; change it with acceptance_overrides")
        data["checks"][check_id] = {"source": "acceptance_site_checks", **definition}
    extended = Profile({**data, ADDED: list(checks)})
    validate(extended)
    return extended
