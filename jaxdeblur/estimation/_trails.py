"""Light trails. A small lamp is a point of light, so its trail is the PSF (Hu et al. 2014)."""

import cv2
import numpy as np

from ..matching import smoothed
from ._kernels import centred, likeness

_MOST_TRAILS = 24
_LEAST_SUPPORT = 3.0
"""A mark of 20 pixels, seen at three levels, gives itself 2.7."""


def find_trail(light: np.ndarray) -> np.ndarray | None:
    """Of the thin, bright, lone marks of linear `light` (H, W, C), the one that others repeat most, as a kernel."""
    light = np.nan_to_num(light, nan=1)
    brightness = smoothed(light.mean(-1), 0.6)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))
    ridges = cv2.morphologyEx(brightness, cv2.MORPH_TOPHAT, disc)
    found = []
    # A dim lamp's trail stands out only at a low level, at which a bright one's is lost in its glow.
    for level in (0.02, 0.06, 0.2):
        _, labels, boxes, _ = cv2.connectedComponentsWithStats((ridges > level).astype(np.uint8))
        spans = boxes[:, 2:4].max(1)
        for label in np.flatnonzero((spans >= 9) & (spans < min(light.shape[:2]) / 3) & (boxes[:, 4] < 14 * spans)):
            left, top, width, height, _ = boxes[label]
            if min(top, left, len(light) - top - height, light.shape[1] - left - width) < 5:
                continue
            box = np.s_[top - 5 : top + height + 5, left - 5 : left + width + 5]
            own = cv2.dilate((labels[box] == label).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
            trail, clutter = ridges[box] * own, ridges[box][~own]
            if trail.max() > 2.5 * level:
                found.append((np.mean(trail[own]) / (np.sqrt(np.mean(clutter**2)) + 0.003), trail))
    found = sorted(found, key=lambda pair: -pair[0])[:_MOST_TRAILS]
    kernels = [centred(np.maximum(trail - 0.08 * trail.max(), 0) ** 1.5) for _, trail in found]
    # Any two short marks look alike, so a long one that is repeated says more.
    support = [
        np.log(len(kernel)) * sum(max(likeness(kernel, other) - 0.7, 0) for other in kernels) for kernel in kernels
    ]
    return kernels[np.argmax(support)] if max(support, default=0) > _LEAST_SUPPORT else None
