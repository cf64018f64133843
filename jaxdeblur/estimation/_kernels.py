"""Small steps on square kernels of odd size, on the host."""

import cv2
import numpy as np
from jaxtyping import ArrayLike

from ..matching import smoothed
from ..optics import resized, zoom_matrix

_BURIED = 0.011
"""Detail of which a blur passes less is under the noise of an 8-bit photo."""


def rescaled(kernel: np.ndarray, zoom: float, size: int) -> np.ndarray:
    """The kernel for a picture `zoom` times as large, in a `size` × `size` array."""
    shares = zoom_matrix(len(kernel), size, zoom)
    result = shares @ kernel @ shares.T
    # A size too small for the blur may hold none of it, and then one point is left.
    result[size // 2, size // 2] += 1e-12
    return (result / result.sum()).astype(np.float32)


def pruned(kernel: ArrayLike) -> np.ndarray:
    """Without the islands that hold little of its light: a scene's texture leaves many of those."""
    taps = np.asarray(kernel)
    labels = cv2.connectedComponents((taps > 0).astype(np.uint8))[1].astype(int)
    masses = np.bincount(labels.ravel(), taps.ravel())
    kept = taps * (masses >= min(0.015, masses.max()))[labels]
    return kept / kept.sum()


def core_share(kernel: np.ndarray) -> float:
    """The most light in any square an eighth of the kernel's length across."""
    side = max(extent(kernel, 0.9) // 8, 1) | 1
    return float(cv2.boxFilter(kernel, -1, (side, side), normalize=False).max())


def extent(kernel: np.ndarray, share: float) -> int:
    """The side of the centred square that holds `share` of the kernel's light."""
    offsets = np.abs(np.arange(len(kernel)) - len(kernel) // 2)
    within = np.cumsum(np.bincount(np.maximum.outer(offsets, offsets).ravel(), kernel.ravel()))
    return 2 * int(np.searchsorted(within, share * within[-1])) + 1


def zoomed(kernel: np.ndarray, zoom: float) -> np.ndarray:
    """For a picture `zoom` times as large, in an array that just holds it."""
    return rescaled(kernel, zoom, 2 * int(np.ceil(extent(kernel, 0.997) * zoom / 2)) + 1)


def centred(patch: np.ndarray) -> np.ndarray:
    """Any array of light as a kernel, with its centroid within half a pixel of the middle."""
    centroid = np.round(np.indices(patch.shape).reshape(2, -1) @ patch.ravel() / patch.sum()).astype(int)
    reach = max(*centroid, *(patch.shape - centroid))
    square = np.pad(
        patch, [(reach - at, reach + 1 + at - side) for at, side in zip(centroid, patch.shape, strict=True)]
    )
    return zoomed(square / square.sum(), 1)


def likeness(kernel: np.ndarray, other: np.ndarray) -> float:
    """The greatest normalised correlation over shifts."""
    one, other = (smoothed(np.pad(np.float32(taps), 3), 0.8) for taps in sorted((kernel, other), key=len, reverse=True))
    correlation = cv2.filter2D(one, -1, other, borderType=cv2.BORDER_CONSTANT)
    return float(correlation.max() / (np.linalg.norm(one) * np.linalg.norm(other)))


def working_factor(kernel: np.ndarray) -> float:
    """By how much a picture with this blur can be reduced, and lose only what the noise has buried anyway."""
    side = max(2 * len(kernel), 64)
    power = np.abs(np.fft.rfft2(resized(kernel, (side, side)))) ** 2
    radii = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    lost = {factor: power[(radii > 0.5 / factor) & (radii < 0.6 / factor)].mean() for factor in (1.5, 2, 3, 4, 6)}
    return max((factor for factor in lost if lost[factor] < _BURIED**2), default=1)
