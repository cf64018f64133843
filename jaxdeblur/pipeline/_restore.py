"""Running a solver over a picture: normalise each tile, weigh its pixels, solve, and put the tiles together."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..devices import overlapped, spread
from ..optics import (
    NOISE_FLOOR,
    Caution,
    Observation,
    find_lamps,
    find_outliers,
    float_dtype,
    is_concrete,
    kernel_shape,
    to_planes,
    with_extra_noise,
    without_halos,
)
from ..solvers import AbstractSolver
from ._problem import Problem, TileData
from ._survey import CLIPPING_BAND, Survey
from ._tiling import Tile, plan_tiles

Progress = Callable[[int, int], None]
"""Called with the tiles done and the tiles in all."""


class _Shared(NamedTuple):
    """What every tile of a picture has in common."""

    solver: AbstractSolver
    survey: Survey
    noise_known: bool
    caution: Caution | None

    @staticmethod
    def of(problem: Problem, solver: AbstractSolver) -> "_Shared":
        caution = jax.tree.map(np.float32, problem.caution)
        return _Shared(solver, problem.survey, problem.noise is not None, caution)


def restore_tile(problem: Problem, solver: AbstractSolver, data: TileData) -> Array:
    return _solve_one(_Shared.of(problem, solver), data)


def restore(
    problem: Problem,
    solver: AbstractSolver,
    *,
    hint: Callable[[Tile, TileData], Any] | None = None,
    progress: Progress | None = None,
) -> Array | np.ndarray:
    """The restored picture, in its own units. Only a few tiles are in memory at a time."""
    tiles = plan_tiles(problem.image.shape, kernel_shape(problem.psf)[0])
    shared = _Shared.of(problem, solver)

    def prepare(tile: Tile) -> TileData:
        data = problem.cut(tile)
        return data if hint is None else data._replace(hint=hint(tile, data))

    if len(tiles) == 1:
        solved = _solve_one(shared, prepare(tiles[0]))
        return (np.asarray(solved) if is_concrete(solved) else solved)[tiles[0].kept_within]
    if not is_concrete(solver, vars(problem)):
        batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), *map(prepare, tiles))
        solved = jax.lax.map(jax.checkpoint(lambda data: _solve(shared, data)), batch)
        rows = itertools.groupby(enumerate(tiles), lambda pair: pair[1].rows)
        return jnp.vstack([jnp.hstack([solved[n][tile.kept_within] for n, tile in row]) for _, row in rows])

    result = np.empty(problem.image.shape, float_dtype(problem.image))

    def finish(group: list[Tile]) -> int:
        for tile, part in zip(group, _solve_on_devices(shared, [prepare(tile) for tile in group]), strict=True):
            result[tile.kept] = part[tile.kept_within]
        return len(group)

    devices = jax.local_device_count()
    groups = [tiles[start : start + devices] for start in range(0, len(tiles), devices)]
    for done in itertools.accumulate(overlapped(finish, groups)):
        if progress is not None:
            progress(done, len(tiles))
    return result


def _solve_on_devices(shared: _Shared, items: list[TileData]) -> list[np.ndarray]:
    """One tile on each device. Hints vary in kind and shape, and only tiles that are alike can share a batch."""
    devices = jax.local_device_count()
    if devices == 1:
        return [np.asarray(_solve_one(shared, data)) for data in items]
    kinds = [(jax.tree.structure(data), *map(np.shape, jax.tree.leaves(data))) for data in items]
    solved = {}
    for kind in dict.fromkeys(kinds):
        alike = [n for n, other in enumerate(kinds) if other == kind]
        batch = jax.tree.map(lambda *leaves: np.stack(leaves), *(items[n] for n in np.resize(alike, devices)))
        solved.update(zip(alike, np.asarray(_solve_many(shared, batch)), strict=False))
    return [solved[n] for n in range(len(items))]


def _solve(shared: _Shared, data: TileData) -> Array:
    found = shared.survey
    seen = jnp.isfinite(data.pixels)
    pixels = (jnp.where(seen, data.pixels, found.offset) - found.offset) / found.scale
    noise = jnp.maximum(found.disturbance / found.scale, NOISE_FLOOR)
    weight = _weights(data, jnp.where(seen, pixels, jnp.nan), noise, found.scale)
    clipped = (weight > 0) & (data.pixels >= found.saturation - CLIPPING_BAND * found.scale)
    lamps = False
    if not shared.solver.restores_lamps:
        lamps = find_lamps(jnp.where(weight > 0, pixels, jnp.inf), clipped) & (weight > 0)
    observation = Observation(
        pixels,
        data.psf,
        weight=jnp.where(lamps, 0, weight),
        clipped=clipped,
        noise=noise,
        noise_known=shared.noise_known,
        doubt=found.doubt if shared.caution is None else 1.0,
    )
    restored = _run(shared, observation, data.hint)
    restored = jnp.where(lamps, jnp.maximum(restored, pixels), restored)
    # A picture of one value has nothing to restore, and a grey one must stay grey; learned biases would disturb both.
    restored = jnp.where(jnp.all(pixels == 0), 0, restored)
    if pixels.shape[-1] == 3 and len(observation.blur.power) == 1:
        restored = jnp.where(jnp.all(pixels == pixels[..., :1]), restored.mean(-1, keepdims=True), restored)
    return restored * found.scale + found.offset


def _weights(data: TileData, pixels: Array, noise: Array, scale: Array) -> Array:
    """By the noise map, and by the mask or else the outliers. `pixels` and `noise` are in units of `scale`."""
    weight, local_noise = jnp.isfinite(pixels).astype(pixels.dtype), noise
    if data.noise_map is not None:
        known = jnp.isfinite(data.noise_map)
        local_noise = jnp.maximum(jnp.where(known, data.noise_map, 0) / scale, noise)
        weight, local_noise = jnp.where(known, weight * (noise / local_noise) ** 2, 0), to_planes(local_noise)
    if data.mask is not None:
        return weight * jnp.nan_to_num(data.mask)
    return jnp.where(jnp.moveaxis(find_outliers(to_planes(pixels), data.psf, local_noise), 0, -1), 0, weight)


def _run(shared: _Shared, observation: Observation, hint: Any) -> Array:
    hints = [] if hint is None else [hint]
    if shared.caution is None:
        return shared.solver(observation, *hints).image
    deviation = shared.caution.deviation(observation)
    return without_halos(shared.solver(with_extra_noise(observation, deviation), *hints).image, observation, deviation)


_solve_one = eqx.filter_jit(_solve)
_solve_many = eqx.filter_jit(lambda shared, batch: spread(_solve, shared, batch))
