"""Writing a picture that is a folder, so that it is whole or absent."""

import contextlib
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from .. import storage

_lock = threading.Lock()
_wanted: set[Path] = set()


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty, hidden folder, and move it to `path` if the block succeeds. What was there is removed."""
    target = Path(os.path.realpath(path))
    with storage.private_folder(target) as private:
        new, old = private / "new", private / "old"
        new.mkdir()
        _wanted.add(new)
        try:
            yield new
            _sync(new)
            with _lock:
                check_wanted(new)
                _swap(new, target, old)
        finally:
            _wanted.discard(new)


def check_wanted(folder: Path) -> None:
    """A writer would make a discarded folder anew, and could publish the part that it wrote after that."""
    if folder not in _wanted:
        raise InterruptedError("the run was stopped")


def discard_unfinished() -> None:
    """Remove the files and folders that other threads are still writing."""
    with _lock:
        _wanted.clear()
    storage.discard_unfinished()


def _sync(folder: Path) -> None:
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(os.path.join(parent, name), "rb+") as file:
                os.fsync(file.fileno())


def _swap(new: Path, target: Path, old: Path) -> None:
    """No portable call exchanges two folders, so for an instant neither is in place."""
    try:
        if target.exists():
            target.rename(old)
        new.rename(target)
    except BaseException:
        if old.exists():
            old.rename(target)
        raise
    with contextlib.suppress(OSError):
        shutil.copymode(old, target)
