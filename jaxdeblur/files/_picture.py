"""A file's pictures in memory."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..pipeline import MAX_PIXELS
from ..sensor import Curve
from ._metadata import Metadata
from ._series import Axes, Series


def full_scale(dtype: np.dtype) -> float:
    """The value of white in a file that uses the whole of `dtype`."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


@dataclasses.dataclass(frozen=True)
class Page:
    """One picture as it is displayed, in the file's own units."""

    pixels: np.ndarray
    """(H, W) or (H, W, C), without alpha."""
    dtype: np.dtype
    """What the file held, which fixes the value of white even when `pixels` have become floats."""
    alpha: np.ndarray | None = None
    premultiplied: bool = False
    top: float | None = None
    """The value of white where `dtype` does not give it, such as 4095 for twelve bits."""
    no_data: float | None = None
    """The value that the file declares for pixels with no measurement. It may be NaN."""
    cmyk: bool = False
    """Whether the four channels are amounts of ink."""
    mosaic: bool = False
    """Whether the pixels lie under a 2×2 pattern of colour filters."""
    indexed: bool = False
    """Whether the colours are stored through a palette."""
    lut: np.ndarray | None = None
    """The 16-bit colour in which each value is shown, (N, 3)."""
    seconds: float | None = None
    """How long the page is shown, in an animation."""

    @property
    def white(self) -> float:
        return self.top or full_scale(self.dtype)

    @property
    def channels(self) -> int:
        return self.pixels.shape[2] if self.pixels.ndim > 2 else 1

    @property
    def samples(self) -> np.ndarray:
        """The pixels, with alpha as their last channel."""
        return self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha])

    @staticmethod
    def of(samples: np.ndarray, **rest: Any) -> "Page":
        """A page from grey or RGB, either of which may be followed by alpha."""
        alpha = None
        if samples.ndim == 3 and samples.shape[2] in (2, 4):
            samples, alpha = samples[..., :-1], samples[..., -1]
        return Page(squeezed(samples), samples.dtype, alpha, **rest)


class Source(NamedTuple):
    path: Path
    format: str


@dataclasses.dataclass(frozen=True)
class Picture:
    """The pages to restore, and all else that is needed to write the same file around them."""

    pages: Sequence[Page]
    """A list, or for a stack a `Lazy` that reads each when it is asked for."""
    curve: Curve | None = None
    """The tone curve that the file states, if it states one."""
    photographic: bool = False
    """Whether the values are for a display, and so likely to be sRGB if no curve is stated."""
    developed: bool = False
    """Whether the curve was applied in reading a RAW file, so that undoing it gives the sensor's light exactly."""
    counts: bool = False
    """Whether the values are measurements, which mean the same as floats, and not shares of white."""
    independent: bool = False
    """Whether the channels are separate measurements, and not colour."""
    series: tuple[Series, ...] = ()
    """The stacks that the pages make, if the file says. Each page is in one."""
    loops: int = 0
    """How often an animation plays; 0 is for ever."""
    metadata: Metadata = dataclasses.field(default_factory=Metadata)
    """What other formats can hold too."""
    layout: Any = None
    """The rest of the file, in a form that only its own format's writer knows."""
    native: tuple[str, ...] = ()
    """Names for what is in `layout`, to report if another format is written."""
    convertible: bool = True
    """False if the pages are too little of the picture to make sense in another format."""
    notes: tuple[str, ...] = ()
    """Sentences on what the reader could not keep."""
    source: Source | None = None
    unchanged: bool = False
    """Whether the pages are still the source's, so that its bytes can be copied."""
    history: str | None = None
    """What was done to the pages, for formats that keep a log."""

    @property
    def stacks(self) -> tuple[Series, ...]:
        """The series, or else all the pages as a plain sequence."""
        count = len(self.pages)
        return self.series or (Series((("I", count),) * (count > 1), range(count)),)

    @property
    def stack(self) -> Axes:
        """The axes that all the pages run along in their own order, if there are any."""
        whole = len(self.series) == 1 and list(self.series[0].pages) == list(range(len(self.pages)))
        return self.series[0].axes if whole else ()

    @property
    def axes(self) -> str:
        """The axes in tifffile's letters, such as "TZCYX". I is a plain sequence, and S a pixel's channels."""
        leading = "".join(letter for letter, _ in self.stack) or "I" * (len(self.pages) > 1)
        return leading + "YX" + "S" * (self.pages[0].pixels.ndim > 2)

    @property
    def encoded(self) -> bool:
        """Whether the values have a tone curve, stated or presumed, and are not linear in light."""
        return self.photographic if self.curve is None else self.curve != "linear"


def squeezed(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def check_size(height: int, width: int, planes: int = 1) -> None:
    if height * width > MAX_PIXELS or height * width * planes > 8 * MAX_PIXELS:
        raise ValueError(
            f"its {planes} planes of {width}×{height} are past the limit of {MAX_PIXELS:,} pixels; crop it"
        )
