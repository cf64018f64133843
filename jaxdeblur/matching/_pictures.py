"""Small steps on float32 pictures that the rest of `matching` shares."""

import cv2
import numpy as np


def brightness(picture: np.ndarray) -> np.ndarray:
    """(H, W) or (H, W, C) to float32 (H, W): the mean of up to three channels, so that alpha is left out."""
    if picture.ndim == 2:
        return np.asarray(picture, np.float32)
    first = picture[..., 0].astype(np.float32)
    return first if picture.shape[2] < 3 else (first + picture[..., 1] + picture[..., 2]).astype(np.float32) / 3


def normalised(picture: np.ndarray) -> np.ndarray:
    """float32 with a median of 0 and a robust range of 1. Missing pixels become 0."""
    step = max(int((picture.shape[0] * picture.shape[1]) ** 0.5 // 256), 1)
    sample = picture[::step, ::step]
    sample = sample[np.isfinite(sample)]
    low, middle, high = np.quantile(sample, [0.005, 0.5, 0.995]) if sample.size else (0, 0, 0)
    result = (picture - np.float32(middle)).astype(np.float32, copy=False)
    result /= np.float32(high - low or 1)
    return np.nan_to_num(result, copy=False, posinf=0, neginf=0)


def smoothed(picture: np.ndarray, sigma: float) -> np.ndarray:
    if sigma < 3:
        return cv2.GaussianBlur(picture, (0, 0), sigma)
    # Two box filters are near enough to a wide Gaussian, at a cost that does not grow with its width.
    box = (2 * round(((6 * sigma**2 + 1) ** 0.5 - 1) / 2) + 1,) * 2
    return cv2.blur(cv2.blur(picture, box), box)


def convolved(picture: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Of the same size. OpenCV's own filter correlates."""
    return cv2.filter2D(picture, -1, kernel[::-1, ::-1].copy())


def shrunk(picture: np.ndarray, longest: float) -> tuple[np.ndarray, np.ndarray]:
    """The picture in float32, no longer than `longest`, and the 3×3 map from its (x, y) to the original's."""
    height, width = picture.shape[:2]
    factor = min(longest / max(height, width), 1)
    size = max(round(width * factor), 1), max(round(height * factor), 1)
    if picture.dtype not in (np.uint8, np.uint16, np.float32, np.float64):
        picture = picture.astype(np.float32)
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA) if factor < 1 else picture
    return small.astype(np.float32), enlargement(small.shape, picture.shape)


def enlargement(small: tuple[int, ...], full: tuple[int, ...]) -> np.ndarray:
    """The 3×3 map from (x, y) in a picture of one shape to the same place in a copy of another."""
    down, across = full[0] / small[0], full[1] / small[1]
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def contrast_bytes(picture: np.ndarray) -> np.ndarray:
    """Detail over its local deviation, as bytes: what stays the same when the light changes."""
    detail = smoothed(picture, 0.6) - smoothed(picture, 8.0)
    return np.clip(128 + 45 * detail / np.sqrt(smoothed(detail**2, 8.0) + 0.01**2), 0, 255).astype(np.uint8)
