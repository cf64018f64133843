"""The interface of a solver, and the outer loop that they share."""

import abc
import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..inverse import Observation, data_step
from ..optics import DataStep, gradient_power

TYPICAL_NOISE = 0.01
"""Settings that depend on the noise are stated at this level."""


class Restoration(NamedTuple):
    """What a solver returns."""

    image: Array
    """The restored frame, with the shape and units of the observation's picture."""
    noise: Float[Array, ""]
    """The noise level that the solver ended with."""


class Trajectory(NamedTuple):
    """The estimate on the observation's grid, and the noise variance, at every iteration."""

    planes: Float[Array, "T C *grid"]
    variances: Float[Array, " T"]
    last: Float[Array, "C *grid"]
    """planes[-1]. Reading this instead lets the compiler drop the others."""

    def restoration(self, observation: Observation) -> Restoration:
        return Restoration(observation.crop(observation.physical(self.last)), jnp.sqrt(self.variances[-1]))


class AbstractSolver(eqx.Module):
    """An immutable set of settings and parameters that restores an observation of one channel or three (RGB)."""

    uses_examples: ClassVar[Literal["guide", "local priors"] | None] = None
    """What `deblur` makes of examples, to pass after the observation: a `Guide`, or priors from `LocalEPLL.learn`."""
    rebuilds_highlights: ClassVar[bool] = False
    """Whether the prior allows for lights far above white. If not, `deblur` leaves saturated ones as they are."""

    def for_volumes(self) -> "AbstractSolver | None":
        """The solver that does this one's job in 3-D, which may be itself, or None if there is none."""
        return None

    @abc.abstractmethod
    def __call__(self, observation: Observation) -> Restoration: ...


def tempered(variance: Array, tempering: float) -> Array:
    return variance * (TYPICAL_NOISE**2 / variance) ** tempering


def smooth_penalty(observation: Observation) -> Array:
    """The spectrum of a Gaussian prior on gradients that is a little too weak: it leaves detail, and some noise."""
    level = observation.noise / len(observation.pixels) ** 0.5 / TYPICAL_NOISE
    return 3e-3 * level**1.5 * gradient_power(observation.grid, observation.pixels.dtype)[None] + 1e-6


def smooth_start(observation: Observation) -> DataStep:
    """A first estimate, whose main use is to fill in the scene beyond the frame."""
    return data_step(observation, observation.pixels, smooth_penalty(observation), iterations=6)


def iterate[State](
    step: Callable[[State, Any], tuple[State, Any]], state: State, schedule: Any, observation: Observation
) -> tuple[State, Any]:
    """Scan `step` over `schedule`. Reverse mode recomputes each step rather than store it, except on small crops."""
    small = math.prod(observation.grid) <= (160**2 if len(observation.grid) == 2 else 48**3)
    return jax.lax.scan(step if small else jax.checkpoint(step, prevent_cse=False), state, schedule)
