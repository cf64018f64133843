"""The tone curve from light to stored values."""

import numbers
from typing import Any

import equinox as eqx
import numpy as np

from ..optics import as_parameter, namespace
from ._noise import Noise


class Response(eqx.Module):
    """light = ((value + toe) / (1 + toe))^gamma, with white at `white` in both, and straight near and below black.

    The straight part is the tangent through black, as in sRGB, so that noise about black keeps its mean.
    """

    gamma: Any = eqx.field(converter=as_parameter)
    toe: Any = eqx.field(converter=as_parameter)
    white: Any = eqx.field(converter=as_parameter, default=1.0)

    @staticmethod
    def named(response: Any, white: float = 1.0) -> "Response | None":
        """From "linear", "srgb" or a gamma. None stands for linear light."""
        if response is None or response == "linear" or response == 1:
            return None
        if response == "srgb":
            return Response(2.4, 0.055, white)
        if not isinstance(response, numbers.Real) or not 1 < float(response) <= 4:
            raise ValueError(f'response must be "linear", "srgb" or a gamma from 1 to 4, such as 2.2, not {response!r}')
        # So short a toe moves no 8-bit value by more than a quarter of a step.
        return Response(float(response), 1e-3 * (float(response) - 1), white)

    def to_light(self, values: Any) -> Any:
        xp, (knee, slope), values = namespace(self, values), self._straight_part(), values / self.white
        curved = ((xp.maximum(values, knee) + self.toe) / (1 + self.toe)) ** self.gamma
        return self.white * xp.where(values > knee, curved, slope * values)

    def to_values(self, light: Any) -> Any:
        xp, (knee, slope), light = namespace(self, light), self._straight_part(), light / self.white
        curved = xp.maximum(light, knee * slope) ** (1 / self.gamma) * (1 + self.toe) - self.toe
        return self.white * xp.where(light > knee * slope, curved, light / slope)

    def slope(self, values: Any) -> Any:
        """The change in light for a unit change in the stored values."""
        above = namespace(self, values).maximum(values / self.white, self._straight_part()[0]) + self.toe
        return self.gamma / (1 + self.toe) * (above / (1 + self.toe)) ** (self.gamma - 1)

    def carry(self, deviation: Any) -> Noise:
        """White noise in the stored values, as noise in the light.

        Its variance there grows almost as the light does, so a `Noise` that agrees at mid-grey and near black holds.
        """
        grey, dark = np.float32(0.5) * self.white, np.float32(0.04) * self.white
        return Noise(gain=(deviation * self.slope(grey)) ** 2 / self.to_light(grey), read=deviation * self.slope(dark))

    def _straight_part(self) -> tuple[Any, Any]:
        knee = self.toe / (self.gamma - 1)
        return knee, ((knee + self.toe) / (1 + self.toe)) ** self.gamma / knee
