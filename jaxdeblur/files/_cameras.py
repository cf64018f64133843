"""HEIC and camera RAW, which need an extra each, and are read only."""

import contextlib
import dataclasses
import importlib
import io
import re
import struct
from typing import IO, Any

import numpy as np
import tifffile

from ..sensor import from_linear
from . import _exif
from ._boxes import boxes
from ._directories import EXIF, GPS, LONG, MAKER_NOTE, UNDEFINED, Tag, read_directory
from ._jpeg import jpeg_metadata
from ._metadata import Metadata, bare_exif
from ._picture import Page, Picture, check_size
from ._printing import complaints
from ._profiles import profile_for, stated_curve
from ._tiff_reading import tag_metadata

_CANON_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_GARBLED_ITEM = re.compile(rb"\0\0\0.infe(?:\x02\0\0..{4}|\x03\0\0..{6})[ -~]{0,3}[\x80-\xff]", re.DOTALL)
"""An item whose type is not ASCII, on which pi-heif crashes the process."""


def _extra(extra: str, *modules: str) -> Any:
    for module in modules:
        with contextlib.suppress(ImportError):
            return importlib.import_module(module)
    package = modules[0].replace("_", "-")
    raise ValueError(f"reading it needs the extra jaxdeblur[{extra}]; add it with: pip install {package}")


def read_heic(file: IO[bytes]) -> Picture:
    # The two are one library, built with and without an encoder that is under the GPL.
    library, data = _extra("heic", "pi_heif", "pillow_heif"), file.read()
    if _GARBLED_ITEM.search(dict(boxes(data)).get(b"meta", b"")):
        raise ValueError("its list of contents is damaged")
    opened = library.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    info, pages = opened.info, []
    for image in [opened[opened.primary_index], *(image for image in opened if not image.info["primary"])]:
        check_size(image.size[1], image.size[0], 4 * len(opened))
        # libheif has turned the picture upright, and shifted deeper values to the top of sixteen bits.
        samples, bits = np.array(image), image.info["bit_depth"]
        top = (2**bits - 1) << (16 - bits) if samples.dtype == np.uint16 else None
        pages.append(Page.of(samples, top=top, premultiplied=image.premultiplied_alpha))
    codes = info.get("nclx_profile")
    cicp = (codes["color_primaries"], codes["transfer_characteristics"]) if codes else None
    iptc = next((block["data"] for block in info["metadata"] if block["type"] == "iptc"), None)
    metadata = Metadata(bare_exif(info.get("exif")), info.get("xmp"), iptc, info.get("icc_profile") or None, cicp)
    others = {"thumbnails": "its thumbnails", "depth_images": "its depth map", "aux": "its gain map or mattes"}
    native = [name for key, name in others.items() if any(image.info.get(key) for image in opened)]
    if any(
        image.info.get(key) not in (None, b"", info.get(key))
        for image in opened
        for key in ("exif", "xmp", "icc_profile")
    ):
        native.append("the metadata of its other pictures")
    return Picture(
        pages,
        curve=stated_curve(metadata.icc, cicp),
        photographic=True,
        metadata=metadata,
        native=tuple(native),
    )


def read_raw(file: IO[bytes]) -> Picture:
    """Developed to 16-bit sRGB with the camera's white balance. White is the sensor's limit, whatever the scene."""
    rawpy, data = _extra("raw", "rawpy"), file.read()
    file.seek(0)
    try:
        with rawpy.RawPy() as raw:
            with complaints(b"unknown file: ") as damage:
                raw.open_buffer(file)
                raw.unpack()
            if damage:
                raise ValueError("it is truncated or damaged")
            check_size(raw.sizes.height, raw.sizes.width)
            exposure = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (1, 1)}
            # Without the camera's balance, LibRaw would take one from the scene, and not daylight's.
            light = raw.postprocess(use_camera_wb=raw.camera_whitebalance[0] > 0, output_bps=16, **exposure)
    except rawpy.LibRawError as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise ValueError(f"it is not a RAW file that LibRaw can read ({cause})") from error
    # LibRaw's own curve is only close to sRGB's, so it could not be undone exactly.
    curve = np.rint(65535 * from_linear(np.linspace(0, 1, 65536))).astype(np.uint16)
    page = Page.of(curve[light])
    metadata, notes = _raw_metadata(file, data)
    return Picture(
        [page],
        curve="srgb",
        photographic=True,
        developed=True,
        metadata=dataclasses.replace(metadata, icc=profile_for("srgb", grey=page.channels == 1)),
        native=("the sensor's own data, calibration and previews",),
        notes=notes,
    )


def _raw_metadata(file: IO[bytes], data: bytes) -> tuple[Metadata, tuple[str, ...]]:
    with contextlib.suppress(ValueError, SyntaxError, LookupError, struct.error):
        if data[4:12] == b"ftypcrx ":
            return _cr3_metadata(data), ()
        # Fujifilm and Panasonic keep the whole of the EXIF in the preview.
        if data.startswith((b"FUJIFILM", b"IIU\0")) and (start := data.find(b"\xff\xd8\xff\xe1")) > 0:
            return jpeg_metadata(data[start:]), ()
        file.seek(0)
        with tifffile.TiffFile(file) as opened:
            tags = read_directory(opened, opened.pages.first.offset)
            return tag_metadata(tags, opened.byteorder), _exif.maker_note_warnings(tags)
    return Metadata(), ("Its EXIF could not be read, and was not kept.",)


def _cr3_metadata(data: bytes) -> Metadata:
    """Canon keeps the main tags, the camera's, the maker note and GPS in four boxes, each a small TIFF."""

    def box(name: bytes) -> bytes:
        start = data.find(name, 0, 1 << 20)
        return data[start + len(name) : start - 4 + int.from_bytes(data[start - 4 : start])] if start > 0 else b""

    main, camera, place = (_exif.parse(box(name)) for name in (b"CMT1", b"CMT2", b"CMT4"))
    if main is None or camera is None:
        raise ValueError("it has no EXIF")
    note = box(b"CMT3")[8:]
    tags = _exif.descriptive(main.main)
    tags[EXIF] = Tag(
        LONG, 1, b"", nested=camera.main | ({MAKER_NOTE: Tag(UNDEFINED, len(note), note, 8)} if note else {})
    )
    tags |= {GPS: Tag(LONG, 1, b"", nested=place.main)} if place else {}
    return Metadata(_exif.build(tags, main.order), box(b"uuid" + _CANON_XMP) or None)
