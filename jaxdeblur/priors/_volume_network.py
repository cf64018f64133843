"""The learned prior for volumes: a small U-Net a stage, on cells of 2×2×2 and 4×4×4 voxels."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ._layers import Convolution, in_turn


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
    encoder: VolumeBlock
    down: Convolution
    middle: tuple[VolumeBlock, ...]
    up: Convolution
    decoder: VolumeBlock
    tail: Convolution

    def __init__(self, inputs: int, outputs: int, *, widths: tuple[int, int], depth: int, key: PRNGKeyArray) -> None:
        (fine, coarse), keys = widths, iter(jax.random.split(key, 6 + depth))
        self.head = Convolution(8 * inputs, fine, key=next(keys), size=1)
        self.encoder = VolumeBlock(fine, key=next(keys))
        self.down = Convolution(8 * fine, coarse, key=next(keys), size=1, gain=0.7)
        self.middle = tuple(VolumeBlock(coarse, key=next(keys)) for _ in range(depth))
        self.up = Convolution(coarse, 8 * fine, key=next(keys), size=1, gain=0.3)
        self.decoder = VolumeBlock(fine, key=next(keys))
        self.tail = Convolution(fine, 8 * outputs, key=next(keys), size=1, gain=0.02)

    def __call__(self, volumes: Float[Array, "inputs Z Y X"], carried: Array) -> tuple[Array, Array]:
        fine = self.encoder(pointwise(self.head, fold_volumes(volumes)) + carried)
        halves = [n for side in fine.shape[:3] for n in (side // 2, 2)]
        cells = fine.reshape(*halves, -1).transpose(0, 2, 4, 1, 3, 5, 6).reshape(*halves[::2], -1)
        cells = pointwise(self.up, in_turn(self.middle, pointwise(self.down, cells)))
        fine += cells.reshape(*halves[::2], 2, 2, 2, -1).transpose(0, 3, 1, 4, 2, 5, 6).reshape(fine.shape)
        fine = self.decoder(fine)
        cells = pointwise(self.tail, fine).reshape(*fine.shape[:3], -1, 2, 2, 2)
        return cells.transpose(3, 0, 4, 1, 5, 2, 6).reshape(-1, *volumes.shape[1:]), fine


def fold_volumes(volumes: Float[Array, "C Z Y X"]) -> Float[Array, "Z//2 Y//2 X//2 8*C"]:
    depth, height, width = (side // 2 for side in volumes.shape[1:])
    cells = volumes.reshape(-1, depth, 2, height, 2, width, 2)
    return cells.transpose(1, 3, 5, 0, 2, 4, 6).reshape(depth, height, width, -1)


def pointwise(layer: Convolution, features: Array) -> Array:
    """A 1×1 `layer` on each cell of a volume."""
    return layer(features.reshape(1, -1, features.shape[-1])).reshape(*features.shape[:-1], -1)
