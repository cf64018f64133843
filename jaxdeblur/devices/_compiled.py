"""Compiled functions whose memory stays bounded, however many shapes they meet."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax

_KEPT = 12
"""Compilations for each function. Each holds some 20 MB and 400 memory maps, of which a process may have 65,530."""


def compiled_for_few_shapes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `equinox.filter_jit`, which keeps every compilation for ever, but it frees those used longest ago."""

    lock = threading.Lock()

    @functools.lru_cache(_KEPT)
    def compiled(static: tuple[Any, ...], structure: Any, shapes: Any) -> Callable[..., Any]:
        # JAX frees a compilation along with the function that it was made from, so each kind of call has its own.
        def solve(arrays: list[Any]) -> Any:
            return function(*jax.tree.unflatten(structure, eqx.combine(arrays, list(static))))

        return jax.jit(solve)

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        arrays = [leaf if eqx.is_array(leaf) else None for leaf in leaves]
        static = tuple(None if array is not None else leaf for leaf, array in zip(leaves, arrays, strict=True))
        # Two tiles that start together must get the same function, or each would compile its own.
        with lock:
            own = compiled(static, structure, tuple(getattr(array, "shape", None) for array in arrays))
        return own(arrays)

    return call
