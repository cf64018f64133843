"""AVIF. Pillow has its metadata but only eight bits; imagecodecs has ten and twelve, but no metadata."""

import dataclasses
import io
import re
import struct
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import AvifImagePlugin, Image

from ._boxes import boxes
from ._metadata import NAMES, bare_exif, upright
from ._picture import Page, Picture
from ._pillow import blocks, metadata_from, picture_from, save
from ._profiles import stated_curve

_QUALITY = 95
_CICP = re.compile(rb"colrnclx(.{4})", re.DOTALL)


def read_avif(file: IO[bytes]) -> Picture:
    data = file.read()
    image: Any = AvifImagePlugin.AvifImageFile(io.BytesIO(data))
    # Pillow builds the EXIF again to add the container's orientation. Only its decoder has the bytes.
    exif = bare_exif(image._decoder.get_info()[4])
    picture, header = picture_from(image), _header(data)
    cicp = struct.unpack(">HH", found[1]) if (found := _CICP.search(header)) else None
    pages, metadata = picture.pages, dataclasses.replace(picture.metadata, exif=exif, cicp=cicp)
    if (bits := _bits(header)) > 8:
        decoded = imagecodecs.avif_decode(data)
        frames = (upright(frame, picture.metadata.orientation) for frame in (decoded if len(pages) > 1 else [decoded]))
        pages = [Page.of(frame, top=2**bits - 1, seconds=old.seconds) for frame, old in zip(frames, pages, strict=True)]
    notes = ("Its HDR gain map was dropped.",) if b"tmap" in header else ()
    return dataclasses.replace(
        picture, pages=pages, curve=stated_curve(metadata.icc, cicp), metadata=metadata, notes=notes
    )


def _header(data: bytes) -> bytes:
    return b"".join(body for name, body in boxes(data) if name in (b"meta", b"moov"))


def _bits(header: bytes) -> int:
    flags = header[header.index(b"av1C") + 6]
    return 8 if not flags & 0x40 else 12 if flags & 0x20 else 10


def suffix_for_avif(path: Path) -> str | None:
    """Another format's suffix, if an AVIF that we write cannot hold all that this one does."""
    data = path.read_bytes()
    image = AvifImagePlugin.AvifImageFile(io.BytesIO(data))
    described = any(getattr(metadata_from(image), field) for field in NAMES)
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
