"""What an inexact PSF leaves unexplained. It acts as noise, and grows with the contrast that the blur acts on."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..optics import AbstractBlur, smoothed
from ._noise import Noise

PSF_ERROR = 0.08
"""No real PSF is exact. This is the error of a well measured one."""

_TYPICAL_CONTRAST = 0.05
"""Of a blurred photo's busy parts, in units of its range."""
_HIDDEN_LIGHT = 5.0
"""The contrast that a saturated highlight counts for, for each unit of the PSF's error."""


def model_error(
    pixels: Float[Array, "C H W"], highlights: Array | None, blur: AbstractBlur, psf_error: Array
) -> Float[Array, "1 H W"]:
    """How far the picture may be from the blurred scene at each pixel, besides its noise."""
    brightness = pixels.mean(0, keepdims=True)
    change = jnp.abs(brightness - blur(brightness).mean(0, keepdims=True))
    if highlights is not None:
        # A saturated highlight is brighter than it looks, often by tens of times.
        change += _HIDDEN_LIGHT * psf_error * highlights.mean(0, keepdims=True, dtype=pixels.dtype)
    # A mean of squares would be lost in the FFT's rounding beside a bright star. 1.25 turns this mean into a deviation.
    return 1.25 * psf_error * jnp.abs(smoothed(change, 4.0))


def typical_noise(model: Noise, psf_error: Any) -> Array:
    """The effective noise in the busy mid-tones of a picture whose range is 1."""
    return jnp.sqrt(effective_variance(model.typical(), psf_error * _TYPICAL_CONTRAST))


def effective_variance(noise_variance: Any, error: Any) -> Any:
    """Nearly the greater of the two. An allowance for errors that the noise would hide anyway only costs detail."""
    larger = jnp.maximum(noise_variance, error**2) + 1e-18
    return larger * jnp.sqrt(jnp.sqrt((noise_variance / larger) ** 4 + (error**2 / larger) ** 4 + 1e-9))
