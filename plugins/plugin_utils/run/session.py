"""What the tasks of one run tell each other. Ansible runs each in a new process, and facts are slow and leak."""

from __future__ import annotations

import functools
import json
import shutil
from pathlib import Path

from ...module_utils.base.machine import Facts
from ..records.archive import Archive
from ..records.files import safe_name, write_whole


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def reset(self, fleet: Facts) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "hosts").mkdir(parents=True)
        self.__dict__["fleet"] = fleet
        self.save_fleet()

    @functools.cached_property
    def fleet(self) -> Facts:
        """`run_id`, `hosts`, `check_mode` and the fleet-wide variables."""
        return dict(json.loads((self.folder / "fleet.json").read_bytes()))

    def save_fleet(self) -> None:
        write_whole(self.folder / "fleet.json", json.dumps(self.fleet).encode(), durable=False)

    @property
    def archive(self) -> Archive:
        return Archive(self.fleet["dir"])

    def host(self, name: str) -> Facts:
        return dict(json.loads((self.folder / "hosts" / safe_name(name)).read_bytes()))

    def save_host(self, name: str, state: Facts) -> None:
        write_whole(self.folder / "hosts" / safe_name(name), json.dumps(state).encode(), durable=False)
