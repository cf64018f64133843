"""What an inexact PSF leaves unexplained. It acts as noise, and grows with the contrast that the blur acts on."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..optics import AbstractBlur, safe_sqrt, smoothed, when
from ._noise import NOISE_FLOOR, Noise

PSF_ERROR = 0.08
"""No real PSF is exact. This is the error of a well measured one."""

_EVEN_ERROR = 0.0065
"""What such a PSF leaves unexplained even far from any edge, of a range of 1. Fitted on real shaken photos."""

_HIDDEN_LIGHT = 20.0
"""The contrast that a saturated highlight counts for, for each unit of the PSF's error."""


def model_error(
    pixels: Float[Array, "C H W"], highlights: Array | None, blur: AbstractBlur, psf_error: Array
) -> Float[Array, "1 H W"]:
    """How far the picture may be from the blurred scene at each pixel, besides its noise."""
    brightness = pixels.mean(0, keepdims=True)
    change = jnp.abs(brightness - blur(brightness).mean(0, keepdims=True))
    # A mean of squares would be lost in the FFT's rounding beside a bright star. 1.25 turns this mean into a deviation.
    error = 1.25 * psf_error * jnp.abs(smoothed(change, 4.0))
    if highlights is None:
        return error

    def with_glare() -> Array:
        # A saturated highlight is brighter than it looks, often by tens of times, and its errors ring far.
        nearness = jnp.abs(smoothed(highlights.mean(0, keepdims=True, dtype=pixels.dtype), 8.0))
        return error + psf_error**2 * jnp.minimum(_HIDDEN_LIGHT * nearness, 2)

    return when(highlights.any(), with_glare, lambda: error)


def typical_noise(model: Noise, psf_error: Any) -> Array:
    """The effective noise in the calm mid-tones of a picture whose range is 1."""
    even = _EVEN_ERROR * safe_sqrt(psf_error / PSF_ERROR)
    return jnp.sqrt(jnp.maximum(effective_variance(model.typical(), even), NOISE_FLOOR**2))


def effective_variance(noise_variance: Any, error: Any) -> Any:
    """Nearly the greater of the two. An allowance for errors that the noise would hide anyway only costs detail."""
    larger = jnp.maximum(noise_variance, error**2) + 1e-18
    return larger * jnp.sqrt(jnp.sqrt((noise_variance / larger) ** 4 + (error**2 / larger) ** 4 + 1e-9))
