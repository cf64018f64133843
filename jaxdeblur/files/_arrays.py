"""FITS and .npy. Both are linear in light, and are written as float32 in the input's units."""

import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._picture import Page, Picture, check_size


@dataclasses.dataclass(frozen=True)
class FitsLayout:
    """A file's header-data units, and which of them the pages came from."""

    units: Any
    index: int


def read_npy(path: Path) -> Picture:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"it is not a complete .npy array ({error})") from error
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, and not a picture of real numbers")
    check_size(array.shape[0], array.shape[1], array.size // max(array.shape[0] * array.shape[1], 1))
    pixels = np.array(array, array.dtype.newbyteorder("="))
    return Picture([Page(pixels, pixels.dtype)])


def write_npy(path: Path, pages: Sequence[Page]) -> None:
    planes = [page.pixels if page.alpha is None else np.dstack([page.pixels, page.alpha]) for page in pages]
    with path.open("wb") as file:
        np.save(file, np.asarray(planes[0] if len(planes) == 1 else planes, np.float32))


def read_fits(path: Path) -> Picture:
    """The first unit that holds a picture; a cube's planes are pages. Rows stay in the file's order."""
    from astropy.io import fits  # It takes a third of a second to import.

    opened: Any
    try:
        with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as opened:
            index = next((n for n, unit in enumerate(opened) if unit.is_image and len(unit.shape) >= 2), None)
            if index is None:
                raise ValueError("it holds no picture")
            *stack, height, width = opened[index].shape
            check_size(height, width, int(np.prod(stack)))
            units = [unit.copy() for unit in opened]
            data = opened[index].data
            data = data.astype(data.dtype.newbyteorder("="))
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"it is not a complete FITS picture ({error})") from error
    layout = FitsLayout(units, index)
    return Picture(
        [Page(plane, data.dtype, None, layout) for plane in data.reshape(-1, height, width)], independent=True
    )


def write_fits(path: Path, pages: Sequence[Page]) -> None:
    from astropy.io import fits

    planes = [page.pixels if page.pixels.ndim == 2 else np.moveaxis(page.pixels, -1, 0) for page in pages]
    data, layout = np.asarray(planes[0] if len(planes) == 1 else planes, np.float32), pages[0].metadata
    if not isinstance(layout, FitsLayout):
        fits.PrimaryHDU(data).writeto(path)
        return
    units, header = list(layout.units), layout.units[layout.index].header.copy()
    for stale in ("BZERO", "BSCALE", "BLANK", "CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX"):
        header.remove(stale, ignore_missing=True)
    data = data.reshape(*units[layout.index].shape[:-2], *data.shape[-2:])
    units[layout.index] = (fits.ImageHDU if layout.index else fits.PrimaryHDU)(data, header)
    fits.HDUList(units).writeto(path, output_verify="silentfix+ignore")
