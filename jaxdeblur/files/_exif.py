"""EXIF blocks. One is edited in place, because maker notes hold offsets that only their makers know."""

import io
import struct
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image

from ._directories import (
    EXIF,
    GPS,
    MAKER_NOTE,
    ORIENTATION,
    REPEAT,
    Directory,
    Tag,
    append_directory,
    link_after,
    open_block,
    read_directory,
)

_THUMBNAIL_START, _THUMBNAIL_LENGTH = 513, 514
_FURTHEST_MAKER_NOTE = 1 << 20
"""A maker note keeps its offset by padding the block up to it, which is not worth more bytes than this."""
_SELF_CONTAINED = (b"Nikon\0\2", b"OLYMPUS\0", b"OM SYSTEM", b"FUJIFILM", b"Apple iOS", b"PENTAX ")
"""Maker notes whose offsets count from their own start."""
_DESCRIPTIVE = {269, 270, 271, 272, ORIENTATION, 282, 283, 285, 296, 305, 306, 315, 316, 18246, 18249, 33432, EXIF, GPS}
# Windows' title and keywords, PrintIM, exposure tags outside their own directory, and DNG's camera and lens.
_DESCRIPTIVE |= {*range(40091, 40096), 50341, 33434, 33437, 34850, 34855, *range(36867, 37387), 50708, 50735, 50736}
# The picture's number, classification and history; and DNG's record of the file that it was made from.
_DESCRIPTIVE |= {531, *range(41985, 42241), 37393, 37394, 37395, 50709, 50827}
_DNG_MAKER_NOTE = 50740
"""Sony puts a pointer under the same number."""


class Exif(NamedTuple):
    """A block's directories."""

    order: str
    main: Directory
    link: Tag
    thumbnail: Directory

    @property
    def camera(self) -> Directory:
        return (self.main[EXIF].nested or {}) if EXIF in self.main else {}


def parse(block: bytes | None) -> Exif | None:
    """None if there is no block, or it is too damaged to follow."""
    if not block:
        return None
    try:
        with open_block(block) as file:
            (first,) = struct.unpack_from(f"{file.byteorder}I", block, 4)
            link = link_after(file, first)
            thumbnail = read_directory(file, link.number(file.byteorder))
            return Exif(file.byteorder, read_directory(file, first), link, thumbnail)
    except ValueError, TypeError, LookupError, struct.error:
        return None


def descriptive(directory: Directory) -> Directory:
    """The tags of a TIFF or RAW file that hold for its picture however that is stored."""
    return {c: tag for c, tag in directory.items() if c in _DESCRIPTIVE or (c == _DNG_MAKER_NOTE and tag.length > 4)}


def resolution(main: Directory, order: str) -> tuple[float, float] | None:
    """Pixels across and down in each unit of length."""
    if not all(code in main and len(main[code].value) == 8 for code in (282, 283)):
        return None
    across, down = (struct.unpack(f"{order}II", main[code].value) for code in (282, 283))
    return across[0] / max(across[1], 1), down[0] / max(down[1], 1)


def portable(main: Directory) -> Directory:
    """A block's main tags, less those that a TIFF reader would take to describe the coding of its pixels."""
    coding = {*tifffile.TIFF.TAG_FILTERED, 254, 255, 320, *range(512, 522), 530, 532} - {EXIF, GPS}
    return {code: tag for code, tag in main.items() if code not in coding and code < REPEAT}


def build(main: Directory, order: str) -> bytes:
    """A block for tags that came from a TIFF or RAW file."""
    block = bytearray(maker_note_in_place(main).ljust(8, b"\0"))
    first = append_directory(block, main, tifffile.TIFF.CLASSIC_LE if order == "<" else tifffile.TIFF.CLASSIC_BE)
    block[:8] = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, first)
    return bytes(block)


def maker_note_in_place(main: Directory) -> bytes:
    """The start of a file in which the maker note lies where it did, if it needs to and can."""
    note = _anchored_maker_note(main)
    return bytes(note.offset) + note.value if note and note.offset <= _FURTHEST_MAKER_NOTE else b""


def maker_note_warnings(main: Directory) -> tuple[str, ...]:
    if _anchored_maker_note(main) and not maker_note_in_place(main):
        return ("The maker note has moved in the file, so some programs may not read it.",)
    return ()


def _anchored_maker_note(main: Directory) -> Tag | None:
    note = (main[EXIF].nested or {}).get(MAKER_NOTE) if EXIF in main else None
    return None if note is None or note.value.startswith(_SELF_CONTAINED) else note


def without_maker_note(block: bytes) -> bytes:
    """A smaller block, which lacks the thumbnail too."""
    if (exif := parse(block)) is None:
        return block
    exif.camera.pop(MAKER_NOTE, None)
    exif.main.pop(_DNG_MAKER_NOTE, None)
    return build(descriptive(exif.main), exif.order)


def refreshed(block: bytes, shown: np.ndarray, size: tuple[int, int], *, upright: bool) -> tuple[bytes, list[str]]:
    """The block with its size, orientation and thumbnail true of a picture of `size` that looks like `shown`."""
    if (exif := parse(block)) is None:
        return block, []
    edited, (height, width) = bytearray(block), size

    def put(tag: Tag | None, number: int) -> None:
        if tag is not None:
            edited[tag.offset : tag.offset + len(tag.value)] = tag.with_number(number, exif.order).value

    for directory, across, down in (exif.main, 256, 257), (exif.camera, 40962, 40963):
        put(directory.get(across), width)
        put(directory.get(down), height)
    if upright:
        put(exif.main.get(ORIENTATION), 1)
        put(exif.thumbnail.get(ORIENTATION), 1)
    if not exif.thumbnail.keys() & {_THUMBNAIL_START, 273}:
        return bytes(edited), []
    start, room = (
        exif.thumbnail[code].number(exif.order) if code in exif.thumbnail else 0
        for code in (_THUMBNAIL_START, _THUMBNAIL_LENGTH)
    )
    if not start or not (thumbnail := _thumbnail(shown, room := min(room, len(block) - start))):
        put(exif.link, 0)
        return bytes(edited), ["The EXIF thumbnail was dropped."]
    edited[start : start + room] = thumbnail.ljust(room, b"\0")
    put(exif.thumbnail[_THUMBNAIL_LENGTH], len(thumbnail))
    return bytes(edited), []


def _thumbnail(shown: np.ndarray, room: int) -> bytes | None:
    """The best JPEG that fits where the old one lay."""
    image = Image.fromarray(shown)
    for side, quality in (160, 85), (160, 70), (160, 50), (120, 50), (80, 50), (48, 40):
        image.thumbnail((side, side))
        image.save(encoded := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        if encoded.tell() <= room:
            return encoded.getvalue()
    return None
