"""From restored floats to the values that a file holds."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

from ._picture import Page, full_scale

Depth = Literal["8", "16", "float"]
DTYPES: dict[Depth, np.dtype] = {"8": np.dtype(np.uint8), "16": np.dtype(np.uint16), "float": np.dtype(np.float32)}
_STRIP = 1 << 18
"""How many values are converted at a time: few enough to stay in the processor's cache."""


class Clipping(NamedTuple):
    pixels: int = 0
    lost: float = 0.0
    """The sum of what was cut off, as a share of the sum of the picture."""
    overshoot: float = 0.0
    """How far the brightest value lay above the range, as a share of that range."""

    def matters(self, *, counts: bool) -> bool:
        """Edges overshoot a little in any sharpened photo, and no display could show that. Measurements lose flux."""
        return (self.lost > 0.001 or self.overshoot > 0.01) if counts else self.lost > 0.02


def quantised(page: Page, dtype: np.dtype, top: float | None) -> tuple[Page, Clipping]:
    """The page as `dtype`, with white at `top` if that is not the type's own."""
    white = top or full_scale(dtype)
    gain = white / page.white
    pixels, clipping = _converted(page.pixels, gain, dtype, white)
    alpha = None if page.alpha is None else _converted(page.alpha, gain, dtype, white)[0]
    no_data = page.no_data
    if no_data is not None and not np.isnan(no_data):
        absent = page.pixels == no_data
        if dtype.kind in "iu" or gain != 1:
            no_data = _converted(np.full((1, 1), no_data), gain, dtype, white)[0].item()
        if dtype.kind in "iu":
            # A measurement that is rounded or clipped to the mark of absence would become a hole.
            pixels = np.where((pixels == no_data) & ~absent, int(no_data) + (1 if no_data < white else -1), pixels)
    elif no_data is not None and dtype.kind != "f":
        no_data = 0
    return dataclasses.replace(page, pixels=pixels, dtype=dtype, alpha=alpha, top=top, no_data=no_data), clipping


def _converted(pixels: np.ndarray, gain: float, dtype: np.dtype, white: float) -> tuple[np.ndarray, Clipping]:
    if pixels.dtype == dtype and gain == 1:
        return pixels, Clipping()
    if dtype.kind == "b":
        return pixels * gain > 0.5, Clipping()
    whole = dtype.kind in "iu"
    precise = dtype.itemsize > (2 if whole else 4) or pixels.dtype.itemsize > 4
    working = np.float64 if precise else np.float32
    low, high = (float(np.iinfo(dtype).min), white) if whole else (-(limit := float(np.finfo(dtype).max)), limit)
    if whole and dtype.itemsize == 8:
        # The largest 64-bit integer rounds up as a float, and would wrap round.
        high = float(np.nextafter(high, 0))
    result, count, lost, peak = np.empty(pixels.shape, dtype), 0, 0.0, high
    rows = max(_STRIP // pixels[0].size, 1)
    for start in range(0, len(pixels), rows):
        strip = np.multiply(pixels[start : start + rows], gain, dtype=working)
        if whole:
            np.rint(strip, out=strip)
        if not (low <= strip.min() and strip.max() <= high):
            if whole:
                strip[np.isnan(strip)] = 0
            outside = np.flatnonzero((strip < low) | (strip > high))
            outside = outside if whole else outside[np.isfinite(strip.flat[outside])]
            beyond = strip.flat[outside]
            strip.flat[outside] = kept = beyond.clip(low, high)
            count += np.count_nonzero(np.diff(outside // strip[0, 0].size, prepend=-1))
            lost += float(np.abs(beyond - kept).sum(dtype=np.float64))
            peak = max(peak, float(beyond.max(initial=high)))
        result[start : start + rows] = strip
    if not count:
        return result, Clipping()
    step = len(result) // 64 + 1
    total = step * float(np.nansum(np.abs(result[::step].astype(np.float64))))
    return result, Clipping(int(count), lost / max(total, lost), (peak - high) / (high - low))
