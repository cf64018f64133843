"""Pictures, PSFs and their metadata. Every failure is a ValueError or an OSError that names the file."""

from ..sensor import Curve, from_linear, to_linear
from ._axes import parse_axes, with_axes
from ._depths import Depth
from ._fitting import with_premultiplication, without_inks
from ._folders import discard_unfinished
from ._formats import READABLE, WRITABLE, is_folder, list_pictures, output_name, suffix_of
from ._pages import like
from ._picture import Page, Picture, full_scale
from ._profiles import inks_to_rgb
from ._psf_files import TEXT, PSFFile, check_psf_format, read_psf, same_size, write_psf
from ._reading import read_picture
from ._series import MEDIA, UNNAMED, Channel, Optics, Series, Voxel
from ._spool import Spool
from ._writing import Written, check_folder, check_writable, unclipped_depth, write_picture

__all__ = [
    "MEDIA",
    "READABLE",
    "TEXT",
    "UNNAMED",
    "WRITABLE",
    "Channel",
    "Curve",
    "Depth",
    "Optics",
    "PSFFile",
    "Page",
    "Picture",
    "Series",
    "Spool",
    "Voxel",
    "Written",
    "check_folder",
    "check_psf_format",
    "check_writable",
    "discard_unfinished",
    "from_linear",
    "full_scale",
    "inks_to_rgb",
    "is_folder",
    "like",
    "list_pictures",
    "output_name",
    "parse_axes",
    "read_picture",
    "read_psf",
    "same_size",
    "suffix_of",
    "to_linear",
    "unclipped_depth",
    "with_axes",
    "with_premultiplication",
    "without_inks",
    "write_picture",
    "write_psf",
]
