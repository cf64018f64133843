"""JPEG and MPO. Each segment of metadata is copied, and so is whatever follows the picture."""

import io
import struct
import threading
from typing import IO, Any, NamedTuple

import imagecodecs
import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin

from . import _exif
from ._directories import open_block, read_directory
from ._metadata import Metadata, as_stored, upright
from ._picture import Page, Picture, check_size
from ._profiles import stated_curve

_APP0, _APP1, _APP2, _APP13, _APP14, _COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE
_JFIF, _EXIF, _XMP, _ICC = b"JFIF\0", b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"
_INDEX, _PHOTOSHOP, _ADOBE = b"MPF\0", b"Photoshop 3.0\0", b"Adobe"
_LONGEST = 65533
_ENTRIES, _IPTC = 0xB002, 0x0404
_QUALITY, _QUALITY_STEPS = 95, 369
"""The quality to write at, and the sum of its steps for brightness. A file with finer steps keeps its own."""
_AIDS = (b"hdrgm", b"urn:iso:std:iso:ts:21496", b"ns.apple.com/pixeldatainfo")
"""Marks of a gain map, depth map or matte, which may have the picture's size but is not a view of the scene."""
_BUFFER_SIZE = threading.Lock()

Segment = tuple[int, bytes]


class Frame(NamedTuple):
    """One of the file's restored pictures."""

    start: int
    end: int
    segments: list[Segment]
    metadata: Metadata
    options: dict[str, Any]


class Index(NamedTuple):
    """An MPO's list of its pictures."""

    base: int = 0
    order: str = "<"
    entries: tuple[tuple[int, int, int], ...] = ()
    """Where the next two numbers lie in the file; a picture's length; its offset from `base`, or 0 for the first."""


class JpegLayout(NamedTuple):
    frames: list[Frame]
    following: list[bytes]
    """What lies between each frame and the next, or the end of the file."""
    base: int
    """Where the offsets in an MPO's index count from."""


def read_jpeg(file: IO[bytes]) -> Picture:
    data = file.read()
    image, frame = _open(data, 0)
    pages, frames = [_page(data, image, frame)], [frame]
    index = _index(data, frame.segments)
    for start in (index.base + offset for _, _, offset in index.entries[1:]):
        if start >= frames[-1].end and data.startswith(b"\xff\xd8", start):
            other, found = _open(data, start)
            aid = any(mark in payload for _, payload in found.segments for mark in _AIDS)
            if (other.size, other.mode) == (image.size, image.mode) and not aid:
                pages.append(_page(data, other, found))
                frames.append(found)
    ends = [*(frame.start for frame in frames[1:]), len(data)]
    following = [data[frame.end : end] for frame, end in zip(frames, ends, strict=True)]
    layout = JpegLayout(frames, following, index.base)
    shared = (_JFIF, _EXIF, _XMP, _ICC, _INDEX, _ADOBE)
    native = [
        "the comment" if marker == _COMMENT else f"the APP{marker - _APP0} segment"
        for marker, payload in frame.segments
        if not payload.startswith(shared) and not (marker == _APP13 and set(image.info.get("photoshop", ())) == {_IPTC})
    ]
    return Picture(
        pages,
        curve=stated_curve(frame.metadata.icc),
        photographic=True,
        metadata=frame.metadata,
        layout=layout,
        native=(*dict.fromkeys(native), *_companions(layout)),
    )


def jpeg_metadata(data: bytes) -> Metadata:
    return _open(data, 0)[1].metadata


