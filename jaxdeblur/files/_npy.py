"""NumPy's .npy, which is linear in light and in any units."""

from typing import IO

import numpy as np

from ._picture import Page, Picture, check_size


def read_npy(file: IO[bytes]) -> Picture:
    try:
        array = np.lib.format.open_memmap(file.name, "r")
    except ValueError as error:
        raise ValueError(f"it is not a complete .npy array ({error})") from error
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, and not a picture of real numbers")
    check_size(array.shape[0], array.shape[1], array.size // max(array.shape[0] * array.shape[1], 1))
    pixels = np.array(array, array.dtype.newbyteorder("="))
    return Picture([Page(pixels, pixels.dtype)], counts=True)


def write_npy(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    np.save(file, as_array(picture, [page.samples for page in picture.pages]))
    return []


def as_array(picture: Picture, planes: list[np.ndarray]) -> np.ndarray:
    """The planes along the picture's own axes."""
    if len(planes) == 1:
        return planes[0]
    return np.reshape(planes, (*([length for _, length in picture.stack] or [len(planes)]), *planes[0].shape))
