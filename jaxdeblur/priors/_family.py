"""Jin's family of priors (Eq. 39, Table 5): −log p(x) = φ(ξ), with φ concave and ξ quadratic in x."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..optics import as_parameter, to_opponent
from ._filters import filter_responses

# Colour varies less than brightness in photographs, so its gradients cost more.
_CHROMA_COST = 9.0


class AbstractConcavePrior(eqx.Module):
    """Supply `responses`, `squares` and `phi`; the bound that the solver needs comes from autodiff."""

    @abc.abstractmethod
    def responses(self, planes: Float[Array, "C *grid"]) -> Float[Array, "filters C *grid"]:
        """F_i x, for circular linear filters that treat the channels alike or rotate them."""

    @abc.abstractmethod
    def squares(self, responses: Float[Array, "filters C *grid"]) -> Any:
        """ξ: a pytree whose entries are sums of squares of single responses, each less a constant."""

    @abc.abstractmethod
    def phi(self, squares: Any) -> Float[Array, ""]:
        """φ: concave and non-decreasing."""

    def energy(self, planes: Float[Array, "C *grid"]) -> Float[Array, ""]:
        """−log p(x), up to a constant."""
        return self.phi(self.squares(self.responses(planes)))

    def bound(self, anchor: Float[Array, "filters C *grid"]) -> Callable[[Array], Array]:
        """ψ of Eq. 41: a quadratic in the responses that lies above the energy and touches it at `anchor`."""
        squares = self.squares(anchor)
        height, slopes = jax.value_and_grad(self.phi)(squares)

        def surrogate(responses: Array) -> Array:
            rises = jax.tree.map(
                lambda slope, new, old: jnp.sum(slope * (new - old)), slopes, self.squares(responses), squares
            )
            return height + sum(jax.tree.leaves(rises))

        return surrogate


class AbstractGradientPrior(AbstractConcavePrior):
    """A prior on ξ = ‖∇x(z)‖², one value a pixel, shared by the colour channels. Supply `phi` alone."""

    def responses(self, planes: Array) -> Array:
        planes = to_opponent(planes) * len(planes) ** 0.5
        return jnp.stack([jnp.roll(planes, -1, axis) - planes for axis in range(1, planes.ndim)])

    def squares(self, responses: Array) -> Float[Array, "*grid"]:
        costs = [1.0, _CHROMA_COST, _CHROMA_COST]
        slopes = zip(costs, *responses, strict=False)
        return functools.reduce(jnp.add, (cost * slope**2 for cost, *along in slopes for slope in along))


class Gaussian(AbstractGradientPrior):
    """φ = strength · Σ ξ. In Table 5, strength is 1/(2σ_x²), here for intensities that span 1."""

    strength: Float[Array, ""] | np.ndarray = eqx.field(default=25.0, converter=as_parameter)

    def phi(self, squares: Array) -> Array:
        return jnp.abs(self.strength) * squares.sum()


class TotalVariation(AbstractGradientPrior):
    """φ = strength · Σ √(ξ + softness²)."""

    strength: Float[Array, ""] | np.ndarray = eqx.field(default=6.6, converter=as_parameter)
    softness: Float[Array, ""] | np.ndarray = eqx.field(default=0.004, converter=as_parameter)

    def phi(self, squares: Array) -> Array:
        return jnp.abs(self.strength) * jnp.sqrt(squares + self.softness**2).sum()


class HyperLaplacian(AbstractGradientPrior):
    """φ = strength · Σ (ξ + softness²)^(power/2), for a power below 1."""

    strength: Float[Array, ""] | np.ndarray = eqx.field(default=4.7, converter=as_parameter)
    softness: Float[Array, ""] | np.ndarray = eqx.field(default=0.02, converter=as_parameter)
    power: float = eqx.field(default=0.7, static=True)

    def phi(self, squares: Array) -> Array:
        return jnp.abs(self.strength) * _power_sum(squares, self.softness, self.power)


class Sparsity(AbstractGradientPrior):
    """φ = strength · (Σ (ξ + softness²)^(power/2))^(1/power): Table 5's quasi-norm.

    Its effect grows with the picture's size, so `strength` has no default. `HyperLaplacian` has no such flaw.
    """

    strength: Float[Array, ""] | np.ndarray = eqx.field(converter=as_parameter)
    softness: Float[Array, ""] | np.ndarray = eqx.field(default=0.02, converter=as_parameter)
    power: float = eqx.field(default=0.7, static=True)

    def phi(self, squares: Array) -> Array:
        return jnp.abs(self.strength) * _power_sum(squares, self.softness, self.power) ** (1 / self.power)


def _power_sum(squares: Array, softness: ArrayLike, power: float) -> Array:
    return jnp.exp(power / 2 * jnp.log(squares + jnp.square(softness))).sum()


class Gumbel(AbstractConcavePrior):
    """Eq. 40: ‖x‖²/(2σ₀²) − Σ_ijk |w_ij| exp(−(F_ik x − μ_j)²/(2σ_j²)). It is concave only with no negative weight."""

    filters: Float[Array, "I n n"]
    weights: Float[Array, "I J"]
    centres: Float[Array, " J"]
    widths: Float[Array, " J"]
    sigma_0: Float[Array, ""] | np.ndarray = eqx.field(default=4.0, converter=as_parameter)

    def responses(self, planes: Array) -> Array:
        return jnp.concatenate([planes[None], filter_responses(self.filters, planes)])

    def squares(self, responses: Array) -> tuple[Array, Float[Array, "I J C H W"]]:
        centres, widths = (jnp.reshape(values, (1, -1, 1, 1, 1)) for values in (self.centres, self.widths))
        return responses[0] ** 2 / (2 * self.sigma_0**2), (responses[1:, None] - centres) ** 2 / (2 * widths**2)

    def phi(self, squares: tuple[Array, Array]) -> Array:
        return squares[0].sum() - jnp.sum(jnp.abs(self.weights)[:, :, None, None, None] * jnp.exp(-squares[1]))
