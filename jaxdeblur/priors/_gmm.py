"""Gaussian mixtures with full covariances, scored by one matrix product with quadratic features."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ._cholesky import factorise

ABSENT = -1e9
"""The logit of a component that is switched off. Minus infinity would make gradients NaN."""


class GMM(eqx.Module):
    """A mixture Σ_k π_k N(μ_k, Σ_k) in D dimensions.

    It is stored as logits and factors, Σ = LLᵀ, so that any gradient update leaves a valid mixture.
    `GMM.from_moments` builds one from weights and covariances.
    """

    logits: Float[Array, "*batch K"]
    means: Float[Array, "*batch K D"]
    factors: Float[Array, "*batch K D D"]

    def __check_init__(self) -> None:
        shape = self.means.shape
        if len(shape) < 2 or self.logits.shape != shape[:-1] or self.factors.shape != (*shape, shape[-1]):
            raise ValueError(
                "a GMM needs logits (K,), means (K, D) and factors (K, D, D), "
                f"not {self.logits.shape}, {shape} and {self.factors.shape}"
            )

    @staticmethod
    def from_moments(weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> "GMM":
        """From weights (K,), means (K, D) and covariances (K, D, D)."""
        weights = jnp.asarray(weights)
        logits = jnp.where(weights > 0, jnp.log(jnp.where(weights > 0, weights, 1)), ABSENT)
        return GMM(logits, jnp.asarray(means), factorise(jnp.asarray(covariances))[0])

    @property
    def weights(self) -> Float[Array, "*batch K"]:
        """They sum to one."""
        return jax.nn.softmax(self.logits)

    @property
    def covariances(self) -> Float[Array, "*batch K D D"]:
        """Made from `factors`, so that no update can leave them indefinite."""
        return jnp.matmul(self.factors, self.factors.swapaxes(-1, -2), precision="highest")

    @eqx.filter_jit
    def log_prob(self, points: Float[ArrayLike, "N D"]) -> Float[Array, " N"]:
        """The log density at each point."""
        components = whiten(jax.nn.log_softmax(self.logits), self.means, self.covariances)
        return map_chunks(
            lambda chunk: jax.nn.logsumexp(components.scores(components.whitened(chunk)), 0), jnp.asarray(points)
        )

    @eqx.filter_jit
    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count D"]:
        """`count` independent draws."""
        choice_key, normal_key = jax.random.split(key)
        choices = jax.random.choice(choice_key, len(self.logits), (count,), p=self.weights)
        normal = jax.random.normal(normal_key, (count, self.means.shape[-1]), self.means.dtype)

        def draw(pair: tuple[Array, Array]) -> Array:
            return self.means[pair[0]] + jnp.matmul(self.factors[pair[0]], pair[1], precision="highest")

        # In chunks, or every draw's factor would be in memory at once.
        return jax.lax.map(draw, (choices, normal), batch_size=chunk_size())


class Components(NamedTuple):
    """A mixture made ready to score: `whiteners` are the inverses of the covariances' Cholesky factors."""

    log_weights: Float[Array, " K"]
    means: Float[Array, "K D"]
    whiteners: Float[Array, "K D D"]

    def leading(self, rank: int) -> "Components":
        """The marginal mixture of the first `rank` coordinates, which triangular whiteners give for nothing."""
        return Components(self.log_weights, self.means[:, :rank], self.whiteners[:, :rank, :rank])

    def whitened(self, points: Float[Array, "n D"]) -> Float[Array, "K D n"]:
        count, size, _ = self.whiteners.shape
        products = jnp.matmul(self.whiteners.reshape(-1, size), points.T, precision="highest")
        return products.reshape(count, size, -1) - self._whitened_means()[:, :, None]

    def scores(self, whitened: Float[Array, "K D n"]) -> Float[Array, "K n"]:
        """log π_k + log N(v; μ_k, Σ_k). For a few points this is cheaper than `coefficients`, and more accurate."""
        return self._log_peaks()[:, None] - 0.5 * jnp.sum(whitened**2, 1)

    def coefficients(self) -> Float[Array, "K features"]:
        """The matrix whose product with `quadratic_features` gives the scores, in half the arithmetic."""
        affine = jnp.concatenate([self.whiteners, -self._whitened_means()[:, :, None]], -1)
        form = jnp.matmul(affine.swapaxes(1, 2), affine, precision="highest")
        rows, columns = np.triu_indices(form.shape[-1])
        packed = form.reshape(len(form), -1)[:, rows * form.shape[-1] + columns]
        # Each entry off the diagonal stands for its mirror image too.
        exponents = packed * jnp.asarray(np.where(rows == columns, -0.5, -1), form.dtype)[None]
        return exponents.at[:, -1].add(self._log_peaks())

    def _whitened_means(self) -> Float[Array, "K D"]:
        return jnp.sum(self.whiteners * self.means[:, None, :], -1)

    def _log_peaks(self) -> Float[Array, " K"]:
        log_determinants = jnp.log(jnp.diagonal(self.whiteners, axis1=1, axis2=2)).sum(-1)
        return self.log_weights + log_determinants - 0.5 * self.means.shape[-1] * float(np.log(2 * np.pi))


def whiten(log_weights: Array, means: Array, covariances: Array) -> Components:
    return Components(log_weights, means, factorise(covariances)[1])


def with_noise(gmm: GMM, variance: Array) -> Components:
    """The mixture of the same points with white noise of this `variance` added."""
    gmm = jax.tree.map(lambda leaf: jnp.asarray(leaf, variance.dtype), gmm)
    noise = variance * jnp.eye(gmm.means.shape[-1], dtype=variance.dtype)
    return whiten(jax.nn.log_softmax(gmm.logits), gmm.means, gmm.covariances + noise[None])


def quadratic_features(points: Float[Array, "n D"]) -> Float[Array, "features n"]:
    """The upper triangle of [v, 1][v, 1]ᵀ for each point v. Points lie along the last axis, which vectorises."""
    affine = jnp.concatenate([points.T, jnp.ones_like(points.T[:1])])
    rows, columns = np.triu_indices(len(affine))
    return affine[rows] * affine[columns]


def chunk_size() -> int:
    """Points handled at once: what fits a CPU's cache would starve an accelerator."""
    return 256 if jax.default_backend() == "cpu" else 16384


def in_chunks(array: Array, size: int | None = None) -> Array:
    """(N, ...) to (chunks, size, ...), padded with zeros."""
    size = min(size or chunk_size(), len(array))
    padded = jnp.pad(array, [(0, -len(array) % size)] + [(0, 0)] * (array.ndim - 1))
    return padded.reshape(-1, size, *array.shape[1:])


def map_chunks(function: Callable[[Array], Any], points: Array) -> Any:
    """Apply a function of (n, ...) that returns arrays of (n, ...) to all the points, a chunk at a time."""
    results = jax.lax.map(function, in_chunks(points))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[: len(points)], results)
