"""Learned stages around the shared data step."""

import enum
import functools
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .. import storage
from ..inverse import Observation, data_step
from ..optics import apply_filter, from_opponent, gradient_power, is_concrete, local_mean, to_opponent
from ..priors import Block, Convolution, Features, Guide, StageNetwork
from ._base import AbstractSolver, Restoration, Trajectory, iterate, smooth_start
from ._unrolled_context import Context, describe
from ._unrolled_volume import UnrolledVolume

_WARM_ITERATIONS = 2
_MIRRORS = ((), (0, 1), (0,), (1,))


class Input(enum.IntEnum):
    """The planes that a stage reads, numbered as in its weights. Each of the colour inputs is two planes."""

    DETAIL = 0
    CORRECTION = 1
    DAMPED_CORRECTION = 2
    TO_GUIDE = 3
    COLOUR = 4
    TO_BACKGROUND = 10


class Output(enum.IntEnum):
    """A residual, and gates that take more or less of an input without having to reproduce it."""

    RESIDUAL = 0
    CORRECTION = 1
    DAMPED_CORRECTION = 2
    TO_GUIDE = 3
    COLOUR = 4
    TO_BACKGROUND = 8


class Stage(eqx.Module):
    """One data step and one network. `coupling` holds the data step's settings, each linear in the log of the noise."""

    network: StageNetwork
    coupling: Float[Array, "2 4"]

    def settings(self, log_noise: Array, roughness: Array) -> "_Settings":
        values = (self.coupling[0] + self.coupling[1] * log_noise).astype(roughness.dtype)
        flat, gradient, stronger = jnp.exp(values[:3])
        penalty = flat + gradient * roughness
        return _Settings(penalty, stronger * penalty, jax.nn.sigmoid(values[3] - 1))


class _Settings(NamedTuple):
    penalty: Array
    """The data step's spectrum R."""
    stronger_penalty: Array
    """For a second opinion."""
    exponent: Array
    """Of the weights. It is below 1 because the scene has more contrast where it has more light, and so more noise."""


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
            network = StageNetwork(max(Input) + 1, max(Output) + 1, widths=widths, depths=depths, key=key)
            levels = jnp.stack([-7 + 4 * progress**0.5, -5.5 + 0 * progress, 2.3 + 0 * progress, 0 * progress])
            slopes = jnp.stack([1.6 - progress, 1.6 - progress, 0 * progress, 0 * progress])
            return Stage(network, jnp.stack([levels, slopes]))

        context_key, *keys = jax.random.split(key, stages + 1)
        self.context = Convolution(4 * len(Context), widths[0], key=context_key)
        self.stages = jax.vmap(stage)(jnp.stack(keys), jnp.linspace(0, 1, stages, dtype=jnp.float32))

    def deepened(self, blocks: int, *, key: PRNGKeyArray) -> "UnrolledNetwork":
        """With `blocks` more residual blocks in each stage. They change nothing until they are trained."""
        keys = jax.random.split(key, len(self.stages.coupling))
        networks = jax.vmap(lambda network, key: network.deepened(blocks, key=key))(self.stages.network, keys)
        return eqx.tree_at(lambda whole: whole.stages.network, self, networks)


_PARTS = (Stage, StageNetwork, Block, Convolution)
_shipped_for_volumes = functools.cache(UnrolledVolume)


