"""Refusing bad pictures, noise levels and masks, with the cause and the remedy."""

import numbers
from collections.abc import Sequence
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..optics import check_picture_axes, float_dtype, is_concrete, namespace
from ..sensor import Known, Noise, Response
from ._problem import Problem

MAX_PIXELS = 500_000_000
MAX_EXAMPLES = 1000
MAX_FRAMES = 100

Kind = Literal["motion", "focus"]
Region = tuple[slice, slice]


def real_array(value: Any, name: str) -> Array | np.ndarray:
    """A tracer as it is; anything else as NumPy, which can slice and pad it without compiling."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(np.result_type(value.dtype, np.float32)), np.nan)
    array = np.asarray(value) if is_concrete(value) else jnp.asarray(value)
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise ValueError(f"{name} must be an array of real numbers, not {type(value).__name__} of dtype {array.dtype}")
    return array.astype(np.float32) if array.dtype.kind not in "fiu" else array


def checked_picture(value: Any, name: str = "the image", *, axes_known: bool = False) -> Array | np.ndarray:
    image = real_array(value, name)
    shape: Any = image.shape
    many_channels = len(shape) == 3 and shape[2] > max(4, min(*shape[:2], max(16, min(shape[:2]) / 4)))
    if len(shape) > 3 or (many_channels and not axes_known):
        raise ValueError(
            f"{name} has shape {shape}, which looks like a stack and not like (H, W, C); name its axes, as in "
            'axes="ZYX", "CYX" or "YXC", or use jax.vmap for a batch'
        )
    check_picture_axes(shape, name)
    if 0 in shape:
        raise ValueError(f"{name} is empty: it has shape {shape}")
    if shape[0] * shape[1] > MAX_PIXELS:
        raise ValueError(f"{name} is {shape[0]}×{shape[1]}, past the limit of {MAX_PIXELS:,} pixels; crop it")
    if is_concrete(image) and not (np.isfinite(image[::16]).any() or np.isfinite(image).any()):
        raise ValueError(f"{name} has no finite pixel")
    return image


def check_examples(examples: Any) -> None:
    if isinstance(examples, str) or not isinstance(examples, Sequence):
        raise ValueError("examples must be a list of pictures: write examples=[picture] for one")
    if len(examples) > MAX_EXAMPLES:
        raise ValueError(f"{len(examples)} examples are past the limit of {MAX_EXAMPLES}; give those of this scene")


def checked_problem(picture: Array | np.ndarray, given: Known, response: Any, find_foreign: bool) -> Problem:
    picture = picture.reshape(*picture.shape[:2], -1)
    find_response = isinstance(response, str) and response == "auto"
    curve = None if find_response else Response.named(response, picture.dtype)
    pedestal = 0.0 if curve is not None else _pedestal(picture)
    noise = None if given.noise is None else checked_noise(given.noise, picture.shape)
    saturation = None if given.saturation is None else checked_saturation(given.saturation) - pedestal
    known = Known(
        noise=noise.in_units(pedestal, 1) if isinstance(noise, Noise) else noise,
        saturation=None if saturation is None else saturation.astype(float_dtype(picture)),
        mask=None if given.mask is None else checked_mask(given.mask, picture.shape),
        psf_error=None if given.psf_error is None else checked_psf_error(given.psf_error),
        response=curve,
    )
    return Problem(picture, known, pedestal, find_foreign, find_response)


def _pedestal(picture: Array | np.ndarray) -> float:
    """A typical value, if the picture lies far from 0 and its type holds more digits than it is restored with."""
    if isinstance(picture, jax.Array) or np.can_cast(picture.dtype, float_dtype(picture)):
        return 0.0
    few = picture[:: len(picture) // 32 + 1, :: picture.shape[1] // 32 + 1].astype(np.float64)
    # Zero margins do not count, and the value nearest to zero is not one for "no data", however common that is.
    few = few[np.isfinite(few) & (few != 0)]
    levels = np.quantile(few, [0.1, 0.5, 0.9], method="nearest") if few.size else np.zeros(3)
    nearest = float(min(levels, key=abs))
    return nearest if abs(nearest) > 8 * np.diff(levels).min() else 0.0


def check_kind(kind: Any) -> None:
    if kind is not None and not (isinstance(kind, str) and kind in get_args(Kind)):
        raise ValueError(f'kind must be "motion" or "focus", not {kind!r}')


def checked_region(region: Any, shape: tuple[int, ...]) -> Region:
    """With its ends inside the picture."""
    if not (
        isinstance(region, tuple | list)
        and len(region) == 2
        and all(isinstance(span, slice) and span.step in (None, 1) for span in region)
        and all(isinstance(end, numbers.Integral | None) for span in region for end in (span.start, span.stop))
    ):
        raise ValueError(f"region must be slices of rows and of columns, as in np.s_[100:300, 50:400], not {region!r}")
    rows, columns = (slice(*span.indices(side)[:2]) for span, side in zip(region, shape, strict=False))
    if rows.start >= rows.stop or columns.start >= columns.stop:
        raise ValueError(f"the region holds no pixel of the image, which has {shape[0]} rows and {shape[1]} columns")
    return rows, columns


def checked_strength(value: Any) -> Array | np.ndarray:
    strength = real_array(value, "strength")
    if strength.ndim or (is_concrete(strength) and not 0 <= strength <= 2):
        raise ValueError("strength must be one number from 0, which gives the input, to 2; the default is 1")
    return strength.astype(np.float32)


def checked_noise(value: Any, shape: tuple[int, ...]) -> Array | np.ndarray | Noise:
    """A model, a scalar, or a map that is (H, W, C) by broadcasting."""
    if isinstance(value, Noise):
        value.check()
        return value
    noise = real_array(value, "noise")
    if is_concrete(noise) and ((noise < 0).any() or not np.isfinite(noise).any()):
        raise ValueError("noise is a standard deviation, so it must be finite and not negative")
    return _per_pixel(noise, shape, "noise") if noise.ndim else noise


def checked_saturation(value: Any) -> Array | np.ndarray:
    level = real_array(value, "saturation")
    if level.ndim or (is_concrete(level) and not level > -np.inf):
        raise ValueError("saturation must be one number in the image's units, or infinity for no clipping")
    return level


def checked_psf_error(value: Any) -> Array | np.ndarray:
    error = real_array(value, "psf_error")
    if error.ndim or (is_concrete(error) and not 0 <= error <= 1):
        raise ValueError("psf_error must be one number from 0, for an exact PSF, to 1; a well measured one has 0.08")
    return error.astype(np.float32)


def checked_mask(value: Any, shape: tuple[int, ...]) -> Array | np.ndarray:
    mask = real_array(value, "mask")
    if is_concrete(mask) and not (mask.min() >= 0 and 0 < mask.max() <= 1):
        raise ValueError("mask must lie in [0, 1] and keep some pixels: 1 or True uses a pixel, and 0 ignores it")
    return _per_pixel(mask, shape, "mask")


def _per_pixel(values: Array | np.ndarray, shape: tuple[int, ...], name: str) -> Array | np.ndarray:
    if values.shape not in (shape, shape[:2], (*shape[:2], 1), shape[2:]):
        raise ValueError(f"{name} has shape {values.shape}, but the image needs {shape[:2]}, {shape} or {shape[2:]}")
    values = values[..., None] if values.ndim == 2 else values
    return namespace(values).broadcast_to(values, shape)
