"""A user's PSF, checked, cleaned, and brought to one of a few sizes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ._arrays import float_dtype, is_concrete, namespace
from ._kernels import PSF, AbstractPSF, as_psf, resized

MAX_SIZE = 1023
"""The longest side of a PSF, after its empty margins are cropped."""

# Few sizes mean few compilations. 29 and 65 fill the fast FFT sizes after 512.
_SIZES = (9, 19, 29, 45, 65, 97, 129, 193, 257, 385, 513, 769, MAX_SIZE)


def check_psf_shape(psf: AbstractPSF, image_shape: tuple[int, ...] | None) -> None:
    """Without `image_shape`, any number of channels passes."""
    shape, dtype = psf.stack.shape[1:], psf.stack.dtype
    if len(shape) < 2:
        raise ValueError(
            f"the PSF is {len(shape)}-D, of shape {shape}; give a 2-D array, such as psf[None, :] for a row"
        )
    if len(shape) > 3 or (len(shape) == 3 and image_shape is not None and shape[2] not in (1, *image_shape[2:])):
        raise ValueError(
            f"the PSF has shape {shape}, but restoration is 2-D: "
            "give (h, w), or (h, w, C) with one for each of the image's channels, and not a volume"
        )
    if 0 in shape or jnp.issubdtype(dtype, jnp.complexfloating) or dtype.kind in "OSU":
        raise ValueError(f"the PSF must hold real numbers, but has shape {shape} and dtype {dtype}")


def prepare_psf(psf: PSF, image_shape: tuple[int, ...]) -> AbstractPSF:
    """Without its background, normalised, and square about its centre. A concrete PSF loses its empty margins."""
    psf = as_psf(psf)
    check_psf_shape(psf, image_shape)
    dtype, concrete = float_dtype(psf.stack), is_concrete(psf.stack)
    given = np.asarray(psf.stack, np.float64) if concrete else psf.stack.astype(dtype)
    xp = namespace(given)
    planes = xp.moveaxis(given.reshape(*given.shape[:3], -1), 3, 1)
    each = planes.reshape(-1, *psf.sides)
    each = np.array([_checked(kernel) for kernel in each]) if concrete else jax.vmap(without_background)(each)
    kernels, spans = xp.moveaxis(each.reshape(planes.shape), 1, 3), psf.sides
    if kernels.shape[3] == 1:
        kernels = kernels[..., 0]
    if concrete:
        kernels, spans = _tight(kernels)
    height, width = kernels.shape[1:3]
    if spans[0] > image_shape[0] or spans[1] > image_shape[1]:
        raise ValueError(
            f"the PSF ({spans[0]}×{spans[1]}) is wider than the image ({image_shape[0]}×{image_shape[1]}); "
            "check the order of the arguments, or crop the PSF"
        )
    if max(height, width) > MAX_SIZE:
        raise ValueError(f"the PSF ({height}×{width}) is past the limit of {MAX_SIZE} pixels a side; crop it")
    size = next(size for size in _SIZES if size >= max(height, width))
    return psf.with_stack(resized((kernels / kernels.sum((1, 2), keepdims=True)).astype(dtype), (size, size), axis=1))


def ring(array: Any, depth: int) -> Any:
    """The values that lie `depth` pixels in from the rim."""
    inside = array[depth : array.shape[0] - depth, depth : array.shape[1] - depth]
    return namespace(array).concatenate([inside[0], inside[-1], inside[1:-1, 0], inside[1:-1, -1]])


def without_background(kernel: Any) -> Any:
    """Less the constant floor under it, if it has one. A box or a wide Gaussian is not on a floor."""
    if min(kernel.shape) < 5:
        return kernel
    xp, low, high = namespace(kernel), kernel.min(), kernel.max()
    lowest = kernel <= low + 1e-6 * (high - low)
    outer, inner = xp.median(ring(kernel, 0)), xp.median(ring(kernel, 1))
    scatter = xp.median(xp.abs(ring(kernel, 0) - outer))
    level = (xp.abs(inner - outer) <= xp.maximum(0.05 * xp.abs(outer), 0.7 * scatter)) & (high - outer > 12 * scatter)
    exact = lowest.sum() >= max(0.1 * kernel.size, 8)
    floor = xp.where(exact, xp.mean(kernel, where=lowest), xp.where(level, outer, 0))
    return kernel - xp.where(high - low > 1e-6 * xp.abs(high), floor, 0)


def _checked(kernel: np.ndarray) -> np.ndarray:
    if not np.isfinite(kernel).all():
        raise ValueError("the PSF is not finite: it holds NaN or infinity; replace those values")
    if not kernel.any():
        raise ValueError("the PSF is all zero; give the picture of a point of light")
    kernel = without_background(kernel)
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
    return bool(variance(np.fft.fftshift(kernel)) < ratio * variance(kernel) - 1e-9)


def _tight(kernels: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Crop about the centre to what holds light, and give the extent of that light."""
    lit = (np.abs(kernels) > 1e-6 * kernels.max()).reshape(*kernels.shape[:3], -1).any((0, 3))
    crops, spans = [], []
    for places, side in zip(np.nonzero(lit), lit.shape, strict=True):
        radius = np.abs(places - side // 2).max()
        crops.append(slice(max(side // 2 - radius, 0), side // 2 + radius + 1))
        spans.append(int(np.ptp(places)) + 1)
    return kernels[:, crops[0], crops[1]], (spans[0], spans[1])
