"""Circular filters on a grid of two or three dimensions. A spectrum has the layout of `rfftn` over the grid's axes."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

Shape = tuple[int, ...]


def fast_size(length: int | np.integer) -> int:
    """The next multiple of 4 made of the factors 2, 3 and 5. Other lengths make FFTs up to three times slower."""
    # scipy.fft.next_fast_len would add its import, a tenth of a second, to every command.
    return 4 * next(n for n in itertools.count(max(-(-int(length) // 4), 1)) if 30**30 % n == 0)


def to_spectrum(planes: Array, dimensions: int = 2) -> Array:
    return jnp.fft.rfftn(planes, axes=range(-dimensions, 0))


def from_spectrum(spectrum: Array, grid: Shape) -> Array:
    return jnp.fft.irfftn(spectrum, grid, axes=range(-len(grid), 0))


def transfer(kernel: Array, grid: Shape) -> Array:
    """The spectrum of circular convolution with `kernel`, over its last axes and centred at `shape // 2`."""
    sides = kernel.shape[-len(grid) :]
    margins = [(0, whole - side) for whole, side in zip(grid, sides, strict=True)]
    padded = jnp.pad(kernel, [(0, 0)] * (kernel.ndim - len(grid)) + margins)
    return to_spectrum(jnp.roll(padded, [-(side // 2) for side in sides], range(-len(grid), 0)), len(grid))


def apply_filter(planes: Array, spectrum: Array, dimensions: int = 2) -> Array:
    return from_spectrum(to_spectrum(planes, dimensions) * spectrum, planes.shape[-dimensions:])


def frequencies(grid: Shape, dtype: DTypeLike) -> list[Array]:
    """Each axis's frequencies in radians a pixel, shaped to broadcast to a spectrum."""
    cycles = [*(jnp.fft.fftfreq(side, dtype=dtype) for side in grid[:-1]), jnp.fft.rfftfreq(grid[-1], dtype=dtype)]
    return [2 * jnp.pi * along for along in jnp.meshgrid(*cycles, indexing="ij", sparse=True)]


def gradient_power(grid: Shape, dtype: DTypeLike) -> Array:
    """The spectrum of ∇ᵀ∇ for circular forward differences."""
    return functools.reduce(jnp.add, (4 * jnp.sin(along / 2) ** 2 for along in frequencies(grid, dtype)))


def gaussian_spectrum(sigma: float, grid: Shape, dtype: DTypeLike) -> Array:
    return functools.reduce(jnp.multiply, (jnp.exp(-0.5 * (sigma * along) ** 2) for along in frequencies(grid, dtype)))


def smoothed(planes: Array, sigma: float) -> Array:
    """Planes (C, *grid) through a circular Gaussian."""
    return apply_filter(planes, gaussian_spectrum(sigma, planes.shape[1:], planes.dtype)[None], planes.ndim - 1)
