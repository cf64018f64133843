"""Examples, unusual pictures and the noise estimate.

examples  the gain from each scene's own examples, and from the next scene's
kinds     the default against epll and tv on unusual blur, noise and content
stars     aperture flux and centroid of sources above 20,000 photons, on a sky of 100 with Poisson noise
noise     the error of result.noise on bsd, from 0.5% to 8%
tiles     a 1536×1536 picture in tiles against the same in one piece
"""

import argparse
import functools
from unittest import mock

import harness
import numpy as np
import scipy.ndimage
import suites
import synthetic
from skimage import data

import jaxdeblur as jd
from jaxdeblur.pipeline import _restore, _tiling


def examples(args: argparse.Namespace) -> None:
    own = list(suites.suite(args.data, "scenes"))
    foreign = [case._replace(examples=other.examples) for case, other in zip(own, own[1:] + own[:1], strict=True)]
    table = harness.Table(
        args.output / "examples.md", "method", "alone", "own examples", "gain", "another scene's: mean", "worst"
    )
    for name in args.methods:
        alone = suites.scores(suites.method(name), own)[:, 0]
        helped, misled = (suites.scores(suites.method(name, examples=True), cases)[:, 0] for cases in (own, foreign))
        table.add(
            name, alone.mean(), helped.mean(), (helped - alone).mean(), (misled - alone).mean(), (misled - alone).min()
        )


def kinds(args: argparse.Namespace) -> None:
    photo, shake = data.camera()[:384, 64:448] / 255, jd.psf.shake(np.random.default_rng(1), 21)
    cases = {
        "0.1% noise": suites.blurred("", photo, shake, 0.001, 0),
        "10% noise": suites.blurred("", photo, shake, 0.1, 0),
        "75-pixel shake": suites.blurred("", photo, jd.psf.shake(np.random.default_rng(2), 75), 0.01, 0),
        "Gaussian, σ = 5": suites.blurred("", photo, jd.psf.gaussian(5), 0.01, 0),
        "page of text": suites.blurred("", data.page() / 255, shake, 0.01, 0),
        "deep field": suites.blurred("", data.hubble_deep_field()[:384, :384, 1] / 255, jd.psf.gaussian(2), 0.01, 0),
        "microscope, stained": suites.blurred(
            "", data.immunohistochemistry()[:384, :384] / 255, jd.psf.disc(4), 0.01, 0
        ),
        "microscope, cell": suites.blurred("", suites.middle(data.cell(), 384) / 255, jd.psf.gaussian(2), 0.01, 0),
    }
    for name, width in {"stars": 0.6, "beads": 1.5}.items():
        field, _ = synthetic.star_field(0, jd.psf.gaussian(2), width)
        cases[name] = field._replace(blurry=field.blurry / field.sharp.max(), sharp=field.sharp / field.sharp.max())
    methods = ("unrolled", "epll", "tv")
    table = harness.Table(args.output / "kinds.md", "input", *methods)
    for name, case in cases.items():
        table.add(name, *(suites.scores(suites.method(method), [case])[0, 0] for method in methods))


def stars(args: argparse.Namespace) -> None:
    table = harness.Table(
        args.output / "stars.md", "field", "flux error, %: mean", "worst", "centroid error, pixels: mean", "worst"
    )
    fields = {
        "stars, Gaussian 1.5": (jd.psf.gaussian(1.5), 0.6),
        "stars, Gaussian 2.5": (jd.psf.gaussian(2.5), 0.6),
        "stars, disc 4": (jd.psf.disc(4), 0.6),
        "stars, shake 15": (jd.psf.shake(np.random.default_rng(0), 15), 0.6),
        "beads, Gaussian 2": (jd.psf.gaussian(2), 1.5),
    }
    for seed, (name, (psf, width)) in enumerate(fields.items()):
        case, places = synthetic.star_field(seed, psf, width)
        restored, errors = jd.deblur(case.blurry, psf).image, []
        for place in places:
            aperture = np.hypot(*(np.indices(restored.shape) - place[:, None, None])) < 6
            ours, truth = ((picture - 100) * aperture for picture in (restored, case.sharp))
            moved = np.subtract(*(scipy.ndimage.center_of_mass(light) for light in (ours, truth)))
            errors.append([100 * abs(ours.sum() / truth.sum() - 1), np.hypot(*moved)])
        flux, centroid = np.transpose(errors)
        table.add(name, flux.mean(), flux.max(), f"{centroid.mean():.3f}", f"{centroid.max():.3f}")


def noise(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "noise.md", "noise, %", "mean error, %")
    for level in 0.005, 0.01, 0.02, 0.04, 0.08:
        found = [
            jd.deblur(case.blurry, case.psf, method="wiener").noise for case in suites.suite(args.data, "bsd", level)
        ]
        table.add(100 * level, 100 * np.mean(np.abs(np.array(found) / level - 1)))


def tiles(args: argparse.Namespace) -> None:
    case = suites.blurred(
        "", synthetic.mosaic(suites.kodak(args.data, colour=True), 3, 2).mean(-1), suites.kernels(args.data)[3], 0.01, 0
    )
    tiled = suites.scores(suites.method(), [case])[0, 0]
    with mock.patch.object(_restore, "plan_tiles", functools.partial(_tiling.plan_tiles, largest=9999)):
        print(f"tiled {tiled:.3f} dB, in one piece {suites.scores(suites.method(), [case])[0, 0]:.3f} dB")


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--methods", nargs="+", default=["unrolled", "local-epll"], help="for the part on examples")
    harness.run_parts(parser, examples, kinds, stars, noise, tiles)


if __name__ == "__main__":
    main()
