"""The metadata that several formats share, as the bytes that the file held."""

import dataclasses
import re

import numpy as np

from . import _exif
from ._directories import ORIENTATION
from ._profiles import Cicp

_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:\s*=\s*["']|>\s*))([1-8])""")
_XMP_SIZE = re.compile(
    rb"""((?:exif:PixelXDimension|tiff:ImageWidth|(exif:PixelYDimension|tiff:ImageLength))(?:\s*=\s*["']|>\s*))(\d+)"""
)
_XMP_PLACES = re.compile(rb"""mwg-rs:Area|MPReg:Rectangle|crs:HasCrop\W+True""")
"""Tagged faces and Lightroom's crop, which are placed on the picture as it is stored."""
NAMES = {"exif": "EXIF", "xmp": "XMP", "iptc": "IPTC", "icc": "the colour profile"}


@dataclasses.dataclass(frozen=True)
class Metadata:
    exif: bytes | None = None
    """From the byte-order mark on, without the "Exif" that some containers put first."""
    xmp: bytes | None = None
    iptc: bytes | None = None
    icc: bytes | None = None
    cicp: Cicp | None = None
    dpi: tuple[float, float] | None = None

    @property
    def orientation(self) -> int:
        exif = _exif.parse(self.exif)
        if exif is not None and ORIENTATION in exif.main:
            return exif.main[ORIENTATION].number(exif.order)
        return int(found[2]) if (found := _XMP_ORIENTATION.search(self.xmp or b"")) else 1

    @property
    def turning_notes(self) -> list[str]:
        """What would become untrue if the picture were stored upright. Where a format can, it is then left as it is."""
        if (orientation := self.orientation) == 1:
            return []
        notes = ["The faces or crop in its XMP refer to the picture before it was turned upright."]
        notes *= bool(_XMP_PLACES.search(self.xmp or b""))
        exif = _exif.parse(self.exif)
        across, down = (exif and _exif.resolution(exif.main, exif.order)) or self.dpi or (1, 1)
        if 5 <= orientation <= 8 and across != down:
            notes.append("Its resolutions across and down refer to the picture before it was turned upright.")
        return notes

    def refreshed(self, pixels: np.ndarray, white: float, *, upright: bool = True) -> tuple["Metadata", list[str]]:
        """Metadata that is true of `pixels`, and notes on what had to go."""
        exif, xmp, notes = self.exif, self.xmp, []
        if exif:
            step = max(max(pixels.shape[:2]) // 640, 1)
            shown = np.atleast_3d(pixels[::step, ::step]).astype(np.float32)
            shown = shown[..., [0, 1, 2] if shown.shape[2] > 2 else [0, 0, 0]] * (255 / white)
            if pixels.shape[2:] == (4,):
                shown = (255 - shown) * (1 - pixels[::step, ::step, 3:] / white)
            shown = np.nan_to_num(shown).clip(0, 255).astype(np.uint8)
            exif, notes = _exif.refreshed(exif, shown, pixels.shape[:2], upright=upright)
        if upright:
            xmp, notes = xmp and upright_xmp(xmp, pixels.shape[:2]), [*notes, *self.turning_notes]
        return dataclasses.replace(self, exif=exif, xmp=xmp), notes


def upright_xmp(xmp: bytes, size: tuple[int, ...]) -> bytes:
    """XMP for a picture of `size` that may have been turned on its side."""

    def turned(found: re.Match[bytes]) -> bytes:
        new, old = size if found[2] else size[::-1]
        return found[1] + b"%d" % new if int(found[3]) == old else found[0]

    return _XMP_SIZE.sub(turned, _XMP_ORIENTATION.sub(rb"\g<1>1", xmp))


def bare_exif(block: bytes | None) -> bytes | None:
    """A block from its byte-order mark on."""
    found = re.search(rb"II\*\0|MM\0\*", (block or b"")[:64])
    return block[found.start() :] if block and found else None


def iptc_in_resources(block: bytes) -> bytes | None:
    """The IPTC among Photoshop's resources. Its number is followed by a name of even length, and then its size."""
    if (start := block.find(b"8BIM\x04\x04") + 6) < 6:
        return None
    start += (block[start] + 2) // 2 * 2 + 4
    return block[start : start + int.from_bytes(block[start - 4 : start])]


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels as they are displayed, given their EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return np.ascontiguousarray(
        pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    )


def as_stored(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))
