"""The Gaussian prior on gradients, whose bound is exact: one data step."""

import equinox as eqx
import jax.numpy as jnp

from ..inverse import Observation, data_step
from ..optics import gradient_power
from ..priors import Gaussian
from ._base import AbstractSolver, Restoration, tempered


class Wiener(AbstractSolver):
    """Minimise ‖Hx − y‖²/(2σ²) + strength · ‖∇x‖² (Jin, Table 5, first row), each channel alike.

    `tempering` is as for `Majorisation`, and `iterations` are those that find the scene beyond the frame.
    """

    prior: Gaussian = eqx.field(default_factory=Gaussian)
    tempering: float = eqx.field(default=0.25, static=True, kw_only=True)
    iterations: int = eqx.field(default=7, static=True, kw_only=True)

    def for_volumes(self) -> "Wiener":
        return self

    @eqx.filter_jit
    def __call__(self, observation: Observation) -> Restoration:
        variance = tempered(observation.noise**2, self.tempering)
        roughness = gradient_power(observation.grid, variance.dtype)
        penalty = 2 * jnp.abs(self.prior.strength) * variance * roughness
        step = data_step(observation, jnp.zeros_like(observation.pixels), penalty, iterations=self.iterations)
        return Restoration(observation.crop(observation.physical(step.planes)), observation.noise)
