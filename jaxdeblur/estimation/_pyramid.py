"""Blind estimation from coarse to fine, on the part of the photo that shows its blur best."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import ArrayLike

from ..matching import smoothed
from ..optics import PSFGrid
from ..solvers import AbstractSolver
from ._lens import simpler_shape
from ._photo import Photo, Place
from ._sharpness import edge_softness
from ._steps import Fit, alternate, fit_to_sharp, restore_window

# (kernel side, window side), each √2 above the last. Windows have fixed sizes, so no photo needs its own compilation.
_LEVELS = ((7, 58), (9, 88), (11, 118), (17, 128), (23, 194), (31, 258), (45, 356), (63, 514))
_BASE = 5
"""The level whose kernel, 31 pixels, is used to look for the blur's size."""
_ROUNDS = 10
_REFINEMENTS = 3
_TO_EDGES = Fit(ridge=5.0, sparsity=0.15, cutoff=0.03, uncertainty=0.05)
_TO_RESTORATION = Fit(ridge=2.0, sparsity=0.0, cutoff=0.02)


class Estimate(NamedTuple):
    kernel: np.ndarray
    agreement: float | None
    """The likeness, up to 1, of the kernels that two parts of the photo gave. None if it has room for only one."""


class _Guess(NamedTuple):
    kernel: np.ndarray
    centre: Place
    agreement: float | None


def _guess(photo: Photo, factor: float) -> _Guess:
    """The kernel, at 1/`factor` of the size, that up to three windows most agree on."""
    found: list[tuple[np.ndarray, Place]] = []
    best, agreement = 0, 0.0
    for centre in photo.best_places(_LEVELS[_BASE][1] * factor, 3):
        kernel = _climb(photo, centre, np.ones((1, 1), np.float32), range(_BASE + 1), factor)
        agreement, best = max(
            [(agreement, best), *((_likeness(kernel, other), n) for n, (other, _) in enumerate(found))]
        )
        found.append((kernel, centre))
        if agreement > 0.85:
            break
    return _Guess(*found[best], agreement if len(found) > 1 else None)


def _likeness(one: np.ndarray, other: np.ndarray) -> float:
    """The greatest normalised correlation over shifts."""
    one, other = smoothed(one, 0.7), smoothed(other, 0.7)
    correlation = cv2.filter2D(one, -1, other, borderType=cv2.BORDER_CONSTANT)
    return float(correlation.max() / (np.linalg.norm(one) * np.linalg.norm(other)))


def _find_scale(photo: Photo, soft: float) -> tuple[_Guess, float]:
    """Start with room for the longest blur, and look closer for as long as the blur would fit."""
    base = _LEVELS[_BASE][0]
    factor = 2.0 ** np.clip(np.floor(np.log2(min(photo.pixels.shape) / (5.5 * base))), 0, 3)
    while factor > 1:
        reduced = photo.reduced(factor)
        if edge_softness(reduced.pixels, reduced.noise) > soft:
            guess = _guess(photo, factor)
            # A sharp picture gives a small blob too, and texture gives shapes that no two windows share.
            extent = _extent(guess.kernel) if guess.agreement is None or guess.agreement > 0.6 else 0
            if extent > 0.5 * base:
                return guess, factor
            if extent > 0.3 * base and factor == 2:
                closer = _climb(photo, guess.centre, rescaled(guess.kernel, 2**0.5, 23), range(_BASE, _BASE + 1), 1)
                return guess._replace(kernel=closer), 1
        factor /= 2
    return _guess(photo, 1), 1


def estimate_blur(photo: Photo, solver: AbstractSolver, *, size: int | None = None, soft: float = 0.8) -> Estimate:
    """The photo's PSF, `size` pixels wide if that is given. Edges softer than `soft` count as blurred."""
    if size is None:
        (kernel, centre, agreement), factor = _find_scale(photo, soft)
    else:
        kernel, centre, agreement = _guess(photo, factor := max(size / _LEVELS[_BASE][0], 1.0))
    levels = range(_BASE + 1, min(_BASE + 1 + int(2 * np.log2(factor) + 1e-6), len(_LEVELS)))
    kernel = _climb(photo, centre, kernel, levels, factor)
    factor /= 2 ** (len(levels) / 2)
    side = _LEVELS[_BASE if max(photo.pixels.shape) < 1.3 * _LEVELS[_BASE][1] * factor else -1][1]
    window, noise = photo.window(centre, side, factor), photo.noise / factor
    if (simpler := simpler_shape(window, kernel, max(noise, 0.002))) is not None:
        kernel = simpler
    else:
        # The L0 edges are sharper than real ones, which leaves the kernel too thick. A restoration thins it, if it
        # is told of enough noise that it cannot bend to the kernel's errors.
        for _ in range(_REFINEMENTS):
            sharp = restore_window(solver, window, kernel, np.asarray(3 * max(noise, 0.005), np.float32))
            kernel = _pruned(
                fit_to_sharp(
                    window,
                    sharp,
                    np.ones_like(window),
                    kernel,
                    _TO_RESTORATION.at(noise)._replace(uncertainty=float(np.clip(25 * noise, 0.1, 0.4))),
                )
            )
    return Estimate(rescaled(kernel, factor, size or 2 * int(len(kernel) * factor / 2) + 1), agreement)


