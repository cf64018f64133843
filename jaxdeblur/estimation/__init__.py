"""The PSF from the picture."""

from ._from_example import psf_from_example
from ._kernels import rescaled
from ._overlays import find_captions
from ._photo import Photo
from ._pyramid import estimate_blur, vary_over_frame
from ._sharpness import edge_softness, shows_thin_marks

__all__ = [
    "Photo",
    "edge_softness",
    "estimate_blur",
    "find_captions",
    "psf_from_example",
    "rescaled",
    "shows_thin_marks",
    "vary_over_frame",
]
