"""Wildcards that no shell has expanded, as on Windows or inside quotes."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path


def expanded(paths: Iterable[Path] | None) -> list[Path]:
    """A name that exists is never a pattern, and one that matches nothing stays, to be reported as missing."""
    found = []
    for path in paths or ():
        # Only * and ? are wildcards: brackets are common in folders' names.
        matches = [] if os.path.lexists(path) else sorted(glob.glob(str(path).replace("[", "[[]")))
        found += map(Path, matches or [path])
    return found
