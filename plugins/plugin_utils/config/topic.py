"""Narrows a stage to one topic, for a role such as `finance`."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from ..checks.catalog import check_for
from ..model import values
from .profile import load_profile
from .variables import PREFIX, VARIABLES


@functools.cache
def _other_tests(profile_name: str, stage: str, topic: str) -> list[str]:
    profile = load_profile(profile_name)
    optional = [rule for rule in profile.rules.values() if rule.stage == stage and stage not in profile.stages]
    return [rule.id for rule in optional if check_for(rule.id).steps and not rule.id.startswith(f"{topic}.")]


def with_topic_alone(given: Mapping[str, object], stage: str, topic: str) -> Mapping[str, object]:
    """Turns off the stage's other optional load tests. It does so by overrides, so that the report lists them."""
    profile, overrides = PREFIX + "profile", PREFIX + "overrides"
    name = values.within(profile, values.text, given.get(profile) or VARIABLES["profile"].default)
    own = values.within(overrides, values.mapping, given.get(overrides))
    off = {check_id: {"enabled": False} for check_id in _other_tests(name, stage, topic)}
    return {**given, overrides: {**own, **off}} if off else given
