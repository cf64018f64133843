"""A checked picture with all that is known about it, and its parts: channels and tiles."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from ..optics import Caution, PSFGrid, float_dtype, is_concrete
from ._survey import PSF_ERROR, Survey, survey
from ._tiling import Tile


class TileData(NamedTuple):
    """One tile's share of a `Problem`."""

    pixels: Any
    psf: Any
    noise_map: Any
    mask: Any
    hint: Any = None
    """What the solver reads besides the observation: a guide, or local priors."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """`image`, `mask` and a `noise` map are (H, W, C). `psf` is prepared, or None while it is unknown."""

    image: Array | np.ndarray
    psf: Any
    noise: Any = None
    saturation: Any = None
    mask: Any = None
    psf_error: float = PSF_ERROR
    caution: Caution | None = None
    """Present if the PSF is an estimate."""

    @functools.cached_property
    def survey(self) -> Survey:
        return survey(self.image, self.psf, self.noise, self.saturation, self.mask, self.psf_error)

    def channels(self, part: slice) -> "Problem":
        def own(value: Any) -> Any:
            if isinstance(value, PSFGrid):
                return PSFGrid(value.kernels[..., part], window=value.window) if value.kernels.ndim == 5 else value
            return value[..., part] if np.ndim(value) == 3 else value

        return dataclasses.replace(
            self, **{name: own(getattr(self, name)) for name in ("image", "psf", "noise", "mask")}
        )

    def is_grey(self) -> bool:
        """Whether three channels are copies of one. Their noise is then one too, which colour priors would misjudge."""

        def copies(array: Any) -> bool:
            if isinstance(array, PSFGrid):
                array = array.kernels.reshape(-1, *array.kernels.shape[3:])
            # A few rows settle it for nearly every colour picture.
            return np.ndim(array) < 3 or all(
                np.array_equal(array[::step, :, 0], array[::step, :, n], equal_nan=True)
                for step in (32, 1)
                for n in (1, 2)
            )

        arrays = (self.image, self.psf, self.noise, self.mask)
        return is_concrete(arrays) and all(map(copies, arrays))

    def cut(self, tile: Tile) -> TileData:
        dtype = float_dtype(self.image)
        noise_map, mask = (tile.cut(plane, dtype) if np.ndim(plane) else None for plane in (self.noise, self.mask))
        return TileData(tile.cut(self.image, dtype), tile.psf(self.psf, self.image.shape), noise_map, mask)

    def normalised(self, pixels: Any) -> np.ndarray:
        """Concrete values in the units that solvers see."""
        offset, scale = np.asarray(self.survey.offset), np.asarray(self.survey.scale)
        return ((np.asarray(pixels) - offset) / scale).astype(np.float32, copy=False)
