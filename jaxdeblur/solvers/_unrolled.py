"""Learned stages around the shared data step."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from .. import storage
from ..optics import Observation, apply_filter, data_step, from_opponent, gradient_power, to_opponent
from ..priors import Block, Convolution, Features, Guide, StageNetwork, fold_planes, guide_evidence
from ._base import TYPICAL_NOISE, AbstractSolver, Restoration, Trajectory, iterate, smooth_penalty, smooth_start

_WARM_ITERATIONS = 2
_MIRRORS = ((), (1, 2), (1,), (2,))
# A stage's planes. Those for brightness come first, so that grey pictures use a prefix of the same weights.
_GREY_INPUTS, _COLOUR_INPUTS = 4, 10
_GREY_OUTPUTS, _COLOUR_OUTPUTS = 4, 8
_CONTEXT_INPUTS = 9


class Stage(eqx.Module):
    """One data step and one network. `coupling` holds the data step's penalty, as logs that are linear in log noise."""

    network: StageNetwork
    coupling: Float[Array, "2 3"]

    def penalties(self, log_noise: Array, roughness: Array) -> tuple[Array, Array]:
        """The data step's spectrum R, and a stronger one for a second opinion."""
        flat, gradient, stronger = jnp.exp(self.coupling[0] + self.coupling[1] * log_noise).astype(roughness.dtype)
        penalty = flat + gradient * roughness
        return penalty, stronger * penalty


class UnrolledNetwork(eqx.Module):
    """The parameters of `Unrolled`. Every array in `stages` has a leading axis, one entry a stage."""

    context: Convolution
    stages: Stage

    def __init__(
        self,
        *,
        key: PRNGKeyArray,
        stages: int = 6,
        widths: tuple[int, int] = (32, 64),
        depths: tuple[int, int, int] = (1, 4, 1),
    ) -> None:
        def stage(key: PRNGKeyArray, progress: Array) -> Stage:
            network = StageNetwork(_COLOUR_INPUTS, _COLOUR_OUTPUTS, widths=widths, depths=depths, key=key)
            levels = jnp.stack([-7 + 4 * progress**0.5, -5.5 + 0 * progress, 2.3 + 0 * progress])
            slopes = jnp.stack([1.6 - progress, 1.6 - progress, 0 * progress])
            return Stage(network, jnp.stack([levels, slopes]))

        context_key, *keys = jax.random.split(key, stages + 1)
        self.context = Convolution(4 * _CONTEXT_INPUTS, widths[0], key=context_key)
        self.stages = jax.vmap(stage)(jnp.stack(keys), jnp.linspace(0, 1, stages, dtype=jnp.float32))

    def deepened(self, blocks: int, *, key: PRNGKeyArray) -> "UnrolledNetwork":
        """With `blocks` more residual blocks in each stage. They change nothing until they are trained."""
        keys = jax.random.split(key, len(self.stages.coupling))
        networks = jax.vmap(lambda network, key: network.deepened(blocks, key=key))(self.stages.network, keys)
        return eqx.tree_at(lambda whole: whole.stages.network, self, networks)


_PARTS = (Stage, StageNetwork, Block, Convolution)


