"""AVIF. Pillow has its metadata but only eight bits; imagecodecs has ten and twelve, but no metadata."""

import dataclasses
import io
import math
import re
import struct
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import AvifImagePlugin, Image

from ._boxes import boxes
from ._metadata import NAMES, Metadata, as_stored, bare_exif, upright
from ._picture import Page, Picture
from ._pillow import blocks, metadata_from, picture_from, save
from ._profiles import stated_curve

_QUALITY = 95
_CICP = re.compile(rb"colrnclx(.{4})", re.DOTALL)
_UNWRITTEN = {b"pasp": "the shape of its pixels", b"clli": "its light levels", b"mdcv": "its mastering display"}


def read_avif(file: IO[bytes]) -> Picture:
    data = file.read()
    image: Any = AvifImagePlugin.AvifImageFile(io.BytesIO(data))
    metadata, header, properties = _metadata(image), _header(data), _properties(data)
    picture = picture_from(image)
    cicp = struct.unpack(">HH", found[1]) if (found := _CICP.search(header)) else None
    pages, metadata = picture.pages, dataclasses.replace(metadata, cicp=cicp)
    if (bits := _bits(header)) > 8:
        decoded = imagecodecs.avif_decode(data)
        frames = (upright(frame, picture.metadata.orientation) for frame in (decoded if len(pages) > 1 else [decoded]))
        pages = [Page.of(frame, top=2**bits - 1, seconds=old.seconds) for frame, old in zip(frames, pages, strict=True)]
    lost = [name for key, name in _UNWRITTEN.items() if key in properties]
    lost += ["its HDR gain map"] * (b"tmap" in header)
    if b"clap" in properties:
        pages = [_cropped(page, properties[b"clap"], picture.metadata.orientation) for page in pages]
        lost.append("the pixels outside its crop")
    return dataclasses.replace(
        picture,
        pages=pages,
        curve=stated_curve(metadata.icc, cicp),
        loops=_loops(header),
        metadata=metadata,
        notes=(f"Not kept: {', '.join(lost)}.",) if lost else (),
    )


def _metadata(image: Any) -> Metadata:
    # Pillow builds the EXIF again to add the container's orientation. Only its decoder has the bytes.
    return dataclasses.replace(metadata_from(image), exif=bare_exif(image._decoder.get_info()[4]))


def _properties(data: bytes) -> dict[bytes, bytes]:
    """The main picture's, and not those of a thumbnail or a gain map."""
    meta = dict(boxes(dict(boxes(data)).get(b"meta", b"")[4:]))
    parts = dict(boxes(meta.get(b"iprp", b"")))
    listed, table = boxes(parts.get(b"ipco", b"")), io.BytesIO(parts.get(b"ipma", b""))

    def number(width: int) -> int:
        return int.from_bytes(table.read(width))

    version, width = number(1), 1 + (number(3) & 1)
    for _ in range(number(4)):
        item = number(4 if version else 2)
        # The top bit says whether a reader must know the property.
        indices = [number(width) % (1 << 8 * width - 1) for _ in range(number(1))]
        if item == int.from_bytes(meta[b"pitm"][4:]):
            found = dict(listed[index - 1] for index in indices if index)
            return {key: body for key, body in found.items() if key != b"pasp" or body[:4] != body[4:]}
    return {}


def _cropped(page: Page, aperture: bytes, orientation: int) -> Page:
    """The part that viewers show. It is given as a size, and its centre's offset from the stored picture's."""
    width, height, across, down = (above / below for above, below in struct.iter_unpack(">ii", aperture))
    stored = as_stored(page.samples, orientation)
    top, left = (max(int(n), 0) for n in ((len(stored) - height) / 2 + down, (stored.shape[1] - width) / 2 + across))
    shown = stored[top : top + round(height), left : left + round(width)]
    return Page.of(upright(shown, orientation), top=page.top, seconds=page.seconds)


def _duration(data: bytes, name: bytes, start: int = 0) -> slice:
    """Where the next box of this name has its duration. It comes after two dates, which are as wide as it is."""
    start = data.index(name, start) + 4
    width = 8 if data[start] else 4
    start += {b"mvhd": 8 + 2 * width, b"tkhd": 12 + 2 * width, b"elst": 8}[name]
    return slice(start, start + width)


def _loops(header: bytes) -> int:
    """The track repeats its list of edits until its own duration is over."""
    if b"tkhd" not in header or b"elst" not in header:
        return 0
    if not header[header.index(b"elst") + 7] & 1:
        return 1
    whole, once = (header[_duration(header, name)] for name in (b"tkhd", b"elst"))
    return math.ceil(int.from_bytes(whole) / max(int.from_bytes(once), 1)) if whole.strip(b"\xff") else 0


def _with_loops(data: bytes, loops: int) -> bytes:
    """Pillow's animations play for ever."""
    edited, start = bytearray(data), data.index(b"moov")
    end = start + int.from_bytes(data[start - 4 : start]) - 4
    whole = loops * int.from_bytes(data[_duration(data, b"elst", start)])
    for found in re.compile(b"mvhd|tkhd").finditer(data, start, end):
        field = _duration(data, found[0], found.start())
        edited[field] = whole.to_bytes(field.stop - field.start)
    return bytes(edited)


def _header(data: bytes) -> bytes:
    return b"".join(body for name, body in boxes(data) if name in (b"meta", b"moov"))


def _bits(header: bytes) -> int:
    flags = header[header.index(b"av1C") + 6]
    return 8 if not flags & 0x40 else 12 if flags & 0x20 else 10


def suffix_for_avif(path: Path) -> str | None:
    """Another format's suffix, if an AVIF that we write cannot hold all that this one does."""
    data = path.read_bytes()
    image = AvifImagePlugin.AvifImageFile(io.BytesIO(data))
    described = any(getattr(_metadata(image), field) for field in NAMES)
    return ".png" if _bits(_header(data)) > 8 and (image.is_animated or described) else None


def check_avif(picture: Picture, dtype: np.dtype) -> None:
    if dtype != np.uint8 and (len(picture.pages) > 1 or any(getattr(picture.metadata, key) for key in NAMES)):
        raise ValueError("AVIF of more than 8 bits cannot be written with metadata or frames; write a .png")


def write_avif(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    page, cicp, notes = picture.pages[0], picture.metadata.cicp, []
    if page.dtype == np.uint8:
        options, notes = blocks(picture)
        # Pillow builds EXIF again if it has an orientation, so it is given an empty block of the same length.
        exif = options["exif"]
        options["exif"] = stand_in = exif and b"II*\0\x08\0\0\0".ljust(14, b"\0").ljust(len(exif), b"?")
        images = [Image.fromarray(page.samples) for page in picture.pages]
        chroma = "4:4:4" if page.channels > 1 else "4:0:0"
        save(encoded := io.BytesIO(), picture, images, "AVIF", quality=_QUALITY, subsampling=chroma, **options)
        data = encoded.getvalue().replace(stand_in, exif.ljust(len(stand_in), b"\0"))
        data = _with_loops(data, picture.loops) if picture.loops and len(images) > 1 else data
    else:
        primaries, transfer = cicp or (1, 13)
        coding: dict[str, Any] = {
            "bitspersample": int(page.white).bit_length(),
            "primaries": primaries,
            "transfer": transfer,
        }
        data = bytes(imagecodecs.avif_encode(np.ascontiguousarray(page.samples), _QUALITY, speed=6, **coding))
    # Pillow always declares sRGB.
    file.write(_CICP.sub(lambda _: b"colrnclx" + struct.pack(">HH", *cicp), data, 1) if cicp else data)
    return notes
