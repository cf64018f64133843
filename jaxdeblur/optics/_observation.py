"""What was seen, through which blur, and how far each pixel can be trusted."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from ._arrays import from_planes, to_planes
from ._blur import AbstractBlur, on_grid
from ._fourier import Shape, apply_filter, fast_size
from ._kernels import PSF, kernel_shape
from ._noise import AdaptiveNoise, estimate_noise

NOISE_FLOOR = 3e-4
"""The least noise that solvers assume, of a range of 1. Below it, float32 and the PSF's own errors dominate."""


class Observation(eqx.Module):
    """A blurred picture y = Hx + noise, laid on a circular grid that is larger than the frame by the PSF.

    The scene beyond the frame, missing pixels and clipped highlights are all pixels of weight 0. Solvers expect
    intensities that span about 1; `deblur` arranges that.

    Args:
        image: (H, W) or (H, W, C). Pixels that are not finite get weight 0.
        psf: (h, w), (h, w, C) or a `PSFGrid`.
        weight: (H, W) or (H, W, C) in [0, 1]. A pixel's noise variance is noise² / weight.
        clipped: true where the sensor saturated. Such a pixel has weight 0, and its value is a lower bound.
        noise: the standard deviation at weight 1. Estimated from the picture if absent.
        noise_known: False marks `noise` as an estimate, which a solver's noise rule may revise.
        doubt: from 0, for white noise and an exact PSF, to 1 where `noise` only sums up compression, correlated noise
            or the PSF's error. `unrolled` is then more careful.
        periodic: the picture wraps round and is its own grid. Only synthetic data is like that.
    """

    pixels: Float[Array, "C H W"]
    weight: Float[Array, "#C H W"]
    clipped: Bool[Array, "C H W"] | None
    blur: AbstractBlur
    noise: Float[Array, ""]
    doubt: Float[Array, ""]
    noise_known: bool = eqx.field(static=True)
    origin: Shape = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self,
        image: ArrayLike,
        psf: PSF,
        *,
        weight: ArrayLike | None = None,
        clipped: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        noise_known: bool = True,
        doubt: ArrayLike = 0.0,
        periodic: bool = False,
    ) -> None:
        self.shape = jnp.shape(image)
        height, width = self.shape[:2]
        tall, wide = kernel_shape(psf)
        grid = (height, width) if periodic else (fast_size(height + tall - 1), fast_size(width + wide - 1))
        # A multiple of 4 puts the networks' 4×4 cells at the same place in the frame whatever the PSF's size.
        self.origin = (0, 0) if periodic else (tall // 8 * 4, wide // 8 * 4)
        self.noise_known = noise_known and noise is not None
        laid_out = _lay_out(image, psf, weight, clipped, noise, doubt, self.origin, grid)
        self.pixels, self.weight, self.clipped, self.blur, self.noise, self.doubt = laid_out

    @property
    def grid(self) -> Shape:
        return self.pixels.shape[-2], self.pixels.shape[-1]

    @property
    def frame(self) -> tuple[slice, slice]:
        return _frame(self.origin, self.shape)

    def embed(self, image: ArrayLike) -> Float[Array, "C H W"]:
        """A picture of the frame's size as planes on the grid, zero beyond the frame."""
        return _pad(to_planes(image).astype(self.pixels.dtype), self.origin, self.grid)

    def crop(self, planes: Float[Array, "C H W"]) -> Array:
        """Planes on the grid as a picture of the input's shape."""
        return from_planes(planes[:, self.frame[0], self.frame[1]], len(self.shape))

    def residual(self, planes: Float[Array, "C H W"]) -> Float[Array, "C H W"]:
        """Hx − y. It means something only where the weight is positive."""
        return self.blur(planes) - self.pixels

    def noise_variance(self, planes: Float[Array, "C H W"], rule: AdaptiveNoise | None) -> Float[Array, ""]:
        """The noise rule: the given level if there is one, else +NA at `planes` with a `rule`, else +NE."""
        if self.noise_known or rule is None:
            return self.noise**2
        return jnp.maximum(rule.variance(self.residual(planes), self.weight, self.blur.energy), NOISE_FLOOR**2)


@functools.partial(jax.jit, static_argnames=("origin", "grid"))
def _lay_out(
    image: ArrayLike, psf: PSF, weight: Any, clipped: Any, noise: Any, doubt: ArrayLike, origin: Shape, grid: Shape
) -> tuple[Array, Array, Array | None, AbstractBlur, Array, Array]:
    """An observation's arrays. Compiled as one, they take half the time for a caller who is outside `jit`."""
    planes = to_planes(image)
    dtype = planes.dtype
    trust = jnp.where(jnp.isfinite(planes), 1 if weight is None else to_planes(weight), 0).astype(dtype)
    if noise is None:
        noise = estimate_noise(from_planes(jnp.where(trust > 0, planes, jnp.nan), 3), psf=psf)
    trust = _pad(trust, origin, grid)
    pixels = _fill_unseen(jnp.where(trust > 0, _pad(planes, origin, grid), 0), trust > 0)
    if clipped is not None:
        clipped = (_pad(to_planes(clipped), origin, grid) > 0) & (trust > 0)
        trust = jnp.where(clipped, 0, trust)
    blur = on_grid(psf, grid, _frame(origin, planes.shape[1:]), dtype)
    return pixels, trust, clipped, blur, jnp.maximum(jnp.asarray(noise, dtype), NOISE_FLOOR), jnp.asarray(doubt, dtype)


def _frame(origin: Shape, shape: tuple[int, ...]) -> tuple[slice, slice]:
    (top, left), (height, width) = origin, shape[:2]
    return slice(top, top + height), slice(left, left + width)


def _pad(planes: Array, origin: Shape, grid: Shape) -> Array:
    margins = [(start, side - start - n) for start, side, n in zip(origin, grid, planes.shape[1:], strict=True)]
    return jnp.pad(planes, [(0, 0), *margins])


def _fill_unseen(planes: Array, seen: Array) -> Array:
    """Inverse-distance interpolation. It is only the data step's first guess, but a smooth one saves iterations."""
    rows, columns = (jnp.fft.fftfreq(n, 1 / n, dtype=planes.dtype) for n in planes.shape[1:])
    # The constant keeps the sums above the FFT's rounding error far from any seen pixel.
    reach = (rows[:, None] ** 2 + columns[None, :] ** 2 + 0.25) ** -2 + 1e-3 / seen[0].size
    sums = apply_filter(jnp.stack([planes, seen.astype(planes.dtype)]), jnp.fft.rfft2(reach).real[None, None])
    return jnp.where(seen, planes, sums[0] / jnp.maximum(sums[1], 1e-5))
