"""The front door: check, choose, and hand over to the parts."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from ..devices import without_blas_threads
from ..optics import PSF, as_psf, float_dtype, is_concrete, prepare_psf
from ..sensor import Curve, Known, Noise, Response, Statistics
from ..solvers import AbstractSolver
from . import _checks as checks
from ._axes import by_planes
from ._methods import choose
from ._problem import Problem
from ._restore import Progress, restore, share_of
from ._result import ExampleUse, Result, notes_on_psf


@without_blas_threads()
def deblur(
    image: ArrayLike,
    psf: PSF | None = None,
    *,
    examples: Sequence[ArrayLike] = (),
    method: str | AbstractSolver | None = None,
    noise: ArrayLike | Noise | None = None,
    saturation: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    channels: Literal["colour", "independent"] | None = None,
    progress: Progress | None = None,
    axes: str | None = None,
    psf_error: ArrayLike | None = None,
    response: Curve | None = None,
    find_foreign: bool = True,
) -> Result:
    """Remove blur from a picture. Given a PSF and no examples, it works under `jit`, `vmap` and `grad`.

    Args:
        image: (H, W) or (H, W, C), of any real dtype and in any units. The scene is taken to go on beyond the frame.
            NaN and infinity are missing pixels.
        psf: the picture of a point of light, with its centre at `shape // 2`: (h, w), (h, w, C), or a `PSFGrid`.
            Without it the blur is estimated, and a picture that seems sharp comes back unchanged.
        examples: sharp pictures of the same scene or a similar one, of any size and in any units.
        method: a name from docs/methods.md, or a solver module. The default is `unrolled`.
        noise: a `Noise`, or its standard deviation in the image's units: a number, one a channel, or one a pixel. If
            it is absent or 0, a `Noise` is estimated.
        saturation: the level at which the sensor clipped; infinity for none. By default, a pile-up at the maximum.
        mask: (H, W) or (H, W, C): 1 or True to use a pixel, 0 to ignore it and fill it in. It adds to the search for
            foreign pixels.
        channels: "colour", the default for three channels, restores them jointly. "independent" restores each alone.
        progress: called with the tiles done and the tiles in all, on pictures large enough to be tiled.
        axes: a letter for each axis of a stack, such as "TYX", "ZCYX" or "YXS". Y and X are the picture's, and S holds
            colours. Each picture of the stack, and each channel along C, is restored on its own.
        psf_error: how far the PSF may be off, as a share of the contrast that it acts on: 0 for an exact one. By
            default it is judged from how well the picture fits it.
        response: the tone curve of the stored values: "linear", which is the default, "srgb", "pq", "hlg" or a gamma.
            Black is 0, and white is 1 for floats and the largest value of an integer type.
        find_foreign: False keeps every pixel that `mask` does, even if the PSF could not have made it.

    Example:
        >>> import numpy as np, jaxdeblur
        >>> scene, psf = np.kron(np.eye(8), np.ones((8, 8))), jaxdeblur.psf.gaussian(1.5)
        >>> jaxdeblur.deblur(jaxdeblur.blur(scene, psf), psf, method="tv").image.shape
        (52, 52)
    """
    solver = choose(method)
    psf = None if psf is None else as_psf(psf)

    def restore_picture(picture: Any, psf: Any, noise: Any, mask: Any, channels: Any, progress: Any) -> Result:
        picture = checks.checked_picture(picture, axes_known=axes is not None)
        problem = _checked_problem(picture, Known(None, noise, saturation, mask, psf_error), response, find_foreign)
        _check_examples(examples, solver, traced=not is_concrete(vars(problem), psf, solver))
        result = _restore_picture(problem, psf, solver, examples, channels, progress)
        if noise is not None and not isinstance(noise, Noise) and np.ndim(noise):
            result = dataclasses.replace(result, noise=checks.real_array(noise, "noise").astype(result.noise.dtype))
        return dataclasses.replace(result, image=result.image.reshape(picture.shape))

    if axes is None:
        return _like(image, restore_picture(image, psf, noise, mask, channels, progress))
    return _like(image, by_planes(restore_picture, axes, image, psf, noise, mask, channels, progress))


def _checked_problem(picture: Array | np.ndarray, given: Known, response: Any, find_foreign: bool) -> Problem:
    picture = picture.reshape(*picture.shape[:2], -1)
    curve = Response.named(response, picture.dtype)
    pedestal = 0.0 if curve is not None else _pedestal(picture)
    noise = None if given.noise is None else checks.checked_noise(given.noise, picture.shape)
    saturation = None if given.saturation is None else checks.checked_saturation(given.saturation) - pedestal
    known = Known(
        noise=noise.in_units(pedestal, 1) if isinstance(noise, Noise) else noise,
        saturation=None if saturation is None else saturation.astype(float_dtype(picture)),
        mask=None if given.mask is None else checks.checked_mask(given.mask, picture.shape),
        psf_error=None if given.psf_error is None else checks.checked_psf_error(given.psf_error),
        response=curve,
    )
    return Problem(picture, known, pedestal, find_foreign)


def _pedestal(picture: Array | np.ndarray) -> float:
    """A typical value of a picture whose type holds more digits than it is restored with, and otherwise 0."""
    if isinstance(picture, jax.Array) or np.can_cast(picture.dtype, float_dtype(picture)):
        return 0.0
    few = picture[:: len(picture) // 32 + 1, :: picture.shape[1] // 32 + 1].astype(np.float64)
    # Zero margins do not count, and the value nearest to zero is not one for "no data", however common that is.
    few = few[np.isfinite(few) & (few != 0)]
    return float(min(np.quantile(few, [0.1, 0.5, 0.9], method="nearest"), key=abs)) if few.size else 0.0


def _check_examples(examples: Sequence[ArrayLike], solver: AbstractSolver, *, traced: bool) -> None:
    checks.check_examples(examples)
    if len(examples) and solver.uses_examples is None:
        raise ValueError(f"{type(solver).__name__} cannot use examples; leave them out, or use unrolled or local-epll")
    if len(examples) and traced:
        raise ValueError("examples are matched on the host, so they cannot be used under jit, vmap or grad")


def _restore_picture(
    problem: Problem,
    psf: Any,
    solver: AbstractSolver,
    examples: Sequence[ArrayLike],
    channels: Any,
    progress: Progress | None,
) -> Result:
    count = problem.image.shape[2]
    if channels not in (None, "colour", "independent") or (channels == "colour" and count not in (1, 3)):
        raise ValueError(f'channels must be "independent", or "colour" for three of them, not {channels!r} for {count}')
    found = None
    if psf is None:
        from ._blind import find_blur  # OpenCV is loaded only when it is needed.

        found = find_blur(problem, examples=examples)
        if found.sharp:
            unused = tuple(ExampleUse(index, 0.0, "not needed") for index in range(len(examples)))
            result = Result.of(problem, problem.image, found.psf, problem.statistics, unused)
            return dataclasses.replace(result, notes=(found.note,), verdict="sharp")
        psf = as_psf(found.psf)
        if problem.known.psf_error is None:
            problem = problem.knowing(psf_error=np.float32(found.psf_error))
        # Only with a given PSF must any offset give the same result. A photo without negative values has black at 0.
        if not (problem.image < 0).any():
            problem = problem.knowing(black=np.float32(-problem.pedestal))
    problem = problem.knowing(psf=prepare_psf(psf, problem.image.shape))

    joint, copies = count == 1 or (count == 3 and channels != "independent"), 1
    if joint and count == 3 and problem.is_grey():
        problem, copies = problem.channels(slice(0, 1)), 3
    restored, statistics, uses = (_restore_together if joint else _restore_apart)(problem, solver, examples, progress)
    if isinstance(problem.image, np.ndarray) and is_concrete(restored):
        restored = np.asarray(restored, np.result_type(problem.image.dtype, np.float32))
    restored = restored + problem.pedestal if problem.pedestal else restored
    restored = restored.repeat(copies, -1) if copies > 1 else restored
    result = Result.of(problem, restored, problem.psf.resized(psf.sides).public(), statistics, uses)
    if found is not None:
        return dataclasses.replace(result, notes=(found.note,), verdict="doubtful" if found.doubtful else "restored")
    notes, contradicted = notes_on_psf(problem.psf, statistics)
    return dataclasses.replace(result, notes=notes, verdict="doubtful" if contradicted else "restored")


_Outcome = tuple[Any, Statistics, tuple[ExampleUse, ...]]
"""The restored picture less its pedestal, its statistics, and what became of the examples."""


def _restore_together(
    problem: Problem,
    solver: AbstractSolver,
    examples: Sequence[ArrayLike],
    progress: Progress | None,
    channel: tuple[int, int] | None = None,
) -> _Outcome:
    if not len(examples):
        return restore(problem, solver, progress=progress), problem.statistics, ()
    from ._by_example import restore_by_example

    restored, uses = restore_by_example(problem, solver, examples, channel=channel, progress=progress)
    return restored, problem.statistics, tuple(ExampleUse(index, *use) for index, use in enumerate(uses))


def _restore_apart(
    problem: Problem, solver: AbstractSolver, examples: Sequence[ArrayLike], progress: Progress | None
) -> _Outcome:
    count = problem.image.shape[2]

    def restore_channel(n: int) -> _Outcome:
        own = problem.channels(slice(n, n + 1))
        return _restore_together(own, solver, examples, share_of(progress, n, count), (n, count))

    images, statistics, uses = zip(*map(restore_channel, range(count)), strict=True)
    xp = np if is_concrete(images, statistics) else jnp
    return (
        xp.concatenate(images, -1),
        jax.tree.map(lambda *leaves: xp.stack(leaves), *statistics),
        ExampleUse.best(uses),
    )


def _like(image: ArrayLike, result: Result) -> Result:
    """JAX arrays out for a JAX array in, and otherwise NumPy arrays that the caller may write to."""
    if isinstance(image, jax.Array) or not is_concrete(result):
        return jax.tree.map(jnp.asarray, result)
    return jax.tree.map(lambda leaf: np.require(leaf, requirements="W"), result)
