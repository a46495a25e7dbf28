"""What a remedy found before it changed a node, kept on the node until it is rolled back."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import posixpath
import stat
from dataclasses import asdict, dataclass, field
from typing import Any

from ..base.machine import Machine

FOLDER = "/var/lib/instinct-acceptance/previous"
_LABEL = "security.selinux"


class Refused(Exception):
    """A remedy cannot go on. The message says why and what to do."""


@dataclass(frozen=True)
class FileState:
    """With neither content nor a link, the file does not exist."""

    base64: str | None = None
    link: str | None = None
    mode: int = 0o644
    uid: int = -1
    gid: int = -1

    @property
    def exists(self) -> bool:
        return self.base64 is not None or self.link is not None

    @property
    def text(self) -> str:
        if self.link is not None:
            return f"link to {self.link}\n"
        return base64.b64decode(self.base64 or "").decode(errors="surrogateescape")

    def holding(self, text: str) -> FileState:
        encoded = base64.b64encode(text.encode(errors="surrogateescape")).decode()
        return FileState(encoded, None, self.mode, self.uid, self.gid)

    def same_content(self, other: FileState) -> bool:
        return (self.base64, self.link) == (other.base64, other.link)


def _itself(machine: Machine, path: str) -> str:
    return f"{machine.locate(posixpath.dirname(path))}/{posixpath.basename(path)}"


def state_of(machine: Machine, path: str) -> FileState:
    try:
        status = os.lstat(_itself(machine, path))
    except FileNotFoundError:
        return FileState()
    if stat.S_ISLNK(status.st_mode):
        return FileState(link=os.readlink(_itself(machine, path)))
    encoded = base64.b64encode(machine.read_bytes(path)).decode()
    return FileState(encoded, None, stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)


def text_of(machine: Machine, path: str) -> str:
    """Text that can be written back byte for byte. Empty where there is no file."""
    return state_of(machine, machine.realpath(path)).text


def put(machine: Machine, path: str, state: FileState) -> None:
    present, located = state_of(machine, path), _itself(machine, path)
    if present == state:
        return
    if state.base64 is None or present.link is not None:
        machine.remove(path)
    if state.link is not None:
        os.symlink(state.link, located)
    elif state.base64 is not None:
        label = None
        with contextlib.suppress(OSError, AttributeError):
            label = os.getxattr(located, _LABEL)
        machine.write_bytes(path, base64.b64decode(state.base64), state.mode)
        written = os.stat(located)
        if state.uid >= 0 and (written.st_uid, written.st_gid) != (state.uid, state.gid):
            os.chown(located, state.uid, state.gid)
        if label:
            with contextlib.suppress(OSError):  # The EFI partition takes no labels.
                os.setxattr(located, _LABEL, label)


@dataclass
class SavedFile:
    before: FileState
    after: FileState | None = None
    """As the remedy left it. None while it is being changed."""
    generated: bool = False
    """The boot tools write it, and write it again for each new kernel."""
    overtaken: bool = False
    """Something else changed it between two runs of the remedy."""

    def changed_since(self, present: FileState) -> bool:
        if present.same_content(self.before):
            return False
        return self.overtaken or (self.generated if self.after is None else not present.same_content(self.after))


@dataclass
class Saved:
    files: dict[str, SavedFile] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    """Those that the remedy made, outermost first."""
    values: dict[str, str] = field(default_factory=dict)
    """Live values by their path under /proc or /sys."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What else the topic needs for its rollback, as JSON."""

    @classmethod
    def load(cls, machine: Machine, topic: str) -> Saved:
        path = f"{FOLDER}/{topic}.json"
        if not machine.exists(path):
            return cls()
        try:
            stored = json.loads(machine.read_text(path))
            if stored["format"] != 1:
                raise ValueError(f"format {stored['format']}")
            files = {
                name: SavedFile(
                    FileState(**file["before"]),
                    file["after"] and FileState(**file["after"]),
                    file["generated"],
                    file["overtaken"],
                )
                for name, file in stored["files"].items()
            }
            return cls(files, stored["folders"], stored["values"], stored["notes"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Refused(f"the previous values in {path} cannot be read ({error}): repair or move the file") from None

    def store(self, machine: Machine, topic: str) -> None:
        path = f"{FOLDER}/{topic}.json"
        if self == Saved():
            machine.remove(path)
            return
        machine.make_folder(FOLDER, 0o700)
        machine.write_bytes(path, json.dumps({"format": 1, **asdict(self)}, indent=1).encode(), 0o600)
