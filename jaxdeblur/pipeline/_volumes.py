"""Restoring a volume: measured as a pile of pictures, and solved in overlapping 3-D tiles."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import sensor
from ..devices import compiled_for_few_shapes, overlapped, resident, spread
from ..inverse import Observation
from ..optics import Shape, VolumePSF, as_psf, fast_size, feather, float_dtype, is_concrete, namespace
from ..sensor import Known, Statistics
from ..solvers import AbstractSolver
from . import _checks as checks
from ._foreign import marked
from ._problem import Problem, TileData
from ._restore import Progress
from ._result import Result

_MOST_VOXELS = 7_000_000
"""Of a tile's grid. A solver needs about 100 bytes for each, and two tiles are solved at once."""
_OVERLAP = 24
"""A tile's face is a frame's to the solver, and the uncertainty that it brings fades within the PSF's core."""

Box = tuple[slice, ...]


class _Tile(NamedTuple):
    voxels: Any
    weight: Any
    kept: Any
    """The foreign voxels that come back as they were."""


class _Shared(NamedTuple):
    solver: AbstractSolver
    psf: VolumePSF
    statistics: Statistics
    noise_known: bool


def restore_volume(
    volume: Any, psf: VolumePSF, given: Known, solver: AbstractSolver, find_foreign: bool, progress: Progress | None
) -> Result:
    """Of (Z, Y, X) in linear light. Maps in `given` have that shape, or a plane's."""
    shape, width = volume.shape, volume.shape[2]

    def piled(value: Any) -> Any:
        if value is None or isinstance(value, sensor.Noise) or np.shape(value) not in (shape, shape[1:]):
            return value
        value = checks.real_array(value, "a map")
        return namespace(value).broadcast_to(value, shape).reshape(-1, width)

    error = sensor.VOLUME_PSF_ERROR if given.psf_error is None else given.psf_error
    known = given._replace(noise=piled(given.noise), mask=piled(given.mask), psf_error=error)
    pile = checks.checked_problem(checks.checked_picture(piled(volume), "the volume"), known, None, find_foreign)
    pile = pile.knowing(psf=as_psf(psf.in_focus()))
    found = pile.statistics
    # A fluorescent specimen gives no negative light, whether or not the stack shows its gain.
    xp = namespace(found)
    found = found._replace(black=xp.where(xp.isfinite(found.black), found.black, found.dim.darkest))
    shared, boxes = _Shared(solver, psf, found, given.noise is not None), plan_boxes(shape, psf.margins)

    def cut(box: Box) -> _Tile:
        def part(value: Any) -> Any:
            return value.reshape(shape)[box]

        voxels = part(pile.image)
        voxels = (voxels - pile.pedestal if pile.pedestal else voxels).astype(float_dtype(voxels))
        weight = pile.weights(lambda value: part(value).astype(voxels.dtype))
        return _without_foreign(
            pile, _Tile(voxels, np.ones((1, 1, 1), voxels.dtype) if weight is None else weight, None)
        )

    if is_concrete(solver, psf, vars(pile), jnp.zeros(())):
        restored = np.zeros(shape, np.result_type(volume.dtype, np.float32))
        for done, (box, part) in enumerate(zip(boxes, _solve_all(shared, cut, boxes), strict=True), 1):
            restored[box] += part * _share(box, boxes, shape) if len(boxes) > 1 else part
            if progress is not None and len(boxes) > 1:
                progress(done, len(boxes))
    else:
        tiles = jax.tree.map(lambda *leaves: jnp.stack(leaves), *map(cut, boxes))
        parts = jax.lax.map(jax.checkpoint(functools.partial(_solve, shared)), tiles)
        restored = jnp.zeros(shape, parts.dtype)
        for box, part in zip(boxes, parts, strict=True):
            restored = restored.at[box].add(part * _share(box, boxes, shape))
    restored += pile.pedestal
    return Result.of(pile, restored, psf.public(), found, ())


