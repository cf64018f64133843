"""A mixture of patch-pyramids, and Sun's z-step under it."""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ._gmm import GMM, Components, map_chunks, quadratic_features, whiten
from ._patches import PatchShape

CROP = 64
"""The side of the half-overlapping crops that have a local prior each."""

_BLOCK = 64

# The variance of colour differences in a photograph, as a share of the variance of its brightness.
_CHROMA_VARIANCE = 0.02


class PatchPrior(eqx.Module):
    """A `GMM` over the coordinates of patch-pyramids in an orthonormal `basis`.

    Each layer's mean is removed and the layer is scaled by Σ_noise^−½ first, so that the z-step sees white noise.
    Trained priors use principal components, strongest first; directions that the basis leaves out have no variance.
    """

    gmm: GMM
    basis: Float[Array, "size D"] | np.ndarray
    shape: PatchShape

    def __check_init__(self) -> None:
        if self.gmm.means.ndim != 2 or self.basis.shape != (self.shape.size, self.gmm.means.shape[1]):
            raise ValueError(f"a basis of shape {self.basis.shape} does not join {self.shape} to this mixture")

    @staticmethod
    def from_gmm(gmm: GMM, *, layers: int = 1) -> "PatchPrior":
        """Wrap a mixture that was fitted to the mean-free patch-pyramids themselves."""
        size = gmm.means.shape[-1]
        shape = PatchShape(round((size / layers) ** 0.5), layers)
        if shape.size != size:
            raise ValueError(f"{size} dimensions are not square patches of {layers} layers")
        scale = jnp.asarray(shape.precisions**0.5, gmm.means.dtype)
        scaled = GMM(gmm.logits, gmm.means * scale[None], gmm.factors * scale[None, :, None])
        return PatchPrior(scaled, np.eye(size, dtype=gmm.means.dtype), shape)

    def coordinates(self, patches: Float[Array, "N size"]) -> Float[Array, "N D"]:
        scaled = (
            jnp.asarray(self.basis, patches.dtype) * jnp.asarray(self.shape.precisions**0.5, patches.dtype)[:, None]
        )
        return jnp.matmul(patches, scaled, precision="highest")

    def patches(self, coordinates: Float[Array, "N D"]) -> Float[Array, "N size"]:
        dtype = coordinates.dtype
        scaled = jnp.asarray(self.basis, dtype) / jnp.asarray(self.shape.precisions**0.5, dtype)[:, None]
        return jnp.matmul(coordinates, scaled.T, precision="highest")

    def commonest(self, points: Float[Array, "N D"], count: int) -> GMM:
        """The `count` components that most of `points` belong to, commonest first."""
        rank = min(16, points.shape[1])
        marginal = jax.tree.map(
            jnp.asarray, GMM(self.gmm.logits, self.gmm.means[:, :rank], self.gmm.factors[:, :rank, :rank])
        )
        choices, _ = _likeliest(_with_noise(marginal, jnp.asarray(1e-5, points.dtype)), points, rank)
        sizes = jnp.zeros(len(marginal.logits), points.dtype).at[choices].add(1)
        sizes, chosen = jax.lax.top_k(sizes, min(count, len(sizes)))
        return GMM(jnp.log(sizes + 1), jnp.asarray(self.gmm.means)[chosen], jnp.asarray(self.gmm.factors)[chosen])

    def z_step(
        self,
        patches: Float[Array, "C m n size"],
        beta: Float[Array, ""],
        *,
        rank: int | None = None,
        local: "LocalPriors | None" = None,
        stride: int = 1,
    ) -> Float[Array, "C m n size"]:
        """Sun's Eq. 5, corrected: z = μ + Σ(Σ + D)⁻¹(v − μ), D = Σ_noise/β, under each patch's likeliest component.

        The first channel is brightness, and chooses the component from its first `rank` coordinates. Colour
        differences share that component, scaled down, since colour changes where brightness does. With `local`
        priors, the patches must lie on a lattice of that `stride` which starts at the frame's corner.
        """
        flat = patches.reshape(-1, self.shape.size)
        centred = self.shape.without_means(flat)
        points, chroma = jnp.split(self.coordinates(centred), [len(flat) // len(patches)])
        rank = min(rank or points.shape[1], points.shape[1])
        components = _with_noise(self.gmm, 1 / beta)
        choices, scores = _likeliest(components, points, rank)
        blocks = _Blocks.of(choices, len(components.means))
        pull = blocks.precision_products(components, points)
        if local is not None:
            lattice = (*patches.shape[1:3], -1)
            arrays = (points.reshape(lattice), pull.reshape(lattice), scores.reshape(lattice[:2]))
            improved = functools.partial(local.improve, *arrays, 1 / beta, rank, stride)
            pull = jax.lax.cond(beta >= local.least_beta, improved, lambda: arrays[1]).reshape(points.shape)
        cleaned = [points - pull / beta]
        if len(patches) > 1:
            variance = 1 / (beta * _CHROMA_VARIANCE)
            components = _with_noise(self.gmm, variance)._replace(means=jnp.zeros_like(components.means))
            parts = jnp.split(chroma, len(patches) - 1)
            cleaned += [part - variance * blocks.precision_products(components, part) for part in parts]
        return (flat - centred + self.patches(jnp.concatenate(cleaned))).reshape(patches.shape)


class LocalPriors(eqx.Module):
    """Sun §4: a mixture for each half-overlapping crop of the frame, in the coordinates of a generic `PatchPrior`.

    `gmms` has the leading axes (rows, columns). A patch takes the likeliest component among the crops that cover it
    and the generic prior, whose log likelihood counts `handicap` less. Below `least_beta` the z-step is too coarse
    for local detail to matter, and the generic prior serves alone.
    """

    gmms: GMM
    handicap: Float[Array, ""] | np.ndarray
    least_beta: Float[Array, ""] | np.ndarray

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
            components = _with_noise(gmm, variance)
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


def _with_noise(gmm: GMM, variance: Array) -> Components:
    gmm = jax.tree.map(lambda leaf: jnp.asarray(leaf, variance.dtype), gmm)
    noise = variance * jnp.eye(gmm.means.shape[-1], dtype=variance.dtype)
    return whiten(jax.nn.log_softmax(gmm.logits), gmm.means, gmm.covariances + noise[None])


def _likeliest(components: Components, points: Array, rank: int) -> tuple[Int[Array, " N"], Float[Array, " N"]]:
    """Each point's best component and its score, judged in the first `rank` coordinates."""
    coefficients, points = jax.lax.stop_gradient((components.leading(rank).coefficients(), points[:, :rank]))
    labels = jnp.arange(len(coefficients), dtype=jnp.int32)[:, None]

    def choose(chunk: Array) -> tuple[Array, Array]:
        scores = jnp.matmul(coefficients, quadratic_features(chunk), precision="highest")
        best = scores.max(0)
        # Two vectorised reductions are faster than argmax.
        return jnp.where(scores == best[None], labels, 0).max(0), best

    return map_chunks(choose, points)


class _Blocks(NamedTuple):
    """Points sorted into blocks of one component each, so that applying each point's own matrix is one product."""

    sources: Int[Array, "blocks size"]
    owners: Int[Array, " blocks"]
    slots: Int[Array, " N"]

    @staticmethod
    def of(choices: Int[Array, " N"], count: int) -> "_Blocks":
        total = len(choices)
        index = jnp.arange(total, dtype=jnp.int32)
        # Sorting one integer that packs the component and the index is five times faster than argsort.
        if count * total < 2**31:
            labels, order = jnp.divmod(jnp.sort(choices * total + index, stable=False), total)
        else:
            labels, order = jax.lax.sort_key_val(choices, index)
        padding = -jnp.zeros(count, jnp.int32).at[choices].add(1) % _BLOCK
        slots = index + (jnp.cumsum(padding, dtype=jnp.int32) - padding)[labels]
        sources = jnp.zeros((total // _BLOCK + count) * _BLOCK, jnp.int32).at[slots].set(order).reshape(-1, _BLOCK)
        return _Blocks(sources, choices[sources[:, 0]], jnp.zeros_like(index).at[order].set(slots))

    def precision_products(self, components: Components, points: Array) -> Array:
        """Σ_k⁻¹(v − μ_k) for each point's own k."""
        precisions = jnp.matmul(components.whiteners.swapaxes(1, 2), components.whiteners, precision="highest")
        gaps = points[self.sources] - components.means[self.owners][:, None]
        return jnp.matmul(gaps, precisions[self.owners], precision="highest").reshape(-1, points.shape[1])[self.slots]
