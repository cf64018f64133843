"""TIFF's directories of tags, which EXIF and most RAW formats use too. Values stay the bytes that they were."""

import io
import itertools
import logging
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import tifffile

# tifffile logs each oddity that it meets. What matters is raised, or reported in the notes.
logging.getLogger("tifffile").addHandler(logging.NullHandler())
logging.getLogger("tifffile").propagate = False

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8 = 1, 2, 3, 4, 5, 7, 16
ORIENTATION, EXIF, GPS, INTEROPERABILITY, MAKER_NOTE = 274, 34665, 34853, 40965, 37500
REPEAT = 1 << 16
"""Added to the number of a tag that comes again, as tifffile's second description does."""
_NESTED = {None: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}


class Tag(NamedTuple):
    kind: int
    length: int
    """How many values there are."""
    value: bytes
    offset: int = 0
    """Where the value lay in its file."""
    nested: "Directory | None" = None

    def number(self, order: str) -> int:
        """The first value of a tag of whole numbers."""
        width = len(self.value) // max(self.length, 1)
        return int.from_bytes(self.value[:width], "little" if order == "<" else "big")

    def with_number(self, number: int, order: str) -> "Tag":
        """A tag of one whole number with another in its place, if that fits."""
        if self.length != 1 or number >= 256 ** len(self.value):
            return self
        return self._replace(value=number.to_bytes(len(self.value), "little" if order == "<" else "big"))


Directory = dict[int, Tag]


def open_block(block: bytes) -> tifffile.TiffFile:
    """An EXIF block, which is a TIFF file with no picture."""
    return tifffile.TiffFile(io.BytesIO(block))


def read_directory(file: tifffile.TiffFile, offset: int, parent: int | None = None) -> Directory:
    """The directory at `offset`, with the EXIF and GPS directories that it points to. Broken tags are left out."""
    form, handle, directory = file.tiff, file.filehandle, {}
    for entry in _entries(file, offset):
        try:
            found = tifffile.TiffTag.fromfile(file, offset=entry)
        except tifffile.TiffFileError, struct.error:
            continue
        inline = found.valuebytecount <= form.offsetsize
        handle.seek(position := entry + form.tagsize - form.offsetsize if inline else found.valueoffset)
        tag = Tag(int(found.dtype), found.count, handle.read(found.valuebytecount), position)
        if found.code in _NESTED.get(parent, ()):
            tag = tag._replace(nested=read_directory(file, tag.number(form.byteorder), found.code))
        directory[next(key for key in itertools.count(found.code, REPEAT) if key not in directory)] = tag
    return directory


def link_after(file: tifffile.TiffFile, offset: int) -> Tag:
    """The pointer from the directory at `offset` to the next."""
    position = offset + file.tiff.tagnosize + file.tiff.tagsize * len(list(_entries(file, offset)))
    file.filehandle.seek(position)
    return Tag(LONG, 1, file.filehandle.read(file.tiff.offsetsize), position)


def _entries(file: tifffile.TiffFile, offset: int) -> Iterator[int]:
    form, handle = file.tiff, file.filehandle
    if 8 <= offset <= handle.size - form.tagnosize:
        handle.seek(offset)
        (count,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
        start = offset + form.tagnosize
        yield from range(start, min(start + count * form.tagsize, handle.size - form.tagsize + 1), form.tagsize)


def append_directory(block: bytearray, directory: Directory, form: Any, base: int = 0) -> int:
    """Add a directory, in tifffile's format `form`, to a block that lies at `base` in its file. Returns its offset.

    A maker note that is already in the block stays where it is, since many hold offsets from the start of the file.
    """

    def append(data: bytes) -> int:
        block.extend(bytes((base + len(block)) % 2) + data)
        return base + len(block) - len(data)

    entries = []
    for code, tag in sorted(directory.items(), key=lambda item: item[0] % REPEAT):
        if tag.nested is not None:
            tag = pointer_to(append_directory(block, tag.nested, form, base), form)
        field = tag.value
        if len(field) > form.offsetsize:
            in_place = code == MAKER_NOTE and tag.offset >= base and block.startswith(field, tag.offset - base)
            field = struct.pack(form.offsetformat, tag.offset if in_place else append(field))
        head = struct.pack(form.tagformat1, code % REPEAT, tag.kind)
        entries.append(head + struct.pack(form.tagformat2, tag.length, field))
    return append(struct.pack(form.tagnoformat, len(entries)) + b"".join(entries) + bytes(form.offsetsize))


def pointer_to(offset: int, form: Any) -> Tag:
    return Tag(LONG8 if form.is_bigtiff else LONG, 1, struct.pack(form.offsetformat, offset))


def text_tag(text: bytes) -> Tag:
    return Tag(ASCII, len(text) + 1, text + b"\0")
