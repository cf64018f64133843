"""Expectation-maximisation for `GMM`, with fixed shapes throughout so that it compiles once and vmaps."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..optics import float_dtype, is_concrete
from ._cholesky import factorise
from ._gmm import ABSENT, GMM, in_chunks, quadratic_features, whiten

_SEEDING_POINTS = 8192
_SEEDING_ROUNDS = 8


class _Moments(NamedTuple):
    log_weights: Float[Array, " K"]
    means: Float[Array, "K D"]
    covariances: Float[Array, "K D D"]


def fit_gmm(
    points: Float[ArrayLike, "N D"],
    components: int,
    *,
    key: PRNGKeyArray,
    iterations: int = 20,
    hard: bool = False,
    batch_size: int | None = None,
    mask: ArrayLike | None = None,
    active: ArrayLike | None = None,
    start: GMM | None = None,
    shrinkage: ArrayLike = 0.0,
    ridge: ArrayLike = 1e-6,
) -> GMM:
    """Fit a Gaussian mixture with full covariances by EM. It works under `jit` and `vmap`.

    Args:
        points: one a row.
        components: K.
        key: for the k-means++ start and the mini-batches.
        iterations: EM steps.
        hard: give each point wholly to its likeliest component.
        batch_size: take each step from this many random points, and average the statistics over steps.
        mask: (N,), false for padding, so that sets of different sizes share a compilation.
        active: use only the first `active` components. It may be traced; the others get weight 0.
        start: begin from this mixture in place of k-means.
        shrinkage: the start counts as this many extra points in each component.
        ridge: added to the diagonal of every covariance.
    """
    points = points if isinstance(points, jax.Array) else np.asarray(points)
    if points.ndim != 2 or 0 in points.shape:
        raise ValueError(f"points must be a non-empty (N, D) array, not {points.shape}; use jax.vmap for a batch")
    if components < 1 or iterations < 1:
        raise ValueError(f"components and iterations must be at least 1, not {components} and {iterations}")
    if start is not None and start.means.shape != (components, points.shape[1]):
        raise ValueError(f"the start has means of shape {start.means.shape}, not {(components, points.shape[1])}")
    if mask is None and is_concrete(points) and not np.isfinite(points).all():
        raise ValueError("some points are not finite; remove them, or leave them out with `mask`")
    dtype = float_dtype(points)
    mask = np.ones(len(points)) if mask is None else mask
    points, mask, shrinkage, ridge = (jnp.asarray(array, dtype) for array in (points, mask, shrinkage, ridge))
    enabled = jnp.arange(components) < (components if active is None else jnp.asarray(active))
    return _fit(points, mask, shrinkage, ridge, enabled, start, key, iterations, hard, batch_size)


@eqx.filter_jit
def _fit(
    points: Array,
    mask: Array,
    shrinkage: Array,
    ridge: Array,
    enabled: Array,
    start: GMM | None,
    key: PRNGKeyArray,
    iterations: int,
    hard: bool,
    batch_size: int | None,
) -> GMM:
    # Quadratic features cancel badly in float32 unless the points are centred and of about unit size.
    points = jnp.where(mask[:, None] > 0, points, 0)
    total = jnp.maximum(mask.sum(), 1)
    centre = points.sum(0, keepdims=True) / total
    points = (points - centre) * mask[:, None]
    scale = jnp.sqrt(jnp.sum(points**2, 0, keepdims=True) / total + ridge + 1e-30)
    points, ridge_matrix = points / scale, jnp.diag(ridge / scale[0] ** 2)
    seed_key, batch_key = jax.random.split(key)
    outer_scale = (scale.T * scale)[None]

    def batch(step: Array) -> tuple[Array, Array]:
        if batch_size is None or batch_size >= len(points):
            return in_chunks(points), in_chunks(mask)
        chosen = jax.random.randint(jax.random.fold_in(batch_key, step), (batch_size,), 0, len(points))
        return in_chunks(points[chosen]), in_chunks(mask[chosen])

    if start is None:
        centres = _k_means(points, mask, enabled, seed_key)
        identities = jnp.broadcast_to(jnp.eye(points.shape[1], dtype=points.dtype), (len(centres), *ridge_matrix.shape))
        first = _Moments(jnp.where(enabled, 0, ABSENT).astype(points.dtype), centres, identities)
    else:
        logits = jnp.where(enabled, start.logits, ABSENT).astype(points.dtype)
        first = _Moments(logits, (start.means - centre) / scale, start.covariances / outer_scale)
    # A trace of the start keeps a component that loses all its points finite.
    anchor = (shrinkage + 1e-12) * _second_moments(first)
    seeding = start is None

    def step(state: tuple[_Moments, Array], index: Array) -> tuple[tuple[_Moments, Array], None]:
        moments, statistics = state
        fresh = _expect(moments, *batch(index), hard | (seeding & (index == 0)))
        if batch_size is not None:
            # Stepwise EM: forget quickly while the components move, then average over more and more batches.
            pace = jnp.minimum(1, 3 / jnp.maximum(index - 0.7 * iterations + 3, 1)).astype(fresh.dtype)
            fresh = statistics + jnp.where(index < 2, 1, 0.6 * pace) * (fresh - statistics)
        return (_maximise(fresh + anchor, enabled, ridge_matrix), fresh), None

    (moments, _), _ = jax.lax.scan(step, (first, jnp.zeros_like(anchor)), jnp.arange(iterations + seeding))
    factors = factorise(moments.covariances)[0]
    return GMM(moments.log_weights, moments.means * scale + centre, factors * scale.T[None])


def _expect(
    moments: _Moments, chunks: Array, masks: Array, hard: Array | bool
) -> Float[Array, "K augmented augmented"]:
    """Σ_n r_nk [v_n, 1][v_n, 1]ᵀ. The same features give the responsibilities r and these sums."""
    coefficients = whiten(*moments).coefficients()

    def add(total: Array, chunk: tuple[Array, Array]) -> tuple[Array, None]:
        features = quadratic_features(chunk[0])
        scores = jnp.matmul(coefficients, features, precision="highest")
        gaps = scores - scores.max(0, keepdims=True)
        # The cut-off avoids denormal shares, which slow the next product.
        shares = jnp.where(gaps >= jnp.where(hard, 0, -40), jnp.exp(gaps), 0)
        shares = shares * (chunk[1] / shares.sum(0))[None]
        return total + jnp.matmul(features, shares.T, precision="highest"), None

    packed, _ = jax.lax.scan(add, jnp.zeros_like(coefficients.T), (chunks, masks))
    size = moments.means.shape[1] + 1
    position = np.zeros((size, size), int)
    position[np.triu_indices(size)] = np.arange(len(packed))
    return jnp.moveaxis(packed[np.maximum(position, position.T)], -1, 0)


def _maximise(statistics: Float[Array, "K augmented augmented"], enabled: Array, ridge: Array) -> _Moments:
    counts = statistics[:, -1, -1]
    averages = statistics / counts[:, None, None]
    means, squares = averages[:, -1, :-1], averages[:, :-1, :-1]
    # Rounding in the subtraction below could otherwise make a singular covariance indefinite.
    rounding = 4 * jnp.finfo(means.dtype).eps * (jnp.trace(squares, axis1=1, axis2=2) + 1e-3)
    identity = jnp.eye(len(ridge), dtype=means.dtype)
    covariances = (
        squares - means[:, :, None] * means[:, None, :] + ridge[None] + rounding[:, None, None] * identity[None]
    )
    return _Moments(jax.nn.log_softmax(jnp.where(enabled, jnp.log(counts), ABSENT)), means, covariances)


def _second_moments(moments: _Moments) -> Float[Array, "K augmented augmented"]:
    affine = jnp.pad(moments.means, ((0, 0), (0, 1)), constant_values=1)
    return jnp.pad(moments.covariances, ((0, 0), (0, 1), (0, 1))) + affine[:, :, None] * affine[:, None, :]


def _k_means(points: Array, mask: Array, enabled: Array, key: PRNGKeyArray) -> Float[Array, "K D"]:
    """Greedy k-means++ and a few of Lloyd's rounds, on a sample of the points."""
    sample_key, seed_key = jax.random.split(key)
    if len(points) > _SEEDING_POINTS:
        chosen = jax.random.choice(sample_key, len(points), (_SEEDING_POINTS,), p=mask + 1e-12)
        points, mask = points[chosen], mask[chosen]
    norms = jnp.sum(points**2, 1)

    def distances(centres: Array) -> Array:
        return jnp.maximum(jnp.sum(centres**2, 1)[:, None] - 2 * centres @ points.T + norms[None], 0)

    def seed(nearest: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        candidates = points[jax.random.choice(key, len(points), (4,), p=nearest * mask + 1e-20)]
        outcomes = jnp.minimum(nearest[None], distances(candidates))
        best = jnp.argmin(outcomes @ mask)
        return outcomes[best], candidates[best]

    def move(centres: Array, _: None) -> tuple[Array, None]:
        owners = jnp.argmin(jnp.where(enabled[:, None], distances(centres), jnp.inf), 0)
        members = jax.nn.one_hot(owners, len(centres), axis=0, dtype=points.dtype) * mask[None]
        return (members @ points + 1e-6 * centres) / (members.sum(1, keepdims=True) + 1e-6), None

    _, centres = jax.lax.scan(seed, jnp.full_like(norms, 1e9), jax.random.split(seed_key, len(enabled)))
    return jax.lax.scan(move, centres, length=_SEEDING_ROUNDS)[0]
