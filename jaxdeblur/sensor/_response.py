"""The tone curve from light to stored values."""

import numbers
from typing import Any

import equinox as eqx
import numpy as np

from ..optics import as_parameter
from ._curves import from_linear, to_linear
from ._noise import Noise

_NAMES = ("srgb", "pq", "hlg")


class Response(eqx.Module):
    """A curve by its name, or else a gamma. Black is 0 and white is `white`, in the light as in the stored values."""

    name: str | None = eqx.field(static=True)
    gamma: Any = eqx.field(converter=as_parameter)
    white: Any = eqx.field(converter=as_parameter)

    @staticmethod
    def named(response: Any, dtype: Any = np.float32) -> "Response | None":
        """For stored values of this type. None stands for linear light."""
        if response is None or (isinstance(response, str | numbers.Real) and response in ("linear", 1)):
            return None
        if isinstance(response, str) and response in _NAMES:
            return Response(response, 1.0, 1.0).for_type(dtype)
        if not isinstance(response, numbers.Real) or not 0.25 <= float(response) <= 4:
            raise ValueError(f'response must be "linear", "srgb", "pq", "hlg" or a gamma such as 2.2, not {response!r}')
        return Response(None, float(response), 1.0).for_type(dtype)

    def for_type(self, dtype: Any) -> "Response":
        return Response(self.name, self.gamma, np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 1.0)

    def to_light(self, values: Any) -> Any:
        return self.white * to_linear(values / self.white, self.name or self.gamma)

    def to_values(self, light: Any) -> Any:
        return self.white * from_linear(light / self.white, self.name or self.gamma)

    def slope(self, values: Any) -> Any:
        """The change in light for a unit change in the stored values, over the next 8-bit step."""
        step = self.white / 255
        return (self.to_light(values + step) - self.to_light(values)) / step

    def carry(self, deviation: Any) -> Noise:
        """White noise in the stored values, as noise in the light.

        Its variance there grows almost as the light does, so a `Noise` that agrees at mid-grey and near black holds.
        """
        grey, dark = 0.5 * self.white, 0.04 * self.white
        return Noise(gain=(deviation * self.slope(grey)) ** 2 / self.to_light(grey), read=deviation * self.slope(dark))
