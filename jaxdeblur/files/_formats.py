"""The formats, what each can hold, and the names of their files."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from . import _avif, _cameras, _czi, _exr, _fits, _jpeg, _jpeg2000, _jpegxl, _lif, _nd2, _npy, _pillow, _png, _pnm
from ._picture import Picture
from ._tiff_reading import read_tiff
from ._tiff_writing import check_tiff, write_tiff
from ._zarr_reading import is_store, read_zarr
from ._zarr_writing import write_zarr


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    suffixes: str
    signature: bytes | None
    """A pattern for the file's first bytes."""
    read: Callable[[Any], Picture]
    """Takes an open file, or the path of a format that is a folder, as `write` does."""
    write: Callable[[Any, Picture, str], list[str]] | None = None
    """Takes pages that fit the format, and the file's name. Returns notes."""
    dtypes: str = "uint8"
    """The types that it holds. The last is for input of any other type."""
    holds: str = ""
    """Which of `Metadata`'s fields it holds, and which of these: alpha, premultiplied alpha, cmyk, any number of
    channels, any pages, an animation, counts as floats, and values in any units."""
    longest_side: int = 2**31 - 1
    converts: bool = True
    """Whether it is written from other formats too."""
    check: Callable[[Picture, np.dtype], None] = lambda picture, dtype: None
    better_suffix: Callable[[Path], str | None] = lambda path: None
    """For a file that the writer cannot make again whole, the suffix of a format that holds it."""

    def has(self, feature: str) -> bool:
        return feature in self.holds.split()


_BLOCKS = "exif xmp icc"
_ANY = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float64 float32"
RAW = Format("RAW", ".dng .cr2 .cr3 .nef .nrw .arw .raf .orf .rw2 .pef .srw", None, _cameras.read_raw)
OTHER = Format("other", "", None, _pillow.read_other)
ZARR = Format("OME-Zarr", ".zarr", None, read_zarr, write_zarr, _ANY, "channels pages counts")
MICROSCOPES = (
    Format("ND2", ".nd2", rb"\xda\xce\xbe\x0a", _nd2.read_nd2),
    Format("CZI", ".czi", rb"ZISRAWFILE", _czi.read_czi),
    Format("LIF", ".lif", rb"\x70\0\0\0....\x2a", _lif.read_lif),
)
# fmt: off
FORMATS = (
    Format("JPEG", ".jpg .jpeg .jfif .jpe .mpo", rb"\xff\xd8\xff", _jpeg.read_jpeg, _jpeg.write_jpeg,
           holds=f"{_BLOCKS} iptc cmyk", longest_side=65500),
    Format("PNG", ".png .apng", rb"\x89PNG", _png.read_png, _png.write_png,
           "uint8 uint16", f"{_BLOCKS} iptc cicp alpha animation"),
    Format("TIFF", ".tif .tiff .btf", rb"II[*+]\0|MM\0[*+]", read_tiff, write_tiff,
           _ANY, f"{_BLOCKS} iptc alpha premultiplied cmyk channels pages counts", check=check_tiff),
    Format("WebP", ".webp", rb"RIFF....WEBP", _pillow.read_webp, _pillow.write_webp,
           holds=f"{_BLOCKS} alpha animation", longest_side=16383),
    Format("EXR", ".exr", rb"v/1\x01", _exr.read_exr, _exr.write_exr,
           "float16 float32", "alpha premultiplied channels pages"),
    Format("AVIF", ".avif", rb"....ftyp(avi[fs]|mif1.{4,24}avif)", _avif.read_avif, _avif.write_avif,
           "uint16 uint8", f"{_BLOCKS} cicp alpha animation", 65536, check=_avif.check_avif,
           better_suffix=_avif.suffix_for_avif),
    Format("JPEG XL", ".jxl", rb"\xff\x0a|....JXL ", _jpegxl.read_jpegxl, _jpegxl.write_jpegxl,
           "uint8 uint16 float16 float32", "exif xmp alpha", converts=False, check=_jpegxl.check_jpegxl,
           better_suffix=_jpegxl.suffix_for_jpegxl),
    Format("JPEG 2000", ".jp2 .jpx .jpf .j2k .j2c", rb"\xff\x4f\xff\x51|....jP  ",
           _jpeg2000.read_jpeg2000, _jpeg2000.write_jpeg2000,
           "uint8 int8 int16 uint32 int32 uint16", "alpha premultiplied cmyk channels", converts=False),
    Format("GIF", ".gif", rb"GIF8", _pillow.read_gif, _pillow.write_gif,
           holds="alpha animation", converts=False),
    Format("BMP", ".bmp", rb"BM", _pillow.read_bmp, _pillow.write_bmp, holds="alpha",
           better_suffix=_pillow.suffix_for_bmp),
    Format("PNM", ".pnm .pbm .pgm .ppm", rb"P[1-6]\s", _pnm.read_pnm, _pnm.write_pnm, "bool uint8 uint16"),
    Format("FITS", ".fits .fit .fts .fits.gz .fit.gz .fts.gz .fits.fz .fit.fz .fz", rb"SIMPLE  =|\x1f\x8b",
           _fits.read_fits, _fits.write_fits, "float64 float32", "alpha channels pages units"),
    Format("NumPy", ".npy", rb"\x93NUMPY", _npy.read_npy, _npy.write_npy,
           "float64 float32", "alpha channels pages units"),
    Format("HEIC", ".heic .heif .hif", rb"....ftyp(he|mif1|msf1)", _cameras.read_heic),
    RAW,
    ZARR,
    *MICROSCOPES,
)
# fmt: on
BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes.split()}
READABLE = frozenset(BY_SUFFIX)
WRITABLE = frozenset(suffix for suffix, each in BY_SUFFIX.items() if each.write)


