"""Where the photo lies in an example, from RootSIFT matches."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from ._pictures import brightness, normalised, shrunk

_THUMBNAIL, OVERVIEW = 400, 1100
_FEWEST_INLIERS = 10
_MOST_PLANES = 3


class Features(NamedTuple):
    frames: np.ndarray
    """(x, y, size, angle in radians) of each feature, in the full picture's pixels."""
    descriptors: np.ndarray


class Placement(NamedTuple):
    homographies: list[np.ndarray]
    """From the photo's (x, y) to the example's, one for each plane that was found."""
    pairs: np.ndarray
    """(N, 2, 4): the frames of matched features, in the photo and in the example, whether on a plane or not."""

    @property
    def found(self) -> bool:
        return bool(self.homographies or len(self.pairs))

    @property
    def zoom(self) -> float | None:
        """The example's pixels to one of the photo's, if anything matched."""
        return float(np.median(np.abs(local_maps(self.pairs)))) if len(self.pairs) else None

    def for_reduced(self, factor: float) -> "Placement":
        """The placement of the photo after it is reduced by `factor`."""
        shift, pairs = (factor - 1) / 2, self.pairs.copy()
        pairs[:, 0, :3] = (pairs[:, 0, :3] - [shift, shift, 0]) / factor
        to_full = np.array([[factor, 0, shift], [0, factor, shift], [0, 0, 1]])
        return Placement([homography @ to_full for homography in self.homographies], pairs)


def shortlist(overview: np.ndarray, examples: Iterable[np.ndarray], keep: int) -> list[int]:
    """The indices of the `keep` examples whose thumbnails share most features with the photo, best first."""
    photo = _features(overview, 1.5 * _THUMBNAIL, 800)
    scores = []
    for example in examples:
        pairs = _matches(photo, _features(example, _THUMBNAIL, 600))
        scores.append(10 * _coherent(pairs).sum() + len(pairs))
    return sorted(range(len(scores)), key=lambda index: -scores[index])[:keep]


def locate(overview: np.ndarray, to_photo: np.ndarray, examples: Iterable[np.ndarray]) -> list[Placement]:
    """Place each example. `overview` is a rough restoration, and `to_photo` maps its pixels to the photo's."""
    photo = _features(overview, OVERVIEW, 3000)
    placements = []
    for example in examples:
        pairs = _matches(photo, _features(example, OVERVIEW, 4000))
        pairs[:, 0, :3] = pairs[:, 0, :3] * to_photo[[0, 1, 0], [0, 1, 0]] + [*to_photo[:2, 2], 0]
        tolerance = 2.5 * max(max(example.shape[:2]) / OVERVIEW, 1)
        placements.append(Placement(_planes(pairs, tolerance), pairs[_coherent(pairs)]))
    return placements


def _features(picture: np.ndarray, longest: float, count: int) -> Features:
    small, to_full = shrunk(picture, longest)
    small = normalised(brightness(small))
    levels = np.clip(255 * (small - np.quantile(small[::2, ::2], 0.005)), 0, 255).astype(np.uint8)
    points, descriptors = cv2.SIFT.create(count, contrastThreshold=0.02).detectAndCompute(levels, None)
    if not points:
        return Features(np.zeros((0, 4)), np.zeros((0, 128), np.float32))
    frames = np.array([(*point.pt, point.size, np.radians(point.angle)) for point in points])
    frames[:, :3] = frames[:, :3] * to_full[[0, 1, 0], [0, 1, 0]] + [*to_full[:2, 2], 0]
    return Features(frames, np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-6)))


def _matches(photo: Features, example: Features) -> np.ndarray:
    """Mutual nearest neighbours that pass Lowe's ratio test."""
    if min(len(photo.frames), len(example.frames)) < 2:
        return np.zeros((0, 2, 4))
    similarity = photo.descriptors @ example.descriptors.T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(1)
    best = similarity[rows, nearest]
    mutual = best >= similarity.max(0)[nearest]
    similarity[rows, nearest] = 0
    good = mutual & (1 - best < 0.9**2 * (1 - similarity.max(1)))
    return np.stack([photo.frames[good], example.frames[nearest[good]]], 1)


def local_maps(pairs: np.ndarray) -> np.ndarray:
    """The turn and zoom that each match implies, as a complex factor."""
    return pairs[:, 1, 2] / pairs[:, 0, 2] * np.exp(1j * (pairs[:, 1, 3] - pairs[:, 0, 3]))


def _coherent(pairs: np.ndarray) -> np.ndarray:
    """Which matches have neighbours that move as they do. That needs no model of the scene's shape."""
    if len(pairs) < 4:
        return np.zeros(len(pairs), bool)
    here, there = (pairs[:, n, 0] + 1j * pairs[:, n, 1] for n in (0, 1))
    apart = np.abs(here[:, None] - here)
    apart[apart < 2] = np.inf
    near = np.argsort(apart, 1)[:, :12]
    expected = local_maps(pairs)[:, None] * (here[near] - here[:, None])
    return np.sum(np.abs(there[near] - there[:, None] - expected) < 0.3 * np.abs(expected), 1) >= 3


def _planes(pairs: np.ndarray, tolerance: float) -> list[np.ndarray]:
    homographies = []
    while len(homographies) < _MOST_PLANES and len(pairs) >= _FEWEST_INLIERS:
        source, target = (np.ascontiguousarray(pairs[:, n, :2], np.float32) for n in (0, 1))
        homography, inliers = cv2.findHomography(source, target, cv2.USAC_MAGSAC, tolerance, maxIters=5000)
        if homography is None:
            break
        inliers = inliers.ravel() > 0
        # Chance alignments of points do not also agree in their features' sizes and angles.
        if _coherent(pairs[inliers]).sum() < _FEWEST_INLIERS - 2:
            break
        homographies.append(homography * np.sign(homography[2] @ [*source[inliers].mean(0), 1]))
        pairs = pairs[~inliers]
    return homographies
