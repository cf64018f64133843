"""Extremes and means over square neighbourhoods of planes (C, H, W)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.lib.stride_tricks import sliding_window_view

from ._arrays import namespace


def local_maximum(planes: Any, side: int) -> Any:
    """Of numbers or of booleans."""
    least = False if planes.dtype == bool else -np.inf
    for axis in (1, 2):
        window = [side if n == axis else 1 for n in range(3)]
        if isinstance(planes, np.ndarray):
            padded = np.pad(planes, [(n // 2, n // 2) for n in window], constant_values=least)
            planes = functools.reduce(np.maximum, np.moveaxis(sliding_window_view(padded, side, axis), -1, 0))
        else:
            planes = jax.lax.reduce_window(planes, least, jax.lax.max, window, (1, 1, 1), "SAME")
    return planes


def local_minimum(planes: Any, side: int) -> Any:
    return -local_maximum(-planes, side)


def local_mean(planes: Array, side: int) -> Array:
    """On a circular grid of any dimensions."""
    for axis in range(1, planes.ndim):
        planes = functools.reduce(jnp.add, shifts(planes, side, axis)) / side
    return planes


def shifts(planes: Any, count: int, axis: int) -> list[Any]:
    """`count` circular shifts about none. As slices of one padded copy they compile to fewer kernels than rolls."""
    axis, side = axis % planes.ndim, planes.shape[axis]
    padded = namespace(planes).pad(planes, [(count // 2 * (n == axis),) * 2 for n in range(planes.ndim)], "wrap")
    return [padded[(slice(None),) * axis + (slice(n, n + side),)] for n in range(count)]


def feather(box: tuple[slice, ...], shape: tuple[int, ...], width: float) -> np.ndarray:
    """Weights for `box` that fall to 0 towards those of its sides that lie inside an array of `shape`."""

    def ramp(span: slice, side: int) -> np.ndarray:
        start, stop, _ = span.indices(side)
        places = np.arange(start, stop, dtype=np.float32) + 0.5
        depth = np.minimum(places - (start or -width), (stop if stop < side else side + width) - places)
        return np.sin(np.pi / 2 * np.minimum(depth / width, 1)) ** 2

    return functools.reduce(np.multiply.outer, map(ramp, box, shape, strict=False))
