"""What real inputs get wrong: noise, compression, missing pixels, an inexact PSF and an inexact guide."""

import cv2
import numpy as np
from numpy.random import Generator

from ._scenes import log_uniform, smooth_field


def add_noise(rng: Generator, clean: np.ndarray, level: float, kind: str) -> tuple[np.ndarray, np.ndarray, float]:
    """The noisy picture, its weights, and the noise level that a solver would be told."""
    white, weight = rng.standard_normal(clean.shape, np.float32), np.ones_like(clean)
    if kind == "white":
        return clean + level * white, weight, level * np.exp(rng.normal(0, 0.03))
    if kind == "map":
        spread = np.exp(np.abs(smooth_field(rng, len(clean), 3)) * rng.uniform(0.2, 1))[..., None]
        return clean + level * spread * white, weight / spread**2, level
    if kind == "correlated" or rng.random() < 0.3:
        white = correlated_noise(rng, clean.shape)
    noisy = clean + level * white
    if kind == "jpeg":
        noisy = clean + rng.uniform(0, 0.7) * level * white
        noisy = compressed(noisy, jpeg_quality(rng), float(noisy.min()), max(float(np.ptp(noisy)), 1.2))
    return noisy, weight, effective_level(rng, noisy - clean)


def correlated_noise(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """White noise of deviation 1, averaged as demosaicing, resampling or stacking do."""
    white = rng.standard_normal(shape, np.float32)
    if shape[-1] == 3 and rng.random() < 0.5:
        white = 0.7 * white + 0.7 * white[..., :1]
    if rng.random() < 0.25:
        return cv2.blur(white, (int(rng.integers(2, 4)),) * 2).reshape(shape)
    return cv2.GaussianBlur(white, (0, 0), rng.uniform(0.4, 1.2)).reshape(shape)


def effective_level(rng: Generator, error: np.ndarray) -> float:
    """About what the estimate reads: the white noise that is as strong as `error` at the scales that blur leaves."""
    side = len(error)
    radii = 2 * np.pi * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    power = np.abs(np.fft.rfft2(error.mean(-1), norm="ortho")) ** 2 * error.shape[-1]
    return float(np.sqrt(power[(radii > 0.2) & (radii < 0.9)].mean())) * log_uniform(rng, 0.7, 1.3) + 3e-4


def jpeg_quality(rng: Generator) -> int:
    return int(rng.integers(70, 99) if rng.random() < 0.6 else rng.integers(10, 70))


def compressed(picture: np.ndarray, quality: int, black: float, extent: float) -> np.ndarray:
    levels = np.round((picture - black) / extent * 255).astype(np.uint8)[..., ::-1]
    encoded = cv2.imencode(".jpg", np.ascontiguousarray(levels), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    decoded = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED), np.float32)
    return decoded.reshape(picture.shape)[..., ::-1] * extent / 255 + black


def holes(rng: Generator, side: int) -> np.ndarray:
    if rng.random() < 0.15:
        return np.ones((side, 1), bool) & (rng.random(side) > 0.03)
    if rng.random() < 0.5:
        return rng.random((side, side)) > log_uniform(rng, 0.002, 0.3)
    return smooth_field(rng, side, int(rng.integers(4, 16))) < rng.uniform(1, 2)


def misjudged(rng: Generator, psf: np.ndarray) -> np.ndarray:
    """The PSF as measurement or estimation would give it: a little turned, stretched, thickened and uneven."""
    side, severity = len(psf), rng.uniform(0.2, 1)
    turn = cv2.getRotationMatrix2D(
        (side // 2, side // 2), rng.normal(0, 3 * severity), 1 + rng.normal(0, 0.05 * severity)
    )
    wrong = psf + severity * (cv2.warpAffine(psf, turn, (side, side), flags=cv2.INTER_CUBIC) - psf)
    wrong = wrong + rng.normal(0, 0.4 * severity) * (cv2.GaussianBlur(wrong, (0, 0), 0.8) - wrong)
    wrong = wrong * np.exp(0.2 * severity * (smooth_field(rng, side, side // 4) + 0.5 * smooth_field(rng, side, side)))
    wrong = np.maximum(wrong - rng.uniform(0, 0.03 * severity) * wrong.max(), 0)
    return wrong / wrong.sum()


def imperfect_guide(rng: Generator, sharp: np.ndarray, stranger: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What alignment leaves of another photo of the place: off by a little, otherwise lit, and partly different."""
    side = len(sharp)

    def field(fewest: int, most: int) -> np.ndarray:
        return smooth_field(rng, side, max(2, int(rng.integers(fewest, most)) * side // 64))

    def low_pass(picture: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(picture, (0, 0), sigma)

    # A neighbouring frame of a walk is many times truer than a stranger's photo, and all its flaws are less together.
    flaw = log_uniform(rng, 0.3, 1.6)
    rows, columns = np.mgrid[:side, :side].astype(np.float32)
    slip = flaw * log_uniform(rng, 0.15, 0.8) * np.exp(0.5 * field(2, 5))
    guide = cv2.remap(
        sharp, columns + slip * field(2, 9), rows + slip * field(2, 9), cv2.INTER_LANCZOS4, None, cv2.BORDER_WRAP
    )
    # An example may show the place at a smaller size, however well it is aligned.
    guide = low_pass(
        guide, rng.uniform(0.6, 1.2) if rng.random() < 0.15 else 0.2 + flaw**0.5 * log_uniform(rng, 0.1, 0.7)
    )
    guide = guide + flaw * rng.uniform(-0.1, 0.7) * (guide - low_pass(guide, 1))
    detail, foreign = guide - low_pass(guide, 4), stranger - low_pass(stranger, 4)
    contrast = np.sqrt(np.maximum(low_pass(detail**2, 4), 0))
    texture = foreign * contrast / np.sqrt(np.maximum(low_pass(foreign**2, 4), 0) + 1e-4)
    texture *= log_uniform(rng, 0.08, 0.6) * np.exp(0.5 * field(3, 10))
    guide = guide + flaw * (texture + (log_uniform(rng, 0.08, 0.4) * field(3, 14) - rng.uniform(0, 0.15)) * detail)
    guide += flaw * log_uniform(rng, 0.002, 0.02) * rng.standard_normal(sharp.shape, np.float32)
    if rng.random() < 0.35:
        # Something else stands there. Its brightness may have been matched, which leaves only its detail to betray it.
        other = stranger if rng.random() < 0.3 else low_pass(sharp, 4) + foreign * rng.uniform(0.4, 1.2)
        guide += np.clip(4 * (field(2, 10) - rng.uniform(-0.8, 1.8)), 0, 1) * (other - guide)
    guide += low_pass(sharp - guide, rng.uniform(5, 12))
    mask = field(2, 4) < rng.uniform(0, 4)
    return np.where(mask, guide, low_pass(sharp, 0.8)), mask
