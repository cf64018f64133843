"""The compiled steps of blind estimation: sharp edges from a kernel, and a kernel from sharp edges."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from ..inverse import Observation, data_step
from ..optics import UniformBlur, gradient_power
from ..solvers import AbstractSolver
from ._kernel_fit import Fit, fit_kernel, gradients

_SPLITTING_STEPS, _REFILLING_STEPS = 13, 4


@jax.jit
def alternate(
    window: Float[Array, "H W"],
    kernel: Float[Array, "n n"],
    edge_costs: Float[Array, " rounds"],
    fit: Fit,
    recentre: ArrayLike = True,
) -> tuple[Array, Array]:
    """Alternate an L0 restoration with a kernel fit. NaN marks unseen pixels.

    Returns the kernel, and the mean of ‖k∗x − y‖² + λ‖∇x‖₀ at the start of each round.
    """
    observation = Observation(window, kernel, noise=0.01)

    def one_round(state: tuple[Array, Array], edge_cost: Array) -> tuple[tuple[Array, Array], Array]:
        kernel, completed = state
        current = eqx.tree_at(lambda o: o.blur, observation, UniformBlur(kernel[None], observation.grid))
        sharp, completed = _sparse_edges(current, completed, edge_cost)
        edges, seen = gradients(sharp), current.weight[0] > 0
        costs = current.residual(sharp)[0] ** 2 + edge_cost * (jnp.sum(edges**2, 0) > 1e-5)
        kernel = fit_kernel(current, edges, current.weight, kernel, fit, 40)
        return (jnp.where(recentre, _centred(kernel), kernel), completed), jnp.mean(costs, where=seen)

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
    return fit_kernel(observation, inside * gradients(planes), weight, kernel, fit, 80)


def _sparse_edges(observation: Observation, completed: Array, edge_cost: Array) -> tuple[Array, Array]:
    """Minimise ‖k∗x − y‖² + λ‖∇x‖₀ by half-quadratic splitting (Xu et al. 2011), starting from the photo."""
    roughness = gradient_power(observation.grid, completed.dtype)[None]
    inverse = jnp.where(roughness > 0, 1 / (roughness + 1e-12), 0)
    couplings = jnp.geomspace(2 * edge_cost, 300.0, _SPLITTING_STEPS)

    def split(state: tuple[Array, Array], coupling: Array, iterations: int) -> tuple[Array, Array]:
        slopes = gradients(state[0])
        down, across = jnp.where(jnp.sum(slopes**2, 0, keepdims=True) >= edge_cost / coupling, slopes, 0)
        target = jnp.fft.rfft2(jnp.roll(down, 1, 0) - down + jnp.roll(across, 1, 1) - across)[None] * inverse
        step = data_step(observation, target, coupling * roughness, warm_start=state[1], iterations=iterations)
        return step.planes, step.warm_start

    # Later steps barely move the blurred picture, so they leave its unseen part as it is.
    state = (completed, completed)
    state, _ = jax.lax.scan(lambda s, c: (split(s, c, 1), None), state, couplings[:_REFILLING_STEPS])
    sharp, _ = jax.lax.scan(lambda x, c: (split((x, state[1]), c, 0)[0], None), state[0], couplings[_REFILLING_STEPS:])
    return sharp, state[1]


def _centred(kernel: Array) -> Array:
    """With its centroid moved to the middle, by whole pixels."""
    size = len(kernel)
    offsets = jnp.arange(size, dtype=kernel.dtype) - size // 2
    corner = [size + jnp.round(kernel.sum(axis) @ offsets).astype(jnp.int32) for axis in (1, 0)]
    moved = jax.lax.dynamic_slice(jnp.pad(kernel, size), corner, (size, size))
    return moved / moved.sum()
