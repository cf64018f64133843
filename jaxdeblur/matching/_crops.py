"""Sun §4: each crop of the photo finds its nearest example crops by HOG, and learns a prior from them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from ..devices import spread
from ..priors import CROP, GMM, LocalPriors
from ..solvers import LocalEPLL
from ._pictures import smoothed

SCALES, DEGREES = (1.0, 0.9, 0.8), (0.0, -3.0, 3.0)
_STEP = 8
"""Example crops start every so many pixels."""
_CELL, _ORIENTATIONS = 16, 12
_CROPS_PER_CALL = 16


class Neighbours(NamedTuple):
    """For each crop of the photo, its nearest example crops, nearest first."""

    views: np.ndarray
    corners: np.ndarray
    edges: np.ndarray
    """Canny edge pixels in all the neighbours together."""


class CropIndex:
    """The HOG descriptor of every crop of the examples, at three scales and three rotations.

    The examples are normalised brightness.
    """

    def __init__(self, examples: Sequence[np.ndarray]) -> None:
        self.views = [_view(example, scale, degrees) for example in examples for scale in SCALES for degrees in DEGREES]
        descriptors, places, edges = [], [], []
        for index, view in enumerate(self.views):
            described = _describe(view, _STEP)
            corners = _STEP * np.indices(described.shape[:2]).reshape(2, -1).T
            outline = cv2.Canny(np.clip(255 * view + 128, 0, 255).astype(np.uint8), 60, 150) // 255
            counts = cv2.boxFilter(outline, cv2.CV_32F, (CROP, CROP), anchor=(0, 0), normalize=False)
            descriptors.append(described.reshape(len(corners), -1))
            places.append(np.column_stack([np.full(len(corners), index), corners]))
            edges.append(counts[corners[:, 0], corners[:, 1]])
        self.descriptors, self.places, self.edges = map(np.concatenate, (descriptors, places, edges))

    def nearest(self, first: np.ndarray, count: int) -> Neighbours:
        """The neighbours of the half-overlapping crops of a rough restoration, as (rows, columns, …)."""
        queries = _describe(_whole_crops(first), CROP // 2)
        found = []
        for row in queries:
            similarity = row @ self.descriptors.T
            # The few that beat the count-th best of the groups' maxima are all that need sorting.
            groups = np.maximum.reduceat(similarity, np.arange(0, similarity.shape[1], 64), 1)
            cutoffs = np.sort(groups)[:, -count] if groups.shape[1] >= count else np.full(len(row), -np.inf)
            for scores, cutoff in zip(similarity, cutoffs, strict=True):
                candidates = np.flatnonzero(scores >= cutoff)
                found.append(np.resize(candidates[np.argsort(-scores[candidates])[:count]], count))
        indices = np.reshape(found, (*queries.shape[:2], count))
        return Neighbours(self.places[indices, 0], self.places[indices, 1:], self.edges[indices].sum(-1))

    def crop(self, view: int | np.integer, corner: np.ndarray, margin: int = 0) -> np.ndarray:
        picture, (top, left) = self.views[view], corner - margin
        rows, columns = (
            np.clip(np.arange(start, start + CROP + 2 * margin), 0, side - 1)
            for start, side in zip((top, left), picture.shape, strict=False)
        )
        if rows[-1] - rows[0] == columns[-1] - columns[0] == len(rows) - 1:
            return picture[top : top + len(rows), left : left + len(rows)]
        return picture[np.ix_(rows, columns)]


def learn_local_priors(solver: LocalEPLL, index: CropIndex, first: np.ndarray, neighbours: Neighbours) -> LocalPriors:
    """Train a mixture for each crop of `first` from its `neighbours`."""
    rows, columns = neighbours.edges.shape
    margin = solver.epll.prior.shape.reach
    fewest, most = solver.components
    busyness = (neighbours.edges - neighbours.edges.min()) / max(np.ptp(neighbours.edges), 1)
    active = np.round(fewest + (most - fewest) * busyness).astype(np.int32).ravel()
    first = _whole_crops(first)

    def training_crops(number: np.integer) -> np.ndarray:
        at = divmod(number, columns)
        crops = np.stack(
            [index.crop(*place, margin) for place in zip(neighbours.views[at], neighbours.corners[at], strict=True)]
        )
        if solver.additions:
            own = first[at[0] * CROP // 2 :, at[1] * CROP // 2 :][:CROP, :CROP]
            gains = [_contrast(own) / _contrast(crop[margin:-margin, margin:-margin]) for crop in crops]
            crops *= np.clip(np.array(gains, np.float32), 0.4, 2.5)[:, None, None]
        return crops

    size = _CROPS_PER_CALL * jax.local_device_count()
    keys = np.asarray(jax.random.key_data(jax.random.split(jax.random.key(0), rows * columns)))
    stacked = None
    for start in range(0, rows * columns, size):
        numbers = np.minimum(np.arange(start, start + size), rows * columns - 1)
        gmms = _learn(solver, (np.stack([training_crops(n) for n in numbers]), active[numbers], keys[numbers]))
        stacked = stacked or jax.tree.map(lambda leaf: np.empty((rows, columns, *leaf.shape[1:]), leaf.dtype), gmms)
        for whole, part in zip(jax.tree.leaves(stacked), jax.tree.leaves(gmms), strict=True):
            whole[numbers // columns, numbers % columns] = part
    assert stacked is not None
    handicap, least_beta = (0, 100) if solver.additions else (1e6, 0)
    return LocalPriors(stacked, np.asarray(handicap, np.float32), np.asarray(least_beta, np.float32))


@eqx.filter_jit
def _learn(solver: LocalEPLL, batch: tuple[Array | np.ndarray, ...]) -> GMM:
    def learn(solver: LocalEPLL, item: tuple[Array, Array, Array]) -> GMM:
        return solver.learn(item[0], item[1], jax.random.wrap_key_data(item[2]))

    return spread(learn, solver, batch, chunk=2 if jax.default_backend() == "cpu" else _CROPS_PER_CALL)


def _contrast(crop: np.ndarray) -> float:
    """The strength of detail a few pixels across, which a rough restoration has right."""
    small = cv2.resize(crop, (CROP // 4, CROP // 4), interpolation=cv2.INTER_AREA)
    return float(np.sqrt(np.mean(cv2.Laplacian(small, -1) ** 2) + 1e-4))


def _whole_crops(picture: np.ndarray) -> np.ndarray:
    """Mirror the picture out to a whole number of half crops, and to one crop at least."""
    margins = [(0, max(-side % (CROP // 2), CROP - side)) for side in picture.shape[:2]]
    return np.pad(picture, margins, "symmetric")


def _view(example: np.ndarray, scale: float, degrees: float) -> np.ndarray:
    if scale != 1 or degrees:
        height, width = example.shape[:2]
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale)
        matrix[:, 2] += (size[0] - width) / 2, (size[1] - height) / 2
        example = cv2.warpAffine(example, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return _whole_crops(example) if min(example.shape[:2]) < CROP else example


def _describe(grey: np.ndarray, step: int) -> np.ndarray:
    """Unit HOG descriptors of the crops that start every `step` pixels, from the picture halved and blurred."""
    height, width = grey.shape[0] // _STEP, grey.shape[1] // _STEP
    half = cv2.resize(grey[: height * _STEP, : width * _STEP], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    half = smoothed(half, 0.7)
    strength, angle = cv2.cartToPolar(cv2.Sobel(half, -1, 1, 0, ksize=1), cv2.Sobel(half, -1, 0, 1, ksize=1))
    turn = angle * np.float32(_ORIENTATIONS / (2 * np.pi))
    lower, upper_share = turn.astype(int), turn % 1
    rows, columns = np.ogrid[: len(half), : half.shape[1]]
    bins = (rows // (_STEP // 2) * width + columns // (_STEP // 2)) * _ORIENTATIONS
    votes = sum(
        np.bincount(
            (bins + (lower + n) % _ORIENTATIONS).ravel(), (strength * share).ravel(), height * width * _ORIENTATIONS
        )
        for n, share in enumerate([1 - upper_share, upper_share])
    )
    votes = np.reshape(votes, (height, width, _ORIENTATIONS)).astype(np.float32)
    cells = np.sqrt(votes[:-1, :-1] + votes[1:, :-1] + votes[:-1, 1:] + votes[1:, 1:])
    span, jump = CROP // _STEP - 1, _CELL // _STEP
    windows = np.lib.stride_tricks.sliding_window_view(cells, (span, span), (0, 1))[
        :: step // _STEP, :: step // _STEP, :, ::jump, ::jump
    ]
    descriptors = windows.reshape(*windows.shape[:2], -1)
    descriptors = descriptors - descriptors.mean(-1, keepdims=True)
    return descriptors / (np.linalg.norm(descriptors, axis=-1, keepdims=True) + 1e-6)
