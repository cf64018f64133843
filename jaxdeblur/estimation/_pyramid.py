"""Blind estimation from coarse to fine. Each level sees the whole photo, until that outgrows the largest window."""

from typing import NamedTuple

import cv2
import numpy as np

from ..matching import smoothed
from ..optics import PSFGrid
from ..solvers import AbstractSolver
from ._kernel_fit import Fit
from ._kernels import extent, pruned, rescaled, zoomed
from ._photo import Photo, Place
from ._steps import alternate, fit_to_sharp, restore_window

# (kernel side, window side), each √2 above the last. Windows have fixed sizes, so no photo needs its own compilation.
_LEVELS = ((9, 64), (13, 96), (17, 128), (23, 194), (31, 258), (45, 356), (63, 514))
_USUAL = 4
"""The level that holds most camera shake."""
_WIDE_LEVELS = ((89, 712), (127, 1026))
"""For blur that outgrows the last level before the photo is at full size."""
_MOST_STEPS = 11
"""Of √2, from the coarsest level to full size. This bounds the blur at 63 · 2^2.5 pixels."""
_ROUNDS, _LATE_ROUNDS = 10, 5
"""Past the usual level the kernel only gains detail, and a round costs as much as a whole level before it."""
_FIRST_COST, _LAST_COST = 8e-3, 8e-4
"""λ, the cost of an edge: high at first, so that only the strongest edges steer the kernel."""
_TO_EDGES = Fit(ridge=24.0, smoothness=3.5, uncertainty=0.07)
_REFINEMENTS, _LATE_REFINEMENTS = 2, 1
_TO_RESTORATION = Fit(ridge=4.0, smoothness=1.0, significance=1.5, whitening=0.4, uncertainty=0.2)


class Level(NamedTuple):
    """A kernel, with the window of the reduced photo that it was fitted to."""

    kernel: np.ndarray
    window: np.ndarray
    noise: float
    factor: float
    """The photo's pixels to one of this level's."""

    @property
    def psf(self) -> np.ndarray:
        """In the photo's own pixels."""
        return zoomed(self.kernel, self.factor)

    def refined(self, solver: AbstractSolver) -> "Level":
        """L0 edges are sharper than real ones, which leaves the kernel too thick. A real restoration thins it."""
        # The solver is told of enough noise that it cannot bend to the kernel's errors.
        kernel, told = self.kernel, np.asarray(3 * max(self.noise, 0.01), np.float32)
        for _ in range(_REFINEMENTS if len(self.window) <= _LEVELS[_USUAL][1] else _LATE_REFINEMENTS):
            sharp = restore_window(solver, self.window, kernel, told)
            fit = _TO_RESTORATION.at(self.noise)
            kernel = pruned(fit_to_sharp(self.window, sharp, np.ones_like(self.window), kernel, fit))
        return self._replace(kernel=kernel)


def settle(photo: Photo, psf: np.ndarray, centre: Place | None = None) -> Level:
    """Let a rough `psf` move on. About a given `centre` it is never shifted: that would tear the picture."""
    needed = 1.15 * extent(psf, 0.98) + 2
    fits = [sides for sides in _LEVELS[_USUAL:] if needed < 1.5 * sides[0]]
    width, side = (*fits, _LEVELS[-1])[0]
    factor = max(needed / width, 1)
    view = photo.reduced(factor)
    window = view.window(view.best_place(side) if centre is None else (centre[0] / factor, centre[1] / factor), side)
    # Only strong edges can pull the kernel far, so it goes through some of the higher costs again.
    costs = np.geomspace(_FIRST_COST / (3 if centre is None else 1), _LAST_COST, _LATE_ROUNDS)
    kernel, _ = _alternate(window, view.noise, rescaled(psf, 1 / factor, width), costs, recentre=centre is None)
    return Level(pruned(kernel), window, view.noise, factor)


