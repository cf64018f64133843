"""Defocus, softness and steady motion, which a disc, a Gaussian or a line describes better than a free kernel can."""

import itertools

import numpy as np
import scipy.fft

from ..matching import smoothed
from ..optics import psf, resized
from ._kernels import likeness

_SIDE = 256
_SLOPES = (1.8, 2.3, 2.8)


class Spectrum:
    """A window's power at each frequency, by which kernels are judged without restoring anything."""

    def __init__(self, window: np.ndarray, noise: float) -> None:
        radii = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE))
        self.band, self.variance = (radii > 0.015) & (radii < 0.35), max(noise, 0.002) ** 2
        self.scenes = np.array([radii[self.band] ** -slope for slope in _SLOPES], np.float32)
        self.whole = _periodogram(window)
        self.power = self.whole[self.band].astype(np.float32)

    def cost(self, kernel: np.ndarray) -> float:
        """Minus the log likelihood, for a Gaussian scene whose power falls as a power of the frequency."""
        response = np.asarray(scipy.fft.rfft2(np.float32(kernel / kernel.sum()), (_SIDE, _SIDE)))[self.band]
        # No real blur has perfect zeros, and the taper leaks into them too.
        signal = (np.abs(response) ** 2 + 1e-4) * self.scenes
        signal *= self.power.sum() / signal.sum(1, keepdims=True)
        for _ in range(3):
            share = signal / (signal + self.variance)
            ratio = np.sum(share * self.power / (signal + self.variance), 1) / (share.sum(1) + 1e-12)
            signal *= ratio[:, None]
        return float(np.mean(np.log(signal + self.variance) + self.power / (signal + self.variance), 1).min())


def simpler_shape(spectrum: Spectrum, kernel: np.ndarray) -> np.ndarray | None:
    """A line, disc or Gaussian that looks like `kernel`, if one explains the spectrum better than it does."""
    offsets, smooth = np.indices(kernel.shape).reshape(2, -1) - len(kernel) // 2, smoothed(kernel, 0.7)
    covariance = np.cov(offsets, aweights=(kernel * (smooth > 0.15 * smooth.max())).ravel(), bias=True) + np.eye(2) / 20
    variances, axes = np.linalg.eigh(covariance)
    narrow, wide = np.sqrt(variances)
    shapes, gaussian = [], None
    if wide > 4 * narrow:
        shapes = _softened(_best_line(spectrum, 12**0.5 * wide, np.degrees(np.arctan2(-axes[0, 1], axes[1, 1]))))
    elif wide < 2.2 * narrow:
        shapes = _softened(min(map(psf.disc, (narrow + wide) * np.geomspace(0.6, 1.7, 28)), key=spectrum.cost))
        distances = np.sum(offsets * np.linalg.solve(covariance, offsets), 0).reshape(kernel.shape)
        gaussian = min((np.exp(-distances / (2 * zoom**2)) for zoom in np.geomspace(0.6, 1.6, 9)), key=spectrum.cost)
        shapes.append(gaussian)
    # The spectrum says nothing of phase, so a tangled shake can match a disc's.
    best = min([kernel, *(shape for shape in shapes if likeness(shape, kernel) > 0.8)], key=spectrum.cost)
    if best is kernel:
        return None
    # A scene's own softness reads as blur, and too wide a Gaussian does more harm than too narrow a one.
    best = resized(best**1.25 if best is gaussian else best, kernel.shape)
    return (best / best.sum()).astype(np.float32)


def sweep_discs(spectrum: Spectrum, radius: float) -> list[np.ndarray]:
    """The discs within a factor of two of `radius` that explain the spectrum better than their neighbours do."""
    discs = [_softened(psf.disc(size))[1] for size in max(radius, 1.6) * np.geomspace(0.5, 2, 36)]
    costs = np.array([spectrum.cost(disc) for disc in discs])
    # A wider disc also explains any softness. Only the rings of zeros are its own, and they show as a dip.
    costs -= 0.7 * smoothed(np.pad(costs, 12, "reflect", reflect_type="odd")[None], 2.9)[0, 12:-12]
    dips = 1 + np.flatnonzero((costs[1:-1] < costs[:-2]) & (costs[1:-1] < costs[2:]))
    return [discs[index] for index in sorted(dips, key=lambda index: costs[index])]


def sweep_lines(spectrum: Spectrum) -> np.ndarray:
    """A streak's zeros are evenly spaced, so the log of the spectrum has a ripple whose period gives its length."""
    logs = np.log(spectrum.whole + spectrum.variance + 1e-12)
    cepstrum = smoothed(np.fft.fftshift(np.fft.irfft2(logs)), 0.7)
    down, across = np.indices(cepstrum.shape) - _SIDE // 2
    lengths = np.hypot(down, across)
    best = np.argmin(np.where((lengths > 3.5) & (lengths < 60), cepstrum * lengths**0.5, 0))
    angle = np.degrees(np.arctan2(-down.flat[best], across.flat[best]))
    return _softened(_best_line(spectrum, max(lengths.flat[best], 4), angle))[1]


def _best_line(spectrum: Spectrum, length: float, angle: float) -> np.ndarray:
    length = min(length * np.geomspace(0.7, 1.5, 24), key=lambda n: spectrum.cost(psf.motion(n, angle)))
    nearby = itertools.product(length * np.array([0.985, 1, 1.015]), angle + np.array([-2, -1, 0, 1, 2]))
    return min(itertools.starmap(psf.motion, nearby), key=spectrum.cost)


def _softened(shape: np.ndarray) -> list[np.ndarray]:
    """As sharp as pixels allow, and as lenses leave it."""
    return [shape, *(smoothed(np.pad(shape, 3), sigma) for sigma in (0.45, 0.7))]


def _periodogram(window: np.ndarray) -> np.ndarray:
    """The mean over half-overlapping parts of the window (Welch's method), tapered at their rims and at holes."""
    seen = np.isfinite(window)
    window = window[np.ix_(seen.any(1), seen.any(0))] if seen.any() else window
    seen = np.isfinite(window).astype(np.float32)
    usable = seen * np.maximum(2 * smoothed(seen, 4.0) - 1, 0)
    starts = (np.linspace(0, max(n - _SIDE, 0), max(round(2 * n / _SIDE) - 1, 1), dtype=int) for n in window.shape)
    power, energy = np.zeros((_SIDE, _SIDE // 2 + 1)), 1e-9
    for top, left in itertools.product(*starts):
        part, taper = (plane[top : top + _SIDE, left : left + _SIDE] for plane in (window, usable))
        taper = taper * np.outer(*(np.hanning(side) for side in part.shape))
        tapered = np.nan_to_num(part - np.nansum(part * taper) / (taper.sum() + 1e-9)) * taper
        power += np.abs(np.asarray(scipy.fft.rfft2(tapered, (_SIDE, _SIDE)))) ** 2
        energy += np.sum(taper**2)
    return power / energy
