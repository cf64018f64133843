"""What is measured once for a whole picture: its units, its noise, and the level at which it is clipped."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from ..optics import PSF, all_kernels, coarseness, float_dtype, noise_of_blocks, quantile, sample_blocks

_PILE_UP = 5
"""The fewest pixels at the maximum that can be clipping."""

CLIPPING_BAND = 0.015
"""Pixels this close to the clipping level, of the picture's range, are clipped too: compression makes them ripple."""

PSF_ERROR = 0.006
"""No real PSF is exact. What a good one leaves unexplained, as a share of the picture's range, acts as noise."""

_INTERPOLATION_ERROR = 0.14
"""The same, for each unit of a `PSFGrid`'s coarseness. Fitted on rotational shake."""


class Survey(NamedTuple):
    """Scalars in the picture's units."""

    offset: Array
    scale: Array
    noise: Array
    saturation: Array
    """Infinity if nothing is clipped."""
    disturbance: Array
    """What the solver is told: the noise if it was given, and otherwise the noise and the PSF's error together."""
    doubt: Array
    """As in `Observation`: how far that is from white noise."""


def survey(
    image: Array | np.ndarray,
    psf: PSF | None,
    noise: Any = None,
    saturation: ArrayLike | None = None,
    mask: Any = None,
    psf_error: float = PSF_ERROR,
) -> Survey:
    """`noise`, a level or a map, and `saturation` override what is found. A map is summed up by its low end."""
    dtype, xp = float_dtype(image), jnp if isinstance(image, jax.Array) else np
    blocks = sample_blocks(image).astype(dtype)
    trust = None if mask is None else sample_blocks(mask)
    given = None if noise is None else (sample_blocks(noise) if np.ndim(noise) else noise).astype(dtype)
    peak = piled = None
    if saturation is None:
        peak = image.max()
        if xp is jnp or not np.isfinite(peak):
            peak = xp.max(image, where=xp.isfinite(image), initial=-np.inf if image.dtype.kind == "f" else 0)
        peak, piled = xp.asarray(peak, dtype), xp.asarray(xp.count_nonzero(image == peak) / image.size, dtype)
    least_pile, error = np.asarray([_PILE_UP / image.size, psf_error], dtype)
    return _measure(blocks, trust, psf, given, saturation, peak, piled, least_pile, error)


@jax.jit
def _measure(
    blocks: Array,
    trust: Any,
    psf: PSF | None,
    given: Any,
    saturation: Any,
    peak: Any,
    piled: Any,
    least_pile: Array,
    psf_error: Array,
) -> Survey:
    if trust is not None:
        blocks = jnp.where(trust > 0, blocks, jnp.nan)
    finite = jnp.isfinite(blocks)
    offset, scale = _units(blocks)
    if saturation is None:
        just_below = jnp.mean((blocks >= peak - CLIPPING_BAND * scale) & (blocks < peak), dtype=blocks.dtype)
        # White paper is at the maximum too, but it is the picture's ground and not a highlight in it.
        clipped = (
            (piled >= 0.99 * least_pile) & (piled >= 0.5 * just_below) & (piled < 0.25) & (peak > offset + 0.1 * scale)
        )
        saturation = jnp.where(clipped, peak, jnp.inf)
    saturation = jnp.asarray(saturation, blocks.dtype)

    # Clipping hides noise, so blocks that touch the top of the range say nothing of it.
    normalised = jnp.where(finite & (blocks < saturation), (jnp.where(finite, blocks, 0) - offset) / scale, jnp.nan)
    noise, white = (scale * level for level in noise_of_blocks(normalised, psf))
    # A PSF that is nearly one point has little to be wrong about.
    spread = 0 if psf is None else (1 - jnp.sum(all_kernels(psf) ** 2, (2, 3)).mean().astype(blocks.dtype)) ** 2
    error = psf_error * spread + jnp.asarray(_INTERPOLATION_ERROR * coarseness(psf), blocks.dtype)
    disturbance = scale * ((noise / scale) ** 6 + error**6 + 1e-24) ** (1 / 6)
    doubt = jnp.clip(4 * (1 - white / disturbance) - 0.2, 0, 1)
    if given is not None:
        doubt = jnp.clip(4 * (1 - white / jnp.maximum(noise, 1e-4 * scale)) - 0.2, 0, 1) * (noise > 1e-3 * scale)
        if given.ndim:
            levels = _thinned(given)
            given = quantile(levels, jnp.isfinite(levels) & (levels > 0), 0.05)
        # Zero is a way of saying "very little", and rounding alone may leave more than the solvers' floor.
        noise = disturbance = jnp.where((given > 0) & jnp.isfinite(given), given, noise)
    return Survey(offset, scale, noise, saturation, disturbance, doubt)


def _units(blocks: Array) -> tuple[Array, Array]:
    """The median, and a range that a few lights or stars cannot stretch."""
    values = _thinned(blocks)
    levels = quantile(values, jnp.isfinite(values), jnp.array([0.005, 0.5, 0.9, 0.995]))
    low, offset, most, high = jnp.nan_to_num(levels, posinf=0)
    scale = jnp.minimum(high - low, jnp.maximum(4 * (most - low), 0.02 * (high - low)))
    # The extremes matter only for a few points on a ground without noise, where the quantiles coincide.
    known = jnp.where(jnp.isfinite(blocks), blocks, offset)
    extent = jnp.maximum(known.max() - offset, offset - known.min())
    scale = jnp.where(scale > 1e-5 * extent, scale, extent)
    return offset, jnp.where(scale > 0, scale, jnp.where(offset == 0, 1e-9, jnp.abs(offset)))


def _thinned(blocks: Array) -> Array:
    """Four values from each block, from varying channels: enough for a quantile, and few enough to sort."""
    count, side, _, channels = blocks.shape
    index = np.arange(4 * count)
    return blocks[index // 4, index * 5 % side, index * 7 // 3 % side, index % channels]
