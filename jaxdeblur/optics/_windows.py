"""Extremes and means over square neighbourhoods of planes (C, H, W)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def local_maximum(planes: Array, side: int) -> Array:
    """Of numbers or of booleans. It has no useful gradient."""
    least = False if planes.dtype == bool else -jnp.inf
    for window in (1, side, 1), (1, 1, side):
        planes = jax.lax.reduce_window(planes, least, jax.lax.max, window, (1, 1, 1), "SAME")
    return planes


def local_minimum(planes: Array, side: int) -> Array:
    return -local_maximum(-planes, side)


def local_mean(planes: Array, side: int) -> Array:
    """On a circular grid."""
    for axis in (1, 2):
        planes = jnp.asarray(sum(jnp.roll(planes, shift - side // 2, axis) for shift in range(side))) / side
    return planes
