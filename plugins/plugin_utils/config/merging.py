"""`acceptance_waivers_rack1` and the like. One level of an inventory replaces another, but these add up."""

from __future__ import annotations

from collections.abc import Mapping

from ..model import values
from ..model.values import BadInput, within
from .variables import MERGING, PREFIX, VARIABLES, merges_into


def family_of(name: str, given: Mapping[str, object]) -> dict[str, object]:
    """The variable and all that add to it, as far as they are set."""
    return {key: given[key] for key in sorted(given) if name in (key, merges_into(key))}


def _merged_checks(family: Mapping[str, object]) -> dict[str, dict[str, object]]:
    merged: dict[str, dict[str, object]] = {}
    set_by: dict[tuple[str, str], str] = {}
    for variable, checks in family.items():
        for typed, limits in within(variable, values.mapping_of(values.mapping), checks).items():
            check = typed.lower().removeprefix("site.") if variable.startswith(f"{PREFIX}site_") else typed.lower()
            of_check = merged.setdefault(check, {})
            for limit, value in ((str(limit).strip().lower(), value) for limit, value in limits.items()):
                first = set_by.setdefault((check, limit), variable)
                if of_check.setdefault(limit, value) != value:
                    raise BadInput(f"{first} and {variable} give different values for {check} {limit}")
    return merged


def _merged_entries(name: str, family: Mapping[str, object]) -> list[object]:
    merged: list[object] = []
    for variable, entries in family.items():
        if convert := VARIABLES[name].convert:  # So that a mistake is reported under its own variable.
            within(variable, convert, entries)
        merged += values.list_of(lambda entry: entry)(entries)
    return merged


def merged(given: Mapping[str, object]) -> dict[str, object]:
    result = dict(given)
    for name in MERGING:
        family = family_of(PREFIX + name, given)
        if family.keys() - {PREFIX + name}:
            is_list = isinstance(VARIABLES[name].default, list)
            result[PREFIX + name] = _merged_entries(name, family) if is_list else _merged_checks(family)
    return result
