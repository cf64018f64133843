"""Date stamps and captions, whose sharp edges would make a blurred photo pass for sharp."""

import cv2
import numpy as np

_MOST_AREA = 0.15
"""Of the picture. More writing than this is the subject."""


def find_captions(picture: np.ndarray, noise: float) -> np.ndarray:
    """Where normalised brightness holds lines of pixel-sharp strokes in one ink. NaN is unseen."""
    filled, square = np.nan_to_num(picture), np.ones((5, 5), np.uint8)
    highest, lowest = cv2.dilate(filled, square), cv2.erode(filled, square)
    bends = cv2.Laplacian(filled, -1)
    sharp = np.abs(bends) > np.maximum(0.6 * (highest - lowest), 0.12 + 20 * noise)
    sharp &= cv2.erode(np.isfinite(picture).astype(np.uint8), square) > 0
    # Letters are closer to their neighbours in the line than lines are to one another.
    gap = max(picture.shape[1] // 60, 9) | 1
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(
        cv2.dilate(sharp.astype(np.uint8), np.ones((3, gap), np.uint8))
    )
    captions = np.zeros(picture.shape, bool)
    for label in range(1, count):
        left, top, width, height, area = boxes[label]
        if width < 2 * height or height < 7 or area < 0.5 * width * height:
            continue
        box = np.s_[top : top + height, left : left + width]
        strokes = (labels[box] == label) & sharp[box]
        if strokes.any() and min(np.ptp(np.quantile(ink[box][strokes], [0.3, 0.7])) for ink in (highest, lowest)) < 0.1:
            captions[max(top - 3, 0) : top + height + 3, left : left + width] = True
    # What is sharp besides, such as a subject or other writing, means that these are part of the scene.
    overlaid = 0 < captions.mean() < _MOST_AREA and np.sum(sharp & ~captions) < 0.25 * sharp.sum()
    return captions & overlaid
