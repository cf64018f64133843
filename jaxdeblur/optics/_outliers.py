"""Pixels that no prior should be asked to explain: hot and dead ones, and the trails of clipped lamps."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ._kernels import PSF, all_kernels


def find_outliers(planes: Float[Array, "C H W"], psf: PSF, noise: Array) -> Bool[Array, "C H W"]:
    """Pixels that stand out from their neighbours more than any light through the PSF could.

    `noise` is a level or a map. Pixels that are not finite are never outliers, and make none.
    """
    planes, kernels = jax.lax.stop_gradient((planes, all_kernels(psf).astype(planes.dtype)))
    kernels = kernels.reshape(-1, *kernels.shape[2:])
    excess, spread = _prominence(jnp.pad(kernels, ((0, 0), (1, 1), (1, 1))))
    bright = kernels > 0.2 * kernels.max((1, 2), keepdims=True)
    sharpest = jnp.max(jnp.where(bright, excess / (spread + 1e-6), 0))
    excess, spread = _prominence(jnp.pad(planes, ((0, 0), (1, 1), (1, 1)), "reflect"))
    return excess > 6 * noise + (1.5 + 3 * sharpest) * spread


def find_lamps(pixels: Float[Array, "H W C"], clipped: Bool[Array, "H W C"]) -> Bool[Array, "H W 1"]:
    """Clipped pixels beside which the light falls steeply, with their rims. Blurred sky falls off gently."""

    def search(pixels: Array) -> Array:
        steep = clipped & (pixels - local_minimum(pixels, 5, (0, 1)) > 0.3)
        return local_minimum(-steep.any(-1, keepdims=True).astype(pixels.dtype), 5, (0, 1)) < 0

    return jax.lax.cond(clipped.any(), search, lambda _: clipped[..., :1], jax.lax.stop_gradient(pixels))


def local_minimum(values: Array, side: int, axes: tuple[int, int]) -> Array:
    """Over a `side` × `side` square, one axis at a time."""
    for axis in axes:
        window = [side if n == axis else 1 for n in range(values.ndim)]
        values = jax.lax.reduce_window(values, jnp.inf, jax.lax.min, window, [1] * values.ndim, "SAME")
    return values


def _prominence(padded: Array) -> tuple[Array, Array]:
    """How far each pixel lies beyond its eight neighbours' range, and that range.

    The most extreme neighbour each way is left out, so that two bad pixels side by side do not hide each other.
    """
    height, width = padded.shape[1] - 2, padded.shape[2] - 2
    shifted = [padded[:, a : a + height, b : b + width] for a in range(3) for b in range(3)]
    centre = shifted.pop(4)

    def second_highest(values: list[Array]) -> Array:
        first, second = jnp.maximum(*values[:2]), jnp.minimum(*values[:2])
        for value in values[2:]:
            first, second = jnp.maximum(first, value), jnp.maximum(second, jnp.minimum(first, value))
        return second

    high, low = second_highest(shifted), -second_highest([-value for value in shifted])
    return jnp.maximum(centre - high, low - centre), high - low
