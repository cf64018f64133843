"""A mixture of patch-pyramids, and Sun's z-step under it."""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ._gmm import GMM, Components, map_chunks, quadratic_features, with_noise
from ._local_priors import LocalPriors
from ._patches import PatchShape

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
        choices, _ = _likeliest(with_noise(marginal, jnp.asarray(1e-5, points.dtype)), points, rank)
        sizes = jnp.zeros(len(marginal.logits), points.dtype).at[choices].add(1)
        sizes, chosen = jax.lax.top_k(sizes, min(count, len(sizes)))
        return GMM(jnp.log(sizes + 1), jnp.asarray(self.gmm.means)[chosen], jnp.asarray(self.gmm.factors)[chosen])

    def z_step(
        self,
        patches: Float[Array, "C m n size"],
        beta: Float[Array, ""],
        *,
        rank: int | None = None,
        local: LocalPriors | None = None,
        stride: int = 1,
        guided: Float[Array, "2 m n size"] | None = None,
    ) -> Float[Array, "C m n size"]:
        """Sun's Eq. 5, corrected: z = μ + Σ(Σ + D)⁻¹(v − μ), D = Σ_noise/β, under each patch's likeliest component.

        The first channel is brightness, and chooses the component from its first `rank` coordinates. Colour
        differences share that component, scaled down, since colour changes where brightness does. With `local`
        priors, the patches must lie on a lattice of that `stride` which starts at the frame's corner. `guided` are
        the patches of a guide and of its mask.
        """
        flat = patches.reshape(-1, self.shape.size)
        centred = self.shape.without_means(flat)
        points, chroma = jnp.split(self.coordinates(centred), [len(flat) // len(patches)])
        rank = min(rank or points.shape[1], points.shape[1])
        components = with_noise(self.gmm, 1 / beta)
        choices, scores = _likeliest(components, points, rank)
        blocks = _Blocks.of(choices, len(components.means))
        pull = blocks.precision_products(components, points)
        if guided is not None:
            aligned, mask = guided.reshape(2, -1, self.shape.size)
            differences = points - self.coordinates(self.shape.without_means(aligned))
            others, rivals = _likeliest(components, differences, rank)
            towards = _Blocks.of(others, len(components.means)).precision_products(components, differences)
            # Overlapping patches count the same pixels several times, so the odds are tempered.
            share = mask.mean(1) * jax.nn.sigmoid((rivals - scores - 2) / 4)
            pull, scores = pull + share[:, None] * (towards - pull), scores + share * (rivals - scores)
        if local is not None:
            lattice = (*patches.shape[1:3], -1)
            arrays = (points.reshape(lattice), pull.reshape(lattice), scores.reshape(lattice[:2]))
            improved = functools.partial(local.improve, *arrays, 1 / beta, rank, stride)
            pull = jax.lax.cond(beta >= local.least_beta, improved, lambda: arrays[1]).reshape(points.shape)
        cleaned = [points - pull / beta]
        if len(patches) > 1:
            variance = 1 / (beta * _CHROMA_VARIANCE)
            components = with_noise(self.gmm, variance)._replace(means=jnp.zeros_like(components.means))
            parts = jnp.split(chroma, len(patches) - 1)
            cleaned += [part - variance * blocks.precision_products(components, part) for part in parts]
        return (flat - centred + self.patches(jnp.concatenate(cleaned))).reshape(patches.shape)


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