def climb(photo: Photo, size: int | None = None, *, first_cost: float = _FIRST_COST) -> Level:
    """From coarse to fine, while a level can hold the blur. A given `size` bounds the kernel at every level."""
    # A long strip holds no wider a blur than its short side allows.
    area = min(photo.pixels.size, 8 * min(photo.pixels.shape) ** 2)
    steps = int(np.clip(np.round(np.log2(area / _LEVELS[0][1] ** 2)), 2, _MOST_STEPS))
    if size is not None:
        width, _ = _LEVELS[_USUAL]
        # Two more steps leave 32 pixels at the coarsest level, and fewer would show nothing.
        steps = int(np.clip(_USUAL + np.ceil(2 * np.log2(size / width)), steps, steps + 2))
    views = [photo, photo.reduced(2**0.5)]
    while len(views) <= steps:
        views.append(views[-2].reduced(2))
    costs = np.geomspace(first_cost, _LAST_COST, min(steps + 1, len(_LEVELS)) * _ROUNDS).reshape(-1, _ROUNDS)
    level = Level(np.ones((1, 1), np.float32), photo.pixels, photo.noise, 1)
    for index, view in enumerate(reversed(views)):
        needed = 2**0.5 * extent(level.kernel, 0.97) + 4
        # Past the usual level the blur's size is known, and a small kernel needs no large window until the last.
        least = min(index, _USUAL + (index == steps))
        roomy = [sides for sides in _LEVELS[least : index + 1] if sides[0] >= 1.2 * needed]
        choices = [*roomy, *_LEVELS[index:], *(sides for sides in (_LEVELS[-1], *_WIDE_LEVELS) if sides[0] >= needed)]
        if not choices:
            break
        width, side = choices[0]
        factor, window = 2 ** ((steps - index) / 2), view.window(view.best_place(side), side)
        start = rescaled(level.kernel, 2**0.5 if index else 1, width)
        first, *_, last = costs[min(index, len(costs) - 1)]
        own_costs = np.geomspace(first, last, _ROUNDS if index <= _USUAL else _LATE_ROUNDS)
        kernel = pruned(_alternate(window, view.noise, start, own_costs)[0])
        if size is not None:
            kernel = rescaled(rescaled(kernel, 1, 2 * int(np.ceil(size / factor / 2)) + 1), 1, width)
        level = Level(kernel, window, view.noise, factor)
    return level


def _alternate(
    window: np.ndarray, noise: float, kernel: np.ndarray, costs: np.ndarray, *, recentre: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """`alternate`, with the window's contrast brought halfway to a standard one, so that the costs suit dull photos."""
    slopes = np.hypot(*(cv2.Sobel(smoothed(window, 1.0), -1, n, 1 - n, scale=1 / 8) for n in (0, 1)))[::2, ::2]
    slopes = slopes[np.isfinite(slopes)]
    gain = float(0.04 / max(np.quantile(slopes, 0.93), 0.003) if slopes.size else 1) ** 0.5
    costs = np.maximum(costs * np.geomspace(1.3, 1 / 1.3, len(costs)), 0.065 * gain * noise).astype(np.float32)
    kernel, energies = alternate(gain * window, kernel, costs, _TO_EDGES.at(gain * noise), recentre)
    return np.asarray(kernel), np.asarray(energies)


def climb_far(photo: Photo, size: int) -> Level:
    """For a blur that is long for its photo. Half the resolution shows its path, and fewer edges can be trusted."""
    factor = 2 if min(photo.pixels.shape) > 2 * _LEVELS[_USUAL][1] else 1
    level = climb(photo.reduced(factor), size // factor, first_cost=3 * _FIRST_COST)
    return level._replace(factor=factor * level.factor)


def vary_over_frame(photo: Photo, kernel: np.ndarray, shape: tuple[int, int]) -> PSFGrid:
    """Let each cell of a grid move on from the whole frame's `kernel`. A cell with too little evidence keeps it."""
    width, side = _LEVELS[_USUAL if len(kernel) <= _LEVELS[_USUAL][0] else -1]
    factor = max(len(kernel) / width, 1)
    view, start = photo.reduced(factor), rescaled(kernel, 1 / factor, width)
    kernels, settled = np.tile(kernel, (*shape, 1, 1)), np.full(_ROUNDS, _LAST_COST)
    for cell in np.ndindex(shape):
        row, column = (np.array(cell) + 0.5) / shape * view.pixels.shape
        window = view.window((row, column), side)
        # Only strong edges can pull the kernel far, so each cell goes through the higher costs again. Cells are never
        # centred on their own: that would tear the picture.
        own, _ = _alternate(window, view.noise, start, np.geomspace(_FIRST_COST, _LAST_COST, _ROUNDS), recentre=False)
        (own, after), (_, before) = (_alternate(window, view.noise, k, settled, recentre=False) for k in (own, start))
        if after[0] < 0.98 * before[0]:
            kernels[cell] = rescaled(pruned(own), factor, len(kernel))
    return PSFGrid(kernels)