class Unrolled(AbstractSolver):
    """The default method. Each stage makes the estimate agree with the photo, then lets a network clean it.

    Args:
        network: the default is the shipped one.
        passes: average 1 to 4 runs in which the networks see the picture mirrored in different ways.
    """

    network: UnrolledNetwork
    passes: int = eqx.field(static=True)
    uses_examples: ClassVar = "guide"
    rebuilds_highlights: ClassVar = True

    def __init__(self, network: UnrolledNetwork | None = None, *, passes: int = 1) -> None:
        self.network = storage.shipped("unrolled", UnrolledNetwork, *_PARTS) if network is None else network
        self.passes = passes

    def __check_init__(self) -> None:
        if not 1 <= self.passes <= len(_MIRRORS):
            raise ValueError(f"passes must be from 1 to {len(_MIRRORS)}, not {self.passes}")

    def for_volumes(self) -> UnrolledVolume | None:
        """The shipped network has a twin in 3-D. One that a user trained has none."""
        own, shipped = self.network.context.bias, storage.shipped("unrolled", UnrolledNetwork, *_PARTS).context.bias
        return None if is_concrete(own) and not np.array_equal(own, shipped) else _shipped_for_volumes()

    @eqx.filter_jit
    def __call__(self, observation: Observation, guide: Guide | None = None) -> Restoration:
        planes = sum(self.trajectory(observation, guide, axes).last for axes in _MIRRORS[: self.passes]) / self.passes
        return Restoration(observation.crop(observation.physical(jnp.asarray(planes))), observation.noise)

    def trajectory(
        self, observation: Observation, guide: Guide | None = None, mirror: tuple[int, ...] = ()
    ) -> Trajectory:
        """The networks see the picture flipped along the axes in `mirror`."""
        pixels = observation.pixels
        power = observation.blur.power.mean(0, keepdims=True)
        roughness = gradient_power(observation.grid, pixels.dtype)[None]
        first, warm_start = smooth_start(observation)
        known = describe(observation, guide, first)
        unit = known.unit

        def mirrored(planes: dict[int, Array]) -> dict[int, Array]:
            return {number: jnp.flip(plane, mirror) for number, plane in planes.items()}

        def advance(state: tuple[Array, Array, Features], stage: Stage) -> tuple[tuple[Array, Array, Features], Array]:
            estimate, warm_start, features = state
            penalty, stronger, exponent = stage.settings(known.log_noise, roughness)
            fitted, warm_start = data_step(
                observation.following(estimate, exponent),
                estimate,
                penalty,
                warm_start=warm_start,
                iterations=_WARM_ITERATIONS,
            )
            correction = to_opponent(fitted - estimate)
            damped = apply_filter(correction, (power + penalty) / (power + stronger))
            current = to_opponent(fitted)
            detail = current - local_mean(current, 5)
            # Only the neighbourhood of the background matters, however far above it a star or a white wall is.
            height = (current[0] - known.background) / unit
            inputs: dict[int, Array] = {
                Input.DETAIL: detail[0] / unit,
                Input.CORRECTION: correction[0] / unit,
                Input.DAMPED_CORRECTION: 2 * damped[0] / unit,
                Input.TO_BACKGROUND: -height / (1 + jnp.abs(height) / 3),
            }
            wanted: list[int] = [Output.RESIDUAL, Output.CORRECTION, Output.DAMPED_CORRECTION, Output.TO_BACKGROUND]
            to_guide = None if known.guide is None else known.guide.mask * (known.guide.image - current[0])
            if to_guide is not None:
                inputs[Input.TO_GUIDE] = jnp.asarray(to_guide / unit)
                wanted.append(Output.TO_GUIDE)
            if len(pixels) == 3:
                colour = jnp.concatenate([detail[1:], correction[1:], 2 * damped[1:]]) / unit[None]
                inputs |= dict(enumerate(colour, Input.COLOUR))
                wanted += range(Output.COLOUR, Output.COLOUR + 4)
            outputs, features = stage.network(mirrored(inputs), features, wanted)
            outputs = mirrored(outputs)

            def gate(number: int) -> Array:
                return outputs[number] / (1 + jnp.abs(outputs[number]))

            change = unit * outputs[Output.RESIDUAL]
            change += gate(Output.CORRECTION) * correction[0] + gate(Output.DAMPED_CORRECTION) * damped[0]
            if to_guide is not None:
                change += gate(Output.TO_GUIDE) * to_guide
            # A bright star's ring is too deep to cancel by a residual. This gate reaches 1, and so fills it exactly.
            change += jnp.tanh(outputs[Output.TO_BACKGROUND]) * jax.nn.relu(known.background - current[0] - change)
            changes = [change] + [
                unit * outputs[Output.COLOUR + n - 1]
                + (gate(Output.COLOUR + 2) - 0.7) * correction[n]
                + (gate(Output.COLOUR + 3) + 0.7) * damped[n]
                for n in range(1, len(pixels))
            ]
            estimate = jnp.maximum(fitted + from_opponent(jnp.stack(changes)), known.black)
            return (estimate, warm_start, features), estimate

        fine = self.network.context.from_planes(mirrored(known.planes))
        coarse_width = self.network.stages.network.memory[1].shape[-1]
        features = (fine, jnp.zeros((fine.shape[0] // 2, fine.shape[1] // 2, coarse_width), fine.dtype))
        (last, _, _), history = iterate(advance, (pixels, warm_start, features), self.network.stages, observation)
        return Trajectory(history, jnp.full(len(history), observation.noise**2), last)
