"""What is measured once for a whole picture: its units, its noise, its clipping and padding, and its PSF's fit."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..optics import AbstractPSF, constant, float_dtype, is_concrete, namespace, safe_divide, safe_sqrt, when
from ._blocks import BLOCK, BlockSpectra, block_spectra, blurred_detail, quantile, sample_blocks, thinned
from ._model_error import PSF_ERROR
from ._noise import Noise
from ._noise_estimate import informative, noise_variance
from ._padding import find_padding, is_padding
from ._photon_noise import photon_noise
from ._psf_fit import WINDOW_COUNT, fit_psf, window_side
from ._quantisation import compression_noise, rounding_step
from ._range import CLIPPING_BAND, DimPart, Peak, Range, find_clipping, find_dim_part, find_range
from ._response import Response

_CONTRADICTED_ERROR = 0.3
_INTERPOLATION_ERROR = 0.5
"""The PSF's error for each unit of a `PSFGrid`'s coarseness."""
_WILDEST = 1e5
"""In units of the range. Powers of wilder values would leave that of float32."""


class Known(NamedTuple):
    """What the caller says of a picture (H, W, C), in its stored units. Whatever is None is found."""

    psf: AbstractPSF | None = None
    noise: Any = None
    """A standard deviation, a map of them (H, W, C), or a `Noise` in linear light."""
    saturation: Any = None
    mask: Any = None
    psf_error: Any = None
    response: Response | None = None
    black: Any = None
    """The stored value of no light, where no curve or noise model gives it."""


class Statistics(NamedTuple):
    """Solvers see (light − median) / scale. The noise model and the black level are in those units."""

    median: Any
    scale: Any
    noise: Any
    """A typical standard deviation of the stored values."""
    noise_model: Noise
    correlated: Any
    black: Any
    """Minus infinity if the picture does not show it."""
    saturation: Any
    """The stored value from which highlights are clipped, or infinity."""
    crush: Any
    """The stored value at which shadows are cut off, or minus infinity."""
    padding: Any
    """The stored values of bars, frames and margins: (3, C), with NaN for none."""
    dim: DimPart
    psf_error: Any
    psf_zoom: Any
    """Below 1 if the PSF has to shrink to fit the picture."""
    contradicted: Any

    def in_units(self, origin: Any, scale: Any) -> "Statistics":
        """For solvers that see (what they saw − origin) / scale. `dim` stays in the old units."""
        units = {"median": self.median + origin * self.scale, "scale": scale * self.scale}
        return self._replace(
            noise_model=self.noise_model.in_units(origin, scale), black=(self.black - origin) / scale, **units
        )


def to_solver_units(stored: Any, units: Statistics | Range, response: Response | None) -> Any:
    return ((stored if response is None else response.to_light(stored)) - units.median) / units.scale


def to_stored_units(pixels: Any, units: Statistics, response: Response | None) -> Any:
    light = pixels * units.scale + units.median
    return light if response is None else response.to_values(light)


def measure(image: Any, known: Known, pedestal: float = 0.0) -> Statistics:
    """Of `image` − `pedestal`, in NumPy if all is concrete. A noise map is summed up by its low end."""
    if not is_concrete(image, known):
        return _measure_traced(image, known, pedestal)
    with np.errstate(all="ignore"):
        return _measure(np.asarray(image), jax.device_get(known), pedestal)


def _measure(image: Any, known: Known, pedestal: float) -> Statistics:
    picture = _Picture(image, known, pedestal)
    xp, dtype, stored = namespace(image), float_dtype(image), picture.blocks
    stored_range = span = find_range(stored, picture.step)
    if known.response is not None:
        light = xp.where(xp.isfinite(stored), known.response.to_light(xp.nan_to_num(stored)), np.nan)
        span = find_range(light, span.step * known.response.slope(span.median))
    finite = xp.isfinite(stored)
    pixels = xp.clip(to_solver_units(xp.where(finite, stored, 0), span, known.response), -_WILDEST, _WILDEST)
    pixels = xp.where(finite, pixels, np.nan)
    spectra = block_spectra(pixels)
    saturation, crush = find_clipping(*constant((stored, picture.peak(), spectra, stored_range)))
    if known.saturation is not None:
        saturation = known.saturation - CLIPPING_BAND * constant(stored_range.scale)

    # Clipping hides noise, so blocks that touch either end of the range say nothing of it.
    unclipped = ((stored >= saturation) | (stored <= crush)).reshape(len(stored), -1).mean(1, dtype=dtype) < 0.02
    model, correlated = _noise_model(picture, spectra, unclipped | (unclipped.mean() < 0.03), stored_range, span)
    dim = find_dim_part(*constant((pixels, model)), known.response is None)
    black = xp.where(model.gain > 0, model.offset, -np.inf) if known.response is None else -span.median / span.scale
    if known.noise is None and known.response is None:
        # The offset was read from blocks, and something smaller than a block may be darker.
        black = xp.minimum(black, dim.darkest + 3 * model.read)
    black = black if known.black is None else xp.maximum(black, to_solver_units(known.black, span, known.response))
    fit = _judge_psf(picture, *constant((span, saturation, crush, model.typical(), correlated)))
    deviation = _typical_deviation(known, model, spectra, stored_range, span)
    # Crushed shadows are darker than they look, so their level is not that of no light.
    black = xp.where(xp.isfinite(crush), -np.inf, black)
    found = Statistics(
        span.median, span.scale, deviation, model, correlated, black, saturation, crush, picture.padding, dim, *fit
    )
    return jax.tree.map(lambda leaf: xp.asarray(leaf, dtype), found)


@functools.partial(jax.jit, static_argnames="pedestal")
def _measure_traced(image: Any, known: Known, pedestal: float) -> Statistics:
    return _measure(image, known, pedestal)


class _Picture:
    """Samples of the stored values less the pedestal, with NaN for what is masked or is padding."""

    def __init__(self, image: Any, known: Known, pedestal: float) -> None:
        self.image, self.known, self.pedestal = image, known, pedestal
        blocks = self._masked()
        self.step = rounding_step(constant(blocks))
        corners = self._lowered(image[[0, 0, -1, -1], [0, -1, 0, -1]])
        self.padding = find_padding(*constant((blocks, corners, self.step, known.psf)))
        self.blocks = self._unpadded(blocks)

    def sample(self, count: int, side: int, step: int = 1) -> Any:
        return constant(self._unpadded(self._masked(count, side, step)))

    def peak(self) -> Peak:
        image, xp = self.image, namespace(self.image)
        value = image.max()
        if xp is jnp or not np.isfinite(value):
            value = xp.max(image, where=xp.isfinite(image), initial=-np.inf if image.dtype.kind == "f" else 0)
        count = xp.count_nonzero(image == value)
        return Peak(self._lowered(value), count, count / image.size)

    def _lowered(self, values: Any) -> Any:
        return (values - self.pedestal if self.pedestal else values).astype(float_dtype(self.image))

    def _masked(self, *layout: int) -> Any:
        values, mask = self._lowered(sample_blocks(self.image, *layout)), self.known.mask
        return values if mask is None else namespace(values).where(sample_blocks(mask, *layout) > 0, values, np.nan)

    def _unpadded(self, values: Any) -> Any:
        xp, padding = namespace(values), self.padding
        return when(
            xp.isfinite(padding).any(),
            lambda: xp.where(is_padding(values, padding)[..., None], np.nan, values),
            lambda: values,
        )


def _noise_model(
    picture: _Picture, spectra: BlockSpectra, usable: Any, stored: Range, span: Range
) -> tuple[Noise, Any]:
    """In the solvers' units, and how far it is from white."""
    known, xp, dtype = picture.known, namespace(spectra), spectra.level.dtype

    def of_stored(deviation: Any) -> Noise:
        """White noise in the stored values."""
        return (Noise(read=deviation) if known.response is None else known.response.carry(deviation)).in_units(
            span.median, span.scale
        )

    def choose(condition: Any, one: Noise, other: Noise) -> Noise:
        return jax.tree.map(lambda *both: xp.where(condition, *both).astype(dtype), one, other)

    detail = None if known.psf is None else blurred_detail(constant(known.psf), dtype)
    area = picture.image.shape[0] * picture.image.shape[1]
    photons, calm = Noise(), informative(spectra)
    if known.noise is None or isinstance(known.noise, Noise):
        # Blocks that overlap by more than half tell nothing new.
        independent = min(area / (100 * len(usable)), 1)
        photons = (
            known.noise.in_units(span.median, span.scale)
            if known.noise
            else photon_noise(spectra, usable & (spectra.seen > 0.6), detail, independent)
        )
        expected = xp.where(
            photons.gain > 0, safe_divide(photons.variance(spectra.level), photons.typical()) + 1e-6, 1
        ).astype(dtype)[:, None]
        spectra = spectra._replace(power=spectra.power / expected, brightness_power=spectra.brightness_power / expected)
        calm = xp.where(photons.gain > 0, (spectra.seen > 0.6) & (spectra.flatness < 0.5), calm)
    effective, white = noise_variance(spectra, usable & calm, detail, area)
    white_share = (white + 1e-14) / (effective + 1e-14)
    model = Noise(offset=-span.median / span.scale, read=safe_sqrt(effective))
    if known.noise is None:
        # Calm blocks give the level better than the line does, unless there are too few photons for any to be calm.
        factor = xp.where((usable & calm).mean() > 0.2, safe_divide(effective, photons.typical()), 1)
        scaled = Noise(gain=factor * photons.gain, offset=photons.offset, read=safe_sqrt(factor) * photons.read)
        model = choose(photons.gain > 0, scaled, model)
        median, scale, step = constant(stored)
        compression = scale * compression_noise((picture.sample(len(usable) // 2, BLOCK, 8) - median) / scale)
        # A step of a twentieth of the range or more is a photon's, or that between the colours of a drawing.
        least = of_stored(xp.maximum(compression, xp.minimum(step, scale / 20) / 12**0.5))
        raised = least.typical() > model.typical()
        model, white_share = choose(raised, least, model), xp.where(raised & (compression > step), 0, white_share)
    else:
        given = photons if isinstance(known.noise, Noise) else of_stored(_low_end(known.noise, dtype))
        # Zero is a way of saying "very little", and rounding alone may leave more than the solvers' floor.
        model = choose(given.typical() > 0, given, model)
    return model, xp.clip(4 * (1 - safe_sqrt(white_share)) - 0.2, 0, 1) * (model.typical() > 1e-6)


def _low_end(noise: Any, dtype: np.dtype) -> Any:
    xp = namespace(noise)
    if noise.ndim:
        levels = thinned(sample_blocks(noise))
        noise = quantile(levels, xp.isfinite(levels) & (levels > 0), 0.05)
    return xp.where(xp.isfinite(noise), noise, 0).astype(dtype)


def _typical_deviation(known: Known, model: Noise, spectra: BlockSpectra, stored: Range, span: Range) -> Any:
    xp = namespace(spectra)
    if known.response is None:
        level = safe_divide((spectra.level * spectra.seen).sum(), spectra.seen.sum())
        deviation = span.scale * safe_sqrt(model.variance(xp.minimum(level, 1)))
    else:
        deviation = span.scale * safe_sqrt(model.variance(0.0)) / known.response.slope(stored.median)
    if known.noise is None or isinstance(known.noise, Noise):
        return deviation
    given = _low_end(known.noise, spectra.level.dtype)
    return xp.where(given > 0, given, deviation)


def _judge_psf(
    picture: _Picture, span: Range, saturation: Any, crush: Any, variance: Any, correlated: Any
) -> tuple[Any, ...]:
    """Its error, the zoom that it needs, and whether the picture contradicts it."""
    known, xp = picture.known, namespace(picture.image)
    if known.psf is None or known.psf_error is not None:
        return 0 if known.psf_error is None else known.psf_error, 1, 0
    # A level of noise given outright says that nothing else is wrong, as when a PSF is being learned.
    exact = known.noise is not None and not isinstance(known.noise, Noise)
    error = 0 if exact else PSF_ERROR + _INTERPOLATION_ERROR * known.psf.coarseness()
    if (side := window_side(known.psf, picture.image.shape)) is None:
        return error, 1, 0
    windows = picture.sample(WINDOW_COUNT, side)
    windows = xp.where(
        (windows < saturation) & (windows > crush), to_solver_units(windows, span, known.response), np.nan
    )
    brightness = sum(xp.unstack(xp.clip(windows, -_WILDEST, _WILDEST), axis=3)) / windows.shape[3]
    fit = fit_psf(brightness, constant(known.psf), variance.astype(windows.dtype), correlated.astype(windows.dtype))
    error = xp.where(
        fit.contradicted, xp.maximum(error, xp.minimum(PSF_ERROR + 2 * fit.evidence, _CONTRADICTED_ERROR)), error
    )
    return error, 1 if exact else fit.zoom, fit.contradicted
