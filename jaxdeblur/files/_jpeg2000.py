"""JPEG 2000, written losslessly. Only the box of pixels is replaced."""

import struct
from typing import IO

import imagecodecs
import numpy as np

from ._boxes import Box, boxes, joined
from ._metadata import Metadata, bare_exif
from ._picture import Page, Picture, check_size, squeezed
from ._profiles import profile_space, stated_curve

CODESTREAM = b"\xff\x4f\xff\x51"
_EXIF = b"JpgTiffExif->JP2"
_XMP, _IPTC = bytes.fromhex("be7acfcb97a942e89c71999491e3afac"), bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38")
_CMYK, _SRGB, _SYCC = (b"\1\0\0" + number.to_bytes(4) for number in (12, 16, 18))
_COMMENT, _FIRST_TILE = b"\xff\x64", b"\xff\x90"
_OF_CODING = (b"Created by OpenJPEG", b"Kakadu", b"Kdu-", b"Creator: JasPer")


def read_jpeg2000(file: IO[bytes]) -> Picture:
    data = file.read()
    parts = [(b"jp2c", data)] if data.startswith(CODESTREAM) else boxes(data)
    width, height, count, depth = struct.unpack_from(">8xII24xHB", dict(parts)[b"jp2c"])
    check_size(height, width, count)
    samples, header = imagecodecs.jpeg2k_decode(data), dict(boxes(dict(parts).get(b"jp2h", b"")))
    colour, bits = header.get(b"colr", b""), (depth & 0x7F) + 1 - (depth >> 7)
    icc = colour[3:] if colour[:1] in (b"\2", b"\3") else None
    top = None if b"pclr" in header else 2.0**bits - 1
    cmyk = count == 4 and (colour == _CMYK or profile_space(icc or b"") == "cmyk")
    channels = list(struct.iter_unpack(">HHH", header.get(b"cdef", b"")[2:]))
    kinds = {kind for _, kind, _ in channels}
    if kinds & {1, 2} and count in (2, 4):
        page = Page.of(samples, top=top, premultiplied=2 in kinds)
    else:
        page = Page(squeezed(samples), samples.dtype, top=top, cmyk=cmyk)

    def block(uuid: bytes) -> bytes | None:
        return next((body[16:] for name, body in parts if name == b"uuid" and body.startswith(uuid)), None)

    other = any(
        name in (b"uuid", b"xml ", b"asoc") and not body.startswith((_EXIF, _XMP, _IPTC)) for name, body in parts
    )
    comments = _comments(dict(parts)[b"jp2c"])
    return Picture(
        [page],
        curve=stated_curve(icc),
        photographic=samples.dtype == np.uint8 or icc is not None,
        counts=samples.dtype != np.uint8 and icc is None,
        metadata=Metadata(bare_exif(block(_EXIF)), block(_XMP), block(_IPTC), icc),
        layout=[(name, comments if name == b"jp2c" else body) for name, body in parts],
        native=(*["its other boxes of metadata, such as georeferencing"] * other, *["the comment"] * bool(comments)),
    )


def _segment_end(codestream: bytes, start: int) -> int:
    return start + 2 + int.from_bytes(codestream[start + 2 : start + 4])


def _comments(codestream: bytes) -> bytes:
    """The main header's segments of comment, less those in which an encoder describes its own work."""
    found, start = b"", 2
    while codestream[start : start + 2] not in (_FIRST_TILE, b""):
        segment = codestream[start : (start := _segment_end(codestream, start))]
        found += segment if segment.startswith(_COMMENT) and not segment.startswith(_OF_CODING, 6) else b""
    return found


def write_jpeg2000(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    page = picture.pages[0]
    samples = np.ascontiguousarray(page.samples)
    bits = int(page.white).bit_length() + (page.dtype.kind == "i")
    wrapped = not name.lower().endswith((".j2k", ".j2c"))
    coding = {"codecformat": "jp2" if wrapped else "j2k", "bitspersample": bits, "reversible": True, "planar": False}
    data = bytes(imagecodecs.jpeg2k_encode(samples, 0, **coding))
    new = dict(boxes(data)) if wrapped else {b"jp2c": data}
    after_size = _segment_end(stream := new[b"jp2c"], 2)
    new[b"jp2c"] = stream[:after_size] + dict(picture.layout)[b"jp2c"] + stream[after_size:]
    if not wrapped or len(picture.layout) == 1:
        file.write(joined(new.items()) if wrapped else new[b"jp2c"])
        return [] if len(picture.layout) == 1 else ["A bare codestream holds no metadata; a .jp2 keeps it."]

    def renewed(name: bytes, body: bytes) -> bytes:
        return new[name] if name == b"jp2c" else _header(body, new[name]) if name == b"jp2h" else body

    file.write(joined((name, renewed(name, body)) for name, body in picture.layout))
    return []


def _header(old: bytes, new: bytes) -> bytes:
    """The old header with the new size and depth. The decoder has applied any palette, ordering and sYCC."""
    fresh, kept = dict(boxes(new)), dict(boxes(old))
    parts: list[Box] = [(b"ihdr", fresh[b"ihdr"])]
    for name, body in boxes(old):
        if name == b"cdef":
            rows = sorted(struct.iter_unpack(">HHH", body[2:]), key=lambda row: (row[1] != 0, row[2]))
            body = body[:2] + b"".join(struct.pack(">HHH", n, *row[1:]) for n, row in enumerate(rows))
        if name not in (b"ihdr", b"bpcc", b"pclr", b"cmap"):
            parts.append((name, _SRGB if body == _SYCC else body))
    return joined(parts if b"colr" in kept else [*parts, (b"colr", fresh[b"colr"])])
