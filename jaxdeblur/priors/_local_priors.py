"""Mixtures that each serve one crop of the frame, and their part in the z-step."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ._gmm import GMM, with_noise
from ._guide import Guide

CROP = 64
"""The side of the half-overlapping crops that have a local prior each."""


class LocalPriors(eqx.Module):
    """Sun §4: a mixture for each half-overlapping crop of the frame, in the coordinates of a generic `PatchPrior`.

    `gmms` has the leading axes (rows, columns). A patch takes the likeliest component among the crops that cover it
    and the generic prior, whose log likelihood counts `handicap` less. Below `least_beta` the z-step is too coarse
    for local detail to matter, and the generic prior serves alone.

    Where an example could be aligned, its patch is a candidate too: the generic prior then describes what the picture
    differs from it by. That is the `guide`.
    """

    gmms: GMM
    handicap: Float[Array, ""] | np.ndarray
    least_beta: Float[Array, ""] | np.ndarray
    guide: Guide | None = None

    def improve(self, points: Array, pull: Array, scores: Array, variance: Array, rank: int, stride: int) -> Array:
        """Replace the generic `pull`, (Σ + D)⁻¹(v − μ), wherever a local component beats its score."""
        rows, columns = self.gmms.logits.shape[:2]
        cell, size = CROP // 2 // stride, points.shape[-1]
        margins = [(0, max((count + 1) * cell - n, 0)) for count, n in zip((rows, columns), scores.shape, strict=True)]
        padded = jnp.pad(points, [*margins, (0, 0)])

        def visit(best: tuple[Array, Array], crop: tuple[GMM, Array]) -> tuple[tuple[Array, Array], None]:
            gmm, corner = crop
            held_pull, held_scores, window = (
                jax.lax.dynamic_slice(array, (*corner, jnp.int32(0)), (2 * cell, 2 * cell, array.shape[-1]))
                for array in (*best, padded)
            )
            components = with_noise(gmm, variance)
            whitened = components.whitened(window.reshape(-1, size))
            candidates = jax.lax.stop_gradient(components.leading(rank).scores(whitened[:, :rank]))
            chosen = jnp.arange(len(candidates))[:, None] == candidates.argmax(0)[None]
            whitened = jnp.where(chosen[:, None], whitened, 0).reshape(-1, whitened.shape[-1])
            new_pull = jnp.matmul(whitened.T, components.whiteners.reshape(-1, size), precision="highest")
            new_scores = candidates.max(0).reshape(held_scores.shape)
            new_pull = jnp.where(new_scores > held_scores, new_pull.reshape(held_pull.shape), held_pull)
            updates = (new_pull, jnp.maximum(new_scores, held_scores))
            new = [
                jax.lax.dynamic_update_slice(*pair, (*corner, jnp.int32(0))) for pair in zip(best, updates, strict=True)
            ]
            return (new[0], new[1]), None

        generic = jnp.pad(scores - jnp.asarray(self.handicap, scores.dtype), margins)[..., None]
        crops = jax.tree.map(lambda leaf: leaf.reshape(rows * columns, *leaf.shape[2:]), self.gmms)
        corners = jnp.asarray(cell * np.mgrid[:rows, :columns].reshape(2, -1).T, jnp.int32)
        (pull, _), _ = jax.lax.scan(
            jax.checkpoint(visit), (jnp.pad(pull, [*margins, (0, 0)]), generic), (crops, corners)
        )
        return pull[: scores.shape[0], : scores.shape[1]]
