"""Training GradNet: greedily, a stage at a time, and then jointly (Jin §D)."""

from collections.abc import Callable, Sequence
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from ..inverse import Observation
from ..solvers import GradNet, GradNetParameters
from ._loop import Progress, fit, stacked
from ._samples import Sample, draw_plain_sample

_SIDE, _LONGEST_PSF = 96, 29


def train_gradnet(
    pictures: Sequence[np.ndarray],
    *,
    greedy_steps: int,
    joint_steps: int,
    start: GradNetParameters | None = None,
    seed: int = 0,
    checkpoints: Path | None = None,
    progress: Progress | None = None,
) -> GradNetParameters:
    """Train on sharp RGB `pictures` in [0, 1]: `greedy_steps` for each stage in turn, then `joint_steps` for all."""
    parameters = start or GradNetParameters()
    count = len(parameters.stages.log_gamma)
    total = count * greedy_steps + joint_steps

    def phase(model: eqx.Module, loss: Callable[..., Array], index: int, steps: int, rate: float) -> eqx.Module:
        def batch(step: int) -> Sample:
            rng = np.random.default_rng([seed, index, step])
            return stacked(
                [draw_plain_sample(rng, pictures, _SIDE, _LONGEST_PSF) for _ in range(jax.local_device_count())]
            )

        def report(done: int, _: int, value: float) -> None:
            if progress is not None:
                progress(index * greedy_steps + done, total, value)

        return fit(
            model,
            loss,
            batch,
            optax.chain(optax.clip_by_global_norm(5.0), optax.adam(optax.cosine_decay_schedule(rate, steps))),
            steps=steps,
            checkpoint=checkpoints and checkpoints / f"phase-{index}.npz",
            run=f"gradnet, {len(pictures)} pictures, seed {seed}, {greedy_steps} greedy steps",
            progress=report,
        )

    def with_stage(parameters: GradNetParameters, index: int, stage: eqx.Module) -> GradNetParameters:
        stages = jax.tree.map(lambda old, new: jnp.asarray(old).at[index].set(new[0]), parameters.stages, stage)
        return eqx.tree_at(lambda p: p.stages, parameters, stages)

    for index in range(count if greedy_steps else 0):
        stage = jax.tree.map(lambda leaf, index=index: leaf[index : index + 1], parameters.stages)
        parameters = with_stage(
            parameters, index, phase(stage, _greedy_loss(parameters, index), index, greedy_steps, 0.02)
        )
    if joint_steps:
        parameters = phase(parameters, _joint_loss, count, joint_steps, 0.01)
    assert isinstance(parameters, GradNetParameters)
    return jax.device_get(parameters)


def _greedy_loss(parameters: GradNetParameters, index: int) -> Callable[[eqx.Module, Sample], Array]:
    def loss(stage: eqx.Module, samples: Sample) -> Array:
        def restore(observation: Observation) -> Array:
            start = GradNet(parameters.first(index)).trajectory(observation).last if index else None
            return GradNet(eqx.tree_at(lambda p: p.stages, parameters, stage)).trajectory(observation, start).last

        return _decibels(restore, samples)

    return loss


def _joint_loss(parameters: GradNetParameters, samples: Sample) -> Array:
    return _decibels(lambda observation: GradNet(parameters).trajectory(observation).last, samples)


def _decibels(restore: Callable[[Observation], Array], samples: Sample) -> Array:
    def score(sample: Sample) -> Array:
        observation = Observation(
            sample.blurry, sample.psf, weight=sample.weight, noise=sample.noise.read, noise_known=False, periodic=True
        )
        return sample.decibels(observation, restore(observation))

    return jax.vmap(score)(samples).mean()
