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
_MID_GREY = 0.5
"""An observation's median is 0, and denoisers are made for pictures from 0 to 1."""


class PlugAndPlay(AbstractSolver):
    """Alternate the data step with a denoiser, at a noise level that falls to the picture's.

    `deblur(image, psf, method=denoise)` makes one of these.

    Args:
        denoise: `denoise(image, sigma)` or `denoise(image)` gives a picture like `image`, which is (H, W), (H, W, 3)
            or (Z, Y, X), with values from about 0 to 1. A function that JAX cannot trace is called on NumPy arrays, and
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
            mean = to_planes(self._denoised(picture + _MID_GREY, level) - _MID_GREY, dimensions)
            weighted, penalty = observation.following(state.planes), _COUPLING * (2 * noise / level) ** 2
            return data_step(weighted, mean, penalty, warm_start=state.warm_start, iterations=3), None

        last, _ = iterate(advance, smooth_start(observation), levels, observation)
        return Restoration(observation.crop(observation.physical(last.planes)), noise)

    def _denoised(self, picture: Array, level: Array) -> Array:
        parameters = list(inspect.signature(self.denoise).parameters.values())[1:2]
        told = any(p.kind is not p.KEYWORD_ONLY and (p.default is p.empty or p.name == "sigma") for p in parameters)
        arguments = (picture, level) if told else (picture,)

        def checked(result: Any) -> Any:
            if np.shape(result) != picture.shape:
                raise ValueError(f"the denoiser was given shape {picture.shape}, and returned {np.shape(result)}")
            return result.astype(picture.dtype)

        def on_host(image: Array, *sigma: Array) -> np.ndarray:
            return checked(np.asarray(self.denoise(np.array(image), *map(float, sigma))))

        try:
            result = self.denoise(*arguments)
        # Each library objects to a tracer in its own way. A fault of the function's own is raised again by the call.
        except Exception:
            like = jax.ShapeDtypeStruct(picture.shape, picture.dtype)
            return jax.pure_callback(on_host, like, *arguments, vmap_method="sequential")
        return checked(result)
