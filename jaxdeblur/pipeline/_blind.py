"""Deciding whether a picture is blurred, and by what."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from .. import estimation, matching
from ..devices import without_blas_threads
from ..optics import MAX_SIZE, PSFGrid, is_concrete, prepare_psf
from ..priors import DirectNetwork
from ..sensor import PSF_ERROR, Curve, Known, estimate_noise
from . import _checks as checks
from ._by_example import place_examples
from ._candidates import Proposer
from ._contest import Contest, scores
from ._display import Display
from ._methods import choose
from ._problem import Problem
from ._trials import WIDEST, Candidate, Trials

_SMALLEST, _SMALLEST_FOR_CURVE = 32, 128
_SHARP_EXAMPLE = 0.8
"""Edges no softer than this many pixels are sharp."""
_SUBJECT, _MOVING = 0.04, 0.08
"""Of a photo's contrast: so much that is sharp is its subject, and then so much must have moved to need a look."""


class Finding(NamedTuple):
    blur: Candidate
    display: Display
    focus: bool
    """Whether defocus is to be undone, as well as motion."""
    note: str = "The blur was estimated from the picture."
    captions: bool = False
    subject: bool = False
    """Whether part of the photo is sharp, so that it may be as it was meant."""


class Untouched(NamedTuple):
    reason: str
    verdict: Literal["sharp", "doubtful"] = "sharp"


ALREADY_SHARP = Untouched("its subject is already sharp")


@without_blas_threads()
def estimate_psf(
    image: ArrayLike,
    *,
    size: int | None = None,
    examples: Sequence[ArrayLike] = (),
    grid: tuple[int, int] | None = None,
    response: Curve | Literal["auto"] | None = None,
    kind: checks.Kind | None = None,
) -> Any:
    """The PSF of a blurred picture: a NumPy array that sums to one, and a single point if the picture seems sharp.

    Args:
        image: (H, W) or (H, W, C), in any units. One PSF serves all the channels.
        size: the width of the result, which must hold the blur. By default it is found, up to about 350 pixels.
        examples: sharp pictures of the same scene. The sharpest serve.
        grid: (rows, columns), to get a `PSFGrid` for blur that varies over the frame.
        response: as for `deblur`. By default it is found, so give `deblur` this PSF with `response="auto"`.
        kind: as for `deblur`.
    """
    picture = checks.checked_picture(image)
    checks.check_examples(examples)
    checks.check_kind(kind)
    if size is not None and not 3 <= size <= min(*picture.shape[:2], MAX_SIZE):
        raise ValueError(f"size must be from 3 to the image's shorter side, and {MAX_SIZE} at most, not {size}")
    if grid is not None and not (len(grid) == 2 and 1 <= min(grid) <= max(grid) <= 32):
        raise ValueError(f"grid must be (rows, columns), each from 1 to 32, not {grid}")
    problem = checks.checked_problem(picture, Known(), response or "auto", find_foreign=True)
    found = find_blur(problem, DirectNetwork.shipped(), size=size, examples=examples, kind=kind)
    kernel = np.ones((1, 1)) if isinstance(found, Untouched) else found.blur.psf
    kernel = estimation.rescaled(kernel, 1, size or len(kernel))
    if grid is None:
        return kernel
    if isinstance(found, Untouched):
        return PSFGrid(np.tile(kernel, (*grid, 1, 1)))
    return estimation.vary_over_frame(estimation.photo_of(found.display.photo(problem), found.blur.gamma), kernel, grid)


