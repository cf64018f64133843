"""A burst as one observation, which any solver can restore."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..optics import (
    Measurements,
    StackedBlur,
    apply_filter,
    constant,
    fast_size,
    from_planes,
    gaussian_spectrum,
    gradient_power,
    to_planes,
)
from ._observation import fill_unseen

_SLOPE = 0.04
"""The scene's typical slope, in a range of 1, for the Gaussian prior that completes the frames."""
_MOVED, _FLICKER = 6.0, 0.005
"""A misfit of so many times its expected power is movement. Light and exposure vary by this share of the range."""


class Merged(NamedTuple):
    image: Float[Array, "H W C"]
    kernel: Float[Array, "h w #C"]
    weights: Float[Array, "N H W"]
    """From 1 where a frame shows the scene, to 0 where it is unseen or something moved."""
    coverage: Float[Array, "H W 1"]
    """The share of all the frames' evidence that each pixel has."""


@functools.partial(jax.jit, static_argnames="iterations")
def merge(
    frames: Float[ArrayLike, "N H W C"],
    kernels: Float[ArrayLike, "N #C h w"],
    noises: Float[ArrayLike, " N"],
    misfits: Float[ArrayLike, " N"],
    psf_error: ArrayLike,
    iterations: int,
) -> Merged:
    """Of aligned frames in linear light with a range of about 1, and NaN where they are unseen.

    `noises` are the sensor's variances. `misfits` add the kernels' errors, and weigh the frames. Where something moved,
    the first frame decides. What a frame lacks is completed by a solve through all of them.
    """
    planes, kernels, misfits = jax.vmap(to_planes)(frames), jnp.asarray(kernels), jnp.asarray(misfits)
    _, _, height, width = planes.shape
    grid = tuple(fast_size(side + reach - 1) for side, reach in zip(planes.shape[2:], kernels.shape[2:], strict=True))
    margins = [(0, 0), (0, 0), (0, grid[0] - height), (0, grid[1] - width)]
    seen = jnp.pad(jnp.isfinite(planes).all(1, keepdims=True), margins)
    pixels = jax.vmap(fill_unseen)(
        jnp.where(seen, jnp.pad(planes, margins), 0), jnp.broadcast_to(seen, (*planes.shape[:2], *grid))
    )
    variance = 1 / jnp.sum(1 / misfits)
    blur = StackedBlur(kernels.astype(planes.dtype), variance / misfits, grid)
    weight = seen * _stillness(*constant((blur, pixels.mean(1), seen[:, 0], jnp.asarray(noises), psf_error)))[:, None]

    penalty = variance / _SLOPE**2 * gradient_power(grid, planes.dtype)[None]
    coverage = jnp.sum(blur.shares * weight, 0)
    start = jnp.sum(blur.shares * (weight + 1e-6) * pixels, 0) / (coverage + 1e-6)
    scene = blur.solve(Measurements(pixels, weight), jnp.zeros_like(penalty), penalty, start, iterations).planes
    merged, frame = blur.merged(weight * pixels + (1 - weight) * blur(scene)), np.s_[:, :height, :width]
    return Merged(
        from_planes(merged[frame], 3), from_planes(blur.kernel, 3), weight[:, 0][frame], from_planes(coverage[frame], 3)
    )


def _stillness(blur: StackedBlur, frames: Array, seen: Array, variances: Array, psf_error: ArrayLike) -> Array:
    """For each of `frames` (N, H, W), from 1 to 0 where it shows something other than the first does.

    Each of two frames through the other's kernel gives the same picture, so no estimate of the scene is needed.
    """
    grid, spectra = frames.shape[1:], blur.spectra.mean(1)
    fine, window = (gaussian_spectrum(sigma, grid, frames.dtype)[None] for sigma in (1.0, 5.0))
    ours, theirs = apply_filter(frames[:1], fine * spectra), apply_filter(frames, fine * spectra[:1])
    known = (apply_filter(seen[:1] * 1.0, spectra) > 0.98) & (apply_filter(seen * 1.0, spectra[:1]) > 0.98)
    misfit = jnp.abs(apply_filter(known * (ours - theirs) ** 2, window))
    # A wrong kernel errs in proportion to the contrast that both frames show, and a thing that moved is in only one.
    contrasts = (jnp.abs(apply_filter((side - apply_filter(side, window)) ** 2, window)) for side in (ours, theirs))
    passed = jnp.mean(jnp.abs(fine * spectra) ** 2, (1, 2), keepdims=True)
    noise = passed * variances[0] + passed[:1] * variances[:, None, None]
    expected = 2 * noise + psf_error**2 * jnp.minimum(*contrasts) + _FLICKER**2
    moved = 1 - 1 / (1 + jnp.minimum(misfit / (_MOVED * expected), 100) ** 4)
    # A thing's faint skirt reaches as far as the frame's own blur.
    reach = apply_filter(moved, spectra * window)
    return jnp.clip(1 - jnp.maximum(moved, 4 * reach - 0.05), 0, 1)
