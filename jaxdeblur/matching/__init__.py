"""From example pictures to local priors and aligned guides. This runs on the host, in OpenCV."""

from ._crops import CropIndex, Neighbours, learn_local_priors
from ._geometry import Placement, locate, shortlist
from ._guides import Alignment, align, blend
from ._pictures import brightness, enlargement, normalised, shrunk, smoothed
from ._registration import Registration, register, warped

__all__ = [
    "Alignment",
    "CropIndex",
    "Neighbours",
    "Placement",
    "Registration",
    "align",
    "blend",
    "brightness",
    "enlargement",
    "learn_local_priors",
    "locate",
    "normalised",
    "register",
    "shortlist",
    "shrunk",
    "smoothed",
    "warped",
]
