"""Writing a file so that it is whole or absent, whatever else writes it and however the process ends."""

import contextlib
import errno
import hashlib
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path

PARTIAL = ".partial-"
"""How the name of a folder that holds an unfinished file begins."""

_unfinished: set[Path] = set()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path with `path`'s name in a hidden folder, and move that file to `path` if the block succeeds.

    A file that is replaced keeps its permissions and its owner. A symbolic link stays, and its target is replaced.
    """
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(path.stat().st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file", str(path))
    target = Path(os.path.realpath(path))
    with private_folder(target) as folder:
        temporary = folder / path.name
        temporary.touch(0o600 if target.exists() else 0o666)
        yield temporary
        with temporary.open("rb+") as file:
            _copy_permissions(target, temporary)
            # Or a power cut could keep the rename and lose the contents. Network disks also report errors only now.
            os.fsync(file.fileno())
        os.replace(temporary, target)


def discard_unfinished() -> None:
    """Remove what other threads are still writing, for a process that is about to end without waiting for them."""
    for folder in _unfinished.copy():
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def private_folder(target: Path) -> Iterator[Path]:
    """A folder hides the file from other users even if an encoder deletes it and creates it anew."""
    prefix = f"{PARTIAL}{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"
    _remove_abandoned(target.parent, prefix)
    folder = target.with_name(prefix + secrets.token_hex(4))
    # On Windows a file would take a private folder's access list with it when it is moved.
    folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
    try:
        _unfinished.add(folder)
        with _locked(folder, wait=True):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _unfinished.discard(folder)


def _remove_abandoned(parent: Path, prefix: str) -> None:
    """Clear away what killed processes left. Their locks ended with them."""
    with contextlib.suppress(OSError):
        for folder in [parent / name for name in os.listdir(parent) if name.startswith(prefix)]:
            with _locked(folder, wait=False) as ours:
                # An empty folder may be one that its maker has yet to lock. No write takes a day.
                if (ours and os.listdir(folder)) or time.time() - folder.stat().st_mtime > 86400:
                    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[bool]:
    """Yields whether the lock was had. Windows and some network disks have none to give."""
    with contextlib.ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                held = True
        yield held


def _copy_permissions(original: Path, new: Path) -> None:
    """As far as the disk allows: a memory card's has no modes at all. What cannot be copied stays private."""
    with contextlib.suppress(OSError):
        old = original.stat()
        if sys.platform != "win32":
            # Apart, because only root may give a file away, but anyone may choose among their own groups.
            for owner in (-1, old.st_gid), (old.st_uid, -1):
                with contextlib.suppress(OSError):
                    os.chown(new, *owner)
        if new.stat().st_gid == old.st_gid:
            # With the mode come the extended attributes, which hold access lists and file managers' tags.
            shutil.copystat(original, new)
            os.utime(new)
        else:
            # Another group gets no more than everybody had.
            new.chmod(old.st_mode & (0o707 | (old.st_mode & 0o007) << 3))
