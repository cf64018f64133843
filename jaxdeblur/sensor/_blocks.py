"""Small blocks from all over a picture. Statistics taken from them cost the same at any size."""

from typing import Any, NamedTuple

import numpy as np

from ..optics import AbstractPSF, namespace, product, repeat, safe_divide, when

BLOCK = 16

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


def sample_blocks(image: Any, count: int | None = None, side: int = BLOCK, step: int = 1) -> Any:
    """From (H, W[, C]) to (count, side, side, C), in the picture's dtype. Corners lie at multiples of `step`."""
    height, width = image.shape[:2]
    count = count or int(np.clip(height * width // 48, 256, 1024))
    index = np.arange(count)
    # A golden-ratio lattice covers any aspect ratio evenly, and is in step with no grid that compression has left.
    tops = ((index + 0.5) / count * max(height - side + 1, 1)).astype(int) // step * step
    lefts = (index * (5**0.5 - 1) / 2 % 1 * max(width - side + 1, 1)).astype(int) // step * step
    image = image.reshape(height, width, -1)
    if isinstance(image, np.ndarray) and min(height, width) >= side:
        return np.moveaxis(np.lib.stride_tricks.sliding_window_view(image, (side, side), (0, 1))[tops, lefts], 1, -1)
    offsets = np.arange(side)
    return image[(tops[:, None, None] + offsets[:, None]) % height, (lefts[:, None, None] + offsets) % width]


def thinned(blocks: Any) -> Any:
    """Four values from each block, from varying channels: enough for a quantile, and few enough to sort."""
    count, side, _, channels = blocks.shape
    index = np.arange(4 * count)
    return blocks[index // 4, index * 5 % side, index * 7 // 3 % side, index % channels]


def quantile(values: Any, usable: Any, share: Any) -> Any:
    """The nearest-rank quantile of the usable values; infinity if there are none."""
    xp = namespace(values, usable)
    ordered = xp.sort(xp.where(usable, values, np.inf))
    return ordered[xp.round(share * xp.maximum(usable.sum() - 1, 0).astype(np.float32)).astype(np.int32)]


class BlockSpectra(NamedTuple):
    """A row for each block. Powers are scaled so that white noise has its own variance at every frequency."""

    power: Any
    """The mean over the channels."""
    brightness_power: Any
    """That of the channels' mean, times their number. Cameras' noise is shared between channels, and shows here."""
    level: Any
    """The mean, weighted as the noise's variance is in the spectra."""
    seen: Any
    """The share of the pixels."""
    flatness: Any
    """The share of pixels that equal their neighbour."""


def block_spectra(blocks: Any) -> BlockSpectra:
    """Of (N, 16, 16, C). Pixels that are not finite take their neighbours' mean."""
    xp, dtype, count = namespace(blocks), blocks.dtype, len(blocks)
    planes = xp.stack(xp.unstack(blocks, axis=3))
    seen = xp.isfinite(planes).all(0, keepdims=True)
    share = seen.reshape(count, -1).mean(1, dtype=dtype)
    flatness = ((planes[..., 1:] == planes[..., :-1]) | ~seen[..., 1:]).mean((0, 2, 3), dtype=dtype)

    def filled() -> Any:
        near, known = _NEIGHBOURS.astype(dtype)[None, None], xp.where(seen, planes, 0)
        sums = product(product(near, xp.concatenate([known, seen.astype(dtype)])), near)
        return xp.where(seen, known, safe_divide(sums[:-1], sums[-1:]))

    planes, window = when(~seen.all(), filled, lambda: planes), np.outer(_WINDOW, _WINDOW).astype(dtype)
    moments = product(
        planes.reshape(-1, BLOCK**2), np.column_stack([window.ravel() ** 2, np.full(BLOCK**2, BLOCK**-2, dtype)])
    )
    level, mean = moments.T.reshape(2, -1, count)
    spectra = xp.fft.rfft2((planes - mean[:, :, None, None]) * window[None, None]).reshape(len(planes), count, -1)
    powers = (xp.sum(part.real**2 + part.imag**2, 0) for part in (spectra, spectra.sum(0, keepdims=True)))
    power, brightness_power = (total / (len(planes) * xp.maximum(share, 0.5))[:, None] for total in powers)
    return BlockSpectra(power, brightness_power, level.mean(0), share, flatness)


def blur_power(kernels: Any, down: np.ndarray, across: np.ndarray) -> Any:
    """|H|² at these frequencies, for kernels (..., h, w)."""
    left, right = (
        np.exp(-1j * np.outer(angles, np.arange(side))).astype(np.result_type(kernels.dtype, 1j))
        for angles, side in zip((down, across), kernels.shape[-2:], strict=True)
    )
    batch = (None,) * (kernels.ndim - 2)
    spectra = product(left[batch], product(kernels.astype(left.dtype), right.T[batch]))
    return spectra.real**2 + spectra.imag**2


def blurred_detail(psf: AbstractPSF, dtype: np.dtype) -> Any:
    """The power that `block_spectra` finds in blurred scenes, over that at the coarse frequencies: (3, frequencies).

    The scenes' power is even, or falls as the frequency, or as its cube.
    """
    left, right = (leakage.astype(dtype)[None] for leakage in _LEAKAGE)
    scenes = np.array([(np.add.outer(_ANGLES**2, _ANGLES**2) + 0.05) ** (-slope / 2) for slope in (0, 1, 3)], dtype)
    power = blur_power(psf.normalised().astype(dtype), _ANGLES, _ANGLES).mean((0, 1))
    detail = product(product(left, power[None] * scenes), right.swapaxes(1, 2)).reshape(3, -1)
    return detail / detail[:, COARSE].mean(1, keepdims=True)


def averaged_noise(taps: np.ndarray) -> np.ndarray:
    """The power that `block_spectra` finds in white noise of variance 1 that was filtered by `taps` along each axis."""
    power = np.abs(np.exp(1j * np.outer(_ANGLES, np.arange(len(taps)))) @ taps) ** 2
    return np.outer(*(leakage @ power for leakage in _LEAKAGE)).ravel()


def fit_powers(columns: Any, observed: Any, fixed: Any = 0.0) -> tuple[Any, Any]:
    """For models (M, K, F): the non-negative amounts (M, K) that best explain a periodogram (F,), and the misfits.

    The misfit is minus the log likelihood, in nats. `fixed` is power that every model has.
    """
    xp, observed = namespace(columns, observed), observed[None] + 1e-12

    def inverse(amounts: Any) -> Any:
        return 1 / (product(amounts[:, None], columns)[:, 0] + fixed + 1e-12)

    def improve(amounts: Any) -> Any:
        weights = inverse(amounts)
        sums = product(xp.stack([weights * (observed * weights), weights], 1), columns.swapaxes(1, 2))
        return amounts * sums[:, 0] / (sums[:, 1] + 1e-24)

    # Each column starts at about the largest amount that nowhere exceeds the observed power.
    start = 1 / xp.sqrt(xp.mean((columns / observed[None]) ** 2, 2) + 1e-24)
    amounts = repeat(improve, start / columns.shape[1], 16)
    ratio = observed * inverse(amounts)
    return amounts, xp.sum(ratio - xp.log(ratio) - 1, 1)
