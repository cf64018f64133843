"""Writing any picture, whole or not at all."""

import contextlib
import io
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..storage import replacing
from ._depths import DTYPES, Depth
from ._fitting import check_fit, fitted, holds_floats, is_own
from ._folders import replacing_folder
from ._formats import BY_SUFFIX, FORMATS, ZARR, Format, suffix_of
from ._pages import each_kind
from ._picture import Picture
from ._zarr_writing import check_store


class Written(NamedTuple):
    clipped: int = 0
    """How many pixels lay outside the range of the file's type."""
    notes: tuple[str, ...] = ()
    """Sentences on what could not be kept, or was carried through unrestored."""


class _CheckedFile(io.BufferedRandom):
    """Given a descriptor, NumPy writes through C's buffer, and ignores a failure to flush it."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def check_writable(path: Path, picture: Picture | None = None, depth: Depth | None = None) -> None:
    """Raise now what writing `picture` to `path` would raise after the work is done."""
    suffix = suffix_of(path)
    target = BY_SUFFIX.get(suffix)
    if target is None or target.write is None:
        usual = " ".join(each.suffixes.split()[0] for each in FORMATS if each.write and each.converts)
        raise ValueError(f"{path}: cannot write this format; use one of {usual}")
    if target is ZARR:
        check_store(path, picture)
    check_folder(path, may_exist=target is ZARR)
    if depth is not None and DTYPES[depth].name not in target.dtypes.split():
        raise ValueError(f"{path}: {suffix} cannot hold depth {depth}; write a .tif")
    if picture is not None:
        try:
            check_fit(picture, target, suffix, depth)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error


def unclipped_depth(path: Path, picture: Picture) -> Depth | None:
    """The depth at which counts that outgrow their integers are kept, if `path` can be written at one."""
    if holds_floats(picture, BY_SUFFIX[suffix_of(path)]):
        with contextlib.suppress(ValueError):
            check_writable(path, picture, "float")
            return "float"
    return None


def check_folder(path: Path, *, may_exist: bool = False) -> None:
    if path.is_dir() and not may_exist:
        raise ValueError(f"{path}: this is a folder; name a file")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise ValueError(f"{path}: cannot write there: {error.strerror}") from error


def write_picture(path: Path, picture: Picture, depth: Depth | None = None) -> Written:
    check_writable(path, picture, depth)
    target = BY_SUFFIX[suffix_of(path)]
    assert target.write is not None
    try:
        with _opened(path, target) as file:
            if target is not ZARR and (original := _original(path, picture, depth)):
                with original.open("rb") as source:
                    shutil.copyfileobj(source, file)
                return Written()
            stored, clipped, notes = fitted(picture, target, depth)
            notes = [*picture.notes, *notes, *target.write(file, stored, path.name)]
    except (OSError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path}: cannot write it: {getattr(error, 'strerror', None) or error}") from error
    if (clipping := clipped()).matters(counts=not picture.encoded):
        notes.append(f"{clipping.pixels:,} pixels were clipped; --depth float with a .tif keeps them.")
    return Written(clipping.pixels, tuple(notes))


@contextlib.contextmanager
def _opened(path: Path, target: Format) -> Iterator[Any]:
    if target is ZARR:
        with replacing_folder(path) as folder:
            yield folder
    else:
        with replacing(path) as temporary, _CheckedFile(io.FileIO(temporary, "w+")) as file:
            yield file


def _original(path: Path, picture: Picture, depth: Depth | None) -> Path | None:
    """The source, if the output would be the same file."""
    if not picture.unchanged or picture.source is None:
        return None
    old, new = suffix_of(picture.source.path), suffix_of(path)
    # These suffixes name a wrapping of the same format, which a copy would not have.
    wrapped = any(suffix.endswith(("gz", "fz", "j2k", "j2c")) for suffix in (old, new))
    if ".ome." in path.name.lower() and ".ome." not in picture.source.path.name.lower():
        return None
    same_depth = depth is None or all(page.dtype == DTYPES[depth] for page in each_kind(picture.pages))
    return (
        picture.source.path
        if same_depth and (old == new or (is_own(picture, BY_SUFFIX[new]) and not wrapped))
        else None
    )
