"""The photo as estimation sees it, and the window of it that shows the blur best."""

import dataclasses
import functools

import cv2
import numpy as np

from ..matching import brightness, normalised, smoothed
from ..sensor import estimate_noise, to_linear

CAMERA_GAMMA = 2.2
"""Stands for sRGB, which is near enough to any camera's curve."""
_CLIPPED = 0.985

Place = tuple[float, float]


def shrunk_by(picture: np.ndarray, factor: float) -> np.ndarray:
    """The means of float32 (H, W[, C]) over larger pixels. Those that are more than a fifth NaN are NaN."""
    if factor <= 1:
        return picture
    height, width = (max(round(side / factor), 1) for side in picture.shape[:2])

    def means(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA).reshape(
            height, width, *values.shape[2:]
        )

    if (seen := np.isfinite(picture)).all():
        return means(picture)
    total, share = means(np.where(seen, picture, np.float32(0))), means(seen.astype(np.float32))
    return np.where(share > 0.8, total / np.maximum(share, 0.8), np.nan)


@dataclasses.dataclass(frozen=True)
class Photo:
    """Normalised brightness, with NaN where it is clipped or missing, and its noise."""

    pixels: np.ndarray
    noise: float

    def reduced(self, factor: float) -> "Photo":
        return self if factor <= 1 else Photo(shrunk_by(self.pixels, factor), self.noise / factor)

    def light_level(self) -> float:
        """The brightness above which something stands out from the rest as a light. Infinite if the rest is empty."""
        low, high = np.nanquantile(self.pixels[::3, ::3], [0.1, 0.9])
        return float(high + 1.4 * (high - low)) if high - low > 6 * self.noise else np.inf

    def without_glare(self, light_level: float) -> "Photo":
        """With lights, clipped parts and their surroundings unseen, unless that would leave little to go by.

        Clipping and the camera's tone curve make a blurred light look sharp, and its edges outweigh all others.
        """
        reach = int(np.clip(min(self.pixels.shape) / 20, 9, 51))
        glare = cv2.dilate((~(self.pixels < light_level)).astype(np.uint8), np.ones((reach, reach), np.uint8)) > 0
        return self if glare.mean() > 0.6 else Photo(np.where(glare, np.nan, self.pixels), self.noise)

    def best_place(self, side: float) -> Place:
        """The centre of the window that has the strongest steps in every direction."""
        factor = max(side / 96, 1)
        small = self.reduced(factor).pixels
        across, down = (np.nan_to_num(cv2.Sobel(small, -1, n, 1 - n)) for n in (1, 0))
        slopes = np.hypot(across, down) + 1e-6
        # Texture misleads the estimate. Its slopes cancel over a PSF's width, where a step's add up.
        steps = np.hypot(smoothed(across, 2.5), smoothed(down, 2.5)) / smoothed(slopes, 2.5)
        # Capping the slopes keeps one glint from outweighing a window full of edges.
        weight = (steps / (1 + slopes / np.quantile(slopes, 0.99))) ** 2
        box, products = (round(side / factor),) * 2, (across * across, down * down, across * down)
        xx, yy, xy = (cv2.blur(weight * product, box, borderType=cv2.BORDER_CONSTANT) for product in products)
        rows, columns = (np.linspace(-1, 1, n) for n in small.shape)
        score = (xx + yy - np.hypot(xx - yy, 2 * xy)) * np.exp(-0.7 * np.add.outer(rows**2, columns**2))
        row, column = (np.array(np.unravel_index(score.argmax(), score.shape)) + 0.5) * factor
        return row, column

    def corner(self, centre: Place, side: int) -> tuple[int, int]:
        top, left = (
            int(np.clip(at - side / 2, 0, max(n - side, 0))) for at, n in zip(centre, self.pixels.shape, strict=True)
        )
        return top, left

    def window(self, centre: Place, side: int) -> np.ndarray:
        """A `side` × `side` view about `centre`, with NaN beyond the photo."""
        top, left = self.corner(centre, side)
        part = self.pixels[top : top + side, left : left + side]
        return np.pad(part, [(0, side - n) for n in part.shape], constant_values=np.nan)


def in_light(shown: np.ndarray, gamma: float) -> np.ndarray:
    return shown if gamma == 1 else to_linear(shown, "srgb" if gamma == CAMERA_GAMMA else np.float32(gamma))


def photo_of(shown: np.ndarray, gamma: float) -> Photo:
    """Where highlights clip, the camera's tone curve bends too, so the light beside them is left out."""
    light = brightness(in_light(shown, gamma))
    pixels = np.where(np.isfinite(light), normalised(light), np.nan)
    clipped = functools.reduce(np.logical_or, (plane > _CLIPPED for plane in np.unstack(shown, axis=2)))
    # White paper is no highlight.
    if not 0 < clipped.mean() < 0.3:
        return Photo(pixels, float(estimate_noise(pixels)))
    pixels[clipped] = np.nan
    photo = Photo(pixels, float(estimate_noise(pixels)))
    return photo.without_glare(photo.light_level())


def enlarged(picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(picture, shape[1::-1], interpolation=cv2.INTER_CUBIC).reshape(shape)
