"""The controller's side of `prepare`: digests, who builds what, and the builds that are kept for other nodes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from ...module_utils.base.facts import ToolSource
from ...module_utils.remediation.tools.archives import MAX_ARCHIVE_BYTES, sha256_of
from ...module_utils.remediation.tools.orders import ToolStatus
from ..config.recipes import recipes, tool_sources
from ..config.settings import SettingsReader
from ..config.tool_plan import Planner, question, shortfalls, tools_for
from ..config.variables import PREFIX
from ..model.values import BadInput, within

KEPT_BUILDS, SOURCES = "tool-builds", PREFIX + "tool_sources"


class Preparation:
    """Of one host. `shared` is a folder that all hosts of this playbook see, and no other playbook."""

    def __init__(self, host: str, given: Mapping[str, object], shared: Path) -> None:
        self.host, self.given, self.shared = host, given, shared
        self.settings = SettingsReader().read(given)
        self.kept = Path(self.settings["dir"]) / KEPT_BUILDS

    def _agreed(self, key: str, proposal: str) -> str:
        """The first host to ask decides for all."""
        self.shared.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.symlink(proposal, self.shared / key)
        return os.readlink(self.shared / key)

    def _with_digest(self, name: str, source: ToolSource) -> ToolSource:
        if "file" not in source:
            return source
        path, pinned = source["file"], recipes()["tools"].get(name, {}).get("source", {})
        if not os.path.isfile(path) or not 0 < os.path.getsize(path) <= MAX_ARCHIVE_BYTES:
            raise BadInput(f"{path} is not a file of 1 byte to {MAX_ARCHIVE_BYTES >> 30} GiB on the controller")
        key = hashlib.sha256(repr((path, os.stat(path).st_mtime_ns)).encode()).hexdigest()
        digest = os.readlink(self.shared / key) if (self.shared / key).is_symlink() else sha256_of(path)
        is_pinned = posixpath.basename(pinned.get("url", "")) == posixpath.basename(path)
        if (wanted := source.get("sha256") or (pinned["sha256"] if is_pinned else digest)) != digest:
            raise BadInput(f"{path} has the SHA-256 {digest}, not {wanted}")
        return {"file": path, "sha256": self._agreed(key, digest)}

    def sources(self) -> dict[str, ToolSource]:
        named = within(SOURCES, tool_sources, self.given.get(SOURCES))
        return {
            name: within(f"{SOURCES}: {name}", lambda pair: self._with_digest(*pair), (name, source))
            for name, source in named.items()
        }

    def begin(self, removing: bool) -> dict[str, object]:
        if not removing:
            self.sources()
        place = {"sysroot": self.settings["sysroot"] or "", "tool_folders": self.settings["tool_folders"]}
        return {**place, "question": question(self.settings)}

    def _kept(self, build_id: str) -> Path:
        return self.kept / f"{build_id}.tar.gz"

    def _arriving(self, build_id: str) -> Path:
        return self.kept / f".{build_id}.{quote(self.host, safe='')}.part"

    def _builder_of(self, build_id: str) -> str:
        return "" if self._kept(build_id).exists() else self._agreed(build_id, self.host)

    def announce(self, status: ToolStatus) -> None:
        """Tells the other hosts, before any of them plans."""
        for name in tools_for(self.settings, status):
            self._agreed(f"needs-{name}", self.host)

    def plan(self, status: ToolStatus) -> dict[str, object]:
        if status["obstacle"]:
            raise BadInput(status["obstacle"])
        elsewhere = [link.name.removeprefix("needs-") for link in self.shared.glob("needs-*")]
        plan = Planner(self.settings, self.sources(), status, self.host, elsewhere, self._builder_of).plan()
        rounds: list[list[dict[str, object]]] = [[], []]
        for order in plan.orders:
            record = order["record"]
            # What is linked against MPI waits until that is installed.
            rounds[bool(record["mpi_home"])].append(
                {
                    "order": order,
                    "builds": record["built_on"] == self.host and not record["installs_to"],
                    "on_node": f"{status['work']}/{order['id']}.tar.gz",
                    "arriving": str(self._arriving(order["id"])),
                    "kept": str(self._kept(order["id"])),
                    "copies": record["built_on"] != self.host,
                }
            )
        return {**{key: value for key, value in asdict(plan).items() if key != "orders"}, "rounds": rounds}

    def keep(self, build_ids: Sequence[str]) -> None:
        """Only a whole file gets the name that other nodes look for."""
        for build_id in build_ids:
            self._arriving(build_id).replace(self._kept(build_id))

    def conclude(
        self, status: ToolStatus, refused: Sequence[str], problems: Sequence[str], warn: Callable[[str], None]
    ) -> dict[str, object]:
        """Ansible shows a list of lines more readably than one text."""
        lacking, notes = shortfalls(self.settings, status)
        if problems or lacking:
            return {"failed": True, "msg": [*refused, *problems, *lacking]}
        for note in (*refused, *notes):
            warn(note)
        return {}
