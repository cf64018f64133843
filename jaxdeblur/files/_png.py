"""PNG and APNG. libpng codes the pixels, since Pillow has no 16-bit colour; the other chunks are copied."""

import io
import logging
import re
import struct
import zlib
from fractions import Fraction
from typing import IO

import imagecodecs
import numpy as np
from PIL import Image, ImageSequence, PngImagePlugin

from ._metadata import Metadata, bare_exif, iptc_in_resources, upright
from ._palettes import REMADE, palette_image
from ._picture import Page, Picture, check_size
from ._profiles import stated_curve

# libpng warns of faults in chunks that are only copied here.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())
logging.getLogger("imagecodecs").propagate = False

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_REMADE = (b"IHDR", b"PLTE", b"tRNS", b"hIST", b"IDAT", b"iDOT", b"acTL", b"fcTL", b"fdAT", b"IEND", b"eXIf")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_XMP, _RAW = b"XML:com.adobe.xmp\0", b"Raw profile type "
_RAW_EXIF = (_RAW + b"exif\0", _RAW + b"APP1\0")
_SRGB_PRIMARIES = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
_INCH = 0.0254

Chunk = tuple[bytes, bytes]


def read_png(file: IO[bytes]) -> Picture:
    data = file.read()
    chunks = _chunks(data)
    width, height, bits, colour_type = struct.unpack_from(">IIBB", chunks[0][1])
    found = dict(chunks)
    count, loops = struct.unpack(">II", found[b"acTL"]) if b"acTL" in found else (1, 0)
    check_size(height, width, 4 * count)
    metadata = _metadata(chunks)
    curve = stated_curve(metadata.icc, metadata.cicp)
    if not metadata.icc and curve is None and b"sRGB" in found:
        curve = "srgb"
    elif not metadata.icc and curve is None and (inverse := int.from_bytes(found.get(b"gAMA", b""))):
        curve = "linear" if inverse == 100_000 else round(100_000 / inverse, 2)
    frames = _animation(data, chunks, bits) if b"acTL" in found else [(imagecodecs.png_decode(data), None)]
    indexed = colour_type == 3 and len(frames) == 1
    texts = [body.split(b"\0")[0] for name, body in chunks if name in _TEXT and not body.startswith((_XMP, _RAW))]
    wide = not metadata.icc and found.get(b"cHRM", _SRGB_PRIMARIES)[8:] != _SRGB_PRIMARIES[8:]
    widened = (bits < 8 and not indexed) or (colour_type == 3 and not indexed)
    return Picture(
        [Page.of(upright(frame, metadata.orientation), indexed=indexed, seconds=time) for frame, time in frames],
        curve=curve,
        photographic=True,
        loops=loops,
        metadata=metadata,
        layout=[chunk for chunk in chunks if chunk[0] == b"IHDR" or chunk[0] not in _REMADE],
        native=(*(f'the text "{keyword.decode("latin-1")}"' for keyword in texts), *["its primaries"] * wide),
        notes=("Its few levels or colours were widened to 8 bits a channel.",) if widened else (),
    )


def _chunks(data: bytes) -> list[Chunk]:
    stream = io.BytesIO(data)
    stream.seek(len(SIGNATURE))
    reader, chunks = PngImagePlugin.ChunkStream(stream), []
    while stream.tell() < len(data) and not (chunks and chunks[-1][0] == b"IEND"):
        name, _, length = reader.read()
        chunks.append((name, stream.read(length)))
        if len(stream.read(4)) < 4:
            raise ValueError("it is truncated")
    return chunks


def _animation(data: bytes, chunks: list[Chunk], bits: int) -> list[tuple[np.ndarray, float | None]]:
    """Each frame as it is seen, and its time. A first picture that is not part of the animation has no time."""
    delays = [struct.unpack_from(">HH", body, 20) for name, body in chunks if name == b"fcTL"]
    if bits == 16:
        frames = list(imagecodecs.apng_decode(data)) if len(delays) > 1 else [imagecodecs.png_decode(data)]
    else:
        image = PngImagePlugin.PngImageFile(io.BytesIO(data))
        mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
        frames = [np.asarray(frame.convert(mode)) for frame in ImageSequence.Iterator(image)]
    times = [None] * (len(frames) - len(delays)) + [above / (below or 100) for above, below in delays]
    return list(zip(frames, times, strict=True))


