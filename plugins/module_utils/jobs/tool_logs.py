"""A tool's own log folder, packed for its maker if a step did not pass. Collection reads it, so a lost step has it."""

from __future__ import annotations

import base64
import io
import os
import stat
import tarfile
from collections.abc import Iterator
from itertools import islice

from ..base.machine import Machine
from ..base.secrets import without_secrets
from ..tools.catalog import TOOLS
from ..tools.outcome import Outcome
from .status import JobStatus

LOGS_FILE, IN_BASE64 = "logs.tar.gz", ".base64"
MOST_MIB, MOST_MIB_OF_A_FILE, MOST_FILES = 8, 2, 1000
MOST_NOTES = 20


class _LeftOut(Exception):
    pass


def _paths(root: str, notes: list[str]) -> Iterator[str]:
    def unreadable(error: OSError) -> None:
        notes.append(f"{os.path.relpath(error.filename, os.path.dirname(root))}: {error.strerror}")

    if os.path.islink(root):
        yield root
        return
    for parent, folders, names in os.walk(root, onerror=unreadable):
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        yield from (f"{parent}/{name}" for name in sorted([*names, *links]))


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0


def _read(path: str) -> tuple[bytes, int]:
    """The text, or whole lines from its start and end, with the number of bytes between those."""
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise _LeftOut("a link, which is not followed" if os.path.islink(path) else "not a plain file")
    half = MOST_MIB_OF_A_FILE << 19
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(2 * half)
        if b"\0" in start[:512]:
            raise _LeftOut("not text, so secrets in it cannot be masked")
        if size <= 2 * half:
            return start, 0
        file.seek(size - half)
        # A line that is cut may hold a secret without the name that gives it away.
        start, end = start[:half].rpartition(b"\n")[0], file.read(half).partition(b"\n")[2]
    between = size - len(start) - len(end)
    return b"%s\n[%d bytes are left out here]\n%s" % (start, between, end), between


def packed(root: str) -> tuple[bytes, list[str]]:
    """A .tar.gz of the folder, smallest files first, and what it lacks."""
    notes: list[str] = []
    paths, room, buffer = list(islice(_paths(root, notes), MOST_FILES + 1)), MOST_MIB << 20, io.BytesIO()
    if paths[MOST_FILES:]:
        notes.append(f"all files after the first {MOST_FILES}")
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=6) as archive:
        for path in sorted(paths[:MOST_FILES], key=_size):
            name = os.fsencode(os.path.relpath(path, os.path.dirname(root))).decode(errors="replace")
            try:
                if min(_size(path), MOST_MIB_OF_A_FILE << 20) > room:
                    raise _LeftOut(f"{_size(path)} bytes, beyond the {MOST_MIB} MiB for the folder")
                (text, between), modified_at = _read(path), os.lstat(path).st_mtime
            except (_LeftOut, OSError) as problem:
                notes.append(f"{name}: {getattr(problem, 'strerror', problem)}")
                continue
            if between:
                notes.append(f"{name}: {between} bytes from its middle, beyond the {MOST_MIB_OF_A_FILE} MiB for a file")
            room -= min(len(text), MOST_MIB_OF_A_FILE << 20)
            text = without_secrets(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(text), int(modified_at)
            archive.addfile(member, io.BytesIO(text))
    more = [f"{len(notes) - MOST_NOTES} more files"] if notes[MOST_NOTES:] else []
    return buffer.getvalue(), [*map(without_secrets, notes[:MOST_NOTES]), *more]


def with_logs(machine: Machine, job: JobStatus) -> JobStatus:
    for position, step in enumerate(job["steps"]):
        tool, result = TOOLS.get(step["kind"]), step.get("result")
        if tool and tool.log_folder and result and (result["outcome"] != Outcome.PASSED or result["hardware_faults"]):
            folder = f"{job['folder']}/{position:02d}"
            content, left_out = packed(f"{machine.locate(folder)}/{tool.log_folder}")
            result["files"] = {**result.get("files", {}), LOGS_FILE + IN_BASE64: base64.b64encode(content).decode()}
            result["logs"] = {"folder": f"{folder}/{tool.log_folder}", "left_out": left_out}
    return job


def as_bytes(files: dict[str, str]) -> dict[str, bytes]:
    """A result's `files`, as the record keeps them."""
    return {
        name.removesuffix(IN_BASE64): base64.b64decode(text) if name.endswith(IN_BASE64) else text.encode()
        for name, text in files.items()
    }
