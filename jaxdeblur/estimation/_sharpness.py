"""How soft a picture's sharpest edges are."""

import cv2
import numpy as np

from ..matching import smoothed

_DIRECTIONS = np.radians(np.arange(0, 180, 22.5))
_COARSE = 2.9


def edge_softness(picture: np.ndarray, noise: float) -> float:
    """The deviation of the Gaussian that would make a step as soft as the picture is in its worst direction.

    It compares the steepest slopes at a fine scale and a coarse one, so contrast does not matter, and a sharp subject
    outweighs a soft background. `picture` is normalised, with NaN where it is unseen. A picture with no edge that
    stands out from its `noise` gives NaN.
    """
    seen = np.isfinite(picture)
    filled = np.where(seen, picture, np.float32(0))
    if not seen.all():
        filled = np.where(seen, picture, smoothed(filled, 2.0) / (smoothed(seen.astype(np.float32), 2.0) + 1e-6))
    usable = cv2.erode(seen.astype(np.uint8), np.ones((7, 7), np.uint8), borderValue=[0]) > 0
    if usable.sum() < 256:
        return np.nan
    coarse = _steepest(filled, usable, _COARSE)
    if coarse.max() < 7 * _slope_noise(noise, _COARSE) + 1e-6:
        return np.nan
    # Smooth just enough that the noise's slopes cannot pass for an edge's.
    sigma = next((s for s in (0.5, 0.8, 1.1) if 8 * _slope_noise(noise, s) < 2 * np.median(coarse)), 1.5)
    ratio = max(np.min(_steepest(filled, usable, sigma) / (coarse + 1e-9)), 1.01)
    # A step blurred by b has a slope of 1/√(b² + σ²); the central difference adds 1/3 to σ².
    return float(np.sqrt(max((_COARSE**2 - ratio**2 * sigma**2) / (ratio**2 - 1) - 1 / 3, 0)))


def _slope_noise(noise: float, sigma: float) -> float:
    return noise / ((8 * np.pi) ** 0.5 * (sigma**2 + 1 / 6))


def _steepest(picture: np.ndarray, usable: np.ndarray, sigma: float) -> np.ndarray:
    """For each direction, the mean of the few greatest slopes, each from another part of the picture."""
    smooth = smoothed(picture, sigma)
    across, down = (cv2.Sobel(smooth, -1, n, 1 - n, ksize=1, scale=0.5) * usable for n in (1, 0))
    height, width = (side // 8 for side in picture.shape)
    slopes = []
    for angle in _DIRECTIONS:
        slope = np.abs(cv2.addWeighted(across, np.cos(angle), down, np.sin(angle), 0))
        peaks = cv2.dilate(slope, np.ones((8, 8), np.uint8))[4::8, 4::8][:height, :width].ravel()
        slopes.append(np.sort(peaks)[-max(len(peaks) // 250, 6) :].mean())
    return np.array(slopes)
