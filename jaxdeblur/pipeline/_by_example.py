"""Restoring with examples: choose and place them once for the picture, then turn them into a hint for each tile."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from .. import matching
from ..estimation import edge_softness, rescaled
from ..optics import prepare_psf
from ..priors import Guide, LocalPriors
from ..sensor import Known, estimate_noise
from ..solvers import LocalEPLL
from ._checks import checked_picture
from ._methods import choose
from ._problem import Problem, TileData
from ._restore import Progress, restore, restore_tile
from ._tiling import Tile

SHORTLIST = 6
"""The most examples that are aligned or indexed. With more, thumbnails choose among them."""

_SMALLEST = 32
_MOST_INDEXED_PIXELS = 12e6


@dataclasses.dataclass
class Example:
    index: int
    picture: np.ndarray
    """Normalised brightness."""
    placement: matching.Placement
    softness: float
    served: list[float] = dataclasses.field(default_factory=list)
    """Pixels for which it was used, an entry a tile: tiles run in threads, so they cannot share a sum."""


def restore_by_example(
    problem: Problem,
    solver: Any,
    examples: Sequence[ArrayLike],
    *,
    channel: tuple[int, int] | None,
    progress: Progress | None,
) -> tuple[np.ndarray, list[tuple[float, str]]]:
    """The restored picture, and for each example the share of the frame that it served and a note.

    `channel` is (which, of how many) if the picture is one of several; examples with as many give that one alone.
    """
    shape = problem.image.shape
    chosen, notes = place_examples(problem, examples, channel)

    if solver.uses_examples == "local priors" and chosen:
        pixels = _MOST_INDEXED_PIXELS / len(chosen)
        pictures = [example.picture for example in chosen]
        index = matching.CropIndex([matching.shrunk(p, max(p.shape) * (pixels / p.size) ** 0.5)[0] for p in pictures])

        def hint(tile: Tile, data: TileData) -> Any:
            return _local_priors(problem, solver, index, chosen, tile, data)
    else:

        def hint(tile: Tile, data: TileData) -> Any:
            placed = any(example.placement.found for example in chosen)
            return _guide(problem, chosen, tile, data, _first(problem, solver, data)) if placed else None

    restored = restore(problem, solver, hint=hint, progress=progress)
    uses = [(0.0, note or "it does not match the photo") for note in notes]
    for example in chosen:
        if (share := sum(example.served) / (shape[0] * shape[1])) >= 0.005:
            uses[example.index] = (float(share), "used")
    return np.asarray(restored), uses


def place_examples(
    problem: Problem, examples: Sequence[ArrayLike], channel: tuple[int, int] | None = None
) -> tuple[list[Example], list[str]]:
    """The examples worth using, and for every example why it is not, or nothing."""
    if min(problem.image.shape[:2]) < _SMALLEST:
        return [], ["the photo is too small to match"] * len(examples)
    notes, indices = ["others match better"] * len(examples), range(len(examples))
    overview, to_photo = _rough_overview(problem)
    if len(examples) > SHORTLIST:
        indices = matching.shortlist(overview, (_read(examples, index, channel) for index in indices), SHORTLIST)
    pictures = {}
    for index in indices:
        picture, response = _read(examples, index, channel), problem.known.response
        if response is not None:
            picture = response.for_type(picture.dtype).to_light(picture)
        picture = matching.normalised(matching.brightness(picture))
        notes[index] = _reason_to_skip(picture, problem)
        if not notes[index]:
            pictures[index] = picture
    chosen, reach = [], max(problem.image.shape[:2])
    blurriness = _softness(matching.normalised(matching.brightness(np.asarray(problem.image))), 1)
    for (index, picture), placement in zip(
        pictures.items(), matching.locate(overview, to_photo, pictures.values()), strict=True
    ):
        softness = _softness(picture, placement.zoom or max(picture.shape) / reach)
        if softness > max(0.7, 0.6 * blurriness):
            notes[index] = "it is blurred too"
        else:
            chosen.append(Example(index, picture, placement, softness))
    return chosen, notes


def _softness(picture: np.ndarray, zoom: float) -> float:
    """In the photo's pixels, which are `zoom` times the size of this picture's. 0 if it has no edges."""
    reduced, to_full = matching.shrunk(picture, min(max(picture.shape) / max(zoom, 1), 2000))
    return float(np.nan_to_num(edge_softness(reduced, float(estimate_noise(reduced)))) * to_full[0, 0] / max(zoom, 1))


def _read(examples: Sequence[ArrayLike], index: int, channel: tuple[int, int] | None) -> np.ndarray:
    picture = np.asarray(checked_picture(examples[index], f"example {index}"))
    return picture[..., channel[0]] if channel is not None and picture.shape[2:] == channel[1:] else picture


def _rough_overview(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """A quick restoration of the brightness, at a size that suits feature matching, and the map to the photo."""
    small, to_photo = matching.shrunk(np.asarray(problem.image), matching.OVERVIEW)
    kernel, zoom = problem.psf.mean_kernel(), to_photo[0, 0]
    kernel = rescaled(kernel, 1 / zoom, 2 * int(np.ceil(len(kernel) // 2 / zoom)) + 1)
    rough = Problem(
        matching.brightness(small)[..., None],
        Known(prepare_psf(kernel, kernel.shape), psf_error=problem.statistics.psf_error),
        find_foreign=False,
    )
    return np.asarray(restore(rough, choose("wiener")))[..., 0], to_photo


def _reason_to_skip(picture: np.ndarray, problem: Problem) -> str:
    """Why an example is of no use, or nothing. `picture` is its normalised brightness."""
    if min(picture.shape) < _SMALLEST:
        return "it is too small to match"
    if not picture.any():
        return "it is blank"
    if picture.shape == problem.image.shape[:2]:
        sample = np.s_[:: max(len(picture) // 64, 1)]
        ours, theirs = (
            matching.normalised(matching.brightness(np.asarray(p[sample]))) for p in (problem.image, picture)
        )
        if np.abs(ours - theirs).mean() < 0.002:
            return "it is the input itself"
    if estimate_noise(picture) > max(0.03, 1.5 * problem.statistics.noise_model.typical() ** 0.5):
        return "it is noisier than the photo"
    return ""


def _first(problem: Problem, solver: Any, data: TileData) -> np.ndarray:
    """The normalised brightness of a restoration without examples, which they are matched to."""
    return matching.brightness(problem.normalised(restore_tile(problem, solver, data)))


def _guide(problem: Problem, examples: list[Example], tile: Tile, data: TileData, first: np.ndarray) -> Guide | None:
    photo = matching.brightness(problem.normalised(data.pixels))
    kernel = data.psf.mean_kernel().astype(np.float32)
    owners, alignments = [], []
    for example in examples:
        for alignment in matching.align(example.picture, example.placement, tile.origin, first, photo, kernel):
            owners.append(example)
            alignments.append(alignment)
    if not alignments:
        return None
    noise = problem.effective_noise() / problem.image.shape[2] ** 0.5
    guide, shares = matching.blend(alignments, first, photo, kernel, max(noise, 1e-3))
    for example, share in zip(owners, shares, strict=True):
        example.served.append(float(share[tile.kept_within].sum()))
    return guide if shares.any() else None


def _local_priors(
    problem: Problem, solver: LocalEPLL, index: matching.CropIndex, examples: list[Example], tile: Tile, data: TileData
) -> LocalPriors:
    height, width = (min(span.length, side - span.start) for span, side in zip(tile, problem.image.shape, strict=False))
    first = _first(problem, solver.epll if solver.additions else choose("wiener"), data)
    neighbours = index.nearest(first[:height, :width], solver.neighbours)
    local = matching.learn_local_priors(solver, index, first[:height, :width], neighbours)
    counts = np.bincount(neighbours.views.ravel() * len(examples) // len(index.views), minlength=len(examples))
    for example, count in zip(examples, counts, strict=True):
        example.served.append(float(count / counts.sum() * np.prod([span.last - span.first for span in tile])))
    if not solver.additions:
        return local
    # These examples have been credited already, so copies of them make the guide.
    copies = [dataclasses.replace(example, served=[]) for example in examples]
    return dataclasses.replace(local, guide=_guide(problem, copies, tile, data, first))