def format_of(path: Path, start: bytes) -> Format:
    """By the file's first bytes, since names are often wrong; but most RAW files begin as TIFFs do."""
    named = BY_SUFFIX.get(suffix_of(path), OTHER)
    signed = (each for each in FORMATS if each.signature and re.match(each.signature, start, re.DOTALL))
    # Old ND2 files begin as JPEG 2000 does.
    if named is RAW or (named.name == "ND2" and start[4:8] == b"jP  "):
        return named
    return next(signed, named if named.name == "HEIC" else OTHER)


def suffix_of(path: Path) -> str:
    """The lower-case suffix that names the format, which may have two parts, as .fits.gz has."""
    double = "".join(path.suffixes[-2:]).lower()
    return double if double in READABLE else path.suffix.lower()


def output_name(source: Path, suffix: str | None = None) -> str:
    """The name that a folder run gives: the source's own, unless `suffix` is given or its format would lose data."""
    own = suffix_of(source)
    if is_store(source) and own != ".zarr":
        own, suffix = "", suffix or ".ome.zarr"
    elif BY_SUFFIX.get(own) in MICROSCOPES:
        suffix = suffix or ".ome.tif"
    if suffix is None and own in WRITABLE:
        # Whatever is wrong with the file is reported when it is read.
        with contextlib.suppress(Exception):
            suffix = BY_SUFFIX[own].better_suffix(source)
    if suffix is None and own in WRITABLE:
        return source.name
    stem, suffix = source.name[: len(source.name) - len(own)], (suffix or "tif").lstrip(".")
    return f"{stem.removesuffix('.ome') if suffix.startswith('ome.') else stem}.{suffix}"


def is_folder(path: Path) -> bool:
    """Whether this is a folder of pictures, and not a picture that is a folder."""
    return os.path.isdir(path) and not is_store(path)


def list_pictures(paths: Iterable[Path]) -> list[Path]:
    """Files as they are, and for a folder the pictures directly in it that are not hidden."""
    found = []
    for path in paths:
        if not is_folder(path):
            found.append(path)
            continue
        named = [p for p in sorted(path.iterdir()) if suffix_of(p) in READABLE and p.name[0] != "."]
        inside = [p for p in named if p.is_file() or is_store(p)]
        if not inside:
            raise ValueError(f"{path}: the folder holds no pictures")
        found += inside
    return found
