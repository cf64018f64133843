"""The front door: check, choose, and hand over to the parts."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from . import _checks as checks
from ._methods import choose
from ._restore import Problem, Progress, restore
from ._survey import survey
from .optics import PSF, PSFGrid, float_dtype, is_concrete, prepare_psf, resized
from .solvers import AbstractSolver, LocalEPLL, Unrolled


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
    shape = picture.shape
    picture = picture.reshape(*shape[:2], -1)
    count = picture.shape[2]
    if channels not in (None, "colour", "independent") or (channels == "colour" and count not in (1, 3)):
        raise ValueError(f'channels must be "independent", or "colour" for three of them, not {channels!r} for {count}')
    _check_examples(examples, solver, traced=not is_concrete(picture, psf, noise, mask, solver))
    level = None if noise is None else checks.checked_noise(noise, picture.shape)
    trust = None if mask is None else checks.checked_mask(mask, picture.shape)
    if saturation is not None:
        saturation = checks.real_array(saturation, "saturation").astype(float_dtype(picture))
        if saturation.ndim or (is_concrete(saturation) and not saturation > -np.inf):
            raise ValueError("saturation must be one number in the image's units, or infinity for no clipping")

    notes: tuple[str, ...] = ()
    estimated = psf is None
    if psf is None:
        from ._blind import find_blur  # OpenCV is loaded only when it is needed.

        found = find_blur(picture, examples=examples, saturation=saturation, mask=trust)
        psf, notes = found.psf, (found.note,)
        if found.sharp:
            unused = tuple(ExampleUse(index, 0.0, "not needed") for index in range(len(examples)))
            reported = np.asarray(survey(picture, None, level, saturation, trust).noise)
            return _like(
                image, Result(picture.astype(float_dtype(picture)).reshape(shape), psf, reported, unused, notes)
            )
    kernel = prepare_psf(psf, picture.shape)

    def restore_channels(part: slice) -> tuple[Any, Any, tuple[ExampleUse, ...]]:
        own_psf, own_level, own_trust = _channels_of(kernel, part), _channels_of(level, part), _channels_of(trust, part)
        found = survey(picture[..., part], own_psf, own_level, saturation, own_trust)
        noise_map = own_level if np.ndim(own_level) else None
        problem = Problem(picture[..., part], own_psf, found, noise is not None, noise_map, own_trust, estimated)
        if not len(examples):
            return restore(problem, solver, progress=progress), found.noise, ()
        from ._by_example import restore_by_example

        own = (part.start, count) if len(parts) > 1 else None
        restored, uses = restore_by_example(problem, solver, examples, channel=own, progress=progress)
        return restored, found.noise, tuple(ExampleUse(index, *use) for index, use in enumerate(uses))

    joint = count == 3 and channels != "independent"
    grey = joint and _is_grey(picture, kernel, level, trust)
    parts = [slice(0, 1)] if grey else [slice(0, 3)] if joint else [slice(n, n + 1) for n in range(count)]
    images, noises, uses = zip(*map(restore_channels, parts), strict=True)
    xp = np if is_concrete(images, noises) else jnp
    restored = xp.concatenate(images * (3 if grey else 1), -1) if grey or len(parts) > 1 else images[0]
    reported = xp.stack([xp.asarray(value) for value in noises]) if len(parts) > 1 else xp.asarray(noises[0])
    if noise is not None and np.ndim(level):
        reported = xp.asarray(noise, restored.dtype)
    best_uses = tuple(max(use, key=lambda u: u.coverage) for use in zip(*uses, strict=True))
    return _like(image, Result(restored.reshape(shape), _as_given(kernel, psf), reported, best_uses, notes))


def _check_examples(examples: Sequence[ArrayLike], solver: AbstractSolver, *, traced: bool) -> None:
    checks.check_examples(examples)
    if not len(examples):
        return
    if not isinstance(solver, Unrolled | LocalEPLL):
        raise ValueError(f"{type(solver).__name__} cannot use examples; leave them out, or use unrolled or local-epll")
    if traced:
        raise ValueError("examples are matched on the host, so they cannot be used under jit, vmap or grad")


def _channels_of(value: Any, part: slice) -> Any:
    """Some channels of a PSF, map or mask; one that serves every channel is returned as it is."""
    if isinstance(value, PSFGrid):
        return PSFGrid(value.kernels[..., part], window=value.window) if value.kernels.ndim == 5 else value
    return value[..., part] if np.ndim(value) == 3 else value


def _is_grey(picture: Array | np.ndarray, *settings: Any) -> bool:
    """Whether three channels are copies of one. Their noise is then one too, which the colour models would misjudge."""

    def copies(array: Any) -> bool:
        array = array.kernels.reshape(-1, *array.kernels.shape[3:]) if isinstance(array, PSFGrid) else array
        return np.ndim(array) < 3 or all(
            np.array_equal(array[rows, :, 0], array[rows, :, n], equal_nan=True)
            for rows in (slice(None, None, 32), slice(None))
            for n in (1, 2)
        )

    return is_concrete(picture, settings) and all(map(copies, (picture, *settings)))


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
