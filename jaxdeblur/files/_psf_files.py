"""PSFs as pictures, arrays, MATLAB files and text."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..optics import PSFGrid, as_psf, resized
from ..storage import replacing
from ._fitting import without_inks
from ._formats import BY_SUFFIX, suffix_of
from ._picture import Page, Picture
from ._reading import read_picture
from ._series import UNNAMED, Optics, Series
from ._tables import parse_table
from ._writing import write_picture

TEXT = (".txt", ".csv", ".tsv", ".dat")
_COLOURS = 4
"""An axis with no name and no more than this length holds colours."""


class PSFFile(NamedTuple):
    kernels: list[Any]
    """One for all channels, or one for each: arrays or a `PSFGrid`, not yet normalised."""
    volume: bool = False
    """Whether they are (z, y, x), and not (y, x) or (y, x, colours)."""
    optics: Optics = Optics()


def read_psf(path: Path) -> PSFFile:
    """A .npy of four or five axes is a `PSFGrid`."""
    suffix = path.suffix.lower()
    if suffix in (*TEXT, ".mat"):
        try:
            array = _read_matlab(path) if suffix == ".mat" else parse_table(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path}: it is not UTF-8 text; save it as UTF-8") from error
        except (OSError, ValueError, csv.Error) as error:
            raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
        # MATLAB keeps a stack as (y, x, z).
        return PSFFile([np.moveaxis(array, -1, 0)], True) if _is_volume(array) else PSFFile([array])
    picture = read_picture(path)
    if len(picture.pages) > 1:
        return _from_stack(path, picture)
    pixels = _values(picture.pages[0])
    if pixels.ndim > 3:
        return PSFFile([PSFGrid(pixels)])
    return PSFFile([pixels], suffix == ".npy" and _is_volume(pixels), picture.stacks[0].optics)


def _values(page: Page) -> np.ndarray:
    pixels = without_inks(page).pixels.astype(np.float64)
    if page.alpha is not None and not page.premultiplied:
        pixels = pixels * page.alpha.reshape(pixels.shape[:2] + (1,) * (pixels.ndim - 2))
    return pixels[..., 0] if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels


def _is_volume(array: np.ndarray) -> bool:
    """Each of many channels has a peak of its own, whereas a volume fades towards both ends of its last axis."""
    if array.ndim != 3 or array.shape[2] <= _COLOURS:
        return False
    peaks = array.max((0, 1)) - array.min()
    return bool(max(peaks[0], peaks[-1]) < 0.5 * peaks.max())


def _from_stack(path: Path, picture: Picture) -> PSFFile:
    series, planes = picture.stacks[0], [_values(page) for page in picture.pages]
    if len(series.axes) == 1 and series.letters in f"{UNNAMED}T":
        colours = picture.source is not None and picture.source.format == "FITS" and len(planes) <= _COLOURS
        series = Series((("C" if colours else "Z", len(series.pages)),), series.pages, series.optics)
    if (
        len(picture.stacks) > 1
        or set(series.letters) - set("CZ")
        or {plane.shape for plane in planes} != {planes[0].shape[:2]}
    ):
        raise ValueError(f"{path}: a PSF's planes must be grey, of one size, and along Z or C, not {picture.axes}")
    volumes = [np.array([planes[number] for number in numbers], np.float32) for numbers in series.grid("CZ")[0]]
    volume = series.length("Z") > 1
    return PSFFile([each if volume else each[0] for each in volumes], volume, series.optics)


def check_psf_format(path: Path, *, volume: bool, channels: int) -> None:
    kind = BY_SUFFIX.get(suffix_of(path))
    named_axes = kind is not None and kind.has("counts")
    if channels > 1 and not named_axes:
        raise ValueError(f"{path}: this format cannot hold a PSF for each of {channels} channels; write a .tif")
    if volume and not (named_axes or (kind is not None and kind.has("units"))):
        raise ValueError(f"{path}: this format cannot hold a 3-D PSF; write a .tif")


def write_psf(path: Path, psf: PSFFile) -> tuple[str, ...]:
    """As numbers that sum to one, or, in a format of whole numbers, with the peak at white. Returns notes."""
    check_psf_format(path, volume=psf.volume, channels=len(psf.kernels))
    suffix, kind = path.suffix.lower(), BY_SUFFIX.get(suffix_of(path))
    kernels = [np.asarray(each if psf.volume else as_psf(each).table, np.float32) for each in psf.kernels]
    if suffix in TEXT or kind is None:
        with replacing(path) as temporary:
            np.savetxt(temporary, kernels[0], "%.8g", "," if suffix == ".csv" else "\t")
    else:
        kernels = same_size([each if "float32" in kind.dtypes else each / each.max() for each in kernels])
        pages = [Page(plane, plane.dtype) for each in kernels for plane in (each if psf.volume else [each])]
        axes = tuple(axis for axis in (("C", len(kernels)), ("Z", len(pages) // len(kernels))) if axis[1] > 1)
        write_picture(path, Picture(pages, series=(Series(axes, range(len(pages)), psf.optics),)))
    lost = any(psf.optics.voxel) and not (kind is not None and kind.has("counts"))
    return ("This format has no place for the voxel size, which a .tif would keep.",) * lost


def same_size(kernels: list[np.ndarray]) -> list[np.ndarray]:
    """Each padded about its centre to hold the largest."""
    shape = tuple(int(side) for side in np.max([each.shape for each in kernels], 0))
    return [each if each.shape == shape else resized(each, shape) for each in kernels]


def _read_matlab(path: Path) -> np.ndarray:
    import h5py
    import scipy.io

    variables: dict[str, Any]
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            # Version 7.3 stores the axes in reverse.
            variables = {
                name: item[()].T
                for name, item in file.items()
                if isinstance(item, h5py.Dataset) and (item.size or 0) < 1e8
            }
    else:
        try:
            variables = scipy.io.loadmat(path)
        except (scipy.io.matlab.MatReadError, IndexError) as error:
            raise ValueError(f"it is not a complete MATLAB file ({error})") from error
    arrays = {
        name: a for name, a in variables.items() if isinstance(a, np.ndarray) and a.dtype.kind in "fiu" and a.size > 1
    }
    names = [name for name in arrays if len(arrays) == 1 or name.lower() in ("psf", "kernel", "k", "f", "h")]
    if len(names) != 1:
        raise ValueError(f"it must hold one numeric array, or one named psf, but holds: {', '.join(arrays) or 'none'}")
    return arrays[names[0]]