def find_blur(
    problem: Problem,
    network: DirectNetwork,
    *,
    size: int | None = None,
    examples: Sequence[ArrayLike] = (),
    kind: checks.Kind | None = None,
    insist: bool = False,
    needs_kernel: bool = True,
) -> Finding | Untouched:
    """With a `kind`, or if told to `insist`, it dismisses only a picture that shows nothing."""
    problem = problem.channels(slice(0, 3 if problem.image.shape[2] >= 3 else 1))
    if not is_concrete(problem.statistics):
        raise ValueError("the PSF cannot be estimated under jit, vmap or grad; call estimate_psf first, and pass it")
    if min(problem.image.shape[:2]) < _SMALLEST:
        return Untouched(f"a picture under {_SMALLEST} pixels a side shows too little of its blur")
    display = Display.of(problem)
    shown = display.photo(problem)
    brightness = matching.brightness(shown)
    noise = float(estimate_noise(brightness))
    view = estimation.Photo(brightness, noise).reduced(max(brightness.shape) / 700)
    if np.isnan(estimation.edge_softness(view.pixels, view.noise)):
        return Untouched("no edge stands out from the noise, so there is no blur to measure")
    captions = estimation.find_captions(brightness, noise) & problem.find_foreign
    shown[captions] = np.nan

    reading = estimation.read_blur(network, shown)
    # A camera that rolls leaves a sharp patch about its axis, and that is no subject.
    subject = reading.sharp > _SUBJECT and reading.moved < 0.5 and not (kind or insist)
    needs_kernel |= display.dark_field
    if subject and reading.moved < max(_MOVING * (1 + 3 * reading.sharp), reading.defocused):
        return ALREADY_SHARP
    focus = kind != "motion" and not subject
    proposer = Proposer(shown, reading, size)
    # What is sharp in one place and blurred in another has no one kernel.
    if (subject or (kind == "focus" and not insist and reading.sharp > _SUBJECT)) and not needs_kernel:
        blur = Candidate.none(display.gammas[-1])
    else:
        blur = Contest(proposer, network, display.gammas, focus).winner("motion" if subject else kind, needs_kernel)
    if blur.doubtful and not needs_kernel:
        return Untouched("it has a long shake, and no kernel that was tried fits it", "doubtful")
    found = Finding(blur, display, focus, captions=bool(captions.any()), subject=subject)
    better = (
        _against_examples(display.through(problem, blur.gamma), proposer, blur, examples) if len(examples) else None
    )
    if better is None:
        return found
    return found._replace(blur=blur._replace(psf=better), note="The blur was measured against the examples.")


def _against_examples(
    problem: Problem, proposer: Proposer, blur: Candidate, examples: Sequence[ArrayLike]
) -> np.ndarray | None:
    rough = problem.knowing(psf=prepare_psf(blur.psf, blur.psf.shape), psf_error=np.float32(PSF_ERROR))
    placed = [example for example in place_examples(rough, examples)[0] if len(example.placement.pairs)]
    sharpest = min((example.softness for example in placed), default=0)
    sharp = [(e.picture, e.placement) for e in placed if e.softness <= max(_SHARP_EXAMPLE, 1.1 * sharpest)]
    return estimation.psf_from_example(proposer.photo(blur.gamma), blur.psf, choose(None), sharp) if sharp else None


def find_response(problem: Problem) -> Problem:
    """For a picture whose PSF is known: linear light or a camera's curve, whichever restores it better."""
    if not is_concrete(vars(problem)):
        raise ValueError('response="auto" cannot be used under jit, vmap or grad; name the curve')
    own = problem.channels(slice(0, 3 if problem.image.shape[2] >= 3 else 1))
    display, kernel = Display.of(own), own.psf.mean_kernel()
    if len(display.gammas) == 1 or min(own.image.shape[:2]) < _SMALLEST_FOR_CURVE:
        return problem
    factor = max(estimation.extent(np.abs(kernel), 0.97) / (WIDEST - 6), 1)
    trials = Trials(display.photo(own), factor, DirectNetwork.shipped(), choose(None), True)
    candidates = [Candidate("given", kernel, gamma) for gamma in display.gammas]
    best = np.argmax(scores(candidates, trials.opinions(candidates, trials.places)))
    return display.through(problem, display.gammas[best])
