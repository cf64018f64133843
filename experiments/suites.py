"""The benchmark cases and their scores. docs/benchmarks.md says where the data is published, and lays out --data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import scipy.signal
from skimage.metrics import structural_similarity

import jaxdeblur
from jaxdeblur import files

MARGIN = 15


class Case(NamedTuple):
    name: str
    blurry: np.ndarray
    psf: Any
    sharp: np.ndarray
    examples: Sequence[np.ndarray] = ()


def read(path: Path, *, colour: bool = False) -> np.ndarray:
    page = files.read_picture(path).pages[0]
    white = np.float32(files.full_scale(page.dtype))
    rgb = np.broadcast_to(np.atleast_3d(page.pixels), (*page.pixels.shape[:2], 3)) / white
    return rgb if colour else grey(rgb)


def grey(picture: np.ndarray) -> np.ndarray:
    return picture @ np.float32([0.299, 0.587, 0.114]) if picture.ndim == 3 else picture


def write(path: Path, picture: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_picture(path, files.Picture([files.Page(np.asarray(picture), np.dtype(np.float32))]), "8")


def middle(picture: np.ndarray, side: int) -> np.ndarray:
    return picture[tuple(slice(max(n - side, 0) // 2, max(n - side, 0) // 2 + side) for n in picture.shape[:2])]


def blurred(name: str, scene: np.ndarray, psf: np.ndarray, noise: float, seed: int) -> Case:
    """Valid convolution by SciPy, and seeded white noise. Nothing is rounded or clipped."""
    clean = scipy.signal.fftconvolve(scene, psf.reshape(psf.shape + (1,) * (scene.ndim - 2)), "valid", axes=(0, 1))
    noisy = clean + noise * np.random.default_rng(seed).standard_normal(clean.shape)
    return Case(name, noisy.astype(np.float32), psf.astype(np.float32), jaxdeblur.crop_like(scene, psf))


def kernels(data: Path, pattern: str = "levin/*.npy") -> list[np.ndarray]:
    return [np.load(path) for path in sorted((data / "kernels").glob(pattern))]


def kodak(data: Path, *, colour: bool = False) -> list[np.ndarray]:
    return [read(path, colour=colour) for path in sorted((data / "kodak").glob("*.png"))]


def suite(data: Path, name: str, noise: float = 0.01) -> Iterator[Case]:
    if name == "captures":
        for path in sorted((data / "levin_real").glob("im?_k?.png")):
            psf, sharp = (path.with_name(f"{path.stem}_{part}") for part in ("kernel.npy", "sharp.png"))
            yield Case(path.stem, read(path), np.load(psf), read(sharp))
    elif name == "levin":
        pairs = [(path, psf) for path in sorted((data / "levin").glob("*.png")) for psf in kernels(data)]
        yield from (blurred(path.stem, read(path), psf, noise, seed) for seed, (path, psf) in enumerate(pairs))
    else:
        pattern, chosen, psfs, side = {
            "bsd": ("bsd68/*.png", np.s_[::4], "levin/*.npy", 321),
            "large": ("bsd68/*.png", np.s_[1::7], "large/dmsp_*.npy", 321),
            "colour": ("kodak/*.png", np.s_[:], "levin/*.npy", 321),
            "scenes": ("scenes/*/target.png", np.s_[:], "levin/k[2468].npy", 384),
        }[name]
        psfs = kernels(data, psfs)
        for seed, path in enumerate(sorted(data.glob(pattern))[chosen]):
            scene = middle(read(path, colour=name == "colour"), side)
            label = path.parent.name if name == "scenes" else path.stem
            examples = [read(example) for example in sorted(path.parent.glob("example_*.png"))]
            yield blurred(label, scene, psfs[seed % len(psfs)], noise, seed)._replace(examples=examples)


def psnr(picture: np.ndarray, sharp: np.ndarray, margin: int = 0) -> float:
    inner = np.s_[margin : len(sharp) - margin, margin : sharp.shape[1] - margin]
    return float(-10 * np.log10(np.mean((np.clip(picture, 0, 1) - sharp)[inner] ** 2) + 1e-12))


def ssim(picture: np.ndarray, sharp: np.ndarray) -> float:
    settings = {
        "gaussian_weights": True,
        "use_sample_covariance": False,
        "channel_axis": 2 if sharp.ndim == 3 else None,
    }
    return float(structural_similarity(np.clip(picture, 0, 1), sharp, data_range=1, **settings))


def registered(picture: np.ndarray, sharp: np.ndarray, reach: int = MARGIN) -> np.ndarray:
    """`picture` after the shift, to a quarter of a pixel, that brings it nearest to `sharp`."""
    picture, sharp = np.float32(picture), np.float32(sharp)
    costs = cv2.matchTemplate(np.clip(picture, 0, 1), sharp[reach:-reach, reach:-reach], cv2.TM_SQDIFF)
    down, across = reach - np.array(np.unravel_index(costs.argmin(), costs.shape))
    moves = (np.float32([[1, 0, across + a / 4], [0, 1, down + b / 4]]) for a in range(-2, 3) for b in range(-2, 3))
    options = {"flags": cv2.INTER_LANCZOS4, "borderMode": cv2.BORDER_REPLICATE}
    return max(
        (cv2.warpAffine(picture, move, picture.shape[1::-1], **options) for move in moves),
        key=lambda p: psnr(p, sharp, reach),
    )


def scores(restore: Callable[[Case], np.ndarray], cases: Iterable[Case], *, shift: bool = False) -> np.ndarray:
    """A row for each case: whole-frame PSNR, inner PSNR and SSIM."""
    rows = []
    for case in cases:
        picture = np.asarray(restore(case))
        picture = registered(picture, case.sharp) if shift else picture
        rows.append([psnr(picture, case.sharp), psnr(picture, case.sharp, MARGIN), ssim(picture, case.sharp)])
    return np.array(rows)


def method(
    solver: Any = None, *, examples: bool = False, blind: bool = False, **options: Any
) -> Callable[[Case], np.ndarray]:
    """`deblur` as a function of a case, with or without that case's examples and PSF."""

    def restore(case: Case) -> np.ndarray:
        psf, sharp = None if blind else case.psf, case.examples if examples else ()
        return jaxdeblur.deblur(case.blurry, psf, method=solver, examples=sharp, **options).image

    return restore
