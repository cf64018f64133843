"""Rounding and JPEG compression, read from the pixels. Both remove the fine noise that would otherwise show them."""

from typing import Any

import numpy as np

from ..optics import namespace, product

_STEPS = np.geomspace(0.006, 1.2, 72)
"""Of JPEG's coarsest coefficients, in units of the picture's range. Finer ones are no more than rounding."""
_COSINES = np.cos(np.pi * np.outer([0, 1], np.arange(8) + 0.5) / 8) * np.sqrt([[1 / 8], [1 / 4]])
_COSINES = np.array([np.pad(_COSINES, ((0, 0), (start, 8 - start))) for start in range(8)])
"""For a cell that starts at each of eight places in a block."""
_LUMA = (0.299, 0.587, 0.114)


def rounding_step(blocks: Any) -> Any:
    """The least difference between neighbours that differ: 1 for whole numbers, and nearly 0 for unrounded ones."""
    xp = namespace(blocks)
    jumps = xp.abs(blocks[:, 1::4] - blocks[:, ::4])
    return xp.nan_to_num(xp.where(jumps > 0, jumps, np.inf).min(), posinf=0)


def compression_noise(blocks: Any) -> Any:
    """The deviation of white noise that is as harmful, or 0. `blocks` have corners at multiples of 8 and a range of 1.

    Compression leaves the coefficients of each 8×8 cell at multiples of a step, and an error of step / √12.
    """
    xp, dtype, channels = namespace(blocks), blocks.dtype, blocks.shape[-1]
    luma = xp.nan_to_num(product(blocks, np.array(_LUMA, dtype)) if channels == 3 else blocks[..., 0])
    # A picture that was cropped or turned has its cells elsewhere. Their borders are where it bends most.
    both_ways = xp.stack([luma[:, :11, ::2], luma.swapaxes(1, 2)[:, :11, ::2]])
    bends = xp.minimum(xp.abs(xp.diff(both_ways, 3, 2)), 0.05).sum(1).sum(2)
    # These three coefficients have nearly the same step in every table.
    down, across = xp.asarray(_COSINES, dtype)[(bends.argmax(1) + 2) % 8]
    coefficients = product(down[None], product(luma, across.T[None])).reshape(-1, 4)[:, 1:]
    # Without compression, ever fewer coefficients lie in each next band, so a full band above an empty one is a step.
    edges = np.outer([0.34, 0.7, 0.82, 1.18], _STEPS).astype(dtype)
    below, _, on = xp.diff(xp.searchsorted(xp.sort(xp.abs(coefficients).ravel()), edges), axis=0).astype(dtype)
    evidence = xp.where(on > 4 * below, (on - below) / xp.sqrt(on + below + 1), 0)
    return xp.where(evidence.max() > 5, xp.asarray(_STEPS, dtype)[evidence.argmax()] * (channels / 12) ** 0.5, 0)
