"""Whether a picture contradicts its PSF: it has detail at frequencies that this blur would have removed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..optics import AbstractPSF, local_maximum, local_minimum, safe_divide, zoom_matrix
from ._blocks import blur_power, fit_powers

WINDOW_COUNT = 12

_ZOOMS = (1.0, 0.82, 0.66, 0.5, 0.36, 0.2, 0.02)
_SLOPES = (0.0, 2.0, 3.5)
"""A scene's power is a sum of these powers of the wavelength: those of points, of edges and of haze."""
_LEAK = 3e-4
"""Of a zero of the spectrum. No real blur has perfect ones."""
_CONTRADICTED = 0.05
"""By this many nats for each frequency that stands above the noise."""


class PSFFit(NamedTuple):
    contradicted: Array
    zoom: Array
    """By this factor the PSF has to shrink to fit the picture."""
    evidence: Array


def window_side(psf: AbstractPSF, shape: tuple[int, ...]) -> int | None:
    """Of the windows that resolve this PSF's spectrum, or None if the picture is too small to judge it."""
    wanted = 64 if psf.sides[0] <= 29 else 128 if psf.sides[0] <= 97 else 256
    return next((side for side in (256, 128, 64, 48) if side <= min(wanted, *shape[:2])), None)


def fit_psf(windows: Float[Array, "N S S"], psf: AbstractPSF, variance: Array, correlated: Array) -> PSFFit:
    """Compare the PSF with narrower copies of itself. One that is too narrow cannot be told, and does no harm.

    `variance` is the noise's, and `correlated` is as for `Observation`.
    """
    side, dtype = windows.shape[1] - 2, windows.dtype
    down, across = 2 * np.pi * np.fft.fftfreq(side), 2 * np.pi * np.arange(-1, side // 2 + 2) / side
    radii = np.hypot(down[:, None], across[None, 1:-1]) + 1e-3
    laplacian = jnp.asarray((4 - 2 * np.cos(down[:, None]) - 2 * np.cos(across[None, 1:-1])) ** 2, dtype).ravel()
    # Frames, seams and bad columns put their power on the axes.
    used = (np.minimum(np.abs(down[:, None]), across[None, 1:-1]) > 8 / side) & (radii < 2.6)
    weight = jnp.asarray(used, dtype).ravel()
    observed, missing = _periodogram(windows)
    fixed = correlated * variance * laplacian * jnp.asarray(np.exp(-0.6 * radii**2), dtype).ravel()
    fixed += missing * jnp.mean(observed)
    scenes = jnp.asarray([radii.ravel() ** -slope for slope in _SLOPES], dtype) * laplacian[None]
    few = slice(None, None, -(-len(psf.stack) // 9))

    def misfit(zoom: Array) -> tuple[Array, Array]:
        power = blur_power(zoomed(psf, zoom).normalised()[few].astype(dtype), down, across)
        # The taper mixes each frequency with its neighbours.
        power = (4 * power + jnp.roll(power, 1, 0) + jnp.roll(power, -1, 0)) / 6
        power = (4 * power[:, 1:-1] + power[:, 2:] + power[:, :-2]) / 6
        columns = jnp.concatenate([scenes * (power.ravel() + _LEAK)[None], laplacian[None]])
        amounts, nats = fit_powers(columns, observed, weight, fixed)
        return nats, jnp.sum(weight * (observed > 3 * (amounts[-1] * laplacian + fixed)))

    misfits, clear = jax.vmap(misfit)(jnp.asarray(_ZOOMS, dtype))
    evidence = (misfits[0] - misfits) / (clear.max() + 60)
    # Of the copies that fit about as well, the narrowest does the least harm if it is wrong too.
    zoom = jnp.min(jnp.where(evidence >= 0.92 * evidence.max(), jnp.asarray(_ZOOMS, dtype), 1))
    # The spectrum of noise that is not white is known only roughly, and could pass for some detail.
    contradicted = evidence.max() > _CONTRADICTED * (1 + 3 * correlated)
    return PSFFit(contradicted, jnp.where(contradicted, zoom, 1), evidence.max())


def zoomed(psf: AbstractPSF, zoom: Array) -> AbstractPSF:
    """Shrunk about its centre, and not normalised."""
    stack = jnp.asarray(psf.stack)
    down, across = (zoom_matrix(side, side, zoom).astype(stack.dtype) for side in psf.sides)
    return psf.with_stack(jnp.einsum("ah,nhw...,bw->nab...", down, stack, across, precision="highest"))


def _periodogram(windows: Float[Array, "N S S"]) -> tuple[Array, Array]:
    """Of the Laplacian, which a hole or a slope disturbs little; and the share of it that is missing."""
    curvature = 4 * windows[:, 1:-1, 1:-1] - windows[:, 2:, 1:-1] - windows[:, :-2, 1:-1]
    curvature -= windows[:, 1:-1, 2:] + windows[:, 1:-1, :-2]
    taper = np.hanning(curvature.shape[1] + 1)[:-1]
    taper = jnp.asarray(np.outer(taper, taper) / np.sum(taper**2), windows.dtype)[None]
    # Cosmic rays, hot pixels and captions are as sharp as pixels can be, and say nothing of the lens.
    known = jnp.nan_to_num(windows[:, 1:-1, 1:-1])
    bends, extent = jnp.abs(jnp.nan_to_num(curvature)), local_maximum(known, 5) - local_minimum(known, 5)
    seen = jnp.isfinite(curvature) & ~local_maximum(bends > jnp.maximum(1.5 * extent, 10 * bends.mean()), 5)
    spectra = jnp.fft.rfft2(jnp.where(seen, curvature, 0) * taper).reshape(len(windows), -1)
    power, missing = spectra.real**2 + spectra.imag**2, jnp.sum(~seen * taper**2, (1, 2))
    # A caption or a cosmic ray can give one window more power than all the rest, so none counts for much more than most.
    totals = power.mean(1)
    shares = jnp.exp(-20 * missing) * (totals > 0)
    shares /= 1 + safe_divide(totals, 2 * jnp.median(totals)) ** 2
    return safe_divide(jnp.sum(shares[:, None] * power, 0), shares.sum()), safe_divide(
        jnp.sum(shares * missing), shares.sum()
    )
