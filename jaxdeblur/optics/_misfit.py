"""Guards against a PSF that is only an estimate. Its errors grow with the contrast of what it is applied to."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ._fourier import apply_filter, gaussian_spectrum
from ._observation import Observation
from ._outliers import local_minimum

_REACH = 15


class Caution(NamedTuple):
    share: float
    """Of the local contrast that the blur acts on, how much to count as noise."""
    light_level: float = np.inf
    """Brighter pixels are lights, as clipped ones are. The camera's tone curve hides their true strength."""

    def deviation(self, observation: Observation) -> Float[Array, "1 H W"]:
        """How far the photo may be from the blurred scene at each pixel, besides its noise."""

        def local_mean(planes: Array, sigma: float) -> Array:
            spectrum = gaussian_spectrum(sigma, observation.grid, planes.dtype)[None]
            return jnp.abs(apply_filter(planes.mean(0, keepdims=True), spectrum))

        pixels = observation.pixels
        lights = (pixels.mean(0, keepdims=True) > self.light_level) & (observation.weight > 0)
        if observation.clipped is not None:
            lights |= observation.clipped
        glare = jnp.minimum(20 * local_mean(lights.astype(pixels.dtype), 12.0), 1)
        return (self.share + glare) * jnp.sqrt(local_mean(observation.residual(pixels) ** 2, 5.0))


def with_extra_noise(observation: Observation, deviation: ArrayLike) -> Observation:
    weight = observation.weight / (1 + observation.weight * (deviation / observation.noise) ** 2)
    return eqx.tree_at(lambda o: o.weight, observation, weight)


def without_halos(restored: Array, observation: Observation, deviation: Float[Array, "1 H W"]) -> Array:
    """Where `deviation` is large, nothing is left darker than the photo's darkest pixel nearby."""
    floor = local_minimum(observation.pixels, _REACH, (1, 2))
    strength = observation.crop(jnp.clip(deviation / 0.02 - 1, 0, 1))
    return restored + strength * jnp.maximum(observation.crop(floor) - restored, 0)
