"""The learned prior of `unrolled`: a small two-level U-Net a stage, whose features carry over between stages."""

from collections.abc import Collection

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ._convolve import convolve

Features = tuple[Float[Array, "h w fine"], Float[Array, "h//2 w//2 coarse"]]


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


class StageNetwork(eqx.Module):
    """Planes in, planes out. There is no normalisation layer, so it extrapolates linearly to very bright sources."""

    head: Convolution
    memory: tuple[Float[Array, " fine"], Float[Array, " coarse"]]
    encoder: tuple[Block, ...]
    down: Convolution
    middle: tuple[Block, ...]
    up: Convolution
    decoder: tuple[Block, ...]
    tail: Convolution

    def __init__(
        self, inputs: int, outputs: int, *, widths: tuple[int, int], depths: tuple[int, int, int], key: PRNGKeyArray
    ) -> None:
        fine, coarse = widths
        keys = iter(jax.random.split(key, 4 + sum(depths)))
        self.head = Convolution(4 * inputs, fine, key=next(keys))
        self.memory = (jnp.full(fine, 0.5, jnp.float32), jnp.full(coarse, 0.5, jnp.float32))
        self.encoder = tuple(Block(fine, key=next(keys)) for _ in range(depths[0]))
        self.down = Convolution(4 * fine, coarse, key=next(keys), size=1, gain=0.7)
        self.middle = tuple(Block(coarse, key=next(keys)) for _ in range(depths[1]))
        self.up = Convolution(coarse, 4 * fine, key=next(keys), size=1, gain=0.3)
        self.decoder = tuple(Block(fine, key=next(keys)) for _ in range(depths[2]))
        self.tail = Convolution(fine, 4 * outputs, key=next(keys), gain=0.02)

    def deepened(self, blocks: int, *, key: PRNGKeyArray) -> "StageNetwork":
        """The same function with more blocks at the coarse level, where weights cost least time."""
        added = (Block(len(self.down.bias), key=key, gain=0) for key in jax.random.split(key, blocks))
        return eqx.tree_at(lambda network: network.middle, self, (*self.middle, *added))

    def __call__(
        self, planes: dict[int, Array], carried: Features, outputs: Collection[int]
    ) -> tuple[dict[int, Array], Features]:
        fine_memory, coarse_memory = (share[None, None].astype(carried[0].dtype) for share in self.memory)
        fine = self.head.from_planes(planes) + fine_memory * carried[0]
        fine = _through(self.encoder, fine)
        coarse = _through(self.middle, self.down(_fold_features(fine)) + coarse_memory * carried[1])
        fine = _through(self.decoder, fine + _unfold_features(self.up(coarse)))
        return self.tail.to_planes(fine, outputs), (fine, coarse)


def _through(blocks: tuple[Block, ...], features: Array) -> Array:
    """Each block in turn. A scan compiles one block, however many there are."""
    if len(blocks) < 2:
        return blocks[0](features) if blocks else features
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *blocks)
    return jax.lax.scan(lambda features, block: (block(features), None), features, stacked)[0]


def _cells_of(numbers: Collection[int]) -> np.ndarray:
    return (4 * np.array(list(numbers))[:, None] + np.arange(4)).ravel()


def _fold_planes(planes: Float[Array, "C H W"]) -> Float[Array, "H//2 W//2 4*C"]:
    count, height, width = planes.shape
    cells = planes.reshape(count, height // 2, 2, width // 2, 2)
    return cells.transpose(1, 3, 0, 2, 4).reshape(height // 2, width // 2, 4 * count)


def _unfold_planes(features: Float[Array, "h w C"]) -> Float[Array, "C//4 2*h 2*w"]:
    height, width, _ = features.shape
    return features.reshape(height, width, -1, 2, 2).transpose(2, 0, 3, 1, 4).reshape(-1, 2 * height, 2 * width)


def _fold_features(features: Float[Array, "h w C"]) -> Float[Array, "h//2 w//2 4*C"]:
    height, width, _ = features.shape
    return features.reshape(height // 2, 2, width // 2, -1).transpose(0, 2, 1, 3).reshape(height // 2, width // 2, -1)


def _unfold_features(features: Float[Array, "h w C"]) -> Float[Array, "2*h 2*w C//4"]:
    height, width, _ = features.shape
    return features.reshape(height, width, 2, -1).transpose(0, 2, 1, 3).reshape(2 * height, 2 * width, -1)
