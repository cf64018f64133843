"""What is measured once for a whole picture: its units, its noise, its clipping and padding, and its PSF's fit."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..optics import AbstractPSF, float_dtype, namespace, safe_sqrt
from ._blocks import BLOCK_COUNT, FINE, BlockSpectra, block_spectra, quantile, sample_blocks, thinned
from ._model_error import PSF_ERROR
from ._noise import Noise
from ._noise_estimate import informative, noise_variance
from ._padding import find_padding, is_padding
from ._photon_noise import photon_noise
from ._psf_fit import WINDOW_COUNT, fit_psf, window_side
from ._quantisation import compression_noise, rounding_step
from ._response import Response

CLIPPING_BAND = 0.015
"""Pixels this close to the clipping level, of the picture's range, are clipped too: compression makes them ripple."""

_PILE_UP = 5
"""The fewest pixels at the maximum that can be clipping."""
_CONTRADICTED_ERROR = 0.3
_INTERPOLATION_ERROR = 2.5
"""The PSF's error for each unit of a `PSFGrid`'s coarseness. Fitted on rotational shake."""


class Known(NamedTuple):
    """What the caller says of a picture (H, W, C), in its stored units. Whatever is None is found."""

    psf: AbstractPSF | None = None
    noise: Any = None
    """A standard deviation, a map of them (H, W, C), or a `Noise` in linear light."""
    saturation: Any = None
    mask: Any = None
    psf_error: Any = None
    response: Response | None = None


class Statistics(NamedTuple):
    """Solvers see (light − median) / scale. The noise model and the black level are in those units."""

    median: Array
    scale: Array
    noise: Array
    """A typical standard deviation of the stored values."""
    noise_model: Noise
    correlated: Array
    black: Array
    """Minus infinity if the picture does not show it."""
    saturation: Array
    """The stored value from which highlights are clipped, or infinity."""
    crush: Array
    """The stored value at which shadows are cut off, or minus infinity."""
    padding: Array
    """The stored values of bars, frames and margins: (3, C), with NaN for none."""
    psf_error: Array
    psf_zoom: Array
    """Below 1 if the PSF has to shrink to fit the picture."""
    contradicted: Array
    evidence: Array


class _Sample(NamedTuple):
    """Stored values, with NaN where the mask is 0."""

    blocks: Any
    cells: Any
    """Blocks on the grid of JPEG's cells."""
    windows: Any
    corners: Any
    peak: Any
    at_peak: Any
    """The share of the whole picture."""
    pixels: Any


