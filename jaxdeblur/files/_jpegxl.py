"""JPEG XL, written losslessly. Its boxes of metadata are copied."""

import ctypes
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from . import _libjxl
from ._boxes import Box, boxes, joined
from ._jpeg import jpeg_metadata
from ._jpegxl_header import Header, read_header
from ._metadata import Metadata, bare_exif
from ._picture import Page, Picture, check_size, squeezed
from ._profiles import Cicp, profile_space, stated_curve

_CODING = (b"JXL ", b"ftyp", b"jxll", b"jxli", b"jxlc", b"jxlp", b"jbrd")


def read_jpegxl(file: IO[bytes]) -> Picture:
    data = file.read()
    header, parts = _parsed(data)
    check_size(header.height, header.width)
    if header.other_channels:
        raise ValueError("it has channels besides colour and alpha; convert it to TIFF or EXR")
    found, frames, notes = dict(parts), imagecodecs.jpegxl_decode(data), []
    still = frames.size <= 4 * header.height * header.width and frames.shape[0] in header[:2]
    icc, iptc = None, None
    if b"jbrd" in found:
        # It was made from a JPEG, which can be had back with all that it held.
        original = jpeg_metadata(_original_jpeg(data))
        icc, iptc = original.icc, original.iptc
    frames, top = [frames] if still else list(frames), None if header.floats else 2**header.bits - 1
    if header.cicp is None and icc is None:
        if jxl := _libjxl.load():
            icc = _libjxl.profile(jxl, data)
            if header.perceptual and icc != _libjxl.profile(jxl, data, decoded=True):
                frames = _in_own_colours(jxl, data, icc, frames[0], top)
        elif header.perceptual:
            raise ValueError("its colour profile cannot be read on this platform; convert it to PNG with djxl")
        else:
            notes.append("Its colour profile cannot be read, and was dropped; the colours may look different.")
    return Picture(
        [Page.of(frame, top=top, premultiplied=header.premultiplied) for frame in frames],
        curve=stated_curve(icc) if icc else header.curve,
        photographic=not header.floats,
        metadata=Metadata(bare_exif(found.get(b"Exif")), found.get(b"xml "), iptc, icc, header.cicp),
        layout=[box for box in parts if box[0] not in (*_CODING, b"Exif", b"xml ")],
        native=() if still else ("the animation's timing",),
        notes=tuple(notes),
    )


def _in_own_colours(jxl: ctypes.CDLL, data: bytes, icc: bytes, like: np.ndarray, top: int | None) -> list[np.ndarray]:
    """A lossy file with a profile is decoded to linear sRGB, in which integers would lose shadows and vivid colours."""
    space, linear, frames = profile_space(icc), _libjxl.profile(jxl, data, decoded=True), []
    for frame in _libjxl.float_frames(jxl, data, np.atleast_3d(like).shape):
        colours = frame[..., : 1 if space == "gray" else 3]
        light = np.ascontiguousarray(squeezed(colours))
        options = {"colorspace": space, "outcolorspace": space, "intent": 1}
        colours[:] = np.atleast_3d(imagecodecs.cms_transform(light, linear, icc, **options))
        frames.append((frame if top is None else np.rint(frame.clip(0, 1) * top)).astype(like.dtype))
    return frames


def _original_jpeg(data: bytes) -> bytes:
    return bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1))


def _parsed(data: bytes) -> tuple[Header, list[Box]]:
    if data.startswith(b"\xff\x0a"):
        return read_header(data), []
    parts = [
        (body[:4], bytes(imagecodecs.brotli_decode(body[4:]))) if name == b"brob" else (name, body)
        for name, body in boxes(data)
    ]
    pieces = [body[4 * (name == b"jxlp") :][:4096] for name, body in parts if name in (b"jxlc", b"jxlp")]
    return read_header(b"".join(pieces)), parts


def suffix_for_jpegxl(path: Path) -> str | None:
    """Another format's suffix, if a JPEG XL that we write cannot hold all that this one does."""
    header, parts = _parsed(path.read_bytes())
    iptc = b"jbrd" in dict(parts) and jpeg_metadata(_original_jpeg(path.read_bytes())).iptc
    if header.animated or header.premultiplied:
        return ".tif"
    if iptc or header.cicp != _declared(
        np.dtype(np.float32) if header.floats else np.min_scalar_type(2**header.bits - 1)
    ):
        return ".tif" if header.floats else ".png"
    return None


def _declared(dtype: np.dtype) -> Cicp | None:
    """The colour space that the encoder gives to samples of this type. It differs between its releases."""
    return _parsed(bytes(imagecodecs.jpegxl_encode(np.zeros((8, 8, 3), dtype), lossless=True)))[0].cicp


def check_jpegxl(picture: Picture, dtype: np.dtype) -> None:
    metadata = picture.metadata
    if metadata.cicp != _declared(dtype) or metadata.iptc or picture.pages[0].premultiplied:
        raise ValueError("JPEG XL cannot be written with this colour space, alpha or IPTC; write a .png or .tif")


def write_jpegxl(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    page = picture.pages[0]
    metadata, notes = picture.metadata.refreshed(page.pixels, page.white)
    bits = None if page.top is None else int(page.top).bit_length()
    samples = np.ascontiguousarray(page.samples)
    encoded = imagecodecs.jpegxl_encode(samples, lossless=True, effort=3, bitspersample=bits, usecontainer=True)
    parts = boxes(bytes(encoded))
    parts += [(b"Exif", bytes(4) + metadata.exif)] if metadata.exif else []
    parts += [(b"xml ", metadata.xmp)] if metadata.xmp else []
    file.write(joined([*parts, *picture.layout]))
    return notes
