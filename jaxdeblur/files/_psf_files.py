"""PSFs as pictures, arrays, MATLAB files and text."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..optics import PSFGrid
from ..storage import replacing
from ._formats import read_picture, write_picture
from ._picture import Page, Picture

TEXT = (".txt", ".csv", ".tsv", ".dat")
_COMMENT = re.compile(r"#(?![A-Z]+[/!?]).*")
"""Not a spreadsheet's #N/A or #DIV/0!, which must be refused."""
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def read_psf(path: Path) -> np.ndarray | PSFGrid:
    """The numbers in the file, not yet normalised. A .npy of four or five axes is a `PSFGrid`."""
    suffix = path.suffix.lower()
    if suffix in (*TEXT, ".mat"):
        try:
            return _read_matlab(path) if suffix == ".mat" else _read_table(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path}: it is not UTF-8 text; save it as UTF-8") from error
        except (OSError, ValueError, csv.Error) as error:
            raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    pages = read_picture(path).pages
    if len(pages) > 1:
        raise ValueError(f"{path}: the PSF has {len(pages)} planes, but restoration is 2-D; give one plane")
    pixels = pages[0].pixels.astype(np.float64)
    if pixels.ndim > 3:
        return PSFGrid(pixels)
    if pages[0].alpha is not None:
        pixels = pixels * pages[0].alpha.reshape(pixels.shape[:2] + (1,) * (pixels.ndim - 2))
    return pixels[..., 0] if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels


def write_psf(path: Path, psf: np.ndarray | PSFGrid) -> None:
    """As numbers that sum to one, or, in a format of whole numbers, with the peak at white."""
    suffix = path.suffix.lower()
    kernel = np.asarray(psf.kernels if isinstance(psf, PSFGrid) else psf, np.float32)
    if suffix in TEXT:
        with replacing(path) as temporary:
            np.savetxt(temporary, kernel, "%.8g", "," if suffix == ".csv" else "\t")
        return
    kernel = kernel / kernel.max() if suffix in (".png", ".jpg", ".jpeg", ".webp") else kernel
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
    names = (
        list(arrays)
        if len(arrays) == 1
        else [name for name in arrays if name.lower() in ("psf", "kernel", "k", "f", "h")]
    )
    if len(names) != 1:
        raise ValueError(f"it must hold one numeric array, or one named psf, but holds: {', '.join(arrays) or 'none'}")
    return arrays[names[0]]


def _read_table(text: str) -> np.ndarray:
    """Numbers between spaces, tabs, commas or semicolons. Titles and row or column labels are skipped."""
    lines = [
        (number, _COMMENT.sub("", line).strip(" []"))
        for number, line in enumerate(text.replace("−", "-").splitlines(), 1)
    ]
    lines = [(number, line) for number, line in lines if line.strip(' \t,;"')]
    rows = [(number, _cells(line)) for number, line in lines]
    words = [re.findall(r'[^\s,;"]+', line) for _, line in lines]
    numeric = [2 * sum(bool(_NUMBER.fullmatch(word)) for word in line) > len(line) for line in words]
    if not any(numeric):
        raise ValueError("it holds no rows of numbers")
    rows = rows[numeric.index(True) : len(rows) - numeric[::-1].index(True)]
    if len(rows) > 2 and _counts(rows[0][1][not rows[0][1][0] :]):
        rows = rows[1:]
    first_column = [cells[0] for _, cells in rows]
    if _counts(first_column) or not any(map(_NUMBER.fullmatch, first_column)):
        rows = [(number, cells[1:]) for number, cells in rows]
    for number, cells in rows:
        if bad := [cell for cell in cells if not _NUMBER.fullmatch(cell)]:
            raise ValueError(f"line {number} has {bad[0]!r}, which is not a number")
        if len(cells) != len(rows[0][1]):
            raise ValueError(f"line {number} has {len(cells)} numbers, but line {rows[0][0]} has {len(rows[0][1])}")
    cells = [cell for _, row in rows for cell in row]
    commas = [cell for cell in cells if "," in cell]
    if commas and (
        any("." in cell for cell in cells) or all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    ):
        raise ValueError(f"the comma in {commas[0]!r} may mark thousands or decimals; write plain numbers with a point")
    return np.array([float(cell.replace(",", ".")) for cell in cells]).reshape(len(rows), -1)


def _cells(line: str) -> list[str]:
    line = line.rstrip(" \t,;]")
    # Beside any other separator, a comma is a decimal mark.
    spaced = re.search(r"[^,\s]\s+[^,\s]", line) and not re.search(r",\s|\s,", line)
    delimiter = next((mark for mark in ";\t" if mark in line), " " if spaced else ",")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _counts(cells: list[str]) -> bool:
    """Whether these are a table's indices: 0, 1, 2, … or 1, 2, 3, …"""
    return len(cells) > 2 and any(cells == [str(start + n) for n in range(len(cells))] for start in (0, 1))
