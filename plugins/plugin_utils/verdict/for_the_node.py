"""What a node should keep at the end of a run, so that a new results folder or name comes to the same findings."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Iterator

from ..config.criteria import Origin, origin_of
from ..config.variables import VARIABLES
from ..records.files import digest
from ..records.kinds import CLOSED, STEP, StoredCopy, StoredRule
from ..records.run import Evidence
from .entries import Entry, Kind
from .ledger import By, Ledger
from .node_record import Force, as_stored
from .node_report import NodeReport
from .parts import SYSTEM
from .peer_tests import PEERS


class ForTheNode:
    def __init__(self, ledger: Ledger, node: NodeReport, run_id: str) -> None:
        self.ledger, self.node, self.run_id, self.facts = ledger, node, run_id, node.history.last_known
        self._held = ledger.held_by(node.host)

    def copies(self) -> dict[str, StoredCopy]:
        """By id, those that it lacks."""
        found = [*self._of_open_findings(), *self._of_closed_findings()] if self.node.history.current else []
        by_id = {digest(json.dumps(key, sort_keys=True).encode())[:24]: copy for key, copy in found}
        return {
            copy_id: {**copy, "data": {**copy["data"], "copy_id": copy_id}, "on_record_of": self.node.host}
            for copy_id, copy in by_id.items()
            if copy_id not in self.facts.get("copy_ids", [])
        }

    def _origin(self, entry: Entry) -> Origin:
        return entry.criterion.origin or origin_of(self.ledger.records[entry.host].settings, entry.rule.id)

    def _could_be_left_out(self, entry: Entry) -> bool:
        """Whether a run with no variables would not judge it so. Every profile looks for the same hardware faults."""
        origin = self._origin(entry)
        other_profile = origin["profile"] != VARIABLES["profile"].default and not entry.finding.lasts
        optional = entry.kind == Kind.GAP or entry.rule.stage not in self.node.settings.profile.stages
        return bool(origin["variables"]) or other_profile or optional

    def _has(self, piece: Evidence) -> bool:
        if piece.kind == STEP and piece.step["job_id"] in self.facts.get("job_ids", []):
            return True
        of_this_run = (it.data for it in self.node.history.evidence if it.run == self.run_id)
        just_left = (data.get("copy_id") for data in of_this_run if "copy_problem" not in data)
        return "copy_id" in piece.data and piece.data["copy_id"] in (*just_left, *self.facts.get("copy_ids", []))

    def _open_entries(self) -> list[Entry]:
        held, failing = [it.entry for it in self._held if not it.cause], {it.finding_id for it in self.node.results}
        own = (it for it in self.ledger.entries_of(self.node.host) if it.criterion.force == Force.CURRENT)
        return [
            *held,
            *(it for it in own if not it.finding.lasts and it.id in failing and it.sightings[0].kind != STEP),
        ]

    def _of_open_findings(self) -> Iterator[tuple[object, StoredCopy]]:
        pieces: dict[str, tuple[str, Evidence]] = {}
        rules: dict[str, dict[str, StoredRule]] = defaultdict(dict)
        for entry in self._open_entries():
            piece = entry.sightings[0]
            needs_rule = (
                piece.kind != STEP
                and self._could_be_left_out(entry)
                and entry.rule.id not in piece.data.get("rules", {})
            )
            # The copy that was left with the reading knows nothing of the readings before.
            needs_past = entry.finding.lasts and entry.rule.id.startswith("host.") and "past" not in piece.data
            # The node's own job shows nothing wrong with a test that failed only beside its peers.
            needs_peers = not piece.is_copy and self.ledger.comparison_behind(entry)
            lacks = needs_rule or needs_past or needs_peers
            if lacks or ((entry.finding.lasts or "rules" in piece.data) and not self._has(piece)):
                pieces[piece.path] = entry.host, piece
            if needs_rule:
                rules[piece.path][entry.rule.id] = as_stored(entry.rule, self._origin(entry))
        for path, (host, piece) in pieces.items():
            history = self.ledger.records[host].history
            identity = history.identity_at(piece)
            inherited = self.ledger.parts.at(host, piece).get(SYSTEM) != self.node.slots.get(SYSTEM)
            kept = {**piece.data.get("rules", {}), **rules[path]}
            data = {
                **history.with_past(piece),
                "uid": piece.uid,
                "identity": identity,
                "inherited": inherited,
                "rules": kept,
                **({PEERS: usual} if (usual := self.ledger.records[host].peers.held_to.get(path)) else {}),
            }
            copy = StoredCopy(kind=piece.kind, label=piece.label, run=self.run_id, recorded_at=piece.seconds, data=data)
            yield [piece.uid, kept], copy

    def _closed_by(self, entry: Entry) -> By | None:
        """What a changed setup closed may open again, so every record works that out for itself."""
        here = [part for part in entry.suspects.values() if part in self.node.slots.values()]
        if not here or not (entry.finding.lasts or self._could_be_left_out(entry)):
            return None
        if not self.ledger.in_force(entry):
            return By.WITHDRAWAL
        closing = self.ledger.closing_of(entry, here[0])
        return closing.cause.by if closing and closing.cause.by != By.SETUP else None

    def _of_closed_findings(self) -> Iterator[tuple[object, StoredCopy]]:
        host, history = self.node.host, self.node.history
        still_open = {*(it.finding_id for it in self.node.results), *(it.entry.id for it in self._held)}
        entries = (entry for entry in self.ledger.entries_about(host) if entry.id not in still_open)
        if closed := {entry.id: by.value for entry in entries if (by := self._closed_by(entry))}:
            data = {"findings": closed, "identity": history.remembered(history.identity)}
            copy = StoredCopy(kind=CLOSED, label="", run=self.run_id, recorded_at=time.time(), data=data)
            yield [closed, history.identity["parts"]], copy
