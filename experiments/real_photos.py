"""Blind deblurring, clipped lamps and varying blur.

captures  Levin's real shake with the PSF withheld, and the ratio of its squared error to that with the true PSF
scenes    the gain from examples when the PSF is withheld
sharp     sharp Berkeley and Kodak pictures, which should come back as they are
lamps     a dozen lamps at 20 times the clipping level: the loss more than 5 pixels from them
rotation  rotational shake with a given PSFGrid, against its central PSF and against uniform blur
jpegs     12-megapixel mosaics of the Kodak pictures, shaken, with 1% noise, at JPEG quality 90
photos    real photos; writes each before and after
"""

import argparse

import cv2
import harness
import numpy as np
import scipy.ndimage
import suites
import synthetic

import jaxdeblur as jd
from jaxdeblur import matching


def captures(args: argparse.Namespace) -> None:
    cases = list(suites.suite(args.data, "captures"))
    blind, told = (suites.scores(suites.method(blind=b), cases, shift=True)[:, 1] for b in (True, False))
    ratios = 10 ** ((told - blind) / 10)
    print(f"captures, inner: {blind.mean():.2f} dB blind; error ratio under 2 in {np.sum(ratios < 2)} of {len(cases)}")


def scenes(args: argparse.Namespace) -> None:
    cases = list(suites.suite(args.data, "scenes"))
    alone, guided = (
        suites.scores(suites.method(blind=True, examples=e), cases, shift=True)[:, 1].mean() for e in (False, True)
    )
    print(f"scenes, blind, inner: {alone:.2f} dB alone, {guided:.2f} dB with examples")


def sharp(args: argparse.Namespace) -> None:
    pictures = [suites.read(path) for path in sorted((args.data / "bsd68").glob("*.png"))] + suites.kodak(
        args.data, colour=True
    )
    kept = sum(suites.psnr(jd.deblur(picture).image, picture) >= 40 for picture in pictures)
    print(f"sharp pictures within 40 dB of the input: {kept} of {len(pictures)}")


def lamps(args: argparse.Namespace) -> None:
    losses = []
    for seed, picture in enumerate(suites.kodak(args.data)[::2]):
        rng, scene = np.random.default_rng(seed), 0.8 * suites.middle(picture, 320)
        lit = np.zeros(scene.shape, bool)
        lit[tuple(rng.integers(30, 290, (2, 12)))] = True
        lit, psf = scipy.ndimage.binary_dilation(lit, iterations=1 + seed % 2), suites.kernels(args.data)[seed]
        plain, bright = (suites.blurred("", s, psf, 0.01, seed) for s in (scene, np.where(lit, 20, scene)))
        far = scipy.ndimage.distance_transform_edt((bright.blurry < 1) & (bright.sharp < 1)) > 5
        errors = [
            np.mean((jd.deblur(np.minimum(c.blurry, 1), psf).image - plain.sharp)[far] ** 2) for c in (bright, plain)
        ]
        losses.append(10 * np.log10(errors[0] / errors[1]))
    print(f"lamps: {np.mean(losses):.2f} dB lost on average, {np.max(losses):.2f} dB at worst")


def rotation(args: argparse.Namespace) -> None:
    columns = "5×5 grid", "9×9 grid", "central PSF", "uniform blur"
    rows = []
    for seed, picture in enumerate(suites.kodak(args.data)[::4]):
        scene = suites.middle(picture, 384)
        coarse, fine = (synthetic.rotational_shake(scene, seed, cells) for cells in (5, 9))
        central, typical = coarse.psf.kernels[2, 2], coarse.psf.kernels[1, 1]
        versions = coarse, fine, coarse._replace(psf=central), suites.blurred("", scene, typical, 0.01, seed)
        rows.append(suites.scores(suites.method(), versions)[:, 0])
    harness.Table(args.output / "rotation.md", *columns).add(*np.mean(rows, 0))


def jpegs(args: argparse.Namespace) -> None:
    scene = synthetic.mosaic(suites.kodak(args.data, colour=True), 6, 6)
    for size in 21, 61, 149:
        case = suites.blurred("", scene, jd.psf.shake(np.random.default_rng(size), size), 0.01, size)
        path = args.output / f"shaken-{size}.jpg"
        levels = np.uint8(np.round(255 * case.blurry.clip(0, 1)))
        cv2.imwrite(str(path), levels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
        photo = suites.read(path, colour=True)
        pictures = [suites.middle(p, 2400).mean(-1) for p in (photo, jd.deblur(photo).image, case.sharp)]
        before, after = (suites.psnr(suites.registered(p, pictures[2], 64), pictures[2], 64) for p in pictures[:2])
        print(f"{photo.size / 3e6:.1f} megapixels, {size} pixels of shake: {before:.2f} to {after:.2f} dB", flush=True)


def against_reference(picture: np.ndarray, reference: np.ndarray, fit: np.ndarray) -> float:
    """PSNR of the brightness after the homography, gain and offset that take `reference` nearest to it."""
    ours, theirs = picture.mean(-1), reference.mean(-1)
    criteria = (cv2.TERM_CRITERIA_COUNT, 30, 0)
    _, homography = cv2.findTransformECC(
        ours, theirs, np.float32(fit / fit[2, 2]), cv2.MOTION_HOMOGRAPHY, criteria, None, 9
    )
    moved = cv2.warpPerspective(
        theirs, homography, ours.shape[::-1], flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, borderValue=np.nan
    )
    shared = np.pad(np.isfinite(moved)[50:-50, 50:-50], 50)
    matched = np.polyval(np.polyfit(moved[shared], ours[shared], 1), moved[shared])
    return float(-10 * np.log10(np.mean((ours[shared] - matched) ** 2)))


def photos(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "real-photos.md", "photo", "input", "restored")
    for path in sorted((args.data / "real").glob("*/blurry.png")):
        photo = suites.read(path, colour=True)
        versions = [photo, jd.deblur(photo).image]
        suites.write(args.output / f"{path.parent.name}.png", np.hstack(versions))
        if path.with_name("sharp.png").exists():
            reference = suites.read(path.with_name("sharp.png"), colour=True)
            fit = matching.locate(versions[1], np.eye(3), [reference])[0].homographies[0]
            table.add(
                path.parent.name, *(against_reference(np.float32(v.clip(0, 1)), reference, fit) for v in versions)
            )


if __name__ == "__main__":
    harness.run_parts(harness.parser(__doc__), captures, scenes, sharp, lamps, rotation, jpegs, photos)
