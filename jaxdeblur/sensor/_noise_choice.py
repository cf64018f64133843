"""One noise model for a picture, from what was given and from the estimates of each kind of noise."""

from typing import Any

import jax
import numpy as np

from ..optics import constant, namespace, safe_divide, safe_sqrt
from ._blocks import BLOCK, BlockSpectra, blurred_detail, quantile, sample_blocks, thinned
from ._noise import Noise
from ._noise_estimate import informative, noise_variance
from ._photon_noise import photon_noise
from ._quantisation import compression_noise
from ._range import Range
from ._sampler import Known, Sampler


def choose_noise_model(
    picture: Sampler, spectra: BlockSpectra, usable: Any, stored: Range, span: Range
) -> tuple[Noise, Any]:
    """In the solvers' units, and how far it is from white."""
    known, xp, dtype = picture.known, namespace(spectra), spectra.level.dtype

    def of_stored(deviation: Any) -> Noise:
        """White noise in the stored values."""
        return (Noise(read=deviation) if known.response is None else known.response.carry(deviation)).in_units(
            span.median, span.scale
        )

    def choose(condition: Any, one: Noise, other: Noise) -> Noise:
        return jax.tree.map(lambda *both: xp.where(condition, *both).astype(dtype), one, other)

    detail = None if known.psf is None else blurred_detail(constant(known.psf), dtype)
    area = picture.image.shape[0] * picture.image.shape[1]
    photons, calm = Noise(), informative(spectra)
    if known.noise is None or isinstance(known.noise, Noise):
        # Blocks that overlap by more than half tell nothing new.
        independent = min(area / (100 * len(usable)), 1)
        photons = (
            known.noise.in_units(span.median, span.scale)
            if known.noise
            else photon_noise(spectra, usable & (spectra.seen > 0.6), detail, independent)
        )
        expected = xp.where(
            photons.gain > 0, safe_divide(photons.variance(spectra.level), photons.typical()) + 1e-6, 1
        ).astype(dtype)[:, None]
        spectra = spectra._replace(power=spectra.power / expected, brightness_power=spectra.brightness_power / expected)
        calm = xp.where(photons.gain > 0, (spectra.seen > 0.6) & (spectra.flatness < 0.5), calm)
    effective, white = noise_variance(spectra, usable & calm, detail, area, photons.gain > 0)
    white_share = (white + 1e-14) / (effective + 1e-14)
    model = Noise(offset=-span.median / span.scale, read=safe_sqrt(effective))
    if known.noise is None:
        # Calm blocks give the level better than the line does, unless there are too few photons for any to be calm.
        factor = xp.where((usable & calm).mean() > 0.2, safe_divide(effective, photons.typical()), 1)
        scaled = Noise(gain=factor * photons.gain, offset=photons.offset, read=safe_sqrt(factor) * photons.read)
        model = choose(photons.gain > 0, scaled, model)
        median, scale, step = constant(stored)
        compression = scale * compression_noise((picture.sample(len(usable) // 2, BLOCK, 8) - median) / scale)
        # A step of a twentieth of the range or more is a photon's, or that between the colours of a drawing.
        least = of_stored(xp.maximum(compression, xp.minimum(step, scale / 20) / 12**0.5))
        raised = least.typical() > model.typical()
        model, white_share = choose(raised, least, model), xp.where(raised & (compression > step), 0, white_share)
    else:
        given = photons if isinstance(known.noise, Noise) else of_stored(_low_end(known.noise, dtype))
        # Zero is a way of saying "very little", and rounding alone may leave more than the solvers' floor.
        model = choose(given.typical() > 0, given, model)
    return model, xp.clip(4 * (1 - safe_sqrt(white_share)) - 0.2, 0, 1) * (model.typical() > 1e-6)


def _low_end(noise: Any, dtype: np.dtype) -> Any:
    xp = namespace(noise)
    if noise.ndim:
        levels = thinned(sample_blocks(noise))
        noise = quantile(levels, xp.isfinite(levels) & (levels > 0), 0.05)
    return xp.where(xp.isfinite(noise), noise, 0).astype(dtype)


def typical_deviation(known: Known, model: Noise, spectra: BlockSpectra, stored: Range, span: Range) -> Any:
    xp = namespace(spectra)
    if known.response is None:
        level = safe_divide((spectra.level * spectra.seen).sum(), spectra.seen.sum())
        deviation = span.scale * safe_sqrt(model.variance(xp.minimum(level, 1)))
    else:
        deviation = span.scale * safe_sqrt(model.variance(0.0)) / known.response.slope(stored.median)
    if known.noise is None or isinstance(known.noise, Noise):
        return deviation
    given = _low_end(known.noise, spectra.level.dtype)
    return xp.where(given > 0, given, deviation)
