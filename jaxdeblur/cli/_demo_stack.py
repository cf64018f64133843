"""`demo --stack`, on a generated cell under a widefield microscope."""

from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage, signal

from .. import files
from ..optics import psf
from ..pipeline import deblur
from ._terminal import progress_bar, say

_SHAPE = 32, 128, 128
_VOXEL = 0.25, 0.1, 0.1
_NA, _WAVELENGTH, _OIL = 1.4, 0.52, 1.515
_PHOTONS, _OFFSET, _READ_NOISE = 1500, 100, 2
"""At the brightest voxel; and the camera's level and deviation without light."""
_WIDTH = 512
"""Of a panel, in pixels."""


def run(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stack, target = folder / "cell.ome.tif", folder / "stack.png"
    files.check_writable(target)
    rng = np.random.default_rng(5)
    kernel = psf.microscope(_VOXEL, na=_NA, wavelength=_WAVELENGTH, immersion_index=_OIL, shape=_SHAPE)
    truth = _cell(rng)
    light = signal.fftconvolve(truth, kernel, "same").clip(0)
    truth, light = (each * (_PHOTONS / light.max()) for each in (truth, light))
    blurred = np.rint(rng.poisson(light) + rng.normal(_OFFSET, _READ_NOISE, _SHAPE)).astype(np.uint16)
    with progress_bar() as report:
        report(0, 1, "Restoring")
        restored = np.asarray(deblur(blurred, kernel, axes="ZYX").image)
    panels = []
    for name, volume in {"widefield": blurred, "restored": restored, "truth": truth + _OFFSET}.items():
        volume = np.float32(volume) - _OFFSET
        if name != "truth":
            name = f"{name}: {10 * np.log10(truth.max() ** 2 / np.mean((volume - truth) ** 2)):.2f} dB"
            print(name)
        panels.append(_panel(np.asarray(volume), name))
    sheet = np.hstack(panels)
    files.write_picture(target, files.Picture([files.Page(sheet, sheet.dtype)]))
    optics = files.Optics(files.Voxel(*_VOXEL), _NA, None, _OIL, channels=(files.Channel(emission=_WAVELENGTH),))
    series = files.Series((("Z", len(blurred)),), range(len(blurred)), optics)
    files.write_picture(stack, files.Picture([files.Page(plane, plane.dtype) for plane in blurred], series=(series,)))
    say(f"Wrote {target}. To restore the stack yourself:")
    say(f"  jaxdeblur deblur {stack} --psf widefield -o {folder / 'restored.ome.tif'}")


def _cell(rng: np.random.Generator) -> np.ndarray:
    """A nucleus with a bright envelope, among filaments and puncta."""
    sides = np.array(_SHAPE)
    places = np.moveaxis(np.indices(_SHAPE), 0, -1) / sides - 0.5
    radius = np.linalg.norm(places / (0.27, 0.22, 0.26), axis=-1)
    nucleus = np.exp(-(((radius - 1) / 0.07) ** 2)) + 0.08 * (radius < 1)
    lines, points = np.zeros(_SHAPE), np.zeros(_SHAPE)
    for _ in range(14):
        turn = rng.uniform(0, 2 * np.pi) + np.linspace(0, rng.uniform(0.8, 2), 400)
        start, end = rng.uniform((0.29, -0.3), (0.46, 0.3), (2, 2))
        reach, height = np.linspace(start, end, 400).T
        lines[tuple(((np.c_[height, reach * np.sin(turn), reach * np.cos(turn)] + 0.5) * sides).astype(int).T)] = 1
    points[tuple((rng.uniform((0.2, 0.06, 0.06), (0.8, 0.94, 0.94), (45, 3)) * sides).astype(int).T)] = 1
    return nucleus + ndimage.gaussian_filter(9 * lines + 45 * points, (0.7, 1.1, 1.1))


def _panel(volume: np.ndarray, label: str) -> np.ndarray:
    """A caption, and to scale the brightest voxels of the middle quarter: from above, and from the side."""
    views = []
    for axis, name in enumerate(("from above", "from the side")):
        length, other = _SHAPE[axis], 1 - axis
        view = volume.take(range(3 * length // 8, 5 * length // 8), axis).max(axis)
        height = round(_WIDTH * _SHAPE[other] * _VOXEL[other] / (_SHAPE[2] * _VOXEL[2]))
        view = cv2.resize(view / np.quantile(view, 0.999), (_WIDTH, height), interpolation=cv2.INTER_CUBIC)
        view = np.round(255 * view.clip(0, 1) ** 0.75).astype(np.uint8)
        view = cv2.putText(view, name, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,), 1, cv2.LINE_AA)
        views.append(np.pad(view, ((4 if axis else 44, 0), (2, 2)), constant_values=255))
    return cv2.putText(np.vstack(views), label, (8, 31), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (0,), 2, cv2.LINE_AA)
