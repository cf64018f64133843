"""Marking a tile's foreign pixels. Most pictures have none, and never pay for the search or for compiling it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import sensor
from ..devices import compiled_for_few_shapes
from ..inverse import Observation
from ..optics import (
    Measurements,
    constant,
    from_planes,
    is_concrete,
    local_maximum,
    local_mean,
    namespace,
    to_planes,
    when,
)
from ..sensor import Response
from ._problem import Marks, Problem, TileData

_BRIGHTEST = 30.0
"""Times the range. The networks have seen little that is brighter."""
_WILDEST = 1e7
"""Times the range. Beside more, float32 holds nothing of the rest."""


def marked(problem: Problem, data: TileData) -> TileData:
    nowhere = np.zeros((1, *data.pixels.shape[:2]), bool)
    none = Marks(nowhere, nowhere, nowhere, nowhere, np.ones((), data.pixels.dtype))
    if not problem.find_foreign:
        return data._replace(marks=none)
    fixed, response = constant((data, problem.known.response))
    xp, found = namespace(fixed), fixed.statistics
    with np.errstate(all="ignore"):
        pixels = sensor.to_solver_units(fixed.pixels, found, response)
        if fixed.weight is not None:
            pixels = xp.where(fixed.weight > 0, pixels, np.nan)
        planes = xp.stack(xp.unstack(pixels, axis=2))
        lines = sensor.find_bad_lines(planes, fixed.psf, found.noise_model)
        suspect = xp.isfinite(found.padding).any() | lines.any()
        suspect |= (planes > found.dim.median + found.dim.scale * found.dim.ceiling).any()
        suspect |= sensor.any_suspect(planes, fixed.psf, found.noise_model)
    marks = when(suspect, lambda: _search(fixed, lines, response), lambda: none)
    return data._replace(marks=jax.device_get(marks) if is_concrete(marks) else marks)


@compiled_for_few_shapes
def _search(data: TileData, lines: Array, response: Response | None) -> Marks:
    found, stored = data.statistics, to_planes(data.pixels)
    seen = jnp.isfinite(stored)
    weight = seen.astype(stored.dtype) if data.weight is None else jnp.where(seen, to_planes(data.weight), 0)
    padding = sensor.is_padding(data.pixels, found.padding)[None]
    pixels = jnp.where((weight > 0) & ~padding, sensor.to_solver_units(stored, found, response), 0)
    foreign = padding | lines | (jnp.abs(pixels) > _WILDEST).any(0, keepdims=True)
    laid_out = Observation(
        from_planes(pixels, 3),
        data.psf,
        weight=from_planes(jnp.where(foreign, 0, weight), 3),
        clipped=from_planes(stored >= found.saturation, 3),
        crushed=from_planes(stored <= found.crush, 3),
        noise=1.0,
    )
    blur, frame, darkest = laid_out.blur, laid_out.frame, found.dim.darkest
    measured = Measurements(laid_out.pixels, laid_out.weight, laid_out.bound)
    specks = sensor.find_foreign(blur, measured, found.noise_model, found.psf_error, darkest)[:, *frame] | lines
    # An overlay's faint rim and the inside of its strokes are no more of the scene than its edges are.
    overlay = local_maximum(specks & sensor.in_crowd(specks), 5)
    # However thin a frame is, it lies along the rim of the picture, where a dead column only ends.
    beyond = jnp.pad(~seen[:1], ((0, 0), (1, 1), (1, 1)), constant_values=True)
    on_rim = padding & local_maximum(beyond, 7)[:, 1:-1, 1:-1]
    foreign |= specks | overlay
    kept = (
        overlay | (on_rim & (local_mean(on_rim.astype(stored.dtype), 13) > 0.06)) | (foreign & sensor.in_crowd(foreign))
    )
    light = jnp.where(foreign & ~kept | padding, 0, (pixels - found.dim.median) / found.dim.scale)
    glare = sensor.find_glare(light, found.dim.ceiling)
    excess = jnp.maximum(jnp.max(pixels, where=glare, initial=0) / _BRIGHTEST, 1)
    # A shake may take all of a point's light away from where the point is.
    sources = blur.adjoint(laid_out.embed(glare[0])).max(0, keepdims=True)[:, *frame] > 0.7
    # Without its core, a star's wings come out as a ring. They are left to the whole, while its errors are small.
    sources |= local_maximum(glare, 9) & (excess < 4) & (found.dim.scale == 1)
    return Marks(foreign, kept, local_maximum(glare, 5), glare | sources, excess)
