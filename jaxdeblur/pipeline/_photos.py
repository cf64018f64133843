"""A photo without a PSF: find its blur, restore it at the size that the blur leaves detail for, and finish it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from .. import estimation
from ..optics import prepare_psf, resized
from ..priors import DirectNetwork
from ..sensor import ESTIMATED_ERROR, Noise
from ..solvers import AbstractSolver
from ._blind import ALREADY_SHARP, Finding, Untouched, find_blur
from ._checks import Kind, Region
from ._contest import DOUBTFUL
from ._controls import with_context
from ._deconvolve import deconvolve
from ._display import Display
from ._finishing import Finish, finish
from ._problem import Problem
from ._restore import Progress
from ._result import ExampleUse, Result

_NEGLIGIBLE = 0.6
"""So much, in dB, is expected of a sharp photo for the noise that is taken out."""


def restore_photo(
    problem: Problem,
    solver: AbstractSolver,
    network: DirectNetwork | None,
    examples: Sequence[ArrayLike],
    joint: bool,
    progress: Progress | None,
    kind: Kind | None,
    region: Region | None,
) -> tuple[Result, Region | None]:
    """The result, and with a `region` the window of the picture that it is of."""
    network, part = network or DirectNetwork.shipped(), problem if region is None else problem.cropped(region)
    found = find_blur(
        part, network, examples=examples, kind=kind, insist=region is not None, needs_kernel=bool(len(examples))
    )
    if isinstance(found, Untouched):
        return _unchanged(part, found, len(examples), _remedies(kind, region)), region
    window = None if region is None else with_context(region, len(found.blur.psf), problem.image.shape)
    problem = found.display.through(problem if window is None else problem.cropped(window), found.blur.gamma)
    if problem.known.psf_error is None:
        problem = problem.knowing(psf_error=ESTIMATED_ERROR)
    # Only with a given PSF must any offset give the same result. A photo without negative values has black at 0.
    if problem.known.response is None and not (problem.image < 0).any():
        problem = problem.knowing(black=np.float32(-problem.pedestal))
    factor = 1 if len(examples) or found.display.dark_field else estimation.working_factor(found.blur.psf)
    small, kernel = _reduced(problem, found, factor)
    # Without a kernel the solver has only holes to fill.
    needed = kernel.size > 1 or len(examples) or np.isnan(found.display.photo(small)).any()
    result = deconvolve(small, solver, examples, joint, progress) if needed else _as_it_is(small)
    result = dataclasses.replace(result, psf=found.blur.psf, notes=(found.note,))
    if found.display.dark_field:
        return result, window

    # Without clipping, white is wherever the restored picture's brightest parts are.
    restored, display = np.asarray(result.image) - small.pedestal, found.display
    if problem.image.dtype != np.uint8 and problem.known.response is None and np.isinf(small.statistics.saturation):
        display = display._replace(white=max(display.white, float(np.quantile(restored[::2, ::2], 0.9995))))
    photo, restored = display.photo(small), display.shown(restored)
    own_kernels = None if len(examples) or kind == "focus" else solver
    parts = [
        finish(photo[..., chosen], restored[..., chosen], kernel, found.blur.gamma, network, own_kernels, found.focus)
        for chosen in ([slice(None)] if joint else [slice(n, n + 1) for n in range(photo.shape[2])])
    ]
    finished = np.concatenate([part.image for part in parts], -1) if len(parts) > 1 else parts[0].image
    # What was not seen is as the solver left it: filled in, or kept if it is a bar.
    finished = np.where(np.isfinite(photo), finished, restored)
    image = display.stored(finished) if factor == 1 else _enlarged(problem, display, photo, finished)
    image = image.astype(result.image.dtype, copy=False) + problem.pedestal
    if factor > 1:
        result = Result.of(problem, image, result.psf, problem.statistics, result.examples)
    best = max(parts, key=lambda part: part.gain)
    if found.subject and best.gain < _NEGLIGIBLE:
        return _unchanged(part, ALREADY_SHARP, len(examples), ""), region
    verdict = "restored" if best.gain >= DOUBTFUL else "doubtful"
    return dataclasses.replace(result, image=image, notes=_notes(found, best, kind, region), verdict=verdict), window


def _as_it_is(problem: Problem) -> Result:
    return Result.of(problem, problem.image, np.ones((1, 1), np.float32), problem.statistics, ())


def _unchanged(problem: Problem, found: Untouched, examples: int, remedies: str) -> Result:
    unused = tuple(ExampleUse(index, 0.0, "not needed") for index in range(examples))
    notes = (f"Left unchanged: {found.reason}.", *[remedies] * (found.verdict == "doubtful"))
    return dataclasses.replace(_as_it_is(problem), examples=unused, notes=notes, verdict=found.verdict)


def _reduced(problem: Problem, found: Finding, factor: float) -> tuple[Problem, np.ndarray]:
    """With the PSF, which is also returned as it stands."""
    kernel = found.blur.psf
    # With a kernel that is wrong in places, the search would take the sharp parts of a photo for foreign.
    foreign = found.display.dark_field or found.captions or np.isfinite(problem.statistics.padding).any()
    problem = dataclasses.replace(problem, find_foreign=problem.find_foreign and bool(foreign))
    if factor > 1:

        def shrunk(value: Any) -> Any:
            return estimation.shrunk_by(np.asarray(value, np.float32), factor) if np.ndim(value) == 3 else value

        noise, photo = problem.known.noise, found.display.photo(problem)
        noise = None if noise is None or isinstance(noise, Noise) else shrunk(noise) / factor
        problem = dataclasses.replace(problem, image=found.display.stored(shrunk(photo)), pedestal=0.0)
        problem, kernel = problem.knowing(noise=noise, mask=None), estimation.zoomed(kernel, 1 / factor)
    kernel = estimation.rescaled(kernel, 1, min(len(kernel), (min(problem.image.shape[:2]) - 1) | 1))
    # With a margin, no kernel can look as if it wrapped round its corners.
    return problem.knowing(psf=prepare_psf(resized(kernel, (2 * len(kernel) + 1,) * 2), kernel.shape)), kernel


def _enlarged(problem: Problem, display: Display, small: np.ndarray, finished: np.ndarray) -> np.ndarray:
    """Only the change is enlarged, so whatever the photo has at finer scales stays."""
    photo = display.photo(problem)
    image = photo + estimation.enlarged(np.nan_to_num(finished - small), photo.shape)
    if not (seen := np.isfinite(photo)).all():
        kept = display.shown(np.asarray(problem.image) - problem.pedestal)
        filled = ~np.isfinite(kept) if problem.known.mask is None else ~np.isfinite(kept) | (problem.known.mask == 0)
        image = np.where(seen, image, np.where(filled, estimation.enlarged(finished, photo.shape), kept))
    return display.stored(image)


def _notes(found: Finding, done: Finish, kind: Kind | None, region: Region | None) -> tuple[str, ...]:
    size = estimation.extent(found.blur.psf, 0.9)
    what = f"It is {found.blur.kind} of about {size} pixels{', and varies over the frame' * done.varying}."
    what = what if found.blur.psf.size > 1 else "No one kernel fits the whole frame."
    notes = [f"{found.note} {what}", f"The result should be visibly sharper in {done.helped:.0%} of the detail."]
    if not found.focus:
        notes.append('What is out of focus was left so; kind "focus" asks for that too.')
    if done.gain < DOUBTFUL:
        notes.append(f"No blur that was tried fits well, so the photo was changed little. {_remedies(kind, region)}")
    return tuple(notes)


def _remedies(kind: Kind | None, region: Region | None) -> str:
    remedies = ["name a region round what matters"] * (region is None) + ["say the kind of blur"] * (kind is None)
    return f"Next: {'; '.join([*remedies, 'give a sharp example of the scene, or the PSF'])}."