def plan_boxes(shape: Shape, margins: Shape) -> list[Box]:
    """Tiles of one shape that cover a volume with the least work."""

    def length(side: int, count: int, margin: int) -> int:
        return min(fast_size(math.ceil((side - _OVERLAP) / count) + _OVERLAP + margin) - margin, side)

    def voxels(counts: tuple[int, ...]) -> int:
        return math.prod(fast_size(length(*each) + each[2]) for each in zip(shape, counts, margins, strict=True))

    choices = [range(1, side // (2 * _OVERLAP) + 2) for side in shape]
    # Of the counts that give tiles of one length, only the least is any use.
    choices = [
        {length(side, count, margin): count for count in reversed(counts)}.values()
        for side, counts, margin in zip(shape, choices, margins, strict=True)
    ]
    counts = min(
        itertools.product(*choices), key=lambda each: (max(voxels(each), _MOST_VOXELS), math.prod(each) * voxels(each))
    )
    spans = [
        [slice(start, start + size) for start in np.linspace(0, side - size, count).round().astype(int).tolist()]
        for side, count, size in zip(shape, counts, map(length, shape, counts, margins, strict=True), strict=True)
    ]
    return list(itertools.product(*spans))


def _share(box: Box, boxes: list[Box], shape: Shape) -> np.ndarray:
    """A tile's weights, which sum to one with its neighbours'."""

    def along(axis: int) -> np.ndarray:
        total, side = np.zeros(shape[axis], np.float32), shape[axis : axis + 1]
        for start, stop in {(other[axis].start, other[axis].stop) for other in boxes}:
            total[start:stop] += feather((slice(start, stop),), side, _OVERLAP) ** 2
        return feather(box[axis : axis + 1], side, _OVERLAP) ** 2 / total[box[axis]]

    return functools.reduce(np.multiply.outer, map(along, range(len(shape))))


def _without_foreign(pile: Problem, tile: _Tile) -> _Tile:
    """A camera's faults are at one place in every plane, where a specimen's finest details are in a few."""
    xp, found = namespace(tile, pile.statistics), pile.statistics
    padding = sensor.is_padding(tile.voxels[..., None], found.padding) & pile.find_foreign
    seen = xp.isfinite(tile.voxels) & ~padding & (tile.weight > 0)
    counts = seen.sum(0, dtype=tile.voxels.dtype)
    mean = xp.where(counts > 0, xp.where(seen, tile.voxels, 0).sum(0) / xp.maximum(counts, 1), np.nan)
    marks = marked(pile, TileData(mean[..., None], pile.psf, None, found)).marks
    assert marks is not None
    return _Tile(
        tile.voxels, xp.where(marks.foreign | padding, 0, tile.weight), (marks.kept | padding) & (tile.weight > 0)
    )


def _solve(shared: _Shared, tile: _Tile) -> Array:
    found, seen = shared.statistics, jnp.isfinite(tile.voxels)
    voxels = sensor.to_solver_units(jnp.where(seen, tile.voxels, 0), found, None)
    observation = Observation(
        voxels,
        shared.psf,
        weight=jnp.where(seen, tile.weight, 0),
        clipped=tile.voxels >= found.saturation,
        crushed=tile.voxels <= found.crush,
        noise=found.noise_model,
        noise_known=shared.noise_known,
        correlated=found.correlated,
        psf_error=found.psf_error,
        black=found.black,
    )
    restored = jnp.maximum(shared.solver(observation).image, found.black)
    # A volume of one value has nothing to restore, and learned biases would disturb it.
    restored = jnp.where(jnp.all((voxels == 0) | ~seen), 0, restored)
    return jnp.where(tile.kept, tile.voxels, sensor.to_stored_units(restored, found, None))


_solve_one = compiled_for_few_shapes(_solve)
_solve_many = compiled_for_few_shapes(functools.partial(spread, _solve))


def _solve_all(shared: _Shared, cut: Any, boxes: list[Box]) -> Iterator[np.ndarray]:
    """One tile on each device at a time."""
    devices, shared = jax.local_device_count(), resident(shared)

    def solve_group(group: list[Box]) -> Any:
        tiles = list(map(cut, group))
        if len(tiles) == 1:
            return [np.asarray(_solve_one(shared, tiles[0]))]
        batch = jax.tree.map(lambda *leaves: np.stack(leaves), *(tiles[n % len(tiles)] for n in range(devices)))
        return np.asarray(_solve_many(shared, batch))[: len(tiles)]

    groups = [boxes[start : start + devices] for start in range(0, len(boxes), devices)]
    return itertools.chain.from_iterable(overlapped(solve_group, groups))
