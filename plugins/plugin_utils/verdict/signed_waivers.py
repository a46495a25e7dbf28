"""The waivers that a node was signed for under. In service they hold without the inventory, until they expire."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ..config.settings import NodeSettings
from ..config.waivers_and_repairs import Waiver, decision_of, is_for_host
from ..model.checks import FAIL
from ..records.run import Run
from .results import CheckEntry


class SignedWaiver(NamedTuple):
    waiver: Waiver
    run: str
    """The record of the sign-off. The waiver covers no fault from after it."""
    excused: list[str]
    """Nor, in service, any other condition or gap than these."""


def trouble_of(check: CheckEntry) -> str:
    """What was wrong and where, whatever the wording."""
    status = check.get("waived_status", check["status"])
    return f"{check['id']} {check['subject']} {status} {check.get('code', '') if status == FAIL else ''}".rstrip()


def signed_waivers(runs: list[Run], host: str) -> dict[str, SignedWaiver]:
    """Those of its latest sign-off, by decision."""
    for run in (run for run in reversed(runs) if "signoff" in run.about):
        if (waivers := run.about["signoff"]["waivers"].get(host)) is not None:
            excused = run.about["signoff"]["excused"][host]
            return {decision_of(it): SignedWaiver(it, run.id, excused) for it in waivers}
    return {}


def with_waivers(settings: NodeSettings, host: str, signed: Iterable[SignedWaiver]) -> NodeSettings:
    """One that the inventory has too ends when the inventory says."""
    given = {decision_of(it) for it in settings.waivers if is_for_host(it, host)}
    more = [it.waiver for it in signed if decision_of(it.waiver) not in given]
    return replace(settings, options={**settings.options, "waivers": [*settings.waivers, *more]})
