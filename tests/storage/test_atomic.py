import errno
import os
import stat
import sys

import pytest

from jaxdeblur.storage import discard_unfinished, replacing
from tests.scenes import python

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes, links and locks")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "a.fits.gz").write_text("old")
    return tmp_path / "a.fits.gz"


def write(path, text="new"):
    with replacing(path) as temporary:
        temporary.write_text(text)


def contents(folder):
    return [path.read_text() for path in folder.iterdir()]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as temporary:
        assert temporary.suffixes == old.suffixes
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert contents(old.parent) == ["old"]


def test_two_writers_each_publish_their_own_whole_file(old):
    with replacing(old) as slow:
        with slow.open("w") as file:
            print("first half", end="", file=file, flush=True)
            write(old, "quick")
            assert old.read_text() == "quick"
            file.write(", second half")
        assert old.read_text() == "quick"
    assert contents(old.parent) == ["first half, second half"]


def test_an_error_that_the_disk_reports_late_keeps_the_old_file(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write(old)
    assert contents(old.parent) == ["old"]


def test_a_discarded_write_is_never_published(old):
    with pytest.raises(FileNotFoundError), replacing(old) as temporary:
        temporary.write_text("half")
        discard_unfinished()
        assert contents(old.parent) == ["old"]
    assert contents(old.parent) == ["old"]


def test_the_longest_name_can_be_written(tmp_path):
    write(tmp_path / ("n" * 251 + ".png"))
    assert contents(tmp_path) == ["new"]


@posix
@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o444, 0o666])
def test_the_mode_is_kept_and_the_unfinished_file_is_private(old, wanted):
    old.chmod(wanted)
    os.utime(old, (0, 0))
    with replacing(old) as temporary:
        assert (mode(temporary), mode(temporary.parent) & 0o077) == (0o600, 0)
        temporary.unlink()
        temporary.write_text("made anew")
    assert mode(old) == wanted
    assert old.stat().st_mtime > 0


@posix
def test_a_new_file_has_the_usual_mode(old):
    write(old.with_name("new"))
    assert mode(old.with_name("new")) == mode(old)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept_or_else_the_group_loses_its_rights(old, monkeypatch):
    os.chown(old, 1234, 5678)
    old.chmod(0o660)
    write(old)
    assert (old.stat().st_uid, old.stat().st_gid, mode(old)) == (1234, 5678, 0o660)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    write(old)
    assert mode(old) == 0o600


@posix
def test_a_link_stays_a_link(old):
    link = old.with_name("link.png")
    link.symlink_to(old.name)
    write(link)
    assert link.is_symlink()
    assert old.read_text() == "new"


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        write(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


KILLED = """
import os, pathlib, sys
from jaxdeblur.storage import replacing
with replacing(pathlib.Path(sys.argv[1])) as temporary:
    temporary.write_text("half")
    os.kill(os.getpid(), 9)
"""


@posix
def test_the_next_write_clears_away_what_a_kill_left(old):
    python("-c", KILLED, old, check=False)
    assert old.read_text() == "old"
    assert len(list(old.parent.iterdir())) == 2
    write(old)
    assert contents(old.parent) == ["new"]
