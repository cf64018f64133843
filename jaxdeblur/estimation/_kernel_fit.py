"""The kernel that takes a sharp picture to the photo: a weighted least-squares fit of their gradients."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..inverse import Observation
from ..optics import apply_filter, fast_size, gradient_power, transfer
from ..solvers import TYPICAL_NOISE


class Fit(NamedTuple):
    """How a kernel is fitted. `ridge` and `smoothness` are for 255² seen pixels, and grow with the area."""

    ridge: float
    smoothness: float = 0.0
    significance: float = 3.0
    """Away from the present kernel, a tap needs this many times the evidence that chance gives."""
    whitening: float = 0.6
    """The power of the Laplacian's spectrum that weighs the misfit. Without it, shading passes for faint trails."""
    uncertainty: float = 0.0
    """The variance of the true edges about the given ones where the blur hid them, as a share of their own."""
    noise: float = TYPICAL_NOISE

    def at(self, noise: float) -> "Fit":
        return self._replace(noise=max(float(noise), 0.003))


def gradients(planes: Float[Array, "1 H W"]) -> Float[Array, "2 H W"]:
    return jnp.concatenate([jnp.roll(planes, -1, axis) - planes for axis in (1, 2)])


def fit_kernel(
    observation: Observation, edges: Float[Array, "2 H W"], weight: Array, kernel: Array, fit: Fit, steps: int
) -> Array:
    """Minimise ½‖k∗edges − ∇y‖² in a weighted norm, plus the penalties of `fit`, over k ≥ 0.

    The pixels' weights enter through a bound that touches at `kernel`, which keeps the normal equations Toeplitz.
    """
    size, grid = len(kernel), observation.grid
    roughness = gradient_power(grid, edges.dtype)[None]
    spectra, present = jnp.fft.rfft2(edges), transfer(kernel, grid)[None]
    misfit = _trusted(gradients(observation.pixels) - jnp.fft.irfft2(spectra * present, grid), weight, roughness)
    level = fit.noise / TYPICAL_NOISE
    # Fine detail counts for more, up to the frequencies at which the noise takes over.
    emphasis = ((roughness + 0.02) / 0.32) ** fit.whitening / (1 + 0.7 * level * roughness) ** 2

    def lags(spectrum: Array) -> Array:
        """The middle of a correlation: all that a kernel of this size feels of it."""
        whole = jnp.fft.irfft2(jnp.sum(emphasis * spectrum, 0), grid)
        return jnp.roll(whole, (size - 1, size - 1), (0, 1))[: 2 * size - 1, : 2 * size - 1]

    power, inner = spectra.real**2 + spectra.imag**2, slice(size // 2, size // 2 + size)
    unexplained = lags(spectra.conj() * jnp.fft.rfft2(misfit))
    correlation = (unexplained + lags(power * present))[inner, inner]
    # A restoration lacks the detail that the blur hid. Left out, that variance draws the kernel towards a few spikes.
    damping = 0.01 * level**2 * roughness
    power = power + fit.uncertainty * power.mean() * damping / (observation.blur.power + damping + 1e-12)
    side, area = fast_size(2 * size - 1), weight.sum() / 255**2
    small = side, side
    penalty = area * (fit.ridge + fit.smoothness * gradient_power(small, power.dtype))
    nearby = _neighbourhood(kernel)
    threshold = (
        fit.significance * jnp.sqrt(jnp.mean(unexplained**2)) / (1 + nearby / (0.023 * jnp.sum(nearby * kernel)))
    )
    fitted = _non_negative_solve(transfer(lags(power), small).real + penalty, correlation - threshold, kernel, steps)
    fitted = jnp.where(_neighbourhood(fitted) > 1e-3 * min(31 / size, 1), fitted, 0)
    return jnp.where(fitted.sum() > 1e-3, fitted / (fitted.sum() + 1e-12), kernel)


def _trusted(misfit: Array, weight: Array, roughness: Array) -> Array:
    """`misfit` times each gradient's weight, which falls where the model fails, as beside a light."""
    weights = jnp.concatenate([jnp.minimum(weight, jnp.roll(weight, -1, axis)) for axis in (1, 2)])
    local = jnp.abs(apply_filter(jnp.sum(weights * misfit**2, 0, keepdims=True), jnp.exp(-3 * roughness)))
    return weights * misfit / (1 + 0.2 * local * weight.sum() / (local.sum() + 1e-12))


def _neighbourhood(kernel: Array) -> Array:
    """The light in each 3×3. Judging a tap with its neighbours drops lone specks and keeps faint trails."""
    return jax.lax.reduce_window(kernel, 0.0, jax.lax.add, (3, 3), (1, 1), "SAME")


def _non_negative_solve(normal: Array, target: Array, start: Array, steps: int) -> Array:
    """Minimise ½kᵀAk − targetᵀk over k ≥ 0 by FISTA. `normal` is A's spectrum on a square grid twice as wide as k."""
    size, grid, rate = len(start), (len(normal),) * 2, 1 / (normal.max() + 1e-9)

    def step(state: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], None]:
        kernel, ahead = state
        gradient = jnp.fft.irfft2(normal * jnp.fft.rfft2(ahead, grid), grid)[:size, :size] - target
        updated = jnp.maximum(ahead - rate * gradient, 0)
        return (updated, updated + index / (index + 3) * (updated - kernel)), None

    return jax.lax.scan(step, (start, start), jnp.arange(steps, dtype=start.dtype))[0][0]
