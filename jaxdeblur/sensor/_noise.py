"""The sensor's noise as a function of the light that it receives."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike

from ..optics import is_concrete, namespace

NOISE_FLOOR = 3e-4
"""The least typical noise that solvers assume, of a range of 1. Below it, float32's own errors dominate."""


def _number(value: ArrayLike) -> Any:
    # An offset may be a pedestal that float32 cannot hold.
    return (
        value
        if isinstance(value, jax.Array | np.ndarray | np.floating) and value.dtype.kind == "f"
        else namespace(value).asarray(value, float)
    )


class Noise(eqx.Module):
    """A camera's noise: variance = read² + gain · (level − offset). All three are in the picture's units.

    Args:
        gain: how much one photon raises a pixel. With 0 the noise is white.
        offset: the value of a pixel that received no light. If the gain is positive, no result lies below it.
        read: the standard deviation of such a pixel.
    """

    gain: Any = eqx.field(default=0.0, converter=_number, kw_only=True)
    offset: Any = eqx.field(default=0.0, converter=_number, kw_only=True)
    read: Any = eqx.field(default=0.0, converter=_number, kw_only=True)

    def check(self) -> None:
        values = (self.gain, self.offset, self.read)
        if any(value.ndim for value in values):
            raise ValueError("a Noise's gain, offset and read must be one number each")
        if is_concrete(self) and not (np.isfinite(values).all() and self.gain >= 0 and self.read >= 0):
            raise ValueError("a Noise's gain, offset and read must be finite, and only its offset may be negative")

    def variance(self, level: Any) -> Any:
        """Of a pixel whose expected value is `level`."""
        return self.read**2 + self.gain * namespace(self.offset, level).maximum(level - self.offset, 0)

    def in_units(self, origin: Any, scale: Any) -> "Noise":
        """The same noise for the values (picture − origin) / scale."""
        return Noise(gain=self.gain / scale, offset=(self.offset - origin) / scale, read=self.read / scale)

    def typical(self) -> Any:
        """The variance in the mid-tones of a picture whose median is 0 and whose range is 1."""
        return self.variance(namespace(self.offset).maximum(self.offset + 0.35, 0))
