"""The front door for a burst: check, register, and merge the frames into one picture with one PSF."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from .. import matching
from ..devices import without_blas_threads
from ..inverse import merge
from ..optics import AbstractPSF, as_psf, is_concrete, namespace, prepare_psf, resized
from ..sensor import PSF_ERROR, Curve, Known
from ..solvers import AbstractSolver
from . import _checks as checks
from ._blind import find_response
from ._burst_blind import restore_blind
from ._burst_frames import Frames
from ._deblur import like_input
from ._deconvolve import deconvolve, is_joint
from ._methods import choose
from ._problem import Problem
from ._restore import Progress
from ._result import ExampleUse, Result

_IN_PLACE = 0.5
"""A frame whose corners seem to have moved by fewer pixels is not resampled: the estimate is no surer than that."""
_TILE_VALUES = 12e6


@without_blas_threads()
def deblur_burst(
    frames: Sequence[ArrayLike] | ArrayLike,
    psfs: Sequence[ArrayLike] | ArrayLike | None = None,
    *,
    method: str | AbstractSolver | None = None,
    noise: ArrayLike | None = None,
    response: Curve | Literal["auto"] | None = None,
    progress: Progress | None = None,
) -> Result:
    """One sharp picture from several blurred frames, in the geometry and exposure of the first.

    Given PSFs and aligned frames, it works under `jit`, `vmap` and `grad`. `result.examples` says what became of each
    frame, and `result.psf` holds a kernel for each.

    Args:
        frames: 2 to 100 pictures of one shape and type, (H, W) or (H, W, C): a list, or an array of them.
        psfs: one for each frame. Without them, each frame's blur is estimated.
        method: as for `deblur`.
        noise: its standard deviation in the frames' units: one number, or one a frame. By default it is estimated.
        response: as for `deblur`.
        progress: called with the tiles done and the tiles in all.
    """
    pictures, solver = _checked_frames(frames), choose(method)
    kernels = None if psfs is None else _checked_psfs(psfs, len(pictures), pictures[0].shape)
    deviations = None if noise is None else _checked_noise(noise, len(pictures))
    concrete = is_concrete(pictures, kernels, deviations, solver)
    if kernels is None and not concrete:
        raise ValueError("the PSFs cannot be estimated under jit, vmap or grad; pass one for each frame")
    pictures = pictures if concrete else list(map(jnp.asarray, pictures))
    curve = "auto" if response is None and kernels is None else response
    problems = [checks.checked_problem(picture, Known(), curve, find_foreign=False) for picture in pictures]
    # Frames are compared with one another, so all keep their own zero.
    problems = [dataclasses.replace(problem, pedestal=0.0) for problem in problems]
    places = _registered(problems, kernels) if concrete else dict.fromkeys(range(len(problems)))

    kept = np.array(list(places))
    own, homographies = [problems[n] for n in kept], list(places.values())
    deviations = None if deviations is None else deviations[kept]
    if kernels is None:
        result, shares = restore_blind(own, homographies, deviations, solver, progress)
        kernels = np.stack([resized(np.ones((1, 1), np.float32), result.psf.shape[1:])] * len(pictures))
        kernels[kept] = result.psf
    else:
        result, shares = _restore_given(own, homographies, kernels[kept], deviations, solver, progress)
        kernels = kernels[:, 0] if kernels.shape[1] == 1 else kernels.transpose(0, 2, 3, 1)
    uses = [ExampleUse(n, 0.0, "it is of another scene") for n in range(len(pictures))]
    for n, share in zip(kept.tolist(), shares.tolist() if concrete else [1 / len(kept)] * len(kept), strict=True):
        uses[n] = ExampleUse(n, share, "used" if share else "it is too blurred to help")
    notes = (*result.notes, *(f"Frame {use.index} was left out: {use.note}." for use in uses if not use.coverage))
    image = result.image.reshape(pictures[0].shape)
    result = dataclasses.replace(result, image=image, psf=kernels, examples=tuple(uses), notes=notes)
    return like_input(jax.tree.leaves(frames)[0], result)


def _checked_frames(frames: Any) -> list[Any]:
    if not isinstance(frames, Sequence) and np.ndim(frames) not in (3, 4):
        raise ValueError("frames must be a list of pictures, or an array of shape (N, H, W) or (N, H, W, C)")
    if not 2 <= len(frames) <= checks.MAX_FRAMES:
        raise ValueError(f"a burst has 2 to {checks.MAX_FRAMES} frames, not {len(frames)}; for one picture, use deblur")
    pictures = [checks.checked_picture(frame, f"frame {n}") for n, frame in enumerate(frames)]
    for n, picture in enumerate(pictures):
        if (picture.shape, picture.dtype) != (pictures[0].shape, pictures[0].dtype):
            raise ValueError(
                f"frame {n} is {picture.shape} of {picture.dtype}, and frame 0 {pictures[0].shape} of "
                f"{pictures[0].dtype}; a burst's frames must be alike"
            )
    if min(pictures[0].shape[:2]) < 32:
        raise ValueError(f"a burst's frames must be 32 pixels a side or more, not {pictures[0].shape[:2]}")
    return pictures


def _checked_psfs(psfs: Any, count: int, shape: tuple[int, ...]) -> Any:
    """(N, #C, h, w)."""
    if isinstance(psfs, AbstractPSF) or len(psfs) != count or any(isinstance(psf, AbstractPSF) for psf in psfs):
        raise ValueError(f"psfs must hold one array for each of the {count} frames")
    kernels = [prepare_psf(psf, (*shape, 1)[:3]).normalised()[0] for psf in psfs]
    xp, channels, side = namespace(kernels), max(map(len, kernels)), max(kernel.shape[1] for kernel in kernels)
    return xp.stack([xp.broadcast_to(resized(k, (side, side), axis=1), (channels, side, side)) for k in kernels])


def _checked_noise(noise: Any, count: int) -> Any:
    deviations = checks.real_array(noise, "noise").astype(np.float32)
    if deviations.shape not in ((), (count,)) or (is_concrete(deviations) and not np.all(deviations >= 0)):
        raise ValueError(f"noise must be a standard deviation, or one for each of the {count} frames")
    return namespace(deviations).broadcast_to(deviations, (count,))


def _registered(problems: Sequence[Problem], kernels: np.ndarray | None) -> dict[int, np.ndarray | None]:
    """The homography of each frame that is of the scene. That is the scene of the first frame which another shares."""

    def seen(n: int, other: int) -> np.ndarray:
        # Through each other's PSFs two frames are equally blurred, and no PSF's own shift is taken for a move.
        picture = matching.normalised(matching.brightness(np.asarray(problems[n].image)))
        return picture if kernels is None else matching.convolved(picture, kernels[other].mean(0))

    for first in range(min(len(problems) - 1, 3)):
        places: dict[int, np.ndarray | None] = {first: None}
        for n in range(first + 1, len(problems)):
            if (found := matching.register(seen(first, n), seen(n, first))).same_scene:
                places[n] = found.homography if found.largest_move(problems[n].image.shape) > _IN_PLACE else None
        if len(places) > 1:
            return places
    return {0: None}


def _restore_given(
    problems: Sequence[Problem],
    homographies: Sequence[np.ndarray | None],
    kernels: Any,
    deviations: Any,
    solver: AbstractSolver,
    progress: Progress | None,
) -> tuple[Result, Any]:
    """The result, and each frame's share in it."""
    first = problems[0]
    if first.find_response:
        first = find_response(first.knowing(psf=as_psf(kernels[0].mean(0))))
    frames = Frames([problem.image for problem in problems], homographies, first.known.response)
    noises, (height, width, channels) = frames.noises(deviations), frames.shape
    # The merged kernel is as wide as the frames' kernels' autocorrelations.
    kernels = resized(kernels, (2 * kernels.shape[-1] - 1,) * 2, axis=2)
    xp, most = namespace(frames.pictures, kernels, noises), (_TILE_VALUES / len(problems) / channels) ** 0.5
    counts = [math.ceil(side / max(most, 2 * kernels.shape[-1])) for side in (height, width)]
    (down, across), margin = (
        (-(-height // counts[0]), -(-width // counts[1])),
        kernels.shape[-1] // 2 * (max(counts) > 1),
    )

    @functools.cache
    def merged(top: int, left: int) -> tuple[Any, Any, Any]:
        box = np.s_[top - margin : top + down + margin, left - margin : left + across + margin]
        tile = merge(frames.cut(box), kernels, noises, noises, np.float32(PSF_ERROR), 24)
        inner = np.s_[margin : margin + down, margin : margin + across]
        return xp.asarray(tile.image)[inner], xp.asarray(tile.coverage)[inner], xp.asarray(tile.kernel)

    def joined(part: int) -> Any:
        rows = [[merged(top, left)[part] for left in range(0, width, across)] for top in range(0, height, down)]
        return xp.concatenate([xp.concatenate(row, 1) for row in rows])[:height, :width]

    photo, kernel, shares = frames.stored(joined(0)), merged(0, 0)[2], 1 / noises / xp.sum(1 / noises)
    known = Known(
        as_psf(kernel[..., 0] if kernel.shape[2] == 1 else kernel),
        None if deviations is None else xp.sqrt(xp.sum((shares * deviations / frames.exposures.mean(1)) ** 2)),
        mask=xp.broadcast_to(xp.minimum(1.02 * joined(1), 1), photo.shape),
        psf_error=np.float32(PSF_ERROR),
        response=frames.response,
    )
    return deconvolve(Problem(photo, known, find_foreign=False), solver, (), is_joint(channels, None), progress), shares
