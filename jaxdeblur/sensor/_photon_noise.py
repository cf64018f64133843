"""The gain, offset and read noise, from how the blocks' variance grows with their level (Foi et al. 2008)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..optics import AbstractPSF, safe_divide, safe_sqrt
from ._blocks import COARSE, FINE, MIDDLE, RADII, BlockSpectra, blurred_detail, quantile
from ._noise import Noise

_SCATTER = 0.22
"""Of the log of one block's variance about the true one, which has some 45 degrees of freedom."""
_LEAST_EVIDENCE = 12.0
"""In nats, for a gain over white noise."""
_LEAST_GROWTH = 1.35
"""Of the variance, from the dark blocks to the bright ones. Less may be faint texture, and costs nothing to ignore."""
_DEPTHS = np.append(np.geomspace(1e-6, 30, 31), 1e6)
"""How far below the darkest blocks the variance may reach zero, in units of the range. The last is white noise."""


class _Blocks(NamedTuple):
    height: Array
    """Above the darkest blocks."""
    variance: Array
    detail: Array
    """How much of `variance` may be the scene's."""
    usable: Array

    def weights(self, expected: Array) -> Array:
        return self.usable / (1 + (self.detail / (0.15 * expected)) ** 2)


def photon_noise(spectra: BlockSpectra, usable: Array, psf: AbstractPSF | None, independent: Array) -> Noise:
    """The model, in units of the range, or one with no gain and no noise if white noise explains the blocks as well.

    `independent` is the share of the blocks that are not mostly repeats of others, as they are in a small picture.
    """
    dtype = spectra.level.dtype
    usable = usable & (spectra.flatness < 0.99)
    darkest = jnp.nan_to_num(quantile(spectra.level, usable, 0.02), posinf=0)
    fading = jnp.asarray((RADII + 0.2) ** -3.0, dtype) if psf is None else blurred_detail(psf, dtype)
    fading = jax.lax.stop_gradient(fading / fading[COARSE].mean())
    emphasis = 1 / (1e-4 + jnp.maximum(fading[FINE], jnp.median(fading[FINE])))
    variance = jnp.sum(spectra.power[:, FINE] * emphasis[None], 1) / emphasis.sum() + 1e-14
    # The scene's share follows from what it has at coarser scales, where the blur passes more of it.
    leak, passed = jnp.sum(emphasis * fading[FINE]) / emphasis.sum() + 1e-5, fading * MIDDLE
    coarse = spectra.power[:, COARSE].mean(1) - 1.5 * variance
    middle = jnp.sum(spectra.power * passed[None], 1) / passed.sum() - 1.3 * variance
    detail = leak * jnp.maximum(jnp.maximum(0.3 * coarse, middle / (jnp.sum(passed**2) / passed.sum() + 0.02)), 0)
    blocks = _Blocks(spectra.level - darkest, variance, detail, usable.astype(dtype))

    depths = jnp.asarray(_DEPTHS, dtype)
    gains, costs = jax.vmap(_fit_gain, (None, 0))(jax.lax.stop_gradient(blocks), depths)
    best = costs[:-1].argmin()
    gain, dark_variance = _refined(blocks, gains[best], gains[best] * depths[best])
    trusted = usable & (blocks.weights(dark_variance + gain * jnp.abs(blocks.height)) > 0.3)
    bright = jnp.nan_to_num(quantile(blocks.height, trusted, 0.995), posinf=0)
    found = (independent * (costs[-1] - costs[best]) > _LEAST_EVIDENCE) & (
        gain * bright > (_LEAST_GROWTH - 1) * dark_variance
    )
    gain, dark_variance = jnp.where(found, gain, 0), jnp.where(found, dark_variance, 0)

    # Read noise looks just like more light on a lower offset. Only a dark field, where there is no light, tells them
    # apart: a large part of the picture at its darkest level, and not much noisier there than read noise can be.
    depth, deviation = safe_divide(dark_variance, gain), safe_sqrt(dark_variance)
    level_with_it = jnp.sum(usable & (blocks.height < 0.5 * deviation + 0.01))
    dark_field = (level_with_it > 0.15 * usable.sum()) & (depth < 0.1 + 3 * deviation)
    return Noise(gain=gain, offset=darkest - jnp.where(dark_field, 0, depth), read=jnp.where(dark_field, deviation, 0))


def _fit_gain(blocks: _Blocks, depth: Array) -> tuple[Array, Array]:
    """The gain if the variance is zero at `depth`, and a cost in nats that no one block can raise by much."""
    shape = jnp.maximum(blocks.height + depth, 0.3 * depth)
    logs = jnp.log(blocks.variance / shape)
    clear = blocks.weights(blocks.variance)

    def centre(estimate: Array, width: Array) -> tuple[Array, None]:
        weights = clear / (1 + ((logs - estimate) / width) ** 2) ** 2
        return safe_divide(jnp.sum(weights * logs), weights.sum()), None

    start = safe_divide(jnp.sum(clear * logs), clear.sum())
    estimate = jax.lax.scan(centre, start, jnp.asarray([2, 1, 0.7, 0.5], logs.dtype))[0]
    return jnp.exp(estimate), 2.5 * jnp.sum(clear * jnp.log1p(((logs - estimate) / (2 * _SCATTER)) ** 2))


def _refined(blocks: _Blocks, gain: Array, dark_variance: Array) -> tuple[Array, Array]:
    """Reweighted least squares for the line. Unlike a fit to logarithms it has no bias."""

    def step(line: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        gain, dark_variance = jax.lax.stop_gradient(line)
        expected = jnp.maximum(dark_variance + gain * blocks.height, 0.3 * dark_variance) + 1e-14
        ratio = jnp.minimum(blocks.variance / expected, 10)
        weights = jax.lax.stop_gradient(blocks.weights(expected) / (1 + ((ratio - 1) / (4 * _SCATTER)) ** 4))
        # Both unknowns are factors on the present line, which keeps the sums near 1 in any units.
        one, other = gain * blocks.height / expected, dark_variance / expected
        aa, ab, bb, ay, by = (
            jnp.sum(weights * x * y)
            for x, y in ((one, one), (one, other), (other, other), (one, ratio), (other, ratio))
        )
        aa, bb, ay, by = aa + 1e-3, bb + 1e-3, ay + 1e-3, by + 1e-3
        determinant = jnp.maximum(aa * bb - ab**2, 1e-6)
        factors = (jnp.clip(top / determinant, 0.3, 3) for top in (ay * bb - by * ab, by * aa - ay * ab))
        return (gain * next(factors), dark_variance * next(factors)), None

    return jax.lax.scan(step, (gain, dark_variance), length=4)[0]
