"""Pictures, PSFs and their metadata. Every failure is a ValueError or an OSError that names the file."""

from ._formats import (
    READABLE,
    WRITABLE,
    check_folder,
    check_writable,
    list_pictures,
    output_name,
    read_picture,
    suffix_of,
    write_picture,
)
from ._light import from_linear, to_linear
from ._picture import Depth, Page, Picture, full_scale
from ._psf_files import TEXT, read_psf, write_psf

__all__ = [
    "READABLE",
    "TEXT",
    "WRITABLE",
    "Depth",
    "Page",
    "Picture",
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
    "write_picture",
    "write_psf",
]
