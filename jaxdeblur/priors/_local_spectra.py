"""A picture's spectrum in overlapping frames. Blur shows there as a cliff and as zeros, and can be undone there too."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

HOP = 16
"""Frames are twice this many pixels a side. There is one about each corner of a grid of such squares."""
BINS = 2 * HOP * (HOP + 1)

# The squares of neighbouring tapers sum to one, so frames that are tapered twice add up to the picture.
_TAPER = np.outer(*[np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP))] * 2)
_RADII = np.hypot(np.fft.fftfreq(2 * HOP)[:, None], np.fft.rfftfreq(2 * HOP))
_ROUNDING = 3e-7
"""The power of an 8-bit picture's rounding errors. Nothing fainter means anything."""


class LocalSpectra(NamedTuple):
    spectra: Array
    """(rows, columns, 32, 17), of each frame less its mean."""
    slope_power: Array
    """The power of the slopes, which is about the same at all frequencies in a sharp photo."""

    @staticmethod
    def of(plane: Float[Array, "H W"]) -> "LocalSpectra":
        """The sides must be multiples of `HOP`."""
        squares = jnp.pad(plane, HOP, "reflect").reshape(len(plane) // HOP + 2, HOP, -1, HOP).swapaxes(1, 2)
        tall = jnp.concatenate([squares[:-1], squares[1:]], 2)
        frames = jnp.concatenate([tall[:, :-1], tall[:, 1:]], 3)
        taper, radii = (table.astype(plane.dtype)[None, None] for table in (_TAPER, _RADII))
        frames = taper * (frames - jnp.sum(taper * frames, (2, 3), keepdims=True) / taper.sum())
        # A second taper keeps the low frequencies from leaking into the blur's zeros.
        clean = jnp.fft.rfft2(taper * frames) / HOP
        return LocalSpectra(jnp.fft.rfft2(frames), (clean.real**2 + clean.imag**2 + _ROUNDING) * (radii**2 + 1e-3))

    def features(self) -> Float[Array, "rows columns features"]:
        """The shape of each frame's spectrum and of its neighbourhood's, and their level, as logarithms."""
        logs = jnp.log(jnp.stack([self.slope_power, _with_neighbours(self.slope_power)], 2))
        level = logs[:, :, 1].mean((2, 3))[..., None]
        return jnp.concatenate([(logs.reshape(*logs.shape[:2], -1) - level) / 1.5, 2 * (level + 13)], -1)

    def filtered(self, gains: Float[Array, "rows columns gains"]) -> Float[Array, "H W"]:
        """Each frequency has two gains. The second is in units of what would make it as strong as the low ones."""
        plain, whitening = jnp.unstack(gains.reshape(*gains.shape[:2], 2, *_RADII.shape), axis=2)
        taper, radii = (table.astype(gains.dtype)[None, None] for table in (_TAPER, _RADII))
        power, low = _with_neighbours(self.slope_power), (radii < 0.13).astype(gains.dtype)
        lack = jnp.sum(low * power, (2, 3), keepdims=True) / low.sum() / (power + 1e-5 * (radii**2 + 1e-3))
        gain = plain + 0.3 * whitening * jnp.sqrt(jnp.minimum(lack, 900))
        frames = taper * jnp.fft.irfft2(gain.astype(self.spectra.dtype) * self.spectra)
        wide = frames[1:, :, :HOP] + frames[:-1, :, HOP:]
        squares = wide[:, 1:, :, :HOP] + wide[:, :-1, :, HOP:]
        return jnp.swapaxes(squares, 1, 2).reshape(len(squares) * HOP, -1)


def to_cells(features: Float[Array, "rows columns C"]) -> Float[Array, "2*(rows-1) 2*(columns-1) C"]:
    """For each square of half a hop, those of the nearest frame."""
    return features.repeat(2, 0).repeat(2, 1)[1:-1, 1:-1]


def to_frames(features: Float[Array, "h w C"]) -> Float[Array, "h//2+1 w//2+1 C"]:
    padded = jnp.pad(features, ((1, 1), (1, 1), (0, 0)), "edge")
    return padded.reshape(len(padded) // 2, 2, padded.shape[1] // 2, 2, -1).mean((1, 3))


def _with_neighbours(power: Array) -> Array:
    padded = jnp.pad(power, ((1, 1), (1, 1), (0, 0), (0, 0)), "edge")
    tall = padded[:-2] + padded[1:-1] + padded[2:]
    return (tall[:, :-2] + tall[:, 1:-1] + tall[:, 2:]) / 9
