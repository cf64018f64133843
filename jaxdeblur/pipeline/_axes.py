"""Stacks whose axes are named, a picture or a volume at a time."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..optics import AbstractPSF, is_concrete, resized
from ..sensor import Noise
from . import _checks as checks
from ._restore import Progress, share_of
from ._result import ExampleUse, Result


def is_volume(axes: Any, psf: AbstractPSF | None) -> bool:
    """Whether a stack has a Z axis, and a PSF that is one array of (z, y, x) or (z, y, x, C)."""
    deep = isinstance(axes, str) and "Z" in axes.upper()
    if psf is not None and len(psf.sides) == 3 and not deep:
        raise ValueError('a VolumePSF needs a stack with a Z axis; name its axes, as in axes="ZYX"')
    return deep and psf is not None and np.ndim(psf.public()) > 2


def by_parts(
    restore: Callable[..., Result],
    axes: str,
    image: Any,
    psf: AbstractPSF | None,
    noise: Any,
    mask: Any,
    channels: Any,
    progress: Progress | None,
) -> Result:
    """`restore(picture, psf, noise, mask, channels, progress)` on each (Y, X) or (Y, X, channels) of the stack.

    If it `is_volume`, the parts are (Z, Y, X), each with its own channel's kernel as an array.
    """
    stack = checks.real_array(image, "the image")
    letters = axes.upper() if isinstance(axes, str) else ""
    if not (letters.isalpha() and len(set(letters)) == len(letters) == stack.ndim and {"Y", "X"} <= set(letters)):
        raise ValueError(
            f'axes needs a different letter for each axis of {stack.shape}, with Y and X, such as "TYX"; not {axes!r}'
        )
    if 0 in stack.shape:
        raise ValueError(f"the image is empty: it has shape {stack.shape}")
    volume, colours = is_volume(axes, psf), "S" if "S" in letters else "C"
    inner = [letters.index(letter) for letter in ("ZYX" if volume else "YX" + colours) if letter in letters]
    order = [axis for axis in range(stack.ndim) if axis not in inner] + inner
    outer = [stack.shape[axis] for axis in order[: -len(inner)]]
    channels = channels or (None if "S" in letters else "independent")

    def part(value: Any, index: tuple[int, ...]) -> Any:
        """What has the stack's shape is cut with it, and all else serves every picture."""
        whole = value is not None and not isinstance(value, Noise) and np.shape(value) == stack.shape
        return checks.real_array(value, "a map").transpose(order)[index] if whole else value

    count = stack.shape[letters.index(colours)] if colours in letters else 1

    def channel_of(index: tuple[int, ...]) -> int:
        return index[order.index(letters.index(colours))] if count > 1 else 0

    def noise_of(index: tuple[int, ...]) -> Any:
        if volume and not isinstance(noise, Noise) and np.shape(noise) == (count,):
            return noise[channel_of(index)]
        return part(noise, index)

    def psf_of(index: tuple[int, ...]) -> Any:
        if psf is None or not volume or psf.table.ndim != 4:
            return psf.table if volume and psf is not None else psf
        if psf.table.shape[3] not in (1, count):
            raise ValueError(f"the PSF has shape {psf.table.shape}, but needs (z, y, x), or (z, y, x, {count})")
        return psf.table[..., channel_of(index) if psf.table.shape[3] > 1 else 0]

    results = [
        restore(
            part(stack, index),
            psf_of(index),
            noise_of(index),
            part(mask, index),
            channels,
            share_of(progress, n, math.prod(outer)),
        )
        for n, index in enumerate(np.ndindex(*outer))
    ]
    xp = np if is_concrete(results) else jnp

    def joined(name: str) -> Any:
        parts = [getattr(result, name) for result in results]
        if not outer:
            return parts[0]

        def stacked(*leaves: Any) -> Any:
            # A picture that was left alone has one noise level, and its neighbour may have one for each channel.
            whole = xp.stack(xp.broadcast_arrays(*leaves))
            return whole.reshape((*outer, *whole.shape[1:]))

        return jax.tree.map(stacked, *parts)

    kernels = results[0].psf
    if psf is None and outer:
        side = max(len(result.psf) for result in results)
        kernels = np.reshape([resized(result.psf, (side, side)) for result in results], (*outer, side, side))
    elif volume and psf is not None and psf.table.ndim == 4:
        kernels = psf.table / psf.table.sum((0, 1, 2), keepdims=True)
    verdicts = {result.verdict for result in results}
    return Result(
        joined("image").transpose(np.argsort(order)),
        kernels,
        noise if part(noise, (0,) * len(outer)) is not noise else joined("noise"),
        joined("noise_model"),
        joined("psf_error"),
        ExampleUse.best([result.examples for result in results]),
        tuple(dict.fromkeys(note for result in results for note in result.notes)),
        next(verdict for verdict in ("doubtful", "restored", "sharp") if verdict in verdicts),
        results[0].response,
    )
