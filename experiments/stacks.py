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
from harness import Table, parser, run_parts, timed
from scipy import ndimage, signal

import jaxdeblur

SHAPE, VOXEL, MARGIN = (64, 256, 256), (0.25, 0.1, 0.1), 8
PHOTONS, OFFSET, READ_NOISE = 1000, 100, 1.5
COUNTS = (5, 10, 20, 40, 80, 120, 160, 240, 320)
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
    table = Table(args.output / "stacks-speed.md", "Program", "Iterations", "PSNR", "Seconds")
    counts, psf, _ = case()

    def ours(method: object = None) -> np.ndarray:
        return jaxdeblur.deblur(counts, psf, axes="ZYX", method=method).image - OFFSET

    table.add("input", "", psnr(np.float32(counts) - OFFSET), "")
    for stages in 1, 2, 4, 7:
        run = functools.partial(ours, jaxdeblur.UnrolledVolume(stages=stages))
        table.add("jaxdeblur", stages, psnr(run()), timed(run, rounds=2)[0])
    for name, restore in peers().items():
        best = (0, -np.inf, 0.0)
        for count in COUNTS:
            began, score = time.perf_counter(), psnr(restore(count))
            if score < best[1] + 0.02:
                break
            best = (count, score, time.perf_counter() - began)
            if best[2] > args.patience:
                name += ", still rising"
                break
        table.add(name, *best)


def size(args: argparse.Namespace) -> None:
    """Through the command line. Each file is restored twice, so that the second run finds its code compiled."""
    table = Table(args.output / "stacks-size.md", "Stack", "Seconds", "Microseconds a voxel", "Peak memory, GB")
    counts, psf, _ = case()
    tifffile.imwrite(args.output / "psf.tif", psf)
    stacks = {"small": counts, "wide": np.tile(counts, (1, 4, 4)), "series": np.stack([counts] * args.times)}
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
    options = parser(__doc__, data=False)
    options.add_argument(
        "--patience", type=float, default=18, help="seconds after which a peer gets no more iterations"
    )
    options.add_argument("--times", type=int, default=20, help="points in the series")
    run_parts(options, speed, size)
