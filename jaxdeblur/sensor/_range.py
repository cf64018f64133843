"""A picture's range, and the levels at which it was cut off."""

from typing import Any, NamedTuple

import numpy as np

from ..optics import namespace, product, safe_divide, when
from ._blocks import FINE, BlockSpectra, quantile, thinned
from ._noise import Noise

CLIPPING_BAND = 0.015
"""Pixels this close to the clipping level, of the picture's range, are clipped too: compression makes them ripple."""

_PILE_UP = 5
"""The fewest pixels at the maximum that can be clipping."""


class Range(NamedTuple):
    median: Any
    scale: Any
    """A range that a few lights or stars cannot stretch."""
    step: Any
    """Between the values that pixels can have."""


class Peak(NamedTuple):
    """Of the whole picture, since a few small lamps are easy for a sample to miss."""

    value: Any
    count: Any
    share: Any


def find_range(blocks: Any, step: Any) -> Range:
    xp, values = namespace(blocks), thinned(blocks)
    levels = quantile(values, xp.isfinite(values), np.array([0.005, 0.1, 0.5, 0.9, 0.995], np.float32))
    low, dark, median, most, high = xp.nan_to_num(levels, posinf=0)
    # The top of the range is its bright parts', unless that is far enough above the rest to be a few lights'.
    beyond = safe_divide(high - low, most - low, 0)
    scale = xp.minimum(high - low, xp.clip(80 / (beyond + 1), 1.5, 4) * (most - low))

    def of_lights() -> Any:
        # The extremes matter only for a few points, where the quantiles coincide.
        extent = xp.abs(xp.where(xp.isfinite(blocks), blocks, median) - median).max()
        wider = xp.maximum(scale, 0.02 * (high - low))
        return xp.where(wider > 1e-5 * extent, wider, extent)

    # On a ground without noise, the lights are all that there is.
    scale = xp.maximum(when(median - dark <= 1e-6 * (high - low), of_lights, lambda: scale), step)
    return Range(median, xp.where(scale > 0, scale, xp.where(median == 0, 1e-9, xp.abs(median))), step)


class DimPart(NamedTuple):
    """The range of what lies under a `ceiling`, in the solvers' units. The ceiling is in units of this range.

    The errors of restoring something hundreds of times brighter would swamp it, so it is restored again without that.
    """

    darkest: Any
    median: Any
    scale: Any
    ceiling: Any


def find_dim_part(pixels: Any, noise: Noise, possible: bool) -> DimPart:
    """A part with its own detail in a sliver of the range, if that is `possible`, or all but the brightest stars."""
    xp, values, shares = namespace(pixels), thinned(pixels), np.array([0.15, 0.3, 0.45, 0.6, 0.75], np.float32)
    levels = quantile(values, xp.isfinite(values), np.concatenate([np.array([0.005], np.float32), shares, shares / 2]))
    darkest, (tops, medians) = xp.nan_to_num(levels[0], posinf=0), xp.nan_to_num(levels[1:], posinf=0).reshape(2, -1)
    spans = tops - darkest
    dim = possible & (spans < 1 / 60) & (spans > 12 * xp.sqrt(noise.variance(tops)) + 1e-5)
    median = xp.where(dim, medians, -np.inf).max()
    # Stars are within the networks' experience up to some thousands of times the noise.
    alone = (0, 1, xp.maximum(8, 2000 * xp.sqrt(noise.typical())))
    apart = (median, xp.minimum(xp.where(dim, spans, 0).max(), 5 * (median - darkest) + 1e-5), 8)
    return DimPart(darkest, *(xp.where(dim.any(), *both) for both in zip(apart, alone, strict=True)))


def find_clipping(blocks: Any, peak: Peak, spectra: BlockSpectra, span: Range) -> tuple[Any, Any]:
    """The levels from which pixels pile up, at the top and at the bottom, or infinities."""
    xp, (median, scale, step), values = namespace(blocks), span, blocks.reshape(len(blocks), -1)
    trough, band = xp.where(xp.isfinite(values), values, np.inf).min(), CLIPPING_BAND * scale
    lowest, none = values == trough, xp.asarray(np.inf, blocks.dtype)

    def share(where: Any) -> Any:
        return xp.count_nonzero(where) / where.size

    def piles() -> tuple[Any, Any]:
        # White paper and a black ground are at the ends too, but flat for want of noise and not for want of range.
        clear = ~(lowest | (values == peak.value)).any(1) & (spectra.seen > 0.6)
        fine = quantile(product(spectra.power, (FINE / FINE.sum()).astype(blocks.dtype)), clear, 0.2)
        noisy = xp.isfinite(fine) & (fine > (step / scale) ** 2 / 5 + 1e-6)
        just_below = share((values >= peak.value - xp.maximum(band, 1.5 * step)) & (values < peak.value))
        clipped = (peak.count >= _PILE_UP) & (peak.share >= 0.5 * just_below)
        clipped &= xp.where(peak.share < 0.25, peak.value > median + 0.1 * scale, noisy)
        # Counts of no photon pile up too, but their neighbours are a photon or two above them.
        jumps = xp.abs(blocks[:, 1:] - blocks[:, :-1])
        beside = ((blocks[:, 1:] == trough) | (blocks[:, :-1] == trough)) & (jumps > 0)
        jump = safe_divide(xp.where(beside, jumps, 0).sum(), beside.sum(dtype=blocks.dtype))
        just_above = share(~lowest & (values <= trough + xp.maximum(1.5 * step, band / 4)))
        crushed = noisy & (share(lowest) > 0.01 + 3 * just_above) & (jump > 2.5 * step)
        return xp.where(clipped, peak.value - band, none), xp.where(crushed, trough, -none)

    return when((peak.count >= _PILE_UP) | (share(lowest) > 0.01), piles, lambda: (none, -none))
