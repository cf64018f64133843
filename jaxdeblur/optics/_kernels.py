"""A PSF as one kernel or a grid of them, and what can be read from either alike."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ._arrays import as_parameter, to_planes
from ._fourier import Shape, apply_filter, gaussian_spectrum


class PSFGrid(eqx.Module):
    """A blur that varies over the frame: `kernels` is (rows, columns, h, w), or (rows, columns, h, w, C).

    Kernel (i, j) is the picture of a point of light at the centre of cell (i, j) when the frame is cut into
    rows × columns equal cells. Between centres the PSF is interpolated linearly; beyond the outer ones it is constant.
    `window` is (top, left, height, width) of a picture as fractions of that frame, for pictures that are crops of it.
    """

    kernels: Array | np.ndarray
    window: Array | np.ndarray

    def __init__(self, kernels: ArrayLike, *, window: ArrayLike | None = None) -> None:
        self.kernels = kernels if isinstance(kernels, jax.Array) else np.asarray(kernels)
        self.window = as_parameter(np.array([0, 0, 1, 1]) if window is None else window)
        if self.kernels.ndim not in (4, 5):
            raise ValueError(f"a PSFGrid needs kernels of shape (rows, columns, h, w[, C]), not {self.kernels.shape}")


PSF = ArrayLike | PSFGrid


def kernel_shape(psf: PSF) -> Shape:
    height, width = psf.kernels.shape[2:4] if isinstance(psf, PSFGrid) else np.shape(psf)[:2]
    return height, width


def all_kernels(psf: PSF) -> Float[Array, "nodes #C h w"]:
    """Every kernel of `psf`, normalised."""
    stack = psf.kernels.reshape(-1, *psf.kernels.shape[2:]) if isinstance(psf, PSFGrid) else jnp.asarray(psf)[None]
    kernels = jax.vmap(to_planes)(stack)
    return kernels / kernels.sum((-2, -1), keepdims=True)


def coarseness(psf: PSF | None) -> Array | float:
    """How unlike a grid's neighbouring kernels are, up to 1. The true PSF between two is then unlike their mean."""
    if not isinstance(psf, PSFGrid) or psf.kernels.shape[:2] == (1, 1):
        return 0.0
    kernels, grid = all_kernels(psf), kernel_shape(psf)
    # Photos have little detail at the finest scale, so differences there matter less.
    kernels = apply_filter(kernels, gaussian_spectrum(1.0, grid, kernels.dtype)[None, None])
    kernels = kernels.reshape(*psf.kernels.shape[:2], -1)
    steps = jnp.concatenate([jnp.sum(jnp.diff(kernels, axis=axis) ** 2, -1).ravel() for axis in (0, 1)])
    return steps.mean() / (2 * jnp.sum(kernels**2, -1).mean())


def mean_kernel(psf: PSF) -> np.ndarray:
    """One 2-D kernel that stands for a concrete `psf`."""
    kernel = np.asarray(psf.kernels).mean((0, 1)) if isinstance(psf, PSFGrid) else np.asarray(psf)
    return kernel.reshape(*kernel.shape[:2], -1).mean(-1)


def resized(kernel: Any, shape: tuple[int, ...], *, axis: int = 0) -> Any:
    """Crop or pad the two axes from `axis` on to `shape`, keeping the centre at `shape // 2`."""
    crops, margins = [slice(None)] * kernel.ndim, [(0, 0)] * kernel.ndim
    for n, new in enumerate(shape, axis):
        old = kernel.shape[n]
        before = new // 2 - old // 2
        crops[n], margins[n] = slice(max(-before, 0), new - before), (max(before, 0), max(new - old - before, 0))
    return (np if isinstance(kernel, np.ndarray) else jnp).pad(kernel[tuple(crops)], margins)
