"""Every change that a remedy makes: shown as a diff, saved first, and undone if a later step fails."""

from __future__ import annotations

import contextlib
import copy
import difflib
import os
import posixpath
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypedDict

from ..base.machine import Machine, Unreadable
from .saved import FOLDER, FileState, Refused, Saved, SavedFile, put, state_of

PROBLEMS = (Refused, Unreadable, OSError)
COMMAND_TIMEOUT_S = 600


class Diff(TypedDict):
    """As Ansible's diff mode takes it."""

    before_header: str
    after_header: str
    before: str
    after: str


class ChangeResult(TypedDict):
    changed: bool
    diff: list[Diff]
    commands: list[str]


class Changes:
    """The changes of one topic. A preview takes the same path and skips only the writes."""

    def __init__(self, machine: Machine, topic: str, preview: bool) -> None:
        self.machine, self.topic, self.preview = machine, topic, preview
        self.saved = Saved.load(machine, topic)
        self.diff: list[Diff] = []
        self.commands: list[str] = []
        self._saved_at_start = copy.deepcopy(self.saved)
        self._found = Saved()
        self._undo_commands: list[Sequence[str]] = []

    @property
    def changed(self) -> bool:
        return bool(self.diff or self.commands)

    def result(self) -> ChangeResult:
        return {"changed": self.changed, "diff": self.diff, "commands": self.commands}

    def show(self, title: str, before: str, after: str) -> None:
        """Only the lines that differ are shown: the others may hold passwords."""
        old, new = (text.encode(errors="replace").decode().splitlines() for text in (before, after))
        edits = [edit for edit in difflib.SequenceMatcher(None, old, new).get_opcodes() if edit[0] != "equal"]
        self.diff.append(
            {
                "before_header": title,
                "after_header": title,
                "before": "".join(f"{line}\n" for _tag, start, end, _a, _b in edits for line in old[start:end]),
                "after": "".join(f"{line}\n" for _tag, _a, _b, start, end in edits for line in new[start:end]),
            }
        )

    def keep(self, paths: Iterable[str], generated: bool = False) -> None:
        """Save files that a command is about to change."""
        for path in paths:
            self._keep(self.machine.realpath(path), generated)
        self._store()

    def write(self, path: str, text: str) -> None:
        path = self.machine.realpath(path)
        self._replace(path, state_of(self.machine, path).holding(text))

    def link(self, path: str, target: str) -> None:
        self._replace(path, FileState(link=target))

    def set_values(self, title: str, values: Mapping[str, str]) -> None:
        """Set live values under /proc or /sys, and read them back."""
        found = {path: self.machine.read_text(path).strip() for path in values}
        wrong = {path: value for path, value in values.items() if found[path] != value}
        if not wrong:
            return
        self.show(title, _listed({path: found[path] for path in wrong}), _listed(wrong))
        for path in wrong:
            self._found.values.setdefault(path, found[path])
            self.saved.values.setdefault(path, found[path])
        self._store()
        if not self.preview:
            for path, value in wrong.items():
                self._set(path, value)

    def run(self, argv: Sequence[str]) -> None:
        self.commands.append(shlex.join(argv))
        if self.machine.which(argv[0]) is None:
            raise Refused(f"{argv[0]} is not installed")
        self._store()
        if not self.preview and (problem := self.machine.run(argv, COMMAND_TIMEOUT_S).problem):
            raise Refused(problem)

    def on_failure(self, argv: Sequence[str]) -> None:
        """Name the command that undoes a change which is neither a file nor a live value."""
        self._undo_commands.append(argv)

    def changed_since(self) -> dict[str, SavedFile]:
        """The saved files that something else has changed since the remedy."""
        files = self.saved.files.items()
        return {path: file for path, file in files if file.changed_since(state_of(self.machine, path))}

    def refuse_to_lose_edits(self) -> None:
        if edited := [path for path, file in self.changed_since().items() if not file.generated]:
            raise Refused(
                f"{', '.join(edited)} changed after the remedy, and a rollback would lose that edit. Undo the remedy "
                f"by hand (the old content is in {FOLDER}/{self.topic}.json), or force the rollback"
            )

    def restore(self, leave: Iterable[str] = ()) -> None:
        """Put back the saved files, but for those in `leave`, and the saved live values."""
        for path in sorted(set(self.saved.files) - set(leave)):
            file = self.saved.files[path]
            self._replace(path, file.before, file.generated)
        if values := {path: value for path, value in self.saved.values.items() if self.machine.exists(path)}:
            self.set_values("live values", values)

    def forget(self, notes: Mapping[str, list[str]] | None = None) -> None:
        """End a rollback."""
        if not self.preview:
            self._remove_folders(self.saved.folders)
        self.saved = Saved(notes=dict(notes or {}))

    def _keep(self, path: str, generated: bool) -> None:
        if path in self._found.files:
            return
        present = state_of(self.machine, path)
        self._found.files[path] = SavedFile(present)
        file = self.saved.files.setdefault(path, SavedFile(present, generated=generated))
        file.overtaken, file.after = file.changed_since(present), None

    def _replace(self, path: str, state: FileState, generated: bool = False) -> None:
        present = state_of(self.machine, path)
        if present.same_content(state):
            return
        self.show(path, present.text, state.text)
        self._keep(path, generated)
        folder, missing = posixpath.dirname(path), list[str]()
        while not self.machine.exists(folder):
            missing.insert(0, folder)
            folder = posixpath.dirname(folder)
        self._found.folders += missing
        self.saved.folders += missing
        self._store()
        if not self.preview:
            self.machine.make_folder(posixpath.dirname(path))
            put(self.machine, path, state)

    def _set(self, path: str, value: str) -> None:
        with open(self.machine.locate(path), "w", encoding="ascii") as file:
            file.write(f"{value}\n")
        if self.machine.read_value(path) != value:
            raise Refused(f"{path} did not take the value {value}")

    def _store(self) -> None:
        if not self.machine.privileged:
            raise Refused("changing a node needs root: use become")
        if not self.preview:
            self.saved.store(self.machine, self.topic)

    def _remove_folders(self, folders: Sequence[str]) -> None:
        for folder in reversed(folders):
            with contextlib.suppress(OSError):  # Not empty any more.
                os.rmdir(self.machine.locate(folder))

    def commit(self) -> None:
        if self.preview or self.saved == self._saved_at_start == Saved():
            return
        for path in set(self._found.files) & set(self.saved.files):
            file = self.saved.files[path]
            file.after = state_of(self.machine, path)
            if file.after == file.before:
                del self.saved.files[path]
        if self.saved != self._saved_at_start or self.changed:
            self._store()

    def undo(self) -> None:
        """Return to the start of this run."""
        if self.preview or not self.machine.privileged:
            return
        for path, file in self._found.files.items():
            put(self.machine, path, file.before)
        self._remove_folders(self._found.folders)
        for path, value in self._found.values.items():
            if self.machine.read_value(path) != value:
                self._set(path, value)
        for argv in reversed(self._undo_commands):
            self.machine.run(argv)
        if Saved.load(self.machine, self.topic) != self._saved_at_start:
            self._saved_at_start.store(self.machine, self.topic)


def _listed(values: Mapping[str, str]) -> str:
    if len(values) > 8 and len(set(values.values())) == 1:
        first = next(iter(values))
        return f"{first} and {len(values) - 1} more like it: {values[first]}"
    return "\n".join(f"{path}: {value}" for path, value in values.items())


@contextlib.contextmanager
def changing(machine: Machine, topic: str, preview: bool) -> Iterator[Changes]:
    """All of the topic's changes or none. Raises Refused."""
    changes = Changes(machine, topic, preview)
    try:
        yield changes
        changes.commit()
    except Exception as error:
        try:
            changes.undo()
        except PROBLEMS as second:
            raise Refused(
                f"{error}. Undoing the change failed too ({second}). DO NOT REBOOT before a rollback has succeeded; "
                f"the previous files are in {FOLDER}/{topic}.json"
            ) from error
        if isinstance(error, PROBLEMS):
            raise Refused(f"{error}. The {topic} settings are as they were.") from error
        raise
