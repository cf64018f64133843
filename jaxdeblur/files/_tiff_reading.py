"""Reading TIFF, with its dialects: ImageJ's stacks, OME, GeoTIFF and pyramids."""

import contextlib
import math
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from . import _exif
from . import _tiff_layout as tiff
from ._directories import EXIF, GPS, ORIENTATION, REPEAT, Directory, link_after, read_directory
from ._metadata import Metadata, iptc_in_resources, upright
from ._picture import Page, Picture, check_size, squeezed
from ._profiles import stated_curve
from ._tiff_layout import Image, TiffLayout

_REDUCED, _MASK = 1, 4
_LOSSLESS = (1, 5, 8, 32773, 32946, 34925, 50000)
"""None, LZW, Deflate, PackBits, the older code for Deflate, LZMA and Zstandard."""
_JPEG = (6, 7, 33003, 33005, 34892)
# Tags that say how the pixels are coded, or where: the writer makes them anew.
_STORAGE = {*tifffile.TIFF.TAG_FILTERED, 254, 288, 289, 292, 293, 320, 347, *range(512, 522), 530, 50674} - {EXIF, GPS}
_POINTING = {33628: "MetaMorph's", 33629: "MetaMorph's", 33630: "MetaMorph's", 33631: "MetaMorph's", 34412: "Zeiss's"}
"""Private tags that hold offsets into the file, and so cannot move."""
_NATIVE = {
    34735: "the georeferencing",
    tiff.GDAL: "GDAL's metadata",
    50839: "ImageJ's labels, ranges and LUTs",
    tiff.PHOTOSHOP: "Photoshop's resources",
}
_BRIGHTNESS_FIRST = (tiff.YCBCR, tiff.LAB, 9, 10)
"""YCbCr and the three codings of Lab, of which only the brightness is restored."""
_LAYERS = 37724


