"""The level of the noise, from the emptiest frequencies of the calmest blocks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..optics import PSF, AbstractPSF, as_psf, check_picture_axes, float_dtype, safe_divide, safe_sqrt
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
    effective: Array
    """That of white noise which is as strong at the scales that blur leaves."""
    white: Array
    """That at the finest scale."""


def estimate_noise(image: ArrayLike, *, psf: PSF | None = None) -> Float[Array, ""]:
    """The standard deviation of the noise in `image`, (H, W) or (H, W, C), in its units.

    It is read from the emptiest frequencies of the flattest 16×16 blocks. Compression and demosaicing remove noise
    there and leave it at coarser scales, which a `psf` makes it possible to tell from detail. Pixels that are not
    finite, and perfectly flat areas, are left out. For noise that grows with the light, see `Result.noise_model`.
    """
    image = image if isinstance(image, jax.Array) else np.asarray(image)
    check_picture_axes(image.shape, "the image")
    return _deviation(sample_blocks(image).astype(float_dtype(image)), None if psf is None else as_psf(psf))


@jax.jit
def _deviation(blocks: Array, psf: AbstractPSF | None) -> Array:
    # Squares of values near 1e-20 or 1e20 would leave the range of float32.
    unit = jax.lax.stop_gradient(jnp.max(jnp.abs(blocks), where=jnp.isfinite(blocks), initial=1e-30))
    spectra = block_spectra(blocks / unit)
    return unit * safe_sqrt(noise_variance(spectra, informative(spectra), psf).effective)


def informative(spectra: BlockSpectra) -> Array:
    """Perfectly flat areas beside a noisy picture are padding or clipping. Where they run through it, it has no noise."""
    known, flatness = spectra.seen > 0.6, spectra.flatness
    drawing = jnp.sum(known & (flatness < 0.15)) < 0.5 * jnp.sum(known & (flatness < 0.95))
    return known & (drawing | (flatness < 0.5))


def noise_variance(spectra: BlockSpectra, usable: Array, psf: AbstractPSF | None) -> NoiseVariance:
    def calm_power(power: Array, by: np.ndarray) -> Array:
        # Noise is independent between frequencies, so choosing blocks by coarse ones does not bias the finer ones.
        busy = jax.lax.stop_gradient(power[:, by].sum(1))
        calm = usable & (busy <= quantile(busy, usable, _CALM_SHARE))
        return jnp.where(calm[:, None], power, 0).sum(0) / jnp.maximum(calm.sum(), 1).astype(power.dtype)

    finest = _noise_floor(calm_power(spectra.power, COARSE | MIDDLE & (RADII < 1.4))[FINE])
    if psf is None:
        return NoiseVariance(finest, finest)

    # Noise is as strong in one calm block as in the next, and a scene's texture seldom is.
    middle = jax.lax.stop_gradient(spectra.brightness_power[:, MIDDLE].mean(1))
    unevenness = safe_divide(*quantile(middle, usable, jnp.array([0.3, 0.05])))
    power = calm_power(spectra.brightness_power, (RADII > 0) & (RADII < 0.6))
    coarse, evidence = _correlated_variance(power, psf)
    coarse = jnp.maximum(coarse / jnp.sqrt(jnp.maximum(unevenness / _EVEN, 1)), finest) + 1e-20
    # Detail that is taken for noise is lost, so this needs both a better fit and a large gap.
    # The weights were fitted to tell white noise from averaged noise on blurred training pictures.
    gap = 0.5 * jnp.log(coarse / (finest + 1e-20))
    signs = 2.8 * jnp.log(evidence) + 1.6 * gap - 0.6 * jnp.log(jnp.maximum(unevenness / _EVEN, 1)) - 2.3
    return NoiseVariance(finest + jnp.clip(jax.lax.stop_gradient(signs), 0, 1) ** 2 * (coarse - finest), finest)


def _noise_floor(power: Float[Array, " frequencies"]) -> Array:
    """The mean over those frequencies that do not stand out above it."""

    def reweighted(level: Array, _: None) -> tuple[Array, None]:
        weights = 1 / (1 + (3 * jnp.maximum(safe_divide(power, level) - 1, 0)) ** 2)
        return jnp.sum(weights * power) / weights.sum(), None

    return jax.lax.scan(reweighted, power.mean(), length=6)[0]


def _correlated_variance(power: Float[Array, " frequencies"], psf: AbstractPSF) -> tuple[Array, Array]:
    """Fit noise and a blurred scene to a spectrum: the noise's variance, and how much worse white noise fits."""
    unit = power[MIDDLE].mean() + 1e-20
    scenes = jnp.stack([blurred_detail(psf, power.dtype, slope) for slope in (0.0, 3.0)])
    observed, scenes = jax.lax.stop_gradient((power / unit, scenes / scenes.max(1, keepdims=True)))
    fitted = jnp.asarray((RADII > 0.7) & (RADII < 2.6), power.dtype)

    def fit(shape: Array) -> tuple[Array, Array]:
        amounts, misfit = fit_powers(jnp.vstack([jnp.ones_like(shape), shape, scenes]), observed, fitted)
        # Noise is in every direction, so it is no stronger than the emptiest one.
        most = 1.6 * jnp.min(observed / (shape + 1e-4), where=(RADII > 0.7) & (RADII < 1.7), initial=jnp.inf)
        return amounts[0] + jnp.minimum(amounts[1], most) * shape[COARSE].mean(), misfit / fitted.sum()

    variances, misfits = jax.vmap(fit)(jnp.asarray(_NOISE_SPECTRA, power.dtype))
    best = misfits[1:].min()
    return unit * jnp.sum(jax.nn.softmax(-5 * misfits[1:] / (best + 1e-6)) * variances[1:]), (misfits[0] + 1e-6) / (
        best + 1e-6
    )
