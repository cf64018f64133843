"""Training the direct network to finish photos and to judge them."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.random import Generator

from ..estimation import shrunk_by
from ..priors import CELL, COARSER, DirectNetwork
from ..storage import replacing
from ._attempts import SIDE, Attempt, attempt
from ._flaws import correlated_noise
from ._loop import Progress, fit, muon, stacked
from ._photos import shoot
from ._scenes import log_uniform


class Layout(NamedTuple):
    """Of a batch. Larger crops show longer blurs, and less of their own borders."""

    side: int
    restored: int
    """Crops with a kernel's restoration."""
    plain: int
    whole: int
    """Shots that are seen at two sizes."""
    crops_a_shot: int = 2


_USUAL, _WIDE = Layout(80, 3, 2, 3), Layout(128, 2, 1, 1)
_WHOLE = 80 * COARSER
_STEPS_AN_ATTEMPT = 5
"""An attempt costs as much as two steps, so each is used for several crops."""
_SHARP, _BLURRED = 2.0, 4.0
"""Between these sizes, in pixels, a blur begins to show."""
_TOLERANCE = 6e-5
"""A mean square error that is as good as none: 42 dB."""


class _Batch(NamedTuple):
    crops: Attempt
    small: Attempt
    """Whole shots, reduced. What the network makes of them is the restoration for their `parts`."""
    parts: Attempt
    corners: np.ndarray


