"""Patch-pyramids (Sun §3) on a circular grid: cutting them out, and putting corrections back.

Layer j is the picture after j passes of the filter [1 4 6 4 1]/16, not decimated, and its patch is read with dilation
2^j. The patches are then exactly concentric, and the prior's part of the x-step is diagonal under the FFT.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from ..optics import Shape, apply_filter, frequencies

MAX_WIDTH, MAX_LAYERS = 32, 6


class PatchShape(eqx.Module):
    """A patch-pyramid is a vector of (layers, width, width) values."""

    width: int = eqx.field(static=True)
    layers: int = eqx.field(static=True, default=1)

    def __check_init__(self) -> None:
        if not (2 <= self.width <= MAX_WIDTH and 1 <= self.layers <= MAX_LAYERS):
            raise ValueError(
                f"patches must be 2 to {MAX_WIDTH} pixels wide, with 1 to {MAX_LAYERS} layers, "
                f"not {self.width} and {self.layers}"
            )

    @property
    def size(self) -> int:
        return self.layers * self.width**2

    @property
    def reach(self) -> int:
        """How far from its centre a patch-pyramid reads the picture."""
        return (self.width // 2 + 2) * 2 ** (self.layers - 1) - 2

    @property
    def precisions(self) -> np.ndarray:
        """The diagonal of Σ_noise⁻¹: each layer has half the noise variance of the one before."""
        return np.repeat(2.0 ** np.arange(self.layers), self.size // self.layers)

    def taps(self, layer: int) -> np.ndarray:
        return (np.arange(self.width) - self.width // 2) * 2**layer

    def smoothing(self, grid: Shape, dtype: DTypeLike) -> list[Array]:
        """The spectrum S_j of each layer."""
        vertical, horizontal = frequencies(grid, dtype)
        spectra = [jnp.ones((1, 1, 1), dtype)]
        for layer in range(self.layers - 1):
            step = jnp.cos(2**layer * vertical / 2) ** 4 * jnp.cos(2**layer * horizontal / 2) ** 4
            spectra.append(spectra[-1] * step[None])
        return spectra

    def pyramid(self, planes: Float[Array, "C H W"]) -> list[Float[Array, "C H W"]]:
        spectra = self.smoothing((planes.shape[1], planes.shape[2]), planes.dtype)
        return [planes] + [apply_filter(planes, spectrum) for spectrum in spectra[1:]]

    def cut(
        self, pyramid: list[Array], rows: Int[Array, " m"], columns: Int[Array, " n"]
    ) -> Float[Array, "C m n size"]:
        """The patch-pyramids centred on a lattice, with their means still in."""
        patches = []
        for layer, planes in enumerate(pyramid):
            taps = self.taps(layer)[None]
            # Two gathers of whole rows are several times faster than one of single pixels.
            strips = jnp.moveaxis(planes, 1, 0)[(rows[:, None] + taps) % planes.shape[1]]
            strips = jnp.moveaxis(strips, 3, 0)
            cells = strips[(columns[:, None] + taps) % planes.shape[2]]
            patches.append(cells.transpose(4, 2, 0, 3, 1).reshape(len(planes), len(rows), len(columns), -1))
        return jnp.concatenate(patches, -1)

    def without_means(self, patches: Float[Array, "*n size"]) -> Float[Array, "*n size"]:
        squares = patches.reshape(*patches.shape[:-1], -1, self.width**2)
        return (squares - squares.mean(-1, keepdims=True)).reshape(patches.shape)

    def paste(self, patches: Array, rows: Array, columns: Array, like: Array, taper: float) -> list[Array]:
        """Average overlapping patches into one picture a layer. `taper` in [0, 1) lowers the weight of their rims."""
        profile = jnp.asarray(1 - taper * np.linspace(-1, 1, self.width) ** 2, like.dtype)
        window = jnp.tile(jnp.outer(profile, profile).ravel(), self.layers)
        transpose = jax.vjp(lambda pyramid: self.cut(pyramid, rows, columns), [like] * self.layers)[1]
        finest, *coarser = transpose(patches * window[None, None, None])[0]
        down, across = (
            jnp.zeros(side, like.dtype).at[(centres[:, None] + self.taps(0)[None]) % side].add(profile[None])
            for centres, side in zip((rows, columns), like.shape[1:], strict=True)
        )
        # A dilated lattice skips pixels, and the smoothing that follows fills them in, so use the mean count there.
        return [finest / (down[None, :, None] * across[None, None, :])] + [
            layer / (down.mean() * across.mean()) for layer in coarser
        ]
