"""Small blocks from all over a picture. Statistics taken from them cost the same, and compile once, at any size."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..optics import AbstractPSF, safe_divide

BLOCK = 16
BLOCK_COUNT = 1024

_WINDOW = np.sin(np.pi * (np.arange(BLOCK) + 0.5) / BLOCK) ** 1.5
_WINDOW /= np.linalg.norm(_WINDOW)
_DOWN, _ACROSS = 2 * np.pi * np.fft.fftfreq(BLOCK), 2 * np.pi * np.fft.rfftfreq(BLOCK)
_NEIGHBOURS = np.exp(-np.abs(np.subtract.outer(np.arange(BLOCK), np.arange(BLOCK))) * 2.0)
_ANGLES = np.pi * (np.arange(-24, 24) + 0.5) / 24
_LEAKAGE = [
    np.abs(np.exp(1j * np.multiply.outer(np.subtract.outer(bins, _ANGLES), np.arange(BLOCK))) @ _WINDOW) ** 2 / 48
    for bins in (_DOWN, _ACROSS)
]
"""Along each axis, how much of each of `_ANGLES` the window lets into each of a block's frequencies."""

RADII = np.hypot(_DOWN[:, None], _ACROSS[None, :]).ravel()
"""Of a block's frequencies, in radians a pixel."""
COARSE, MIDDLE, FINE = (RADII > 0.3) & (RADII < 0.9), (RADII > 0.9) & (RADII < 1.7), RADII > 1.7


def sample_blocks(image: Any, count: int = BLOCK_COUNT, side: int = BLOCK, step: int = 1) -> Any:
    """From (H, W[, C]) to (count, side, side, C), in the picture's dtype. Corners lie at multiples of `step`."""
    height, width = image.shape[:2]
    index = np.arange(count)
    # A golden-ratio lattice covers any aspect ratio evenly, and is in step with no grid that compression has left.
    tops = ((index + 0.5) / count * max(height - side + 1, 1)).astype(int) // step * step
    lefts = (index * (5**0.5 - 1) / 2 % 1 * max(width - side + 1, 1)).astype(int) // step * step
    image = image.reshape(height, width, -1)
    if isinstance(image, np.ndarray) and min(height, width) >= side:
        return np.moveaxis(np.lib.stride_tricks.sliding_window_view(image, (side, side), (0, 1))[tops, lefts], 1, -1)
    offsets = np.arange(side)
    return image[(tops[:, None, None] + offsets[:, None]) % height, (lefts[:, None, None] + offsets) % width]


