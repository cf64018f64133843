"""The PSF of a stack, in three dimensions."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ._arrays import float_dtype, is_concrete, namespace
from ._fourier import Shape
from ._kernels import AbstractPSF, resized
from ._operators import AbstractBlur, UniformBlur

_WIDEST_MARGIN = 32


class VolumePSF(AbstractPSF):
    """`kernel` is (z, y, x). An `Observation` that is given one takes its picture for a volume (Z, Y, X)."""

    kernel: Array | np.ndarray

    @property
    def stack(self) -> Any:
        return self.kernel[None]

    @property
    def table(self) -> Any:
        return self.kernel

    @property
    def sides(self) -> Shape:
        return self.kernel.shape

    @property
    def margins(self) -> Shape:
        """Half of what a picture gets, or less.

        A widefield PSF is as large as the stack, and whole margins would hold eight times its voxels. What reaches
        that far is smooth haze, and one unknown margin can stand for the haze from beyond both of two opposite faces.
        """
        return tuple(min(side - 1, side // 2 + 3, _WIDEST_MARGIN) for side in self.sides)

    def with_stack(self, stack: Any) -> "VolumePSF":
        return VolumePSF(stack[0])

    def normalised(self) -> Any:
        kernel = self.kernel.astype(float_dtype(self.kernel))
        return (kernel / kernel.sum())[None, None]

    def on_grid(self, grid: Shape, frame: tuple[slice, ...], dtype: np.dtype) -> AbstractBlur:
        kernel = resized(jnp.asarray(self.kernel, dtype), tuple(map(min, self.sides, grid, strict=True)))
        return UniformBlur(kernel[None] / kernel.sum(), grid)

    def for_crop(self, origin: Sequence[int], sides: Sequence[int], shape: Shape) -> "VolumePSF":
        return self

    def coarseness(self) -> float:
        return 0.0

    def public(self) -> Any:
        return self.kernel

    def in_focus(self) -> Any:
        """The plane with the highest peak. No plane of a stack has finer detail than this passes."""
        return self.kernel[self.kernel.max((1, 2)).argmax()]


def prepare_volume_psf(kernel: Any, shape: Shape) -> VolumePSF:
    """Without its background, normalised, and no larger than can matter to a volume of `shape`."""
    if kernel.ndim != 3 or 0 in kernel.shape:
        raise ValueError(f"the PSF of a volume must be (z, y, x), not of shape {kernel.shape}")
    kernel = kernel.astype(float_dtype(kernel))
    if is_concrete(kernel) and not np.isfinite(kernel).all():
        raise ValueError("the PSF is not finite: it holds NaN or infinity; replace those values")
    kernel = without_offset(kernel)
    if is_concrete(kernel):
        if not kernel.sum() > 1e-3 * np.abs(kernel).sum():
            raise ValueError("the PSF sums to zero or less; it must be a bright point on a dark ground")
        peak = np.unravel_index(kernel.argmax(), kernel.shape)
        if min(kernel.shape) > 2 and not any(peak) and kernel[tuple(n // 2 for n in kernel.shape)] < kernel.max() / 2:
            raise ValueError("the PSF's peak wraps round its corners; centre it with numpy.fft.fftshift")
    kernel = resized(kernel, tuple(min(own, 2 * side - 1) for own, side in zip(kernel.shape, shape, strict=True)))
    return VolumePSF(kernel / kernel.sum())


def without_offset(kernel: Any) -> Any:
    """A (z, y, x) PSF less the camera's offset, if it stands on one."""
    if min(kernel.shape[1:]) < 9:
        return kernel
    # The cone of light is narrowest in focus, so the corners of that plane show only the offset.
    xp, focus = namespace(kernel), VolumePSF(kernel).in_focus()
    corners = xp.stack([focus[rows, columns] for rows in np.s_[:2, -2:] for columns in np.s_[:2, -2:]])
    floor, scatter = corners.mean(), corners.std()
    # A box is as high there as in its middle, and a PSF's own faint wings are no floor.
    return kernel - xp.where((focus.max() - floor > 12 * scatter) & (floor > 2e-3 * focus.max()), floor, 0)
