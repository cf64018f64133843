"""The compiled steps of blind estimation: sharp edges from a kernel, and a kernel from sharp edges."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from ..optics import Observation, UniformBlur, data_step, fast_size, gradient_power, transfer
from ..solvers import AbstractSolver

_SPLITTING_STEPS, _REFILLING_STEPS = 13, 4


class Fit(NamedTuple):
    """How a kernel is fitted to sharp edges, for windows of 255² seen pixels; the first two scale with the area."""

    ridge: float
    sparsity: float
    cutoff: float
    """Taps whose 3×3 neighbourhood has less than about this share of the brightest one's light are dropped."""
    uncertainty: float = 0.0
    """The variance of the true edges about the given ones where the blur hid them, as a share of their own."""
    noise: float = 0.01
    recentre: bool = True

    def at(self, noise: float) -> "Fit":
        return self._replace(noise=max(float(noise), 0.003))


@jax.jit
def alternate(
    window: Float[Array, "H W"], kernel: Float[Array, "n n"], edge_costs: Float[Array, " rounds"], fit: Fit
) -> tuple[Array, Array]:
    """Alternate an L0 restoration with a kernel fit. NaN marks unseen pixels.

    Returns the kernel, and the mean of ‖k∗x − y‖² + λ‖∇x‖₀ at the start of each round.
    """
    observation = Observation(window, kernel, noise=0.01)

    def one_round(state: tuple[Array, Array], edge_cost: Array) -> tuple[tuple[Array, Array], Array]:
        kernel, completed = state
        current = eqx.tree_at(lambda o: o.blur, observation, UniformBlur(kernel[None], observation.grid))
        sharp, completed = _sparse_edges(current, completed, edge_cost)
        edges = jnp.sum(jnp.sum(_gradients(sharp) ** 2, 0) > 1e-5, where=current.weight[0] > 0)
        energy = (jnp.sum(current.weight * current.residual(sharp) ** 2) + edge_cost * edges) / (
            current.weight.sum() + 1
        )
        return (_fit_kernel(current, sharp, current.weight, kernel, fit, 40), completed), energy

    (kernel, _), energies = jax.lax.scan(one_round, (kernel, observation.pixels), edge_costs)
    return kernel, energies


@eqx.filter_jit
def restore_window(solver: AbstractSolver, window: ArrayLike, kernel: ArrayLike, noise: ArrayLike) -> Array:
    return solver(Observation(window, kernel, noise=noise)).image


@jax.jit
def fit_to_sharp(window: Array, sharp: Array, trust: Array, kernel: Array, fit: Fit) -> Array:
    """Fit the kernel to a restoration or an aligned example, weighing the photo's pixels by `trust`."""
    observation = Observation(window, kernel, noise=0.01)
    # Near the window's edge the photo holds light from beyond what `sharp` shows.
    reach = len(kernel) // 2
    weight = observation.weight * observation.embed(jnp.pad(trust[reach:-reach, reach:-reach], reach))
    planes, inside = observation.embed(sharp), observation.embed(jnp.pad(jnp.ones_like(sharp)[:-1, :-1], (0, 1)))
    return _fit_kernel(observation, planes, weight, kernel, fit._replace(recentre=False), 80, inside)


def _gradients(planes: Float[Array, "1 H W"]) -> Float[Array, "2 H W"]:
    return jnp.concatenate([jnp.roll(planes, -1, axis) - planes for axis in (1, 2)])


