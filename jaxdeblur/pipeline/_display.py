"""A picture in any units as the direct network sees it: displayed values, with black at 0 and white at 1."""

import dataclasses
from typing import NamedTuple

import numpy as np

from ..estimation import CAMERA_GAMMA
from ..sensor import Noise, Response, from_linear, is_padding
from ._problem import Problem

_DARK_FIELD = 0.06
"""Where the median is a smaller share of white, linear values would show a black picture with a few points."""


class Display(NamedTuple):
    black: float
    white: float
    """Stored values, less the pedestal."""
    gammas: tuple[float, ...]
    """From displayed values to light: each that the picture may have."""
    dark_field: bool
    """Stars, beads or cells in linear light. They are judged through a curve, and never altered by the network."""

    @staticmethod
    def of(problem: Problem) -> "Display":
        image, response = problem.image, problem.known.response
        few = image[:: len(image) // 300 + 1, :: image.shape[1] // 300 + 1] - np.float64(problem.pedestal)
        few = few[np.isfinite(few)]
        low, median, high = np.quantile(few, [0.002, 0.5, 0.9995]) if few.size else (0, 0, 0)
        if response is not None:
            return Display(
                0.0, float(response.white), (CAMERA_GAMMA if response.name else float(response.gamma),), False
            )
        from_zero = not problem.pedestal and -0.15 * high <= low < 0.7 * high
        black, white = (0.0, high) if from_zero else (low, high + 0.1 * (high - low))
        if not problem.pedestal and (image.dtype == np.uint8 or (from_zero and 0.3 < high < 1.15)):
            black, white, from_zero = 0.0, 255.0 if image.dtype == np.uint8 else 1.0, True
        if image.dtype != np.uint8 and median - black < _DARK_FIELD * (white - black):
            return Display(black, white if white > black else black + 1, (CAMERA_GAMMA,), True)
        # A `Noise` describes linear light.
        curved = problem.find_response and from_zero and not isinstance(problem.known.noise, Noise)
        return Display(black, white if white > black else black + 1, (1.0, CAMERA_GAMMA)[: 1 + curved], False)

    def shown(self, values: np.ndarray) -> np.ndarray:
        shown = np.multiply(
            values - self.black if self.black else values, 1 / (self.white - self.black), dtype=np.float32
        )
        return from_linear(np.clip(shown, 0, 1), np.float32(CAMERA_GAMMA)) if self.dark_field else shown

    def stored(self, shown: np.ndarray) -> np.ndarray:
        return shown * np.float32(self.white - self.black) + np.float32(self.black)

    def photo(self, problem: Problem) -> np.ndarray:
        """With NaN for what is missing, masked or padding."""
        values = np.asarray(problem.image - problem.pedestal if problem.pedestal else problem.image)
        shown, padding = self.shown(values), problem.statistics.padding
        if values.dtype.kind == "f":
            shown[~np.isfinite(values)] = np.nan
        if problem.known.mask is not None:
            shown[np.broadcast_to(np.asarray(problem.known.mask) == 0, shown.shape)] = np.nan
        if problem.find_foreign and np.isfinite(padding).any():
            shown[is_padding(values.astype(padding.dtype), padding)] = np.nan
        return shown

    def through(self, problem: Problem, gamma: float) -> Problem:
        """With the response that one of `gammas` stands for."""
        found = len(self.gammas) > 1 and gamma != 1
        problem = dataclasses.replace(problem, find_response=False)
        return problem.knowing(response=Response("srgb", 1.0, self.white)) if found else problem
