"""Durable writes, safe names and `sha256sum` lists."""

from __future__ import annotations

import contextlib
import datetime
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from ..model.values import BadInput

DRAFT_PREFIX = ".draft-"
MAX_NAME_BYTES = 200


def safe_name(name: str) -> str:
    """One path component for any text. `urllib.parse.unquote` reverses it."""
    quoted = re.sub(r"^[.-]", lambda first: f"%{ord(first[0]):02X}", quote(name, safe=""))
    if not 0 < len(quoted) <= MAX_NAME_BYTES:
        raise BadInput(f"the name '{name[:60]}' is too long for a file name")
    return quoted


def write_whole(path: Path, data: bytes, durable: bool = True) -> None:
    with replacing(path, durable) as file:
        file.write(data)


def write_pieces(path: Path, pieces: Iterable[str]) -> None:
    """For a report, which may be larger than the fleet that it is made from."""
    with replacing(path) as file:
        file.writelines(map(str.encode, pieces))


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    # The draft has another ending, since node_exporter reads every file that ends in .prom.
    draft = path.with_name(f"{DRAFT_PREFIX}{os.getpid()}-{path.name}~")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def format_sums(sums: dict[str, str]) -> bytes:
    return "".join(f"{sums[name]}  {name}\n" for name in sorted(sums)).encode()


def parse_sums(data: bytes) -> dict[str, str]:
    """Digests by file name. A line that is not understood lists nothing, so its file counts as unlisted."""
    lines = re.findall(r"^([0-9a-f]{64}) [ *]([^\r\n]+)\r?$", data.decode("utf-8-sig", "replace"), re.MULTILINE)
    return {name: value for value, name in lines}


def lines_between(data: bytes, text: bytes) -> bytes:
    """From the first line that has this text to the last. Nothing if none has."""
    if (first := data.find(text)) < 0:
        return b""
    return data[data.rfind(b"\n", 0, first) + 1 : data.find(b"\n", data.rfind(text)) + 1 or None]


@functools.lru_cache(maxsize=64)  # Each of a node's results has the time of its evidence.
def iso_time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
