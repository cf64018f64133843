"""Naming the axes of a file that does not, or that names them wrongly."""

import dataclasses
import math
import re

from ._pages import each_kind
from ._picture import Page, Picture
from ._series import Axes, Series

_AXIS = r"([A-RT-WZ])([1-9]\d*)?"
_HINT = "such as ZYX or TCZYX, with lengths where the pages run along several, as in T20ZC2YX"


def parse_axes(text: str) -> tuple[list[tuple[str, int | None]], bool]:
    """The axes before Y and X, with the lengths that are given, and whether S follows."""
    found = re.fullmatch(rf"(?P<leading>({_AXIS})*)YX(?P<samples>S?)", text.upper())
    leading = re.findall(_AXIS, found["leading"]) if found else []
    if found is None or len(dict(leading)) < len(leading):
        raise ValueError(f"--axes {text}: write a different letter for each axis and end with YX or YXS, {_HINT}")
    return [(letter, int(length) if length else None) for letter, length in leading], bool(found["samples"])


def with_axes(picture: Picture, text: str) -> Picture:
    """The picture with each of its series along these axes."""
    leading, has_samples = parse_axes(text)
    if picture.source is not None and picture.source.format == "NumPy" and len(picture.pages) == 1:
        picture = _sliced(picture, 2 + has_samples)
    if not picture.series and len({page.pixels.shape for page in each_kind(picture.pages)}) > 1:
        raise ValueError(f"--axes {text}: its pages have several sizes, so they make no stack")
    series = [dataclasses.replace(each, axes=_fitted(leading, each, text)) for each in picture.stacks]
    return dataclasses.replace(picture, series=tuple(series))


def _sliced(picture: Picture, inner: int) -> Picture:
    """An array is read as one page, since nothing in its file tells planes from channels."""
    array = picture.pages[0].pixels
    if array.ndim <= inner:
        return picture
    pages = [Page(plane, array.dtype) for plane in array.reshape(-1, *array.shape[-inner:])]
    series = Series(tuple(("Q", length) for length in array.shape[:-inner]), range(len(pages)))
    return dataclasses.replace(picture, pages=pages, series=(series,))


def _fitted(leading: list[tuple[str, int | None]], series: Series, text: str) -> Axes:
    count, given = len(series.pages), [length for _, length in leading if length]
    if len(leading) == len(series.axes) and not given:
        return tuple((letter, length) for (letter, _), (_, length) in zip(leading, series.axes, strict=True))
    axes = tuple((letter, length or count // math.prod(given)) for letter, length in leading)
    if len(leading) > len(given) + 1 or math.prod(length for _, length in axes) != count:
        own = "".join(f"{letter}{length}" for letter, length in series.axes)
        raise ValueError(f"--axes {text} does not fit the file, whose axes are {own}YX; write letters {_HINT}")
    return axes
