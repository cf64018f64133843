"""What OME and ImageJ say of a TIFF in its tags."""

import html
import re
import struct

import numpy as np

from . import _tiff_layout as tiff
from ._directories import Directory, text_tag
from ._ome_writing import retyped
from ._picture import Page, full_scale
from ._tiff_layout import Image, TiffLayout

_IMAGEJ_METADATA = 50839


def true_descriptions(layout: TiffLayout, image: Image, page: Page, name: str) -> Directory:
    """OME's and ImageJ's accounts of the file, made true of its new name and depth."""
    text, changed = image.tags[tiff.DESCRIPTION].value.rstrip(b"\0"), {}
    if b"<OME" in text or b":OME" in text:
        old, new = (b'FileName="%s"' % html.escape(n).encode(errors="replace") for n in (layout.name, name))
        text = text.replace(old, new)
        text = text if page.dtype == image.dtype else retyped(text, page.dtype)
    if layout.imagej and page.dtype != image.dtype and (gain := page.white / full_scale(image.dtype)) != 1:
        text = re.sub(rb"(?m)^(min|max)=(.+)", lambda m: b"%s=%r" % (m[1], float(m[2]) * gain), text)
        changed = _scaled_ranges(image.tags, gain, layout.order)
    return changed | {tiff.DESCRIPTION: text_tag(text)}


def _scaled_ranges(tags: Directory, gain: float, order: str) -> Directory:
    """ImageJ's block of metadata, with each channel's display range in new units."""
    if _IMAGEJ_METADATA not in tags:
        return {}
    block, lengths = bytearray(tags[_IMAGEJ_METADATA].value), np.frombuffer(tags[50838].value, f"{order}u4")
    kinds = [kind for kind, n in struct.iter_unpack(f"{order}II", block[4 : lengths[0]]) for _ in range(n)]
    for kind, start, length in zip(kinds, np.cumsum(lengths), lengths[1:], strict=False):
        if kind == int.from_bytes(b"rang"):
            np.frombuffer(block, f"{order}f8", length // 8, int(start))[:] *= gain
    return {_IMAGEJ_METADATA: tags[_IMAGEJ_METADATA]._replace(value=bytes(block))}
