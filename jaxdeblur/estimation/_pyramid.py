"""Blind estimation from coarse to fine, on the part of the photo that shows its blur best."""

import dataclasses

import cv2
import numpy as np
from jaxtyping import ArrayLike

from ..optics import PSFGrid
from ..solvers import AbstractSolver
from ._lens import simpler_shape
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


@dataclasses.dataclass(frozen=True)
class Photo:
    """Normalised brightness, with NaN where it is clipped or missing, and its noise."""

    pixels: np.ndarray
    noise: float

    def reduced(self, factor: float) -> "Photo":
        if factor <= 1:
            return self
        size = [max(round(side / factor), 1) for side in self.pixels.shape[::-1]]
        seen = np.isfinite(self.pixels)
        total, share = (
            cv2.resize(a, size, interpolation=cv2.INTER_AREA)
            for a in (np.nan_to_num(self.pixels), seen.astype(np.float32))
        )
        return Photo(np.where(share > 0.8, total / np.maximum(share, 0.8), np.nan), self.noise / factor)

    def best_place(self, side: float) -> tuple[float, float]:
        """The centre of the window with the strongest edges in every direction, nearer the middle if in doubt."""
        factor = max(side / 96, 1)
        small = self.reduced(factor).pixels
        across, down = (np.nan_to_num(cv2.Sobel(small, -1, n, 1 - n)) for n in (1, 0))
        # Capping the slopes keeps one glint from outweighing a window full of edges.
        cap = 1 / (1 + np.hypot(across, down) / (np.quantile(np.hypot(across, down), 0.99) + 1e-6)) ** 2
        box = (round(side / factor),) * 2
        xx, yy, xy = (
            cv2.blur(cap * a * b, box, borderType=cv2.BORDER_CONSTANT)
            for a, b in ((across, across), (down, down), (across, down))
        )
        rows, columns = (np.linspace(-1, 1, n) for n in small.shape)
        score = (xx + yy - np.hypot(xx - yy, 2 * xy)) * np.exp(-0.7 * np.add.outer(rows**2, columns**2))
        row, column = np.unravel_index(score.argmax(), score.shape)
        return (float(row) + 0.5) * factor, (float(column) + 0.5) * factor

    def corner(self, centre: tuple[float, float], side: int) -> tuple[int, int]:
        top, left = (
            int(np.clip(at - side / 2, 0, max(n - side, 0))) for at, n in zip(centre, self.pixels.shape, strict=True)
        )
        return top, left

    def window(self, centre: tuple[float, float], side: int, factor: float) -> np.ndarray:
        """A `side` × `side` view about `centre`, reduced by `factor`, with NaN beyond the photo."""
        reach = round(side * factor)
        top, left = self.corner(centre, reach)
        part = (
            Photo(self.pixels[top : top + reach, left : left + reach], self.noise).reduced(factor).pixels[:side, :side]
        )
        return np.pad(part, [(0, side - n) for n in part.shape], constant_values=np.nan)


def estimate_blur(photo: Photo, solver: AbstractSolver, *, size: int | None = None, soft: float = 0.8) -> np.ndarray:
    """The photo's PSF, no more than `size` pixels wide if that is given. Edges softer than `soft` count as blurred."""
    base = _LEVELS[_BASE][0]
    if size is None:
        factor = 2.0 ** np.clip(np.floor(np.log2(min(photo.pixels.shape) / (5.5 * base))), 0, 3)
    else:
        factor = max(size / base, 1.0)
    kernel, centre = None, (0.0, 0.0)
    # Start with room for the longest blur, and look closer for as long as the blur would fit.
    while True:
        reduced, last = photo.reduced(factor), factor == 1 or size is not None
        if kernel is not None:
            kernel = _climb(photo, centre, rescaled(kernel, 2**0.5, 23), range(_BASE, _BASE + 1), factor)
        elif last or edge_softness(reduced.pixels, reduced.noise) > soft:
            centre = photo.best_place(_LEVELS[_BASE][1] * factor)
            kernel = _climb(photo, centre, np.ones((1, 1), np.float32), range(_BASE + 1), factor)
        if kernel is not None and (last or _extent(kernel) > 0.5 * base):
            break
        # A sharp picture gives a small blob too, so only a larger shape is worth carrying on with.
        kernel = kernel if kernel is not None and _extent(kernel) > 0.3 * base else None
        factor /= 2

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
    return rescaled(kernel, factor, size or 2 * int(len(kernel) * factor / 2) + 1)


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
        # Cells are never centred on their own: that would tear the picture.
        own, energies = alternate(
            photo.window((row, column), side, factor),
            start,
            costs,
            _TO_EDGES.at(photo.noise / factor)._replace(recentre=False),
        )
        if energies[-1] < 0.97 * energies[0]:
            kernels[cell] = rescaled(np.asarray(own), factor, len(kernel))
    return PSFGrid(kernels)


def _climb(
    photo: Photo, centre: tuple[float, float], kernel: np.ndarray, levels: range, base_factor: float
) -> np.ndarray:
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
    """Without the islands that are small or faint: a scene's texture leaves many of those."""
    kernel = np.asarray(kernel)
    labels = cv2.connectedComponents((kernel > 0).astype(np.uint8))[1]
    masses = np.bincount(labels.ravel(), kernel.ravel())
    lit = np.bincount(labels.ravel(), kernel.ravel() >= 0.12 * kernel.max()) > 0
    kernel = kernel * (lit & (masses >= 0.08 * masses[lit].max()))[labels]
    return kernel / kernel.sum()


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
