"""The front door: check, choose, and hand over to the parts."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from ..devices import without_blas_threads
from ..optics import PSF, as_psf, between_voxels, is_concrete, prepare_psf, prepare_volume_psf
from ..priors import DirectNetwork
from ..sensor import Curve, Known, Noise
from ..solvers import AbstractSolver
from . import _checks as checks
from ._axes import by_parts, is_volume
from ._controls import adjusted, with_context
from ._deconvolve import deconvolve, is_joint
from ._methods import Method, choose, for_volumes
from ._restore import Progress
from ._result import Result
from ._volumes import restore_volume

_HALF_VOXEL = "The PSF lies between two voxels, so the result is shifted by half of one; psf.centred moves it onto one."


@without_blas_threads()
def deblur(
    image: ArrayLike,
    psf: PSF | None = None,
    *,
    examples: Sequence[ArrayLike] = (),
    method: Method | DirectNetwork = None,
    noise: ArrayLike | Noise | None = None,
    saturation: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    channels: Literal["colour", "independent"] | None = None,
    progress: Progress | None = None,
    axes: str | None = None,
    psf_error: ArrayLike | None = None,
    response: Curve | Literal["auto"] | None = None,
    kind: checks.Kind | None = None,
    region: checks.Region | None = None,
    strength: ArrayLike = 1.0,
    find_foreign: bool = True,
) -> Result:
    """Remove blur from a picture. Given a PSF and no examples, it works under `jit`, `vmap` and `grad`.

    Args:
        image: (H, W) or (H, W, C), of any real dtype and in any units. The scene is taken to go on beyond the frame.
            NaN and infinity are missing pixels.
        psf: the picture of a point of light, with its centre at `shape // 2`: (h, w), (h, w, C), or a `PSFGrid`.
            Without it the blur is estimated, and a picture that seems sharp comes back unchanged.
        examples: sharp pictures of the same scene or a similar one, of any size and in any units.
        method: a name from docs/methods.md, a solver module, or a denoiser as for `PlugAndPlay`. The default is
            `unrolled`. Without a PSF a `DirectNetwork` finishes what it gives, and your own may be passed here.
        noise: a `Noise`, or its standard deviation in the image's units: a number, one a channel, or one a pixel. If
            it is absent a `Noise` is estimated, and if it is 0, the level of white noise.
        saturation: the level at which the sensor clipped; infinity for none. By default, a pile-up at the maximum.
        mask: (H, W) or (H, W, C): 1 or True to use a pixel, 0 to ignore it and fill it in. It adds to the search for
            foreign pixels.
        channels: "colour", the default for three channels, restores them jointly. "independent" restores each alone.
        progress: called with the tiles done and the tiles in all, on pictures large enough to be tiled.
        axes: a letter for each axis of a stack, such as "TYX", "ZCYX" or "YXS". Y and X are the picture's, and S holds
            colours. With Z and a PSF of (z, y, x), or (z, y, x, C), each volume is restored in 3-D, and otherwise each
            picture on its own. Channels along C and time points go one by one.
        psf_error: how far the PSF may be off, as a share of the contrast that it acts on: 0 for an exact one. By
            default it is judged from how well the picture fits it.
        response: the tone curve of the stored values: "linear", "srgb", "pq", "hlg" or a gamma. Black is 0, and white
            is 1 for floats and the largest value of an integer type. "auto" chooses between the first two from the
            picture. The default is "linear" with a PSF, and "auto" without.
        kind: without a PSF, the blur to look for: "motion" or "focus". The photo is then never dismissed as sharp.
        region: slices of rows and of columns. The blur is estimated there, and only they change. As with `kind`, the
            photo is never dismissed as sharp.
        strength: 0 gives the input, and 1 the best estimate. Up to 2, fine detail is raised beyond that.
        find_foreign: False keeps every pixel that `mask` does, even if the PSF could not have made it.

    Example:
        >>> import numpy as np, jaxdeblur
        >>> scene, psf = np.kron(np.eye(8), np.ones((8, 8))), jaxdeblur.psf.gaussian(1.5)
        >>> jaxdeblur.deblur(jaxdeblur.blur(scene, psf), psf, method="tv").image.shape
        (52, 52)
    """
    solver, network = (choose(None), method) if isinstance(method, DirectNetwork) else (choose(method), None)
    psf, amount = None if psf is None else as_psf(psf), checks.checked_strength(strength)
    checks.check_kind(kind)
    if psf is not None and (kind or network):
        raise ValueError(f"{'kind' if kind else 'a direct network'} is for photos whose PSF is unknown; leave one out")

    def restore_picture(picture: Any, psf: Any, noise: Any, mask: Any, channels: Any, progress: Any) -> Result:
        picture, curve = checks.checked_picture(picture, axes_known=axes is not None), response
        curve = "auto" if curve is None and psf is None else curve
        problem = checks.checked_problem(picture, Known(None, noise, saturation, mask, psf_error), curve, find_foreign)
        _check_examples(examples, solver, traced=not is_concrete(vars(problem), psf, solver))
        joint, shape = is_joint(problem.image.shape[2], channels), problem.image.shape
        box = None if region is None else checks.checked_region(region, shape)
        # OpenCV is loaded only when it is needed.
        if psf is None:
            from ._photos import restore_photo

            result, window = restore_photo(problem, solver, network, examples, joint, progress, kind, box)
        else:
            whole = prepare_psf(psf, shape)
            window = None if box is None else with_context(box, whole.sides[0], shape)
            part = problem.knowing(psf=whole) if window is None else problem.knowing(psf=whole).cropped(window)
            if part.find_response:
                from ._blind import find_response

                part = find_response(part)
            result = deconvolve(part, solver, examples, joint, progress)
            result = dataclasses.replace(result, psf=whole.resized(psf.sides).public())
        if noise is not None and not isinstance(noise, Noise) and np.ndim(noise):
            result = dataclasses.replace(result, noise=checks.real_array(noise, "noise").astype(result.noise.dtype))
        image = adjusted(problem.image, result.image, amount, box, window)
        return dataclasses.replace(result, image=image.reshape(picture.shape))

    def restore_stack(volume: Any, kernel: Any, noise: Any, mask: Any, _: Any, progress: Any) -> Result:
        if len(examples) or response not in (None, "linear", "auto"):
            raise ValueError("a volume is restored in linear light and without examples; leave those arguments out")
        box = None if region is None else checks.checked_region(region, volume.shape[1:])
        given = checks.real_array(kernel, "the PSF")
        kernel = prepare_volume_psf(given, volume.shape)
        notes = (_HALF_VOXEL,) * (is_concrete(given) and between_voxels(np.asarray(given, np.float64)))
        known = Known(None, noise, saturation, mask, psf_error)
        result = restore_volume(volume, kernel, known, for_volumes(solver), find_foreign, progress)
        image = adjusted(volume.transpose(1, 2, 0), result.image.transpose(1, 2, 0), amount, box, None)
        return dataclasses.replace(result, image=image.transpose(2, 0, 1), notes=notes)

    restore_part = restore_stack if is_volume(axes, psf) else restore_picture
    if axes is None:
        return like_input(image, restore_picture(image, psf, noise, mask, channels, progress))
    return like_input(image, by_parts(restore_part, axes, image, psf, noise, mask, channels, progress))


def _check_examples(examples: Sequence[ArrayLike], solver: AbstractSolver, *, traced: bool) -> None:
    checks.check_examples(examples)
    if len(examples) and solver.uses_examples is None:
        raise ValueError(f"{type(solver).__name__} cannot use examples; leave them out, or use unrolled or local-epll")
    if len(examples) and traced:
        raise ValueError("examples are matched on the host, so they cannot be used under jit, vmap or grad")


def like_input(image: ArrayLike, result: Result) -> Result:
    """JAX arrays out for a JAX array in, and otherwise NumPy arrays that the caller may write to."""
    if isinstance(image, jax.Array) or not is_concrete(result):
        return jax.tree.map(jnp.asarray, result)
    return jax.tree.map(lambda leaf: np.require(leaf, requirements="W"), result)
