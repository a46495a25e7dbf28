"""Finds the runs in service that add nothing to a node's ledger: those in the middle of a stretch of like days."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..checks.evidence import host_of
from ..checks.host_parts import hardware_of
from ..config.waivers_and_repairs import RECORD_INTEGRITY
from ..model.checks import ACCEPTABLE
from ..records.kinds import CONTACT, OWED
from ..records.quiet_days import Span
from ..records.run import Evidence, Run
from .fleet import Fleet
from .node_record import NodeRecord, evidence_kind

# All that the ledger takes from an earlier reading, besides its findings, parts, event log and NICs.
_REMEMBERED = ("past", "jobs", "job_ids", "copy_ids", "copy_id", "privileged", "under_load", "settings")
_OF_THE_RUN = ("order", "host_pattern", "inventory_hosts")


def _state(record: NodeRecord, piece: Evidence, sighted: list[str]) -> object:
    data, log = record.history.with_past(piece), hardware_of(piece.inventory).get("event_log")
    rules = (rule for rule in record.rules.values() if evidence_kind(rule) == piece.kind)
    identity, host = record.history.identity_at(piece), host_of(piece.inventory)
    findings = ((rule.id, it) for rule in rules for it in record.findings(piece, rule))
    return [
        piece.kind,
        piece.label,
        sighted,
        [(check_id, it.subject, it.status) for check_id, it in findings if it.status not in ACCEPTABLE],
        [data.get(key) for key in _REMEMBERED],
        [identity[section] for section in ("parts", "nics", "small_parts")],
        [
            data.get("simulated"),
            list(data.get("gpus", ())),
            [bool(it["version"]) for it in host.get("nic_firmware", {}).values()],
        ],
        sighted and [identity, host.get("boot_id")],  # An update or a reboot bears only on a finding.
        log and {**log, "clock": None},
        {name: {**nic, "counters": None, "hops": None} for name, nic in data.get("nics", {}).items()},
    ]


def _is_routine(run: Run, host: str, pieces: list[Evidence]) -> bool:
    """Whether the run only read the node in service, and came to its end."""
    read = all("in_service" in it.data or it.kind == OWED for it in pieces if not it.is_copy)
    plain = bool(pieces) and not any(it.is_copy or it.damage or it.kind == CONTACT for it in pieces)
    return read and plain and run.was_in_service(host) and "verdict.json" in run.sums and not run.about["check_mode"]


def _days(fleet: Fleet, record: NodeRecord, baselines: set[str]) -> Iterator[tuple[str, object]]:
    """Each run's id, with what it showed. That is None for one that must stay as it is."""
    host, pieces, sighted = record.host, defaultdict(list), defaultdict(list)
    for piece in record.history.evidence:
        pieces[piece.run].append(piece)
    cited = [piece for piece in record.history.inventories if piece.path in baselines]
    for entry in fleet.ledger.entries_about(host):
        cited += [closing.retest] if (closing := fleet.ledger.closing(entry)) and closing.retest else []
        for piece in entry.sightings:
            sighted[piece.path].append(entry.id)
    needed = {it.run for it in cited} | {it.finding.subject for it in fleet.cluster if it.id == RECORD_INTEGRITY}
    for run in (run for run in fleet.runs if run.id in pieces or run.id in record.earlier_settings):
        if run.id in needed or not _is_routine(run, host, pieces[run.id]):
            yield run.id, None
        else:
            states = [_state(record, piece, sighted[piece.path]) for piece in pieces[run.id]]
            settings = record.earlier_settings[run.id]
            yield run.id, [states, settings.options, settings.profile.data, list(map(run.about.get, _OF_THE_RUN))]


def quiet_spans(fleet: Fleet) -> dict[str, list[Span]]:
    """The last two runs always stay: what is new in the one is told by the other."""
    found, baselines = {}, {piece.path for node in fleet.nodes.values() for piece in node.baselines}
    for host, record in fleet.ledger.records.items():
        if sum(it["in_service"] for it in record.earlier_settings.values()) > 3:
            days = list(_days(fleet, record, baselines))[:-1]
            found[host] = [
                (after, before)
                for (after, earlier), (_run, state), (before, later) in zip(days, days[1:], days[2:])
                if state is not None and earlier == state == later
            ]
    return found
