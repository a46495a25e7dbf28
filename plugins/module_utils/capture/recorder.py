"""A machine that remembers every file, folder, link and command that is asked of it."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..base.machine import Completed, Machine, Unreadable, decode

MAX_STREAM_BYTES = 64 << 20


class Recorder(Machine):
    """Paths are kept with their links resolved. What exists but was not read is among the `folders`."""

    def __init__(self, node: Machine) -> None:
        super().__init__(None, node.tool_folders)
        self.node, self.sysroot = node, node.sysroot
        self.files: dict[str, bytes] = {}
        self.folders: set[str] = set()
        self.links: dict[str, str] = {}
        self.programs: set[str] = set()
        self.program_folders: list[str] = []
        self.commands: list[Completed] = []
        self.too_large = ""
        self._resolved = {"/": "/"}

    def locate(self, path: str) -> str:
        return self.node.locate(path)

    def realpath(self, path: str, links_left: int = 0) -> str:
        path = posixpath.normpath(path)
        if path not in self._resolved:
            folder, name = posixpath.split(path)
            place = posixpath.join(self.realpath(folder), name)
            self._resolved[path] = self.node.realpath(place)
            if self._resolved[path] != place:
                self.links[place] = self._resolved[path]
        return self._resolved[path]

    def exists(self, path: str) -> bool:
        found = self.node.exists(path)
        if found:
            self.folders.add(self.realpath(path))
        return found

    def listdir(self, path: str) -> list[str]:
        names = self.node.listdir(path)
        for name in ("", *names):
            self.exists(posixpath.join(path, name))
        return names

    def read_bytes(self, path: str) -> bytes:
        self.exists(path)
        data = self.files[self.realpath(path)] = self.node.read_bytes(path)
        return data

    def which(self, program: str) -> str | None:
        found = super().which(program)
        if found:
            self.programs.add(self.realpath(found))
            self.program_folders.append(posixpath.dirname(found))
        return found

    def run(
        self,
        argv: Sequence[str],
        timeout_s: float = 60,
        env: Mapping[str, str] | None = None,
        consume: Callable[[bytes], None] | None = None,
    ) -> Completed:
        streamed = bytearray()

        def keep(chunk: bytes) -> None:
            if len(streamed) + len(chunk) > MAX_STREAM_BYTES:
                self.too_large = f"{posixpath.basename(argv[0])} printed more than {MAX_STREAM_BYTES >> 20} MiB"
            else:
                streamed.extend(chunk)
            if consume:
                consume(chunk)

        if self.which(argv[0]) is None:
            raise Unreadable(f"{argv[0]} is not installed")
        completed = self.node.run(argv, timeout_s, env, keep if consume else None)
        self.commands.append(replace(completed, stdout=completed.stdout or decode(bytes(streamed))))
        return completed