def _open(data: bytes, start: int) -> tuple[Image.Image, Frame]:
    # Not Image.open, whose limit on size is lower than ours.
    image = JpegImagePlugin.JpegImageFile(stream := io.BytesIO(data[start:]))
    check_size(image.height, image.width)
    end = data.find(b"\xff\xd9", start + stream.tell())
    segments = [(_COMMENT if name == "COM" else _APP0 + int(name[3:]), payload) for name, payload in image.applist]

    def block(prefix: bytes) -> bytes | None:
        return next((p[len(prefix) :] for marker, p in segments if marker == _APP1 and p.startswith(prefix)), None)

    metadata = Metadata(
        exif=image.info.get("exif", b"")[len(_EXIF) :] or None,
        xmp=block(_XMP),
        iptc=image.info.get("photoshop", {}).get(_IPTC),
        icc=image.info.get("icc_profile"),
        dpi=image.info.get("dpi") if image.info.get("jfif_unit") else None,
    )
    options: dict[str, Any] = {"progressive": "progressive" in image.info}
    if sum(image.quantization.get(0, [_QUALITY_STEPS])) < _QUALITY_STEPS:
        options |= {"quality": -1, "qtables": image.quantization}
    if image.mode == "RGB":
        # Pillow cannot write 4:4:0 or 4:1:1, for which it gives -1.
        options["subsampling"] = max(JpegImagePlugin.get_sampling(image), 0)
    return image, Frame(start, len(data) if end < 0 else end + 2, segments, metadata, options)


def _page(data: bytes, image: Image.Image, frame: Frame) -> Page:
    # imagecodecs is the faster, but it fills a truncated picture with grey, and leaves inks inverted.
    usual = image.mode != "CMYK" and data.endswith(b"\xff\xd9", 0, frame.end)
    stored = imagecodecs.jpeg8_decode(data[frame.start : frame.end]) if usual else np.asarray(image)
    pixels = upright(stored, frame.metadata.orientation)
    return Page(pixels, pixels.dtype, cmyk=image.mode == "CMYK")


def _index(data: bytes, segments: list[Segment]) -> Index:
    payload = next((payload for marker, payload in segments if marker == _APP2 and payload.startswith(_INDEX)), None)
    if payload is None:
        return Index()
    block, base = payload[len(_INDEX) :], data.find(payload) + len(_INDEX)
    try:
        with open_block(block) as file:
            table = read_directory(file, struct.unpack_from(f"{file.byteorder}I", block, 4)[0])[_ENTRIES]
            rows = enumerate(struct.iter_unpack(f"{file.byteorder}4xII4x", table.value))
            return Index(base, file.byteorder, tuple((base + table.offset + 16 * n + 4, *row) for n, row in rows))
    except ValueError, KeyError, struct.error:
        return Index()


def _companions(layout: JpegLayout) -> list[str]:
    size = sum(len(data) for data in layout.following if data.strip(b"\0\xff"))
    return [f"{size:,} bytes after the picture (such as a preview, a gain map or a video)"] if size else []


