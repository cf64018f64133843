"""One tile, from stored values to stored values. Plain and traced calls both run this."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .. import sensor
from ..inverse import Observation
from ..optics import AbstractPSF, Measurements, from_planes, local_maximum, local_mean, to_planes
from ..sensor import Response, Statistics
from ..solvers import AbstractSolver
from ._problem import Problem, TileData


class Shared(NamedTuple):
    """What every tile of a picture has in common."""

    solver: AbstractSolver
    statistics: Statistics
    response: Response | None
    noise_known: bool
    find_foreign: bool

    @staticmethod
    def of(problem: Problem, solver: AbstractSolver) -> "Shared":
        known = problem.known
        return Shared(solver, problem.statistics, known.response, known.noise is not None, problem.find_foreign)


def solve(shared: Shared, data: TileData) -> Array:
    found, psf = shared.statistics, sensor.zoomed(data.psf, shared.statistics.psf_zoom)
    stored = to_planes(data.pixels)
    seen = jnp.isfinite(stored)
    pixels = sensor.to_solver_units(jnp.where(seen, stored, 0), found, shared.response)
    weight = jnp.where(seen, _given_weights(data, found.noise), 0).astype(pixels.dtype)
    clipped, crushed = stored >= found.saturation, stored <= found.crush

    foreign = as_it_was = jnp.zeros_like(seen[:1])
    if shared.find_foreign:
        foreign, as_it_was = _foreign(*jax.lax.stop_gradient((stored, pixels, weight, psf, found)))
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
        psf,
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
    restored = jnp.maximum(sensor.to_stored_units(restored, found, shared.response), found.crush)
    return from_planes(jnp.where(as_it_was & (weight > 0), stored, restored), 3)


def _given_weights(data: TileData, noise: Array) -> Array | float:
    weight = 1.0 if data.mask is None else jnp.nan_to_num(to_planes(data.mask))
    if data.noise_map is None:
        return weight
    deviation = to_planes(data.noise_map)
    known, noise = jnp.isfinite(deviation), noise + 1e-30
    return jnp.where(known, weight * (noise / jnp.maximum(jnp.where(known, deviation, 0), noise)) ** 2, 0)


def _foreign(stored: Array, pixels: Array, weight: Array, psf: AbstractPSF, found: Statistics) -> tuple[Array, Array]:
    """The pixels that are not of the scene, and those of them that are to come back as they were and not be filled in."""
    model, none = found.noise_model, jnp.zeros_like(stored[:1], bool)
    padding = jax.lax.cond(
        jnp.isfinite(found.padding).any(),
        lambda: sensor.is_padding(from_planes(stored, 3), found.padding)[None],
        lambda: none,
    )
    foreign = padding | sensor.find_overwhelming(
        jnp.where((weight > 0) & ~padding, pixels, 0), jnp.sqrt(model.typical())
    )
    weight = jnp.where(foreign, 0, weight)

    def search() -> Array:
        ends = {"clipped": stored >= found.saturation, "crushed": stored <= found.crush, "weight": weight}
        laid_out = Observation(
            from_planes(pixels, 3), psf, noise=1.0, **{name: from_planes(planes, 3) for name, planes in ends.items()}
        )
        data = Measurements(laid_out.pixels, laid_out.weight, laid_out.bound)
        return sensor.find_foreign(laid_out.blur, data, model, found.psf_error)[:, *laid_out.frame]

    foreign |= jax.lax.cond(
        sensor.any_suspect(jnp.where(weight > 0, pixels, jnp.nan), psf, model), search, lambda: none
    )

    def kept() -> Array:
        # However thin a frame is, it lies along the rim of the picture, where a dead column only ends.
        beyond = jnp.pad(~jnp.isfinite(stored[:1]), ((0, 0), (1, 1), (1, 1)), constant_values=True)
        on_rim = padding & local_maximum(beyond, 7)[:, 1:-1, 1:-1]
        return (on_rim & (local_mean(on_rim.astype(stored.dtype), 13) > 0.06)) | (foreign & sensor.in_crowd(foreign))

    return foreign, jax.lax.cond(foreign.any(), kept, lambda: none)
