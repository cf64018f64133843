"""PSFs as pictures, arrays, MATLAB files and text."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from ..optics import PSFGrid, as_psf
from ..storage import replacing
from ._fitting import without_inks
from ._formats import BY_SUFFIX, suffix_of
from ._picture import Page, Picture
from ._reading import read_picture
from ._tables import parse_table
from ._writing import write_picture

TEXT = (".txt", ".csv", ".tsv", ".dat")


def read_psf(path: Path) -> np.ndarray | PSFGrid:
    """The numbers in the file, not yet normalised. A .npy of four or five axes is a `PSFGrid`."""
    suffix = path.suffix.lower()
    if suffix in (*TEXT, ".mat"):
        try:
            return _read_matlab(path) if suffix == ".mat" else parse_table(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path}: it is not UTF-8 text; save it as UTF-8") from error
        except (OSError, ValueError, csv.Error) as error:
            raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    pages = read_picture(path).pages
    if len(pages) > 1:
        raise ValueError(f"{path}: the PSF has {len(pages)} planes, but restoration is 2-D; give one plane")
    pixels = without_inks(pages[0]).pixels.astype(np.float64)
    if pixels.ndim > 3:
        return PSFGrid(pixels)
    if pages[0].alpha is not None and not pages[0].premultiplied:
        pixels = pixels * pages[0].alpha.reshape(pixels.shape[:2] + (1,) * (pixels.ndim - 2))
    return pixels[..., 0] if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels


def write_psf(path: Path, psf: np.ndarray | PSFGrid) -> None:
    """As numbers that sum to one, or, in a format of whole numbers, with the peak at white."""
    suffix = path.suffix.lower()
    kernel = np.asarray(as_psf(psf).table, np.float32)
    if suffix in TEXT:
        with replacing(path) as temporary:
            np.savetxt(temporary, kernel, "%.8g", "," if suffix == ".csv" else "\t")
        return
    kernel = kernel if "float32" in BY_SUFFIX[suffix_of(path)].dtypes else kernel / kernel.max()
    write_picture(path, Picture([Page(kernel, kernel.dtype)]))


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
