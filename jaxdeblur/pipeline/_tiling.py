"""Cutting a picture into overlapping tiles of a few shapes, so that memory is bounded and compilations are shared."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from ..optics import fast_size, namespace

# Sides of a tile's FFT grid. Those past _USUAL_LIMIT are for long blurs, whose overlap would swamp a smaller tile.
_GRID_SIDES = (192, 384, 576, 768, 800, 960, 1152, 1536, 1920, 2304, 3072, 3840, 4608, 6144)
_USUAL_LIMIT = 960
_WORTH_HALVING, _SMALL_PICTURE = 200_000, 500_000


class Span(NamedTuple):
    """A tile along one axis: it reads [start, start + length), and its result is kept on [first, last)."""

    start: int
    length: int
    first: int
    last: int


class Tile(NamedTuple):
    rows: Span
    columns: Span

    @property
    def origin(self) -> tuple[int, int]:
        return self.rows.start, self.columns.start

    @property
    def kept_within(self) -> tuple[slice, ...]:
        return tuple(slice(span.first - span.start, span.last - span.start) for span in self)

    def cut(self, image: Array | np.ndarray, dtype: np.dtype, pedestal: float = 0.0) -> Array | np.ndarray:
        """This tile of (H, W, C) − `pedestal`, with NaN, which means unseen, beyond the picture."""
        part = image[tuple(slice(span.start, span.start + span.length) for span in self)]
        part = (part - pedestal if pedestal else part).astype(dtype)
        margins = [(0, span.length - have) for span, have in zip(self, part.shape, strict=False)]
        return namespace(part).pad(part, [*margins, (0, 0)], constant_values=np.nan)


def plan_tiles(shape: tuple[int, ...], psf_size: int, *, largest: int = _USUAL_LIMIT) -> list[Tile]:
    """Tiles of one shape that cover a picture. The shape depends on little but the PSF's size."""
    sides = shape[:2]
    if sides[0] * sides[1] <= _SMALL_PICTURE and max(sides) <= 1.2 * largest:
        spans = [[Span(0, _fast_length(side, psf_size), 0, side)] for side in sides]
        # Two tiles at once finish sooner than one, so long as they overlap little.
        longer = int(sides[1] > sides[0])
        if sides[0] * sides[1] > _WORTH_HALVING and sides[longer] > 15 * psf_size:
            spans[longer] = _halves(sides[longer], psf_size)
    else:
        spans = [_spans(side, psf_size, largest) for side in sides]
    return list(itertools.starmap(Tile, itertools.product(*spans)))


def join_tiles(tiles: list[Tile], parts: Iterator[Any]) -> Iterator[Any]:
    """From each tile's result, in the order of `plan_tiles`, to bands of the picture's rows from the top down."""
    rows, columns = (list(dict.fromkeys(spans)) for spans in zip(*tiles, strict=True))

    def strip() -> Any:
        pieces = list(_cross_faded(columns, parts, 1))
        return pieces[0] if len(pieces) == 1 else namespace(pieces).concatenate(pieces, 1)

    return _cross_faded(rows, (strip() for _ in rows), 0)


def _cross_faded(spans: list[Span], parts: Iterator[Any], axis: int) -> Iterator[Any]:
    """With an inexact PSF, neighbours disagree well inside their margins, and a plain cut would show as a line."""
    reach, tail = (spans[-1].first - spans[-1].start) // 2, None
    reach = min(reach, *((span.last - span.first) // 2 for span in spans))
    share = ((np.arange(2 * reach, dtype=np.float32) + 0.5) / max(2 * reach, 1)).reshape(-1, 1, 1).swapaxes(0, axis)
    for span, part in zip(spans, parts, strict=False):

        def between(first: int, last: int, part: Any = part, start: int = span.start) -> Any:
            return part[(slice(None),) * axis + (slice(first - start, last - start),)]

        if tail is not None:
            yield tail + share * (between(span.first - reach, span.first + reach) - tail)
        yield between(span.first + reach * (span.first > 0), span.last - reach * (span != spans[-1]))
        tail = between(span.last - reach, span.last + reach)


def _fast_length(length: int, psf_size: int) -> int:
    return fast_size(length + psf_size - 1) - psf_size + 1


def _margin(psf_size: int) -> int:
    """A tile's edge is a frame's edge to the solver, and the uncertainty that it brings fades within a PSF."""
    return 4 * ((3 * psf_size // 4 + 10) // 4)


def _halves(side: int, psf_size: int) -> list[Span]:
    middle, margin = side // 8 * 4, _margin(psf_size)
    length = _fast_length(side - middle + margin, psf_size)
    return [Span(0, length, 0, middle), Span(middle - margin, length, middle, side)]


def _spans(side: int, psf_size: int, largest: int) -> list[Span]:
    margin = _margin(psf_size)

    def layout(grid: int) -> tuple[int, int]:
        """How many tiles of this grid cover the side, and the step between them."""
        length = grid - psf_size + 1
        step = max((length - 2 * margin) // 4 * 4, 4)
        return 1 + max(math.ceil((side - length) / step), 0), step

    grids = [grid for grid in _GRID_SIDES if psf_size + min(side, 2 * margin) < grid <= max(largest, 7 * psf_size)]
    # Of two layouts that cover as much, the one with smaller tiles is faster, by up to a quarter or so.
    grid = min(grids, key=lambda grid: (layout(grid)[0] * grid, grid))
    count, step = layout(grid)
    edges = [0, *(n * step + margin for n in range(1, count)), side]
    return [Span(n * step, grid - psf_size + 1, edges[n], edges[n + 1]) for n in range(count)]
