"""From example pictures to local priors and aligned guides. This runs on the host, in OpenCV."""

from ._crops import CropIndex, Neighbours, learn_local_priors
from ._geometry import OVERVIEW, Placement, locate, shortlist
from ._guides import Alignment, align, blend
from ._pictures import brightness, convolved, enlargement, normalised, shrunk, smoothed
from ._registration import Registration, register, warped

__all__ = [
    "OVERVIEW",
    "Alignment",
    "CropIndex",
    "Neighbours",
    "Placement",
    "Registration",
    "align",
    "blend",
    "brightness",
    "convolved",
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
