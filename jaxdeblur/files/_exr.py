"""OpenEXR. Each part's picture is restored; its header, windows and other channels, such as depth, are copied."""

import io
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import OpenEXR

from ._picture import Page, Picture, check_size, squeezed
from ._printing import complaints

exr: Any = OpenEXR

_DATA = re.compile(r"(^|[._])(z|zback|a|n|p|id|uv|ry|by)($|[._])|alpha|depth|normal|position|motion|vector|crypto|mask")
"""Names of parts, layers and channels that do not hold light."""
_ATTRIBUTE = re.compile(rb"[^\0]+(\0[^\0]+\0)(.{4})", re.DOTALL)
_LOSSLESS = (exr.NO_COMPRESSION, exr.RLE_COMPRESSION, exr.ZIPS_COMPRESSION, exr.ZIP_COMPRESSION, exr.PIZ_COMPRESSION)
_SHAPED = ("dataWindow", "displayWindow", "tiles", "type")
_TEXT, _OPAQUE = b"\0string\0", b"\0strinG\0"
"""An attribute's type. The library refuses text that is not UTF-8, but copies a type that it does not know."""


class Part(NamedTuple):
    header: dict[str, Any]
    colours: list[str]
    """The channels that are a page, if any are."""
    alpha: str | None
    others: dict[str, np.ndarray]
    shape: tuple[int, ...]
    dtypes: dict[str, np.dtype]
    even: frozenset[str] = frozenset()
    """The channels that are marked as perceptually linear."""


def read_exr(file: IO[bytes]) -> Picture:
    with complaints(b"<python_buffer>: "):
        return _read(file.read())


def _read(data: bytes) -> Picture:
    try:
        headers = exr.File(io.BytesIO(data), header_only=True).parts
    except UnicodeDecodeError:
        data = _with_opaque_text(data)
        headers = exr.File(io.BytesIO(data), header_only=True).parts
    for part in headers:
        if part.header.get("type") in (exr.deepscanline, exr.deeptile):
            raise ValueError("it is a deep image; flatten it first")
        if any(channel.xSampling * channel.ySampling > 1 for channel in part.header["channels"]):
            raise ValueError("it has subsampled channels, which cannot be written again; convert it to RGB")
        low, high = (corner.tolist() for corner in part.header["dataWindow"])
        check_size(high[1] - low[1] + 1, high[0] - low[0] + 1, len(part.header["channels"]))
    opened = exr.File(io.BytesIO(data), separate_channels=True)
    if len(opened.parts) < len(headers) or not all(part.channels for part in opened.parts):
        raise ValueError("it is truncated or damaged")
    parts, pages, notes = [], [], []
    for part in opened.parts:
        header, channels = dict(part.header), dict(part.channels)
        colours = [] if len(headers) > 1 and _DATA.search(header.get("name", "").lower()) else _colours(channels)
        layer = colours[0][: colours[0].rfind(".") + 1] if colours else ""
        alpha = next((name for name in (layer + "A", "A") if colours and name in channels), None)
        dtypes = {name: channel.pixels.dtype for name, channel in channels.items()}
        even = frozenset(channel.name for channel in header["channels"] if channel.pLinear)
        if colours:
            pixels = squeezed(np.dstack([channels.pop(name).pixels for name in colours]))
            cover = channels.pop(alpha).pixels if alpha else None
            pages.append(Page(pixels, pixels.dtype, cover, premultiplied=bool(alpha)))
        if header.pop("preview", None) is not None:
            notes.append("The preview was dropped.")
        if "tiles" in header and header["tiles"].mode != exr.ONE_LEVEL:
            header["tiles"].mode = exr.ONE_LEVEL
            notes.append("The smaller levels of its pyramid were dropped.")
        others = {name: np.array(channel.pixels) for name, channel in channels.items()}
        shape = pages[-1].pixels.shape[:2] if colours else ()
        parts.append(Part(header, colours, alpha, others, shape, dtypes, even))
    if not pages:
        raise ValueError("none of its channels holds a picture")
    named = [name.rpartition(".")[2].upper() for part in parts for name in part.colours]
    return Picture(
        pages,
        curve="linear",
        independent=not set(named) <= set("RGB"),
        layout=parts,
        native=("the EXR attributes and windows", *_carried(parts)),
        notes=tuple(dict.fromkeys(notes)),
    )


