"""Pixels that the PSF could not have made: hot and dead ones, cosmic rays, captions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..optics import (
    AbstractBlur,
    AbstractPSF,
    Measurements,
    gradient_power,
    local_maximum,
    local_mean,
    local_minimum,
    namespace,
    when,
)
from ._noise import Noise

_DEVIATIONS = 5.5
"""Noise alone passes this once in tens of millions of pixels."""
_LEAK = 0.07
"""Of the restored detail nearby, how much a real feature can leave in the residual."""
_MOST_ROUNDS = 13


def any_suspect(pixels: Any, psf: AbstractPSF, noise: Noise) -> Any:
    """Whether planes (C, H, W) bend anywhere more than their noise and a strong blurred edge could. NaN is unseen.

    This costs little, and spares most pictures the search.
    """
    xp, kernels = namespace(pixels, psf, noise), psf.normalised()

    def along_rows(pixels: Any, profiles: Any) -> Any:
        # A step bends by the slope of the PSF's profile across it, and a thin line by twice that.
        allowed = 2 * xp.abs(xp.diff(profiles, prepend=0, append=0)).max()
        bends = xp.abs(pixels[..., 2:] + pixels[..., :-2] - 2 * pixels[..., 1:-1])

        def beyond(variance: Any) -> Any:
            # Where there is less light, edges are fainter too.
            contrast = xp.minimum(xp.sqrt(variance / (noise.typical() + 1e-18)), 1)
            return (bends > allowed * contrast + _DEVIATIONS * xp.sqrt(6 * variance) + 1e-3).any()

        def with_photons() -> Any:
            return beyond(noise.variance(xp.maximum(xp.maximum(pixels[..., 2:], pixels[..., :-2]), pixels[..., 1:-1])))

        return when(noise.gain > 0, with_photons, lambda: beyond(noise.typical().astype(pixels.dtype)))

    return along_rows(pixels, kernels.sum(2)) | along_rows(pixels.swapaxes(1, 2), kernels.sum(3))


class _Search(NamedTuple):
    foreign: Array
    warm_start: Array
    predicted: Array
    """Whether the pixel's neighbours account for it."""
    changed: Array
    rounds: Array


def find_foreign(
    blur: AbstractBlur, data: Measurements, noise: Noise, psf_error: Array, darkest: Array
) -> Bool[Array, "1 H W"]:
    """Restore with almost no prior, take out the pixels that are still unexplained, the worst first, and repeat."""
    pixels, bound = data.pixels, data.bound
    penalty = 2e-3 * (gradient_power(pixels.shape[1:], pixels.dtype)[None] + 0.05)
    left_over = penalty / (blur.power + penalty)
    deviation = jnp.sqrt(noise.variance(local_maximum(pixels, 3)) + noise.gain**2 + 1e-8)
    deviation /= jnp.sqrt(jnp.where(data.weight > 0, data.weight, 1))
    seen = judged = measured = data.weight > 0
    if bound is not None:
        # Clipping that holds nearly all of a PSF's light may hide a source of any brightness, which explains any rim.
        highlights = blur.adjoint((bound > 0).astype(pixels.dtype)) > 0.9
        measured = seen | (bound > 0)
        judged = measured & ~local_maximum(blur(highlights.astype(pixels.dtype)) > 0.01 * blur.kernel.max(), 5)
    no_prior = jnp.zeros(blur.power.shape, jnp.result_type(pixels.dtype, 1j))

    def search(state: _Search) -> _Search:
        weight = (seen & ~state.foreign).astype(pixels.dtype)
        own = Measurements(pixels, weight, None if bound is None else jnp.where(state.foreign, 0, bound))
        scene, warm_start = blur.solve(own, no_prior, penalty, state.warm_start, 4)
        residual = jnp.abs(pixels - blur(scene))
        if bound is not None:
            residual = jnp.where((bound > 0) & (warm_start > pixels), 0, residual)
        detail = local_maximum(jnp.abs(scene - local_mean(scene, 5)), 7)
        # To explain a foreign pixel the scene must swing far beyond the picture both ways, and such detail excuses
        # nothing. A star only goes above it, and ink only below.
        brightest = local_maximum(warm_start, 7)
        swing = jnp.minimum(local_maximum(darkest - scene, 7), local_maximum(scene, 7) - brightest)
        # Dense writing rings above its paper by up to a third of its contrast.
        unreal = jnp.where(brightest > 0.25, 2 * swing, 4 * (swing - 0.35 * detail))
        real = jnp.maximum(detail - jnp.maximum(unreal, 0), 0)
        # A bright star's residual rings far beyond it.
        allowed = (_LEAK + 0.3 * psf_error) * (real + 0.15 * local_maximum(real, 25) + 0.04 * real.max())
        # An overlay goes on beside the part of it that was found, so less is needed there.
        beside = local_maximum(in_crowd(state.foreign), 13)
        allowed = jnp.where(beside, 0.3, 1) * allowed
        excess = jnp.where(
            (judged | (beside & measured)) & ~state.foreign,
            residual - allowed - _DEVIATIONS * jnp.sqrt(jnp.mean(left_over**2)) * deviation,
            0,
        )
        # A foreign pixel also spoils the residual around it, and at the PSF's echoes, but by less.
        worst = (excess > 0) & (
            residual >= jnp.where(beside, 0.3, 0.65) * local_maximum(jnp.where(excess > 0, residual, 0), 7)
        )
        # The first round only finds the scene beyond the frame.
        new = (worst & (excess > 0.08 * excess.max())).any(0, keepdims=True) & (state.rounds > 0)
        foreign = state.foreign | new
        kept = (~foreign).astype(pixels.dtype)
        sums = local_mean(jnp.concatenate([kept * warm_start, kept]), 5)
        around = sums[:-1] / (sums[-1:] + 1e-3)
        predicted = (residual < 3 * deviation + 0.3 * detail).all(0, keepdims=True) & ~new
        return _Search(
            foreign, jnp.where(new, around, warm_start), predicted, new.any() | (state.rounds == 0), state.rounds + 1
        )

    none = jnp.zeros_like(pixels[:1], bool)
    last = jax.lax.while_loop(
        lambda state: state.changed & (state.rounds < _MOST_ROUNDS),
        search,
        _Search(none, pixels, none, jnp.ones((), bool), jnp.zeros((), jnp.int32)),
    )
    # Innocent neighbours go back in, except amid an overlay, where too little is left to judge them by.
    return last.foreign & (~last.predicted | in_crowd(last.foreign))


