"""Reading TIFF, with its dialects: ImageJ's stacks, OME, GeoTIFF and pyramids."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from . import _exif
from . import _tiff_layout as tiff
from ._directories import EXIF, GPS, ORIENTATION, REPEAT, Directory, link_after, read_directory
from ._metadata import Metadata, iptc_in_resources
from ._picture import Page, Picture, check_size
from ._profiles import stated_curve
from ._series import Series
from ._tiff_layout import Image, TiffLayout
from ._tiff_pages import BRIGHTNESS_FIRST, make_pages
from ._tiff_planes import Decoder
from ._tiff_series import first_series, read_series

_LOSSLESS = (1, 5, 8, 32773, 32946, 34925, 50000)
"""None, LZW, Deflate, PackBits, the older code for Deflate, LZMA and Zstandard."""
_JPEG = (6, 7, 33003, 33005, 34892)
# Tags that say how the pixels are coded, or where: the writer makes them anew.
_STORAGE = {*tifffile.TIFF.TAG_FILTERED, 254, 288, 289, 292, 293, 320, 347, *range(512, 522), 530, 50674} - {EXIF, GPS}
AXES = "the description of its axes"
_NATIVE = {
    34735: "the georeferencing",
    tiff.GDAL: "GDAL's metadata",
    50839: "ImageJ's labels, ranges and LUTs",
    tiff.PHOTOSHOP: "Photoshop's resources",
}


def read_tiff(file: IO[bytes]) -> Picture:
    with tifffile.TiffFile(file.name, _multifile=False) as opened:
        opened.pages.useframes = False
        found = [page.aspage() for page in opened.pages]
        if not found or any(link_after(opened, found[-1].offset).value):
            raise ValueError("it is truncated: pages are missing")
        nested = [[child.aspage() for child in page.pages or ()] for page in found]
        flat = [each for page, children in zip(found, nested, strict=True) for each in (page, *children)]
        images = [_image(opened, page) for page in found]
        for image, children in zip(images, nested, strict=True):
            image.children = [_image(opened, child) for child in children]
        series, decoder = first_series(opened), Decoder(opened)
        if series is not None and series.is_truncated and len(found) == 1:
            images[0].shape = (series.size // found[0].size, *images[0].shape[1:])
            images[0].storage["truncate"] = opened.is_imagej or opened.is_shaped
            arrays = [decoder.run_of_planes(found[0], found[0].dataoffsets[0], images[0].shape[0])]
        else:
            arrays = [decoder.planes(page) for page in flat]
        if opened.is_imagej and (opened.imagej_metadata or {}).get("images", 1) > sum(map(len, arrays)):
            raise ValueError("it is truncated: planes are missing")
        scientific = opened.is_ome or opened.is_imagej or ".ome." in Path(file.name).name.lower()
        plain = len(flat) == 1 and not (scientific or opened.is_shaped or found[0].is_geotiff)
        plain = plain and not tag_metadata(images[0].tags, opened.byteorder).turning_notes
        name = Path(file.name).name
        layout = TiffLayout(images, opened.byteorder, opened.is_bigtiff, opened.is_imagej, plain, name, opened.is_ome)
        pages, notes = make_pages(tiff.every(images), flat, arrays, scientific)
        picture = _picture(layout, pages, notes, read_series(opened, layout, series, len(pages)), scientific=scientific)
    # The decoder keeps the file's object, which would keep every directory that it has parsed.
    opened.pages.cache = False
    vars(opened).pop("series", None)
    return picture


def _image(file: tifffile.TiffFile, page: Any) -> Image:
    check_size(page.imagelength, page.imagewidth, page.samplesperpixel * page.imagedepth)
    if page.dtype is None or page.dtype.kind not in "biuf" or not isinstance(page.bitspersample, int):
        raise ValueError("its samples are not real numbers of one width")
    if page.bitspersample == 24 and page.dtype.kind != "f":
        # tifffile takes their bytes in one order, and libtiff in the file's.
        raise ValueError("it has 24-bit integers, which programs read in different ways; convert it to 32 bits")
    if any(start + n > file.filehandle.size for start, n in zip(page.dataoffsets, page.databytecounts, strict=False)):
        raise ValueError("it is truncated")
    tags = {code: tag for code, tag in read_directory(file, page.offset).items() if code % REPEAT not in _STORAGE}
    photometric = int(page.photometric)
    if photometric == tiff.YCBCR and page.compression in _JPEG:
        # The decoder gives RGB.
        photometric, tags = tiff.RGB, {code: tag for code, tag in tags.items() if code not in (529, 531, 532)}
    tile = (page.tiledepth,) * (page.imagedepth > 1) + (page.tilelength, page.tilewidth)
    storage = {
        "compression": int(page.compression) if page.compression in _LOSSLESS else tiff.DEFLATE,
        "predictor": page.predictor != 1,
        "planarconfig": int(page.planarconfig) if page.samplesperpixel > 1 else None,
        "subfiletype": int(page.subfiletype) if 254 in page.tags else None,
        "volumetric": page.imagedepth > 1,
    }
    if page.is_tiled and not (page.tilelength % 16 or page.tilewidth % 16):
        storage["tile"] = tile
    elif not page.is_tiled:
        storage["rowsperstrip"] = page.rowsperstrip
    return Image(
        tags,
        (page.imagedepth, page.imagelength, page.imagewidth, page.samplesperpixel),
        page.dtype,
        page.bitspersample,
        photometric,
        tuple(map(int, page.extrasamples)),
        page.colormap,
        storage,
        tags[ORIENTATION].number(file.byteorder) if ORIENTATION in tags else 1,
    )


def _picture(
    layout: TiffLayout,
    pages: Sequence[Page],
    notes: list[str],
    series: tuple[Series, ...],
    *,
    scientific: bool,
) -> Picture:
    images = tiff.every(layout.images)
    main = next(image for image in images if image.page is not None)
    tags = images[0].tags | main.tags
    native = [name for code, name in _NATIVE.items() if code in tags]
    native += ["its own OME-XML" if layout.ome else AXES] * (scientific and tiff.DESCRIPTION in tags)
    if tiff.DESCRIPTION in tags and (scientific or tags[tiff.DESCRIPTION].value.startswith(b'{"shape"')):
        del tags[tiff.DESCRIPTION]
    native += ["its thumbnails and smaller levels"] * any(image.copy_of for image in images)
    native += carried_names(layout)
    metadata = tag_metadata(tags, layout.order)
    page, rgb = pages[0], main.photometric == tiff.RGB or pages[0].indexed
    for_display = page.dtype.kind == "u" and not scientific
    return Picture(
        pages,
        curve=stated_curve(metadata.icc),
        photographic=for_display and (page.dtype == np.uint8 or metadata.icc is not None),
        counts=not for_display or (metadata.icc is None and not (page.dtype == np.uint8 and (rgb or page.cmyk))),
        independent=(scientific and not (layout.imagej and rgb)) or (not rgb and page.channels > 1),
        series=series,
        metadata=metadata,
        layout=layout,
        native=tuple(native),
        convertible=main.photometric not in BRIGHTNESS_FIRST,
        notes=(*notes, *_exif.maker_note_warnings(tags)),
    )


def carried_names(layout: TiffLayout) -> list[str]:
    names = []
    for number, image in enumerate(tiff.every(layout.images)):
        if image.page is None and image.carried is not None:
            names.append(f"picture {number + 1} (a {image.shape[2]}×{image.shape[1]} thumbnail, label or mask)")
        elif image.carried is not None:
            names.append("the channels that are not brightness or RGB")
    return list(dict.fromkeys(names))


def tag_metadata(tags: Directory, order: str) -> Metadata:
    """What other formats can hold of a TIFF's or a RAW file's tags."""
    shared, dpi = _exif.descriptive(tags), None
    unit = tags[296].number(order) if 296 in tags else 2
    if unit in (2, 3) and (dpi := _exif.resolution(tags, order)) and unit == 3:
        dpi = 2.54 * dpi[0], 2.54 * dpi[1]
    # The resolution and the name of the writer are in every TIFF, and are not worth a block.
    exif = _exif.build(shared, order) if shared.keys() - {282, 283, 296, 305} else None
    xmp, iptc, icc = (tags[code].value if code in tags else None for code in (tiff.XMP, tiff.IPTC, tiff.ICC))
    iptc = iptc or (iptc_in_resources(tags[tiff.PHOTOSHOP].value) if tiff.PHOTOSHOP in tags else None)
    return Metadata(exif, xmp, iptc, icc, dpi=dpi)
