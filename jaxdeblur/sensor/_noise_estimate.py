"""The level of the noise, from the emptiest frequencies of the calmest blocks."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..optics import (
    PSF,
    as_psf,
    check_picture_axes,
    constant,
    float_dtype,
    is_concrete,
    namespace,
    product,
    repeat,
    safe_divide,
    safe_sqrt,
)
from ._blocks import (
    COARSE,
    FINE,
    MIDDLE,
    RADII,
    BlockSpectra,
    averaged_noise,
    block_spectra,
    blurred_detail,
    fit_powers,
    quantile,
    sample_blocks,
)

_CALM_SHARE = 0.15
_EVEN = 1.7
"""How much more power one calm block has than another by chance."""
_AVERAGES = [np.ones(1), np.ones(2), np.ones(3)]
_AVERAGES += [np.exp(-0.5 * (np.arange(-4, 5) / sigma) ** 2) for sigma in (0.5, 0.62, 0.75, 0.9, 1.1, 1.35)]
_NOISE_SPECTRA = np.array([averaged_noise(taps / taps.sum()) for taps in _AVERAGES])
"""Of white noise, and of what demosaicing, resampling and stacking make of it."""


class NoiseVariance(NamedTuple):
    effective: Any
    """That of white noise which is as strong at the scales that blur leaves."""
    white: Any
    """That at the finest scale."""


def estimate_noise(image: ArrayLike, *, psf: PSF | None = None) -> Float[Array, ""]:
    """The standard deviation of the noise in `image`, (H, W) or (H, W, C), in its units.

    It is read from the emptiest frequencies of the flattest 16×16 blocks. Compression and demosaicing remove noise
    there and leave it at coarser scales, which a `psf` makes it possible to tell from detail. Pixels that are not
    finite, and perfectly flat areas, are left out. For noise that grows with the light, see `Result.noise_model`.
    """
    image = np.asarray(image) if is_concrete(image, psf) else jnp.asarray(image)
    check_picture_axes(image.shape, "the image")
    xp, blocks = namespace(image), sample_blocks(image).astype(float_dtype(image))
    # Squares of values near 1e-20 or 1e20 would leave the range of float32.
    unit = constant(xp.max(xp.abs(blocks), where=xp.isfinite(blocks), initial=1e-30))
    with np.errstate(all="ignore"):
        spectra = block_spectra(blocks / unit)
        detail = None if psf is None else blurred_detail(constant(as_psf(psf)), blocks.dtype)
        return jnp.asarray(
            unit
            * safe_sqrt(
                noise_variance(spectra, informative(spectra), detail, image.shape[0] * image.shape[1]).effective
            )
        )


def informative(spectra: BlockSpectra) -> Any:
    """Flat areas beside a noisy picture are padding or clipping. Where they run all through it, it has no noise."""
    known, flatness = spectra.seen > 0.6, spectra.flatness
    drawing = (known & (flatness < 0.15)).sum() < 0.5 * (known & (flatness < 0.95)).sum()
    return known & (drawing | (flatness < 0.5))


def noise_variance(spectra: BlockSpectra, usable: Any, detail: Any, area: int, counted: Any = False) -> NoiseVariance:
    """`detail` is from `blurred_detail`, or None if the PSF is not known. `area` is the picture's.

    `counted` says that the power at the finest scale grows with the light.
    """
    xp, dtype = namespace(spectra), spectra.power.dtype

    def calm_power(power: Any, by: np.ndarray) -> Any:
        # Noise is independent between frequencies, so choosing blocks by coarse ones does not bias the finer ones.
        busy = product(constant(power), by.astype(dtype))
        calm = (usable & (busy <= quantile(busy, usable, _CALM_SHARE))).astype(dtype)
        return product(calm, power) / xp.maximum(calm.sum(), 1)

    finest = _noise_floor(calm_power(spectra.power, COARSE | MIDDLE & (RADII < 1.4))[FINE])
    if detail is None:
        return NoiseVariance(finest, finest)

    # Noise is as strong in one calm block as in the next, and a scene's texture seldom is.
    middle = product(constant(spectra.brightness_power), MIDDLE.astype(dtype))
    unevenness = xp.clip(safe_divide(*quantile(middle, usable, np.array([0.3, 0.05], np.float32))) / _EVEN, 1, 1e6)
    unevenness = xp.nan_to_num(unevenness, nan=1)
    calmest = calm_power(spectra.brightness_power, (RADII > 0) & (RADII < 0.6))
    coarse, evidence = _correlated_variance(calmest, detail)
    # Where the blocks differ, the scene shows even in the calmest, and little that is far above the floor is noise.
    coarse = xp.clip(
        coarse / xp.sqrt(unevenness), finest, finest * (10 + 1e4 * unevenness**-16 + xp.minimum(evidence / 2, 9) ** 5)
    )
    # Detail that is taken for noise is lost, so this needs both a better fit and a large gap.
    # The weights were fitted to tell white noise from averaged noise on blurred training pictures.
    gap = constant((coarse + 1e-18) / (finest + 1e-18))
    signs = 2.8 * xp.log(evidence) + 0.8 * xp.log(gap) - 0.9 * xp.log(unevenness) - 2.7
    # The calm blocks of a small picture are all in one or two places, whose texture may be like noise by chance.
    signs = signs - 2 * max(math.log(15_000 / area), 0)
    # Photon noise that is white at the finest scales was never averaged, so what stands above it is the scene's grain.
    slope = constant(safe_divide(calmest[(RADII > 2) & (RADII < 2.6)].mean(), calmest[RADII > 3.1].mean()))
    averaged = 1 - counted * xp.clip((1.2 - slope) / 0.1, 0, 1)
    return NoiseVariance(finest + averaged * xp.clip(signs, 0, 1) ** 2 * (coarse - finest), finest)


def _noise_floor(power: Any) -> Any:
    """The mean over those frequencies that do not stand out above it."""

    def reweighted(level: Any) -> Any:
        weights = 1 / (1 + (3 * namespace(power).maximum(safe_divide(power, level) - 1, 0)) ** 2)
        return (weights * power).sum() / weights.sum()

    return repeat(reweighted, power.mean(), 6)


def _correlated_variance(power: Any, detail: Any) -> tuple[Any, Any]:
    """Fit noise and a blurred scene to a spectrum: the noise's variance, and how much worse white noise fits."""
    xp, fitted, unit = namespace(power), (RADII > 0.7) & (RADII < 2.6), power[MIDDLE].mean()
    observed, shapes = constant(safe_divide(power, unit)), _NOISE_SPECTRA.astype(power.dtype)
    noises = np.stack([np.ones_like(shapes), shapes], 1)[:, :, fitted]
    scenes = xp.broadcast_to(detail[None, ::2, fitted], noises.shape)
    amounts, misfits = fit_powers(xp.concatenate([noises, scenes], 1), observed[fitted])
    # Noise is in every direction, so it is no stronger than the emptiest one.
    band = fitted & (RADII < 1.7)
    most = 1.6 * xp.min(observed[None, band] / (shapes[:, band] + 1e-4), 1)
    variances = amounts[:, 0] + xp.minimum(amounts[:, 1], most) * shapes[:, COARSE].mean(1)
    worse = (misfits + 1e-4) / (misfits[1:].min() + 1e-4)
    shares = xp.exp(-5 * worse[1:])
    return unit * (shares * variances[1:]).sum() / shares.sum(), worse[0]