def _sparse_edges(observation: Observation, completed: Array, edge_cost: Array) -> tuple[Array, Array]:
    """Minimise ‖k∗x − y‖² + λ‖∇x‖₀ by half-quadratic splitting (Xu et al. 2011), starting from the photo."""
    roughness = gradient_power(observation.grid, completed.dtype)[None]
    inverse = jnp.where(roughness > 0, 1 / (roughness + 1e-12), 0)
    couplings = jnp.geomspace(2 * edge_cost, 300.0, _SPLITTING_STEPS)

    def split(state: tuple[Array, Array], coupling: Array, iterations: int) -> tuple[Array, Array]:
        gradients = _gradients(state[0])
        down, across = jnp.where(jnp.sum(gradients**2, 0, keepdims=True) >= edge_cost / coupling, gradients, 0)
        target = jnp.fft.rfft2(jnp.roll(down, 1, 0) - down + jnp.roll(across, 1, 1) - across)[None] * inverse
        step = data_step(observation, target, coupling * roughness, warm_start=state[1], iterations=iterations)
        return step.planes, step.warm_start

    # Later steps barely move the blurred picture, so they leave its unseen part as it is.
    state = (completed, completed)
    state, _ = jax.lax.scan(lambda s, c: (split(s, c, 1), None), state, couplings[:_REFILLING_STEPS])
    sharp, _ = jax.lax.scan(lambda x, c: (split((x, state[1]), c, 0)[0], None), state[0], couplings[_REFILLING_STEPS:])
    return sharp, state[1]


def _fit_kernel(
    observation: Observation,
    sharp: Array,
    weight: Array,
    kernel: Array,
    fit: Fit,
    steps: int,
    edges_within: Array | float = 1.0,
) -> Array:
    """Minimise ½‖w^½(k∗∇x − ∇y)‖² + ½·ridge·‖k‖² + sparsity·Σk over k ≥ 0 by FISTA.

    The weights enter through a bound that touches at `kernel`.
    """
    size, grid = len(kernel), observation.grid
    edges = jnp.fft.rfft2(edges_within * _gradients(sharp))
    weights = jnp.concatenate([jnp.minimum(weight, jnp.roll(weight, -1, axis)) for axis in (1, 2)])
    predicted = jnp.fft.irfft2(edges * transfer(kernel, grid)[None], grid)
    wanted = predicted + weights * (_gradients(observation.pixels) - predicted)

    def central(spectrum: Array, side: int) -> Array:
        return jnp.roll(jnp.fft.irfft2(spectrum.sum(0), grid), (side // 2, side // 2), (0, 1))[:side, :side]

    correlation = central(edges.conj() * jnp.fft.rfft2(wanted), size)
    # The normal equations need only the middle of the edges' autocorrelation, so FISTA's FFTs are small.
    small = fast_size(2 * size - 1), fast_size(2 * size - 1)
    power = edges.real**2 + edges.imag**2
    # A restoration lacks the detail that the blur hid. Left out, that variance draws the kernel towards a few spikes.
    damping = 0.01 * (fit.noise / 0.01) ** 2 * gradient_power(grid, power.dtype)[None]
    power = power + fit.uncertainty * power.mean() * damping / (observation.blur.power + damping + 1e-12)
    normal = transfer(central(power, 2 * size - 1), small).real
    area = weight.sum() / 255**2
    ridge, sparsity = fit.ridge * area, fit.sparsity * area
    rate = 1 / (normal.max() + ridge + 1e-9)

    def step(state: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], None]:
        kernel, ahead = state
        gradient = (
            jnp.fft.irfft2(normal * jnp.fft.rfft2(ahead, small), small)[:size, :size] + ridge * ahead - correlation
        )
        updated = jnp.maximum(ahead - rate * (gradient + sparsity), 0)
        return (updated, updated + index / (index + 3) * (updated - kernel)), None

    (fitted, _), _ = jax.lax.scan(step, (kernel, kernel), jnp.arange(steps, dtype=kernel.dtype))
    # Judging a tap with its neighbours drops lone specks and keeps faint trails.
    padded = jnp.pad(fitted, 1)
    local = sum(padded[a : a + size, b : b + size] for a in range(3) for b in range(3))
    fitted = jnp.where(
        local > jnp.minimum(fit.cutoff * jnp.clip(jnp.max(local), 0.1, 0.17) * min(31 / size, 1), 0.3 * jnp.max(local)),
        fitted,
        0,
    )
    fitted = jnp.where(fitted.sum() > 1e-3, fitted / (fitted.sum() + 1e-12), kernel)
    offsets = jnp.arange(size, dtype=kernel.dtype) - size // 2
    corner = [size + jnp.round(fit.recentre * (fitted.sum(axis) @ offsets)).astype(jnp.int32) for axis in (1, 0)]
    centred = jax.lax.dynamic_slice(jnp.pad(fitted, size), corner, (size, size))
    return centred / centred.sum()
