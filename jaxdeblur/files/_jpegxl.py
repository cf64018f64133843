"""JPEG XL, written losslessly. Its boxes of metadata are copied."""

from typing import IO

import imagecodecs
import numpy as np

from ._boxes import Box, boxes, joined
from ._metadata import Metadata, bare_exif
from ._picture import Page, Picture, check_size

CODESTREAM = b"\xff\x0a"
_CODING = (b"JXL ", b"ftyp", b"jxll", b"jxli", b"jxlc", b"jxlp", b"jbrd")


def read_jpegxl(file: IO[bytes]) -> Picture:
    data = file.read()
    parts = [] if data.startswith(CODESTREAM) else [_unpacked(*box) for box in boxes(data)]
    found = dict(parts)
    frames = imagecodecs.jpegxl_decode(data)
    first = imagecodecs.jpegxl_decode(data, 0) if frames.ndim > 2 else frames
    check_size(*first.shape[:2])
    metadata = Metadata(bare_exif(found.get(b"Exif")), found.get(b"xml "))
    return Picture(
        [Page.of(frame) for frame in (frames if frames.ndim > first.ndim else [frames])],
        photographic=frames.dtype.kind == "u",
        metadata=metadata,
        layout=[box for box in parts if box[0] not in (*_CODING, b"Exif", b"xml ")],
    )


def _unpacked(name: bytes, body: bytes) -> Box:
    return (body[:4], bytes(imagecodecs.brotli_decode(body[4:]))) if name == b"brob" else (name, body)


def write_jpegxl(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    page = picture.pages[0]
    metadata, notes = picture.metadata.refreshed(page.pixels, page.white)
    coding = {"lossless": True, "effort": 3, "usecontainer": True}
    parts = boxes(bytes(imagecodecs.jpegxl_encode(np.ascontiguousarray(page.samples), **coding)))
    parts += [(b"Exif", bytes(4) + metadata.exif)] if metadata.exif else []
    parts += [(b"xml ", metadata.xmp)] if metadata.xmp else []
    file.write(joined([*parts, *picture.layout]))
    return notes
