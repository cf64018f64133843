"""The frames of a burst in one geometry and one exposure. They are warped a window at a time, to bound the memory."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..estimation import Box
from ..matching import warped
from ..optics import constant, float_dtype, namespace
from ..sensor import NOISE_FLOOR, Response, estimate_noise

_CELLS = 12
"""Exposures are compared on so many cells a side, which are too large for a blur to change."""
_NEAR_PEAK, _BRIGHTER = 0.98, 1.25
"""A frame that is so much brighter than another leaves its highlights to that one, since they may be clipped."""


@dataclasses.dataclass(frozen=True)
class Frames:
    pictures: Sequence[Any]
    """Stored values, (H, W, C) each. The first sets the exposure."""
    homographies: Sequence[np.ndarray | None]
    """From the result's (x, y) to each frame's, or None for a frame that is in place."""
    response: Response | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pictures[0].shape

    def light(self, stored: Any) -> Any:
        stored = stored.astype(float_dtype(stored))
        return stored if self.response is None else self.response.to_light(stored)

    def stored(self, pixels: Any) -> Any:
        """From the units of `cut` to the first frame's stored values."""
        median, scale = self.units
        return pixels * scale + median if self.response is None else self.response.to_values(pixels * scale + median)

    @functools.cached_property
    def units(self) -> tuple[Any, Any]:
        """The median and the range of the first frame's light."""
        few = constant(self.light(self.pictures[0][:: self.shape[0] // 256 + 1, :: self.shape[1] // 256 + 1]))
        xp = namespace(few)
        low, median, high = xp.nanquantile(
            xp.where(xp.isfinite(few), few, np.nan), np.array([0.005, 0.5, 0.995], np.float32)
        )
        return median, xp.where(high > low, high - low, 1)

    @functools.cached_property
    def ceilings(self) -> list[Any]:
        """The light from which each frame may be clipped."""
        return [
            _NEAR_PEAK * self.light(namespace(picture).nanmax(constant(picture), keepdims=True))
            for picture in self.pictures
        ]

    @functools.cached_property
    def exposures(self) -> Any:
        """(N, C): each frame's light over the first's."""
        whole = np.s_[0 : self.shape[0], 0 : self.shape[1]]
        cells = [_cells(constant(self._aligned(n, whole)), ceiling) for n, ceiling in enumerate(self.ceilings)]
        return namespace(cells).stack([_ratio(*cells[0], *own) for own in cells])

    def noises(self, given: Any = None) -> Any:
        """(N,): each frame's variance in the units of `cut`. `given` are deviations of the stored values."""
        xp = namespace(self.pictures, given)
        if given is None:
            given = xp.stack([xp.asarray(estimate_noise(constant(picture))) for picture in self.pictures])
        slope = 1 if self.response is None else self.response.slope(self.response.white / 2)
        return (given * slope / (self.exposures.mean(1) * self.units[1])) ** 2 + NOISE_FLOOR**2

    def cut(self, box: Box, chosen: Iterable[int] | None = None) -> Any:
        """(N, h, w, C): light with a median of 0 and a range of 1, and NaN where unseen. `box` may pass the frame."""
        xp, levels, (median, scale) = namespace(self.pictures), self.exposures.mean(1), self.units

        def window(n: int) -> Any:
            light = self._aligned(n, box)
            usable = xp.isfinite(light) & ((light < self.ceilings[n]) | (levels[n] < _BRIGHTER * levels.min()))
            return xp.where(
                usable, (xp.where(usable, light, 0) / self.exposures[n][None, None] - median) / scale, np.nan
            )

        return xp.stack([window(n) for n in (range(len(self.pictures)) if chosen is None else chosen)])

    def _aligned(self, n: int, box: Box) -> Any:
        picture, homography, (rows, columns) = self.pictures[n], self.homographies[n], box
        if homography is not None:
            corner = np.array([[1, 0, columns.start], [0, 1, rows.start], [0, 0, 1]])
            return self.light(
                warped(picture, homography @ corner, (rows.stop - rows.start, columns.stop - columns.start))
            )
        margins = [(max(-span.start, 0), max(span.stop - side, 0)) for span, side in zip(box, self.shape, strict=False)]
        inside = self.light(picture[max(rows.start, 0) : rows.stop, max(columns.start, 0) : columns.stop])
        return namespace(inside).pad(inside, [*margins, (0, 0)], constant_values=np.nan)


def _cells(light: Any, ceiling: Any) -> tuple[Any, Any]:
    """The mean of each cell, and a weight that falls quickly with its unseen or clipped pixels: (cells, C) each."""
    xp, (down, across) = namespace(light), (min(_CELLS, side) for side in light.shape[:2])
    height, width = light.shape[0] // down, light.shape[1] // across
    blocks = light[: down * height, : across * width].reshape(down, height, across, width, -1)
    seen = xp.isfinite(blocks)
    means = xp.where(seen, blocks, 0).sum((1, 3)) / xp.maximum(seen.sum((1, 3), dtype=light.dtype), 1)
    whole, unclipped = (part.mean((1, 3), dtype=light.dtype) for part in (seen, blocks < ceiling[None, None]))
    return means.reshape(down * across, -1), (whole**8 * (unclipped**32 + 1e-6)).reshape(down * across, -1)


def _ratio(first: Any, first_weight: Any, own: Any, own_weight: Any) -> Any:
    """For each channel, by least squares that leave out the cells in which something moved."""
    xp = namespace(first, own)
    unit = xp.abs(first).max() + 1e-30
    first, own, usable = first / unit, own / unit, first_weight * own_weight
    weight, ratio = usable, 1
    for _ in range(6):
        ratio = ((weight * first * own).sum(0) + 1e-18) / ((weight * first**2).sum(0) + 1e-18)
        misfit = (own - ratio[None] * first) ** 2
        typical = (weight * misfit).sum(0, keepdims=True) / (weight.sum(0, keepdims=True) + 1e-18) + 1e-10
        weight = usable / (1 + misfit / (4 * typical)) ** 2
    return xp.where(ratio > 0, ratio, 1)
