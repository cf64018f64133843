"""A PSF as one kernel or a grid of them. Both answer the same questions, so no other code asks which it has."""

import abc
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from ._arrays import as_parameter, float_dtype, is_concrete, namespace
from ._fourier import Shape, apply_filter, gaussian_spectrum
from ._operators import AbstractBlur, UniformBlur, VaryingBlur

MAX_GRID_KERNELS = 1024


class AbstractPSF(eqx.Module):
    @property
    @abc.abstractmethod
    def stack(self) -> Any:
        """Every kernel as it was given: (nodes, h, w), or (nodes, h, w, C)."""

    @property
    @abc.abstractmethod
    def table(self) -> Any:
        """The one array that a file holds of it."""

    @abc.abstractmethod
    def with_stack(self, stack: Any) -> "AbstractPSF": ...

    @abc.abstractmethod
    def on_grid(self, grid: Shape, frame: tuple[slice, ...], dtype: np.dtype) -> AbstractBlur:
        """The operator on a circular grid in which the picture occupies `frame`."""

    @abc.abstractmethod
    def for_crop(self, origin: Sequence[int], sides: Sequence[int], shape: Shape) -> "AbstractPSF":
        """As seen by a crop of a picture of `shape`. Crops of one size get arrays of one size."""

    @abc.abstractmethod
    def coarseness(self) -> Array | float:
        """How unlike neighbouring kernels are, up to 1. The true PSF between two is then unlike their mean."""

    @abc.abstractmethod
    def public(self) -> Any:
        """In the form that users pass and receive."""

    @property
    def sides(self) -> Shape:
        return self.stack.shape[1:3]

    @property
    def margins(self) -> Shape:
        """How much larger than the frame a circular grid must be, so that no light wraps round into it."""
        return tuple(side - 1 for side in self.sides)

    def normalised(self) -> Any:
        """(nodes, #C, h, w), each summing to one."""
        stack = self.stack
        kernels = namespace(stack).moveaxis(stack.reshape(*stack.shape[:3], -1), -1, 1).astype(float_dtype(stack))
        return kernels / kernels.sum((-2, -1), keepdims=True)

    def channels(self, part: slice) -> "AbstractPSF":
        return self.with_stack(self.stack[..., part]) if self.stack.ndim == 4 else self

    def resized(self, sides: Shape) -> "AbstractPSF":
        return self.with_stack(resized(self.stack, sides, axis=1))

    def mean_kernel(self) -> np.ndarray:
        """One 2-D kernel that stands for a concrete PSF."""
        return np.asarray(self.stack).reshape(len(self.stack), *self.sides, -1).mean((0, 3))


class UniformPSF(AbstractPSF):
    kernel: Array | np.ndarray

    @property
    def stack(self) -> Any:
        return self.kernel[None]

    @property
    def table(self) -> Any:
        return self.kernel

    def with_stack(self, stack: Any) -> "UniformPSF":
        return UniformPSF(stack[0])

    def on_grid(self, grid: Shape, frame: tuple[slice, ...], dtype: np.dtype) -> AbstractBlur:
        return UniformBlur(jnp.asarray(self.normalised()[0], dtype), grid)

    def for_crop(self, origin: Sequence[int], sides: Sequence[int], shape: Shape) -> "AbstractPSF":
        return self

    def coarseness(self) -> float:
        return 0.0

    def public(self) -> Any:
        return self.kernel


