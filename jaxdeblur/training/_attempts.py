"""Synthetic photos with what a kernel made of them: the true one, a flawed one, or the estimator's."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import scipy.signal
from numpy.random import Generator

from ..estimation import CAMERA_GAMMA, climb, photo_of
from ..optics import psf as shapes
from ..optics import resized
from ..pipeline import choose, deblur
from . import _flaws as flaws
from ._photos import Shot, shoot
from ._scenes import log_uniform

SIDE = 224
_LONGEST = 58
_WIDTHS = (29, 65)
"""Kernels are padded to one of these, so that the solver is compiled only a few times."""


class Attempt(NamedTuple):
    """As in `Shot`, with the sharp picture moved to where the restoration puts it."""

    photo: np.ndarray
    restoration: np.ndarray
    sharp: np.ndarray
    sizes: np.ndarray
    focus: np.ndarray

    @staticmethod
    def none(shot: Shot) -> "Attempt":
        return Attempt(shot.photo, shot.photo, shot.sharp, shot.sizes, np.array(shot.focus))


def attempt(rng: Generator, pictures: Sequence[np.ndarray]) -> Attempt:
    shot = shoot(rng, pictures, SIDE, _LONGEST if rng.random() < 0.2 else 30, blurred=True)
    photo = np.round(255 * shot.photo[..., : 1 if shot.grey else 3]).astype(np.uint8)
    response = "linear" if shot.linear == (rng.random() < 0.78) else "srgb"
    kernel = _guess(rng, shot, photo, response)
    width = _WIDTHS[len(kernel) > _WIDTHS[0] + 4]
    padded = resized(kernel, (width, width))
    padded[0, 0] += 2e-6 * padded.max()
    error = log_uniform(rng, 0.12, 0.55)
    restored = deblur(photo, padded, response=response, psf_error=error, find_foreign=False).image / 255
    sharp = _moved(shot.sharp, _offset(shot.kernel, kernel))
    return Attempt(
        np.broadcast_to(photo / np.float32(255), sharp.shape),
        np.broadcast_to(np.clip(restored, -1, 2), sharp.shape),
        sharp,
        shot.sizes,
        np.array(shot.focus),
    )


def _guess(rng: Generator, shot: Shot, photo: np.ndarray, response: str) -> np.ndarray:
    length, diameter, _ = shot.sizes[SIDE // 2, SIDE // 2]
    defocused = diameter > length
    match rng.choice(
        ["estimated", "flawed", "shape", "unrelated"],
        p=[0.2, 0.18, 0.59, 0.03] if defocused else [0.58, 0.27, 0.11, 0.04],
    ):
        case "estimated":
            level = climb(photo_of(photo / np.float32(255), 1 if response == "linear" else CAMERA_GAMMA))
            return (level.refined(choose(None)) if rng.random() < 0.35 else level).psf
        case "flawed":
            kernel = resized(shot.kernel, (len(shot.kernel) + 8,) * 2)
            for _ in range(rng.choice(3, p=[0.35, 0.45, 0.2])):
                kernel = flaws.misjudged(rng, kernel)
            return kernel[2:-2, 2:-2]
        case "shape" if defocused:
            radius = diameter / 2 * np.exp(rng.normal(-0.05, rng.choice([0.06, 0.35])))
            return cv2.GaussianBlur(np.pad(shapes.disc(radius), 2), (0, 0), rng.uniform(0.3, 0.8))
        case "shape":
            offsets = np.indices(shot.kernel.shape).reshape(2, -1)
            down, across = np.linalg.eigh(np.cov(offsets, aweights=np.abs(shot.kernel.ravel()), bias=True))[1][:, 1]
            angle = np.degrees(np.arctan2(-down, across)) + rng.normal(0, rng.choice([1, 10]))
            return shapes.motion((length + 1) * np.exp(rng.normal(0, rng.choice([0.04, 0.25]))), angle)
        case _:
            size = int(log_uniform(rng, 5, 29))
            return shapes.shake(rng, size) if rng.random() < 0.5 else shapes.disc(size / 4)


def _offset(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """The (x, y) by which restoring with `guess` moves the picture. Nobody sees that, so it is no error."""
    side = max(len(truth), len(guess)) // 2 * 2 + 9
    one, other = (cv2.GaussianBlur(resized(np.float32(k), (side, side)), (0, 0), 0.8) for k in (truth, guess))
    likeness = scipy.signal.correlate(one, other, "same") / (np.linalg.norm(one) * np.linalg.norm(other))
    near = np.ascontiguousarray(likeness[side // 2 - 4 : side // 2 + 5, side // 2 - 4 : side // 2 + 5])
    fine = cv2.resize(near, None, fx=9, fy=9, interpolation=cv2.INTER_LANCZOS4)
    # Along a line or across a disc any shift fits about as well, and then the least is the right one.
    places = (np.indices(fine.shape)[::-1].reshape(2, -1) - len(fine) // 2) / 9
    best = np.argmax(fine.ravel() - 0.004 * np.sum(places**2, 0))
    return places[:, best] * (fine.flat[best] > 0.6)


def _moved(picture: np.ndarray, offset: np.ndarray) -> np.ndarray:
    move = np.column_stack([np.eye(2), offset])
    moved = cv2.warpAffine(
        np.ascontiguousarray(picture), move, picture.shape[1::-1], None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT
    )
    return np.clip(moved, 0, 1)