def train_direct(
    pictures: Sequence[np.ndarray],
    *,
    steps: int,
    checkpoints: Path,
    start: DirectNetwork | None = None,
    rate: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> DirectNetwork:
    """Train on sharp RGB `pictures` in [0, 1]. `checkpoints` also holds the attempts, at 1.3 MB for five steps."""
    network = DirectNetwork(key=jax.random.key(seed)) if start is None else start
    rate = rate or (4e-3 if start is None else 1e-3)
    stored = functools.partial(stored_attempt, pictures, checkpoints, seed)

    def batch(step: int) -> _Batch:
        rng, devices = np.random.default_rng([seed, step]), jax.local_device_count()
        side, *counts, crops_a_shot = _WIDE if step % 5 == 4 else _USUAL
        layout = Layout(side, *(count * devices for count in counts), crops_a_shot=crops_a_shot)
        known = 1 + max(step, 3 * steps // 4) // _STEPS_AN_ATTEMPT
        return draw_batch(rng, pictures, lambda: stored(int(rng.integers(known))), layout)

    run, checkpoint = f"direct, {len(pictures)} pictures, seed {seed}, rate {rate}", checkpoints / "direct.npz"
    return fit(network, loss, batch, muon(rate, steps), steps=steps, checkpoint=checkpoint, run=run, progress=progress)


def draw_batch(
    rng: Generator, pictures: Sequence[np.ndarray], any_attempt: Callable[[], np.ndarray], layout: Layout
) -> _Batch:
    crops = [_crop(rng, any_attempt(), layout.side) for _ in range(layout.restored)]
    crops += [Attempt.none(shoot(rng, pictures, layout.side, layout.side / 3.6)) for _ in range(layout.plain)]
    shots = [Attempt.none(shoot(rng, pictures, _WHOLE, _WHOLE / 4.4)) for _ in range(layout.whole)]
    return _Batch(stacked(crops), *stacked([_at_two_sizes(rng, shot, layout) for shot in shots]))


def stored_attempt(pictures: Sequence[np.ndarray], folder: Path, seed: int, number: int) -> np.ndarray:
    """The planes of an `Attempt`, as (SIDE, SIDE, 13). It is made when it is first asked for."""
    path = folder / f"attempt-{seed}-{number}.npy"
    if not path.exists():
        *planes, focus = attempt(np.random.default_rng([seed, number, 1]), pictures)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, np.dstack([*planes, np.full((SIDE, SIDE), focus)]).astype(np.float16))
    return np.load(path, "r")


def _crop(rng: Generator, planes: np.ndarray, side: int) -> Attempt:
    top, left = rng.integers(SIDE - side + 1, size=2)
    planes = np.rot90(planes[top : top + side, left : left + side].astype(np.float32), int(rng.integers(4)))
    photo, restoration, sharp, sizes, focus = np.split(planes[:: rng.choice([-1, 1])], [3, 6, 9, 12], -1)
    if rng.random() < 0.4 and sizes[..., 0].mean() > 2 * sizes[..., 1].mean() + 2:
        # Through a softer lens, the estimator would have taken that softness for blur too, and restored as crisply.
        softness = rng.uniform(0.45, 1.0)
        photo, sharp = (cv2.GaussianBlur(np.ascontiguousarray(picture), (0, 0), softness) for picture in (photo, sharp))
        photo = photo + log_uniform(rng, 0.001, 0.012) * correlated_noise(rng, photo.shape)
    if rng.random() < 0.25:
        # A kernel with too much light in its tails gives too much contrast, which looks deceptively good.
        restoration = restoration + rng.uniform(0.1, 0.6) * cv2.GaussianBlur(
            restoration - photo, (0, 0), rng.uniform(0.5, 3)
        )
    order = rng.permutation(3)
    return Attempt(photo[..., order], restoration[..., order], sharp[..., order], sizes, focus[0, 0, 0])


def _at_two_sizes(rng: Generator, whole: Attempt, layout: Layout) -> tuple[Attempt, Attempt, np.ndarray]:
    photo, _, sharp, sizes = (shrunk_by(np.array(plane, np.float32), COARSER) for plane in whole[:4])
    small = Attempt(photo, photo, sharp, sizes / [COARSER, COARSER, 1], whole.focus)
    corners = rng.integers(_WHOLE - layout.side + 1, size=(layout.crops_a_shot, 2))
    boxes = [np.s_[top : top + layout.side, left : left + layout.side] for top, left in corners]
    return (
        small,
        stacked([Attempt._make([*(plane[box] for plane in whole[:4]), whole.focus]) for box in boxes]),
        corners,
    )


def loss(network: DirectNetwork, batch: _Batch) -> Array:
    of_each = jax.vmap(functools.partial(_finished_with_loss, network))
    finished, first = of_each(batch.small)
    changes = jax.image.resize(finished - batch.small.photo, (len(finished), _WHOLE, _WHOLE, 3), "cubic")

    def cropped(change: Array, corner: Array | np.ndarray) -> Array:
        return jax.lax.dynamic_slice(change, [*corner.astype(int), 0], batch.parts.photo.shape[2:])

    changes = jax.vmap(jax.vmap(cropped, (None, 0)))(jax.lax.stop_gradient(changes), batch.corners)
    parts = batch.parts._replace(restoration=batch.parts.photo + changes)
    _, second = of_each(jax.tree.map(lambda some, more: jnp.concatenate([some, *more]), batch.crops, parts))
    return jnp.concatenate([first, second]).mean()


def _finished_with_loss(network: DirectNetwork, crop: Attempt) -> tuple[Array, Array]:
    finished, judgement = network(crop.photo, crop.restoration, focus=crop.focus)
    squares = jnp.mean((finished - crop.sharp) ** 2, -1)
    before, restored, after = (
        10 * jnp.log10(_about_cells(jnp.mean((jnp.clip(picture, 0, 1) - crop.sharp) ** 2, -1)) + _TOLERANCE / 2)
        for picture in jax.lax.stop_gradient((crop.photo, crop.restoration, finished))
    )
    wrong = [
        judgement.error - before,
        judgement.kernel_gain - (before - restored),
        judgement.gain - (before - after),
    ]
    length, diameter, detail = (_in_cells(plane) for plane in jnp.unstack(crop.sizes, axis=2))
    size = jnp.hypot(length, diameter) + 1e-3
    blurred, moved = jnp.clip((size - _SHARP) / (_BLURRED - _SHARP), 0, 1), (length / size) ** 2
    kinds = jnp.stack([1 - blurred, blurred * moved, blurred * (1 - moved)], -1)
    surprise = -jnp.sum(kinds * jnp.log(judgement.kinds + 1e-6), -1)
    judged = 0.15 * sum(_robust(miss, 2.0).mean() for miss in wrong)
    judged += jnp.mean(detail * (surprise + 1.5 * blurred * _robust(jnp.log(judgement.size / size), 0.2)))
    return finished, 10 * jnp.log10(squares.mean() + _TOLERANCE) + judged


def _in_cells(plane: Array) -> Array:
    return plane.reshape(-1, CELL, plane.shape[1] // CELL, CELL).mean((1, 3))


def _about_cells(plane: Array) -> Array:
    """The mean over each cell and its eight neighbours."""
    padded = jnp.pad(_in_cells(plane), 1, "edge")
    return jax.lax.reduce_window(padded, 0.0, jax.lax.add, (3, 3), (1, 1), "VALID") / 9


def _robust(miss: Array, width: float) -> Array:
    return jnp.sqrt(miss**2 + width**2) - width