def thinned(blocks: Array) -> Array:
    """Four values from each block, from varying channels: enough for a quantile, and few enough to sort."""
    count, side, _, channels = blocks.shape
    index = np.arange(4 * count)
    return blocks[index // 4, index * 5 % side, index * 7 // 3 % side, index % channels]


def quantile(values: Float[Array, " N"], usable: Array, share: float | Array) -> Array:
    """The nearest-rank quantile of the usable values; infinity if there are none."""
    ordered = jnp.sort(jnp.where(usable, values, jnp.inf))
    return ordered[jnp.round(share * jnp.maximum(usable.sum() - 1, 0)).astype(int)]


class BlockSpectra(NamedTuple):
    """Powers are scaled so that white noise has its own variance at every frequency."""

    power: Float[Array, "N frequencies"]
    """The mean over the channels."""
    brightness_power: Float[Array, "N frequencies"]
    """That of the channels' mean, times their number. Cameras' noise is shared between channels, and shows here."""
    level: Float[Array, " N"]
    """The mean, weighted as the noise's variance is in the spectra."""
    seen: Float[Array, " N"]
    """The share of the pixels."""
    flatness: Float[Array, " N"]
    """The share of pixels that equal their neighbour."""


def block_spectra(blocks: Float[Array, "N 16 16 C"]) -> BlockSpectra:
    """Pixels that are not finite take their neighbours' mean."""
    blocks = jnp.moveaxis(blocks, -1, 0)
    seen = jnp.isfinite(blocks).all(0)
    share, blocks = seen.mean((1, 2), dtype=blocks.dtype), jnp.where(seen[None], blocks, 0)
    flatness = (blocks[..., 1:] == blocks[..., :-1]).mean((0, 2, 3), dtype=blocks.dtype)
    neighbours, window = jnp.asarray(_NEIGHBOURS, blocks.dtype), jnp.asarray(np.outer(_WINDOW, _WINDOW), blocks.dtype)
    sums = jnp.concatenate([blocks, seen[None].astype(blocks.dtype)])
    sums = jnp.einsum("ai,cnij,jb->cnab", neighbours, sums, neighbours, precision="highest")
    blocks = jnp.where(seen[None], blocks, safe_divide(sums[:-1], sums[-1:]))
    level = jnp.sum(blocks.mean(0) * window[None] ** 2, (1, 2))
    spectra = jnp.fft.rfft2((blocks - blocks.mean((2, 3), keepdims=True)) * window[None, None])
    spectra = spectra.reshape(*blocks.shape[:2], -1) / jnp.sqrt(jnp.maximum(share, 0.5))[None, :, None]
    brightness = spectra.mean(0)
    power = jnp.mean(spectra.real**2 + spectra.imag**2, 0)
    return BlockSpectra(power, len(blocks) * (brightness.real**2 + brightness.imag**2), level, share, flatness)


def blur_power(kernels: Float[Array, "nodes C h w"], down: np.ndarray, across: np.ndarray) -> Array:
    """|H|² at these frequencies, averaged over the kernels."""
    left, right = (
        jnp.exp(-1j * jnp.asarray(np.outer(angles, np.arange(side)), kernels.dtype))
        for angles, side in zip((down, across), kernels.shape[2:], strict=True)
    )
    spectra = jnp.einsum("fh,nchw,gw->ncfg", left, kernels.astype(left.dtype), right, precision="highest")
    return (spectra.real**2 + spectra.imag**2).mean((0, 1))


def blurred_detail(psf: AbstractPSF, dtype: np.dtype, slope: float = 1.0) -> Float[Array, " frequencies"]:
    """The power that `block_spectra` finds in a blurred scene whose power falls as frequency^−slope, up to a factor."""
    left, right = (jnp.asarray(leakage, dtype) for leakage in _LEAKAGE)
    scene = jnp.asarray((np.add.outer(_ANGLES**2, _ANGLES**2) + 0.05) ** (-slope / 2), dtype)
    power = blur_power(psf.normalised().astype(dtype), _ANGLES, _ANGLES)
    return jnp.einsum("uf,fg,vg->uv", left, power * scene, right, precision="highest").ravel()


def averaged_noise(taps: np.ndarray) -> np.ndarray:
    """The power that `block_spectra` finds in white noise of variance 1 that was filtered by `taps` along each axis."""
    power = np.abs(np.exp(1j * np.outer(_ANGLES, np.arange(len(taps)))) @ taps) ** 2
    return np.outer(*(leakage @ power for leakage in _LEAKAGE)).ravel()


def fit_powers(columns: Float[Array, "K F"], observed: Array, weight: Array, fixed: Any = 0.0) -> tuple[Array, Array]:
    """Non-negative amounts of the `columns` that, with `fixed`, best explain a periodogram; and the misfit, in nats."""

    def improve(amounts: Array, _: None) -> tuple[Array, None]:
        inverse = 1 / (jnp.sum(amounts[:, None] * columns, 0) + fixed + 1e-12)
        pull = jnp.sum(columns * (weight * inverse * (observed * inverse))[None], 1)
        return amounts * safe_divide(pull, jnp.sum(columns * (weight * inverse)[None], 1)), None

    # Each column starts at the largest amount that nowhere exceeds the observed power by much.
    start = 1 / jnp.sqrt(jnp.sum(weight[None] * (columns / (observed[None] + 1e-12)) ** 2, 1) / weight.sum() + 1e-24)
    amounts = jax.lax.scan(improve, start / len(columns), length=16)[0]
    ratio = (observed + 1e-12) / (jnp.sum(amounts[:, None] * columns, 0) + fixed + 1e-12)
    return amounts, jnp.sum(weight * (ratio - jnp.log(ratio) - 1))
