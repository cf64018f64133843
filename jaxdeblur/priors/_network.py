"""The learned prior of `unrolled`: a small two-level U-Net a stage, whose features carry over between stages."""

from collections.abc import Collection

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ._layers import Block, Convolution, fold_features, in_turn, unfold_features

Features = tuple[Float[Array, "h w fine"], Float[Array, "h//2 w//2 coarse"]]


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
        fine = in_turn(self.encoder, fine)
        coarse = in_turn(self.middle, self.down(fold_features(fine)) + coarse_memory * carried[1], prunable=True)
        fine = in_turn(self.decoder, fine + unfold_features(self.up(coarse)))
        return self.tail.to_planes(fine, outputs), (fine, coarse)
