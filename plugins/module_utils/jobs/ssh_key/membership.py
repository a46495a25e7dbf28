"""A node's own note that it is part of a fabric job. Between its turns, nothing else on it shows that."""

from __future__ import annotations

import json
import time

from ...base.machine import Machine
from . import key_grant

NOTES = "/run/instinct-acceptance-member-"


def join(machine: Machine, key_id: str, head: str, lifetime_s: float) -> None:
    machine.make_folder("/run")
    machine.write_bytes(NOTES + key_id, json.dumps({"head": head, "expires_at": time.time() + lifetime_s}).encode())


def leave(machine: Machine, key_id: str) -> None:
    machine.remove(NOTES + key_id)


def joined(machine: Machine) -> list[str]:
    return [path.removeprefix(NOTES) for path in machine.glob(f"{NOTES}*")]


def signs_of_membership(machine: Machine) -> list[str]:
    """A sentence for each job. The key of one counts too, should its note be lacking."""
    notes = {key_id: json.loads(machine.read_value(NOTES + key_id) or "null") for key_id in joined(machine)}
    return [
        f"it is part of a fabric job on {note['head']}, which accept.yml has yet to collect (see {NOTES}{key_id})"
        for key_id, note in notes.items()
        if note and note["expires_at"] > time.time()
    ] + [
        f"it holds the ssh key of a fabric job (see {key_grant.GRANTS}/{key_id})"
        for key_id in key_grant.granted(machine)
        if key_id not in notes and key_grant.is_valid(machine, key_id)
    ]
