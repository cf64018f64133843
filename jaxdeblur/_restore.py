"""Running a solver over a picture: normalise each tile, weigh its pixels, solve, and put the tiles together."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ._devices import spread
from ._survey import CLIPPING_BAND, Survey
from ._tiling import Tile, nodes_for, plan_tiles
from .optics import NOISE_FLOOR, PSF, Observation, find_outliers, float_dtype, is_concrete, kernel_shape, to_planes
from .solvers import AbstractSolver

Progress = Callable[[int, int], None]
"""Called with the tiles done and the tiles in all."""

_GLARE = 0.02


class TileData(NamedTuple):
    pixels: Any
    psf: Any
    noise_map: Any
    mask: Any
    hint: Any = None
    """What the solver reads besides the observation: a guide, or local priors."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """A checked picture (H, W, C) of one channel or three, with all that is known about it."""

    image: Array | np.ndarray
    psf: PSF
    survey: Survey
    noise_known: bool = False
    noise_map: Array | np.ndarray | None = None
    mask: Array | np.ndarray | None = None
    psf_estimated: bool = False

    def cut(self, tile: Tile) -> TileData:
        dtype, shape = float_dtype(self.image), self.image.shape
        noise_map, mask = (None if plane is None else tile.cut(plane, dtype) for plane in (self.noise_map, self.mask))
        return TileData(
            tile.cut(self.image, dtype), tile.psf(self.psf, shape, nodes_for(self.psf, tile, shape)), noise_map, mask
        )

    def solve(self, solver: AbstractSolver, data: TileData) -> Array:
        return _solve_one((solver, self.survey, self.noise_known, self.psf_estimated), data)


def restore(
    problem: Problem,
    solver: AbstractSolver,
    *,
    hint: Callable[[Tile, TileData], Any] | None = None,
    tiles: list[Tile] | None = None,
    progress: Progress | None = None,
) -> Array | np.ndarray:
    """The restored picture, in its own units. Outside a JAX transformation, one tile a device is in memory at a time."""
    tiles = tiles or plan_tiles(problem.image.shape, kernel_shape(problem.psf)[0])
    shared = (solver, problem.survey, problem.noise_known, problem.psf_estimated)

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
        return jnp.concatenate(
            [jnp.concatenate([solved[n][tile.kept_within] for n, tile in row], 1) for _, row in rows]
        )

    result = np.empty(problem.image.shape, float_dtype(problem.image))
    # Hints differ in kind and shape from tile to tile, so those tiles cannot share a batch.
    devices = jax.local_device_count() if hint is None else 1
    for done in range(0, len(tiles), devices):
        group = tiles[done : done + devices]
        data = [prepare(tile) for tile in group]
        if devices == 1:
            solved = [_solve_one(shared, data[0])]
        else:
            data += data[-1:] * (devices - len(data))
            solved = np.asarray(_solve_many(shared, jax.tree.map(lambda *leaves: np.stack(leaves), *data)))
        for tile, part in zip(group, solved, strict=False):
            result[tile.kept] = np.asarray(part)[tile.kept_within]
        if progress is not None:
            progress(done + len(group), len(tiles))
    return result


def _solve(shared: tuple[AbstractSolver, Survey, bool, bool], data: TileData) -> Array:
    solver, (offset, scale, _, saturation, noise, doubt), noise_known, psf_estimated = shared
    seen = jnp.isfinite(data.pixels)
    raw = jnp.where(seen, data.pixels, offset)
    pixels, noise = (raw - offset) / scale, jnp.maximum(noise / scale, NOISE_FLOOR)
    weight, local_noise = seen.astype(pixels.dtype), noise
    if data.noise_map is not None:
        known = jnp.isfinite(data.noise_map)
        local_noise = jnp.maximum(jnp.where(known, data.noise_map, 0) / scale, noise)
        weight, local_noise = jnp.where(known, weight * (noise / local_noise) ** 2, 0), to_planes(local_noise)
    if data.mask is None:
        outliers = find_outliers(to_planes(jnp.where(seen, pixels, jnp.nan)), data.psf, local_noise)
        weight = jnp.where(jnp.moveaxis(outliers, 0, -1), 0, weight)
    else:
        weight = jnp.where(seen, weight * jnp.nan_to_num(data.mask), 0)
    clipped = (weight > 0) & (raw >= saturation - CLIPPING_BAND * scale)
    if psf_estimated:
        # Beside a clipped light, errors in the PSF and the camera's tone curve are magnified. Distrust stops the ringing.
        glare = _GLARE * jnp.minimum(_local_mean(clipped.any(-1).astype(pixels.dtype), 31), 0.05)[..., None]
        weight, doubt = weight * noise**2 / (noise**2 + glare), jnp.ones_like(doubt)
    observation = Observation(
        pixels, data.psf, weight=weight, clipped=clipped, noise=noise, noise_known=noise_known, doubt=doubt
    )
    hints = () if data.hint is None else (data.hint,)
    restored = solver(observation, *hints).image
    # A picture of one value has nothing to restore, and a grey one must stay grey; learned biases would disturb both.
    restored = jnp.where(jnp.all(pixels == 0), 0, restored)
    if pixels.shape[-1] == 3:
        restored = jnp.where(
            jnp.all(pixels == pixels[..., :1]) & (len(observation.blur.power) == 1),
            restored.mean(-1, keepdims=True),
            restored,
        )
    return restored * scale + offset


def _local_mean(plane: Array, side: int) -> Array:
    for window in (side, 1), (1, side):
        plane = jax.lax.reduce_window(plane / side, 0.0, jax.lax.add, window, (1, 1), "SAME")
    return plane


_solve_one = eqx.filter_jit(_solve)
_solve_many = eqx.filter_jit(lambda shared, batch: spread(_solve, shared, batch))
