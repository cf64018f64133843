"""What is remembered of a TIFF between reading it and writing it again."""

import dataclasses
from typing import Any

import numpy as np

from ._directories import Directory

DESCRIPTION, XMP, IPTC, PHOTOSHOP, ICC, GDAL, NO_DATA = 270, 700, 33723, 34377, 34675, 42112, 42113
UNCOMPRESSED, LZW, DEFLATE = 1, 5, 8
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, INKS, YCBCR, LAB, MOSAIC = 0, 1, 2, 3, 5, 6, 8, 32803
PREMULTIPLIED, STRAIGHT = 1, 2


@dataclasses.dataclass
class Image:
    """One directory. Its planes are pages, or a smaller copy of another directory's, or are carried as they are."""

    tags: Directory
    shape: tuple[int, int, int, int]
    """Planes, height, width and samples, as stored."""
    dtype: np.dtype
    bits: int
    photometric: int
    extras: tuple[int, ...] = ()
    """What each sample after the colours is."""
    colormap: np.ndarray | None = None
    storage: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Options for tifffile: compression, tiles and the like."""
    orientation: int = 1
    children: list["Image"] = dataclasses.field(default_factory=list)
    page: int | None = None
    """The number of its first page, if its planes are pages."""
    copy_of: "Image | None" = None
    carried: np.ndarray | None = None
    """The samples that are not in any page."""
    alpha: int | None = None
    """Which sample is alpha."""


@dataclasses.dataclass(frozen=True)
class TiffLayout:
    images: list[Image]
    order: str
    big: bool = False
    imagej: bool = False
    plain: bool = True
    """Whether nothing in the file depends on the order in which its pixels are stored."""
    name: str = ""
    ome: bool = False


def every(images: list[Image]) -> list[Image]:
    """The directories and their subdirectories, in the file's order."""
    return [found for image in images for found in (image, *image.children)]


def inverted(samples: np.ndarray, white: float) -> np.ndarray:
    """Between values that count from white and those that count from black."""
    return ~samples if samples.dtype.kind in "bi" else samples.dtype.type(white) - samples
