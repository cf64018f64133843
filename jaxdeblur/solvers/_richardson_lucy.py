"""Richardson–Lucy, accelerated, with the scene beyond the frame unknown, and with a rule for when to stop."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from equinox.internal import while_loop
from jaxtyping import Array

from ..inverse import Observation
from ..optics import safe_divide
from ._base import AbstractSolver, Restoration

_MOST_ITERATIONS = 150
_HELD_OUT = 13
"""One pixel in so many judges the iterations. A prime spreads them evenly along every axis."""
_LEAST_REACH = 1e-3
"""Of a point's light, how much must fall in the frame for the picture to say anything of it."""


class _State(NamedTuple):
    light: Array
    change: Array
    """What the last iteration added to the estimate before it."""
    direction: Array
    """The part of that which was not extrapolation."""
    inertia: Array
    done: Array
    best: "_Best"


class _Best(NamedTuple):
    light: Array
    misfit: Array
    iteration: Array


class RichardsonLucy(AbstractSolver):
    """x ← x · Hᵀ(w·y / Hx) / Hᵀw, in 2-D and 3-D (Richardson 1972; Lucy 1974).

    The weights w are 0 beyond the frame (Bertero and Boccacci 2005). Read noise is allowed for by adding its variance
    to both y and Hx (Snyder et al. 1993), and steps are extrapolated (Biggs and Andrews 1997).

    Args:
        iterations: how many. By default one pixel in 13 is left out until it is predicted no better, and then
            two more iterations use all.
        accelerated: with False these are the plain iterations, of which several times as many are needed.
    """

    iterations: int | None = eqx.field(default=None, static=True)
    accelerated: bool = eqx.field(default=True, static=True, kw_only=True)

    def __check_init__(self) -> None:
        if self.iterations is not None and self.iterations < 1:
            raise ValueError(f"iterations must be at least 1, or None to stop by itself, not {self.iterations}")

    def for_volumes(self) -> "RichardsonLucy":
        return self

    @eqx.filter_jit
    def __call__(self, observation: Observation) -> Restoration:
        return Restoration(observation.crop(self.on_grid(observation)), observation.noise)

    def on_grid(self, observation: Observation, first: Array | None = None) -> Array:
        """The planes after iterating from `first`, or from an even glow."""
        blur, pixels, variation = observation.blur, observation.pixels, observation.variation
        black, axes = observation.darkest(), tuple(range(1, pixels.ndim))
        trust, shift = jnp.broadcast_to(observation.weight, pixels.shape), 1e-3 * observation.noise
        if variation is not None:
            model = variation.noise_model
            trust, shift = (
                jnp.broadcast_to(variation.trust, pixels.shape),
                shift + safe_divide(model.read**2, model.gain),
            )
        counts = jnp.maximum(pixels - black + shift, 0)
        judges = trust * _held_out(observation)[None] * (self.iterations is None)
        weight = trust - judges
        reach = blur.adjoint(weight)

        def updated(light: Array, weight: Array, reach: Array) -> tuple[Array, Array]:
            expected, known = jnp.maximum(blur(light), 0) + shift, reach > _LEAST_REACH
            ratio = blur.adjoint(weight * counts / expected) / jnp.where(known, reach, 1)
            return light * jnp.where(known, jnp.maximum(ratio, 0), 1), expected

        def iterate(state: _State) -> _State:
            ahead = jnp.maximum(state.light + state.inertia * state.change, 0.1 * state.light)
            light, expected = updated(ahead, weight, reach)
            # Minus the log likelihood of the judges, less that of a perfect prediction, which keeps the sum small.
            misfit = jnp.sum(judges * (expected - counts + counts * jnp.log((counts + 1e-12) / expected)))
            direction = light - ahead
            inertia = safe_divide(jnp.sum(direction * state.direction), jnp.sum(state.direction**2))
            inertia = jnp.clip(inertia, 0, 0.95) * self.accelerated
            now, better = _Best(light, misfit, state.done), misfit <= state.best.misfit
            best = jax.tree.map(lambda new, old: jnp.where(better, new, old), now, state.best)
            return _State(light, light - state.light, direction, inertia, state.done + 1, best)

        mean = safe_divide(jnp.sum(trust * (pixels - black), axes, keepdims=True), trust.sum(axes, keepdims=True))
        none, zero = jnp.zeros_like(pixels), jnp.zeros((), pixels.dtype)
        light = none + jnp.maximum(mean if first is None else first - black, 1e-6)
        start = _State(light, none, none, zero, zero, _Best(none, zero + jnp.inf, zero))
        if self.iterations is not None:
            return (
                jax.lax.fori_loop(0, self.iterations, jax.checkpoint(lambda _, now: iterate(now)), start).light + black
            )
        last = while_loop(
            # Extrapolation makes the misfit ripple, so one rise is not yet the end.
            lambda state: state.done < 1.5 * state.best.iteration + 6,
            iterate,
            start,
            max_steps=_MOST_ITERATIONS,
            kind="checkpointed",
        )
        # Under a narrow PSF the judges are nearly all that is known of their own places, so they count in the end.
        whole = blur.adjoint(trust)
        return jax.lax.fori_loop(0, 2, lambda _, light: updated(light, trust, whole)[0], last.best.light) + black


def _held_out(observation: Observation) -> Array:
    axes = zip(observation.grid, observation.origin, (1, 5, 3), strict=False)
    places = jnp.meshgrid(*((np.arange(side) - start) * step for side, start, step in axes), indexing="ij", sparse=True)
    return sum(places, jnp.zeros((), places[0].dtype)) % _HELD_OUT == 0
