"""What an inexact PSF leaves unexplained. It acts as noise, and grows with the contrast that the blur acts on."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..optics import AbstractBlur, safe_sqrt, smoothed, when
from ._noise import NOISE_FLOOR, Noise

PSF_ERROR = 0.08
"""No real PSF is exact. This is the error of a well measured one."""

VOLUME_PSF_ERROR = 0.02
"""Haze hides most of a stack's contrast, so the same allowance as for a photo would cost much of its detail."""

_EVEN_ERROR = 0.0065
"""What such a PSF leaves unexplained even far from any edge, of a range of 1. Fitted on real shaken photos."""

ESTIMATED_ERROR = np.float32(0.28)
"""That of an estimated PSF, with which nothing beside a saturated highlight can be trusted.
On synthetic photos anything from 0.2 to 0.5 does as well."""


def model_error(
    pixels: Float[Array, "C *grid"], highlights: Array | None, blur: AbstractBlur, psf_error: Array
) -> tuple[Float[Array, "1 *grid"], Float[Array, "1 *grid"]]:
    """How far the picture may be from the blurred scene at each pixel, besides its noise.

    The first part goes with the scene's own contrast. The second is about saturated highlights, whose errors are far
    larger than anything that shows there: they are brighter than they look, often by tens of times.
    """
    brightness = pixels.mean(0, keepdims=True)
    # A mean of squares would be lost in the FFT's rounding beside a bright star. 1.25 turns this mean into a deviation.
    contrast = 1.25 * jnp.abs(smoothed(jnp.abs(brightness - blur(brightness).mean(0, keepdims=True)), 4.0))
    none = jnp.zeros_like(contrast)
    if highlights is None:
        return psf_error * contrast, none

    def beside_highlights() -> Array:
        # Where lights clip, a camera's curve also hides the strength of those that stay just below.
        lights = highlights.any(0, keepdims=True) | (brightness > jnp.where(psf_error > PSF_ERROR, 0.7, jnp.inf))
        nearness = jnp.minimum(20 * jnp.abs(smoothed(lights.astype(pixels.dtype), 12.0)), 1)
        return jnp.minimum(psf_error / ESTIMATED_ERROR, 1) ** 3 * nearness * contrast

    return psf_error * contrast, when(highlights.any(), beside_highlights, lambda: none)


def typical_noise(model: Noise, psf_error: Any) -> Array:
    """The effective noise in the calm mid-tones of a picture whose range is 1."""
    even = _EVEN_ERROR * safe_sqrt(psf_error / PSF_ERROR)
    return jnp.sqrt(jnp.maximum(effective_variance(model.typical(), even), NOISE_FLOOR**2))


def effective_variance(noise_variance: Any, error: Any) -> Any:
    """Nearly the greater of the two. An allowance for errors that the noise would hide anyway only costs detail."""
    larger = jnp.maximum(noise_variance, error**2) + 1e-18
    return larger * jnp.sqrt(jnp.sqrt((noise_variance / larger) ** 4 + (error**2 / larger) ** 4 + 1e-9))
