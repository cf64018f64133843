"""The blind path on synthetic photos from the training code's camera, with seeds that training never uses.

gains     dB gained by default on blurred photos
verdicts  the verdicts on sharp photos, sharp subjects on soft grounds, and blurred photos
curves    how often the tone curve is told from linear light, with the true PSF
"""

import argparse
from collections.abc import Callable, Iterator

import cv2
import harness
import numpy as np
import suites

import jaxdeblur as jd
from jaxdeblur.training._photos import Shot, shoot


def shots(
    args: argparse.Namespace, count: int, side: int, wanted: Callable[[Shot], bool], blurred: bool = False
) -> Iterator[Shot]:
    pictures = [cv2.imread(str(path))[..., ::-1] for path in sorted((args.data / "train_modern").glob("*.jpg"))[::3]]
    rng = np.random.default_rng(2**40)
    while count:
        if wanted(shot := shoot(rng, pictures, side, 36, blurred=blurred)):
            count -= 1
            yield shot._replace(photo=np.uint8(np.round(255 * shot.photo)))


def typical_sizes(shot: Shot) -> np.ndarray:
    return np.median(shot.sizes[..., :2], (0, 1))


def gains(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "synthetic-photos.md", "length", "diameter", "verdict", "dB gained")
    for shot in shots(args, 24, 448, lambda shot: shot.focus and typical_sizes(shot).max() > 4, blurred=True):
        result, sharp = jd.deblur(shot.photo), shot.sharp.mean(-1)
        pictures = (np.clip(picture / 255, 0, 1).mean(-1) for picture in (shot.photo, result.image))
        before, after = (suites.psnr(suites.registered(picture, sharp, 16), sharp, 16) for picture in pictures)
        table.add(*typical_sizes(shot), result.verdict, after - before)


def verdicts(args: argparse.Namespace) -> None:
    def kind(shot: Shot) -> str:
        lengths, diameters = np.quantile(shot.sizes[..., :2], [0.12, 0.85], (0, 1)).T
        if lengths[1] > 5 or (diameters[0] > 4.5 and lengths[1] == 0):
            return "blurred"
        return "borderline" if lengths[1] > 0 or diameters[0] > 2.2 else "sharp" if diameters[1] < 3 else "subject"

    called = {"sharp": [], "subject": [], "blurred": []}
    for shot in shots(args, 60, 256, lambda shot: kind(shot) in called):
        called[kind(shot)].append(jd.deblur(shot.photo).verdict == "sharp")
    for name, calls in called.items():
        print(f"{name}: {sum(calls)} of {len(calls)} are called sharp")


def curves(args: argparse.Namespace) -> None:
    def uniform(shot: Shot) -> bool:
        return shot.focus and shot.sizes[..., :2].std((0, 1)).max() < 0.2 and typical_sizes(shot).max() > 4

    found = {True: [], False: []}
    for shot in shots(args, 40, 256, uniform, blurred=True):
        result = jd.deblur(shot.photo, shot.kernel, response="auto", method="wiener")
        found[shot.linear].append((result.response == "linear") == shot.linear)
    for linear, right in found.items():
        print(f"{'linear' if linear else 'through a curve'}: {sum(right)} of {len(right)} are told right")


if __name__ == "__main__":
    harness.run_parts(harness.parser(__doc__), gains, verdicts, curves)
