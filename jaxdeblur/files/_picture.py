"""A file's pictures in memory, and their conversion between depths."""

import dataclasses
from typing import Any, Literal

import numpy as np

from ..pipeline import MAX_PIXELS

Depth = Literal["8", "16", "float"]
DTYPES: dict[Depth, np.dtype] = {"8": np.dtype(np.uint8), "16": np.dtype(np.uint16), "float": np.dtype(np.float32)}


@dataclasses.dataclass(frozen=True)
class Page:
    """One picture as it is displayed, in the file's own units."""

    pixels: np.ndarray
    """(H, W) or (H, W, C), without alpha."""
    dtype: np.dtype
    """What the file held, which fixes the value of white even when `pixels` have become floats."""
    alpha: np.ndarray | None = None
    metadata: Any = None
    """An OpenImageIO `ImageSpec`, or the `FitsLayout` of a FITS file."""


@dataclasses.dataclass(frozen=True)
class Picture:
    pages: list[Page]
    encoded: bool = False
    """Whether the values have a display's tone curve, and are not linear in light."""
    independent: bool = False
    """Whether the channels are separate measurements, and not colour."""


def full_scale(dtype: np.dtype) -> float:
    """The value of white."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def check_size(height: int, width: int, planes: int = 1) -> None:
    if height * width > MAX_PIXELS or height * width * planes > 8 * MAX_PIXELS:
        raise ValueError(
            f"its {planes} planes of {width}×{height} are past the limit of {MAX_PIXELS:,} pixels; crop it"
        )


def converted(pixels: np.ndarray, source: np.dtype, target: np.dtype) -> tuple[np.ndarray, int]:
    """Pixels in units of `source` as `target`, white for white, and how many pixels had to be clipped."""
    result, clipped = np.empty(pixels.shape, target), 0
    gain = full_scale(target) / full_scale(source)
    low, high = (limits := np.iinfo(target) if target.kind in "iu" else np.finfo(target)).min, limits.max
    # A strip at a time, so that a large picture is not held twice more in floats.
    for top in range(0, len(pixels), 128):
        strip = pixels[top : top + 128] * (np.float64(gain) if target.itemsize > 2 else np.float32(gain))
        if target.kind in "iu":
            strip = np.rint(np.nan_to_num(strip, copy=False), out=strip)
        clipped += np.count_nonzero(((strip < low) | (strip > high)).reshape(*strip.shape[:2], -1).any(-1))
        result[top : top + 128] = np.clip(strip, low, high, out=strip)
    return result, int(clipped)
