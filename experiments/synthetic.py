"""Cases that are made up here: pictures of any size, rotational shake and star fields."""

import itertools

import cv2
import numpy as np
import suites
from skimage import data

import jaxdeblur as jd

SHAPES = [(128, 128), (512, 512), (1021, 1531), (2048, 2048)]
INPUTS = list(itertools.product((False, True), SHAPES, (5, 27, 75)))
"""What is timed: grey or colour, the picture's shape, and the PSF's size."""


def motorcycle(height: int, width: int, *, colour: bool, view: int = 0) -> np.ndarray:
    """One of scikit-image's stereo pair, cropped or mirrored out to any size."""
    picture = data.stereo_motorcycle()[view] / np.float32(255)
    margins = [(0, max(want - have, 0)) for want, have in zip((height, width, 3), picture.shape, strict=True)]
    picture = np.pad(picture, margins, "reflect")[:height, :width]
    return picture if colour else picture.mean(-1)


def shaken(height: int, width: int, size: int = 19, *, colour: bool = False) -> suites.Case:
    sharp = motorcycle(height + size - 1, width + size - 1, colour=colour)
    name = f"{height}×{width} {'colour' if colour else 'grey'}, {size}"
    return suites.blurred(name, sharp, jd.psf.shake(np.random.default_rng(size), size), 0.01, 0)


def mosaic(pictures: list[np.ndarray], rows: int, columns: int) -> np.ndarray:
    """Of Kodak's pictures, each laid on its long side."""
    tiles = [picture if len(picture) == 512 else picture.swapaxes(0, 1) for picture in pictures]
    return np.vstack([np.hstack([tiles[(5 * r + c) % len(tiles)] for c in range(columns)]) for r in range(rows)])


def rotational_shake(scene: np.ndarray, seed: int, cells: int = 5) -> suites.Case:
    """The mean of 60 views that roll by 4° as they slide, with 1% noise, and a square `PSFGrid` of that motion."""
    rng, size, times = np.random.default_rng(seed), 29, np.linspace(-1, 1, 60)
    slides = (rng.normal(0, 1.5, (2, 2)) @ [times, times**2 - 0.5]).T
    centre = (np.array(scene.shape[::-1]) - 1) / 2
    moves = np.array([cv2.getRotationMatrix2D(centre, 2 * time, 1) for time in times])
    moves[:, :, 2] += slides

    def exposed(picture: np.ndarray) -> np.ndarray:
        views = [cv2.warpAffine(picture, move, scene.shape[::-1], borderMode=cv2.BORDER_REFLECT) for move in moves]
        return np.mean(views, 0)

    frame = np.array(scene.shape) - size + 1
    kernels = np.empty((cells, cells, size, size), np.float32)
    for cell in np.ndindex(cells, cells):
        top, left = ((np.array(cell) + 0.5) / cells * frame).astype(int)
        point = np.zeros_like(scene)
        point[top + size // 2, left + size // 2] = 1
        kernels[cell] = exposed(point)[top : top + size, left : left + size]
    grid = jd.PSFGrid(kernels)
    blurry = jd.crop_like(exposed(scene), grid) + rng.normal(0, 0.01, frame)
    return suites.Case("rotation", np.float32(blurry), grid, jd.crop_like(scene, grid))


def star_field(seed: int, psf: np.ndarray, width: float) -> tuple[suites.Case, np.ndarray]:
    """49 sources of 300 to 300,000 photons, and the places of the bright ones in the frame."""
    rng = np.random.default_rng(seed)
    places = np.mgrid[40:260:36, 40:260:36].reshape(2, -1).T + rng.uniform(-5, 5, (49, 2))
    fluxes = np.exp(rng.uniform(np.log(300), np.log(3e5), 49))
    profiles = np.exp(-0.5 * ((np.arange(300) - places[..., None]) / width) ** 2)
    profiles /= profiles.sum(-1, keepdims=True)
    case = suites.blurred("", 100 + profiles[:, 0].T @ (profiles[:, 1] * fluxes[:, None]), psf, 0, 0)
    return case._replace(blurry=np.float32(rng.poisson(case.blurry))), places[fluxes > 2e4] - len(psf) // 2
