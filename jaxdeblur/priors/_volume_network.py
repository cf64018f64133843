"""The learned prior for volumes: a small network a stage, on cells of 2×2×2 voxels."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ._layers import Convolution


class VolumeBlock(eqx.Module):
    """Within each plane and then across the planes, which costs a quarter of two whole 3×3×3 convolutions."""

    lateral: Convolution
    axial: Convolution

    def __init__(self, width: int, *, key: PRNGKeyArray) -> None:
        lateral_key, axial_key = jax.random.split(key)
        self.lateral = Convolution(width, width, key=lateral_key, gain=1.2)
        self.axial = Convolution(3 * width, width, key=axial_key, size=1, gain=0.5)

    def __call__(self, features: Float[Array, "z y x C"]) -> Float[Array, "z y x C"]:
        hidden = jnp.pad(jax.nn.relu(jax.vmap(self.lateral)(features)), [(1, 1)] + [(0, 0)] * 3, "wrap")
        return features + pointwise(self.axial, jnp.concatenate([hidden[:-2], hidden[1:-1], hidden[2:]], -1))


class VolumeStageNetwork(eqx.Module):
    """Volumes in, volumes out. Its features carry over between stages."""

    head: Convolution
    blocks: tuple[VolumeBlock, ...]
    tail: Convolution

    def __init__(self, inputs: int, outputs: int, *, width: int, depth: int, key: PRNGKeyArray) -> None:
        head_key, tail_key, *keys = jax.random.split(key, 2 + depth)
        self.head = Convolution(8 * inputs, width, key=head_key, size=1)
        self.blocks = tuple(VolumeBlock(width, key=key) for key in keys)
        self.tail = Convolution(width, 8 * outputs, key=tail_key, size=1, gain=0.02)

    def __call__(self, volumes: Float[Array, "inputs Z Y X"], carried: Array) -> tuple[Array, Array]:
        features = pointwise(self.head, fold_volumes(volumes)) + carried
        for block in self.blocks:
            features = block(features)
        cells = pointwise(self.tail, features).reshape(*features.shape[:3], -1, 2, 2, 2)
        return cells.transpose(3, 0, 4, 1, 5, 2, 6).reshape(-1, *volumes.shape[1:]), features


def fold_volumes(volumes: Float[Array, "C Z Y X"]) -> Float[Array, "Z//2 Y//2 X//2 8*C"]:
    depth, height, width = (side // 2 for side in volumes.shape[1:])
    cells = volumes.reshape(-1, depth, 2, height, 2, width, 2)
    return cells.transpose(1, 3, 5, 0, 2, 4, 6).reshape(depth, height, width, -1)


def pointwise(layer: Convolution, features: Array) -> Array:
    """A 1×1 `layer` on each cell of a volume."""
    return layer(features.reshape(1, -1, features.shape[-1])).reshape(*features.shape[:-1], -1)
