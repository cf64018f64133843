"""The PSF from a sharp picture of the same scene: with the sharp edges known, the kernel is a linear fit."""

from collections.abc import Sequence

import cv2
import numpy as np

from .. import matching
from ..matching import convolved
from ..solvers import AbstractSolver
from ._kernel_fit import Fit
from ._kernels import rescaled
from ._photo import Photo
from ._steps import fit_to_sharp, restore_window

_SIDE, _LARGEST = 514, 63
_ROUNDS = 3


def psf_from_example(
    photo: Photo, kernel: np.ndarray, solver: AbstractSolver, examples: Sequence[tuple[np.ndarray, matching.Placement]]
) -> np.ndarray | None:
    """Improve a rough `kernel`, or return None if the examples explain under half of the photo's edges.

    `examples` are normalised brightness, each with its placement. They are warped to the photo, never the reverse.
    """
    factor = max(len(kernel) / _LARGEST, 1)
    reduced, small = photo.reduced(factor), rescaled(kernel, 1 / factor, min(len(kernel), _LARGEST))
    matched = np.concatenate([placement.pairs[:, 0, :2] for _, placement in examples])
    column, row = np.median(matched, 0) / factor
    side = min(_SIDE, 32 * (max(reduced.pixels.shape) // 32) + 2)
    window, origin = reduced.window((row, column), side), reduced.corner((row, column), side)
    noise, explained = max(reduced.noise, 0.008), 0.0
    for _ in range(_ROUNDS):
        first = np.asarray(restore_window(solver, window, small, np.asarray(noise, np.float32)))
        alignments = [
            alignment
            for picture, placement in examples
            for alignment in matching.align(picture, placement.for_reduced(factor), origin, first, window, small)
        ]
        if not alignments:
            return None
        guide, shares = matching.blend(alignments, first, window, small, noise)
        sharp = np.asarray(guide.image)
        trust, explained = _agreement(window, sharp, small, shares.sum(0) > 0.5)
        if trust.mean() < 0.02:
            return None
        small = np.asarray(fit_to_sharp(window, sharp, trust, small, Fit(ridge=0.5).at(reduced.noise)))
    return rescaled(small, factor, len(kernel)) if explained > 0.5 else None


def _agreement(
    window: np.ndarray, sharp: np.ndarray, kernel: np.ndarray, covered: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each pixel's weight, low where the blurred example disagrees, and the share of edges explained."""
    covered = convolved((covered & np.isfinite(window)).astype(np.float32), kernel) > 0.9
    covered &= np.isfinite(window)
    if not covered.any():
        return np.zeros_like(window), 0.0
    residual = np.nan_to_num(window - convolved(sharp, kernel))
    error = matching.smoothed(residual**2, 3.0)
    trust = covered / (1 + error / (2 * np.median(error[covered]) + 1e-9))

    def edges(picture: np.ndarray) -> float:
        return float(np.nansum(trust * cv2.Laplacian(matching.smoothed(picture, 2.0), -1) ** 2))

    return trust.astype(np.float32), 1 - edges(residual) / (edges(window) + 1e-12)
