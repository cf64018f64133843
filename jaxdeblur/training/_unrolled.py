"""Training the network of `unrolled`."""

from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..priors import Guide
from ..solvers import Unrolled, UnrolledNetwork
from ._loop import Progress, fit, muon, stacked
from ._samples import Sample, draw_sample

# (side, longest PSF, grey crops, colour crops). Every seventh step is for long blurs, which need larger crops.
_USUAL, _WIDE = (64, 31, 6, 2), (108, 75, 2, 0)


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
        rng = np.random.default_rng([seed, step])
        side, longest, *counts = _WIDE if step % 7 == 6 else _USUAL
        groups = [
            [draw_sample(rng, pictures, side, channels, longest) for _ in range(count * jax.local_device_count())]
            for channels, count in zip((1, 3), counts, strict=True)
            if count
        ]
        return tuple(stacked(group) for group in groups)

    run = f"unrolled, {len(pictures)} pictures, seed {seed}, rate {rate}, {add_blocks} more blocks"
    optimiser = muon(rate, steps)
    return fit(network, _loss, batch, optimiser, steps=steps, checkpoint=checkpoint, run=run, progress=progress)


def _loss(network: UnrolledNetwork, groups: tuple[Sample, ...]) -> Array:
    def decibels(sample: Sample) -> Array:
        observation = sample.observation()
        guide = Guide(jnp.asarray(sample.guide), jnp.asarray(sample.guide_mask))
        scores = jax.vmap(sample.decibels, (None, 0))(
            observation, Unrolled(network).trajectory(observation, guide).planes
        )
        return 0.98 * scores[-1] + 0.02 * scores[1:-1].mean()

    return jnp.concatenate([jax.vmap(decibels)(group) for group in groups]).mean()
