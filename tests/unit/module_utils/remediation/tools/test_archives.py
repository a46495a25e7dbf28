import contextlib
import io
import os
import stat
import tarfile
import tempfile
from pathlib import Path

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.tools import archives
from hypothesis import given
from hypothesis import strategies as st

FILE, FOLDER, LINK, HARD_LINK = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def unpack(top, entries, mode=0o644):
    """Into top/a/b/c/inside, so that even a broken guard would stay within the test's own folder."""
    (inside := top / "a/b/c/inside").mkdir(parents=True)
    (inside.parent / "neighbour").write_text("untouched")
    with tarfile.open(top / "archive", "w") as archive:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name.format(beside=inside.parent))
            entry.type, entry.linkname, entry.mode, entry.uid = kind, target.format(beside=inside.parent), mode, 4321
            entry.size = 4 * (kind == FILE)
            archive.addfile(entry, io.BytesIO(b"text"))
    try:
        archives.unpack(str(top / "archive"), str(inside))
    finally:
        assert sorted(os.listdir(inside.parent)) == ["inside", "neighbour"]
        assert (inside.parent / "neighbour").read_text() == "untouched"
    return inside


@pytest.mark.parametrize(
    "entries",
    [
        [("../neighbour", FILE, "")],
        [("{beside}/neighbour", FILE, "")],
        [("out", LINK, ".."), ("out/neighbour", FILE, "")],
        [("out", LINK, "{beside}/neighbour"), ("out", FILE, "")],
        [("out", HARD_LINK, "../neighbour"), ("out", FILE, "")],
        [("../inside-too/file", FILE, "")],
        [("../new/../inside/file", FILE, "")],
        [("pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_nothing_lands_outside_the_folder(tmp_path, entries):
    with pytest.raises(Unreadable, match="leads out of its folder"):
        unpack(tmp_path, entries)


NAMES = st.lists(st.sampled_from(["x", "y", "..", ".", "neighbour"]), min_size=1, max_size=2).map("/".join)


@given(st.lists(st.tuples(NAMES, st.sampled_from([FILE, FOLDER, LINK, HARD_LINK]), NAMES), max_size=4))
def test_no_mix_of_links_and_files_gets_out(entries):
    with tempfile.TemporaryDirectory() as top, contextlib.suppress(Unreadable, OSError):
        unpack(Path(top), entries)


def test_links_within_work_and_owner_and_setuid_are_dropped(tmp_path):
    inside = unpack(tmp_path, [("lib/so.1", FILE, ""), ("lib/so", LINK, "so.1")], mode=0o4777)
    found = (inside / "lib/so").stat()
    assert (stat.S_IMODE(found.st_mode), found.st_uid) == (0o755, os.geteuid())


def test_an_archive_that_is_cut_short_or_too_large_is_refused(tmp_path, monkeypatch):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").write_bytes(os.urandom(50_000))
    archives.pack(str(tmp_path / "tree"), str(whole := tmp_path / "whole"))
    (tmp_path / "half").write_bytes(whole.read_bytes()[:25_000])
    with pytest.raises(Unreadable, match="not a whole tar file"):
        archives.unpack(str(tmp_path / "half"), str(tmp_path / "out"))
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(Unreadable, match="holds more than"):
        archives.unpack(str(whole), str(tmp_path / "out"))
