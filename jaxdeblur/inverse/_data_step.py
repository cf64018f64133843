"""The one linear solve that every splitting solver shares."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float

from ..optics import DataStep, Measurements, to_spectrum
from ._observation import Observation


def data_step(
    observation: Observation,
    prior_mean: Float[Array, "C *grid"] | Complex[Array, "C *frequencies"],
    penalty: ArrayLike,
    *,
    warm_start: Float[Array, "C *grid"] | None = None,
    iterations: int = 12,
) -> DataStep:
    """Minimise ‖w^½(Hx − y)‖² + (x − z)ᵀR(x − z) over x, by a fixed number of conjugate-gradient iterations.

    Args:
        observation: y, H and w.
        prior_mean: z on the observation's grid, or its `rfft2`. `observation.pixels` is a fair first value.
        penalty: R, a scalar or a spectrum that broadcasts to (C, H, W // 2 + 1). For a prior of variance τ² about z
            it is noise² / τ².
        warm_start: from the previous step. `observation.pixels` is the cold start.
        iterations: 12 from a cold start and 3 from a warm one are enough for the frame's edge.
    """
    return _solve(observation, prior_mean, jnp.asarray(penalty, observation.pixels.dtype), warm_start, iterations)


@functools.partial(jax.jit, static_argnames="iterations")
def _solve(
    observation: Observation, prior_mean: Array, penalty: Array, warm_start: Array | None, iterations: int
) -> DataStep:
    penalty = penalty.reshape((1,) * (observation.pixels.ndim - penalty.ndim) + penalty.shape)
    start = observation.pixels if warm_start is None else warm_start
    mean = prior_mean if jnp.iscomplexobj(prior_mean) else to_spectrum(prior_mean, len(observation.grid))
    data = Measurements(observation.pixels, observation.weight, observation.bound)
    return observation.blur.solve(data, mean, penalty, start, iterations)
