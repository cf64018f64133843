"""What the caller says of a picture, and samples of its pixels."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ..optics import AbstractPSF, constant, float_dtype, namespace, when
from ._blocks import sample_blocks
from ._padding import find_padding, is_padding
from ._quantisation import rounding_step
from ._range import Peak
from ._response import Response


class Known(NamedTuple):
    """What the caller says of a picture (H, W, C), in its stored units. Whatever is None is found."""

    psf: AbstractPSF | None = None
    noise: Any = None
    """A standard deviation, a map of them (H, W, C), or a `Noise` in linear light."""
    saturation: Any = None
    mask: Any = None
    psf_error: Any = None
    response: Response | None = None
    black: Any = None
    """The stored value of no light, where no curve or noise model gives it."""


class Sampler:
    """Samples of the stored values less the pedestal, with NaN for what is masked or is padding."""

    def __init__(self, image: Any, known: Known, pedestal: float) -> None:
        self.image, self.known, self.pedestal = image, known, pedestal
        blocks = self._masked()
        self.step = rounding_step(constant(blocks))
        corners = self._lowered(image[[0, 0, -1, -1], [0, -1, 0, -1]])
        self.padding = find_padding(*constant((blocks, corners, self.step, known.psf)))
        self.blocks = self._unpadded(blocks)

    def sample(self, count: int, side: int, step: int = 1) -> Any:
        return constant(self._unpadded(self._masked(count, side, step)))

    def peak(self) -> Peak:
        image, xp = self.image, namespace(self.image)
        value = image.max()
        if xp is jnp or not np.isfinite(value):
            value = xp.max(image, where=xp.isfinite(image), initial=-np.inf if image.dtype.kind == "f" else 0)
        count = xp.count_nonzero(image == value)
        return Peak(self._lowered(value), count, count / image.size)

    def _lowered(self, values: Any) -> Any:
        return (values - self.pedestal if self.pedestal else values).astype(float_dtype(self.image))

    def _masked(self, *layout: int) -> Any:
        values, mask = self._lowered(sample_blocks(self.image, *layout)), self.known.mask
        return values if mask is None else namespace(values).where(sample_blocks(mask, *layout) > 0, values, np.nan)

    def _unpadded(self, values: Any) -> Any:
        xp, padding = namespace(values), self.padding
        return when(
            xp.isfinite(padding).any(),
            lambda: xp.where(is_padding(values, padding)[..., None], np.nan, values),
            lambda: values,
        )
