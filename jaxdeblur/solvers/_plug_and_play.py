"""Any denoiser as a prior: half-quadratic splitting about the shared data step (Zhang et al. 2021)."""

import inspect
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..inverse import Observation, data_step
from ..optics import DataStep, from_planes, to_planes
from ._base import AbstractSolver, Restoration, iterate, smooth_start

_FIRST_LEVEL, _COUPLING = 0.1, 0.25
"""The noise that the denoiser is first told of, and the weight of its result. Both are near Zhang's."""
_HEADROOM = 0.1
"""Denoisers are made for values from 0 to 1. This much is left at each end, where some would clip."""


class PlugAndPlay(AbstractSolver):
    """Alternate the data step with a denoiser, at a noise level that falls to the picture's.

    `deblur(image, psf, method=denoise)` makes one of these.

    Args:
        denoise: `denoise(image, sigma)` or `denoise(image)` gives a picture like `image`, which is (H, W), (H, W, 3)
            or (Z, Y, X), with values from 0 to 1. A function that JAX cannot trace is called on NumPy arrays, and
            then there is no gradient. The parameters of an equinox module get gradients.
        iterations: how many times it is called.
    """

    denoise: Callable[..., Any]
    iterations: int = eqx.field(default=8, static=True, kw_only=True)

    def __check_init__(self) -> None:
        if self.iterations < 1:
            raise ValueError(f"iterations must be at least 1, not {self.iterations}")

    def for_volumes(self) -> "PlugAndPlay":
        return self

    @eqx.filter_jit
    def __call__(self, observation: Observation) -> Restoration:
        noise, dimensions = observation.noise, len(observation.grid)
        last_level = 2 * noise
        progress = jnp.linspace(0, 1, self.iterations, dtype=noise.dtype)
        levels = jnp.maximum(_FIRST_LEVEL, last_level) ** (1 - progress) * last_level**progress

        def advance(state: DataStep, level: Array) -> tuple[DataStep, None]:
            picture = from_planes(state.planes, dimensions + (len(state.planes) > 1))
            span = jnp.maximum(jnp.ptp(picture), 0.5) / (1 - 2 * _HEADROOM)
            zero = picture.min() - _HEADROOM * span
            mean = to_planes(self._denoised((picture - zero) / span, level / span) * span + zero, dimensions)
            weighted, penalty = observation.following(state.planes), _COUPLING * (2 * noise / level) ** 2
            return data_step(weighted, mean, penalty, warm_start=state.warm_start, iterations=3), None

        last, _ = iterate(advance, smooth_start(observation), levels, observation)
        return Restoration(observation.crop(observation.physical(last.planes)), noise)

    def _denoised(self, picture: Array, level: Array) -> Array:
        denoise = _taking_sigma(self.denoise)

        def checked(result: Any) -> Any:
            if np.shape(result) != picture.shape:
                raise ValueError(f"the denoiser was given shape {picture.shape}, and returned {np.shape(result)}")
            return result.astype(picture.dtype)

        def on_host(image: Array, sigma: Array) -> np.ndarray:
            return checked(np.asarray(denoise(np.array(image), float(sigma))))

        try:
            result = denoise(picture, level)
        # Each library refuses a tracer in its own way. A fault of the function's own is raised again by the call.
        except Exception:
            like = jax.ShapeDtypeStruct(picture.shape, picture.dtype)
            return jax.pure_callback(on_host, like, picture, level, vmap_method="sequential")
        return checked(result)


def _taking_sigma(denoise: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """It gets the noise level if it has a parameter called sigma, or needs a second one."""
    try:
        _, *others = inspect.signature(denoise).parameters.values()
    except ValueError:  # Compiled functions may have no signature.
        others = []
    if any(other.name == "sigma" and other.kind is not other.POSITIONAL_ONLY for other in others):
        return lambda image, sigma: denoise(image, sigma=sigma)
    if any(other.default is other.empty and other.kind <= other.POSITIONAL_OR_KEYWORD for other in others):
        return denoise
    return lambda image, _: denoise(image)
