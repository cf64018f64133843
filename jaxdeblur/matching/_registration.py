"""One frame of a burst onto another. Both are blurred, so whole pictures are compared, and not their features."""

import contextlib
from typing import NamedTuple

import cv2
import numpy as np

from ._pictures import normalised, shrunk, smoothed

_SIDES = (64, 160, 400)
_SAME_SCENE = 0.45
"""Of the correlation of two thumbnails' detail."""
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-5)


class Registration(NamedTuple):
    homography: np.ndarray
    """From the reference's (x, y) to the frame's."""
    likeness: float

    @property
    def same_scene(self) -> bool:
        return self.likeness > _SAME_SCENE

    def largest_move(self, shape: tuple[int, ...]) -> float:
        return float(np.abs(cv2.perspectiveTransform(_corners(shape), self.homography) - _corners(shape)).max())


def register(reference: np.ndarray, frame: np.ndarray) -> Registration:
    """Of two brightnesses of one size, from coarse to fine by their correlation (Evangelidis and Psarakis 2008)."""
    pyramid = [[shrunk(picture, side) for picture in (normalised(reference), normalised(frame))] for side in _SIDES]
    details = [[_detail(picture) for picture, _ in level] for level in pyramid]
    coarse, to_full = details[0], pyramid[0][0][1]
    shift, _ = cv2.phaseCorrelate(*details[1])
    moved = (
        pyramid[1][0][1] @ np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]]) @ np.linalg.inv(pyramid[1][0][1])
    )

    def judged(homography: np.ndarray) -> Registration:
        ours, theirs = coarse[0], warped(coarse[1], np.linalg.inv(to_full) @ homography @ to_full, coarse[0].shape)
        ours, theirs = (picture[np.isfinite(theirs)] for picture in (ours, theirs))
        # A small overlap agrees by chance.
        overlap = min(2 * ours.size / coarse[0].size, 1)
        return Registration(
            homography, float(overlap * ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-12))
        )

    def refined(homography: np.ndarray, level: int, motion: int) -> np.ndarray:
        scale = pyramid[level][0][1]
        warp = (np.linalg.inv(scale) @ homography @ scale).astype(np.float32)
        rows = 3 if motion == cv2.MOTION_HOMOGRAPHY else 2
        with contextlib.suppress(cv2.error):
            warp[:rows] = cv2.findTransformECC(details[level][0], details[level][1], warp[:rows].copy(), motion, _STOP)[
                1
            ]
        return scale @ warp @ np.linalg.inv(scale)

    best = max(
        (judged(refined(start, 0, cv2.MOTION_EUCLIDEAN)) for start in (np.eye(3), moved)), key=lambda r: r.likeness
    )
    if not best.same_scene:
        return best
    return judged(refined(refined(best.homography, 1, cv2.MOTION_AFFINE), 2, cv2.MOTION_HOMOGRAPHY))


def warped(picture: np.ndarray, homography: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`picture` at the places that `homography` gives the pixels of `shape`, with NaN beyond it."""
    # Only the part that is read is converted to floats.
    reached = cv2.perspectiveTransform(_corners(shape), homography)[0]
    limits = np.subtract(picture.shape[1::-1], 1)
    (left, top), (right, bottom) = np.clip([reached.min(0) - 5, reached.max(0) + 5], 0, limits).astype(int)
    part = np.asarray(picture[top : bottom + 1, left : right + 1], np.float32)
    homography = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ homography

    def moved(source: np.ndarray, interpolation: int, border: int) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(source, homography, shape[1::-1], flags=flags, borderMode=border)

    inside = moved(np.ones(part.shape[:2], np.uint8), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) > 0
    planes = (
        moved(plane, cv2.INTER_LANCZOS4, cv2.BORDER_REPLICATE) for plane in np.unstack(np.atleast_3d(part), axis=2)
    )
    return np.stack([np.where(inside, plane, np.nan) for plane in planes], -1).reshape(*shape[:2], *picture.shape[2:])


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([[[x, y] for x in (0, shape[1]) for y in (0, shape[0])]], float)


def _detail(picture: np.ndarray) -> np.ndarray:
    """With strong edges capped, so that one thing that moved cannot outweigh the scene."""
    detail = smoothed(picture, 1.0) - smoothed(picture, 8.0)
    return np.tanh(detail / (2 * np.quantile(np.abs(detail), 0.7) + 1e-6)).astype(np.float32)
