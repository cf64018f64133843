"""Pictures, PSFs and their metadata. Every failure is a ValueError or an OSError that names the file."""

from ..sensor import Curve, from_linear, to_linear
from ._depths import Depth
from ._fitting import with_premultiplication, without_inks
from ._formats import READABLE, WRITABLE, list_pictures, output_name, suffix_of
from ._picture import Page, Picture, full_scale
from ._psf_files import TEXT, read_psf, write_psf
from ._reading import read_picture
from ._writing import Written, check_folder, check_writable, write_picture

__all__ = [
    "READABLE",
    "TEXT",
    "WRITABLE",
    "Curve",
    "Depth",
    "Page",
    "Picture",
    "Written",
    "check_folder",
    "check_writable",
    "from_linear",
    "full_scale",
    "list_pictures",
    "output_name",
    "read_picture",
    "read_psf",
    "suffix_of",
    "to_linear",
    "with_premultiplication",
    "without_inks",
    "write_picture",
    "write_psf",
]
