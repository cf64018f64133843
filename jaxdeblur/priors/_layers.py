"""The layers that the networks share. Features have their channels last."""

from collections.abc import Collection
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ._convolve import convolve


class Convolution(eqx.Module):
    """Channels last, which is several times faster on a CPU than the layout of `equinox.nn.Conv2d`."""

    weight: Float[Array, "k k inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, *, key: PRNGKeyArray, size: int = 3, gain: float = 1.0) -> None:
        self.weight = jax.random.normal(key, (size, size, inputs, outputs), jnp.float32) * gain / (size * inputs**0.5)
        self.bias = jnp.zeros(outputs, jnp.float32)

    def __call__(self, features: Array) -> Array:
        return convolve(features, self.weight.astype(features.dtype)) + self.bias[None, None].astype(features.dtype)

    def from_planes(self, planes: dict[int, Array]) -> Array:
        """On (H, W) planes folded into 2×2 cells, by their number. Those that are left out count as zero."""
        own = eqx.tree_at(lambda layer: layer.weight, self, self.weight[:, :, _cells_of(planes)])
        return own(_fold_planes(jnp.stack(list(planes.values()))))

    def to_planes(self, features: Array, numbers: Collection[int]) -> dict[int, Array]:
        """Only the planes of these `numbers` are computed."""
        cells = _cells_of(numbers)
        own = eqx.tree_at(lambda layer: (layer.weight, layer.bias), self, (self.weight[..., cells], self.bias[cells]))
        return dict(zip(numbers, _unfold_planes(own(features)), strict=True))


class Block(eqx.Module):
    first: Convolution
    second: Convolution

    def __init__(self, width: int, *, key: PRNGKeyArray, gain: float = 0.3) -> None:
        first_key, second_key = jax.random.split(key)
        self.first = Convolution(width, width, key=first_key, gain=1.2)
        self.second = Convolution(width, width, key=second_key, gain=gain)

    def __call__(self, features: Array) -> Array:
        return features + self.second(jax.nn.relu(self.first(features)))


class GatedBlock(eqx.Module):
    """Half of its features multiply the other half. Blur shows in products of pixels, which a ReLU learns slowly."""

    first: Convolution
    second: Convolution

    def __init__(self, width: int, *, key: PRNGKeyArray) -> None:
        first_key, second_key = jax.random.split(key)
        self.first = Convolution(width, 2 * width, key=first_key)
        self.second = Convolution(width, width, key=second_key, gain=0.4)

    def __call__(self, features: Array) -> Array:
        values, gates = jnp.split(self.first(features), 2, -1)
        return features + self.second(values * (jax.nn.soft_sign(gates) + 0.25))


def in_turn(blocks: tuple[Any, ...], features: Array, *, prunable: bool = False) -> Array:
    """Each block in turn, but for those that were pruned. A scan compiles one block, however many there are."""
    if len(blocks) < 2:
        return blocks[0](features) if blocks else features
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *blocks)

    def apply(features: Array, block: Any) -> tuple[Array, None]:
        # With weights of zero a block changes nothing. That is how stages of one shape come to differ in depth.
        return jax.lax.cond(
            jnp.any(block.first.weight != 0), lambda given: block(given), lambda same: same, features
        ), None

    return jax.lax.scan(apply if prunable else lambda features, block: (block(features), None), features, stacked)[0]


def _cells_of(numbers: Collection[int]) -> np.ndarray:
    return (4 * np.array(list(numbers))[:, None] + np.arange(4)).ravel()


def _fold_planes(planes: Float[Array, "C H W"]) -> Float[Array, "H//2 W//2 4*C"]:
    count, height, width = planes.shape
    cells = planes.reshape(count, height // 2, 2, width // 2, 2)
    return cells.transpose(1, 3, 0, 2, 4).reshape(height // 2, width // 2, 4 * count)


def _unfold_planes(features: Float[Array, "h w C"]) -> Float[Array, "C//4 2*h 2*w"]:
    height, width, _ = features.shape
    return features.reshape(height, width, -1, 2, 2).transpose(2, 0, 3, 1, 4).reshape(-1, 2 * height, 2 * width)


def fold_features(features: Float[Array, "h w C"]) -> Float[Array, "h//2 w//2 4*C"]:
    height, width, _ = features.shape
    return features.reshape(height // 2, 2, width // 2, -1).transpose(0, 2, 1, 3).reshape(height // 2, width // 2, -1)


def unfold_features(features: Float[Array, "h w C"]) -> Float[Array, "2*h 2*w C//4"]:
    height, width, _ = features.shape
    return features.reshape(height, width, 2, -1).transpose(0, 2, 1, 3).reshape(2 * height, 2 * width, -1)
