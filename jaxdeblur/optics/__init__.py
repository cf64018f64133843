"""The forward model and its adjoint, PSF shapes, the noise level, and the data step.

Public functions take pictures as (H, W) or (H, W, C). Everything on a solver's grid is (C, H, W): "planes".
"""

from . import psf
from ._arrays import as_parameter, float_dtype, from_planes, is_concrete, safe_divide, safe_sqrt, to_planes
from ._blur import UniformBlur, blur, blur_adjoint, crop_like
from ._colour import from_opponent, to_opponent
from ._data_step import DataStep, data_step
from ._fourier import apply_filter, fast_size, frequencies, gaussian_spectrum, gradient_power, transfer
from ._kernels import PSF, PSFGrid, all_kernels, coarseness, kernel_shape, mean_kernel, resized
from ._misfit import Caution, with_extra_noise, without_halos
from ._noise import AdaptiveNoise, estimate_noise, noise_of_blocks, quantile, sample_blocks
from ._observation import NOISE_FLOOR, Observation
from ._outliers import find_lamps, find_outliers
from ._psf_checks import prepare_psf

__all__ = [
    "NOISE_FLOOR",
    "PSF",
    "AdaptiveNoise",
    "Caution",
    "DataStep",
    "Observation",
    "PSFGrid",
    "UniformBlur",
    "all_kernels",
    "apply_filter",
    "as_parameter",
    "blur",
    "blur_adjoint",
    "coarseness",
    "crop_like",
    "data_step",
    "estimate_noise",
    "fast_size",
    "find_lamps",
    "find_outliers",
    "float_dtype",
    "frequencies",
    "from_opponent",
    "from_planes",
    "gaussian_spectrum",
    "gradient_power",
    "is_concrete",
    "kernel_shape",
    "mean_kernel",
    "noise_of_blocks",
    "prepare_psf",
    "psf",
    "quantile",
    "resized",
    "safe_divide",
    "safe_sqrt",
    "sample_blocks",
    "to_opponent",
    "to_planes",
    "transfer",
    "with_extra_noise",
    "without_halos",
]
