"""The colour space in which priors see RGB planes."""

import jax.numpy as jnp
from jaxtyping import Array


def to_opponent(planes: Array) -> Array:
    """RGB to mean brightness and two colour differences, orthogonal and of equal noise. Grey passes through."""
    if len(planes) == 1:
        return planes
    red, green, blue = planes
    return jnp.stack([(red + green + blue) / 3, (red - blue) / 6**0.5, (red - 2 * green + blue) / 18**0.5])


def from_opponent(planes: Array) -> Array:
    if len(planes) == 1:
        return planes
    mean, warmth, tint = planes[0], planes[1] * 1.5**0.5, planes[2] * 0.5**0.5
    return jnp.stack([mean + warmth + tint, mean - 2 * tint, mean - warmth + tint])
