"""Choosing a reader or writer by suffix, and refusing an output that would lose something."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..storage import replacing
from ._arrays import read_fits, read_npy, write_fits, write_npy
from ._cameras import read_heic, read_raw
from ._photos import read_photo, write_photo
from ._picture import DTYPES, Depth, Page, Picture, full_scale

_FITS = (".fits", ".fit", ".fts")
_RAW = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw")
_TIFF_DEPTHS = ("uint8", "uint16", "int8", "int16", "uint32", "int32", "float32")
# The types that each format holds; the last is for input of any other type.
_DEPTHS = {
    ".png": ("uint8", "uint16"),
    ".jpg": ("uint8",),
    ".jpeg": ("uint8",),
    ".webp": ("uint8",),
    ".tif": _TIFF_DEPTHS,
    ".tiff": _TIFF_DEPTHS,
    ".exr": ("float16", "float32"),
}
_READERS = (
    dict.fromkeys(_DEPTHS, read_photo)
    | dict.fromkeys(_FITS, read_fits)
    | dict.fromkeys(_RAW, read_raw)
    | {".heic": read_heic, ".heif": read_heic, ".npy": read_npy}
)
READABLE = frozenset(_READERS)
WRITABLE = frozenset([*_DEPTHS, *_FITS, ".npy"])


def suffix_of(path: Path) -> str:
    """The lower-case suffix that names the format, which may have two parts, as .fits.gz has."""
    double = "".join(path.suffixes[-2:]).lower()
    return double if double in READABLE else path.suffix.lower()


def output_name(source: Path, suffix: str | None = None) -> str:
    """The name that a folder run gives: the source's own, unless `suffix` is given or its format is read only."""
    own = suffix_of(source)
    if suffix is None and own in WRITABLE:
        return source.name
    return f"{source.name[: len(source.name) - len(own)]}.{(suffix or 'tif').lstrip('.')}"


def list_pictures(paths: Iterable[Path]) -> list[Path]:
    """Files as they are, and for a folder the pictures directly in it that are not hidden."""
    found = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        inside = [
            p for p in sorted(path.iterdir()) if p.suffix.lower() in READABLE and p.name[0] != "." and p.is_file()
        ]
        if not inside:
            raise ValueError(f"{path}: the folder holds no pictures")
        found += inside
    return found


def read_picture(path: Path) -> Picture:
    try:
        if not path.stat().st_size:
            raise ValueError("the file is empty")
        return _READERS.get(path.suffix.lower(), read_photo)(path)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def check_writable(path: Path, picture: Picture | None = None, depth: Depth | None = None) -> None:
    """Raise now what writing `picture` to `path` would raise after the work is done."""
    suffix = path.suffix.lower()
    if suffix not in WRITABLE:
        raise ValueError(f"{path}: cannot write this format; use one of {' '.join(sorted(WRITABLE))}")
    check_folder(path)
    if depth is not None and DTYPES[depth].name not in _DEPTHS.get(suffix, ("float32",)):
        raise ValueError(f"{path}: {suffix} cannot hold depth {depth}; write a .tif")
    if picture is None or suffix not in _DEPTHS:
        return
    page, flexible = picture.pages[0], suffix in (".tif", ".tiff", ".exr")
    if len(picture.pages) > 1 and not flexible:
        raise ValueError(f"{path}: {suffix} cannot hold {len(picture.pages)} pages; write a .tif")
    if page.pixels.shape[2:] not in ((), (1,), (3,)) and not flexible:
        raise ValueError(f"{path}: {suffix} cannot hold pixels of shape {page.pixels.shape}; write a .tif")
    if page.alpha is not None and suffix in (".jpg", ".jpeg"):
        raise ValueError(f"{path}: JPEG cannot hold the picture's transparency; write a .png or .tif")
    if _dtype_for(page, suffix, depth).kind != "f" and _dtype_for(page, suffix, depth) != page.dtype:
        top = np.nanquantile(page.pixels[:: len(page.pixels) // 256 + 1], 0.75) / full_scale(page.dtype)
        if top > 1.5 or (page.dtype.kind in "iu" and page.dtype.itemsize > 2):
            raise ValueError(f"{path}: {page.dtype} values of this size have no white to map to; write a .tif or .npy")


def check_folder(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"{path}: this is a folder; name a file")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise ValueError(f"{path}: cannot write there: {error.strerror}") from error


def write_picture(path: Path, picture: Picture, depth: Depth | None = None) -> int:
    """Write the file whole or not at all. Returns how many pixels were clipped to fit its depth."""
    suffix = path.suffix.lower()
    try:
        with replacing(path) as temporary:
            if suffix in _DEPTHS:
                return write_photo(
                    temporary, picture.pages, [_dtype_for(page, suffix, depth) for page in picture.pages]
                )
            (write_fits if suffix in _FITS else write_npy)(temporary, picture.pages)
    except OSError as error:
        raise ValueError(f"{path}: cannot write it: {error.strerror or error}") from error
    return 0


def _dtype_for(page: Page, suffix: str, depth: Depth | None) -> np.dtype:
    if depth is not None:
        return DTYPES[depth]
    return page.dtype if page.dtype.name in _DEPTHS[suffix] else np.dtype(_DEPTHS[suffix][-1])
