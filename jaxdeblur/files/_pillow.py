"""WebP, GIF and BMP, through Pillow."""

import dataclasses
import io
import itertools
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, ImageSequence, WebPImagePlugin

from ._metadata import Metadata, bare_exif, upright
from ._palettes import REMADE, palette_image
from ._picture import Page, Picture, check_size
from ._profiles import stated_curve

_LOOPS = (b"!\xff\x0bNETSCAPE", b"!\xff\x0bANIMEXTS")


def read_webp(file: IO[bytes]) -> Picture:
    return picture_from(WebPImagePlugin.WebPImageFile(file))


def read_gif(file: IO[bytes]) -> Picture:
    data = file.read()
    picture = picture_from(GifImagePlugin.GifImageFile(io.BytesIO(data)))
    extensions = [b for b in _gif_blocks(data) if b.startswith((b"!\xfe", b"!\xff")) and not b.startswith(_LOOPS)]
    layout = picture.layout | {"extensions": list(dict.fromkeys(extensions)), "aspect": data[12:13]}
    native = ("its comments, XMP or colour profile",) if extensions else ()
    return dataclasses.replace(picture, layout=layout, native=native)


def _gif_blocks(data: bytes) -> Iterator[bytes]:
    """Its pictures and extensions, of which Pillow reports only some."""

    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    start = 13 + palette(data[10])
    while data[start : start + 1] in (b"!", b","):
        end = start + (2 if data.startswith(b"!", start) else 11 + palette(data[start + 9]))
        while end < len(data) and data[end]:
            end += data[end] + 1
        if end < len(data):
            yield data[start : end + 1]
        start = end + 1


def read_bmp(file: IO[bytes]) -> Picture:
    icc = _bmp_profile(file.read())
    file.seek(0)
    image = BmpImagePlugin.BmpImageFile(file)
    image.info["icc_profile"] = icc
    return picture_from(image)


def _bmp_profile(data: bytes) -> bytes | None:
    if data[14:18] != (124).to_bytes(4, "little") or data[70:74] != b"DEBM":
        return None
    start, length = struct.unpack_from("<II", data, 126)
    return data[14 + start : 14 + start + length]


def suffix_for_bmp(path: Path) -> str | None:
    return ".png" if _bmp_profile(path.read_bytes()) else None


def read_other(file: IO[bytes]) -> Picture:
    """A file that is named outright, and has none of the signatures that we know."""
    try:
        return picture_from(Image.open(file, formats=("TGA", "PCX", "QOI", "ICO", "DDS")))
    except Image.UnidentifiedImageError:
        raise ValueError("it is not a picture, or is damaged") from None


def metadata_from(image: Image.Image) -> Metadata:
    info = image.info
    return Metadata(bare_exif(info.get("exif")), info.get("xmp"), icc=info.get("icc_profile"), dpi=info.get("dpi"))


def picture_from(image: Image.Image) -> Picture:
    count, metadata, info = getattr(image, "n_frames", 1), metadata_from(image), dict(image.info)
    check_size(image.height, image.width, 4 * count)
    indexed, frames, times = image.mode == "P", [], []
    for frame in ImageSequence.Iterator(image):
        frame.load()
        frames.append(frame.copy())
        times.append(frame.info.get("duration", 0) / 1000 if count > 1 else None)
    grey = all(frame.mode in ("1", "L", "LA") for frame in frames)
    mode = ("L" if grey else "RGB") + "A" * any(frame.has_transparency_data for frame in frames)
    arrays = (upright(np.asarray(frame.convert(mode)), metadata.orientation) for frame in frames)
    # GIF counts the repeats after the first showing, and plays once if it gives no count.
    loops = info.get("loop", 0) if image.format != "GIF" else info["loop"] and info["loop"] + 1 if "loop" in info else 1
    return Picture(
        [Page.of(array, indexed=indexed, seconds=time) for array, time in zip(arrays, times, strict=True)],
        curve=stated_curve(metadata.icc),
        photographic=True,
        loops=loops,
        metadata=metadata,
        layout={key: info[key] for key in ("loop", "background") if key in info},
        native=("the comment",) if "comment" in info else (),
    )


def save(file: IO[bytes], picture: Picture, images: list[Image.Image], kind: str, **options: Any) -> None:
    if len(images) > 1:
        times = [round(1000 * (page.seconds or 0)) for page in picture.pages]
        options |= {"save_all": True, "append_images": images[1:], "duration": times}
    images[0].save(file, kind, **options)


def _merging_notes(images: Sequence[Image.Image]) -> list[str]:
    if any(one == other for one, other in itertools.pairwise(images)):
        return ["A frame that repeats the one before it was merged with it, and their times were added."]
    return []


def blocks(picture: Picture) -> tuple[dict[str, bytes], list[str]]:
    """The metadata as options for Pillow, and notes."""
    metadata, notes = picture.metadata.refreshed(picture.pages[0].pixels, picture.pages[0].white)
    return {"exif": metadata.exif or b"", "xmp": metadata.xmp or b"", "icc_profile": metadata.icc or b""}, notes


def write_webp(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    options, notes = blocks(picture)
    images = [Image.fromarray(page.samples) for page in picture.pages]
    background = (picture.layout or {}).get("background", (0, 0, 0, 0))
    # Without `exact`, the colour under transparent pixels is thrown away.
    coding = {"lossless": True, "quality": 70, "exact": True, "loop": picture.loops, "background": background}
    save(file, picture, images, "WEBP", **coding, **options)
    return [*notes, *_merging_notes(images)]


def write_gif(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    images, exact = zip(*(palette_image(page.samples) for page in picture.pages), strict=True)
    for image in images:
        if "transparency" in image.info:
            # GIF has one transparent colour, where the palette may have several.
            alpha, indices = np.frombuffer(image.info["transparency"], np.uint8), np.asarray(image)
            clear = image.info["transparency"] = int(alpha.argmin())
            image.frombytes(np.where(alpha[indices] < 128, clear, indices).tobytes())
    options = {"loop": picture.layout["loop"]} if "loop" in picture.layout else {}
    # Each frame is whole, so none may show through the transparent parts of the next.
    disposal = 2 if picture.pages[0].alpha is not None and len(images) > 1 else 0
    save(encoded := io.BytesIO(), picture, list(images), "GIF", disposal=disposal, optimize=False, **options)
    data, layout = encoded.getvalue(), picture.layout
    file.writelines([b"GIF89a", data[6:12], layout["aspect"], data[13:-1], *layout["extensions"], b";"])
    return [REMADE] * (not all(exact)) + _merging_notes(images)


def write_bmp(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    page, notes = picture.pages[0], ["Not kept in BMP: the colour profile."] * bool(picture.metadata.icc)
    if page.alpha is not None:
        # Pillow writes the fourth byte without the mask that declares it to be alpha.
        data, exact = bytearray(imagecodecs.bmp_encode(np.ascontiguousarray(page.samples))), True
        # The encoder declares calibrated colour, but gives no primaries.
        data[70:74] = b"BGRs"
    else:
        image, exact = palette_image(page.pixels) if page.indexed else (Image.fromarray(page.pixels), True)
        image.save(encoded := io.BytesIO(), "BMP")
        data = encoded.getbuffer()
    # Both encoders make up a resolution, where zero says that there is none.
    struct.pack_into("<II", data, 38, *(min(round(dpi / 0.0254), 2**31 - 1) for dpi in picture.metadata.dpi or (0, 0)))
    file.write(data)
    return notes if exact else [*notes, REMADE]
