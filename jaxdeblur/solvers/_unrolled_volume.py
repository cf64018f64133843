"""Learned stages around the shared data step, for stacks of a microscope."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from .. import storage
from ..inverse import Observation, data_step
from ..optics import VolumePSF, frequencies, local_mean, resized, safe_divide
from ..priors import Convolution, VolumeBlock, VolumeStageNetwork, fold_volumes, pointwise
from ._base import AbstractSolver, Restoration, iterate
from ._richardson_lucy import RichardsonLucy

_INPUTS, _GATES, _CONTEXT, _TRAITS, _SETTINGS = 4, 4, 2, 5, 5
_COARSE_ITERATIONS = 40, 12
"""On cells of four voxels a side, and of two."""
_LARGEST_STEP = 3.0
"""The log of the factor by which a network may lengthen or shorten a data step."""


class VolumeStage(eqx.Module):
    """One data step and one network. The step's settings, and a bias of the features, are linear in the `_traits`."""

    network: VolumeStageNetwork
    coupling: Float[Array, "traits settings"]
    bias: Float[Array, "traits width"]


class VolumeNetwork(eqx.Module):
    """The parameters of `UnrolledVolume`. Every array in `stages` has a leading axis, one entry a stage."""

    context: Convolution
    stages: VolumeStage

    def __init__(
        self, *, key: PRNGKeyArray, stages: int = 7, widths: tuple[int, int] = (32, 48), depth: int = 2
    ) -> None:
        def stage(key: PRNGKeyArray) -> VolumeStage:
            network = VolumeStageNetwork(_INPUTS, _GATES, widths=widths, depth=depth, key=key)
            return VolumeStage(network, *(jnp.zeros((_TRAITS, n), jnp.float32) for n in (_SETTINGS, widths[0])))

        context_key, *keys = jax.random.split(key, stages + 1)
        self.context = Convolution(8 * _CONTEXT, widths[0], key=context_key, size=1)
        self.stages = jax.vmap(stage)(jnp.stack(keys))


class UnrolledVolume(AbstractSolver):
    """The default method in 3-D. Each stage finds the step that would fit the stack, and a network shapes that step.

    As in Richardson–Lucy, steps are longer where the scene is brighter than its picture, and light is never negative.
    The network sees ratios and gives factors, so it serves a punctum a hundred times brighter than its haze.

    Args:
        network: the default is the shipped one.
        stages: stop after so many, for a quick look. By default all are run.
    """

    network: VolumeNetwork
    rebuilds_highlights: ClassVar = True

    def __init__(self, network: VolumeNetwork | None = None, *, stages: int | None = None) -> None:
        parts = (VolumeStage, VolumeStageNetwork, VolumeBlock, Convolution)
        whole = network or storage.shipped("volume", VolumeNetwork, *parts)
        if stages is not None and not 1 <= stages <= len(whole.stages.coupling):
            raise ValueError(f"the network for volumes has 1 to {len(whole.stages.coupling)} stages, not {stages}")
        self.network = eqx.tree_at(lambda n: n.stages, whole, jax.tree.map(lambda leaf: leaf[:stages], whole.stages))

    def for_volumes(self) -> "UnrolledVolume":
        return self

    @eqx.filter_jit
    def __call__(self, observation: Observation) -> Restoration:
        if len(observation.grid) != 3:
            raise ValueError('UnrolledVolume restores only volumes; give axes="ZYX" and a PSF of shape (z, y, x)')
        return Restoration(observation.crop(observation.physical(self.on_grid(observation)[0])), observation.noise)

    def on_grid(self, observation: Observation) -> tuple[Float[Array, "1 Z Y X"], Float[Array, "stages 1 Z Y X"]]:
        """The scene after the last stage, and after each."""
        pixels, power, noise, variation = (
            observation.pixels,
            observation.blur.power,
            observation.noise,
            observation.variation,
        )
        black = observation.darkest()
        axial, *lateral = (4 * jnp.sin(along[None] / 2) ** 2 for along in frequencies(observation.grid, pixels.dtype))
        roughness = axial, lateral[0] + lateral[1]
        traits = _traits(observation, *roughness)
        start = jnp.maximum(_coarse_restoration(observation) - black, 0)
        faint = 0.3 * noise
        log_level = jnp.log(jnp.maximum(local_mean(pixels, 5) - black, 0) + faint)
        deviation = noise * (1 if variation is None else jnp.maximum(variation.spread, 0.1))

        def advance(state: tuple[Array, ...], stage: VolumeStage) -> tuple[tuple[Array, ...], Array]:
            light, momentum, warm_start, features = state
            *strengths, exponent, boost = 2 * jnp.matmul(
                traits, stage.coupling.astype(traits.dtype), precision="highest"
            )
            flat, across, within = (100 * noise * observation.blur.energy * jnp.exp(log) for log in strengths)
            penalty = 0.2 * flat + across * roughness[0] + within * roughness[1]
            weighted = observation.following(None, jax.nn.sigmoid(exponent - 1))
            fitted, warm_start = data_step(weighted, light + black, penalty, warm_start=warm_start, iterations=1)
            step = fitted - black - light
            nearby = local_mean(light, 3)
            unit = nearby + faint
            prominence = jnp.log(unit) - log_level
            by_chance = deviation * jnp.sqrt(jnp.mean(power / (power + penalty) ** 2))
            inputs = [4 * step / (unit + 2 * jnp.abs(step)), 3 * step / (5 * by_chance + jnp.abs(step))]
            inputs += [2 * (light - nearby) / unit, prominence]
            bias = jnp.matmul(traits, stage.bias.astype(traits.dtype), precision="highest")[None, None, None]
            gates, features = stage.network(jnp.concatenate(inputs), 0.6 * features + bias)
            stride, smoothing, residual, inertia = gates[:, None]
            stride = _LARGEST_STEP * jax.nn.soft_sign((stride + (0.5 + boost) * prominence) / _LARGEST_STEP)
            change = jnp.exp(stride) * step + jax.nn.soft_sign(smoothing) * 2 * (nearby - light)
            change += 0.3 * residual * unit + jax.nn.soft_sign(inertia + 0.3) * momentum
            improved = jnp.maximum(light + change, 0)
            return (improved, improved - light, warm_start, features), improved + black

        trust = observation.weight if variation is None else variation.trust
        context = jnp.concatenate([2 * (1 - trust), (log_level - jnp.log(noise) - 1) / 2])
        completed = jnp.where(trust > 0, pixels, observation.blur(start + black))
        state = (start, jnp.zeros_like(start), completed, pointwise(self.network.context, fold_volumes(context)))
        (light, *_), history = iterate(advance, state, self.network.stages, observation)
        return light + black, history


