"""The direct network on the host: one window at a time, so that it is compiled once for pictures of any size."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import equinox as eqx
import jax
import numpy as np

from ..matching import smoothed
from ..priors import CELL, DirectNetwork, Finished, Judgement

WINDOW = 256
Box = tuple[slice, slice]


def boxes(shape: tuple[int, ...], overlap: int, most: int = 1 << 30) -> list[Box]:
    """Windows that cover a picture, or at `most` so many that are spread evenly over it."""
    counts = [max(math.ceil((side - overlap) / (WINDOW - overlap)), 1) for side in shape[:2]]
    while counts[0] * counts[1] > most:
        counts[counts[1] > counts[0]] -= 1
    starts = [
        ((np.linspace(0, 1, count) if count > 1 else np.array([0.5])) * max(side - WINDOW, 0)).astype(int).tolist()
        for side, count in zip(shape, counts, strict=False)
    ]
    return [np.s_[top : top + WINDOW, left : left + WINDOW] for top, left in itertools.product(*starts)]


def feather(box: Box, shape: tuple[int, ...], width: float) -> np.ndarray:
    """Weights that fall to 0 towards those sides of `box` that lie inside the picture."""

    def ramp(span: slice, side: int) -> np.ndarray:
        start, stop, _ = span.indices(side)
        places = np.arange(start, stop, dtype=np.float32) + 0.5
        depth = np.minimum(places - start if start else width, stop - places if stop < side else width + 0 * places)
        return np.sin(np.pi / 2 * np.minimum(depth / width, 1)) ** 2

    return np.outer(ramp(box[0], shape[0]), ramp(box[1], shape[1]))


class Opinion(NamedTuple):
    """A finished window (H, W, C), and what the network expects of it."""

    image: np.ndarray
    judgement: Judgement

    def gain(self, weights: np.ndarray) -> float:
        """In dB, where the photo's errors are in proportion to `weights`."""
        left = weights * 10 ** (-self._merit() / 10)
        return float(10 * np.log10((weights.sum() + 1e-12) / (left.sum() + 1e-12)))

    def trust(self) -> np.ndarray:
        """The gain about each cell, smooth enough to weigh this picture against another without patches showing."""
        return smoothed(np.clip(self._merit(), -5, 15), 2.5)

    def _merit(self) -> np.ndarray:
        # The network hides much of a bad restoration, so the restoration's own gain tells kernels apart more surely.
        return np.asarray(0.75 * self.judgement.gain + 0.25 * self.judgement.kernel_gain)

    @property
    def errors(self) -> np.ndarray:
        return 10 ** (np.asarray(self.judgement.error) / 10)


_run = eqx.filter_jit(DirectNetwork.__call__)


def consult(network: DirectNetwork, photo: np.ndarray, restoration: np.ndarray | None, focus: bool) -> Opinion:
    """On displayed values (H, W, C) that fit in a window. Where the photo is NaN the restoration stands in."""
    height, width, channels = photo.shape
    if not (seen := np.isfinite(photo)).all():
        photo = _filled(photo) if restoration is None else np.where(seen, photo, restoration)
    margins = ((0, WINDOW - height), (0, WINDOW - width), (0, 0))
    pictures = (
        np.broadcast_to(np.pad(picture, margins, "symmetric"), (WINDOW, WINDOW, 3)).astype(np.float32)
        for picture in (photo, photo if restoration is None else restoration)
    )
    finished: Finished = jax.device_get(_run(network, *pictures, focus=np.asarray(focus)))
    image = np.asarray(finished.image)[:height, :width]
    cells = np.s_[: math.ceil(height / CELL), : math.ceil(width / CELL)]
    judgement = Judgement(*(plane[cells] for plane in finished.judgement))
    return Opinion(image if channels == 3 else image.mean(-1, keepdims=True), judgement)


def at_pixels(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(np.asarray(cells), shape[1::-1], interpolation=cv2.INTER_LINEAR)


def blend(shape: tuple[int, ...], parts: Iterable[tuple[Box, np.ndarray, np.ndarray]]) -> np.ndarray:
    """The weighted mean of windows (box, planes, weights) that cover a picture of `shape`."""
    total, weight = np.zeros(shape, np.float32), np.zeros((*shape[:2], 1), np.float32)
    for box, planes, weights in parts:
        total[box] += weights[..., None] * planes
        weight[box] += weights[..., None]
    return np.divide(total, weight, out=total)


def _filled(photo: np.ndarray) -> np.ndarray:
    """Holes take the mean of what lies nearest, which makes no edge."""
    seen = np.isfinite(photo).astype(np.float32)
    known, sums = np.nan_to_num(photo, posinf=0, neginf=0), 0
    for side in (5, 17, 65, 2 * WINDOW + 1):
        sums += np.stack([cv2.blur(plane, (side, side)).reshape(photo.shape) for plane in (known, seen)]) / side**2
    return np.where(seen > 0, known, sums[0] / (sums[1] + 1e-12))
