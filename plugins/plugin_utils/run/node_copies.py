"""The node as a second witness: it is given a copy of what counts against it, and of each repair and waiver."""

from __future__ import annotations

import base64
import gzip
import json
import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from ...module_utils.base.facts import Inventory
from ...module_utils.base.machine import Facts
from ..checks.catalog import check_for
from ..checks.nic import NICS
from ..config.criteria import origin_of
from ..config.settings import NodeSettings
from ..config.waivers_and_repairs import Repair, Waiver, decision_of, is_for_host
from ..model.checks import Finding, Rule
from ..records.files import digest
from ..records.kinds import INVENTORY, NOTE, REPAIR, WAIVER, StoredCopy
from ..records.run import Evidence
from ..verdict.entries import to_be_entered
from ..verdict.identity import identity_of
from ..verdict.node_record import as_stored, evidence_kind, read_by
from .errors import ModuleFailed, Unreachable

if TYPE_CHECKING:
    from .node import NodeRun

STATE_DIGITS = 16


def copy_id_of(piece: Evidence) -> str:
    return piece.data.get("copy_id") or digest(piece.uid.encode())[:24]


def _entered(settings: NodeSettings, kind: str, data: Facts) -> list[tuple[Rule, Finding]]:
    piece = Evidence(kind, 0, "", "", data)
    rules = [rule for rule in settings.profile.rules.values() if rule.enabled and evidence_kind(rule) == kind]
    judged = [(rule, read_by(rule, data)) for rule in rules if not check_for(rule.id).compares_results]
    return [(rule, it) for rule, found in judged for it in to_be_entered(rule, piece, found)]


def faults_in(settings: NodeSettings, kind: str, data: Facts) -> list[tuple[str, str, str]]:
    """The check, subject and observation of each finding that a later reading would not close."""
    return [(rule.id, it.subject, it.observed) for rule, it in _entered(settings, kind, data) if it.lasts]


def copy_if_faulty(settings: NodeSettings, kind: str, data: Facts, seen_at: float) -> StoredCopy | None:
    """For evidence that no record has. It brings its rules, since this record may never run their stage."""
    rules = {rule.id: as_stored(rule, origin_of(settings, rule.id)) for rule, _found in _entered(settings, kind, data)}
    return (
        StoredCopy(kind=kind, label="", run="", recorded_at=seen_at, data={**data, "rules": rules}) if rules else None
    )


class NodeCopies:
    def __init__(self, node: NodeRun) -> None:
        self.node = node

    def _send(self, copies: Mapping[str, StoredCopy]) -> str:
        """Returns why the node did not keep them. The record must get the evidence even so."""
        packed = {key: base64.b64encode(gzip.compress(json.dumps(copy).encode())) for key, copy in copies.items()}
        try:
            if packed and not self.node.session.fleet["check_mode"]:
                self.node.call("evidence_copy", keep=[f"{key}:{content.decode()}" for key, content in packed.items()])
        except (Unreachable, ModuleFailed) as problem:
            return str(problem)
        return ""

    def send_those_due(self) -> str:
        """After the run has been judged. Returns a warning, if there is cause for one."""
        problem = self._send(self.node.state.get("copies_due", {}))
        return problem and (
            f"{self.node.host} could not keep its copy of the findings ({problem}). The next run tries again. "
            "Until then only this acceptance_dir knows them, so do not use another."
        )

    def _copy(self, kind: str, data: Facts) -> StoredCopy:
        return StoredCopy(
            kind=kind, label="", run=self.node.session.fleet["run_id"], recorded_at=time.time(), data=data
        )

    def leave_note(self, copy_id: str, data: Facts) -> None:
        self._send({copy_id: self._copy(NOTE, {**data, "copy_id": copy_id})})

    def leave_if_faulty(self, kind: str, data: Facts) -> Facts:
        """Returns what is to be stored with the reading. A state that was seen last time too is not copied again."""
        if not (faults := faults_in(self.node.settings, kind, data)):
            return {}
        history = self.node.history()
        facts = cast(Inventory, data) if kind == INVENTORY else history.last_known
        identity = history.remembered(data.get("identity") or identity_of(facts))
        seen = [faults, identity, facts.get("host", {}).get("boot_id")]
        state = digest(json.dumps(seen, sort_keys=True).encode())[:STATE_DIGITS]
        last = next((it.data.get("copy_id", "") for it in reversed(history.evidence) if it.kind in (kind, REPAIR)), "")
        copy_id = last if last.startswith(state) and kind in (INVENTORY, NICS) else state + os.urandom(4).hex()
        copy = self._copy(kind, {**data, "copy_id": copy_id, "identity": identity})
        problem = copy_id not in facts.get("copy_ids", []) and self._send({copy_id: copy})
        return {"copy_id": copy_id, **({"copy_problem": problem} if problem else {})}

    def record_decisions(self, facts: Inventory) -> None:
        """Each repair and waiver once, before the reading: a repair answers only what is on record before it."""
        settings, host = self.node.settings, self.node.host
        entries: list[Repair | Waiver] = [
            *settings.repairs,
            *(waiver for waiver in settings.waivers if "finding" not in waiver),
        ]
        decisions = {decision_of(entry): entry for entry in entries if is_for_host(entry, host)}
        if self.node.session.fleet["check_mode"] or not decisions:
            return
        history = self.node.history()
        known = {piece.data.get("decision") for piece in history.evidence}
        identity = history.remembered(identity_of(facts))
        on_the_bus = {"gpus": list(facts["gpus"])} if "gpus" in facts else {}
        copies, new = {}, []
        for decision, entry in decisions.items():
            kind = WAIVER if "expires" in entry else REPAIR
            copy_id = digest(f"{decision} {identity['parts'].get('system serial')}".encode())[:24]
            data = {kind: entry, "decision": decision, "copy_id": copy_id, "identity": identity, **on_the_bus}
            if copy_id not in facts.get("copy_ids", []):
                # Another server may have had this name when the repair was made. This one only learns that it is old.
                copies[copy_id] = self._copy(NOTE if decision in known and kind == REPAIR else kind, data)
            if decision not in known:
                new.append((kind, data))
        self._send(copies)
        for kind, data in new:
            self.node.record(kind, data)
