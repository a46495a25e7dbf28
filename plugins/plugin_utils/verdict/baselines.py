"""What node.drift compares a node with: its latest sign-off, or else its first acceptance.

Against the latest acceptance, a slow decline would pass from each run to the next.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..records.run import Run
from .acceptances import Acceptance, acceptances
from .earlier_names import earlier_names
from .ledger import Ledger
from .parts import SYSTEM


def _search(
    runs: list[Run], ledger: Ledger, since: Mapping[str, str], hosts: Mapping[str, str]
) -> dict[str, Acceptance]:
    """`hosts` gives, for each name that is looked for, the host that its server is today."""
    records, parts = ledger.records, ledger.parts

    def may_be_in(run: Run, name: str) -> bool:
        today = records[hosts[name]]
        before = today.history.evidence[-1].run if name == today.host else today.runs[0].id
        return run.id < before and run.about.get("started_at", "") >= since[today.host]

    def will_do(found: Acceptance, name: str) -> bool:
        host = hosts[name]
        same_server = name == host or parts.at(name, found.reading).get(SYSTEM) == parts.now(host)[SYSTEM]
        # Another host's run accepts this one on its old reading.
        return same_server and found.reading.recorded_at >= since[host]

    histories = {name: records[name].history for name in hosts}
    signoffs = (run for run in reversed(runs) if "signoff" in run.about)
    signed = dict(acceptances(signoffs, histories, may_be_in, will_do=will_do))
    unsigned = {name: history for name, history in histories.items() if name not in signed}
    # accepted_since owns up to a change, which must not take a new burn-in.
    return signed | dict(acceptances(runs, unsigned, may_be_in, lambda name: bool(since[hosts[name]]), will_do))


def baselines(runs: list[Run], ledger: Ledger, since: Mapping[str, str]) -> dict[str, Acceptance]:
    """For the hosts in `since`, which has each one's accepted_since or nothing."""
    found = _search(runs, ledger, since, {host: host for host in since})
    for host in since:
        if names := {it.host: host for it in earlier_names(ledger, host)}:
            known = [*_search(runs, ledger, since, names).values(), *filter(None, [found.get(host)])]
            known.sort(key=lambda it: it.run)
            if chosen := [it for it in known if it.signed_at][-1:] or known:
                found[host] = chosen[0]
    return found
