import errno
import os

import pytest

from fiberloom.base import files
from fiberloom.base.errors import FiberloomError, InputError

TEXT = "pes = 8\n# déjà vu\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    path = tmp_path / "text"
    path.write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert files.read_text(path) == TEXT


@pytest.mark.parametrize(
    "data", [b"\x93NUMPY\x01\x00v\x00{'descr': '<f4'}", "é".encode() + b"\xff"]
)
def test_binary_or_damaged_text_is_refused(tmp_path, data):
    (tmp_path / "x").write_bytes(data)
    with pytest.raises(InputError, match="not text"):
        files.read_text(tmp_path / "x")


def test_unreadable_files_are_named(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        files.read_text(tmp_path / "absent")
    with pytest.raises(InputError, match="is a directory"):
        files.read_text(tmp_path)
    (tmp_path / "long").write_text("x" * 11)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        files.read_text(tmp_path / "long", max_bytes=10)


def test_text_bytes_and_copies_are_written_into_new_folders(tmp_path):
    (tmp_path / "source").write_bytes(b"copied")
    out = tmp_path / "a é" / "b"
    files.write_files({out / "text": "é", out / "bytes": b"\0", out / "copy": tmp_path / "source"})
    written = {path.name: path.read_bytes() for path in out.iterdir()}
    assert written == {"text": "é".encode(), "bytes": b"\0", "copy": b"copied"}


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (OSError(errno.ENOSPC, "No space"), FiberloomError, "second: the disk is full"),
        (KeyboardInterrupt("stop"), KeyboardInterrupt, "stop"),
    ],
)
def test_a_failed_write_changes_no_file(tmp_path, monkeypatch, failure, raised, message):
    first, second = tmp_path / "first", tmp_path / "second"
    files.write_files({first: "old", second: "old"})
    outcomes = [failure, None]

    def fsync(_):
        if error := outcomes.pop():
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(raised, match=message):
        files.write_files({first: "new", second: "new"})
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"first": "old", "second": "old"}


def test_a_link_and_its_permissions_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    files.write_text(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


def test_files_and_folders_are_not_confused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file, not a folder"):
        files.write_bytes(tmp_path / "file" / "x", b"")
    with pytest.raises(InputError, match="is a folder"):
        files.write_bytes(tmp_path, b"")
