"""A photo and its restoration as bands of frequency, which the direct network reads and mixes."""

import itertools
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..optics import fast_size, frequencies, from_spectrum, to_spectrum

_SCALES = (0.7, 1.3, 2.4, 4.4, 8.0)
"""Deviations of the Gaussians whose differences are the bands."""
_MARGIN = 12
_LEAST_CONTRAST = 0.006
"""About the noise of a good camera. Below it there is nothing to bring out."""

_GROWTH = (1, 1, 2, 4)

PHOTO_BANDS, CHANGE_BANDS, COLOUR_BANDS, ENVELOPES = len(_SCALES) + 6, 3, 2, 2 * len(_GROWTH)


class Bands(NamedTuple):
    """Of opponent planes. Those of the brightness are (bands, H, W), and those of the colours (bands, 2, H, W)."""

    photo: Array
    """Round bands from fine to coarse, then pairs that tell one direction from that at right angles to it."""
    change: Array
    """These sum to the restoration less the photo."""
    colour: Array
    contrast: Float[Array, "H W"]
    """Of the neighbourhood. The network works in this unit, so that one serves dull and vivid photos alike."""


def split(photo: Float[Array, "3 H W"], change: Float[Array, "3 H W"]) -> Bands:
    height, width = photo.shape[1:]
    grid = tuple(fast_size(side + 2 * _MARGIN) for side in (height, width))
    margins = [(0, 0), *((_MARGIN, whole - side - _MARGIN) for whole, side in zip(grid, (height, width), strict=True))]
    spectra = to_spectrum(jnp.pad(jnp.concatenate([photo, change[:1]]), margins, "edge"))
    down, across = frequencies(grid, photo.dtype)
    squared = down**2 + across**2
    low = [jnp.ones_like(squared), *(jnp.exp(-0.5 * sigma**2 * squared) for sigma in _SCALES)]
    rings = [finer - coarser for finer, coarser in itertools.pairwise(low)]
    turns = [(across**2 - down**2) / (squared + 1e-9), 2 * across * down / (squared + 1e-9)]
    directed = [(low[n] - low[n + 1]) * turn for n in (1, 2, 3) for turn in turns]
    filtered = [band * spectra[0] for band in (*rings, *directed)]
    filtered += [band * spectra[3] for band in (low[0] - low[1], low[1] - low[3])]
    filtered += [band * spectra[n] for band in (low[0] - low[2], low[2] - low[5]) for n in (1, 2)]
    planes = from_spectrum(jnp.stack(filtered), grid)
    activity = jnp.abs(planes[: len(_SCALES)].sum(0)) + 0.5 * jnp.abs(planes[PHOTO_BANDS : PHOTO_BANDS + 2].sum(0))
    activity += 0.5 * jnp.abs(planes[-2:]).sum(0)
    contrast = from_spectrum(to_spectrum(activity) * low[-1], grid)
    frame = (slice(_MARGIN, _MARGIN + height), slice(_MARGIN, _MARGIN + width))
    own, changed, colour = jnp.split(planes[:, *frame], [PHOTO_BANDS, PHOTO_BANDS + 2])
    changed = jnp.concatenate([changed, change[:1] - changed.sum(0, keepdims=True)])
    return Bands(own, changed, colour.reshape(COLOUR_BANDS, 2, height, width), contrast[frame] + _LEAST_CONTRAST)


def envelopes(planes: Float[Array, "3 H W"]) -> Float[Array, "envelopes 3 H W"]:
    """The way from each pixel to the darkest and the brightest within 1, 2, 4 and 8 pixels.

    A blurred edge is made sharp by going to one side's level or the other's, which no sum of bands can do.
    """
    found = []
    # Padding by a constant fuses with its neighbours, and here gives what repeating the edge would.
    for choose, beyond in (jnp.minimum, jnp.inf), (jnp.maximum, -jnp.inf):
        extreme = planes
        for step in _GROWTH:
            tall = jnp.pad(extreme, ((0, 0), (step, step), (0, 0)), constant_values=beyond)
            extreme = choose(extreme, choose(tall[:, : -2 * step], tall[:, 2 * step :]))
            wide = jnp.pad(extreme, ((0, 0), (0, 0), (step, step)), constant_values=beyond)
            extreme = choose(extreme, choose(wide[:, :, : -2 * step], wide[:, :, 2 * step :]))
            found.append(extreme - planes)
    return jnp.stack(found)
