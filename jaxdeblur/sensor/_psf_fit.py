"""Whether a picture contradicts its PSF: it has detail at frequencies that this blur would have removed."""

from typing import Any, NamedTuple

import numpy as np

from ..optics import (
    AbstractPSF,
    local_maximum,
    local_minimum,
    namespace,
    product,
    safe_divide,
    shifts,
    when,
    zoom_matrix,
)
from ._blocks import blur_power, fit_powers

WINDOW_COUNT = 12

_ZOOMS = (1.0, 0.82, 0.66, 0.5, 0.36, 0.2, 0.02)
_SLOPES = (0.0, 1.4, 3.5)
"""A scene's power is a sum of these powers of the wavelength: those of points, of fine detail and of haze."""
_LEAK = 3e-4
"""Of a zero of the spectrum. No real blur has perfect ones."""
_CONTRADICTED = 0.022
"""By this many nats for each frequency that stands above the noise."""


class PSFFit(NamedTuple):
    contradicted: Any
    zoom: Any
    """By this factor the PSF has to shrink to fit the picture."""
    evidence: Any


def window_side(psf: AbstractPSF, shape: tuple[int, ...]) -> int | None:
    """Of the windows that resolve this PSF's spectrum, or None if the picture is too small to judge it."""
    wanted = 64 if psf.sides[0] <= 29 else 128 if psf.sides[0] <= 97 else 256
    return next((side for side in (256, 128, 64, 48) if side <= min(wanted, *shape[:2])), None)


