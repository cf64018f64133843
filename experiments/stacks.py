"""A widefield stack of 64×256×256: the race against other programs' Richardson–Lucy, and time and memory by size.

The peers need `pip install ".[peers]"`. Each is given the stack without its offset, and stopped at the count of
iterations that is nearest to the truth.
"""

import argparse
import functools
import os
import sys
import time
from collections.abc import Callable

import numpy as np
import tifffile
from harness import Table, parser, race, run_parts, timed
from scipy import ndimage, signal

import jaxdeblur

SHAPE, VOXEL, MARGIN = (64, 256, 256), (0.25, 0.1, 0.1), 8
PHOTONS, OFFSET, READ_NOISE = 1000, 100, 1.5
COUNTS = (5, 7, 10, 14, 20, 28, 40, 56, 80, 113, 160, 226, 320)
"""Of iterations. They are tried in turn until one gains less than 0.02 dB."""


@functools.cache
def case() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The counts, the PSF and the truth: textured nuclei, filaments and puncta, which go on beyond every face."""
    rng, whole = np.random.default_rng(0), np.add(SHAPE, 2 * MARGIN)
    seeds, lines, points = np.zeros((3, *whole), np.float32)
    for volume, count in ((seeds, 9), (points, 500)):
        volume[tuple(rng.integers(whole, size=(count, 3)).T)] = 1
    for _ in range(70):
        headings = np.cumsum(rng.normal(0, 0.05, (500, 3)), 0) + rng.normal(size=3)
        steps = headings / np.linalg.norm(headings, axis=1, keepdims=True) * (0.12, 0.5, 0.5)
        lines[tuple(((rng.integers(whole) + np.cumsum(steps, 0)).astype(int) % whole).T)] = 1
    nuclei = ndimage.distance_transform_edt(seeds == 0, VOXEL) < 3
    texture = np.exp(6 * ndimage.gaussian_filter(rng.standard_normal(whole, np.float32), (1, 2.5, 2.5)))
    scene = ndimage.gaussian_filter(nuclei * texture + 25 * lines + 90 * points, (0.6, 1, 1))
    psf = jaxdeblur.psf.microscope(VOXEL, na=1.4, wavelength=0.52, immersion_index=1.515, shape=(63, 95, 95))
    frame = (slice(MARGIN, -MARGIN),) * 3
    light = signal.fftconvolve(scene, psf, "same")[frame].clip(0)
    exposure = PHOTONS / light.max()
    counts = rng.poisson(light * exposure) + rng.normal(OFFSET, READ_NOISE, SHAPE)
    return np.rint(counts).astype(np.uint16), np.float32(psf / psf.sum()), scene[frame] * exposure


def psnr(photons: np.ndarray) -> float:
    truth = case()[2]
    return float(10 * np.log10(truth.max() ** 2 / np.mean((photons - truth) ** 2)))


def peers() -> dict[str, Callable[[int], np.ndarray]]:
    import diplib
    import RedLionfishDeconv
    import SimpleITK

    counts, psf, _ = case()
    photons = np.maximum(np.float32(counts) - OFFSET, 0)

    def with_diplib(options: set[str], count: int) -> np.ndarray:
        return np.asarray(diplib.RichardsonLucy(diplib.Image(photons), diplib.Image(psf), 0.0, count, options))

    def with_itk(count: int) -> np.ndarray:
        images = map(SimpleITK.GetImageFromArray, (photons, psf))
        return SimpleITK.GetArrayFromImage(SimpleITK.RichardsonLucyDeconvolution(*images, count))

    return {
        "DIPlib, padded": functools.partial(with_diplib, {"pad"}),
        "DIPlib, not padded": functools.partial(with_diplib, set()),
        "SimpleITK": with_itk,
        "RedLionfish": lambda count: RedLionfishDeconv.doRLDeconvolutionFromNpArrays(
            photons, psf, niter=count, method="cpu"
        ),
    }


def speed(args: argparse.Namespace) -> None:
    table = Table(args.output / "stacks-speed.md", "Program", "Iterations", "PSNR", "Seconds", "Times the default's")
    counts, psf, _ = case()

    def ours(method: object = None) -> np.ndarray:
        return jaxdeblur.deblur(counts, psf, axes="ZYX", method=method).image - OFFSET

    table.add("input", "", psnr(np.float32(counts) - OFFSET), "", "")
    for name, method in {"default": None, "richardson-lucy": "richardson-lucy"}.items():
        score, (own, default) = psnr(ours(method)), timed(functools.partial(ours, method), ours, rounds=2)
        table.add(f"jaxdeblur, {name}", "", score, own, own / default)
    for name, restore in peers().items():
        scores = [psnr(restore(COUNTS[0]))]
        for count in COUNTS[1:]:
            if (score := psnr(restore(count))) < scores[-1] + 0.02:
                break
            scores.append(score)
        best = COUNTS[len(scores) - 1]
        theirs, default = np.minimum(*race(functools.partial(restore, best), ours, rounds=1))
        table.add(name, best, scores[-1], theirs, theirs / default)


def size(args: argparse.Namespace) -> None:
    """Through the command line. Each file is restored twice, so that the second run finds its code compiled."""
    table = Table(args.output / "stacks-size.md", "Stack", "Seconds", "Microseconds a voxel", "Peak memory, GB")
    counts, psf, _ = case()
    tifffile.imwrite(args.output / "psf.tif", psf)
    stacks = {"small": counts, "wide": np.tile(counts, (1, 4, 4)), "series": np.stack([counts] * 20)}
    for name, stack in stacks.items():
        path = args.output / f"{name}.ome.tif"
        tifffile.imwrite(path, stack, metadata={"axes": "TZYX"[-stack.ndim :]})
        command = [sys.executable, "-m", "jaxdeblur", "deblur", path, "--psf", args.output / "psf.tif", "--force"]
        for _ in range(2 if name == "small" else 1):
            began = time.perf_counter()
            child = os.posix_spawn(sys.executable, [*command, "-o", args.output / "out.ome.tif"], os.environ)
            _, status, usage = os.wait4(child, 0)
            seconds = time.perf_counter() - began
            assert status == 0
        table.add("×".join(map(str, stack.shape)), seconds, 1e6 * seconds / stack.size, usage.ru_maxrss / 2**20)


if __name__ == "__main__":
    run_parts(parser(__doc__, data=False), speed, size)