def _attributes(data: bytes | memoryview) -> Iterator[tuple[slice, bytes]]:
    """Where each attribute's type lies, with the zeros around it, and the attribute's value."""
    position, several = 8, data[5] & 0x10
    while found := _ATTRIBUTE.match(data, position):
        position = found.end() + int.from_bytes(found[2], "little")
        yield slice(*found.span(1)), bytes(data[found.end() : position])
        # A zero ends each part's header.
        position += bool(several and not data[position])


def _with_opaque_text(data: bytes) -> bytes:
    edited = bytearray(data)
    for kind, value in _attributes(data):
        if data[kind] == _TEXT and value.decode(errors="ignore").encode() != value:
            edited[kind] = _OPAQUE
    return bytes(edited)


def _colours(channels: dict[str, Any]) -> list[str]:
    """The main layer's RGB or Y; or else every channel that may hold light."""
    floats = [name for name, channel in channels.items() if channel.pixels.dtype.kind == "f"]
    layers = {name[: name.rfind(".") + 1] for name in floats if not _DATA.search(name.lower())}
    for layer in sorted(
        layers, key=lambda layer: (layer != "", not re.search("(?i)combined|beauty|rgba", layer), layer)
    ):
        for letters in "RGB", "rgb":
            if all(layer + letter in floats for letter in letters):
                return [layer + letter for letter in letters]
        if layer + "Y" in floats and layer + "X" not in floats:
            return [layer + "Y"]
    return [name for name in floats if not _DATA.search(name.lower())]


def _carried(parts: list[Part]) -> list[str]:
    return [
        f"channel {name}" + (f" of part {number}" if len(parts) > 1 else "")
        for number, part in enumerate(parts)
        for name in part.others
    ]


def write_exr(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    parts: list[Part] = picture.layout or [
        _new_part(page, n, len(picture.pages)) for n, page in enumerate(picture.pages)
    ]
    pages, made, dropped = iter(picture.pages), [], []
    for part in parts:
        header, channels = {key: value for key, value in part.header.items() if key != "channels"}, dict(part.others)
        header.pop("chunkCount", None)
        # A lossy coding would change the channels that are only carried, and blur the others again.
        if header.get("compression") not in _LOSSLESS:
            header["compression"] = exr.ZIP_COMPRESSION
        if part.colours:
            page = next(pages)
            if page.pixels.shape[:2] != part.shape:
                header = {key: value for key, value in header.items() if key not in _SHAPED}
                dropped, channels = [*dropped, *channels], {}
            planes = np.moveaxis(np.atleast_3d(page.samples), -1, 0)
            for channel, plane in zip([*part.colours, *filter(None, [part.alpha])], planes, strict=True):
                own = page.dtype == np.result_type(*(part.dtypes.get(colour, page.dtype) for colour in part.colours))
                channels[channel] = np.ascontiguousarray(plane, part.dtypes.get(channel) if own else None)
        named = {key: exr.Channel(key, values, 1, 1, key in part.even) for key, values in channels.items()}
        made.append(exr.Part(header, named, header.get("name", "")))
    # The library does not pass on a failure to write the end of the file, so it writes to memory.
    exr.File(made).write(encoded := io.BytesIO())
    data = encoded.getbuffer()
    for kind, _ in _attributes(data):
        if data[kind] == _OPAQUE:
            data[kind] = _TEXT
    file.write(data)
    if dropped:
        return [f"These channels were dropped, since the picture's size has changed: {', '.join(dropped)}."]
    return [f"Carried through as they were: {', '.join(carried)}."] if (carried := _carried(parts)) else []


def _new_part(page: Page, number: int, count: int) -> Part:
    colours = {1: ["Y"], 3: ["R", "G", "B"]}.get(page.channels, [f"channel{n:03}" for n in range(page.channels)])
    header = {"type": exr.scanlineimage} | ({"name": f"page{number}"} if count > 1 else {})
    return Part(header, colours, None if page.alpha is None else "A", {}, page.pixels.shape[:2], {})
