"""What is measured once for a whole picture: its units, its noise, its clipping and padding, and its PSF's fit."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from ..optics import constant, float_dtype, is_concrete, namespace
from ._blocks import block_spectra
from ._model_error import PSF_ERROR
from ._noise import Noise
from ._noise_choice import choose_noise_model, typical_deviation
from ._psf_fit import WINDOW_COUNT, fit_psf, window_side
from ._range import CLIPPING_BAND, DimPart, Range, find_clipping, find_dim_part, find_range
from ._response import Response
from ._sampler import Known, Sampler

_CONTRADICTED_ERROR = 0.3
_INTERPOLATION_ERROR = 0.5
"""The PSF's error for each unit of a `PSFGrid`'s coarseness."""
_WILDEST = 1e5
"""In units of the range. Powers of wilder values would leave that of float32."""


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
    white: Any
    """The stored value at which the result is clipped too, or infinity."""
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
    # The caller may be inside a jit, whose tracers must not get among the NumPy arrays.
    with np.errstate(all="ignore"), jax.ensure_compile_time_eval():
        return _measure(np.asarray(image), jax.device_get(known), pedestal)


def _measure(image: Any, known: Known, pedestal: float) -> Statistics:
    picture = Sampler(image, known, pedestal)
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
    model, correlated = choose_noise_model(picture, spectra, unclipped | (unclipped.mean() < 0.03), stored_range, span)
    dim = find_dim_part(*constant((pixels, model)), known.response is None)
    black = xp.where(model.gain > 0, model.offset, -np.inf) if known.response is None else -span.median / span.scale
    if known.noise is None and known.response is None:
        # The offset was read from blocks, and something smaller than a block may be darker.
        black = xp.minimum(black, dim.darkest + 3 * model.read)
    black = black if known.black is None else xp.maximum(black, to_solver_units(known.black, span, known.response))
    fit = _judge_psf(picture, *constant((span, saturation, crush, model.typical(), correlated)))
    deviation = typical_deviation(known, model, spectra, stored_range, span)
    # A lamp's brightness shows in its skirts. That of a wide clipped area does not, and would be invented.
    white = xp.where(
        (stored >= saturation).mean(dtype=dtype) > 0.1, saturation + CLIPPING_BAND * stored_range.scale, np.inf
    )
    # Crushed shadows are darker than they look, so their level is not that of no light.
    black = xp.where(xp.isfinite(crush), -np.inf, black)
    found = Statistics(
        span.median,
        span.scale,
        deviation,
        model,
        correlated,
        black,
        saturation,
        white,
        crush,
        picture.padding,
        dim,
        *fit,
    )
    return jax.tree.map(lambda leaf: xp.asarray(leaf, dtype), found)


@functools.partial(jax.jit, static_argnames="pedestal")
def _measure_traced(image: Any, known: Known, pedestal: float) -> Statistics:
    return _measure(image, known, pedestal)


def _judge_psf(
    picture: Sampler, span: Range, saturation: Any, crush: Any, variance: Any, correlated: Any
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
