"""PNG, JPEG, TIFF, WebP and EXR, through OpenImageIO. It reports failure by return value, so each one is tested."""

import itertools
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO

from ._picture import Page, Picture, check_size, converted

oiio: Any = OpenImageIO

_COMPRESSION = {
    ".jpg": "jpeg:95",
    ".jpeg": "jpeg:95",
    ".webp": "lossless:70",
    ".tif": "zip",
    ".tiff": "zip",
    ".exr": "zip",
}
# How the input was stored, which says nothing true of the output.
_STORAGE = (
    "compression|Compression.*|planarconfig|oiio:BitsPerSample|oiio:subimages|tiff:(Photo|Planar|Compr|Rows|Color|Predic).*"
    "|jpeg:.*|Exif:Pixel.Dimension|thumbnail.*"
)


def read_photo(path: Path) -> Picture:
    config = oiio.ImageSpec()
    config.attribute("oiio:UnassociatedAlpha", 1)
    file = oiio.ImageInput.open(str(path), config)
    if file is None:
        raise ValueError(f"it is not a picture, or is damaged ({oiio.geterror()})")
    try:
        pages, planes = [], 0
        for index in itertools.takewhile(lambda index: file.seek_subimage(index, 0), itertools.count()):
            spec = oiio.ImageSpec(file.spec())
            planes += spec.nchannels * spec.depth
            check_size(spec.height, spec.width, planes)
            pixels = file.read_image(index, 0, 0, spec.nchannels, spec.format)
            if pixels is None or file.has_error:
                raise ValueError(f"it is truncated or damaged ({file.geterror()})")
            pages += [_page(plane, spec) for plane in pixels.reshape(-1, spec.height, spec.width, spec.nchannels)]
        if not pages or (file.format_name() == "tiff" and _lacks_pages(path)):
            raise ValueError("it is truncated: pages are missing")
    finally:
        file.geterror()
        file.close()
    spec, dtype = pages[0].metadata, pages[0].dtype
    scientific = "<OME" in spec.get_string_attribute("ImageDescription") or ".ome." in path.name.lower()
    photographic = dtype == np.uint8 or spec.getattribute("ICCProfile") is not None or path.suffix.lower() == ".png"
    return Picture(pages, encoded=photographic and dtype.kind == "u" and not scientific, independent=scientific)


def _lacks_pages(path: Path) -> bool:
    """Whether a TIFF's last readable page points to another. OpenImageIO takes that for the end of the file."""
    import tifffile

    logging.getLogger("tifffile").disabled = True
    with tifffile.TiffFile(path, is_ome=False) as file:
        file.filehandle.seek(file.pages.next_page_offset or 0)
        return any(file.filehandle.read(file.tiff.offsetsize))


def _page(pixels: np.ndarray, spec: Any) -> Page:
    pixels = upright(pixels, spec.get_int_attribute("Orientation", 1))
    alpha = None
    if spec.alpha_channel >= 0 and spec.nchannels > 1:
        pixels, alpha = np.delete(pixels, spec.alpha_channel, -1), pixels[..., spec.alpha_channel]
    return Page(pixels[..., 0] if pixels.shape[2] == 1 else pixels, pixels.dtype, alpha, spec)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return np.ascontiguousarray(
        pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    )


def photo_metadata(*, exif: bytes | None, icc: bytes | None) -> Any:
    """An `ImageSpec` for a picture that another library decoded."""
    from PIL import Image

    # OpenImageIO's Python interface parses EXIF only inside a file, so wrap it in a JPEG of one pixel.
    with tempfile.TemporaryDirectory() as folder:
        carrier = Path(folder) / "carrier.jpg"
        Image.new("RGB", (1, 1)).save(carrier, exif=exif or b"", icc_profile=icc)
        return read_photo(carrier).pages[0].metadata


def header_metadata(path: Path) -> Any:
    """The `ImageSpec` of a file whose pixels are read elsewhere, or None. Most RAW formats have TIFF's header."""
    file = oiio.ImageInput.open(str(path))
    if file is None:
        oiio.geterror()
        return None
    spec = oiio.ImageSpec(file.spec())
    file.close()
    spec.erase_attribute("tiff:.*|oiio:.*|ICCProfile.*|DNG:.*|raw:.*")
    return spec


def write_photo(path: Path, pages: Sequence[Page], dtypes: Sequence[np.dtype]) -> int:
    file = oiio.ImageOutput.create(str(path))
    if file is None:
        raise OSError(oiio.geterror())
    specs = [_spec(page, dtype, path.suffix.lower()) for page, dtype in zip(pages, dtypes, strict=True)]
    clipped = 0
    try:
        for index, (page, dtype, spec) in enumerate(zip(pages, dtypes, specs, strict=True)):
            pixels, count = converted(page.pixels.reshape(spec.height, spec.width, -1), page.dtype, dtype)
            clipped += count
            if pixels.shape[2] == 1 and path.suffix.lower() == ".webp":
                pixels = np.repeat(pixels, 3, -1)
            if page.alpha is not None:
                pixels = np.dstack([pixels, converted(page.alpha, page.dtype, dtype)[0]])
            opened = file.open(str(path), spec, "AppendSubimage") if index else file.open(str(path), tuple(specs))
            if not opened or not file.write_image(pixels):
                raise OSError(file.geterror())
    finally:
        closed = file.close()
    if not closed:
        raise OSError(file.geterror())
    return clipped


def _spec(page: Page, dtype: np.dtype, suffix: str) -> Any:
    height, width = page.pixels.shape[:2]
    colours = 3 if suffix == ".webp" else page.pixels.size // (height * width)
    name = {"float16": "half", "float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    spec = oiio.ImageSpec(width, height, colours + (page.alpha is not None), name)
    names = {1: ["Y"], 3: ["R", "G", "B"]}.get(colours, [f"channel{n}" for n in range(colours)])
    spec.channelnames = (*names, *["A"] * (page.alpha is not None))
    spec.alpha_channel = -1 if page.alpha is None else colours
    source = page.metadata
    if isinstance(source, oiio.ImageSpec):
        if source.nchannels == spec.nchannels and source.alpha_channel == spec.alpha_channel:
            spec.channelnames = source.channelnames
        for attribute in source.extra_attribs:
            spec.attribute(attribute.name, attribute.type, attribute.value)
        # CMYK was converted on reading, and grey becomes RGB in WebP, so their profiles no longer apply.
        space = source.get_string_attribute("jpeg:ColorSpace") + source.get_string_attribute("tiff:ColorSpace")
        if "CMYK" in space or "YCbCrK" in space or (suffix == ".webp" and page.pixels.ndim == 2):
            spec.erase_attribute("ICCProfile.*")
        spec.erase_attribute(_STORAGE)
        if source.getattribute("Orientation") is not None:
            spec.attribute("Orientation", 1)
    spec.attribute("oiio:UnassociatedAlpha", 1)
    if suffix in (".jpg", ".jpeg"):
        spec.attribute("jpeg:subsampling", "4:4:4")
    if dtype.kind == "f":
        # The floating-point predictor, OpenImageIO's default, defeats common scientific readers.
        spec.attribute("tiff:Predictor", 1)
    if suffix in _COMPRESSION:
        spec.attribute("compression", _COMPRESSION[suffix])
    return spec
