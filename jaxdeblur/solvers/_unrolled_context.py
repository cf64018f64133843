"""What the networks of `unrolled` are told once about an observation, before the first stage."""

import enum
import functools
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..inverse import Observation
from ..optics import apply_filter, local_mean, shifts
from ..priors import Guide, guide_evidence
from ._base import TYPICAL_NOISE, smooth_penalty

_CELL, _BACKGROUND_CELLS = 4, 7


class Context(enum.IntEnum):
    """The planes, numbered as in the weights."""

    UNCOVERED = 0
    LOG_NOISE = 1
    COLOUR = 2
    UNTRUSTED = 3
    NOT_WHITE = 4
    GUIDED = 5
    GUIDE_CORRECTION = 6
    GUIDE_MISFIT = 7
    GUIDE_CONTRAST = 8
    LOG_SPREAD = 9
    MODEL_ERROR = 10
    NEAR_BLACK = 11


class Description(NamedTuple):
    planes: dict[int, Float[Array, "H W"]]
    log_noise: Float[Array, ""]
    unit: Float[Array, "#H #W"]
    """The size of a restoration's errors. The networks work in this unit, so that one serves all noise levels."""
    background: Float[Array, "H W"]
    black: Array | float
    guide: Guide | None
    """On the grid."""


def describe(observation: Observation, guide: Guide | None, first: Array) -> Description:
    """`first` is a rough restoration, which stands in for the guide beyond the frame."""
    pixels, variation = observation.pixels, observation.variation
    # Averaging three channels divides the noise of the brightness by √3.
    log_noise = jnp.log(observation.noise / len(pixels) ** 0.5 / TYPICAL_NOISE)
    # A restoration's error grows about as this power of the noise.
    unit = 0.05 * jnp.exp(0.6 * log_noise).reshape(1, 1)
    trust = observation.weight if variation is None else variation.trust
    coverage = observation.blur.adjoint(trust.mean(0, keepdims=True)).mean(0)
    ones, background, black = jnp.ones_like(coverage), _background(pixels.mean(0)), -jnp.inf
    planes: dict[int, Array] = {
        Context.UNCOVERED: 2 * (1 - coverage),
        Context.LOG_NOISE: log_noise / 2 * ones,
        Context.COLOUR: (len(pixels) == 3) * ones,
        Context.UNTRUSTED: 1 - trust.mean(0),
        Context.NOT_WHITE: observation.correlated * ones,
    }
    if variation is not None:
        # Each point of the scene gets the noise of the pixels that its light reached.
        spread = jnp.sqrt(jnp.mean(variation.spread**2, 0, keepdims=True))
        reached = jnp.maximum(observation.blur.adjoint(spread).mean(0), 0.3 * spread[0])
        error = jnp.minimum(variation.error[0] / (observation.noise * spread[0]), 1) ** 4
        unit, black = unit * reached, variation.black
        height = jnp.maximum(background - jnp.maximum(black, -1e6), 0) / unit
        planes[Context.NOT_WHITE] = jnp.maximum(planes[Context.NOT_WHITE], error)
        planes |= {
            Context.LOG_SPREAD: jnp.log(reached),
            Context.MODEL_ERROR: error,
            Context.NEAR_BLACK: 2 / (1 + height),
        }
    if guide is not None:
        mask, inside = observation.embed(guide.mask)[0], observation.embed(jnp.ones_like(guide.mask))
        guided = jnp.where(inside > 0, observation.embed(guide.image), first.mean(0, keepdims=True))
        evidence = guide_evidence(observation, guided)
        pull = observation.blur.adjoint(evidence.misfit).mean(0, keepdims=True)
        power = observation.blur.power.mean(0, keepdims=True)
        planes |= {
            Context.GUIDED: mask,
            Context.GUIDE_CORRECTION: mask
            * apply_filter(pull, 1 / (power + 4 * smooth_penalty(observation)))[0]
            / unit,
            Context.GUIDE_MISFIT: mask * evidence.misfit_level[0],
            Context.GUIDE_CONTRAST: mask * evidence.contrast_level[0],
        }
        guide = Guide(guided[0], mask)
    return Description(planes, log_noise, unit, background, black, guide)


def _background(brightness: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """The picture without its bright spots: the sky under the stars. An opening leaves slopes as they are."""
    rows, columns = (side // _CELL for side in brightness.shape)
    cells = brightness.reshape(1, rows, _CELL, columns, _CELL).mean((2, 4))

    for choose in jnp.minimum, jnp.maximum:
        for axis in (1, 2):
            cells = functools.reduce(choose, shifts(cells, _BACKGROUND_CELLS, axis))
    return local_mean(cells.repeat(_CELL, 1).repeat(_CELL, 2), 5)[0]
