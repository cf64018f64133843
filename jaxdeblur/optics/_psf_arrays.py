"""What the makers of PSFs share, in two dimensions or three."""

from collections.abc import Sequence

import numpy as np

from ._kernels import resized

Lengths = Sequence[float] | np.ndarray


def normalised(kernel: np.ndarray) -> np.ndarray:
    return (kernel / kernel.sum(dtype=np.float64)).astype(np.float32)


def trimmed(kernel: np.ndarray, loss: float) -> np.ndarray:
    """Cropped about its centre, giving up at most the share `loss` of its light along each axis."""
    sides = []
    for axis, side in enumerate(kernel.shape):
        profile = np.moveaxis(kernel, axis, 0).reshape(side, -1).sum(1, dtype=np.float64)
        within = np.bincount(np.abs(np.arange(side) - side // 2), profile).cumsum()
        sides.append(2 * int(np.argmax(within >= (1 - loss) * within[-1])) + 1)
    return resized(kernel, tuple(sides))


def checked_voxel(voxel: Lengths, name: str) -> np.ndarray:
    sizes = np.asarray(voxel, np.float64)
    if sizes.shape not in ((2,), (3,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"{name} must be positive lengths, (z, y, x) for a stack or (y, x) for a plane, not {voxel}")
    return sizes
