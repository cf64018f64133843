"""Marking a tile's foreign pixels. Most pictures have none, and never pay for the search or for compiling it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import sensor
from ..devices import compiled_for_few_shapes
from ..inverse import Observation
from ..optics import Measurements, constant, from_planes, local_maximum, local_mean, namespace, to_planes, when
from ..sensor import Response, Statistics
from ._problem import Problem, TileData


def with_foreign(problem: Problem, data: TileData) -> TileData:
    none = np.zeros((2, *data.pixels.shape[:2]), bool)
    if not problem.find_foreign:
        return data._replace(foreign=none)
    fixed, found, response = constant((data, problem.statistics, problem.known.response))
    xp = namespace(fixed, found)
    with np.errstate(all="ignore"):
        pixels = sensor.to_solver_units(fixed.pixels, found, response)
        if fixed.weight is not None:
            pixels = xp.where(fixed.weight > 0, pixels, np.nan)
        suspect = xp.isfinite(found.padding).any() | sensor.any_suspect(
            xp.moveaxis(pixels, 2, 0), fixed.psf, found.noise_model
        )
    return data._replace(foreign=when(suspect, lambda: _search(fixed, found, response), lambda: none))


@compiled_for_few_shapes
def _search(data: TileData, found: Statistics, response: Response | None) -> Array:
    stored, model = to_planes(data.pixels), found.noise_model
    seen = jnp.isfinite(stored)
    weight = seen.astype(stored.dtype) if data.weight is None else jnp.where(seen, to_planes(data.weight), 0)
    padding = sensor.is_padding(data.pixels, found.padding)[None]
    pixels = jnp.where((weight > 0) & ~padding, sensor.to_solver_units(stored, found, response), 0)
    foreign = padding | sensor.find_overwhelming(pixels, jnp.sqrt(model.typical()))
    planes: dict[str, Any] = {
        "weight": jnp.where(foreign, 0, weight),
        "clipped": stored >= found.saturation,
        "crushed": stored <= found.crush,
    }
    laid_out = Observation(
        from_planes(pixels, 3), data.psf, noise=1.0, **jax.tree.map(lambda p: from_planes(p, 3), planes)
    )
    measured = Measurements(laid_out.pixels, laid_out.weight, laid_out.bound)
    foreign |= sensor.find_foreign(laid_out.blur, measured, model, found.psf_error)[:, *laid_out.frame]
    # However thin a frame is, it lies along the rim of the picture, where a dead column only ends.
    beyond = jnp.pad(~seen[:1], ((0, 0), (1, 1), (1, 1)), constant_values=True)
    on_rim = padding & local_maximum(beyond, 7)[:, 1:-1, 1:-1]
    frame = on_rim & (local_mean(on_rim.astype(stored.dtype), 13) > 0.06)
    return jnp.concatenate([foreign, frame | (foreign & sensor.in_crowd(foreign))])
