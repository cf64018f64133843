"""One tile, from stored values to stored values. Plain and traced calls both run this."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .. import sensor
from ..inverse import Observation
from ..optics import from_planes, namespace, to_planes
from ..sensor import Response
from ..solvers import AbstractSolver
from ._problem import Problem, TileData


class Shared(NamedTuple):
    """What every tile of a picture has in common."""

    solver: AbstractSolver
    response: Response | None
    noise_known: bool

    @staticmethod
    def of(problem: Problem, solver: AbstractSolver) -> "Shared":
        known = problem.known
        return Shared(solver, known.response, known.noise is not None)


def solve(shared: Shared, data: TileData) -> Array:
    assert data.marks is not None
    found, (foreign, as_it_was, *_) = data.statistics, data.marks
    stored = to_planes(data.pixels)
    seen = jnp.isfinite(stored)
    pixels = sensor.to_solver_units(jnp.where(seen, stored, 0), found, shared.response)
    weight = seen.astype(pixels.dtype) if data.weight is None else jnp.where(seen, to_planes(data.weight), 0)
    clipped, crushed = stored >= found.saturation, stored <= found.crush

    highlights = jnp.zeros_like(foreign)
    if not shared.solver.rebuilds_highlights:
        usable = (weight > 0) & ~foreign
        highlights = (
            sensor.find_saturated_highlights(
                jax.lax.stop_gradient(jnp.where(usable, pixels, jnp.inf)), clipped & usable
            )
            & usable
        )
    observation = Observation(
        from_planes(pixels, 3),
        data.psf,
        weight=from_planes(jnp.where(foreign | highlights, 0, weight), 3),
        clipped=from_planes(clipped, 3),
        crushed=from_planes(crushed, 3),
        noise=found.noise_model,
        noise_known=shared.noise_known,
        correlated=found.correlated,
        psf_error=found.psf_error,
        black=found.black,
    )
    restored = to_planes(shared.solver(observation, *([] if data.hint is None else [data.hint])).image)

    restored = jnp.maximum(restored, jnp.where(highlights, pixels, found.black))
    # A picture of one value has nothing to restore, and a grey one must stay grey; learned biases would disturb both.
    restored = jnp.where(jnp.all((pixels == 0) | ~seen), 0, restored)
    if len(pixels) == 3 and len(observation.blur.power) == 1:
        restored = jnp.where(jnp.all(pixels == pixels[:1]), restored.mean(0, keepdims=True), restored)
    restored = jnp.clip(sensor.to_stored_units(restored, found, shared.response), found.crush, found.white)
    return from_planes(jnp.where(as_it_was & (weight > 0), stored, restored), 3)


def whole(data: TileData) -> TileData:
    """In units that hold its brightest light. A hint is in the picture's own units, and serves only in those."""
    assert data.marks is not None
    hint = data.hint if data.hint is None or data.marks.excess == 1 else None
    return data._replace(statistics=data.statistics.in_units(0, data.marks.excess), hint=hint)


def dim_part(data: TileData) -> TileData:
    assert data.marks is not None
    marks, dim = data.marks._replace(foreign=data.marks.foreign | data.marks.glare), data.statistics.dim
    hint = data.hint if data.hint is None or dim.scale == 1 else None
    return data._replace(statistics=data.statistics.in_units(dim.median, dim.scale), marks=marks, hint=hint)


def joined(bright: Any, dim: Any, data: TileData, response: Response | None) -> Any:
    """The restoration of the dim part, but where the scene is bright, that of the whole."""
    assert data.marks is not None
    xp, found = namespace(bright, dim, data), data.statistics
    # The whole is restored to a share of its brightest light, which may be more than all the light of the dim part.
    least = sensor.to_stored_units(found.dim.darkest, found, response)
    return xp.where((data.marks.bright & ~data.marks.kept)[0, ..., None], xp.maximum(bright, least), dim)
