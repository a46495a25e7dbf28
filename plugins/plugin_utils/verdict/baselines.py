"""What node.drift compares a node with: its latest sign-off, or else its first acceptance.

Against the latest acceptance, a slow decline would pass from each run to the next.
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from ..records.run import Run
from .acceptances import Acceptance, acceptances
from .earlier_names import other_names
from .ledger import Ledger
from .parts import SYSTEM


def _search(
    runs: list[Run], ledger: Ledger, since: Mapping[str, str], hosts: Mapping[str, str], same_server: bool
) -> dict[str, Acceptance]:
    """`hosts` gives, for each name that is looked for, the host whose baseline it may hold."""
    records, parts = {name: ledger.records[name] for name in hosts}, ledger.parts

    def last_run(name: str) -> str:
        return ledger.records[hosts[name]].history.evidence[-1].run

    def may_be_in(run: Run, name: str) -> bool:
        # The sign-off of merged folders can have a higher number than a later run.
        is_earlier = "signoff" in run.about or run.id < last_run(name)
        return is_earlier and run.about.get("started_at", "") >= since[hosts[name]]

    def will_do(found: Acceptance, name: str) -> bool:
        host, reading = hosts[name], found.reading
        if same_server and parts.at(name, reading).get(SYSTEM) != parts.now(host)[SYSTEM]:
            return False
        # Another host's run accepts this one on its old reading.
        return reading.run < last_run(name) and reading.recorded_at >= since[host]

    signoffs = (run for run in reversed(runs) if "signoff" in run.about)
    signed = dict(acceptances(signoffs, records, may_be_in, will_do=will_do))
    unsigned = {name: record for name, record in records.items() if name not in signed}
    # accepted_since owns up to a change, which must not take a new burn-in.
    return signed | dict(acceptances(runs, unsigned, may_be_in, lambda name: bool(since[hosts[name]]), will_do))


def baselines(
    runs: list[Run], ledger: Ledger, since: Mapping[str, str], judged: Container[str]
) -> dict[str, Acceptance]:
    """For the hosts in `since`, which has each one's accepted_since or nothing."""
    found = _search(runs, ledger, since, {host: host for host in since}, same_server=False)
    for host in since:
        if others := other_names(ledger, host, judged):
            by_name = _search(runs, ledger, since, dict.fromkeys([host, *others], host), same_server=True)
            known = sorted(by_name.values(), key=lambda it: it.run)
            if chosen := [it for it in known if it.signed_at][-1:] or known:
                found[host] = chosen[0]
    return found