def _metadata(chunks: list[Chunk]) -> Metadata:
    found = dict(chunks)
    texts = {body.split(b"\0")[0] + b"\0": (name, body) for name, body in chunks if name in _TEXT}

    def raw_profile(keyword: bytes) -> bytes | None:
        """ImageMagick's form: a name, a length, and then hexadecimal."""
        found = re.search(rb"\n *\d+\n([0-9a-f\s]*)", _text(*texts[keyword])) if keyword in texts else None
        return bytes.fromhex(found[1].decode()) if found else None

    iptc = raw_profile(_RAW + b"iptc\0") or raw_profile(_RAW + b"8bim\0")
    if iptc and iptc.startswith(b"8BIM"):
        iptc = iptc_in_resources(iptc)
    across, down, in_metres = struct.unpack(">IIB", found.get(b"pHYs", bytes(9)))
    return Metadata(
        exif=bare_exif(found.get(b"eXIf") or raw_profile(_RAW_EXIF[0]) or raw_profile(_RAW_EXIF[1])),
        xmp=_text(*texts[_XMP]) if _XMP in texts else raw_profile(_RAW + b"xmp\0"),
        iptc=iptc,
        icc=_text(b"zTXt", found[b"iCCP"]) if b"iCCP" in found else None,
        cicp=(found[b"cICP"][0], found[b"cICP"][1]) if b"cICP" in found else None,
        dpi=(across * _INCH, down * _INCH) if in_metres else None,
    )


def _text(name: bytes, body: bytes) -> bytes:
    rest = body.split(b"\0", 1)[1]
    if name == b"tEXt":
        return rest
    packed, text = (True, rest[1:]) if name == b"zTXt" else (rest[0], rest[2:].split(b"\0", 2)[2])
    return zlib.decompressobj().decompress(text, PngImagePlugin.MAX_TEXT_MEMORY) if packed else text


def write_png(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    pages = picture.pages
    metadata, notes = picture.metadata.refreshed(pages[0].pixels, pages[0].white)
    header, *first = _encoded(pages[0], notes)
    chunks = [header, *_ancillary(picture, metadata, header[1])]
    if b"bKGD" in dict(picture.layout or ()).keys() - dict(chunks).keys():
        notes.append("Its suggested background colour was dropped.")
    chunks += [chunk for chunk in first if chunk[0] in (b"PLTE", b"tRNS")]
    # The background colour must follow the palette.
    chunks.sort(key=lambda chunk: chunk[0] == b"bKGD")
    if timed := sum(page.seconds is not None for page in pages):
        chunks.append((b"acTL", struct.pack(">II", timed, picture.loops)))
    number = 0
    for index, page in enumerate(pages):
        if page.seconds is not None:
            delay = Fraction(page.seconds).limit_denominator(int(65535 / max(page.seconds, 1)) or 1)
            control = struct.pack(">I8s8xHHxx", number, header[1][:8], min(delay.numerator, 65535), delay.denominator)
            chunks.append((b"fcTL", control))
            number += 1
        for body in (body for kind, body in (_encoded(page, notes) if index else first) if kind == b"IDAT"):
            chunks.append((b"fdAT", struct.pack(">I", number) + body) if index else (b"IDAT", body))
            number += bool(index)
    file.write(SIGNATURE)
    for chunk in [*chunks, (b"IEND", b"")]:
        PngImagePlugin.putchunk(file, *chunk)
    return notes


def _encoded(page: Page, notes: list[str]) -> list[Chunk]:
    if page.indexed:
        image, exact = palette_image(page.samples)
        if exact or page.alpha is None or np.isin(page.alpha, (0, 255)).all():
            image.save(encoded := io.BytesIO(), "PNG")
            notes += [] if exact else [REMADE]
            return _chunks(encoded.getvalue())
        notes.append("It is written in full colour, since no palette holds its new colours at each level of alpha.")
    if page.dtype == np.uint8:
        # Pillow's zlib-ng is the faster.
        Image.fromarray(page.samples).save(encoded := io.BytesIO(), "PNG")
        return _chunks(encoded.getvalue())
    return _chunks(bytes(imagecodecs.png_encode(np.ascontiguousarray(page.samples), level=4)))


def _ancillary(picture: Picture, metadata: Metadata, header: bytes) -> list[Chunk]:
    chunks: list[Chunk] = []
    if picture.layout is not None:
        (_, old), *kept = picture.layout
        # Both are in terms of the depth and colour type, and the background of a palette picture is an index.
        stale = (b"sBIT", b"bKGD") if old[8:10] != header[8:10] else (b"bKGD",) if header[9] == 3 else ()
        replaced = (_XMP, _RAW + b"xmp\0", *_RAW_EXIF)
        chunks += [(n, body) for n, body in kept if n not in stale and not (n in _TEXT and body.startswith(replaced))]
    else:
        if metadata.cicp:
            chunks.append((b"cICP", bytes([*metadata.cicp, 0, 1])))
        if metadata.icc:
            chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)))
        if metadata.dpi:
            chunks.append((b"pHYs", struct.pack(">IIB", *(min(round(v / _INCH), 2**31 - 1) for v in metadata.dpi), 1)))
        if metadata.iptc:
            text = b"\nIPTC\n%8d\n%s\n" % (len(metadata.iptc), metadata.iptc.hex("\n", -36).encode())
            chunks.append((b"zTXt", _RAW + b"iptc\0\0" + zlib.compress(text)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    if metadata.xmp:
        chunks.append((b"iTXt", _XMP + bytes(4) + metadata.xmp))
    return chunks
