"""The direct network over a whole photo. Where the frame's kernel does badly, a window tries one of its own."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from .. import estimation
from ..devices import overlapped
from ..estimation import WINDOW, Box, Opinion
from ..priors import DirectNetwork
from ..solvers import AbstractSolver
from ._trials import gains, try_kernel

_LONGEST = 38
"""In pixels, of the blurs that the network knows well."""
_HELPED = 1.0
"""A gain of this many dB shows."""
_ALIKE, _SAME = 0.89, 0.95
"""A window's kernel that correlates so well with the frame's differs mostly by its errors."""
_POOR = 2.5
"""Where the frame's kernel is expected to gain fewer dB, a smaller difference may be what is wrong."""
_HARMED = 0.3
"""Where a kernel makes this share of a window worse, the network tries it without one too."""
_SHARP = 0.2
"""That counts if it finds this share of the window sharp. It would only smudge a long shake."""
_WORTHWHILE = 0.3
"""While a window gains this many dB by its own kernel, more windows try theirs."""
_BROAD, _OVERSHOOT = 3.0, 0.6
"""Without a kernel, this share of the network's changes that are broader than so many pixels is too much.
It takes their smooth shading for blur, since it was trained on busier crops."""

_Window = tuple[Box, Opinion]


class Finish(NamedTuple):
    image: np.ndarray
    gain: float
    """Expected of the whole picture, in dB."""
    helped: float
    """The share of the photo's errors that lie where they were visibly lessened."""
    varying: bool


def finish(
    photo: np.ndarray,
    restored: np.ndarray,
    kernel: np.ndarray,
    gamma: float,
    network: DirectNetwork,
    solver: AbstractSolver | None,
    focus: bool,
) -> Finish:
    """Of displayed values with one channel or three. Without a `solver`, the one kernel serves the whole frame."""
    if (factor := estimation.extent(kernel, 0.97) / _LONGEST) > 1.25 and min(photo.shape[:2]) > 32 * factor:
        # The network cannot see a longer blur whole. It judges a smaller copy, and then adds the finest detail.
        small, its_restoration = (estimation.shrunk_by(picture, factor) for picture in (photo, restored))
        coarse = finish(small, its_restoration, estimation.zoomed(kernel, 1 / factor), gamma, network, solver, focus)
        rough = np.where(np.isfinite(photo), estimation.enlarged(coarse.image, photo.shape), np.nan)
        return coarse._replace(
            image=estimation.blend(photo.shape, estimation.consult_all(network, rough, restored, True))
        )
    if kernel.size == 1:
        restored = np.where(np.isfinite(photo), estimation.from_coarser(network, photo, focus), restored)
    shape, (boxes, opinions) = photo.shape, zip(*estimation.consult_all(network, photo, restored, focus), strict=True)
    # Without a camera's processing, the solver's model holds, and its result is a second opinion.
    if gamma == 1 and kernel.size > 1:
        opinions = [opinion.averaged_with(restored[box]) for box, opinion in zip(boxes, opinions, strict=True)]
    frames = list(zip(boxes, opinions, strict=True))
    seconds = []
    if solver is not None and kernel.size > 1 and len(boxes) > 1:
        seconds = _by_own_kernels(photo, restored, frames, kernel, gamma, network, solver, focus)
    alone = _without_a_kernel(photo, frames, network, focus) if kernel.size > 1 else []
    everything = [*frames, *seconds, *alone]
    image = estimation.blend(shape, everything)
    if kernel.size == 1:
        change = np.nan_to_num(image - photo, posinf=0, neginf=0)
        image -= _OVERSHOOT * cv2.GaussianBlur(change, (0, 0), _BROAD).reshape(shape)
    best = {repr(box): opinion for box, opinion in sorted(everything, key=lambda pair: pair[1].gain(pair[1].errors))}
    varying = sum(best[repr(box)] is opinion for box, opinion in seconds) > len(boxes) / 4
    return Finish(image, *_expected(list(best.values())), varying)


def _by_own_kernels(
    photo: np.ndarray,
    restored: np.ndarray,
    frames: list[_Window],
    kernel: np.ndarray,
    gamma: float,
    network: DirectNetwork,
    solver: AbstractSolver,
    focus: bool,
) -> list[_Window]:
    """Second opinions for the worst of the windows that the frame's `kernel` gave."""
    light, seconds = estimation.photo_of(photo, gamma), []

    def own_kernel(window: _Window) -> np.ndarray | None:
        (rows, columns), first = window
        own = estimation.settle(light, kernel, (rows.start + WINDOW / 2, columns.start + WINDOW / 2)).psf
        return None if estimation.likeness(own, kernel) > (_ALIKE if gains([[first]])[0] > _POOR else _SAME) else own

    def tried(pair: tuple[_Window, np.ndarray]) -> tuple[_Window, float]:
        """The second opinion, and its lead."""
        (box, first), own = pair
        # Green stands for all colours at little over half the cost, and was compiled for the trials.
        green = (*box, slice(photo.shape[2] // 2, photo.shape[2] // 2 + 1))
        mended = restored[box] + try_kernel(photo[green], own, gamma, solver) - restored[green]
        second = estimation.consult(network, photo[box], mended, focus)
        return (box, second), np.diff(gains([[first], [second]]))[0]

    worst = [frames[index] for index in _worst([opinion for _, opinion in frames])]
    pairs = [pair for pair in zip(worst, overlapped(own_kernel, worst), strict=True) if pair[1] is not None]
    # Most photos have one blur, which shows after the first few tries.
    for batch in (pairs[:2], pairs[2:4], pairs[4:]):
        results = list(overlapped(tried, batch))
        seconds += [window for window, _ in results]
        if not any(lead > _WORTHWHILE for _, lead in results):
            break
    return seconds


def _without_a_kernel(photo: np.ndarray, frames: list[_Window], network: DirectNetwork, focus: bool) -> list[_Window]:
    """Near the axis of a roll, or on a subject that kept pace, the photo is sharper than any kernel leaves it."""
    harmed = [box for box, opinion in frames if opinion.harmed > _HARMED]
    alone = overlapped(lambda box: (box, estimation.consult(network, photo[box], None, focus)), harmed)
    return [(box, own) for box, own in alone if np.average(own.judgement.kinds[..., 0], weights=own.errors) > _SHARP]


def _expected(opinions: Sequence[Opinion]) -> tuple[float, float]:
    """The `gain` and `helped` of a `Finish`."""
    errors = np.concatenate([opinion.errors.ravel() for opinion in opinions])
    expected = np.concatenate([np.ravel(opinion.judgement.gain) for opinion in opinions])
    gain = -10 * np.log10(np.average(10 ** (-expected / 10), weights=errors))
    return float(gain), float(np.average(expected > _HELPED, weights=errors))


def _worst(opinions: Sequence[Opinion]) -> np.ndarray:
    """The windows in which the most error is left."""
    left = np.array([np.sum(opinion.errors * 10 ** (-opinion.judgement.gain / 10)) for opinion in opinions])
    return np.argsort(-left)[: max(6, len(opinions) // 4)]
