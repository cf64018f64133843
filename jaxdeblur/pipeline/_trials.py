"""Trying candidate blurs on windows of a photo, and letting the direct network choose among them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import estimation
from ..devices import overlapped
from ..estimation import WINDOW, Box, Opinion
from ..optics import as_psf, resized
from ..priors import DirectNetwork
from ..sensor import ESTIMATED_ERROR, Known, Response
from ..solvers import AbstractSolver
from ._problem import Problem
from ._restore import restore

WIDEST = 65
"""Every kernel is tried at this size, so that the solver is compiled once."""


class Candidate(NamedTuple):
    kind: str
    """For the note: "shake", "defocus" and so on."""
    psf: np.ndarray
    """In the photo's own pixels."""
    gamma: float
    level: estimation.Level | None = None
    """If the kernel is free in form, where it came from."""
    doubtful: bool = False
    """Whether it is only the best of the kernels that failed on a long shake."""

    @staticmethod
    def none(gamma: float) -> "Candidate":
        """For the network on its own."""
        return Candidate("", np.ones((1, 1), np.float32), gamma)


def try_kernel(shown: np.ndarray, kernel: np.ndarray, gamma: float, solver: AbstractSolver) -> np.ndarray:
    """The restoration of displayed values that fit in a window."""
    height, width, _ = shown.shape
    window = np.pad(shown, ((0, WINDOW - height), (0, WINDOW - width), (0, 0)), constant_values=np.nan)
    kernel = resized(kernel, (WIDEST, WIDEST))
    response = Response.named("srgb" if gamma == estimation.CAMERA_GAMMA else gamma)
    known = Known(as_psf(np.float32(kernel / (kernel.sum() + 1e-12))), response=response, psf_error=ESTIMATED_ERROR)
    return np.asarray(restore(Problem(window, known, find_foreign=False), solver))[:height, :width]


@dataclasses.dataclass(frozen=True)
class Trials:
    shown: np.ndarray
    factor: float
    """All candidates are judged on a copy that is this much smaller: gains at different sizes are not alike."""
    network: DirectNetwork
    solver: AbstractSolver
    focus: bool

    @functools.cached_property
    def view(self) -> np.ndarray:
        """Green tells kernels apart in half the time that colour takes. A mix of channels would not follow a curve."""
        return estimation.shrunk_by(self.shown[..., 1:2] if self.shown.shape[2] == 3 else self.shown, self.factor)

    @functools.cached_property
    def from_coarser(self) -> np.ndarray:
        return estimation.from_coarser(self.network, self.view, self.focus)

    @functools.cached_property
    def places(self) -> list[Box]:
        """The window with the strongest edges, and then the best that overlaps it little."""
        left, places = estimation.Photo(self.view.mean(-1), 0), []
        for _ in range(int(np.clip(left.pixels.size / WINDOW**2 / 1.3, 1, 2))):
            top, start = left.corner(left.best_place(WINDOW), WINDOW)
            places.append(np.s_[top : top + WINDOW, start : start + WINDOW])
            left.pixels[places[-1]] = np.nan
        return places

    def opinions(self, candidates: Sequence[Candidate], places: Sequence[Box]) -> list[list[Opinion]]:
        def judge(pair: tuple[Candidate, Box]) -> Opinion:
            candidate, window = pair[0], self.view[pair[1]]
            kernel = estimation.zoomed(candidate.psf, 1 / self.factor) if self.factor > 1 else candidate.psf
            alone = candidate.psf.size == 1
            restored = self.from_coarser[pair[1]] if alone else try_kernel(window, kernel, candidate.gamma, self.solver)
            return estimation.consult(self.network, window, restored, self.focus)

        found = list(overlapped(judge, [(candidate, place) for candidate in candidates for place in places]))
        return [found[n * len(places) : (n + 1) * len(places)] for n in range(len(candidates))]


def gains(opinions: Sequence[Sequence[Opinion]]) -> np.ndarray:
    """Of each candidate, in dB, from its opinions at the same places."""
    by_place = []
    for rivals in zip(*opinions, strict=True):
        # Each candidate gives its own view of where the photo's errors are, and all must be scored on one.
        weights = np.mean([np.sqrt(opinion.errors) for opinion in rivals], 0)
        by_place.append([opinion.gain(weights) for opinion in rivals])
    return np.mean(by_place, 0)