def read_tiff(file: IO[bytes]) -> Picture:
    with tifffile.TiffFile(file, _multifile=False) as opened:
        opened.pages.useframes = False
        found = [page.aspage() for page in opened.pages]
        if not found or any(link_after(opened, found[-1].offset).value):
            raise ValueError("it is truncated: pages are missing")
        nested = [[child.aspage() for child in page.pages or ()] for page in found]
        flat = [each for page, children in zip(found, nested, strict=True) for each in (page, *children)]
        check_size(1, 1, sum(page.size for page in flat))
        images = [_image(opened, page) for page in found]
        for image, children in zip(images, nested, strict=True):
            image.children = [_image(opened, child) for child in children]
        series = _series(opened, found)
        if series is not None and series.is_truncated and len(found) == 1:
            check_size(*images[0].shape[1:3], series.size // math.prod(images[0].shape[1:3]))
            images[0].shape = (series.size // found[0].size, *images[0].shape[1:])
            images[0].storage["truncate"] = opened.is_imagej or opened.is_shaped
            arrays = [_planes(series.asarray(), found[0])]
        else:
            arrays = [_planes(page.asarray(), page) for page in flat]
        if opened.is_imagej and (opened.imagej_metadata or {}).get("images", 1) > sum(map(len, arrays)):
            raise ValueError("it is truncated: planes are missing")
        scientific = opened.is_ome or opened.is_imagej or ".ome." in Path(file.name).name.lower()
        plain = len(flat) == 1 and not (scientific or opened.is_shaped or found[0].is_geotiff)
        plain = plain and not tag_metadata(images[0].tags, opened.byteorder).turning_notes
        layout = TiffLayout(images, opened.byteorder, opened.is_bigtiff, opened.is_imagej, plain, Path(file.name).name)
        pages, notes = _pages(tiff.every(images), flat, arrays, scientific)
        return _picture(layout, pages, notes, _stack(series, len(pages)), scientific=scientific)


def _series(file: tifffile.TiffFile, pages: list[Any]) -> Any:
    """tifffile's account of the axes, for a file that gives one."""
    if pages[0].is_ome or pages[0].is_imagej or pages[0].is_shaped or pages[0].is_stk or pages[0].is_lsm:
        with contextlib.suppress(ValueError, LookupError, RuntimeError):
            return file.series[0]
    return None


def _stack(series: Any, count: int) -> tuple[tuple[str, int], ...]:
    if series is None or "Y" not in series.axes:
        return ()
    axes = tuple(zip(series.axes[: series.axes.index("Y")].replace("S", ""), series.shape, strict=False))
    return axes if math.prod(length for _, length in axes) == count else ()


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


def _planes(array: np.ndarray, page: Any) -> np.ndarray:
    """(planes, H, W, samples)."""
    separate, depth, height, width, together = page.shaped
    array = array.reshape(-1, separate, depth, height, width, together)
    return np.moveaxis(array, 1, -1).reshape(-1, height, width, separate * together)


def _pages(
    images: list[Image], sources: list[Any], arrays: list[np.ndarray], scientific: bool
) -> tuple[list[Page], list[str]]:
    """Decide what each directory is, and make pages of the pictures."""
    flags = [int(source.subfiletype) & (_REDUCED | _MASK) for source in sources]
    if all(flags):
        flags[max(range(len(images)), key=lambda n: images[n].shape[1])] = 0
    run, copies, pages = [flags.index(0)], 0, []
    for number, (image, source, array) in enumerate(zip(images, sources, arrays, strict=True)):
        # Levels follow their own page, or follow a run of pages in the same order.
        parent = run[copies % len(run)]
        if _is_copy(image, array, images[parent], arrays[parent], flagged=flags[number] == _REDUCED):
            image.copy_of, copies = images[parent], copies + 1
        elif flags[number]:
            image.carried = array
        else:
            run = [*run, number] if pages and not copies else [number]
            copies, image.page = 0, len(pages)
            pages += _split(image, array, source.nodata if tiff.NO_DATA in image.tags else None, scientific)
    owners = sorted({_POINTING[code] for image in images for code in image.tags if code in _POINTING})
    for image in images:
        image.tags = {
            code: tag for code, tag in image.tags.items() if code not in _POINTING and tag.kind not in (13, 18)
        }
    notes = [f"{owner} private tags were dropped, since they point into the old file." for owner in owners]
    if _LAYERS in images[0].tags:
        notes.append(
            "Photoshop's layers are not restored, and it shows them in place of the picture; flatten it first."
        )
    return pages, notes


def _is_copy(image: Image, array: np.ndarray, parent: Image, full: np.ndarray, *, flagged: bool) -> bool:
    """Whether this is a thumbnail or a pyramid level that can be made again from `parent`. Not all are flagged."""
    (planes, height, width, samples), (_, down, across, _) = image.shape, parent.shape
    alike = (planes, samples, image.photometric) == (parent.shape[0], parent.shape[3], parent.photometric)
    if not alike or image.dtype != parent.dtype or width >= across or abs(height - down * width / across) > 1.5:
        return False
    if flagged or 1.9 * width > across:
        return flagged
    small = shrunk(full[0], height, width).astype(np.float32).ravel()
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(small, array[0].ravel())[0, 1] > 0.9)


def shrunk(plane: np.ndarray, height: int, width: int, *, average: bool = True) -> np.ndarray:
    import cv2

    way = cv2.INTER_AREA if average else cv2.INTER_NEAREST
    working = plane.dtype if plane.dtype in (np.uint8, np.uint16, np.float32) else np.float64
    small = np.dstack(
        [cv2.resize(each.astype(working), (width, height), interpolation=way) for each in plane.transpose(2, 0, 1)]
    )
    return (small if plane.dtype.kind == "f" else np.rint(small)).astype(plane.dtype)


def _split(image: Image, array: np.ndarray, no_data: float | None, scientific: bool) -> list[Page]:
    """Divide the samples among colour, alpha, and what is only carried."""
    count, dtype = image.shape[3], image.dtype
    first_extra = count - len(image.extras)
    image.alpha = next((first_extra + n for n, kind in enumerate(image.extras) if kind), None)
    colours = [n for n in range(count) if n != image.alpha]
    if image.photometric in (*_BRIGHTNESS_FIRST, tiff.PALETTE):
        colours = colours[:1]
    elif tiff.PHOTOSHOP in image.tags:
        # Its extra channels are saved selections, where other programs' are further bands of light.
        colours = colours[:first_extra]
    if others := [n for n in range(count) if n not in colours and n != image.alpha]:
        image.carried = array[..., others]
    top = 2.0**image.bits - 1 if dtype.kind == "u" and image.bits != 8 * dtype.itemsize else None
    lut = image.colormap.T if image.photometric == tiff.PALETTE and image.colormap is not None else None
    if lut is not None and lut.max() < 256:
        # Some writers leave the colours at eight bits.
        lut = lut * np.uint16(257)
    indexed = lut is not None and count == 1 and image.bits <= 8 and not (scientific or _is_ramp(lut, array))
    pages = []
    for plane in array:
        plane = upright(plane, image.orientation)
        if lut is not None and indexed:
            pages.append(Page.of((lut >> 8).astype(np.uint8)[plane[..., 0].astype(np.uint8)], indexed=True))
            continue
        pixels, absent = squeezed(plane if len(colours) == count else plane[..., colours]), no_data
        if image.photometric == tiff.WHITE_IS_ZERO:
            white = top or (np.iinfo(dtype).max if dtype.kind in "iu" else 1)
            pixels = tiff.inverted(pixels, white)
            absent = None if no_data is None else tiff.inverted(np.array(no_data, dtype), white).item()
        pages.append(
            Page(
                pixels,
                dtype,
                alpha=None if image.alpha is None else plane[..., image.alpha],
                premultiplied=image.alpha is not None and image.extras[image.alpha - first_extra] == tiff.PREMULTIPLIED,
                top=top,
                no_data=absent,
                cmyk=image.photometric == tiff.INKS and len(colours) == 4,
                mosaic=image.photometric == tiff.MOSAIC,
                lut=lut,
            )
        )
    return pages


def _is_ramp(lut: np.ndarray, indices: np.ndarray) -> bool:
    """Whether neighbouring indices have like colours, so that the indices are levels and not arbitrary labels."""
    steps = np.abs(np.diff(lut[int(indices.min()) : int(indices.max()) + 1].astype(int), axis=0)).max(1)
    return len(steps) >= 15 and np.quantile(steps, 0.95) <= 20 * 257


def _picture(
    layout: TiffLayout,
    pages: list[Page],
    notes: list[str],
    stack: tuple[tuple[str, int], ...],
    *,
    scientific: bool,
) -> Picture:
    images = tiff.every(layout.images)
    main = next(image for image in images if image.page is not None)
    tags = images[0].tags | main.tags
    native = [name for code, name in _NATIVE.items() if code in tags]
    native += ["the description of its axes"] * (scientific and tiff.DESCRIPTION in tags)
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
        stack=stack,
        metadata=metadata,
        layout=layout,
        native=tuple(native),
        convertible=main.photometric not in _BRIGHTNESS_FIRST,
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