class PSFGrid(AbstractPSF):
    """A blur that varies over the frame: `kernels` is (rows, columns, h, w), or (rows, columns, h, w, C).

    Kernel (i, j) is the picture of a point of light at the centre of cell (i, j) when the frame is cut into
    rows × columns equal cells. Between centres the PSF is interpolated linearly; beyond the outer ones it is constant.
    `window` is (top, left, height, width) of a picture as fractions of that frame, for pictures that are crops of it.
    """

    kernels: Array | np.ndarray
    window: Array | np.ndarray

    def __init__(self, kernels: Any, *, window: ArrayLike | None = None) -> None:
        self.kernels = kernels if isinstance(kernels, jax.Array) else np.asarray(kernels)
        self.window = as_parameter(np.array([0, 0, 1, 1]) if window is None else window)
        if self.kernels.ndim not in (4, 5):
            raise ValueError(f"a PSFGrid needs kernels of shape (rows, columns, h, w[, C]), not {self.kernels.shape}")
        rows, columns = self.kernels.shape[:2]
        if not 1 <= rows * columns <= MAX_GRID_KERNELS:
            raise ValueError(f"a PSFGrid may hold 1 to {MAX_GRID_KERNELS} kernels, not {rows}×{columns}")

    @property
    def stack(self) -> Any:
        return self.kernels.reshape(-1, *self.kernels.shape[2:])

    @property
    def table(self) -> Any:
        return self.kernels

    def with_stack(self, stack: Any) -> "PSFGrid":
        return PSFGrid(stack.reshape(*self.kernels.shape[:2], *stack.shape[1:]), window=self.window)

    def on_grid(self, grid: Shape, frame: tuple[slice, ...], dtype: np.dtype) -> AbstractBlur:
        def windows(axis: int) -> Array:
            span, count = frame[axis], self.kernels.shape[axis]
            across = (jnp.arange(grid[axis], dtype=dtype) + 0.5 - span.start) / (span.stop - span.start)
            place = jnp.clip((self.window[axis] + across * self.window[axis + 2]) * count - 0.5, 0, count - 1)
            return jnp.maximum(0, 1 - jnp.abs(place[None] - jnp.arange(count, dtype=dtype)[:, None])).astype(dtype)

        rows, columns = self.kernels.shape[:2]
        down, across = jnp.repeat(windows(0), columns, 0), jnp.tile(windows(1), (rows, 1))
        return VaryingBlur(jnp.asarray(self.normalised(), dtype), down, across)

    def for_crop(self, origin: Sequence[int], sides: Sequence[int], shape: Shape) -> "PSFGrid":
        """Only the kernels around the crop are kept."""
        kernels, window = self.kernels, [self.window[n] for n in range(4)]
        for axis, (corner, side) in enumerate(zip(origin, sides, strict=True)):
            total, pixel = kernels.shape[axis], window[axis + 2] / shape[axis]
            start, first = window[axis] + corner * pixel, 0
            count = min(int(side * pixel * total) + 3, total) if is_concrete(pixel) else total
            if count < total:
                first = int(np.clip(np.floor(start * total - 0.5), 0, total - count))
                kernels = kernels[(slice(None),) * axis + (slice(first, first + count),)]
            window[axis], window[axis + 2] = (start * total - first) / count, side * pixel * total / count
        return PSFGrid(kernels, window=namespace(window).asarray(window, np.float32))

    def coarseness(self) -> Array | float:
        if len(self.stack) == 1:
            return 0.0
        kernels = jnp.asarray(self.normalised())
        # Photos have little detail at the finest scale, so differences there matter less.
        kernels = apply_filter(kernels, gaussian_spectrum(1.0, self.sides, kernels.dtype)[None, None])
        kernels = kernels.reshape(*self.kernels.shape[:2], -1)
        steps = jnp.concatenate([jnp.sum(jnp.diff(kernels, axis=axis) ** 2, -1).ravel() for axis in (0, 1)])
        return steps.mean() / (2 * jnp.sum(kernels**2, -1).mean())

    def public(self) -> Any:
        return self


PSF = ArrayLike | AbstractPSF


def as_psf(psf: Any) -> AbstractPSF:
    if isinstance(psf, AbstractPSF):
        return psf
    return UniformPSF(psf if isinstance(psf, jax.Array) else np.asarray(psf))


def resized(kernel: Any, shape: Shape, *, axis: int = 0) -> Any:
    """Crop or pad the axes from `axis` on to `shape`, keeping the centre at `shape // 2`."""
    crops, margins = [slice(None)] * kernel.ndim, [(0, 0)] * kernel.ndim
    for n, new in enumerate(shape, axis):
        old = kernel.shape[n]
        before = new // 2 - old // 2
        crops[n], margins[n] = slice(max(-before, 0), new - before), (max(before, 0), max(new - old - before, 0))
    return namespace(kernel).pad(kernel[tuple(crops)], margins)


def zoom_matrix(old: int, new: int, zoom: Any) -> Any:
    """Resamples one axis of a kernel about its centre, for a picture `zoom` times as large. It does not normalise."""
    xp = namespace(zoom)
    places = (np.arange(new, dtype=np.float32) - new // 2)[:, None] / zoom
    return xp.maximum(0, 1 - xp.abs(places - (np.arange(old, dtype=np.float32) - old // 2)[None]) * xp.minimum(zoom, 1))
