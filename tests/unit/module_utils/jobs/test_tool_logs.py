import io
import os
import tarfile

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs import tool_logs


@pytest.fixture
def folder(tmp_path):
    (run := tmp_path / "agfhc" / "run").mkdir(parents=True)
    (run / "results.json").write_text("{}")
    return run


def fetched(root):
    content, left_out = tool_logs.packed(str(root))
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {it.name.removeprefix("agfhc/run/"): archive.extractfile(it).read() for it in archive}, left_out


def test_text_is_kept_byte_for_byte_but_for_its_secrets(folder):
    (folder / "journal.log").write_bytes(b"caf\xe9\r\nproxy http://me:hunter2@proxy\nBMC_PASSWORD=hunter2\n")
    (folder / os.fsdecode(b"odd\xff")).write_text("x")
    files, left_out = fetched(folder.parent)
    assert files["journal.log"] == b"caf\xe9\r\nproxy http://[masked]@proxy\nBMC_PASSWORD=[masked]\n"
    assert (files["results.json"], files["odd\ufffd"], left_out) == (b"{}", b"x", [])


def test_links_pipes_and_binary_files_are_named_and_left_out(folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "private").write_text("not AGFHC's")
    (folder / "file").symlink_to(outside / "private")
    (folder / "folder").symlink_to(outside)
    (folder / "dump.gz").write_bytes(b"\x1f\x8b\x08\0")
    os.mkfifo(folder / "pipe")
    files, left_out = fetched(folder.parent)
    assert list(files) == ["results.json"]
    assert sorted(left_out) == [
        "agfhc/run/dump.gz: not text, so secrets in it cannot be masked",
        "agfhc/run/file: a link, which is not followed",
        "agfhc/run/folder: a link, which is not followed",
        "agfhc/run/pipe: not a plain file",
    ]
    (tmp_path / "linked").symlink_to(outside)
    assert fetched(tmp_path / "linked") == ({}, ["linked: a link, which is not followed"])
    assert fetched(tmp_path / "absent") == ({}, ["absent: No such file or directory"])


def test_a_folder_that_is_too_large_keeps_its_small_files_and_both_ends_of_the_large(folder):
    lines = b"first\n" + b"0123456789abcde\n" * (3 << 16) + b"last\n"
    for number in range(5):
        (folder / f"{number}.log").write_bytes(lines)
    files, left_out = fetched(folder.parent)
    assert list(files) == ["results.json", "0.log", "1.log", "2.log"]
    assert sum(map(len, files.values())) <= tool_logs.MOST_MIB << 20
    whole_lines = set(files["0.log"].splitlines()) - {b"first", b"0123456789abcde", b"last"}
    assert files["0.log"].startswith(b"first\n") and files["0.log"].endswith(b"last\n")
    assert [line.split(b" ", 1)[1] for line in whole_lines] == [b"bytes are left out here]"]
    assert "from its middle" in left_out[0]
    assert left_out[-1] == f"agfhc/run/4.log: {len(lines)} bytes, beyond the 8 MiB for the folder"


def test_too_many_files_and_too_many_notes_are_counted(folder, monkeypatch):
    monkeypatch.setattr(tool_logs, "MOST_FILES", 30)
    for number in range(40):
        (folder / f"{number}.bin").write_bytes(b"\0")
    _files, left_out = fetched(folder.parent)
    assert (left_out[0], left_out[-1], len(left_out)) == ("all files after the first 30", "11 more files", 21)
