"""Rounding and JPEG compression, read from the pixels. Both remove the fine noise that would otherwise show them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..optics import safe_divide

_STEPS = np.geomspace(0.006, 1.2, 72)
"""Of JPEG's coarsest coefficients, in units of the picture's range. Finer ones are no more than rounding."""
_COSINES = np.cos(np.pi * np.outer([0, 1], np.arange(8) + 0.5) / 8) * np.sqrt([[1 / 8], [1 / 4]])
_LUMA = (0.299, 0.587, 0.114)


def rounding_step(blocks: Float[Array, "N 16 16 C"]) -> Array:
    """The least difference between neighbours that differ: 1 for whole numbers, and nearly 0 for unrounded ones."""
    jumps = jnp.abs(blocks[:, ::2, 1:] - blocks[:, ::2, :-1])
    return jnp.nan_to_num(jnp.min(jumps, where=jumps > 0, initial=jnp.inf), posinf=0)


def compression_noise(blocks: Float[Array, "N 16 16 C"]) -> Array:
    """The deviation of white noise that is as harmful, or 0. `blocks` have corners at multiples of 8 and a range of 1.

    Compression leaves the coefficients of each 8×8 cell at multiples of a step, and an error of step / √12.
    """
    channels = blocks.shape[-1]
    luma = (
        blocks[..., 0] if channels != 3 else jnp.sum(blocks * jnp.asarray(_LUMA, blocks.dtype).reshape(1, 1, 1, 3), -1)
    )
    # A picture that was cropped or turned has its cells elsewhere. Their borders are where it bends most.
    for axis in (1, 2):
        bends = jnp.minimum(jnp.nan_to_num(jnp.abs(jnp.diff(luma, 3, axis))), 0.05).sum((0, 3 - axis))[:8]
        luma = jax.lax.dynamic_slice_in_dim(luma, (bends.argmax() + 2) % 8, 8, axis)
    cosines = jnp.asarray(_COSINES, blocks.dtype)
    # These three have nearly the same step in every table.
    coefficients = jnp.einsum("ui,nij,vj->nuv", cosines, luma, cosines, precision="highest").reshape(-1, 4)[:, 1:]
    multiples = jnp.nan_to_num(jnp.abs(coefficients)).reshape(1, -1) / jnp.asarray(_STEPS, blocks.dtype)[:, None]
    # Without compression, ever fewer coefficients lie in each next band, so a full band above an empty one is a step.
    on, below = (jnp.sum((multiples > low) & (multiples < low + 0.36), 1).astype(blocks.dtype) for low in (0.82, 0.34))
    evidence = jnp.where(on > 4 * below, safe_divide(on - below, jnp.sqrt(on + below)), 0)
    step = jnp.asarray(_STEPS, blocks.dtype)[evidence.argmax()]
    return jnp.where(evidence.max() > 5, step * (channels / 12) ** 0.5, 0)
