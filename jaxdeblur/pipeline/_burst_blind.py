"""A burst without PSFs. Each window has kernels of its own, which also take up what the registration left."""

import dataclasses
from collections.abc import Sequence

import cv2
import jax
import numpy as np

from .. import estimation, matching
from ..devices import overlapped
from ..estimation import WINDOW, Box, BurstFit
from ..optics import as_psf, feather
from ..priors import DirectNetwork
from ..sensor import Known, estimate_noise
from ..solvers import AbstractSolver
from ._blind import Untouched, find_blur
from ._burst_frames import Frames
from ._deconvolve import deconvolve, is_joint
from ._display import Display
from ._methods import choose
from ._problem import Problem
from ._restore import Progress
from ._result import Result
from ._trials import WIDEST

_OVERLAP = 48
_FIRST_ROUNDS, _OWN_ROUNDS = 6, 2
"""On the window with the strongest edges, and then on each."""
_USELESS, _POOR = 50.0, 9.0
"""A frame whose misfit is so many times the least adds nothing, or is no judge of what moved."""
_MERGED_ERROR = np.float32(0.1)


def restore_blind(
    problems: Sequence[Problem],
    homographies: Sequence[np.ndarray | None],
    noise: np.ndarray | None,
    solver: AbstractSolver,
    progress: Progress | None,
) -> tuple[Result, np.ndarray]:
    """The result, and each frame's share in it."""
    pictures = [np.asarray(problem.image) for problem in problems]
    sharpest = int(np.argmax([_sharpness(picture) for picture in pictures]))
    found, first = find_blur(problems[sharpest], DirectNetwork.shipped()), problems[0]
    psf = np.ones((1, 1), np.float32) if isinstance(found, Untouched) else found.blur.psf
    known = first.known if isinstance(found, Untouched) else found.display.through(first, found.blur.gamma).known

    # The other frames' blurs are longer, and must fit in a kernel too.
    side = min(WIDEST, min(first.image.shape[:2]) // 3 | 1)
    factor = max(estimation.extent(psf, 0.97) / (0.7 * WIDEST), 1)
    if factor > 1:
        pictures = [estimation.shrunk_by(np.asarray(picture, np.float32), factor) for picture in pictures]
        to_full = matching.enlargement(pictures[0].shape, first.image.shape)
        homographies = [None if each is None else np.linalg.inv(to_full) @ each @ to_full for each in homographies]
    frames = Frames(pictures, homographies, known.response)
    noises = np.asarray(frames.noises(None if noise is None else noise / factor), np.float32)

    view = estimation.Photo(
        matching.brightness(frames.cut(np.s_[0 : frames.shape[0], 0 : frames.shape[1]], [sharpest])[0]), 0
    )
    top, left = view.corner(view.best_place(WINDOW), WINDOW)
    height, width = np.minimum(frames.shape[:2], WINDOW).tolist()
    windows = frames.cut(_widened(np.s_[top : top + height, left : left + width], side // 2)).mean(-1)
    fit = estimation.fit_burst(windows, noises, sharpest, estimation.rescaled(psf, 1 / factor, side), choose(None))
    excess = fit.misfits / np.sort(fit.misfits)[:2][-1]
    used = np.flatnonzero(excess < _USELESS)
    used = used[np.argsort(excess[used] > _POOR, stable=True)]
    fit = fit.chosen(used).improved(windows[used], choose(None), _FIRST_ROUNDS)

    # The network mends what a camera's processing did. In linear light the model holds, and it only loses detail.
    display = None if isinstance(found, Untouched) or known.response is None else found.display
    image = _restored(frames, used, fit, int(np.argmax(used == sharpest)), display, solver, progress)
    kernels, shares = np.zeros((len(pictures), side, side), np.float32), np.zeros(len(pictures))
    kernels[:, side // 2, side // 2], kernels[used], shares[used] = 1, fit.kernels, 1 / fit.misfits
    kernels = np.stack([estimation.rescaled(kernel, factor, int(side * factor) | 1) for kernel in kernels])
    first = dataclasses.replace(first, known=known)
    image = estimation.enlarged(image, first.image.shape) if factor > 1 else image
    result = Result.of(first, image, kernels, first.statistics._replace(psf_error=_MERGED_ERROR), ())
    notes, verdict = ("Each frame's blur was estimated with the others' help.",), "restored"
    if not isinstance(found, Untouched) and found.blur.doubtful:
        notes, verdict = (
            ("Even the sharpest frame has a long shake that no kernel fits. Next: give the PSFs.",),
            "doubtful",
        )
    return dataclasses.replace(result, notes=notes, verdict=verdict), shares / shares.sum()


def _restored(
    frames: Frames,
    used: np.ndarray,
    fit: BurstFit,
    sharpest: int,
    display: Display | None,
    solver: AbstractSolver,
    progress: Progress | None,
) -> np.ndarray:
    """`sharpest` counts among the frames `used`. With a `display`, the direct network finishes each window."""
    reach, shape, joint = len(fit.kernels[0]) // 2, frames.shape, is_joint(frames.shape[2], None)
    inner = np.s_[reach:-reach, reach:-reach]

    def restore_window(box: Box) -> np.ndarray:
        windows = frames.cut(_widened(box, reach), used)
        merged = jax.device_get(fit.improved(windows.mean(-1), choose(None), _OWN_ROUNDS).merged(windows))
        photo, psf = frames.stored(merged.image[inner]), as_psf(merged.kernel[..., 0])
        mask = np.broadcast_to(np.minimum(1.3 * merged.coverage[inner], 1), photo.shape)
        known = Known(psf, mask=mask, psf_error=_MERGED_ERROR, response=frames.response)
        restored = np.asarray(deconvolve(Problem(photo, known, find_foreign=False), solver, (), joint, None).image)
        if display is None or not joint:
            return restored
        # The network knows single photos, so it is shown the sharpest frame, but for what moved in that.
        still = merged.weights[sharpest][inner][..., None]
        photo = restored + np.nan_to_num(still * (frames.stored(windows[sharpest][inner]) - restored))
        opinion = estimation.consult(DirectNetwork.shipped(), display.shown(photo), display.shown(restored), True)
        return display.stored(opinion.image)

    boxes = [
        (slice(*rows.indices(shape[0])[:2]), slice(*columns.indices(shape[1])[:2]))
        for rows, columns in estimation.boxes(shape, _OVERLAP)
    ]
    total, weight = np.zeros(shape, np.float32), np.zeros((*shape[:2], 1), np.float32)
    for done, (box, part) in enumerate(zip(boxes, overlapped(restore_window, boxes), strict=True), 1):
        share = feather(box, shape, _OVERLAP)[..., None]
        total[box] += share * part
        weight[box] += share
        if progress is not None:
            progress(done, len(boxes))
    return total / weight


def _widened(box: Box, margin: int) -> Box:
    rows, columns = (slice(span.start - margin, span.stop + margin) for span in box)
    return rows, columns


def _sharpness(picture: np.ndarray) -> float:
    """The power of the detail, less that which the noise adds."""
    small = matching.normalised(matching.shrunk(matching.brightness(picture), 1200)[0])
    detail = cv2.Laplacian(matching.smoothed(small, 1.0), -1)
    return float(np.mean(detail**2) - estimate_noise(small) ** 2 / 8)
