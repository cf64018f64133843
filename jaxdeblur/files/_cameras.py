"""HEIC and camera RAW, which need an extra each."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np

from ._photos import header_metadata, photo_metadata
from ._picture import Page, Picture, check_size


def _extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.replace("_", "-")
        raise ValueError(f"reading it needs the extra jaxdeblur[{extra}]; add it with: pip install {package}") from None


def read_heic(path: Path) -> Picture:
    heif = _extra("pillow_heif", "heic")
    try:
        file = heif.open_heif(path, convert_hdr_to_8bit=False)
        check_size(file.size[1], file.size[0])
        pixels = np.array(file)
    except (EOFError, RuntimeError, SyntaxError) as error:
        raise ValueError(f"it is truncated or damaged ({error})") from error
    pixels, alpha = (pixels[..., :-1], pixels[..., -1]) if file.has_alpha else (pixels, None)
    # libheif has already turned the picture upright.
    metadata = photo_metadata(exif=file.info.get("exif"), icc=file.info.get("icc_profile"))
    return Picture([Page(pixels, pixels.dtype, alpha, metadata)], encoded=True)


def read_raw(path: Path) -> Picture:
    """Developed to 16-bit sRGB with the camera's white balance, and no automatic brightening."""
    rawpy = _extra("rawpy", "raw")
    try:
        with rawpy.imread(str(path)) as raw:
            check_size(raw.sizes.height, raw.sizes.width)
            pixels = raw.postprocess(use_camera_wb=True, no_auto_bright=True, output_bps=16, gamma=(2.4, 12.92))
    except rawpy.LibRawError as error:
        raise ValueError(f"it is not a RAW file that LibRaw can read ({error})") from error
    return Picture([Page(pixels, pixels.dtype, None, header_metadata(path))], encoded=True)
