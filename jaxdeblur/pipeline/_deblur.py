"""The front door: check, choose, and hand over to the parts."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from ..optics import PSF, PSFGrid, float_dtype, is_concrete, prepare_psf, resized
from ..solvers import AbstractSolver, LocalEPLL, Unrolled
from . import _checks as checks
from ._methods import choose
from ._problem import Problem
from ._restore import Progress, restore


@dataclasses.dataclass(frozen=True)
class ExampleUse:
    """What became of one example."""

    index: int
    coverage: float
    """The share of the frame that it served; 0 if it was not used."""
    note: str


class Result(eqx.Module):
    """What `deblur` returns.

    Attributes:
        image: the restored picture, with the input's shape and units, as unclipped floats.
        psf: the PSF that was used, normalised: the one given, or the estimate.
        noise: the noise's standard deviation in the picture's units: as given, or the estimate. Independent channels
            have one each.
        examples: what became of each example.
        notes: sentences on what was found, such as why a photo was left alone.
    """

    image: Array | np.ndarray
    psf: Any
    noise: Array | np.ndarray
    examples: tuple[ExampleUse, ...] = eqx.field(static=True, default=())
    notes: tuple[str, ...] = eqx.field(static=True, default=())


def deblur(
    image: ArrayLike,
    psf: PSF | None = None,
    *,
    examples: Sequence[ArrayLike] = (),
    method: str | AbstractSolver | None = None,
    noise: ArrayLike | None = None,
    saturation: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    channels: Literal["colour", "independent"] | None = None,
    progress: Progress | None = None,
) -> Result:
    """Remove blur from a picture. Given a PSF and no examples, it works under `jit`, `vmap` and `grad`.

    Args:
        image: (H, W) or (H, W, C), of any real dtype and in any units, linear in light. The scene is taken to go on
            beyond the frame. NaN and infinity are missing pixels.
        psf: the picture of a point of light, with its centre at `shape // 2`: (h, w), (h, w, C), or a `PSFGrid`.
            Without it the blur is estimated, and a picture that seems sharp comes back unchanged.
        examples: sharp pictures of the same scene or a similar one, of any size and in any units.
        method: a name from docs/methods.md, or a solver module. The default is `unrolled`.
        noise: its standard deviation in the image's units: a number, one a channel, or one a pixel. Estimated if
            absent or 0.
        saturation: the level at which the sensor clipped; infinity for none. By default, a pile-up at the maximum.
        mask: (H, W) or (H, W, C): 1 or True to use a pixel, 0 to ignore it and fill it in. It replaces the search for
            hot pixels.
        channels: "colour", the default for three channels, restores them jointly. "independent" restores each alone.
        progress: called with the tiles done and the tiles in all, on pictures large enough to be tiled.

    Example:
        >>> import numpy as np, jaxdeblur
        >>> scene, psf = np.kron(np.eye(8), np.ones((8, 8))), jaxdeblur.psf.gaussian(1.5)
        >>> jaxdeblur.deblur(jaxdeblur.blur(scene, psf), psf, method="tv").image.shape
        (52, 52)
    """
    solver, picture = choose(method), checks.checked_picture(image)
    problem = _checked_problem(picture, noise, saturation, mask)
    count = problem.image.shape[2]
    if channels not in (None, "colour", "independent") or (channels == "colour" and count not in (1, 3)):
        raise ValueError(f'channels must be "independent", or "colour" for three of them, not {channels!r} for {count}')
    _check_examples(examples, solver, traced=not is_concrete(vars(problem), psf, solver))

    notes: tuple[str, ...] = ()
    if psf is None:
        from ._blind import find_blur  # OpenCV is loaded only when it is needed.

        found = find_blur(problem, examples=examples)
        if found.sharp:
            unused = tuple(ExampleUse(index, 0.0, "not needed") for index in range(len(examples)))
            unchanged = picture.astype(float_dtype(picture))
            return _like(image, Result(unchanged, found.psf, problem.survey.noise, unused, (found.note,)))
        psf, notes = np.asarray(found.psf), (found.note,)
        problem = dataclasses.replace(problem, psf_error=found.psf_error, caution=found.caution)
    else:
        problem = dataclasses.replace(problem, psf_error=solver.psf_sensitivity * problem.psf_error)
    problem = dataclasses.replace(problem, psf=prepare_psf(psf, problem.image.shape))

    joint = count == 3 and channels != "independent"
    run = _restore_together if joint or count == 1 else _restore_apart
    restored, level, uses = run(problem, solver, examples, progress)
    if noise is not None and np.ndim(problem.noise):
        level = checks.real_array(noise, "noise").astype(restored.dtype)
    return _like(image, Result(restored.reshape(picture.shape), _as_given(problem.psf, psf), level, uses, notes))


def _checked_problem(picture: Array | np.ndarray, noise: Any, saturation: Any, mask: Any) -> Problem:
    picture = picture.reshape(*picture.shape[:2], -1)
    return Problem(
        picture,
        psf=None,
        noise=None if noise is None else checks.checked_noise(noise, picture.shape),
        saturation=None if saturation is None else checks.checked_saturation(saturation).astype(float_dtype(picture)),
        mask=None if mask is None else checks.checked_mask(mask, picture.shape),
    )


def _check_examples(examples: Sequence[ArrayLike], solver: AbstractSolver, *, traced: bool) -> None:
    checks.check_examples(examples)
    if len(examples) and not isinstance(solver, Unrolled | LocalEPLL):
        raise ValueError(f"{type(solver).__name__} cannot use examples; leave them out, or use unrolled or local-epll")
    if len(examples) and traced:
        raise ValueError("examples are matched on the host, so they cannot be used under jit, vmap or grad")


_Outcome = tuple[Any, Any, tuple[ExampleUse, ...]]
"""The restored picture, its noise, and what became of the examples."""


def _restore_together(
    problem: Problem,
    solver: AbstractSolver,
    examples: Sequence[ArrayLike],
    progress: Progress | None,
    channel: tuple[int, int] | None = None,
) -> _Outcome:
    if problem.image.shape[2] == 3 and problem.is_grey():
        grey, noise, uses = _restore_together(problem.channels(slice(0, 1)), solver, examples, progress)
        return grey.repeat(3, -1), noise, uses
    if not len(examples):
        return restore(problem, solver, progress=progress), problem.survey.noise, ()
    from ._by_example import restore_by_example

    restored, uses = restore_by_example(problem, solver, examples, channel=channel, progress=progress)
    return restored, problem.survey.noise, tuple(ExampleUse(index, *use) for index, use in enumerate(uses))


def _restore_apart(
    problem: Problem, solver: AbstractSolver, examples: Sequence[ArrayLike], progress: Progress | None
) -> _Outcome:
    count = problem.image.shape[2]

    def restore_channel(n: int) -> _Outcome:
        def own(done: int, total: int) -> None:
            if progress is not None:
                progress(n * total + done, count * total)

        return _restore_together(problem.channels(slice(n, n + 1)), solver, examples, own, (n, count))

    images, noises, uses = zip(*map(restore_channel, range(count)), strict=True)
    xp = np if is_concrete(images, noises) else jnp
    best_uses = tuple(max(across, key=lambda use: use.coverage) for across in zip(*uses, strict=True))
    return xp.concatenate(images, -1), xp.stack(noises), best_uses


def _as_given(kernel: Any, psf: PSF) -> Any:
    """The cleaned and normalised PSF, in the shape that it came in."""
    if isinstance(psf, PSFGrid):
        return PSFGrid(resized(kernel.kernels, psf.kernels.shape[2:4], axis=2), window=psf.window)
    return resized(kernel, np.shape(psf)[:2])


def _like(image: ArrayLike, result: Result) -> Result:
    """JAX arrays out for a JAX array in, and otherwise NumPy arrays that the caller may write to."""
    if isinstance(image, jax.Array) or not is_concrete(result):
        return jax.tree.map(jnp.asarray, result)
    return jax.tree.map(lambda leaf: np.require(leaf, requirements="W"), result)
