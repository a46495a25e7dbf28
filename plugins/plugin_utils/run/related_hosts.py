"""A node's plan depends on the findings of every host that ever held one of its parts, and on its peers' figures."""

from __future__ import annotations

import fcntl
import json
from typing import TypedDict

from ..checks.nic import NICS
from ..records.kinds import COPY, INVENTORY, STEP
from ..verdict.fleet import recorded_settings, usual_in
from ..verdict.node_record import NodeRecord
from ..verdict.parts import Parts
from ..verdict.peer_tests import Usual, comparisons_of
from .session import Session


class Relations(TypedDict):
    hosts: dict[str, list[str]]
    """For each host, the others that ever held one of its parts."""
    usual: dict[str, Usual]


def _names_parts_or_is_compared(kind: str, label: str) -> bool:
    return kind in (INVENTORY, NICS, COPY) or (kind == STEP and bool(comparisons_of(label)))


def relations(session: Session) -> Relations:
    """The first host to ask, once all have been read, works it out for all."""
    with (session.folder / "related.json").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.seek(0, 2):
            runs = [run.with_only(_names_parts_or_is_compared) for run in session.archive.telling_runs()]
            records = {host: NodeRecord(runs, host, own) for host, own in recorded_settings(runs).items()}
            related = Parts({host: record.history for host, record in records.items()}).related_hosts()
            json.dump(
                Relations(hosts={host: sorted(it) for host, it in related.items()}, usual=usual_in(records)), file
            )
        file.seek(0)
        found: Relations = json.load(file)
    return found
