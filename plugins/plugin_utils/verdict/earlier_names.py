"""A pass belongs to the server and its setup, so it need not be earned again under a new inventory name."""

from __future__ import annotations

from collections.abc import Container, Iterable

from ..model.checks import ACCEPTABLE, Rule, Step
from ..records.kinds import PLAN
from ..records.run import Evidence, Run
from .identity import what_changed
from .ledger import Ledger
from .node_record import NodeRecord
from .parts import SYSTEM
from .same_load import is_result_of, step_key


def other_names(ledger: Ledger, host: str, judged: Container[str]) -> list[str]:
    """Those that this server has had. A judged node that has its serial now is a twin, and fails as one."""
    server = ledger.parts.now(host).get(SYSTEM)
    names = ledger.parts.hosts_of[server] - {host} if server else ()
    return sorted(it for it in names if it not in judged or ledger.parts.now(it).get(SYSTEM) != server)


def runs_of_server(ledger: Ledger, host: str, other_names: list[str]) -> list[tuple[Run, NodeRecord]]:
    """Oldest first, each with the record of the name that the server had in it."""
    server = ledger.parts.now(host).get(SYSTEM)

    def was_it(name: str, run: Run) -> bool:
        seen = [it.slots[SYSTEM] for it in ledger.parts.timelines[name] if it.reading.run <= run.id]
        return seen[-1] == server if seen else name == host

    records = (ledger.records[name] for name in (host, *other_names))
    runs = ((run, it) for it in records for run in it.runs if not other_names or was_it(it.host, run))
    return sorted(runs, key=lambda pair: pair[0].id)


def _is_last_word(piece: Evidence, key: str, plans: Iterable[Evidence]) -> bool:
    """Whether no later plan was to repeat the test."""
    later = (it for it in plans if it.run >= piece.run and it.plan.get("id") != piece.step["job_id"])
    return not any(key in it.plan.get("keys", [key]) for it in later)


def pass_under_earlier_name(ledger: Ledger, host: str, rule: Rule, step: Step) -> tuple[NodeRecord, Evidence] | None:
    """Only the latest, of a server that never had a fault. Anything less is tested again."""
    own, server = ledger.records[host], ledger.parts.now(host).get(SYSTEM)
    names = [ledger.records[name] for name in sorted(ledger.parts.hosts_of[server])] if server else []
    results = [
        (record, piece)
        for record in (names if len(names) > 1 else ())
        for piece in record.history.steps.get(rule.id, [])
        if piece.damage
        or (is_result_of(piece.step, rule, step) and ledger.parts.at(record.host, piece).get(SYSTEM) == server)
    ]
    record, piece = max(results, key=lambda pair: (pair[1].run, pair[1].stamp), default=(own, None))
    if not piece or record is own or any(it.damage for _record, it in results):
        return None
    same_setup = not what_changed(record.history.identity_at(piece), own.history.identity, rule.stage)
    read_after = record.history.inventories[-1].stamp > piece.stamp
    read_after &= not (own.needs_the_event_log and record.history.log_gap_during(piece))
    clean = all(finding.status in ACCEPTABLE for finding in record.findings(piece, rule))
    faultless = not any(entry.finding.lasts for entry in ledger.entries_about(host))
    plans = ((it.host, plan) for it in names for plan in it.history.of_kind(PLAN))
    own_plans = (plan for name, plan in plans if ledger.parts.at(name, plan).get(SYSTEM) == server)
    last_word = _is_last_word(piece, step_key(rule, step), own_plans)
    return (record, piece) if same_setup and read_after and clean and faultless and last_word else None
