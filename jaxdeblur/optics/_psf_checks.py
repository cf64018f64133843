"""A user's PSF, checked, cleaned, and brought to one of a few sizes."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ._arrays import float_dtype, is_concrete
from ._kernels import PSF, PSFGrid, resized
from .psf import MAX_SIZE, background

# Few sizes mean few compilations. 29 and 65 fill the fast FFT sizes after 512.
_SIZES = (9, 19, 29, 45, 65, 97, 129, 193, 257, 385, 513, 769, MAX_SIZE)
MAX_GRID_KERNELS = 1024


def prepare_psf(psf: PSF, image_shape: tuple[int, ...]) -> Array | np.ndarray | PSFGrid:
    """Normalise `psf` and make it square about its centre. A concrete one loses its background and empty margins."""
    if isinstance(psf, PSFGrid):
        rows, columns, *kernel = psf.kernels.shape
        if not 1 <= rows * columns <= MAX_GRID_KERNELS:
            raise ValueError(f"a PSFGrid may hold 1 to {MAX_GRID_KERNELS} kernels, not {rows}×{columns}")
        kernels = _prepare_stack(psf.kernels.reshape(-1, *kernel), image_shape)
        return PSFGrid(kernels.reshape(rows, columns, *kernels.shape[1:]), window=psf.window)
    return _prepare_stack((psf if isinstance(psf, jax.Array) else np.asarray(psf))[None], image_shape)[0]


def _prepare_stack(kernels: Array | np.ndarray, image_shape: tuple[int, ...]) -> Array | np.ndarray:
    shape, channels = kernels.shape[1:], image_shape[2] if len(image_shape) == 3 else 1
    if len(shape) < 2:
        raise ValueError(
            f"the PSF is {len(shape)}-D, of shape {shape}; give a 2-D array, such as psf[None, :] for a row"
        )
    if len(shape) > 3 or (len(shape) == 3 and shape[2] not in (1, channels)):
        raise ValueError(
            f"the PSF has shape {shape} and the image {image_shape}, but restoration is 2-D: "
            "give (h, w), or (h, w, C) with one for each channel, and not a volume"
        )
    if 0 in shape or jnp.issubdtype(kernels.dtype, jnp.complexfloating) or kernels.dtype.kind in "OSU":
        raise ValueError(f"the PSF must hold real numbers, but has shape {shape} and dtype {kernels.dtype}")
    dtype = float_dtype(kernels)
    if len(shape) == 3 and shape[2] == 1:
        kernels = kernels[..., 0]
    spans = shape[:2]
    if is_concrete(kernels):
        planes = np.moveaxis(np.array(kernels, np.float64), (1, 2), (-2, -1))
        for index in np.ndindex(planes.shape[:-2]):
            planes[index] = _cleaned(planes[index])
        kernels, spans = _tight(np.moveaxis(planes, (-2, -1), (1, 2)))
    height, width = kernels.shape[1:3]
    if spans[0] > image_shape[0] or spans[1] > image_shape[1]:
        raise ValueError(
            f"the PSF ({spans[0]}×{spans[1]}) is wider than the image ({image_shape[0]}×{image_shape[1]}); "
            "check the order of the arguments, or crop the PSF"
        )
    if max(height, width) > MAX_SIZE:
        raise ValueError(f"the PSF ({height}×{width}) is past the limit of {MAX_SIZE} pixels a side; crop it")
    size = next(size for size in _SIZES if size >= max(height, width))
    return resized((kernels / kernels.sum((1, 2), keepdims=True)).astype(dtype), (size, size), axis=1)


def _cleaned(kernel: np.ndarray) -> np.ndarray:
    if not np.isfinite(kernel).all():
        raise ValueError("the PSF is not finite: it holds NaN or infinity; replace those values")
    if not kernel.any():
        raise ValueError("the PSF is all zero; give the picture of a point of light")
    kernel = kernel - background(kernel)
    if kernel.sum() <= 1e-3 * np.abs(kernel).sum():
        raise ValueError("the PSF sums to zero or less; it must be a bright point on a dark ground")
    if _wraps_round(np.maximum(kernel, 0)):
        raise ValueError("the PSF's peak wraps round its corners; centre it with numpy.fft.fftshift")
    return kernel / kernel.sum()


def _wraps_round(kernel: np.ndarray) -> bool:
    def variance(kernel: np.ndarray) -> float:
        profiles = [kernel.sum(axis) / kernel.sum() for axis in (0, 1)]
        return sum(p @ np.arange(len(p)) ** 2 - (p @ np.arange(len(p))) ** 2 for p in profiles)

    if min(kernel.shape) < 3 or kernel[kernel.shape[0] // 2, kernel.shape[1] // 2] > 0.3 * kernel.max():
        return False
    kernel = np.where(kernel > 0.02 * kernel.max(), kernel, 0)
    # A tightly cropped shake can be heavy at both ends, but then it seldom fills the first pixel too.
    ratio = 0.6 if kernel[0, 0] > 0.5 * kernel.max() and kernel[-1, 0] + kernel[0, -1] > 0 else 0.1
    return variance(np.fft.fftshift(kernel)) < ratio * variance(kernel) - 1e-9


def _tight(kernels: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Crop about the centre to what holds light, and give the extent of that light."""
    lit = (np.abs(kernels) > 1e-6 * kernels.max()).reshape(*kernels.shape[:3], -1).any((0, 3))
    crops, spans = [], []
    for places, side in zip(np.nonzero(lit), lit.shape, strict=True):
        radius = np.abs(places - side // 2).max()
        crops.append(slice(max(side // 2 - radius, 0), side // 2 + radius + 1))
        spans.append(int(np.ptp(places)) + 1)
    return kernels[:, crops[0], crops[1]], (spans[0], spans[1])
