"""Deciding whether a picture is blurred, and by what."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from .. import estimation, matching
from ..optics import MAX_SIZE, PSFGrid, is_concrete, prepare_psf
from ..sensor import PSF_ERROR, estimate_noise, is_padding
from . import _checks as checks
from ._by_example import place_examples
from ._methods import choose
from ._problem import Problem

_SHARP = 0.8
"""Edges no softer than this many pixels are sharp."""
_SMALLEST = 64
_ALREADY_SHARP = "its sharpest edges are already sharp in every direction"
_DOUBTFUL = "The estimate of the blur is doubtful, so the picture was restored gently."


class Finding(NamedTuple):
    psf: Any
    note: str
    sharp: bool = False
    psf_error: float = PSF_ERROR
    doubtful: bool = False


def estimate_psf(
    image: ArrayLike,
    *,
    size: int | None = None,
    examples: Sequence[ArrayLike] = (),
    grid: tuple[int, int] | None = None,
) -> Any:
    """The PSF of a blurred picture: a NumPy array that sums to one, and a single point if the picture seems sharp.

    Args:
        image: (H, W) or (H, W, C), in any units. One PSF serves all the channels.
        size: the width of the result, which must hold the blur. By default it is found, up to about 350 pixels.
        examples: sharp pictures of the same scene, such as the rest of a burst. The sharpest serve.
        grid: (rows, columns), to get a `PSFGrid` for blur that varies over the frame.
    """
    picture = checks.checked_picture(image)
    checks.check_examples(examples)
    if size is not None and not 3 <= size <= min(*picture.shape[:2], MAX_SIZE):
        raise ValueError(f"size must be from 3 to the image's shorter side, and {MAX_SIZE} at most, not {size}")
    if grid is not None and not (len(grid) == 2 and 1 <= min(grid) <= max(grid) <= 32):
        raise ValueError(f"grid must be (rows, columns), each from 1 to 32, not {grid}")
    problem = Problem(picture.reshape(*picture.shape[:2], -1))
    return find_blur(problem, size=size, examples=examples, grid=grid).psf


def find_blur(
    problem: Problem,
    *,
    size: int | None = None,
    examples: Sequence[ArrayLike] = (),
    grid: tuple[int, int] | None = None,
) -> Finding:
    problem = problem.channels(slice(0, 3 if problem.image.shape[2] >= 3 else 1))
    if not is_concrete(problem.statistics):
        raise ValueError("the PSF cannot be estimated under jit, vmap or grad; call estimate_psf first, and pass it")

    def unchanged(reason: str) -> Finding:
        point = estimation.rescaled(np.ones((1, 1)), 1, size or 1)
        return Finding(
            point if grid is None else PSFGrid(np.tile(point, (*grid, 1, 1))), f"Left unchanged: {reason}.", True
        )

    if min(problem.image.shape[:2]) < _SMALLEST:
        return unchanged(f"a picture under {_SMALLEST} pixels a side shows too little of its blur")
    photo = _photo(problem)
    softness = _softness(photo)
    if np.isnan(softness):
        return unchanged("no edge stands out from the noise, so there is no blur to measure")
    if softness <= _SHARP and not estimation.shows_thin_marks(photo.pixels):
        return unchanged(_ALREADY_SHARP)

    # Where highlights clip, the camera's tone curve bends too, and the blur is not linear in the stored values.
    clipped = bool(np.isfinite(problem.statistics.saturation))
    photo = photo.without_glare(photo.light_level()) if clipped else photo
    kernel, evidence = estimation.estimate_blur(photo, choose(None), size=size)
    # Sharp marks give a kernel too, but one that covers few pixels or explains little.
    area, confirmed = 1 / np.sum(kernel**2), evidence > 0
    if softness <= _SHARP and (area < 10 or area * evidence < 8):
        return unchanged(_ALREADY_SHARP)
    note = "The blur was estimated from the picture." if confirmed else _DOUBTFUL
    if len(examples):
        rough = problem.knowing(psf=prepare_psf(kernel, kernel.shape), psf_error=np.float32(PSF_ERROR))
        placed = [e for e in place_examples(rough, examples)[0] if len(e.placement.pairs)]
        sharpest = min((e.softness for e in placed), default=0)
        sharp = [(e.picture, e.placement) for e in placed if e.softness <= max(_SHARP, 1.1 * sharpest)]
        better = estimation.psf_from_example(photo, kernel, choose(None), sharp) if sharp else None
        if better is not None:
            kernel, confirmed, note = better, True, "The blur was measured against the examples."
    psf = kernel if grid is None else estimation.vary_over_frame(photo, kernel, grid)
    return Finding(psf, note, psf_error=PSF_ERROR * (3.5 if clipped or not confirmed else 2), doubtful=not confirmed)


def _photo(problem: Problem) -> estimation.Photo:
    picture, found = np.asarray(problem.image), problem.statistics
    picture = picture - problem.pedestal if problem.pedestal else picture
    if problem.known.response is None:
        pixels = problem.normalised(matching.brightness(picture))
    else:
        pixels = matching.brightness(problem.normalised(picture))
    pixels[~np.isfinite(pixels)] = np.nan
    if problem.find_foreign:
        if np.isfinite(found.padding).any():
            pixels[is_padding(picture.astype(found.padding.dtype), found.padding)] = np.nan
        pixels[estimation.find_captions(pixels, float(found.noise_model.typical()) ** 0.5)] = np.nan
    for channel in range(picture.shape[2]):
        if np.isfinite(found.saturation):
            pixels[picture[..., channel] >= found.saturation] = np.nan
        if problem.known.mask is not None:
            pixels[problem.known.mask[..., channel] == 0] = np.nan
    return estimation.Photo(pixels, float(estimate_noise(pixels)))


def _softness(photo: estimation.Photo) -> float:
    # No lens resolves every pixel of a large sensor, so large pictures are judged at about the size they are seen at.
    reduced = photo.reduced(float(np.clip(max(photo.pixels.shape) / 2000, 1, 3)))
    return estimation.edge_softness(reduced.pixels, reduced.noise)
