import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, with its suffix, and move that file to `path` if the block succeeds."""
    # The name follows from the target's, so that a rerun clears away what a forced kill left.
    temporary = path.with_name(f".partial-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}{path.suffix}")
    temporary.unlink(missing_ok=True)
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
