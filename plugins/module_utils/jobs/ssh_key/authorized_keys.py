"""Adds one line to a file of authorized keys, and takes it out again, leaving every other byte as it was.

The file is edited in place, which keeps its owner, mode, label and links. Nodes may share it over NFS.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import stat
from collections.abc import Callable, Iterator

# In the comment of a line that had to end the line before it.
ENDED_LAST_LINE = b"+newline"


def with_line(content: bytes, line: bytes) -> bytes:
    """`line` ends in a comment that no other line has."""
    if without_line(content, line.split()[-1]) != content:
        return content
    unended = content and not content.endswith(b"\n")
    return content + (b"\n" + line + ENDED_LAST_LINE if unended else line) + b"\n"


def without_line(content: bytes, comment: bytes) -> bytes:
    ours = rb"[^\n]* " + re.escape(comment)
    content = re.sub(rb"\n" + ours + re.escape(ENDED_LAST_LINE) + rb"\n\Z", b"", content)
    return re.sub(rb"(?m)^" + ours + rb"(?:" + re.escape(ENDED_LAST_LINE) + rb")?(?:\n|\Z)", b"", content)


def edit(path: str, change: Callable[[bytes], bytes], new_mode: int | None = None) -> None:
    """With a `new_mode`, a missing file is made. Raises OSError."""
    with _writable(path):
        descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if new_mode else 0), new_mode or 0)
    with os.fdopen(descriptor, "r+b", buffering=0) as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        before = file.read()
        after = change(before)
        kept = min(len(before), len(after))
        same = next((at for at in range(kept) if before[at] != after[at]), kept)
        if os.pwrite(descriptor, after[same:], same) < len(after) - same:
            file.truncate(len(before))
            raise OSError(0, "the disk is full", path)
        if len(after) < len(before):
            file.truncate(len(after))
        os.fsync(descriptor)


@contextlib.contextmanager
def _writable(path: str) -> Iterator[None]:
    """Users often keep this file read-only."""
    locked = os.path.exists(path) and not os.access(path, os.W_OK, effective_ids=True)
    mode = stat.S_IMODE(os.stat(path).st_mode) if locked else 0
    if locked:
        os.chmod(path, mode | stat.S_IWUSR)
    try:
        yield
    finally:
        if locked:
            os.chmod(path, mode)


@contextlib.contextmanager
def acting_as(uid: int, gid: int) -> Iterator[None]:
    """In a user's home, a link could lead root anywhere, and NFS does not let root write."""
    groups, own_group, as_root = os.getgroups(), os.getegid(), os.geteuid() == 0 and uid != 0
    mask = os.umask(0o022)
    if as_root:
        os.setgroups([gid])
        os.setegid(gid)
        os.seteuid(uid)
    try:
        yield
    finally:
        os.umask(mask)
        if as_root:
            os.seteuid(0)
            os.setegid(own_group)
            os.setgroups(groups)
