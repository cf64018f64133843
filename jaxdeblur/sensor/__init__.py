"""Noise, response, model error, foreign pixels, and a picture's statistics."""

from ._curves import Curve, from_linear, to_linear
from ._foreign import any_suspect, find_bad_lines, find_foreign, find_glare, find_saturated_highlights, in_crowd
from ._model_error import ESTIMATED_ERROR, PSF_ERROR, VOLUME_PSF_ERROR, effective_variance, model_error, typical_noise
from ._noise import NOISE_FLOOR, Noise
from ._noise_estimate import estimate_noise
from ._padding import is_padding
from ._psf_fit import zoomed
from ._response import Response
from ._sampler import Known
from ._statistics import Statistics, measure, to_solver_units, to_stored_units

__all__ = [
    "ESTIMATED_ERROR",
    "NOISE_FLOOR",
    "PSF_ERROR",
    "VOLUME_PSF_ERROR",
    "Curve",
    "Known",
    "Noise",
    "Response",
    "Statistics",
    "any_suspect",
    "effective_variance",
    "estimate_noise",
    "find_bad_lines",
    "find_foreign",
    "find_glare",
    "find_saturated_highlights",
    "from_linear",
    "in_crowd",
    "is_padding",
    "measure",
    "model_error",
    "to_linear",
    "to_solver_units",
    "to_stored_units",
    "typical_noise",
    "zoomed",
]
