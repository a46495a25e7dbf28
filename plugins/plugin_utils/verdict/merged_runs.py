"""Runs are judged in the order of their numbers. Each folder counts its own, so a merge can put a later run first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ..model.checks import UNKNOWN, Finding
from ..model.text import host_list
from ..records.archive import Archive, run_with_the_order
from ..records.run import Run, stamp_of

EXPECTED = "the runs of a server in the order in which they were made"
REMEDY = (
    "It was copied in from another folder. Accept these nodes again in a new acceptance_dir; they bring their faults "
    "along. Or check that this run changes nothing, and waive record.integrity."
)


def _began(run: Run) -> tuple[str, float]:
    return run.about["started_at"], run.about.get("opened_at", 0)


def _hosts_in(run: Run) -> set[str]:
    """The place of a sign-off decides which faults its waivers cover."""
    signed = run.about["signoff"]["waivers"] if "signoff" in run.about else {}
    return {*run.about["hosts"], *(host for host, waivers in signed.items() if waivers)}


def out_of_order(
    archive: Archive, runs: list[Run], related: Mapping[str, set[str]]
) -> Iterator[tuple[Finding, set[str]]]:
    """With the hosts that it bears on. A run whose number is its own is in order, whatever the clock said."""
    numbers = Counter(map(stamp_of, archive.run_ids()))
    if max(numbers.values(), default=0) < 2:
        return
    first_of_the_rest: dict[str, tuple[str, float]] = {}
    too_late: dict[str, set[str]] = defaultdict(set)
    in_force = run_with_the_order(runs)
    for run in (run for run in reversed(runs) if "started_at" in run.about):
        began, hosts = _began(run), _hosts_in(run)
        if numbers[stamp_of(run.id)] > 1:
            for host in hosts:
                older = {it for it in (host, *related.get(host, ())) if first_of_the_rest.get(it, began) < began}
                too_late[run.id] |= older and {host, *older}
            if in_force and _has_a_newer_order(run, in_force):
                too_late[run.id].update(*map(_hosts_in, runs))
        first_of_the_rest.update({host: min(began, first_of_the_rest.get(host, began)) for host in hosts})
    for run_id, hosts in sorted(too_late.items()):
        if hosts:
            observed = f"runs/{run_id} is numbered before an older run or sign-off of {host_list(hosts)}"
            yield Finding(UNKNOWN, observed, EXPECTED, run_id, REMEDY), hosts


def _has_a_newer_order(run: Run, in_force: Run) -> bool:
    differs = run.about.get("order", in_force.about["order"]) != in_force.about["order"]
    return differs and run.id < in_force.id and _began(run) > _began(in_force)
