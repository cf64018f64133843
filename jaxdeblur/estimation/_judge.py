"""The direct network on the host: one window at a time, so that it is compiled once for pictures of any size."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import equinox as eqx
import jax
import numpy as np

from ..devices import overlapped
from ..matching import smoothed
from ..optics import feather
from ..priors import CELL, COARSER, DirectNetwork, Finished, Judgement
from ._photo import enlarged, shrunk_by

WINDOW, OVERLAP = 256, 32
_DECISIVE = 0.7
"""For each such difference in their expected gains, in dB, one opinion counts e times as much as another."""
_NEARLY = 2.0
"""A restoration that is this many dB behind its finished picture has a quarter share in their mean."""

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
        # Beside a harmful restoration the network hedges, and so softens what was sharp.
        harm = np.minimum(np.asarray(self.judgement.kernel_gain), 0)
        return smoothed(np.clip(self._merit() + harm / 2, -5, 15), 2.5)

    def averaged_with(self, restoration: np.ndarray) -> "Opinion":
        """Where the restoration is nearly as good, their errors are partly independent, and their mean is better."""
        lead = smoothed(np.asarray(self.judgement.gain - self.judgement.kernel_gain), 2.5)
        share = cv2.resize(0.25 * (1 - np.tanh(lead - _NEARLY)), self.image.shape[1::-1])[..., None]
        return self._replace(image=self.image + share * (restoration - self.image))

    def _merit(self) -> np.ndarray:
        # The network hides much of a bad restoration, so the restoration's own gain tells kernels apart more surely.
        return np.asarray(0.75 * self.judgement.gain + 0.25 * self.judgement.kernel_gain)

    @property
    def harmed(self) -> float:
        """The share of the photo's errors that lie where the kernel's restoration is worse than the photo."""
        return float(np.average(np.asarray(self.judgement.kernel_gain) < 0, weights=self.errors))

    @property
    def errors(self) -> np.ndarray:
        return 10 ** (np.asarray(self.judgement.error) / 10)


_run = eqx.filter_jit(DirectNetwork.__call__)


def consult(network: DirectNetwork, photo: np.ndarray, restoration: np.ndarray | None, focus: bool) -> Opinion:
    """On displayed values (H, W, C) that fit in a window. Where the photo is NaN the restoration stands in."""
    height, width, channels = photo.shape
    if not (seen := np.isfinite(photo)).all():
        photo = _filled(photo if restoration is None else np.where(seen, photo, restoration))
        restoration = None if restoration is None else np.where(seen, restoration, photo)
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


def consult_all(
    network: DirectNetwork, photo: np.ndarray, restoration: np.ndarray, focus: bool
) -> Iterator[tuple[Box, Opinion]]:
    """On windows that cover a photo of any size."""
    return overlapped(
        lambda box: (box, consult(network, photo[box], restoration[box], focus)), boxes(photo.shape, OVERLAP)
    )


def from_coarser(network: DirectNetwork, photo: np.ndarray, focus: bool) -> np.ndarray:
    """A restoration without a kernel. On a smaller copy the network sees a blur whole that is too wide for it here."""
    small = shrunk_by(photo, COARSER)
    if min(small.shape[:2]) < 2 * CELL:
        return photo
    rough = from_coarser(network, small, focus) if min(small.shape[:2]) > 1.5 * WINDOW else small
    finished = blend(small.shape, consult_all(network, small, rough, focus))
    return photo + enlarged(np.nan_to_num(finished - small), photo.shape)


def blend(shape: tuple[int, ...], opinions: Iterable[tuple[Box, Opinion]]) -> np.ndarray:
    """One picture from windows that cover it. Where they overlap, that of which more is expected counts for more."""
    total, weight = np.zeros(shape, np.float32), np.zeros((*shape[:2], 1), np.float32)
    for box, opinion in opinions:
        trust = cv2.resize(np.exp(opinion.trust() / _DECISIVE), opinion.image.shape[1::-1])
        weights = (feather(box, shape, OVERLAP) ** 2 * trust + 1e-30)[..., None]
        total[box] += weights * opinion.image
        weight[box] += weights
    return np.divide(total, weight, out=total)


def _filled(photo: np.ndarray) -> np.ndarray:
    """Holes take the mean of what lies nearest, which makes no edge."""
    seen = np.isfinite(photo).astype(np.float32)
    known, sums = np.nan_to_num(photo, posinf=0, neginf=0), 0
    for side in (5, 17, 65, 2 * WINDOW + 1):
        sums += np.stack([cv2.blur(plane, (side, side)).reshape(photo.shape) for plane in (known, seen)]) / side**2
    return np.where(seen > 0, known, sums[0] / (sums[1] + 1e-12))
