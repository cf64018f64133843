"""The one linear solve that every splitting solver shares."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float

from ._arrays import safe_divide
from ._blur import UniformBlur
from ._fourier import apply_filter
from ._observation import Observation


class DataStep(NamedTuple):
    planes: Float[Array, "C H W"]
    """The minimiser x, on the observation's grid."""
    warm_start: Float[Array, "C H W"]
    """Pass this to the next step of the same solve, which then needs few iterations."""


def data_step(
    observation: Observation,
    prior_mean: Float[Array, "C H W"] | Complex[Array, "C H W//2+1"],
    penalty: ArrayLike,
    *,
    warm_start: Float[Array, "C H W"] | None = None,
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
    penalty = penalty.reshape((1,) * (3 - penalty.ndim) + penalty.shape)
    start = observation.pixels if warm_start is None else warm_start
    mean = prior_mean if jnp.iscomplexobj(prior_mean) else jnp.fft.rfft2(prior_mean)
    if isinstance(observation.blur, UniformBlur):
        return _solve_for_unseen(observation, observation.blur, mean, penalty, start, iterations)
    return _solve_for_scene(observation, mean, penalty, start, iterations)


def _solve_for_unseen(
    observation: Observation, blur: UniformBlur, mean: Array, penalty: Array, completed: Array, iterations: int
) -> DataStep:
    """With every pixel seen the solve is one FFT pair, so iterate on the unseen values u and not on x.

    u minimises ‖y + u − Hz‖²_W + Σ w/(1 − w)·u², with W = R/(|H|² + R). Unlike the equations in x, these are
    well conditioned, and each iteration leaves x exact for the picture y + u.
    """
    pixels, weight = observation.pixels, observation.weight
    free = weight < 0.999
    stiffness = jnp.where(free, weight / jnp.where(free, 1 - weight, 1), 0)
    inverse = 1 / (blur.power + penalty)
    misfit_weight = penalty * inverse
    unseen, typical = weight == 0, misfit_weight.mean((1, 2), keepdims=True)
    scaling = jnp.where(free & ~unseen, 1 / (typical + stiffness), 0)

    def precondition(residual: Array) -> Array:
        # W⁻¹ is the exact inverse inside a wide hole. Its peak is capped, since no hole is as wide as the picture.
        spread = apply_filter(jnp.where(unseen, residual, 0), 1 / (misfit_weight + 0.01 * typical))
        return jnp.where(unseen, spread, scaling * residual)

    def misfit(picture: Array) -> Array:
        return jnp.fft.rfft2(picture) - blur.spectrum * mean

    completed = _conjugate_gradients(
        lambda step: apply_filter(step, misfit_weight) + stiffness * step,
        precondition,
        completed,
        stiffness * (pixels - completed) - jnp.fft.irfft2(misfit_weight * misfit(completed), observation.grid),
        iterations,
    )
    if observation.clipped is not None:
        completed = jnp.where(observation.clipped, jnp.maximum(completed, pixels), completed)
    solution = mean + blur.spectrum.conj() * inverse * misfit(completed)
    return DataStep(jnp.fft.irfft2(solution, observation.grid), completed)


def _solve_for_scene(observation: Observation, mean: Array, penalty: Array, start: Array, iterations: int) -> DataStep:
    blur, weight = observation.blur, observation.weight
    # The mean spectrum is wrong where a local kernel has a zero, and at the frame's edge; trust it only so far.
    inverse = 1 / (blur.power + penalty + 1e-3)
    planes = _conjugate_gradients(
        lambda step: blur.adjoint(weight * blur(step)) + apply_filter(step, penalty),
        lambda residual: apply_filter(residual, inverse),
        start,
        jnp.fft.irfft2(penalty * (mean - jnp.fft.rfft2(start)), observation.grid)
        - blur.adjoint(weight * observation.residual(start)),
        4 * iterations,
    )
    return DataStep(planes, planes)


def _conjugate_gradients(
    operator: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    start: Array,
    residual: Array,
    iterations: int,
) -> Array:
    """Each plane's own solve, in a scan.

    lineax and jax.scipy differentiate implicitly, which is right only at convergence. These solves stop early on
    purpose, so the gradient has to pass through the iterations that were actually made.
    """

    def dot(left: Array, right: Array) -> Array:
        return jnp.sum(left * right, (1, 2), keepdims=True)

    def step(state: tuple[Array, Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array, Array], None]:
        solution, residual, direction, previous_norm = state
        preconditioned = precondition(residual)
        norm = dot(residual, preconditioned)
        direction = preconditioned + safe_divide(norm, previous_norm, tiny) * direction
        image = operator(direction)
        length = safe_divide(norm, dot(direction, image), tiny)
        return (solution + length * direction, residual - length * image, direction, norm), None

    tiny = float(jnp.finfo(start.dtype).eps) ** 2
    state = (start, residual, jnp.zeros_like(start), jnp.zeros_like(start[:, :1, :1]))
    return jax.lax.scan(step, state, length=iterations)[0][0]
