"""Training the network of `unrolled`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.random import Generator

from ..priors import Guide
from ..solvers import Unrolled, UnrolledNetwork
from ._loop import Progress, fit, muon, stacked
from ._samples import Sample, draw_sample


class Crops(NamedTuple):
    number: int
    side: int
    channels: int
    longest_psf: int


# Every seventh step is for long blurs, which need larger crops.
_USUAL, _WIDE = (Crops(6, 64, 1, 31), Crops(2, 64, 3, 31)), (Crops(2, 108, 1, 75),)


def train_unrolled(
    pictures: Sequence[np.ndarray],
    *,
    steps: int,
    start: UnrolledNetwork | None = None,
    add_blocks: int = 0,
    rate: float | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> UnrolledNetwork:
    """Train on sharp RGB `pictures` in [0, 1], from scratch or on from `start`, at a peak learning `rate`."""
    network = UnrolledNetwork(key=jax.random.key(seed)) if start is None else start
    network = network.deepened(add_blocks, key=jax.random.key(seed))
    rate = rate or (6e-3 if start is None else 3e-4)

    def batch(step: int) -> tuple[Sample, ...]:
        groups = _WIDE if step % 7 == 6 else _USUAL
        groups = [crops._replace(number=crops.number * jax.local_device_count()) for crops in groups]
        return draw_batch(np.random.default_rng([seed, step]), pictures, groups)

    run = f"unrolled, {len(pictures)} pictures, seed {seed}, rate {rate}, {add_blocks} more blocks"
    optimiser = muon(rate, steps)
    return fit(network, loss, batch, optimiser, steps=steps, checkpoint=checkpoint, run=run, progress=progress)


def draw_batch(rng: Generator, pictures: Sequence[np.ndarray], groups: Sequence[Crops]) -> tuple[Sample, ...]:
    return tuple(stacked([draw_sample(rng, pictures, *shape) for _ in range(count)]) for count, *shape in groups)


def loss(network: UnrolledNetwork, groups: tuple[Sample, ...]) -> Array:
    def decibels(sample: Sample) -> Array:
        observation = sample.observation()
        guide = Guide(jnp.asarray(sample.guide), jnp.asarray(sample.guide_mask))
        scores = jax.vmap(sample.decibels, (None, 0))(
            observation, Unrolled(network).trajectory(observation, guide).planes
        )
        return 0.98 * scores[-1] + 0.02 * scores[1:-1].mean()

    return jnp.concatenate([jax.vmap(decibels)(group) for group in groups]).mean()
