"""The model of the instrument, on pictures that are made up here.

gain   the error of the estimated gain, on photos and cells with peaks of 20 to 10,000 photons
faint  the light kept by stars whose peak is 2 to 10 times the sky's deviation
rings  the darkest ring round one bright star, in the sky's deviations
sizes  the peak memory of one process over 300 pictures of 300 sizes
"""

import argparse
import resource
import sys

import harness
import numpy as np
import scipy.ndimage
from skimage import data

import jaxdeblur as jd


def counted(light: np.ndarray, psf: np.ndarray, seed: int) -> np.ndarray:
    return np.float32(np.random.default_rng(seed).poisson(scipy.ndimage.convolve(light, np.float64(psf))))


def gain(args: argparse.Namespace) -> None:
    pictures = [data.camera(), data.astronaut()[..., 1], data.coins(), data.cell(), data.hubble_deep_field()[..., 1]]
    scenes = [picture[40:296, 100:356] / picture[40:296, 100:356].max() for picture in pictures]
    table = harness.Table(args.output / "gain.md", "peak, photons", "error, %: median", "worst", "not found")
    for peak in 20, 100, 1000, 10_000:
        errors = []
        for seed, scene in enumerate(scenes):
            for psf, read in (jd.psf.gaussian(1.5), 0), (jd.psf.disc(5), 1.5):
                photons = counted(peak * scene, psf, seed) + np.random.default_rng(seed).normal(0, read, scene.shape)
                found = jd.deblur(np.float32(100 + 2.2 * photons), psf, method="wiener").noise_model.gain
                errors.append(100 * abs(found / 2.2 - 1) if found else np.nan)
        table.add(peak, np.nanmedian(errors), np.nanmax(errors), int(np.isnan(errors).sum()))


def faint(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "faint.md", "peak over deviation", "light kept, %: Gaussian 1.5", "Gaussian 2")
    places = np.mgrid[16:256:28, 16:256:28].reshape(2, -1).T
    for ratio in 2, 4, 10:
        kept = []
        for psf in jd.psf.gaussian(1.5), jd.psf.gaussian(2):
            light, flux = np.full((256, 256), 100.0), 10 * ratio / psf.max()
            light[tuple(places.T)] += flux
            stars = jd.deblur(counted(light, psf, 0), psf).image - 100
            apertures = scipy.ndimage.distance_transform_edt(light == 100) < 5
            kept.append(100 * stars[apertures].sum() / (flux * len(places)))
        table.add(ratio, *kept)


def rings(args: argparse.Namespace) -> None:
    psfs = {"Gaussian 1.5": jd.psf.gaussian(1.5), "Gaussian 2.5": jd.psf.gaussian(2.5), "disc 4": jd.psf.disc(4)}
    table = harness.Table(args.output / "rings.md", "peak over deviation", *psfs)
    radius = np.hypot(*np.mgrid[-128:128, -128:128]).astype(int)
    for ratio in 30, 300, 1000, 10_000, 100_000:
        darkest = []
        for psf in psfs.values():
            sky = jd.deblur(counted(400 + 20 * ratio / psf.max() * (radius == 0), psf, 0), psf).image
            darkest.append((scipy.ndimage.mean(sky, radius, range(2, 20)).min() - 400) / 20)
        table.add(ratio, *darkest)


def sizes(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "sizes.md", "pictures", "peak GB")
    psf, rng = jd.psf.gaussian(1.5), np.random.default_rng(0)
    picture = counted(np.pad(data.camera(), 94, "reflect") * 4.0, psf, 0)
    for number, (height, width) in enumerate(rng.integers(100, 700, (300, 2)), 1):
        jd.deblur(picture[:height, :width], psf, method=args.method)
        if number % 20 == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            table.add(number, peak * (1e-9 if sys.platform == "darwin" else 1024e-9))


if __name__ == "__main__":
    parser = harness.parser(__doc__, data=False)
    parser.add_argument("--method", help="for the part on sizes")
    harness.run_parts(parser, gain, faint, rings, sizes)
