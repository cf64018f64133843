"""Between a file's page and the array that is restored: transparency and missing data."""

import dataclasses
from typing import Any

import numpy as np

from .. import files
from ..sensor import Response

_FAINTEST = 1 / 512
"""Premultiplied colour under less alpha than this is a glow or rounding, and dividing by it would give nonsense."""


def curve_to_undo(picture: files.Picture, light: str | None) -> files.Curve | None:
    """The file's own curve, or sRGB for a photo that states none. A RAW file is always restored in linear light."""
    if picture.encoded and (light == "linear" or picture.developed) and not picture.pages[0].cmyk:
        return picture.curve or "srgb"
    return None


def response_of(picture: files.Picture, light: str | None, *, blind: bool) -> Any:
    """For `deblur`. A photo's file states its curve, but not whether the blur came before it, as a camera's does."""
    if (curve := curve_to_undo(picture, light)) is not None:
        return curve
    # The planes of a stack must all be treated alike.
    open_question = (
        light is None and picture.encoded and not picture.pages[0].cmyk and (blind or len(picture.pages) == 1)
    )
    return "linear" if not open_question else picture.curve if picture.curve in ("pq", "hlg") else "auto"


def unit_for(page: files.Page, values: np.ndarray, response: Any) -> Any:
    """What to divide by. `deblur` takes white from the type, which is wrong for 12 bits in 16, or levels as floats."""
    curve = None if response == "auto" else Response.named(response, values.dtype)
    return 1 if curve is None or curve.white == page.white else np.float32(page.white)


def in_light(values: np.ndarray, white: float, curve: files.Curve | None) -> np.ndarray:
    """Linear light, with white where it was."""
    if curve is None:
        return values
    if values.dtype in (np.uint8, np.uint16):
        return in_light(np.arange(np.iinfo(values.dtype).max + 1, dtype=np.float32), white, curve)[values]
    return files.to_linear(values / np.float32(white), curve) * np.float32(white)


@dataclasses.dataclass(frozen=True)
class View:
    """A page as `deblur` should see it."""

    page: files.Page
    values: np.ndarray
    weights: np.ndarray | None
    """Of the shape of `values`, or None if every pixel is of the scene."""

    @staticmethod
    def of(page: files.Page) -> "View":
        values, weights = page.pixels, None
        if page.alpha is not None and page.alpha.min() < page.white:
            cover = _like(np.nan_to_num(page.alpha / np.float32(page.white)).clip(0, 1), values)
            weights = np.where(cover > _FAINTEST, cover, 0) if page.premultiplied else (cover > 0).astype(np.float32)
            values = files.with_premultiplication(page, False).pixels if page.premultiplied else values
        if page.no_data is not None:
            present = ~np.isnan(page.pixels) if np.isnan(page.no_data) else page.pixels != page.no_data
            weights = present.astype(np.float32) if weights is None else weights * present
        if weights is not None and weights.min() == 1:
            weights = None
        if weights is not None and weights.any():
            # What is hidden must not sway even the estimates of the picture's range and clipping level.
            seen = values[weights > 0]
            values = np.where(weights > 0, values, np.sort(seen[:: len(seen) // 1000 + 1])[min(len(seen), 1000) // 4])
        return View(page, values, weights)

    @property
    def is_blank(self) -> bool:
        if self.weights is not None and not self.weights.any():
            return True
        return not np.fmin.reduce(self.values, None) < np.fmax.reduce(self.values, None)

    def weights_with(self, mask: np.ndarray | None) -> np.ndarray | None:
        if mask is None or self.weights is None:
            return self.weights if mask is None else mask
        if mask.shape != self.values.shape[:2]:
            raise ValueError(f"the mask has shape {mask.shape}, but the picture needs {self.values.shape[:2]}")
        return self.weights * _like(mask, self.values)

    def page_with(self, restored: np.ndarray) -> files.Page:
        """The page with these values. Pixels that are not of the scene stay as they were."""
        white, pixels = np.float32(self.page.white), restored
        if self.weights is None:
            return dataclasses.replace(self.page, pixels=pixels)
        if self.page.premultiplied:
            # Colour above its alpha would glow.
            pixels = np.minimum(pixels, white) if self.page.dtype.kind == "u" else pixels
            pixels = files.with_premultiplication(dataclasses.replace(self.page, pixels=pixels), True).pixels
        return dataclasses.replace(self.page, pixels=np.where(self.weights > 0, pixels, self.page.pixels))


def _like(plane: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.broadcast_to(plane[..., None] if pixels.ndim > 2 else plane, pixels.shape)
