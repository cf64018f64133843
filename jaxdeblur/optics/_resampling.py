"""Moves a measured PSF to other voxels without widening it."""

from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float

from ._psf_arrays import Lengths, checked_voxel, normalised
from ._psf_checks import MAX_SIZE, without_background
from ._volume_psf import without_offset

_MAX_VOXELS = 2**27  # A gigabyte in float64.
_MARGIN = 6  # Dark voxels at each end, over which the spline's end conditions die away.


def resampled(psf: ArrayLike, voxel: Lengths, to_voxel: Lengths) -> Float[np.ndarray, "*sides"]:
    """A 2-D or 3-D `psf` that was measured with voxels of size `voxel`, as voxels of size `to_voxel` would see it.

    Both sizes are (z, y, x) or (y, x), in one unit. Each new voxel gets the light that falls within it, so the centre
    and the width are kept. A floor is removed. Finer voxels cannot bring back detail that was never measured.
    """
    kernel = np.asarray(psf, np.float64)
    old, new = checked_voxel(voxel, "voxel"), checked_voxel(to_voxel, "to_voxel")
    if not kernel.ndim == len(old) == len(new):
        raise ValueError(f"the PSF has shape {kernel.shape}; give one length for each axis, not {voxel} and {to_voxel}")
    if not (np.isfinite(kernel).all() and kernel.sum() > 0):
        raise ValueError("the PSF must be finite, with a positive sum; give a bright point on a dark ground")
    steps, kernel = new / old, _without_floor(kernel)
    # The slack keeps the rounding of a file's voxel size from adding an empty rim.
    sides = 2 * np.ceil((np.array(kernel.shape) // 2 + 0.5) / steps - 0.501) + 1
    if sides.max() > MAX_SIZE or sides.prod() > _MAX_VOXELS:
        raise ValueError(
            f"going from voxels of {voxel} to {to_voxel} makes the PSF too large; give both in one unit, or crop it"
        )
    result = rebinned(
        kernel, [step * (np.arange(side + 1) - side / 2) for step, side in zip(steps, sides, strict=True)]
    )
    return _tidied(result, kernel)


def centred(psf: ArrayLike) -> Float[np.ndarray, "*sides"]:
    """A lens's 2-D or 3-D `psf`, moved so that its core is at `shape // 2` to a fraction of a voxel.

    A restoration is shifted by as much as its PSF is off centre. Many programs centre a PSF with even sides between
    the two middle voxels, which is half a voxel off.
    """
    kernel = np.asarray(psf, np.float64)
    if kernel.ndim not in (2, 3) or not (np.isfinite(kernel).all() and kernel.max() > max(kernel.min(), 0)):
        raise ValueError("the PSF must be a finite 2-D or 3-D array, with a bright point on a dark ground")
    kernel = _without_floor(kernel)
    return _tidied(shifted(kernel, -_core_offset(kernel)), kernel)


def _without_floor(kernel: np.ndarray) -> np.ndarray:
    """Once its rim has been mixed with the dark beyond, a floor could no longer be told from light."""
    return without_background(kernel) if kernel.ndim == 2 else without_offset(kernel)


def _tidied(result: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Negative noise balances positive noise, and stays. The spline's own undershoot does not."""
    return normalised(np.maximum(result, 0) if kernel.min() >= -1e-6 * kernel.max() else result)


def between_voxels(kernel: np.ndarray) -> bool:
    """Whether its maker counted its centre as (side − 1) / 2, as PSF Generator and crops about a bead do."""
    if kernel.min() == kernel.max():
        return False
    offset, even = _core_offset(kernel), np.array(kernel.shape) % 2 == 0
    return bool(np.abs(offset).max() < 1 and np.any(even & (np.abs(offset + 0.5) < 0.25)))


def _core_offset(kernel: np.ndarray) -> np.ndarray:
    """From `shape // 2` to the centroid of the top of the peak. The wings of an aberrated PSF are lopsided."""
    top = np.maximum(kernel - kernel.min() - 0.15 * np.ptp(kernel), 0)
    return np.subtract(scipy.ndimage.center_of_mass(top), np.array(kernel.shape) // 2)


def shifted(kernel: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Moved by `offset` voxels."""
    return rebinned(kernel, [np.arange(n + 1) - n // 2 - 0.5 - by for n, by in zip(kernel.shape, offset, strict=True)])


def rebinned(kernel: np.ndarray, edges: Sequence[np.ndarray]) -> np.ndarray:
    """The light between each axis's `edges`, which are in voxels from the centre.

    It takes differences of a quintic spline through the running sum. The linear weights of `zoom_matrix` suit a
    streak, but would widen a spot of two or three pixels by several per cent, and restoring with that rings.
    """
    for side, cuts in zip(kernel.shape, edges, strict=True):
        knots = np.arange(-_MARGIN, side + _MARGIN + 1) - side // 2 - 0.5
        running_sum = scipy.interpolate.make_interp_spline(knots, np.tri(len(knots), side, -_MARGIN - 1), k=5)
        shares = np.diff(running_sum(np.clip(cuts, knots[0], knots[-1])), axis=0)
        kernel = np.tensordot(kernel, shares.astype(kernel.dtype), (0, 1))
    return kernel
