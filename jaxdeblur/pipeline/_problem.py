"""A checked picture with all that is known about it, and its parts: channels and tiles."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from ..optics import AbstractPSF, float_dtype, is_concrete, namespace
from ..sensor import Known, Statistics, measure, to_solver_units, typical_noise, zoomed
from ._tiling import Tile


class Marks(NamedTuple):
    """Of a tile's pixels, as (1, H, W)."""

    foreign: Any
    kept: Any
    """The foreign pixels that come back as they were, and are not filled in."""
    glare: Any
    """What the dim part is restored without."""
    bright: Any
    """Where the scene gives that glare."""
    excess: Any
    """One number: by what factor the range has to grow for the brightest light to be restored."""


class TileData(NamedTuple):
    """One tile's share of a `Problem`."""

    pixels: Any
    psf: Any
    weight: Any
    """By the mask and the noise map, or None."""
    statistics: Statistics
    marks: Marks | None = None
    hint: Any = None
    """What the solver reads besides the observation: a guide, or local priors."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """`image` is (H, W, C). The PSF in `known` is prepared, and its levels have the `pedestal` taken off."""

    image: Array | np.ndarray
    known: Known = dataclasses.field(default_factory=Known)
    pedestal: float = 0.0
    """Taken off the picture before it is rounded to float32."""
    find_foreign: bool = True
    find_response: bool = False

    @functools.cached_property
    def statistics(self) -> Statistics:
        return measure(self.image, self.known, self.pedestal)

    @property
    def psf(self) -> AbstractPSF:
        assert self.known.psf is not None
        return self.known.psf

    @functools.cached_property
    def fitting_psf(self) -> AbstractPSF:
        """The PSF, or a narrower copy if the picture contradicts it."""
        zoom = self.statistics.psf_zoom
        return self.psf if is_concrete(zoom) and zoom == 1 else zoomed(self.psf, zoom)

    def knowing(self, **facts: Any) -> "Problem":
        return dataclasses.replace(self, known=self.known._replace(**facts))

    def channels(self, part: slice) -> "Problem":
        psf, noise, mask = self.known.psf, self.known.noise, self.known.mask
        noise, mask = (value[..., part] if _is_map(value) else value for value in (noise, mask))
        own = dataclasses.replace(self, image=self.image[..., part])
        return own.knowing(psf=psf and psf.channels(part), noise=noise, mask=mask)

    def cropped(self, box: tuple[slice, slice]) -> "Problem":
        image, (psf, noise, _, mask, *_) = self.image[box], self.known
        noise, mask = (value[box] if _is_map(value) else value for value in (noise, mask))
        psf = psf and psf.for_crop([span.start for span in box], image.shape[:2], self.image.shape)
        return dataclasses.replace(self, image=image).knowing(psf=psf, noise=noise, mask=mask)

    def is_grey(self) -> bool:
        """Whether three channels are copies of one, which need be restored only once."""
        maps = [value for value in (self.image, self.known.noise, self.known.mask) if _is_map(value)]
        maps += [self.psf.stack] if self.psf.stack.ndim == 4 else []
        # A few rows settle it for nearly every colour picture.
        return is_concrete(maps) and all(
            np.array_equal(array[::step, ..., 0], array[::step, ..., n], equal_nan=True)
            for array in maps
            for step in (32, 1)
            for n in (1, 2)
        )

    def cut(self, tile: Tile) -> TileData:
        """Without the search for foreign pixels, which is left until the tile's turn."""
        dtype = float_dtype(self.image)
        psf = self.fitting_psf.for_crop(tile.origin, [span.length for span in tile], self.image.shape)
        weight = self.weights(lambda values: tile.cut(values, dtype))
        return TileData(tile.cut(self.image, dtype, self.pedestal), psf, weight, self.statistics)

    def weights(self, part: Callable[[Any], Any]) -> Any:
        """By the mask and the noise map, of which `part` cuts a tile, or None if there is neither."""
        known, weight = self.known, None
        if known.mask is not None:
            weight = namespace(known.mask).nan_to_num(part(known.mask))
        if _is_map(known.noise):
            deviation, least = part(known.noise), self.statistics.noise + 1e-30
            xp = namespace(deviation, least)
            usable = xp.isfinite(deviation)
            share = usable * (least / xp.maximum(xp.where(usable, deviation, 0), least)) ** 2
            weight = share if weight is None else weight * share
        return weight

    def normalised(self, pixels: Any) -> np.ndarray:
        """Concrete values, with the pedestal already off, in the units that solvers see."""
        return to_solver_units(np.asarray(pixels), self.statistics, self.known.response).astype(np.float32, copy=False)

    def effective_noise(self) -> float:
        """Typical of the noise and the PSF's error together, in the units that solvers see."""
        return float(typical_noise(self.statistics.noise_model, self.statistics.psf_error))


def _is_map(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 3
