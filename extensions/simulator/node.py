"""A simulated node: a folder whose plain files are its whole state."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path
    from random import Random

KERNEL_LOG = "sim/kernel.log"
CALL_LOG = "sim/calls.log"


class Node:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = os.path.abspath(root)
        self._spec: dict[str, Any] = {}
        self.held_open: list[object] = []
        """Files whose locks last as long as the program that made this object."""

    def __fspath__(self) -> str:
        return self.root

    def __str__(self) -> str:
        return self.root

    def __truediv__(self, path: str) -> Path:
        from pathlib import Path  # Too slow to import in every stand-in program.

        return Path(self.path(path))

    @property
    def spec(self) -> dict[str, Any]:
        """What the node was built as: name, number, seed, os, cpu, model (its data), python and options."""
        self._spec = self._spec or self.read_json("sim/node.json")
        return self._spec

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def model(self) -> dict[str, Any]:
        return dict(self.spec["model"])

    def random(self, *purpose: object) -> Random:
        """The same numbers for the same seed, node and purpose."""
        from random import Random

        return Random(repr((self.spec["seed"], self.name, *purpose)))

    def path(self, path: str) -> str:
        return f"{self.root.rstrip('/')}/{path.lstrip('/')}"

    def exists(self, path: str) -> bool:
        return os.path.exists(self.path(path))

    def listdir(self, path: str) -> list[str]:
        return sorted(os.listdir(self.path(path))) if self.exists(path) else []

    def read(self, path: str, default: str | None = None) -> str:
        """A file's text without surrounding white space."""
        try:
            with open(self.path(path), "rb", buffering=0) as file:
                return file.read().decode(errors="replace").strip()
        except OSError:
            if default is None:
                raise
            return default

    def read_json(self, path: str) -> Any:
        return json.loads(self.read(path, "{}"))

    def write(self, path: str, content: object, mode: int | None = None) -> None:
        """Write in place, since the file may be a mount point. Anything but bytes ends in a newline."""
        self._put(path, content, "wb")
        if mode is not None:
            os.chmod(self.path(path), mode)

    def append(self, path: str, content: object) -> None:
        self._put(path, content, "ab")

    def _put(self, path: str, content: object, how: str) -> None:
        data = content if isinstance(content, bytes) else (str(content).removesuffix("\n") + "\n").encode()
        located = self.path(path)
        if not os.access(folder := located.rpartition("/")[0], os.F_OK):
            os.makedirs(folder, exist_ok=True)
        with open(located, how, buffering=0) as file:
            file.write(data)

    def write_all(self, folder: str, files: dict[str, Any]) -> None:
        for name, content in files.items():
            self.write(f"{folder}/{name}", content)

    def write_json(self, path: str, value: object) -> None:
        """Whole or not at all: a running program may be reading it."""
        draft = f"{path}.{os.getpid()}"
        self.write(draft, json.dumps(value, indent=1))
        os.replace(self.path(draft), self.path(path))

    def replace(self, path: str, old: str, new: str) -> None:
        self.write(path, self.read(path).replace(old, new))

    def link(self, path: str, target: str) -> None:
        """Make `path` a relative link to the node's `target`, so that the folder can be moved."""
        os.makedirs(os.path.dirname(self.path(path)), exist_ok=True)
        self.remove(path)
        os.symlink(os.path.relpath(self.path(target), os.path.dirname(self.path(path))), self.path(path))

    def remove(self, path: str) -> None:
        located = self.path(path)
        if os.path.isdir(located) and not os.path.islink(located):
            import shutil

            shutil.rmtree(located)
        elif os.path.lexists(located):
            os.unlink(located)

    def knobs(self, topic: str) -> dict[str, Any]:
        """Behaviour that no file of a real node would show, kept in sim/knobs/TOPIC.json."""
        return dict(self.read_json(f"sim/knobs/{topic}.json"))

    def set_knobs(self, topic: str, **values: object) -> None:
        self.write_json(f"sim/knobs/{topic}.json", {**self.knobs(topic), **values})

    def log(self, *messages: str) -> None:
        """Add lines to the kernel log, each a little later than the last."""
        seconds = 0.0
        with open(self.path(KERNEL_LOG), "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - 8192, 0))
            for line in file:
                seconds = max(seconds, split_log_line(line.decode(errors="replace"))[0] or 0.0)
        lines = (f"[{seconds + 0.250731 * step:12.6f}] {message}\n" for step, message in enumerate(messages, 1))
        self.append(KERNEL_LOG, "".join(lines).encode())

    def calls(self, program: str = "") -> list[list[str]]:
        """The argument lists that the stand-in programs were started with, oldest first."""
        calls = [json.loads(line) for line in self.read(CALL_LOG, "").splitlines()]
        return [call for call in calls if program in ("", call[0])]


def split_log_line(line: str) -> tuple[float | None, str]:
    """The time stamp of a line in dmesg form, if it has one, and its message."""
    stamp, bracket, message = line.partition("] ")
    if bracket and stamp.startswith("[") and stamp[1:].strip().replace(".", "", 1).isdecimal():
        return float(stamp[1:]), message
    return None, line