def _coarse_restoration(observation: Observation) -> Float[Array, "1 Z Y X"]:
    """Richardson–Lucy on cells of 4×4×4 voxels, and then of 2×2×2.

    A widefield microscope hardly shows from which depth a broad glow comes. Only many iterations settle that, over
    distances that no small network sees, and on such cells they cost little.
    """
    variation, black = observation.variation, observation.darkest()
    trust = (observation.weight if variation is None else variation.trust)[0]
    sums, kernel, levels = trust * observation.pixels[0], observation.blur.kernel[0], []
    for _ in _COARSE_ITERATIONS:
        sums, trust, kernel = _binned(sums), _binned(trust), _between_cells(kernel)
        means, psf = safe_divide(sums, trust), VolumePSF(kernel)
        levels.append(Observation(means, psf, weight=trust, noise=observation.noise, black=black, periodic=True))
    scene = None
    for level, iterations in zip(reversed(levels), _COARSE_ITERATIONS, strict=True):
        cells = RichardsonLucy(iterations).on_grid(level, scene)
        scene = local_mean(cells.repeat(2, 1).repeat(2, 2).repeat(2, 3), 3)
    return jnp.asarray(scene)


def _binned(volume: Float[Array, "Z Y X"]) -> Float[Array, "Z//2 Y//2 X//2"]:
    for _ in range(3):
        volume = jnp.moveaxis(volume[::2] + volume[1::2], 0, 2) / 2
    return volume


def _between_cells(kernel: Array) -> Array:
    """From the mean of one 2×2×2 cell to another's, the blur is the PSF's through a triangle along each axis."""
    kernel = resized(kernel, tuple(side // 4 * 4 + 7 for side in kernel.shape))
    for _ in range(3):
        kernel = jnp.moveaxis(kernel[:-2:2] + 2 * kernel[1:-1:2] + kernel[2::2], 0, 2)
    return kernel


def _traits(observation: Observation, axial: Array, lateral: Array) -> Float[Array, " traits"]:
    """A constant, the noise, and three numbers that tell one microscope from another. Each is about ±1."""
    power, energy = observation.blur.power, observation.blur.energy
    bandwidths = [jnp.sum(power * roughness) / power.sum() + 1e-3 for roughness in (axial, lateral)]
    ratios = [observation.noise / 0.03, energy / 0.003, bandwidths[0] / 0.2, bandwidths[1] / 0.4]
    return jnp.concatenate([jnp.ones(1, power.dtype), jnp.clip(jnp.log(jnp.stack(ratios)) / 2, -2.5, 2.5)])
