"""A node's plan depends on the findings of every host that ever held one of its parts."""

from __future__ import annotations

import fcntl
import json

from ..config.settings import NodeSettings
from ..records.archive import history_of
from ..records.run import Run
from ..verdict.fleet import recorded_settings
from ..verdict.history import History
from ..verdict.parts import Parts
from .session import Session


def related_settings(session: Session, runs: list[Run], host: str) -> dict[str, NodeSettings]:
    """The first host to ask, once all have been read, works it out for all."""
    with (session.folder / "related.json").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.seek(0, 2):
            hosts = {name for run in runs for name in run.hosts}
            related = Parts({name: History(history_of(runs, name)) for name in hosts}).related_hosts()
            json.dump({name: sorted(others) for name, others in related.items()}, file)
        file.seek(0)
        others = json.load(file).get(host, [])
    settings = recorded_settings(runs) if others else {}
    return {other: settings[other] for other in others}
