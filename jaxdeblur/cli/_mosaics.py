"""A sensor's 2×2 mosaic of colours as four pictures of half the size, each of which is blurred on its own."""

import numpy as np
from scipy import ndimage

from ..optics import PSFGrid, as_psf

_HALVING = np.array([-1, 0, 9, 16, 9, 0, -1]) / 16
"""Shares a tap at an odd offset among the even ones, and unlike plain averaging does not widen the PSF."""


def split(mosaic: np.ndarray) -> np.ndarray:
    """(H, W) as (⌈H/2⌉, ⌈W/2⌉, 4)."""
    even = np.pad(mosaic, [(0, length % 2) for length in mosaic.shape], "reflect")
    return np.dstack([even[down::2, across::2] for down in (0, 1) for across in (0, 1)])


def joined(colours: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    height, width, _ = colours.shape
    mosaic = colours.reshape(height, width, 2, 2).transpose(0, 2, 1, 3).reshape(2 * height, 2 * width)
    return mosaic[: shape[0], : shape[1]]


def halved(psf: np.ndarray | PSFGrid) -> np.ndarray | PSFGrid:
    """The PSF as one colour's samples see it."""
    kernels = np.asarray(as_psf(psf).stack)
    if kernels.ndim > 3:
        raise ValueError("a mosaic of colour filters takes one PSF for all its colours; give a grey one")
    for axis in 1, 2:
        centre, after = kernels.shape[axis] // 2, (kernels.shape[axis] - 1) // 2
        reach = 2 * (centre // 2 + 1)
        margins = [(reach - centre, reach - after) if n == axis else (0, 0) for n in range(kernels.ndim)]
        smooth = ndimage.convolve1d(np.pad(kernels.astype(np.float64), margins), _HALVING, axis, mode="constant")
        kernels = smooth.take(range(0, 2 * reach + 1, 2), axis)
    return as_psf(psf).with_stack(kernels.clip(0)).public()
