"""What the readers of microscopes' own formats share."""

import importlib
import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._pages import Lazy
from ._picture import Page, Picture, check_size, squeezed
from ._series import Optics, Series


class Acquisition(NamedTuple):
    sizes: dict[str, int]
    """The axes that its planes run along, slowest first."""
    plane: Callable[[dict[str, int]], np.ndarray]
    """Reads the plane at an index along each of them."""
    size: tuple[int, int]
    optics: Optics
    name: str | None = None
    interval: float | None = None
    pixel_type: Hashable = None
    """Anything that tells the types apart, in a file that can have several."""


def library(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f'reading {name} needs the microscopy extra: pip install ".[microscopy]"') from error


def picture_of(acquisitions: Sequence[Acquisition], close: Callable[[], None] | None = None, **rest: Any) -> Picture:
    """`close` is called once the pages are no longer used."""
    series, owners = [], []
    for number, each in enumerate(acquisitions):
        check_size(*each.size)
        numbers = range(len(owners), len(owners) + math.prod(each.sizes.values()))
        axes = tuple((letter, length) for letter, length in each.sizes.items() if length > 1)
        series += [Series(axes, numbers, each.optics, each.name, each.interval)] if numbers else []
        owners += [(number, numbers.start)] * len(numbers)
    if not owners:
        raise ValueError("it holds no picture")

    def load(number: int) -> Page:
        each, start = acquisitions[owners[number][0]], owners[number][1]
        index = np.unravel_index(number - start, tuple(each.sizes.values()))
        plane = squeezed(each.plane(dict(zip(each.sizes, map(int, index), strict=True))))
        # A copy, or one plane would keep alive all that it was cut from.
        plane = np.array(plane, plane.dtype.newbyteorder("="))
        return Page(plane, plane.dtype)

    pages = Lazy(load, ((acquisitions[n].size, acquisitions[n].pixel_type) for n, _ in owners))
    if close is not None:
        weakref.finalize(load, close)
    return Picture(pages, counts=True, independent=True, series=tuple(series), **rest)
