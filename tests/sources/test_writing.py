import errno
import itertools
import os
import signal
import stat
import zlib
from pathlib import Path

import pytest

from torchmod.sources.reading import read_source
from torchmod.sources.writing import write_sources


@pytest.fixture
def source(tmp_path):
    def source(name="a.py", data=b"x = 1\n"):
        (tmp_path / name).write_bytes(data)
        return read_source(tmp_path / name)

    return source


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "data", [b"\xef\xbb\xbfx = 1  # \xc3\xa9\r\n", b"# coding: latin-1\rx = 1  # \xe9", b"f(async=1)\n"]
)
def test_only_the_changed_bytes_change(source, tmp_path, data):
    file = source(data=data)
    file.path.chmod(0o751)
    assert write_sources({file: file.text.replace("1 ", "2 ").replace("=1", "=2")}) == ()
    assert contents(tmp_path) == {"a.py": data.replace(b"1 ", b"2 ").replace(b"=1", b"=2")}
    assert stat.S_IMODE(file.path.stat().st_mode) == 0o751


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can own a file to someone else")
def test_root_leaves_a_file_with_its_owner(source):
    file = source()
    os.chown(file.path, 1234, 5678)
    assert write_sources({file: "x = 2\n"}) == ()
    assert (file.path.stat().st_uid, file.path.stat().st_gid) == (1234, 5678)


def test_a_link_is_written_through(source, tmp_path):
    target = source().path
    (tmp_path / "link.py").symlink_to(target)
    assert write_sources({read_source(tmp_path / "link.py"): "x = 2\n"}) == ()
    assert (tmp_path / "link.py").is_symlink()
    assert target.read_text() == "x = 2\n"


@pytest.mark.parametrize(
    ("meddle", "text", "cause"),
    [
        (lambda path: path.write_text("x = 3\n"), "x = 2\n", "changed after torchmod read it"),
        (lambda path: path.chmod(0o444), "x = 2\n", "read-only"),
        (Path.unlink, "x = 2\n", "No such file"),
        (Path.touch, "x = (\n", "does not parse (line 1"),
        (Path.touch, "x = '模'\n", "cannot be saved as iso-8859-1"),
    ],
)
def test_one_refusal_leaves_every_file_as_it_was(source, tmp_path, meddle, text, cause):
    good, bad = source("good.py"), source("bad.py", b"# coding: latin-1\n")
    meddle(bad.path)
    before = contents(tmp_path)
    (error,) = write_sources({good: "x = 2\n", bad: text})
    assert error.path == bad.path
    assert cause in error.message
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_no_draft(source, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    (error,) = write_sources({source(): "x = 2\n"})
    assert error.message == "not written: No space left on device"
    assert contents(tmp_path) == {"a.py": b"x = 1\n"}


def fail_once_at(name, failure, monkeypatch):
    replace = os.replace

    def failing(draft, target):
        if target.name == name:
            monkeypatch.setattr(os, "replace", replace)
            raise failure
        replace(draft, target)

    monkeypatch.setattr(os, "replace", failing)


def test_a_failed_rename_restores_the_files_before_it(source, tmp_path, monkeypatch):
    fail_once_at("b.py", OSError(errno.EBUSY, "Device or resource busy"), monkeypatch)
    (error,) = write_sources({source("a.py"): "x = 2\n", source("b.py"): "x = 2\n"})
    assert error.path.name == "b.py"
    assert contents(tmp_path) == {"a.py": b"x = 1\n", "b.py": b"x = 1\n"}


def test_an_interrupt_leaves_no_half_of_a_patch(source, tmp_path, monkeypatch):
    fail_once_at("b.py", KeyboardInterrupt(), monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        write_sources({source("a.py"): "x = 2\n", source("b.py"): "x = 2\n"})
    assert contents(tmp_path) == {"a.py": b"x = 1\n", "b.py": b"x = 1\n"}


def test_a_rollback_finishes_however_often_ctrl_c_is_pressed(source, tmp_path, monkeypatch):
    texts = {source(f"{number}.py"): "x = 2\n" for number in range(10)}
    before, replace, calls = contents(tmp_path), os.replace, itertools.count()

    def interrupted(draft, target):
        if next(calls) >= 6:
            signal.raise_signal(signal.SIGINT)
        replace(draft, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_sources(texts)
    assert contents(tmp_path) == before
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_two_runs_keep_each_others_drafts_and_the_later_one_yields(source, tmp_path):
    a, b = source("a.py"), source("b.py")

    def other_run(_):
        drafts = set(tmp_path.glob(".torchmod-*"))
        assert write_sources({read_source(b.path): "x = 3\n"}) == ()
        assert len(drafts) == 2
        assert set(tmp_path.glob(".torchmod-*")) == drafts

    (error,) = write_sources({a: "x = 2\n", b: "x = 2\n"}, other_run)
    assert "changed after torchmod read it" in error.message
    assert contents(tmp_path) == {"a.py": b"x = 1\n", "b.py": b"x = 3\n"}


def test_a_draft_from_another_machine_goes_only_when_it_is_old(source, tmp_path):
    prefix = f".torchmod-{zlib.crc32(b'a.py'):08x}-00000000-99999999"
    for age in ("new", "old"):
        (tmp_path / f"{prefix}-{age}.tmp").touch()
    os.utime(tmp_path / f"{prefix}-old.tmp", (0, 0))
    assert write_sources({source(): "x = 2\n"}) == ()
    assert contents(tmp_path).keys() == {"a.py", f"{prefix}-new.tmp"}
