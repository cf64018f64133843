"""The `demo` command, on the Middlebury motorcycle pair that scikit-image bundles."""

from pathlib import Path

import cv2
import numpy as np
from skimage import data

from .. import files
from ..optics import blur, crop_like, psf
from ..pipeline import deblur
from ._terminal import progress_bar, say

_NOISE = 0.02
_DETAIL = np.s_[130:280, 250:487]


def run(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / "comparison.png"
    files.check_writable(target)
    scene, other_view = (view.astype(np.float32) / 255 for view in data.stereo_motorcycle()[:2])
    rng = np.random.default_rng(11)
    kernel = psf.shake(rng, 29)
    sharp, blurred = np.asarray(crop_like(scene, kernel)), np.asarray(blur(scene, kernel))
    blurred = blurred + _NOISE * rng.standard_normal(blurred.shape, np.float32)
    with progress_bar() as report:
        report(0, 2, "Restoring")
        alone = deblur(blurred, kernel).image
        report(1, 2, "Restoring with the example")
        guided = deblur(blurred, kernel, examples=[other_view]).image
    panels = []
    for name, picture in {"blurred": blurred, "restored": alone, "restored with an example": guided}.items():
        picture = np.clip(picture, 0, 1)
        label = f"{name}: {-10 * np.log10(np.mean((picture - sharp) ** 2)):.2f} dB"
        print(label)
        panels.append(_panel(picture, label))
    sheet = np.hstack(panels)
    files.write_picture(target, files.Picture([files.Page(sheet, sheet.dtype)]))
    say(f"Wrote {target}")


def _panel(picture: np.ndarray, label: str) -> np.ndarray:
    """A caption, the picture, and a detail of it at three times the size."""
    width = picture.shape[1]
    detail = cv2.resize(picture[_DETAIL], (width, 450), interpolation=cv2.INTER_NEAREST)
    panel = np.pad(
        np.round(255 * np.vstack([picture, detail])).astype(np.uint8), ((44, 0), (2, 2), (0, 0)), constant_values=255
    )
    return cv2.putText(panel, label, (8, 31), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (0, 0, 0), 2, cv2.LINE_AA)
