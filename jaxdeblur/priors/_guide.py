"""A sharp example, aligned to the frame, and the evidence of where it holds."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from ..inverse import Observation
from ..optics import apply_filter, gaussian_spectrum


class Guide(eqx.Module):
    """What the examples say the sharp picture's brightness is, in the observation's units.

    `mask` is 1 where `image` comes from an example and 0 elsewhere. There, `image` must still be a fair guess, such
    as a first restoration, because the blur mixes it into the pixels that are checked.
    """

    image: Float[ArrayLike, "H W"]
    mask: Float[ArrayLike, "H W"]


class GuideEvidence(NamedTuple):
    misfit: Float[Array, "1 H W"]
    """The photo less the blurred guide."""
    misfit_level: Float[Array, "1 H W"]
    """The log of the local mean square of the misfit, over the noise variance. Near 0 where the guide is right."""
    contrast_level: Float[Array, "1 H W"]
    """The log of the photo's local variance over that mean square. Near 0 where agreement proves nothing."""


def guide_evidence(observation: Observation, guide: Float[Array, "1 H W"]) -> GuideEvidence:
    """Blur the guide, given on the observation's grid, and compare it with the photo."""
    weight = observation.weight.min(0, keepdims=True)
    photo = observation.pixels.mean(0, keepdims=True)
    misfit = weight * (photo - observation.blur(guide).mean(0, keepdims=True))
    window = gaussian_spectrum(4.0, observation.grid, photo.dtype)[None]
    detail = weight * (photo - apply_filter(photo, window))
    sums = jnp.maximum(apply_filter(jnp.concatenate([misfit**2, detail**2, weight**2]), window), 0)
    noise = observation.noise**2 / len(observation.pixels)
    error, contrast = ((total + 0.02 * noise) / (sums[2:] + 0.02) for total in (sums[:1], sums[1:2]))
    return GuideEvidence(misfit, jnp.log(error / noise + 0.1), jnp.log((contrast + noise) / (error + noise)))
