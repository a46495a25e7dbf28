"""Tar files, which may be anyone's."""

from __future__ import annotations

import hashlib
import lzma
import os
import tarfile
import zlib

from ...base.machine import Unreadable

MAX_ARCHIVE_BYTES = 8 << 30
MAX_UNPACKED_BYTES = 32 << 30


def sha256_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _stays_in(folder: str, name: str) -> bool:
    """Links that were unpacked earlier are followed."""
    path = os.path.realpath(os.path.join(folder, name))
    return ".." not in name.split("/") and f"{path}/".startswith(f"{os.path.realpath(folder)}/")


def unpack(archive: str, folder: str) -> None:
    """Raises Unreadable, and writes nothing outside the folder."""
    size = 0
    try:
        with tarfile.open(archive) as opened:
            opened.extraction_filter = lambda member, _folder: member  # Python 3.9 may have none to rely on.
            for member in opened:
                names = [member.name, *[member.linkname] * member.islnk()]
                if member.isdev() or not all(_stays_in(folder, name) for name in names):
                    raise Unreadable(
                        f"the archive's entry {member.name[:200]!r} is a device, or leads out of its folder"
                    )
                if (size := size + member.size) > MAX_UNPACKED_BYTES:
                    raise Unreadable(f"the archive holds more than {MAX_UNPACKED_BYTES >> 30} GiB")
                member.mode = member.mode & 0o755 | (0o700 if member.isdir() else 0o600)
                member.uid, member.gid, member.uname, member.gname = os.geteuid(), os.getegid(), "", ""
                opened.extract(member, folder)
    except (tarfile.TarError, EOFError, KeyError, RecursionError, zlib.error, lzma.LZMAError) as error:
        raise Unreadable(f"the archive is not a whole tar file, plain or with gzip, bzip2 or xz: {error}") from error


def pack(folder: str, archive: str) -> None:
    with tarfile.open(draft := f"{archive}.part", "w:gz", compresslevel=1) as opened:
        opened.add(folder, ".")
    os.chmod(draft, 0o644)  # The login user fetches it.
    os.replace(draft, archive)