def fit_psf(windows: Any, psf: AbstractPSF, variance: Any, correlated: Any) -> PSFFit:
    """Compare the PSF with narrower copies of itself. One that is too narrow cannot be told, and does no harm.

    `windows` are (N, S, S). `variance` is the noise's, and `correlated` is as for `Observation`.
    """
    xp, side, dtype = namespace(windows), windows.shape[1], windows.dtype
    down, across = 2 * np.pi * np.fft.fftfreq(side), 2 * np.pi * np.arange(-1, side // 2 + 2) / side
    # Frames, seams and bad columns put their power on the axes.
    used = np.minimum(np.abs(down[:, None]), across[None, 1:-1]) > 8 / side
    used &= np.hypot(down[:, None], across[None, 1:-1]) < 2.6
    rows, columns = np.nonzero(used)
    radii = np.hypot(down[rows], across[columns + 1]).astype(dtype)
    laplacian = ((4 - 2 * np.cos(down[rows]) - 2 * np.cos(across[columns + 1])) ** 2).astype(dtype)
    periodogram, missing, skew, calm = _periodogram(windows)
    observed = periodogram[rows, columns]
    fixed = (correlated * variance * laplacian * np.exp(-0.6 * radii**2) + missing * periodogram.mean())[None]
    scenes = np.array([laplacian * radii**-slope for slope in _SLOPES], dtype)

    kernels = psf.normalised().astype(dtype)[:: -(-len(psf.stack) // 4)].reshape(1, -1, *psf.sides)
    shrink = np.array([zoom_matrix(psf.sides[0], psf.sides[0], zoom) for zoom in _ZOOMS], dtype)[:, None]
    kernels = product(product(shrink, kernels), shrink.swapaxes(2, 3))
    power = blur_power(kernels / kernels.sum((2, 3), keepdims=True), down, across).mean(1)
    # The taper mixes each frequency with its neighbours.
    power = (4 * power + xp.roll(power, 1, 1) + xp.roll(power, -1, 1)) / 6
    power = ((4 * power[:, :, 1:-1] + power[:, :, 2:] + power[:, :, :-2]) / 6)[:, rows, columns]
    # Points are allowed for only where the picture shows them, or they would excuse any PSF that is too wide.
    lowest, low = (
        (observed / scenes[1] / (power[0] + _LEAK))[band].mean() for band in np.split(np.argsort(radii)[:60], [12])
    )
    scenes = xp.where(((skew > 1.5) | (low > 1.3 * lowest) | (np.arange(3) > 0))[:, None], scenes, 1e-12)
    white = np.broadcast_to(laplacian, (len(_ZOOMS), 1, len(laplacian)))
    amounts, misfits = fit_powers(xp.concatenate([scenes[None] * (power[:, None] + _LEAK), white], 1), observed, fixed)
    clear = xp.sum(observed[None] > 3 * (amounts[:, -1:] * laplacian[None] + fixed), 1, dtype=dtype)
    evidence = (misfits[0] - misfits) / (clear.max() + 60)
    # Of the copies that fit about as well, the narrowest does the least harm if it is wrong too.
    zoom = xp.where(evidence >= 0.85 * evidence.max(), np.array(_ZOOMS, dtype), 1).min()
    # The spectrum of noise that is not white is known only roughly, and could pass for some detail.
    contradicted = evidence.max() > _CONTRADICTED * (1 + 4 * correlated + 10 * ~calm + 60 * missing) + psf.coarseness()
    return PSFFit(contradicted, xp.where(contradicted, zoom, 1), evidence.max())


def zoomed(psf: AbstractPSF, zoom: Any) -> AbstractPSF:
    """A square PSF, shrunk about its centre."""
    xp, stack = namespace(psf, zoom), psf.normalised()
    shrink = zoom_matrix(psf.sides[0], psf.sides[0], zoom).astype(stack.dtype)[None, None]
    stack = product(product(shrink, stack), shrink.swapaxes(2, 3))
    return psf.with_stack(xp.moveaxis(stack / stack.sum((2, 3), keepdims=True), 1, 3).reshape(psf.stack.shape))


class _Periodogram(NamedTuple):
    """Of the windows' Laplacian, which a hole or a slope disturbs little."""

    power: Any
    missing: Any
    """The share of the pixels."""
    skewness: Any
    calm: Any
    """Whether it is from windows that hold no bright light."""


def _periodogram(windows: Any) -> _Periodogram:
    xp = namespace(windows)
    # The taper hides the rim, where this wraps round.
    curvature = 4 * windows - sum(beside for axis in (1, 2) for beside in shifts(windows, 3, axis)[::2])
    taper = np.pad(np.hanning(windows.shape[1] - 2), 1)
    taper = (np.outer(taper, taper) / np.sum(taper**2)).astype(windows.dtype)[None]
    seen = xp.isfinite(curvature)
    curvature = xp.where(seen, curvature, 0)
    bends = xp.abs(curvature) * (taper > 0)
    abrupt = bends > 20 * bends.mean()

    def without_specks() -> Any:
        # Cosmic rays, hot pixels and captions are as sharp as pixels can be, and say nothing of the lens.
        known = xp.nan_to_num(windows)
        return seen & ~local_maximum(abrupt & (bends > 1.5 * (local_maximum(known, 5) - local_minimum(known, 5))), 5)

    seen = when(abrupt.any(), without_specks, lambda: seen)
    seen &= taper > 0
    for axis in (1, 2):
        # A bad column or row has the same curvature all along.
        line = (curvature * seen).sum(axis, keepdims=True) / (seen.sum(axis, curvature.dtype, keepdims=True) + 1e-3)
        curvature = seen * (curvature - line)
    tapered = curvature * taper
    spectra = xp.fft.rfft2(tapered).reshape(len(windows), -1)
    power, missing = spectra.real**2 + spectra.imag**2, (~seen * taper**2).reshape(len(windows), -1).sum(1)
    # Something foreign can give one window more power than all the rest, so none counts for much more than most.
    # Judged after the taper, that would favour windows which cut through a bright star, and so smear its spectrum.
    totals = (curvature**2).reshape(len(windows), -1).mean(1)
    shares = xp.exp(-20 * missing) * (totals > 0) / (1 + safe_divide(totals, 2 * xp.median(totals)) ** 2)
    # One light far above the range says more of its own quirks than all the rest says of the lens.
    calm = ~(xp.abs(windows) > 2).reshape(len(windows), -1).any(1)
    shares = shares * (calm | ~calm.any())
    shares = safe_divide(shares, shares.sum())
    squares = tapered**2
    skew = safe_divide((squares * tapered).mean(), squares.mean() ** 1.5)
    return _Periodogram(
        product(shares, power).reshape(windows.shape[1], -1), product(shares, missing), skew, calm.any()
    )
