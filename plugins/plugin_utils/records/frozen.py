"""A sign-off's archive: one folder in a gzipped tar file, with a list of digests that the signatures are made over."""

from __future__ import annotations

import gzip
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from ...module_utils.remediation.tools.archives import sha256_of
from ..model.values import BadInput
from .files import format_sums, parse_sums, replacing
from .run import SEAL

FOLDER, SIGNATURES = "signoff", "signatures"
MAX_FILES, MAX_BYTES, MAX_DEPTH = 5_000_000, 256 << 30, 16


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _digests(folder: Path) -> dict[str, str]:
    covered = (name for name in _files(folder) if name != SEAL and not name.startswith(f"{SIGNATURES}/"))
    return {name: sha256_of(str(folder / name)) for name in covered}


def list_contents(folder: Path) -> None:
    (folder / SEAL).write_bytes(format_sums(_digests(folder)))


def changes(folder: Path) -> Iterator[str]:
    """How the folder differs from its list."""
    if not (folder / SEAL).is_file():
        yield f"{SEAL} is missing"
        return
    listed, found = parse_sums((folder / SEAL).read_bytes()), _digests(folder)
    for name in sorted({*listed, *found}):
        if listed.get(name) != found.get(name):
            yield f"{name} {'was added' if name not in listed else 'was altered' if name in found else 'is missing'}"


def pack(folder: Path, archive: Path) -> None:
    with replacing(archive) as file, tarfile.open("", "w:gz", file, compresslevel=6) as tar:
        for name in _files(folder):
            member, status = tarfile.TarInfo(f"{FOLDER}/{name}"), (folder / name).stat()
            member.size, member.mtime = status.st_size, int(status.st_mtime)
            with (folder / name).open("rb") as content:
                tar.addfile(member, content)


def _place_of(member: tarfile.TarInfo, folder: Path) -> Path:
    """Links are refused, so a name without `..` cannot lead out of the folder."""
    parts = PurePosixPath(member.name).parts
    if parts[:1] != (FOLDER,) or ".." in parts:
        raise BadInput(f"its member {member.name!r} is outside the folder {FOLDER}")
    if not member.isfile():
        raise BadInput(f"its member {member.name!r} is not a plain file")
    if len(parts) > MAX_DEPTH:
        raise BadInput(f"its member {member.name[:200]!r} is nested more than {MAX_DEPTH} deep")
    return folder.joinpath(*parts[1:])


def _extract(tar: tarfile.TarFile, folder: Path) -> None:
    room = min(MAX_BYTES, shutil.disk_usage(folder).free)
    for count, member in enumerate(tar, 1):
        if count > MAX_FILES:
            raise BadInput(f"it has more than {MAX_FILES:,} members")
        if member.isdir():
            continue
        path = _place_of(member, folder)
        if (room := room - member.size) < 0:
            raise BadInput(f"it unpacks to more than {MAX_BYTES >> 30} GiB, or than there is room for in TMPDIR")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("xb")
        except (FileExistsError, NotADirectoryError):
            raise BadInput(f"its member {member.name!r} is there twice") from None
        with file:
            shutil.copyfileobj(cast(BinaryIO, tar.extractfile(member)), file)


def unpack(archive: Path, folder: Path) -> None:
    try:
        # Past a blank header too, where `tar -i` would find more files.
        with tarfile.open(archive, ignore_zeros=True) as tar:
            _extract(tar, folder)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise BadInput(f"it is damaged, or no tar file: {str(error).splitlines()[0]}") from None
