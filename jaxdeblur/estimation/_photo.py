"""The photo as estimation sees it, and the windows of it that show the blur best."""

import dataclasses

import cv2
import numpy as np

from ..matching import smoothed

Place = tuple[float, float]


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

    def best_places(self, side: float, count: int) -> list[Place]:
        """The centres of up to `count` windows, little overlapping, with the boldest steps in every direction."""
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
        down_at, across_at = (
            np.clip((np.arange(n) + 0.5) * factor, side / 2, whole - side / 2)
            for n, whole in zip(small.shape, self.pixels.shape, strict=True)
        )
        places, enough = [], 0.2 * score.max()
        while len(places) < count and (not places or score.max() > enough):
            row, column = np.unravel_index(score.argmax(), score.shape)
            places.append((float(down_at[row]), float(across_at[column])))
            score[
                np.ix_(np.abs(down_at - down_at[row]) < 0.6 * side, np.abs(across_at - across_at[column]) < 0.6 * side)
            ] = -1
        return places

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
