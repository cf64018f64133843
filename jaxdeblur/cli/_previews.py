"""Small pictures of a restoration, before and after, for the report's page."""

import base64
import io
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from .. import files
from ..optics import as_psf, resized
from ..pipeline import Result

_WIDEST, _PIXELS = 1200, 16e6
"""The longest side of an overview, and about how many pixels all of a batch's overviews may have together."""
_PSF_VOXELS = 33


class Thumbnail(NamedTuple):
    url: str
    width: int
    height: int


class Comparison(NamedTuple):
    title: str
    before: Thumbnail
    after: Thumbnail
    actual_size: bool = False


class Preview(NamedTuple):
    comparisons: list[Comparison]
    psf: Thumbnail


def preview(
    picture: files.Picture, page: files.Page, before: np.ndarray, result: Result, volume: bool, count: int
) -> Preview:
    """For one of `count` files."""
    side, after = int(min(_WIDEST, (_PIXELS / count) ** 0.5)), np.asarray(result.image)
    if volume:
        voxel, kernel = picture.stacks[0].optics.voxel, np.asarray(result.psf)
        # A widefield PSF is as large as the stack, and only its middle shows.
        kernel = resized(kernel, tuple(min(side, _PSF_VOXELS) for side in kernel.shape))
        tall = float(np.clip(voxel.z / voxel.x, 0.2, 10)) if voxel.z and voxel.x else 1
        above, beside = ([_stretched(np.fmax.reduce(stack, axis)) for stack in (before, after)] for axis in (0, 1))
        comparisons = [_compared("From above", above, side), _compared("From the side", beside, side, tall)]
        (before, after), shown, kernel = above, np.asarray, np.vstack([kernel.max(0), kernel.max(1)])
    else:
        shown, kernel = _display(picture, page, before), as_psf(result.psf).mean_kernel()
        comparisons = [_compared("The whole picture", [shown(_reduced(each, side)) for each in (before, after)], side)]
    box = _most_changed(before, after, max(side // 3, 128))
    crop = _compared("A crop at full size", [shown(before[box]), shown(after[box])], _WIDEST)
    psf = _thumbnail(np.sqrt(_reduced(kernel / kernel.max(), 96).clip(0)), lossless=True)
    return Preview([*comparisons, crop._replace(actual_size=True)], psf)


def _compared(title: str, pair: list[np.ndarray], side: int, tall: float = 1) -> Comparison:
    """`tall` is a pixel's height over its width."""
    thumbnails = (_thumbnail(_reduced(levels, side)) for levels in pair)
    before, after = (each._replace(height=max(round(each.height * tall), 1)) for each in thumbnails)
    return Comparison(title, before, after)


def _display(picture: files.Picture, page: files.Page, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """One mapping to levels from 0 to 1 for before and after, so that only the restoration differs."""
    if page.cmyk:
        return lambda inks: files.inks_to_rgb(inks / page.white, None)
    if picture.encoded and not page.mosaic:
        return lambda levels: levels / page.white
    return lambda levels: _stretched(levels, values)


def _stretched(values: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """Linear light, between the percentiles of `like`, or else its own: a stack's peaks rise many times."""
    like = values if like is None else like
    sample = like[:: len(like) // 200 + 1, :: like.shape[1] // 200 + 1].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    # Margins without data are often at one value, far below the rest.
    sample = sample[sample > sample.min(initial=np.inf)]
    low, high = np.quantile(sample, [0.005, 0.999]) if sample.size else (0, 1)
    return np.clip((values - low) / (high - low or 1), 0, 1) ** (1 / 1.6)


def _reduced(values: np.ndarray, side: int) -> np.ndarray:
    factor = min(side / max(values.shape[:2]), 1)
    size = [max(round(length * factor), 1) for length in values.shape[1::-1]]
    values = values if values.dtype in (np.uint8, np.uint16, np.float32, np.float64) else values.astype(np.float32)
    return cv2.resize(values[..., :4] if values.ndim > 2 else values, size, interpolation=cv2.INTER_AREA)


def _most_changed(before: np.ndarray, after: np.ndarray, side: int) -> tuple[slice, slice]:
    step = max(side // 16, 1)
    change = np.nan_to_num(
        np.atleast_3d(np.abs(np.float64(after[::step, ::step]) - before[::step, ::step])).sum(-1), posinf=0
    )
    sums = cv2.blur(np.sqrt(change), (16, 16), borderType=cv2.BORDER_CONSTANT)
    centre = np.array(np.unravel_index(sums.argmax(), sums.shape)) * step
    top, left = np.maximum(np.minimum(centre - side // 2, np.subtract(before.shape[:2], side)), 0)
    return slice(top, top + side), slice(left, left + side)


def _thumbnail(levels: np.ndarray, *, lossless: bool = False) -> Thumbnail:
    levels = levels.mean(-1) if levels.ndim > 2 and levels.shape[2] != 3 else levels
    image = Image.fromarray((255 * np.nan_to_num(levels).clip(0, 1)).round().astype(np.uint8))
    image.save(file := io.BytesIO(), "WEBP", quality=88, lossless=lossless)
    return Thumbnail(f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}", *image.size)