class Unrolled(AbstractSolver):
    """The default method. Each stage makes the estimate agree with the photo, then lets a network clean it.

    Args:
        network: the default is the shipped one.
        passes: average 1 to 4 runs in which the networks see the picture mirrored in different ways.
    """

    network: UnrolledNetwork
    passes: int = eqx.field(static=True)
    # It was trained on slightly wrong PSFs, and on lamps.
    psf_sensitivity: ClassVar[float] = 0.75
    restores_lamps: ClassVar[bool] = True

    def __init__(self, network: UnrolledNetwork | None = None, *, passes: int = 1) -> None:
        self.network = storage.shipped("unrolled", UnrolledNetwork, *_PARTS) if network is None else network
        self.passes = passes

    def __check_init__(self) -> None:
        if not 1 <= self.passes <= len(_MIRRORS):
            raise ValueError(f"passes must be from 1 to {len(_MIRRORS)}, not {self.passes}")

    @eqx.filter_jit
    def __call__(self, observation: Observation, guide: Guide | None = None) -> Restoration:
        planes = sum(self.trajectory(observation, guide, axes).last for axes in _MIRRORS[: self.passes]) / self.passes
        return Restoration(observation.crop(jnp.asarray(planes)), observation.noise)

    def trajectory(
        self, observation: Observation, guide: Guide | None = None, mirror: tuple[int, ...] = ()
    ) -> Trajectory:
        """The networks see the picture flipped along the axes in `mirror`."""
        pixels = observation.pixels
        colour = len(pixels) == 3
        power = observation.blur.power.mean(0, keepdims=True)
        # Averaging three channels divides the noise of the brightness by √3.
        log_noise = jnp.log(observation.noise / len(pixels) ** 0.5 / TYPICAL_NOISE)
        # A restoration's error grows about as this power of the noise, so the network sees errors of one size.
        unit = 0.05 * jnp.exp(0.6 * log_noise)
        roughness = gradient_power(observation.grid, pixels.dtype)[None]
        first, warm_start = smooth_start(observation)

        coverage = observation.blur.adjoint(observation.weight).mean(0, keepdims=True)
        ones = jnp.ones_like(coverage)
        context = [
            2 * (1 - coverage),
            log_noise / 2 * ones,
            colour * ones,
            1 - observation.weight.mean(0)[None],
            observation.doubt * ones,
        ]
        mask, guided = jnp.zeros_like(coverage), jnp.zeros_like(coverage)
        if guide is not None:
            mask, inside = observation.embed(guide.mask), observation.embed(jnp.ones_like(guide.mask))
            guided = jnp.where(inside > 0, observation.embed(guide.image), first.mean(0, keepdims=True))
            evidence = guide_evidence(observation, guided)
            pull = observation.blur.adjoint(evidence.misfit).mean(0, keepdims=True)
            objection = apply_filter(pull, 1 / (power + 4 * smooth_penalty(observation)))
            context += [
                mask * plane for plane in (ones, objection / unit, evidence.misfit_level, evidence.contrast_level)
            ]
        fine = self.network.context(fold_planes(jnp.flip(jnp.concatenate(context), mirror)))
        coarse_width = self.network.stages.network.memory[1].shape[-1]
        features = (fine, jnp.zeros((fine.shape[0] // 2, fine.shape[1] // 2, coarse_width), fine.dtype))

        def advance(state: tuple[Array, Array, Features], stage: Stage) -> tuple[tuple[Array, Array, Features], Array]:
            estimate, warm_start, features = state
            penalty, stronger = stage.penalties(log_noise, roughness)
            fitted, warm_start = data_step(
                observation, estimate, penalty, warm_start=warm_start, iterations=_WARM_ITERATIONS
            )
            bold = to_opponent(fitted - estimate)
            cautious = apply_filter(bold, (power + penalty) / (power + stronger))
            current = to_opponent(fitted)
            towards_guide = mask * (guided - current[:1])
            detail = _local_detail(current)
            inputs = [detail[:1], bold[:1], 2 * cautious[:1], towards_guide, detail[1:], bold[1:], 2 * cautious[1:]]
            outputs, features = stage.network(
                jnp.flip(jnp.concatenate(inputs), mirror) / unit, features, _COLOUR_OUTPUTS if colour else _GREY_OUTPUTS
            )
            outputs = jnp.flip(outputs, mirror)
            # Gates let the network take more or less of a plane without having to reproduce it.
            gates = outputs / (1 + jnp.abs(outputs))
            change = unit * outputs[:1] + gates[1:2] * bold[:1] + gates[2:3] * cautious[:1] + gates[3:4] * towards_guide
            if colour:
                chroma = unit * outputs[4:6] + (gates[6:7] - 0.7) * bold[1:] + (gates[7:8] + 0.7) * cautious[1:]
                change = jnp.concatenate([change, chroma])
            estimate = fitted + from_opponent(change)
            return (estimate, warm_start, features), estimate

        (last, _, _), history = iterate(advance, (pixels, warm_start, features), self.network.stages, observation)
        return Trajectory(history, jnp.full(len(history), observation.noise**2), last)


def _local_detail(planes: Array) -> Array:
    """Planes less their 5×5 mean, so that the network is blind to offsets."""
    mean = planes
    for axis in (1, 2):
        mean = sum(jnp.roll(mean, shift, axis) for shift in range(-2, 3)) / 5
    return planes - mean
