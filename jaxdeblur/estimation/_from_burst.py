"""The kernels of a burst. What one blur hides another shows, so each is fitted to the restoration of them all."""

from typing import NamedTuple

import numpy as np

from ..inverse import Merged, merge
from ..matching import convolved
from ..solvers import AbstractSolver
from ._kernel_fit import Fit
from ._kernels import pruned
from ._steps import fit_to_sharp, restore_window

_FIT = Fit(ridge=0.5, smoothness=0.2, significance=1.5, whitening=0.4, uncertainty=0.3)
"""With less uncertainty the kernels grow thinner each round, and the picture softer."""
_KERNEL_ERROR = np.float32(0.25)
_ITERATIONS = 6


class BurstFit(NamedTuple):
    """For one window of every frame."""

    kernels: np.ndarray
    noises: np.ndarray
    misfits: np.ndarray
    """Variances: the sensor's, and that of all which a kernel leaves unexplained."""

    def merged(self, frames: np.ndarray) -> Merged:
        """Of (N, H, W, C)."""
        return merge(frames, self.kernels[:, None], self.noises, self.misfits, _KERNEL_ERROR, _ITERATIONS)

    def chosen(self, indices: np.ndarray) -> "BurstFit":
        return BurstFit(*(field[indices] for field in self))

    def fitted_to(self, frames: np.ndarray, sharp: np.ndarray, weights: np.ndarray) -> "BurstFit":
        """`frames` and `weights` are (N, H, W)."""
        fit, inner = (
            _FIT.at(float(self.noises.min()) ** 0.5),
            (slice(len(self.kernels[0]) // 2, -len(self.kernels[0]) // 2),) * 2,
        )
        kernels, misfits = [], []
        for frame, weight, kernel, before in zip(frames, weights, self.kernels, self.misfits, strict=True):
            kernels.append(pruned(fit_to_sharp(frame, sharp, weight, kernel, fit)))
            residual = (frame - convolved(sharp, kernels[-1]))[inner]
            counted = np.isfinite(residual) * weight[inner]
            misfits.append((np.nansum(counted * residual**2) + 100 * before) / (counted.sum() + 100))
        return BurstFit(
            np.array(kernels, np.float32), self.noises, np.maximum(np.array(misfits, np.float32), self.noises / 3)
        )

    def improved(self, frames: np.ndarray, solver: AbstractSolver, rounds: int) -> "BurstFit":
        """Restore the merged brightnesses (N, H, W), fit each frame to the result, and repeat."""
        fit = self
        for _ in range(rounds):
            merged = fit.merged(frames[..., None])
            window = np.where(np.asarray(merged.coverage) > 0.02, merged.image, np.nan)[..., 0]
            # The kernels' errors count as noise, so that the solver does not bend to them.
            told = np.asarray(2 * np.sum(1 / fit.misfits) ** -0.5, np.float32)
            sharp = np.asarray(restore_window(solver, window, np.asarray(merged.kernel)[..., 0], told))
            fit = fit.fitted_to(frames, sharp, np.asarray(merged.weights))
        return fit


def fit_burst(
    frames: np.ndarray, noises: np.ndarray, sharpest: int, kernel: np.ndarray, solver: AbstractSolver
) -> BurstFit:
    """A first fit of the brightnesses (N, H, W), from the `kernel` that the `sharpest` of them shows on its own."""
    told = np.asarray(2 * max(noises[sharpest] ** 0.5, 0.01), np.float32)
    sharp = np.asarray(restore_window(solver, frames[sharpest], kernel, told))
    fit = BurstFit(np.stack([kernel] * len(frames)), noises, np.full_like(noises, 0.01))
    # A kernel's taps must earn their place, so one that starts far from its end takes several fits.
    for _ in range(3):
        fit = fit.fitted_to(frames, sharp, np.ones_like(frames))
    return fit