def write_jpeg(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    layout: JpegLayout | None = picture.layout
    if layout is None:
        page = picture.pages[0]
        metadata, notes = picture.metadata.refreshed(page.pixels, page.white)
        file.write(_encoded(page.pixels, _new_segments(metadata, page, notes), {}))
        return notes
    # A gain map or a video is in the stored order, so the picture must stay in it too.
    companions, parts, notes = _companions(layout), [], []
    for page, frame, following in zip(picture.pages, layout.frames, layout.following, strict=True):
        turn = not (companions or frame.metadata.turning_notes)
        pixels = page.pixels if turn else as_stored(page.pixels, frame.metadata.orientation)
        metadata, dropped = frame.metadata.refreshed(pixels, page.white, upright=turn)
        parts += [_encoded(pixels, _kept_segments(frame.segments, metadata, page), frame.options), following]
        notes += dropped
        if any(marker == _APP13 and b"8BIM\x04\x0c" in payload for marker, payload in frame.segments):
            notes.append("Photoshop's thumbnail was carried through as it was.")
    file.write(_reindexed(parts, layout))
    return [*notes, *(f"Carried through as they were: {name}." for name in companions)]


def _encoded(pixels: np.ndarray, segments: list[Segment], options: dict[str, Any]) -> bytes:
    height, width = pixels.shape[:2]
    mode = {2: "L", 3: "CMYK" if pixels.shape[-1] == 4 else "RGB"}[pixels.ndim]
    image = Image.frombuffer(mode, (width, height), np.ascontiguousarray(pixels), "raw", mode, 0, 1)  # pyright: ignore[reportArgumentType]
    # A progressive picture must fit in Pillow's buffer, and a grainy one at high quality outgrows its guess.
    with _BUFFER_SIZE:
        usual = ImageFile.MAXBLOCK
        ImageFile.MAXBLOCK = min(usual + 2 * pixels.size, 2**31 - 1) if options.get("progressive") else usual
        try:
            image.save(encoded := io.BytesIO(), "JPEG", **{"quality": _QUALITY, "subsampling": 0} | options)
        finally:
            ImageFile.MAXBLOCK = usual
    # The encoder starts with one segment of its own, JFIF's or Adobe's, which the file's segments replace.
    data = encoded.getbuffer()
    head = [struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload for marker, payload in segments]
    return b"".join([data[:2], *head, data[4 + int.from_bytes(data[4:6]) :]])


def _kept_segments(segments: list[Segment], metadata: Metadata, page: Page) -> list[Segment]:
    kept, exif, xmp = [], metadata.exif or b"", metadata.xmp
    for marker, payload in segments:
        # Refreshing changes no block's length, so EXIF that spans several segments is cut as it was.
        if marker == _APP1 and payload.startswith(_EXIF) and exif:
            payload, exif = _EXIF + exif[: len(payload) - len(_EXIF)], exif[len(payload) - len(_EXIF) :]
        elif marker == _APP1 and payload.startswith(_XMP) and xmp:
            payload, xmp = _XMP + xmp, None
        elif marker == _APP14 and payload.startswith(_ADOBE):
            # This byte says whether the channels are YCbCr.
            payload = payload[:11] + bytes([page.channels == 3]) + payload[12:]
        kept.append((marker, payload))
    lacks_mark = page.cmyk and not any(payload.startswith(_ADOBE) for _, payload in kept)
    return [*kept, *_ink_mark(page)] if lacks_mark else kept


def _ink_mark(page: Page) -> list[Segment]:
    return [(_APP14, _ADOBE + struct.pack(">HHHB", 100, 0, 0, 0))] if page.cmyk else []


def _new_segments(metadata: Metadata, page: Page, notes: list[str]) -> list[Segment]:
    density = (1, *(min(max(round(value), 1), 65535) for value in metadata.dpi)) if metadata.dpi else (0, 1, 1)
    segments = _ink_mark(page) or [(_APP0, _JFIF + struct.pack(">BBBHHxx", 1, 1, *density))]
    exif, iptc, icc = metadata.exif, metadata.iptc, metadata.icc or b""
    if exif and len(_EXIF + exif) > _LONGEST:
        exif = _exif.without_maker_note(exif)
        notes.append("The maker note is too long for JPEG, and was dropped; a .tif keeps it.")
    resource = iptc and struct.pack(">4sHxxI", b"8BIM", _IPTC, len(iptc)) + iptc + bytes(len(iptc) % 2)
    blocks = ("EXIF", _APP1, _EXIF, exif), ("XMP", _APP1, _XMP, metadata.xmp), ("IPTC", _APP13, _PHOTOSHOP, resource)
    for name, marker, prefix, block in blocks:
        if block and len(prefix + block) > _LONGEST:
            notes.append(f"{name} is too long for JPEG, and was dropped; a .tif keeps it.")
        elif block:
            segments.append((marker, prefix + block))
    room = _LONGEST - len(_ICC) - 2
    pieces = [icc[start : start + room] for start in range(0, len(icc), room)]
    return segments + [(_APP2, _ICC + bytes([n, len(pieces)]) + piece) for n, piece in enumerate(pieces, 1)]


def _reindexed(parts: list[bytes], layout: JpegLayout) -> bytearray:
    """The frames and what follows each, joined, with an MPO's index pointing to their new places."""
    data = bytearray().join(parts)
    index = _index(parts[0], layout.frames[0].segments)
    growth = {old.start: len(new) - (old.end - old.start) for new, old in zip(parts[::2], layout.frames, strict=True)}
    for position, length, offset in index.entries:
        start = offset and layout.base + offset
        moved = start + sum(more for earlier, more in growth.items() if earlier < start)
        entry = max(length + growth.get(start, 0), 0), offset and moved - index.base
        struct.pack_into(f"{index.order}II", data, position, *entry)
    return data
