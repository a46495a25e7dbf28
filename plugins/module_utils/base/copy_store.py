"""The copies that a node keeps of evidence against it, so that a new results folder does not forget a fault.

copies/NUMBER-ID-after-JOB.json.gz  the controller alone writes and understands the content
"""

from __future__ import annotations

import base64
import re
from collections.abc import Collection
from typing import TypedDict

from .job_store import STATE_FOLDER, JobStore, job_number
from .machine import Machine, Unreadable

FOLDER = f"{STATE_FOLDER}/copies"
_NAME = re.compile(r"([0-9]{6})-([0-9a-f]{8,64})-after-([0-9]+)\.json\.gz")


class Copy(TypedDict):
    id: str
    after_job: int
    """The number of the last job that had been collected when the copy was made."""
    content: str
    """In base64."""


class CopyStore:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def _names(self) -> list[re.Match[str]]:
        """Oldest first. A capture has none."""
        names = self.machine.listdir(FOLDER) if not self.machine.replay and self.machine.exists(FOLDER) else []
        return [match for name in names if (match := _NAME.fullmatch(name))]

    def ids(self) -> list[str]:
        return [name[2] for name in self._names()]

    def read(self, ids: Collection[str]) -> list[Copy]:
        def content(name: str) -> str:
            return base64.b64encode(self.machine.read_bytes(f"{FOLDER}/{name}")).decode()

        return [Copy(id=it[2], after_job=int(it[3]), content=content(it[0])) for it in self._names() if it[2] in ids]

    def keep(self, copy_id: str, content: str) -> bool:
        """Returns whether it was new."""
        names, jobs = self._names(), JobStore(self.machine)
        if self.machine.replay or copy_id in [name[2] for name in names]:
            return False
        uncollected = {job["id"] for job in jobs.outstanding()}
        after_job = max(map(job_number, set(jobs.ids()) - uncollected), default=0)
        name = f"{int(names[-1][1]) + 1 if names else 1:06d}-{copy_id}-after-{after_job}.json.gz"
        if not _NAME.fullmatch(name):
            raise Unreadable(f"'{copy_id[:80]}' is not the id of a copy")
        self.machine.make_folder(FOLDER, 0o700)
        self.machine.write_bytes(f"{FOLDER}/{name}", base64.b64decode(content), 0o600)
        return True
