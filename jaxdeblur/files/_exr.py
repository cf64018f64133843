"""OpenEXR. Each part's picture is restored; its header, windows and other channels, such as depth, are copied."""

import contextlib
import io
import re
import sys
import threading
from typing import IO, Any, NamedTuple

import numpy as np
import OpenEXR

from ._picture import Page, Picture, check_size, squeezed

exr: Any = OpenEXR

_DATA = re.compile(r"(^|[._])(z|zback|a|n|p|id|uv|ry|by)($|[._])|alpha|depth|normal|position|motion|vector|crypto|mask")
"""Names of parts, layers and channels that do not hold light."""
_LOSSLESS = (exr.NO_COMPRESSION, exr.RLE_COMPRESSION, exr.ZIPS_COMPRESSION, exr.ZIP_COMPRESSION, exr.PIZ_COMPRESSION)
_SHAPED = ("dataWindow", "displayWindow", "tiles", "type")


class Part(NamedTuple):
    header: dict[str, Any]
    colours: list[str]
    """The channels that are a page, if any are."""
    alpha: str | None
    others: dict[str, Any]
    shape: tuple[int, ...]
    dtypes: dict[str, np.dtype]


class _OtherThreadsOutput(io.StringIO):
    """The library prints a damaged part's fault to standard output, where it would spoil a report in JSON."""

    def __init__(self) -> None:
        super().__init__()
        self.output, self.thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.thread else self.output.write(text)

    def flush(self) -> None:
        self.output.flush()


def read_exr(file: IO[bytes]) -> Picture:
    data = file.read()
    headers = exr.File(io.BytesIO(data), header_only=True).parts
    for part in headers:
        if part.header.get("type") in (exr.deepscanline, exr.deeptile):
            raise ValueError("it is a deep image; flatten it first")
        low, high = (corner.tolist() for corner in part.header["dataWindow"])
        check_size(high[1] - low[1] + 1, high[0] - low[0] + 1, len(part.header["channels"]))
    with contextlib.redirect_stdout(_OtherThreadsOutput()):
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
        if colours:
            pixels = squeezed(np.dstack([channels.pop(name).pixels for name in colours]))
            cover = channels.pop(alpha).pixels if alpha else None
            pages.append(Page(pixels, pixels.dtype, cover, premultiplied=bool(alpha)))
        if header.pop("preview", None) is not None:
            notes.append("The preview was dropped.")
        if "tiles" in header and header["tiles"].mode != exr.ONE_LEVEL:
            header["tiles"].mode = exr.ONE_LEVEL
            notes.append("The smaller levels of its pyramid were dropped.")
        others = {
            name: exr.Channel(name, np.array(old.pixels), old.xSampling, old.ySampling, old.pLinear)
            for name, old in channels.items()
        }
        parts.append(Part(header, colours, alpha, others, pages[-1].pixels.shape[:2] if colours else (), dtypes))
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
        made.append(exr.Part(header, channels, header.get("name", "")))
    # The library does not pass on a failure to write the end of the file, so it writes to memory.
    exr.File(made).write(encoded := io.BytesIO())
    file.write(encoded.getbuffer())
    if dropped:
        return [f"These channels were dropped, since the picture's size has changed: {', '.join(dropped)}."]
    return [f"Carried through as they were: {', '.join(carried)}."] if (carried := _carried(parts)) else []


def _new_part(page: Page, number: int, count: int) -> Part:
    colours = {1: ["Y"], 3: ["R", "G", "B"]}.get(page.channels, [f"channel{n:03}" for n in range(page.channels)])
    header = {"type": exr.scanlineimage} | ({"name": f"page{number}"} if count > 1 else {})
    return Part(header, colours, None if page.alpha is None else "A", {}, page.pixels.shape[:2], {})