def measure(image: Any, known: Known, pedestal: float = 0.0) -> Statistics:
    """Of `image` − `pedestal`. A noise map is summed up by its low end."""
    dtype, xp = float_dtype(image), namespace(image)

    def sampled(*arguments: int) -> Any:
        values = (sample_blocks(image, *arguments) - pedestal if pedestal else sample_blocks(image, *arguments)).astype(
            dtype
        )
        return (
            values
            if known.mask is None
            else namespace(values, known.mask).where(sample_blocks(known.mask, *arguments) > 0, values, np.nan)
        )

    peak = image.max()
    if xp is jnp or not np.isfinite(peak):
        peak = xp.max(image, where=xp.isfinite(image), initial=-np.inf if image.dtype.kind == "f" else 0)
    side = None if known.psf is None or known.psf_error is not None else window_side(known.psf, image.shape)
    sample = _Sample(
        blocks=sampled(),
        cells=sampled(BLOCK_COUNT // 2, 16, 8) if known.noise is None else None,
        windows=side and sampled(WINDOW_COUNT, side),
        corners=(xp.stack([image[0, 0], image[0, -1], image[-1, 0], image[-1, -1]]) - pedestal).astype(dtype),
        peak=xp.asarray(peak - pedestal, dtype),
        at_peak=xp.asarray(xp.count_nonzero(image == peak) / image.size, dtype),
        pixels=np.asarray([image.size, image.size / image.shape[2]], dtype),
    )
    noise = known.noise
    if noise is not None and not isinstance(noise, Noise):
        noise = (sample_blocks(noise) if np.ndim(noise) else noise).astype(dtype)
    return _measure(sample, known._replace(noise=noise, mask=None))


@jax.jit
def _measure(sample: _Sample, known: Known) -> Statistics:
    fixed, dtype = jax.lax.stop_gradient(sample), sample.blocks.dtype
    to_light = (lambda values: values) if known.response is None else known.response.to_light
    step = rounding_step(fixed.blocks)
    padding = find_padding(fixed.blocks, fixed.corners, step, jax.lax.stop_gradient(known.psf))

    def unpadded(blocks: Array) -> Array:
        hide = lambda: jnp.where(is_padding(blocks, padding)[..., None], jnp.nan, blocks)  # noqa: E731
        return jax.lax.cond(jnp.isfinite(padding).any(), hide, lambda: blocks)

    stored = unpadded(sample.blocks)
    stored_median, stored_scale = _units(stored, step)
    finite = jnp.isfinite(stored)
    light = to_light(jnp.where(finite, stored, stored_median))
    median, scale = stored_median, stored_scale
    if known.response is not None:
        median, scale = _units(jnp.where(finite, light, jnp.nan), step * known.response.slope(stored_median))
    # Squares of wilder values would leave the range of float32.
    spectra = block_spectra(jnp.where(finite, jnp.clip((light - median) / scale, -1e5, 1e5), jnp.nan))
    saturation, crush = _clipping(jax.lax.stop_gradient(stored), fixed, spectra, stored_median, stored_scale, step)
    if known.saturation is not None:
        saturation = jnp.asarray(known.saturation, dtype) - CLIPPING_BAND * stored_scale

    def of_stored(deviation: Array) -> Noise:
        """White noise in the stored values."""
        if known.response is None:
            return Noise(gain=jnp.zeros((), dtype), offset=-median / scale, read=deviation / scale)
        return known.response.carry(deviation).in_units(median, scale)

    # Clipping hides noise, so blocks that touch either end of the range say nothing of it.
    unclipped = ((stored >= saturation) | (stored <= crush)).mean((1, 2, 3)) < 0.02
    usable = unclipped | (unclipped.mean() < 0.03)
    model, white_share = _estimated_noise(spectra, usable, known.psf, sample.pixels[1], -median / scale)
    if known.noise is None:
        compression = stored_scale * compression_noise((unpadded(fixed.cells) - stored_median) / stored_scale)
        # A step of a twentieth of the range or more is a photon's, or that between the colours of a drawing.
        least = of_stored(
            jax.lax.stop_gradient(jnp.maximum(compression, jnp.minimum(step, stored_scale / 20) / 12**0.5))
        )
        raised = least.typical() > model.typical()
        white_share = jnp.where(raised & (compression > step), 0, white_share)
        model = jax.tree.map(lambda one, other: jnp.where(raised, one, other), least, model)
    else:
        given = (
            known.noise.in_units(median, scale) if isinstance(known.noise, Noise) else of_stored(_low_end(known.noise))
        )
        # Zero is a way of saying "very little", and rounding alone may leave more than the solvers' floor.
        model = jax.tree.map(lambda one, other: jnp.where(given.typical() > 0, one, other).astype(dtype), given, model)
    correlated = jnp.clip(4 * (1 - safe_sqrt(white_share)) - 0.2, 0, 1) * (model.typical() > 1e-6)

    black = jnp.where(model.gain > 0, model.offset, -jnp.inf)
    mean_level = jnp.minimum(jnp.mean(spectra.level, where=spectra.seen > 0.6), 1)
    deviation = scale * safe_sqrt(model.variance(jnp.nan_to_num(mean_level)))
    if known.response is not None:
        black = -median / scale
        deviation = scale * safe_sqrt(model.variance(0.0)) / known.response.slope(stored_median)
    if known.noise is not None and not isinstance(known.noise, Noise):
        deviation = jnp.where(_low_end(known.noise) > 0, _low_end(known.noise), deviation)

    windows = None
    if fixed.windows is not None:
        windows = unpadded(fixed.windows)
        windows = jnp.where((windows < saturation) & (windows > crush), (to_light(windows) - median) / scale, jnp.nan)
        windows = jnp.clip(windows.mean(3), -1e5, 1e5)
    fit = _judge_psf(known, *jax.lax.stop_gradient((windows, model.typical(), correlated)))
    black = jnp.where(jnp.isfinite(crush), -jnp.inf, black)
    return Statistics(median, scale, deviation, model, correlated, black, saturation, crush, padding, *fit)


def to_solver_units(stored: Any, statistics: Statistics, response: Response | None) -> Any:
    return ((stored if response is None else response.to_light(stored)) - statistics.median) / statistics.scale


def to_stored_units(pixels: Any, statistics: Statistics, response: Response | None) -> Any:
    light = pixels * statistics.scale + statistics.median
    return light if response is None else response.to_values(light)


def _units(blocks: Array, step: Array) -> tuple[Array, Array]:
    """The median, and a range that a few lights or stars cannot stretch."""
    values = thinned(blocks)
    levels = quantile(values, jnp.isfinite(values), jnp.array([0.005, 0.1, 0.5, 0.9, 0.995]))
    low, dark, median, most, high = jnp.nan_to_num(levels, posinf=0)
    # On a ground without noise, the lights are all that there is.
    bare = median - dark <= 1e-6 * (high - low)
    scale = jnp.minimum(high - low, jnp.maximum(4 * (most - low), jnp.where(bare, 0.02, 0) * (high - low)))
    # The extremes matter only for a few points on such a ground, where the quantiles coincide.
    known = jnp.where(jnp.isfinite(blocks), blocks, median)
    extent = jnp.maximum(known.max() - median, median - known.min())
    scale = jnp.maximum(jnp.where(bare & (scale <= 1e-5 * extent), extent, scale), step)
    return median, jnp.where(scale > 0, scale, jnp.where(median == 0, 1e-9, jnp.abs(median)))


def _clipping(
    stored: Array, sample: _Sample, spectra: BlockSpectra, median: Array, scale: Array, step: Array
) -> tuple[Array, Array]:
    """The levels at which pixels pile up, at the top and at the bottom."""
    trough, peak, band = jnp.nanmin(stored), sample.peak, CLIPPING_BAND * scale
    lowest = stored == trough
    # White paper and a black ground are at the ends too, but flat for want of noise and not for want of range.
    clear = ~(lowest | (stored == peak)).any((1, 2, 3)) & (spectra.seen > 0.6)
    fine = quantile(spectra.power[:, FINE].mean(1), clear, 0.2)
    noisy = jnp.isfinite(fine) & (fine > (step / scale) ** 2 / 5 + 1e-6)
    just_below = jnp.mean((stored >= peak - jnp.maximum(band, 1.5 * step)) & (stored < peak), dtype=stored.dtype)
    clipped = (sample.at_peak >= 0.99 * _PILE_UP / sample.pixels[0]) & (sample.at_peak >= 0.5 * just_below)
    clipped &= ((sample.at_peak < 0.25) & (peak > median + 0.1 * scale)) | (noisy & (sample.at_peak >= 0.25))
    # Counts of no photon pile up too, but their neighbours are a photon or two above them.
    beside = lowest[:, :, 1:] != lowest[:, :, :-1]
    jumps = jnp.abs(stored[:, :, 1:] - stored[:, :, :-1])
    jump = jnp.mean(jumps, where=beside & jnp.isfinite(jumps))
    just_above = jnp.mean(~lowest & (stored <= trough + jnp.maximum(1.5 * step, band / 4)), dtype=stored.dtype)
    crushed = noisy & (lowest.mean() > 0.01 + 3 * just_above) & (jump > 2.5 * step)
    return jnp.where(clipped, peak - band, jnp.inf), jnp.where(crushed, trough, -jnp.inf)


def _estimated_noise(
    spectra: BlockSpectra, usable: Array, psf: AbstractPSF | None, pixels: Array, zero: Array
) -> tuple[Noise, Array]:
    """The model, and the share of its variance that is white. White noise has its offset at `zero`."""
    # Blocks that overlap by more than half tell nothing new.
    photons = photon_noise(spectra, usable & (spectra.seen > 0.6), psf, jnp.minimum(pixels / (100 * BLOCK_COUNT), 1))
    counted = photons.gain > 0
    expected = jnp.where(counted, photons.variance(spectra.level) / (photons.typical() + 1e-18) + 1e-6, 1)[:, None]
    levelled = spectra._replace(power=spectra.power / expected, brightness_power=spectra.brightness_power / expected)
    usable &= jnp.where(counted, (spectra.seen > 0.6) & (spectra.flatness < 0.5), informative(spectra))
    effective, white = noise_variance(levelled, usable, psf)
    # Calm blocks give the level better than the line does, unless there are too few photons for any to be calm.
    factor = jnp.where(usable.mean() > 0.2, (effective + 1e-14) / (photons.typical() + 1e-14), 1)
    read = jnp.where(counted, photons.read * jnp.sqrt(factor), safe_sqrt(effective))
    return Noise(gain=factor * photons.gain, offset=jnp.where(counted, photons.offset, zero), read=read), (
        white + 1e-14
    ) / (effective + 1e-14)


def _low_end(noise: Array) -> Array:
    if noise.ndim:
        levels = thinned(noise)
        noise = quantile(levels, jnp.isfinite(levels) & (levels > 0), 0.05)
    return jnp.where(jnp.isfinite(noise), noise, 0)


def _judge_psf(known: Known, windows: Array | None, variance: Array, correlated: Array) -> tuple[Array, ...]:
    """Its error, the zoom that it needs, and whether the picture contradicts it."""
    one = jnp.ones_like(variance)
    if known.psf_error is not None or known.psf is None:
        return one * (known.psf_error if known.psf is not None else 0), one, one < 0, 0 * one
    # A level of noise given outright says that nothing else is wrong, as when a PSF is being learned.
    exact = known.noise is not None and not isinstance(known.noise, Noise)
    error = one * (0 if exact else PSF_ERROR + _INTERPOLATION_ERROR * known.psf.coarseness())
    if windows is None:
        return error, one, one < 0, 0 * one
    fit = fit_psf(windows, jax.lax.stop_gradient(known.psf), variance, correlated)
    error = jnp.where(fit.contradicted, jnp.maximum(error, _CONTRADICTED_ERROR), error)
    return error, one if exact else fit.zoom, fit.contradicted, fit.evidence
