"""The forward model as users call it: valid convolution."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from ._arrays import check_picture_axes, from_planes, to_planes
from ._fourier import fast_size
from ._kernels import PSF, as_psf
from ._psf_checks import check_psf_shape


def _valid_frame(shape: tuple[int, ...], psf: PSF) -> tuple[slice, slice]:
    check_picture_axes(shape, "the scene")
    check_psf_shape(as_psf(psf), shape if len(shape) == 3 else None)
    (height, width), (tall, wide) = shape[:2], as_psf(psf).sides
    if tall > height or wide > width:
        raise ValueError(f"the PSF ({tall}×{wide}) is wider than the scene ({height}×{width}); crop the PSF")
    return slice((tall - 1) // 2, height - tall // 2), slice((wide - 1) // 2, width - wide // 2)


@jax.jit
def blur(scene: ArrayLike, psf: PSF) -> Array:
    """Valid convolution of `scene`, (H, W) or (H, W, C), with the normalised `psf`: (H − h + 1, W − w + 1[, C])."""
    frame, planes = _valid_frame(jnp.shape(scene), psf), to_planes(scene)
    _, height, width = planes.shape
    grid = (fast_size(height), fast_size(width))
    padded = jnp.pad(planes, ((0, 0), (0, grid[0] - height), (0, grid[1] - width)))
    blurred = as_psf(psf).on_grid(grid, frame, planes.dtype)(padded)[:, frame[0], frame[1]]
    return from_planes(blurred, jnp.ndim(scene) if len(blurred) == 1 else 3)


@jax.jit
def blur_adjoint(image: ArrayLike, psf: PSF) -> Array:
    """The transpose of `blur`: full correlation, from a picture's shape to the scene's."""
    check_picture_axes(jnp.shape(image), "the image")
    check_psf_shape(as_psf(psf), None)
    image = from_planes(to_planes(image), np.ndim(image))
    tall, wide = as_psf(psf).sides
    shape = (image.shape[0] + tall - 1, image.shape[1] + wide - 1, *image.shape[2:])
    return jax.vjp(lambda scene: blur(scene, psf), jnp.zeros(shape, image.dtype))[1](image)[0]


def crop_like(scene: Any, psf: PSF) -> Any:
    """The part of `scene` that `deblur(blur(scene, psf), psf)` restores."""
    return scene[_valid_frame(scene.shape, psf)]