def find_bad_lines(pixels: Any, psf: AbstractPSF, noise: Noise) -> Any:
    """(1, H, W): columns and rows that stand out along most of their length, if only a little. NaN is unseen."""
    xp, kernel = namespace(pixels, psf, noise), psf.normalised().mean((0, 1))

    def neighbours(values: Any, count: int) -> Any:
        padded = xp.pad(values, count // 2, "edge")
        return xp.sort(xp.stack([padded[n : n + len(values)] for n in range(count)]), 0)

    def prominence(slopes: Any) -> tuple[Any, Any]:
        """How far each value of the profile with these slopes stands out from its trend, and how much all nearby do."""
        profile = xp.cumsum(slopes - neighbours(slopes, 9)[4])
        wider = neighbours(profile, 11)
        return xp.abs(profile - neighbours(profile, 5)[2]), wider[-1] - wider[0] + (wider[-3] - wider[2]) / 2

    def columns(planes: Any, profile: Any) -> Any:
        rows = planes[:, :: max(planes.shape[1] // 48, 1)].mean(0)
        excess, extent = prominence(xp.median(xp.nan_to_num(xp.diff(rows, axis=1, prepend=rows[:, :1])), 0))
        sharpest, height = prominence(xp.diff(xp.pad(profile, 6)))
        possible = xp.maximum(1.3 * (sharpest / (height + 0.1 * profile.max())).max(), 0.6)
        return excess > possible * extent + 5 * xp.sqrt(noise.typical() / len(rows)) + 0.003

    return (columns(pixels, kernel.sum(0))[None] | columns(pixels.swapaxes(1, 2), kernel.sum(1))[:, None])[None]


def find_glare(pixels: Float[Array, "C H W"], ceiling: Array) -> Bool[Array, "1 H W"]:
    """What is brighter than the `ceiling`, with all the light about it that is well above the range."""
    brightest = pixels.max(0, keepdims=True)

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        grown = local_maximum(state[0], 3) & (brightest > 3)
        return grown, (grown != state[0]).any()

    return jax.lax.while_loop(lambda state: state[1], spread, (brightest > ceiling, jnp.ones((), bool)))[0]


def find_saturated_highlights(pixels: Float[Array, "C H W"], clipped: Bool[Array, "C H W"]) -> Bool[Array, "1 H W"]:
    """Clipped pixels beside which the light falls steeply, with their rims. Blurred sky falls off gently."""

    def search() -> Array:
        return local_maximum((clipped & (pixels - local_minimum(pixels, 5) > 0.3)).any(0, keepdims=True), 5)

    return when(clipped.any(), search, lambda: clipped[:1])


def in_crowd(foreign: Bool[Array, "1 H W"]) -> Bool[Array, "1 H W"]:
    """Where foreign pixels are a thing of their own, such as a caption or a margin, and not specks or lines."""
    return local_maximum(local_mean(foreign.astype(jnp.float32), 13) > 0.16, 13)
