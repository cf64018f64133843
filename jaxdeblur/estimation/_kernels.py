"""Small steps on square kernels of odd size, on the host."""

import cv2
import numpy as np
from jaxtyping import ArrayLike

from ..optics import zoom_matrix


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


def extent(kernel: np.ndarray, share: float) -> int:
    """The side of the centred square that holds `share` of the kernel's light."""
    offsets = np.abs(np.arange(len(kernel)) - len(kernel) // 2)
    within = np.cumsum(np.bincount(np.maximum.outer(offsets, offsets).ravel(), kernel.ravel()))
    return 2 * int(np.searchsorted(within, share * within[-1])) + 1
