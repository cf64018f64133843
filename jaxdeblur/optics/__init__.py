"""Grids, blur operators, PSF shapes and cleaning.

Public functions take pictures as (H, W) or (H, W, C). Everything on a solver's grid is (C, *grid): "planes".
"""

from . import psf
from ._arrays import (
    as_parameter,
    check_picture_axes,
    float_dtype,
    from_planes,
    is_concrete,
    namespace,
    product,
    safe_divide,
    safe_sqrt,
    to_planes,
)
from ._blur import blur, blur_adjoint, crop_like
from ._colour import from_opponent, to_opponent
from ._control import constant, each, repeat, when
from ._fourier import (
    Shape,
    apply_filter,
    fast_size,
    frequencies,
    from_spectrum,
    gaussian_spectrum,
    gradient_power,
    smoothed,
    to_spectrum,
    transfer,
)
from ._kernels import PSF, AbstractPSF, PSFGrid, as_psf, resized, zoom_matrix
from ._operators import AbstractBlur, DataStep, Measurements, UniformBlur
from ._psf_checks import MAX_SIZE, prepare_psf
from ._resampling import between_voxels
from ._stacked import StackedBlur
from ._volume_psf import VolumePSF, prepare_volume_psf
from ._windows import feather, local_maximum, local_mean, local_minimum, shifts

__all__ = [
    "MAX_SIZE",
    "PSF",
    "AbstractBlur",
    "AbstractPSF",
    "DataStep",
    "Measurements",
    "PSFGrid",
    "Shape",
    "StackedBlur",
    "UniformBlur",
    "VolumePSF",
    "apply_filter",
    "as_parameter",
    "as_psf",
    "between_voxels",
    "blur",
    "blur_adjoint",
    "check_picture_axes",
    "constant",
    "crop_like",
    "each",
    "fast_size",
    "feather",
    "float_dtype",
    "frequencies",
    "from_opponent",
    "from_planes",
    "from_spectrum",
    "gaussian_spectrum",
    "gradient_power",
    "is_concrete",
    "local_maximum",
    "local_mean",
    "local_minimum",
    "namespace",
    "prepare_psf",
    "prepare_volume_psf",
    "product",
    "psf",
    "repeat",
    "resized",
    "safe_divide",
    "safe_sqrt",
    "shifts",
    "smoothed",
    "to_opponent",
    "to_planes",
    "to_spectrum",
    "transfer",
    "when",
    "zoom_matrix",
]
