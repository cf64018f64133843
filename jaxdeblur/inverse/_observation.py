"""What was seen, through which blur, and how far each pixel can be trusted."""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from ..optics import (
    PSF,
    AbstractBlur,
    Shape,
    apply_filter,
    as_psf,
    fast_size,
    from_planes,
    safe_divide,
    smoothed,
    to_planes,
    when,
)
from ..sensor import NOISE_FLOOR, Noise, effective_variance, estimate_noise, model_error, typical_noise
from ._adaptive_noise import AdaptiveNoise


class Variation(NamedTuple):
    """How the effective noise varies over the frame, with the light and with the PSF's error."""

    noise_model: Noise
    """Raised so that its typical level is the observation's `noise`."""
    error: Float[Array, "1 *grid"]
    black: Float[Array, ""]
    """The level of no light, or minus infinity if that is not known."""
    trust: Float[Array, "#C *grid"]
    """The part of the weights that says nothing of the scene's contrast."""
    spread: Float[Array, "C *grid"]
    """Each pixel's effective noise over the typical one."""


class Observation(eqx.Module):
    """A blurred picture y = Hx + noise, laid on a circular grid that is larger than the frame by the PSF.

    The scene beyond the frame, missing pixels and clipped ones are all pixels of weight 0. Solvers expect
    intensities that span about 1, and a `Noise` expects their median near 0; `deblur` arranges that.

    Args:
        image: (H, W) or (H, W, C), or (Z, Y, X) for a `VolumePSF`, linear in light. What is not finite gets weight 0.
        psf: (h, w), (h, w, C), a `PSFGrid` or a `VolumePSF`.
        weight: (H, W) or (H, W, C) in [0, 1]. It divides a pixel's noise variance.
        clipped: true where the sensor saturated. Such a pixel has weight 0, and its value is a lower bound.
        crushed: likewise where shadows were cut off, with an upper bound.
        noise: a standard deviation or a `Noise`. The deviation is estimated from the picture if this is absent.
        noise_known: False marks `noise` as an estimate, which a solver's noise rule may revise.
        correlated: from 0, for white noise, to 1 where `noise` only sums up compression or correlated noise.
        psf_error: how far the PSF may be off, as for `deblur`. By default it is exact.
        black: the level below which there is no light. By default it is the offset of a `Noise` that has a gain.
        periodic: the picture wraps round and is its own grid. Only synthetic data is like that.

    Attributes:
        noise: the typical effective noise, which is that of a pixel of weight 1.
        weight: for each pixel, the square of that over its own effective noise, up to 1.
    """

    pixels: Float[Array, "C *grid"]
    weight: Float[Array, "#C *grid"]
    bound: Float[Array, "C *grid"] | None
    blur: AbstractBlur
    noise: Float[Array, ""]
    correlated: Float[Array, ""]
    variation: Variation | None
    noise_known: bool = eqx.field(static=True)
    origin: Shape = eqx.field(static=True)
    shape: Shape = eqx.field(static=True)

    def __init__(
        self,
        image: ArrayLike,
        psf: PSF,
        *,
        weight: ArrayLike | None = None,
        clipped: ArrayLike | None = None,
        crushed: ArrayLike | None = None,
        noise: ArrayLike | Noise | None = None,
        noise_known: bool = True,
        correlated: ArrayLike = 0.0,
        psf_error: ArrayLike | None = None,
        black: ArrayLike | None = None,
        periodic: bool = False,
    ) -> None:
        self.shape = jnp.shape(image)
        margins = as_psf(psf).margins
        sides = self.shape[: len(margins)]
        grid = sides if periodic else tuple(fast_size(n + k) for n, k in zip(sides, margins, strict=True))
        # A multiple of 4 puts the networks' 4×4 cells at the same place in the frame whatever the PSF's size.
        self.origin = tuple(0 if periodic else (k + 1) // 8 * 4 for k in margins)
        self.noise_known = noise_known and noise is not None
        given = _Given(image, as_psf(psf), weight, clipped, crushed, noise, correlated, psf_error, black)
        laid_out = _lay_out(given, self.origin, grid)
        self.pixels, self.weight, self.bound, self.blur, self.noise, self.correlated, self.variation = laid_out

    @property
    def grid(self) -> Shape:
        return self.pixels.shape[1:]

    @property
    def frame(self) -> tuple[slice, ...]:
        return _frame(self.origin, self.shape)

    def embed(self, image: ArrayLike) -> Float[Array, "C *grid"]:
        """A picture of the frame's size as planes on the grid, zero beyond the frame."""
        return _pad(to_planes(image, len(self.grid)).astype(self.pixels.dtype), self.origin, self.grid)

    def crop(self, planes: Float[Array, "C *grid"]) -> Array:
        """Planes on the grid as a picture of the input's shape."""
        return from_planes(planes[:, *self.frame], len(self.shape))

    def residual(self, planes: Float[Array, "C *grid"]) -> Float[Array, "C *grid"]:
        """Hx − y. It means something only where the weight is positive."""
        return self.blur(planes) - self.pixels

    def noise_variance(self, planes: Float[Array, "C *grid"], rule: AdaptiveNoise | None) -> Float[Array, ""]:
        """The noise rule: the given level if there is one, else +NA at `planes` with a `rule`, else +NE."""
        if self.noise_known or rule is None:
            return self.noise**2
        return jnp.maximum(rule.variance(self.residual(planes), self.weight, self.blur.energy), NOISE_FLOOR**2)

    def darkest(self) -> Float[Array, ""]:
        """The level of no light. Where that is not known, it is as far below the darkest pixel as the mean is above."""
        seen = jnp.broadcast_to(self.weight > 0, self.pixels.shape)
        least = jnp.min(self.pixels, where=seen, initial=0)
        guess = 2 * least - safe_divide(jnp.sum(self.pixels, where=seen), seen.sum(dtype=least.dtype))
        return guess if self.variation is None else jnp.where(jnp.isfinite(black := self.variation.black), black, guess)

    def following(self, planes: Float[Array, "C *grid"] | None, exponent: ArrayLike = 1.0) -> "Observation":
        """With the weights that photon noise has if the scene is `planes`, or without them, as the picture shows.

        A prior that allows more detail where there is more noise wants them raised to an `exponent` below 1.
        """
        if (variation := self.variation) is None:
            return self
        spread = when(
            planes is not None and variation.noise_model.gain > 0,
            lambda: _spread(variation.noise_model, self.blur(jnp.asarray(planes)), variation.error, self.noise),
            lambda: variation.spread,
        )
        # XLA vectorises these two on a CPU, and not a power.
        weight = jnp.exp(-2 * exponent * jnp.log(jnp.maximum(spread, 1)))
        return eqx.tree_at(lambda o: o.weight, self, variation.trust * weight)

    def physical(self, planes: Float[Array, "C *grid"]) -> Float[Array, "C *grid"]:
        """Where photons were counted, the nearest scene that has no negative light and as much as was counted."""
        if (variation := self.variation) is None:
            return planes

        axes = range(1, planes.ndim)

        def conserved() -> Array:
            seen = (variation.trust > 0).astype(planes.dtype)
            reach, counted = self.blur.adjoint(seen), jnp.sum(seen * self.pixels, axes, keepdims=True)

            def adjust(planes: Array, _: None) -> tuple[Array, None]:
                # Light is added or taken where it is least certain.
                freedom = (planes > variation.black) * variation.noise_model.variance(planes)
                lacking = counted - jnp.sum(reach * planes, axes, keepdims=True)
                share = safe_divide(lacking, jnp.sum(reach * freedom, axes, keepdims=True))
                return jnp.maximum(planes + share * freedom, variation.black), None

            return jax.lax.scan(adjust, jnp.maximum(planes, variation.black), length=3)[0]

        return when(jnp.isfinite(variation.black) & (variation.noise_model.gain > 0), conserved, lambda: planes)


class _Given(NamedTuple):
    image: Any
    psf: Any
    weight: Any
    clipped: Any
    crushed: Any
    noise: Any
    correlated: Any
    psf_error: Any
    black: Any


@functools.partial(jax.jit, static_argnames=("origin", "grid"))
def _lay_out(given: _Given, origin: Shape, grid: Shape) -> tuple[Any, ...]:
    """An observation's arrays. Compiled as one, they take half the time for a caller who is outside `jit`."""
    as_planes = functools.partial(to_planes, dimensions=len(grid))
    planes = as_planes(given.image)
    dtype, noise = planes.dtype, given.noise
    trust = jnp.where(jnp.isfinite(planes), 1 if given.weight is None else as_planes(given.weight), 0).astype(dtype)
    if noise is None:
        # A volume's planes are read as one tall picture.
        picture = jnp.where(trust > 0, planes, jnp.nan).reshape(len(planes), -1, planes.shape[-1])
        noise = estimate_noise(from_planes(picture, 3), psf=given.psf if len(grid) == 2 else None)
    trust = _pad(trust, origin, grid)
    pixels = fill_unseen(jnp.where(trust > 0, _pad(planes, origin, grid), 0), trust > 0)
    bound = None
    if ends := [sign * (as_planes(at) > 0) for sign, at in ((1, given.clipped), (-1, given.crushed)) if at is not None]:
        bound = jnp.where(trust > 0, _pad(functools.reduce(jnp.add, ends), origin, grid), 0).astype(dtype)
        trust = jnp.where(bound == 0, trust, 0)
    blur = given.psf.on_grid(grid, _frame(origin, planes.shape[1:]), dtype)
    correlated = jnp.asarray(given.correlated, dtype)
    if not isinstance(noise, Noise) and given.psf_error is None and given.black is None:
        return pixels, trust, bound, blur, jnp.maximum(jnp.asarray(noise, dtype), NOISE_FLOOR), correlated, None

    model = jax.tree.map(lambda leaf: leaf.astype(dtype), noise if isinstance(noise, Noise) else Noise(read=noise))
    black = jnp.where(model.gain > 0, model.offset, -jnp.inf) if given.black is None else given.black
    psf_error = jnp.asarray(0 if given.psf_error is None else given.psf_error, dtype)
    error, glare = model_error(pixels, None if bound is None else bound > 0, blur, psf_error)
    # A PSF that is nearly one point has little to be wrong about.
    typical = typical_noise(model, psf_error * (1 - blur.energy) ** 4)
    correlated *= jnp.minimum(model.typical() / typical**2, 1) ** 2
    model, trust = _raised(model, typical), trust / (1 + trust * (glare / typical) ** 2)
    # A pixel's own value would give low counts more weight than high ones, and so lose light.
    level = when(model.gain > 0, lambda: smoothed(pixels, 1.5), lambda: pixels)
    variation = Variation(model, error, jnp.asarray(black, dtype), trust, _spread(model, level, error, typical))
    return pixels, trust / jnp.maximum(variation.spread, 1) ** 2, bound, blur, typical, correlated, variation


def _raised(model: Noise, typical: Array) -> Noise:
    """Photon noise is raised as a whole, which keeps a dark part of the picture as much cleaner as it was."""
    factor = typical**2 / (model.typical() + 1e-14)
    read = jnp.where(model.gain > 0, jnp.sqrt(factor) * model.read, typical)
    return Noise(gain=factor * model.gain, offset=model.offset, read=read)


def _spread(model: Noise, level: Array, error: Array, typical: Array) -> Array:
    # Where no photon is expected one may still come, so the variance there is that of a tenth of one.
    variance = effective_variance(model.variance(level) + 0.1 * model.gain**2, error)
    return jnp.sqrt(variance / typical**2 + 1e-6)


def _frame(origin: Shape, shape: Shape) -> tuple[slice, ...]:
    return tuple(slice(start, start + side) for start, side in zip(origin, shape, strict=False))


def _pad(planes: Array, origin: Shape, grid: Shape) -> Array:
    margins = [(start, side - start - n) for start, side, n in zip(origin, grid, planes.shape[1:], strict=True)]
    return jnp.pad(planes, [(0, 0), *margins])


def fill_unseen(planes: Array, seen: Array) -> Array:
    """Inverse-distance interpolation. It is only the data step's first guess, but a smooth one saves iterations."""
    offsets = (jnp.fft.fftfreq(n, 1 / n, dtype=planes.dtype) for n in planes.shape[1:])
    distances = functools.reduce(jnp.add, (along**2 for along in jnp.meshgrid(*offsets, indexing="ij", sparse=True)))
    # The constant keeps the sums above the FFT's rounding error far from any seen pixel.
    reach = (distances + 0.25) ** (-1 - distances.ndim / 2) + 1e-3 / seen[0].size
    sums = apply_filter(
        jnp.stack([planes, seen.astype(planes.dtype)]), jnp.fft.rfftn(reach).real[None, None], reach.ndim
    )
    return jnp.where(seen, planes, sums[0] / jnp.maximum(sums[1], 1e-5))
