"""The blur from the picture, and the judgement of a result."""

from ._from_burst import BurstFit, fit_burst
from ._from_example import psf_from_example
from ._judge import WINDOW, Box, Opinion, blend, boxes, consult, consult_all, from_coarser
from ._kernels import core_share, extent, likeness, rescaled, working_factor, zoomed
from ._overlays import find_captions
from ._photo import CAMERA_GAMMA, Photo, enlarged, in_light, photo_of, shrunk_by
from ._pyramid import Level, climb, climb_far, settle, vary_over_frame
from ._reading import Reading, read_blur
from ._shapes import Spectrum, simpler_shape, sweep_discs, sweep_lines
from ._sharpness import edge_softness
from ._trails import find_trail

__all__ = [
    "CAMERA_GAMMA",
    "WINDOW",
    "Box",
    "BurstFit",
    "Level",
    "Opinion",
    "Photo",
    "Reading",
    "Spectrum",
    "blend",
    "boxes",
    "climb",
    "climb_far",
    "consult",
    "consult_all",
    "core_share",
    "edge_softness",
    "enlarged",
    "extent",
    "find_captions",
    "find_trail",
    "fit_burst",
    "from_coarser",
    "in_light",
    "likeness",
    "photo_of",
    "psf_from_example",
    "read_blur",
    "rescaled",
    "settle",
    "shrunk_by",
    "simpler_shape",
    "sweep_discs",
    "sweep_lines",
    "vary_over_frame",
    "working_factor",
    "zoomed",
]
