from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ._arrays import safe_divide


def conjugate_gradients(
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
        return jnp.sum(left * right, range(1, start.ndim), keepdims=True)

    def step(state: tuple[Array, Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array, Array], None]:
        solution, residual, direction, previous_norm = state
        preconditioned = precondition(residual)
        norm = dot(residual, preconditioned)
        direction = preconditioned + safe_divide(norm, previous_norm, tiny) * direction
        image = operator(direction)
        length = safe_divide(norm, dot(direction, image), tiny)
        return (solution + length * direction, residual - length * image, direction, norm), None

    tiny = float(jnp.finfo(start.dtype).eps) ** 2
    state = (start, residual, jnp.zeros_like(start), jnp.zeros_like(dot(start, start)))
    return jax.lax.scan(step, state, length=iterations)[0][0]
