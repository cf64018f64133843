"""Circular filters on a solver's grid. A spectrum has the layout of `rfft2`: (..., H, W // 2 + 1)."""

import itertools

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

Shape = tuple[int, int]


def fast_size(length: int) -> int:
    """The next multiple of 4 made of the factors 2, 3 and 5. Other lengths make FFTs up to three times slower."""
    # scipy.fft.next_fast_len would add its import, a tenth of a second, to every command.
    return 4 * next(n for n in itertools.count(max(-(-int(length) // 4), 1)) if 30**30 % n == 0)


def transfer(kernel: Array, grid: Shape) -> Array:
    """The spectrum of circular convolution with `kernel` (..., h, w), whose centre is at `shape // 2`."""
    height, width = kernel.shape[-2:]
    padded = jnp.pad(kernel, [(0, 0)] * (kernel.ndim - 2) + [(0, grid[0] - height), (0, grid[1] - width)])
    return jnp.fft.rfft2(jnp.roll(padded, (-(height // 2), -(width // 2)), (-2, -1)))


def apply_filter(planes: Array, spectrum: Array) -> Array:
    transformed = jnp.fft.rfft2(planes)
    return jnp.fft.irfft2(transformed * spectrum, planes.shape[-2:])


def frequencies(grid: Shape, dtype: DTypeLike) -> tuple[Array, Array]:
    """Vertical and horizontal frequencies in radians a pixel, shaped to broadcast to a spectrum."""
    rows, columns = jnp.fft.fftfreq(grid[0], dtype=dtype), jnp.fft.rfftfreq(grid[1], dtype=dtype)
    return 2 * jnp.pi * rows[:, None], 2 * jnp.pi * columns[None, :]


def gradient_power(grid: Shape, dtype: DTypeLike) -> Array:
    """The spectrum of ∇ᵀ∇ for circular forward differences."""
    vertical, horizontal = frequencies(grid, dtype)
    return 4 * jnp.sin(vertical / 2) ** 2 + 4 * jnp.sin(horizontal / 2) ** 2


def gaussian_spectrum(sigma: float, grid: Shape, dtype: DTypeLike) -> Array:
    vertical, horizontal = frequencies(grid, dtype)
    return jnp.exp(-0.5 * (sigma * vertical) ** 2) * jnp.exp(-0.5 * (sigma * horizontal) ** 2)
