"""Every check, by id."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Container
from pathlib import Path

from ..model.checks import Check, Rule


@functools.cache
def all_checks() -> dict[str, Check]:
    """Each topic is a file with `CHECKS`, or a folder whose check.py has them."""
    names = [topic.name + ".check" * topic.ispkg for topic in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [importlib.import_module(f"{__name__.rpartition('.')[0]}.{name}") for name in names]
    return {check.id: check for module in modules for check in getattr(module, "CHECKS", ())}


def find_check(check_id: str, limits: Container[str] = ()) -> Check | None:
    checks = all_checks()
    check = checks.get(check_id) or checks.get(check_id.partition(".")[0] + ".*")
    if not check or not check.instead:
        return check
    return next((other for limit, other in check.instead.items() if limit in limits), check)


def check_for(check_id: str, limits: Container[str] = ()) -> Check:
    check = find_check(check_id, limits)
    if check is None:
        raise KeyError(f"this release has no check {check_id}")
    return check


def check_of(rule: Rule) -> Check:
    return check_for(rule.id, rule.limits)
