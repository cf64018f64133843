"""What the direct network says of a photo before any kernel is tried: how blurred it is, how, and where."""

import dataclasses
from typing import NamedTuple

import numpy as np

from ..devices import overlapped
from ..priors import CELL, DirectNetwork
from ._judge import Box, boxes, consult
from ._photo import shrunk_by

_VIEWED, _MOST_WINDOWS = 1300, 9
"""No lens resolves every pixel of a large sensor, so a photo is judged at about the size at which it is seen."""
_SURE = 0.7
"""The probability from which a cell counts as of one kind."""
_DEPTH_OF_FIELD = 0.25
"""So much of a photo that is sharp, beside as much that is out of focus, is the work of a wide aperture."""
_NONE = 0.01
_MEASURABLE = 7.0
"""The network underrates blurs that are much larger, so from this size on they are read again on a smaller copy."""


@dataclasses.dataclass(frozen=True)
class Reading:
    sharp: float
    moved: float
    defocused: float
    """The shares of the photo's contrast that are surely of each kind. Tangled shake may pass for defocus."""
    size: float
    """Of the blur, in the photo's pixels."""


class _Cells(NamedTuple):
    weights: np.ndarray
    sizes: np.ndarray
    kinds: np.ndarray

    def shares(self) -> np.ndarray:
        return np.average(self.kinds > _SURE, (0, 1), self.weights)

    def blurred(self) -> bool:
        return bool(np.average(1 - self.kinds[..., 0] > _SURE, weights=self.weights) > 0.6)

    def size(self) -> float:
        weights = self.weights * (1.001 - self.kinds[..., 0])
        return float(np.quantile(self.sizes.ravel(), 0.6, weights=weights.ravel(), method="inverted_cdf"))


def read_blur(network: DirectNetwork, shown: np.ndarray) -> Reading:
    factor = float(np.clip(max(shown.shape[:2]) / _VIEWED, 1, 3))
    view = shrunk_by(shown, factor)
    halvings = int(np.log2(max(min(view.shape[:2]) / 48, 1)))
    halved = _read(network, shrunk_by(view, 2), 4) if halvings else None
    # What is blurred throughout at half its size has nothing sharp at its own.
    if halved is not None and halved.blurred() and halved.shares()[0] < _NONE and halved.size() > _MEASURABLE / 2:
        size, (sharp, moved, defocused) = 2 * factor * halved.size(), halved.shares()
    else:
        cells = _read(network, view, _MOST_WINDOWS)
        size, (sharp, moved, defocused) = factor * cells.size(), cells.shares()
    for halving in range(halvings):
        view, factor = shrunk_by(view, 2), 2 * factor
        cells = _read(network, view, 1) if halving or halved is None else halved
        shares = cells.shares()
        # At half the size a subject that is only nearly sharp stands out from a soft ground, and a steep trail gives
        # itself away.
        if not halving and (min(shares[0], shares[2]) > _DEPTH_OF_FIELD or shares[0] < sharp / 4):
            sharp, moved, defocused = shares
        # A long shake is smooth enough to pass for defocus, until it is seen whole.
        if cells.blurred() and factor * cells.size() > 1.2 * size:
            size, (_, moved, defocused) = factor * cells.size(), shares
        if cells.size() < _MEASURABLE or not cells.blurred():
            break
    return Reading(float(sharp), float(moved), float(defocused), size)


def _read(network: DirectNetwork, view: np.ndarray, most: int) -> _Cells:
    shape = tuple(side // CELL + 1 for side in view.shape[:2])
    cells, places = (
        _Cells(*(np.full(shape + more, 1e-12, np.float32) for more in ((), (), (3,)))),
        boxes(view.shape, 0, most),
    )

    def read(box: Box) -> _Cells:
        judged = consult(network, view[box], None, True).judgement
        seen = np.isfinite(view[box][::CELL, ::CELL]).all(-1)
        return _Cells(
            seen * np.asarray(judged.contrast) ** 1.5 + 1e-12, np.asarray(judged.size), np.asarray(judged.kinds)
        )

    for box, found in zip(places, overlapped(read, places), strict=True):
        top, left = (span.start // CELL for span in box)
        for whole, part in zip(cells, found, strict=True):
            whole[top : top + len(part), left : left + part.shape[1]] = part
    return cells
