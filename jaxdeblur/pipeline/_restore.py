"""Running a solver over a picture: cut it into tiles, solve each, and put them together."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..devices import compiled_for_few_shapes, overlapped, resident, spread
from ..optics import float_dtype, is_concrete, when
from ..solvers import AbstractSolver
from ._foreign import marked
from ._problem import Problem, TileData
from ._solve import Shared, dim_part, joined, solve, whole
from ._tiling import Tile, join_tiles, plan_tiles

Progress = Callable[[int, int], None]
"""Called with the tiles done and the tiles in all."""

_solve_one = compiled_for_few_shapes(solve)
_solve_many = compiled_for_few_shapes(functools.partial(spread, solve))


def share_of(progress: Progress | None, part: int, parts: int) -> Progress | None:
    """For one of several equal `parts` of the work."""
    return progress and (lambda done, total: progress(part * total + done, parts * total))


def restore_tile(problem: Problem, solver: AbstractSolver, data: TileData) -> Array:
    return _solve_one(Shared.of(problem, solver), data)


def restore(
    problem: Problem,
    solver: AbstractSolver,
    *,
    hint: Callable[[Tile, TileData], Any] | None = None,
    progress: Progress | None = None,
) -> Array | np.ndarray:
    """The restored picture, less its pedestal. Only a few tiles are in memory at a time."""
    tiles, shared = plan_tiles(problem.image.shape, problem.psf.sides[0]), Shared.of(problem, solver)
    # Inside a caller's jit even concrete arguments give traced results.
    if not is_concrete(solver, vars(problem), jnp.zeros(())):
        return _restore_traced(problem, shared, tiles)
    shared = resident(shared) if len(tiles) > 1 else shared

    def prepare(tile: Tile) -> TileData:
        data = marked(problem, problem.cut(tile))
        return data if hint is None else data._replace(hint=hint(tile, data))

    def finish(group: list[Tile]) -> list[np.ndarray]:
        items = [prepare(tile) for tile in group]
        return [
            joined(part, np.asarray(_solve_one(shared, dim_part(data))), data, shared.response)
            if data.marks is not None and data.marks.glare.any()
            else part
            for data, part in zip(items, _solve_on_devices(shared, list(map(whole, items))), strict=True)
        ]

    def solved() -> Iterator[np.ndarray]:
        devices = jax.local_device_count()
        groups = [tiles[start : start + devices] for start in range(0, len(tiles), devices)]
        for done, part in enumerate(itertools.chain.from_iterable(overlapped(finish, groups)), 1):
            if progress is not None:
                progress(done, len(tiles))
            yield part

    result, top = np.empty(problem.image.shape, float_dtype(problem.image)), 0
    for band in join_tiles(tiles, solved() if len(tiles) > 1 else iter(finish(tiles))):
        result[top : top + len(band)], top = band, top + len(band)
    return result


def _restore_traced(problem: Problem, shared: Shared, tiles: list[Tile]) -> Array:
    """The same steps as loops, in which the solver is compiled once."""

    def stacked(items: Iterable[TileData]) -> TileData:
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *items)

    def solve_if(case: tuple[Array, TileData]) -> Array:
        return when(case[0], lambda: solve(shared, case[1]), lambda: jnp.zeros_like(case[1].pixels))

    def finish(data: TileData) -> Array:
        data = marked(problem, data)
        if not problem.find_foreign:
            return solve(shared, data)
        assert data.marks is not None
        glare = data.marks.glare.any()
        bright, dim = jax.lax.map(solve_if, (jnp.stack([True, glare]), stacked([whole(data), dim_part(data)])))
        return jnp.where(glare, joined(bright, dim, data, shared.response), bright)

    if len(tiles) == 1:
        return finish(problem.cut(tiles[0]))[tiles[0].kept_within]
    solved = jax.lax.map(jax.checkpoint(finish), stacked(map(problem.cut, tiles)))
    return jnp.vstack(list(join_tiles(tiles, iter(solved))))


def _solve_on_devices(shared: Shared, items: list[TileData]) -> list[np.ndarray]:
    """One tile on each device. Hints vary in kind and shape, and only tiles that are alike can share a batch."""
    devices = jax.local_device_count()
    if devices == 1 or len(items) == 1:
        return [np.asarray(_solve_one(shared, data)) for data in items]
    kinds = [(jax.tree.structure(data), *map(np.shape, jax.tree.leaves(data))) for data in items]
    solved = {}
    for kind in dict.fromkeys(kinds):
        alike = [n for n, other in enumerate(kinds) if other == kind]
        batch = jax.tree.map(lambda *leaves: np.stack(leaves), *(items[n] for n in np.resize(alike, devices)))
        solved.update(zip(alike, np.asarray(_solve_many(shared, batch)), strict=False))
    return [solved[n] for n in range(len(items))]
