"""Records each attested file once, so that it stays tied to the parts that the node had when it was first given."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ..checks.attested import EVIDENCE
from ..config.documents import read_limited
from ..config.settings import MAX_ATTACHMENT_BYTES
from ..records.files import digest
from ..records.kinds import NOTE
from ..records.run import Evidence
from ..verdict.history import History

if TYPE_CHECKING:
    from .node import NodeRun


def _note_from_the_node(history: History, attested: list[str]) -> Evidence | None:
    """A disk image may have brought another server's."""
    parts = set(history.identity["parts"].values())
    notes = (it for it in history.with_copies(NOTE) if it.data.get("attested") == attested)
    return next((it for it in notes if parts & set(it.data["identity"]["parts"].values())), None)


def record_attestations(node: NodeRun) -> None:
    for attestation in node.settings["attestations"]:
        kind, path = EVIDENCE.format(id=attestation["check"]), Path(attestation["file"])
        content, history = read_limited(path, MAX_ATTACHMENT_BYTES), node.history()
        sha256 = digest(content)
        note = _note_from_the_node(history, [kind, sha256])
        own = next((piece for piece in history.of_kind(kind) if piece.data.get("sha256") == sha256), None)
        identity = history.identity_at(own or note or history.inventories[-1])
        copy_id = digest(f"{kind} {sha256} {identity['parts'].get('system serial')}".encode())[:24]
        if not note and copy_id not in history.last_known.get("copy_ids", []):
            node.copies.leave_note(copy_id, {"attested": [kind, sha256], "identity": identity})
        if not own:
            earlier = {"identity": identity, "first_given": note.stamp} if note else {"copy_id": copy_id}
            node.record(
                kind, {**attestation, "file": path.name, "sha256": sha256, **earlier}, files={path.name: content}
            )