def vary_over_frame(photo: Photo, kernel: np.ndarray, shape: tuple[int, int]) -> PSFGrid:
    """Let each cell of a grid move on from the whole frame's `kernel`. A cell with too little evidence keeps it."""
    level = _BASE if len(kernel) <= _LEVELS[_BASE][0] else len(_LEVELS) - 1
    size, side = _LEVELS[level]
    factor = max(len(kernel) / size, 1)
    start = rescaled(kernel, 1 / factor, size)
    costs = np.full(_ROUNDS, _edge_costs(level, photo.noise / factor)[-1])
    kernels = np.tile(kernel, (*shape, 1, 1))
    for cell in np.ndindex(shape):
        row, column = (np.array(cell) + 0.5) / shape * photo.pixels.shape
        window = photo.window((row, column), side, factor)
        # Cells are never centred on their own: that would tear the picture.
        fit = _TO_EDGES.at(photo.noise / factor)._replace(recentre=False)
        # Only bold edges can pull the kernel far, so each cell goes through the higher costs again.
        own, _ = alternate(window, start, costs * np.geomspace(20, 1, _ROUNDS, dtype=np.float32), fit)
        (own, after), (_, before) = (alternate(window, first, costs, fit) for first in (own, start))
        if after[-1] < 0.97 * before[0]:
            kernels[cell] = rescaled(np.asarray(own), factor, len(kernel))
    return PSFGrid(kernels)


def _climb(photo: Photo, centre: Place, kernel: np.ndarray, levels: range, base_factor: float) -> np.ndarray:
    for level in levels:
        size, side = _LEVELS[level]
        factor = base_factor * 2 ** ((_BASE - level) / 2)
        kernel = rescaled(kernel, 2**0.5 if level else 1, size)
        costs = _edge_costs(level, photo.noise / factor)
        kernel = _pruned(
            alternate(photo.window(centre, side, factor), kernel, costs, _TO_EDGES.at(photo.noise / factor))[0]
        )
    return kernel


def _pruned(kernel: ArrayLike) -> np.ndarray:
    """Without the islands that hold little of its light: a scene's texture leaves many of those."""
    taps = np.asarray(kernel)
    labels = cv2.connectedComponents((taps > 0).astype(np.uint8))[1].astype(int)
    masses = np.bincount(labels.ravel(), taps.ravel())
    kept = taps * (masses >= min(0.015, masses.max()))[labels]
    return kept / kept.sum()


def _edge_costs(level: int, noise: float) -> np.ndarray:
    """λ for each round: high at first, so that only the boldest edges steer the kernel, and never below the noise."""
    rounds = np.minimum(level * _ROUNDS + np.arange(_ROUNDS), (_BASE + 1) * _ROUNDS)
    return np.maximum(0.02 / 1.07**rounds, 0.1 * noise).astype(np.float32)


def _extent(kernel: np.ndarray) -> float:
    """The side of the centred square that holds nearly all of the kernel's weight."""
    offsets = np.abs(np.arange(len(kernel)) - len(kernel) // 2)
    within = np.cumsum(np.bincount(np.maximum.outer(offsets, offsets).ravel(), kernel.ravel()))
    return 2 * float(np.searchsorted(within, 0.95)) + 1


def rescaled(kernel: np.ndarray, zoom: float, size: int) -> np.ndarray:
    """The kernel for a picture `zoom` times as large, in a `size` × `size` array."""
    places, old = (np.arange(size) - size // 2) / zoom, np.arange(len(kernel)) - len(kernel) // 2
    shares = np.maximum(0, 1 - np.abs(places[:, None] - old) * min(zoom, 1))
    result = shares @ kernel @ shares.T
    return (result / result.sum()).astype(np.float32)
