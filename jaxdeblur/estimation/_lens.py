"""Defocus and softness, which a disc or a Gaussian describes better than a free-form kernel can."""

import numpy as np
import scipy.fft

from ..matching import smoothed
from ..optics import psf, resized

_SIDE = 256
_SLOPES = (1.8, 2.3, 2.8)


def simpler_shape(window: np.ndarray, kernel: np.ndarray, noise: float) -> np.ndarray | None:
    """A disc or Gaussian of about the size of `kernel`, if one explains the window's spectrum better than it does."""
    offsets = np.indices(kernel.shape).reshape(2, -1) - len(kernel) // 2
    covariance = np.cov(offsets, aweights=(kernel * (kernel > 0.1 * kernel.max())).ravel(), bias=True) + 0.05 * np.eye(
        2
    )
    narrow, wide = np.sqrt(np.linalg.eigvalsh(covariance))
    if wide > 2.2 * narrow:
        return None
    distances = np.sum(offsets * np.linalg.solve(covariance, offsets), 0).reshape(kernel.shape)
    power = _periodogram(window)

    def best(shapes: list[np.ndarray]) -> tuple[float, int]:
        return min((_cost(power, shape, noise), index) for index, shape in enumerate(shapes))

    zooms = np.geomspace(0.55, 1.4, 8)
    discs = [
        resized(psf.disc(min((narrow + wide) * zoom, len(kernel) / 2)), kernel.shape)
        for zoom in np.geomspace(0.6, 1.7, 24)
    ]
    gaussian_cost, zoom = best([np.exp(-distances / (2 * zoom**2)) for zoom in zooms])
    (disc_cost, disc), own_cost = best(discs), _cost(power, kernel, noise)
    if disc_cost < min(own_cost, gaussian_cost):
        return discs[disc] / discs[disc].sum()
    # A Gaussian has no zeros to be wrong about, so it fits any spectrum tolerably: the kernel must look like one too.
    blob, smooth = np.exp(-distances / 2), smoothed(kernel, 0.7)
    if gaussian_cost > own_cost or np.vdot(blob, smooth) < 0.8 * np.linalg.norm(blob) * np.linalg.norm(smooth):
        return None
    # A scene's own softness reads as blur, and too wide a Gaussian does more harm than too narrow a one.
    gaussian = np.exp(-distances / (2 * (0.9 * zooms[zoom]) ** 2))
    return (gaussian / gaussian.sum()).astype(np.float32)


def _periodogram(window: np.ndarray) -> np.ndarray:
    seen = np.isfinite(window)
    window = window[np.ix_(seen.any(1), seen.any(0))]
    window = resized(window, np.minimum(window.shape, _SIDE).tolist())
    seen = np.isfinite(window).astype(np.float32)
    taper = np.outer(*(np.hanning(side) for side in window.shape)) * seen * np.maximum(2 * smoothed(seen, 4.0) - 1, 0)
    tapered = np.nan_to_num(window - np.nansum(window * taper) / (taper.sum() + 1e-9)) * taper
    return np.abs(np.asarray(scipy.fft.rfft2(tapered, (_SIDE, _SIDE)))) ** 2 / (np.sum(taper**2) + 1e-9)


def _cost(power: np.ndarray, kernel: np.ndarray, noise: float) -> float:
    """Minus the log likelihood of the spectrum, for a Gaussian scene whose power falls as a power of the frequency."""
    radii = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE))
    band = (radii > 0.015) & (radii < 0.35)
    # No lens has perfect zeros, and the taper leaks into them too.
    gain = np.abs(np.asarray(scipy.fft.rfft2(kernel / kernel.sum(), (_SIDE, _SIDE))))[band] ** 2 + 1e-4
    power, costs = power[band].astype(np.float32), []
    for slope in _SLOPES:
        signal = np.float32(gain / radii[band] ** slope)
        strength = power.sum() / signal.sum()
        for _ in range(3):
            share = strength * signal / (strength * signal + noise**2)
            strength *= np.sum(share * power / (strength * signal + noise**2)) / (share.sum() + 1e-12)
        costs.append(np.mean(np.log(strength * signal + noise**2) + power / (strength * signal + noise**2)))
    return float(min(costs))
