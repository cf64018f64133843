"""The stacks that a TIFF's pages make, by OME's, ImageJ's or tifffile's account."""

import contextlib
import dataclasses
import math
from typing import Any

import tifffile

from . import _tiff_layout as tiff
from ._ome_reading import optics_of, parse_ome, series_in
from ._series import Optics, Series, Voxel, micrometres, positive
from ._tiff_layout import TiffLayout


def first_series(file: tifffile.TiffFile) -> Any:
    """tifffile's account of the axes, for a file that gives one."""
    page: Any = file.pages.first
    if page.is_ome or page.is_imagej or page.is_shaped or page.is_stk or page.is_lsm:
        with contextlib.suppress(ValueError, LookupError, RuntimeError):
            return file.series[0]
    return None


def read_series(file: tifffile.TiffFile, layout: TiffLayout, first: Any, count: int) -> tuple[Series, ...]:
    """Series that hold each of `count` pages once, or none if the file says nothing of them."""
    text = layout.images[0].tags[tiff.DESCRIPTION].value if file.is_ome else b""
    root, optics, interval = parse_ome(text), Optics(), None
    # These annotations fold further axes into Z, C or T, and tifffile unfolds them.
    if root is not None and b"ModuloAlong" not in text and (found := _from_ome(root, layout, count)):
        return found
    if root is not None and (image := root.find("Image")) is not None:
        optics = optics_of(root, image)
    elif file.is_imagej:
        described = file.imagej_metadata or {}
        optics = Optics(_imagej_voxel(described, file.pages.first))
        interval = positive(described.get("finterval")) if described.get("tunit", "sec") in ("s", "sec") else None
    if first is None or "Y" not in first.axes:
        return ()
    axes = tuple(zip(first.axes[: first.axes.index("Y")].replace("S", ""), first.shape, strict=False))
    if math.prod(length for _, length in axes) == count:
        return (Series(axes, range(count), optics, interval=interval),)
    alike = len({image.shape[1:] for image in layout.images if image.page is not None}) == 1
    return (Series((("I", count),), range(count), optics),) if alike and optics != Optics() else ()


def _from_ome(root: Any, layout: TiffLayout, count: int) -> tuple[Series, ...]:
    try:
        found = list(series_in(root, layout.name, len(layout.images)))
    except ValueError, LookupError, ZeroDivisionError:
        return ()
    series = []
    for each in found:
        images = [layout.images[number] for number in each.pages]
        pages = [image.page for image in images if image.page is not None]
        if len(pages) == len(images) and len({(image.shape, image.dtype) for image in images}) == 1:
            series.append(dataclasses.replace(each, pages=pages))
    return tuple(series) if sorted(n for each in series for n in each.pages) == list(range(count)) else ()


def _imagej_voxel(described: dict[str, Any], page: Any) -> Voxel:
    unit = described.get("unit")
    across, down = (positive(density) for density in page.resolution) if 282 in page.tags else (None, None)
    return Voxel(
        micrometres(str(described.get("spacing")).lstrip("-"), described.get("zunit", unit)),
        micrometres(down and 1 / down, described.get("yunit", unit)),
        micrometres(across and 1 / across, unit),
    )
