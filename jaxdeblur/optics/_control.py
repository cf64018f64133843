"""Control flow for code that runs in NumPy on concrete values and in JAX on traced ones.

A picture's statistics take hundreds of small steps. NumPy runs them in milliseconds; XLA compiles them for seconds.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from equinox.internal import unvmap_any

from ._arrays import is_concrete, namespace


def when[Value](condition: Any, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """`then` runs only if it is needed, and under a concrete `condition` is not even compiled. `otherwise` is cheap."""
    if is_concrete(condition):
        return then() if condition else otherwise()

    def for_each() -> Value:
        return jax.tree.map(lambda *both: jnp.where(condition, *both), then(), otherwise())

    # Under vmap a plain cond would run both branches, even if no picture of the batch needs the costly one.
    return jax.lax.cond(unvmap_any(condition), for_each, otherwise)


def repeat[Value](step: Callable[[Value], Value], state: Value, times: int) -> Value:
    if not is_concrete(state):
        return jax.lax.scan(lambda state, _: (step(state), None), state, length=times)[0]
    for _ in range(times):
        state = step(state)
    return state


def each(function: Callable[[Any], Any], items: Any) -> Any:
    """An array of `function(item)` along the first axis."""
    return (
        namespace(items).stack([function(item) for item in items])
        if is_concrete(items)
        else jax.lax.map(function, items)
    )


def constant[Value](tree: Value) -> Value:
    """With no gradient."""
    return jax.tree.map(lambda leaf: leaf if is_concrete(leaf) else jax.lax.stop_gradient(leaf), tree)
