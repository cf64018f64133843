"""Sharp training crops: photographs, and generated text, graphics and lights. All are RGB, spanning about 1."""

import string
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

_LETTERS = np.array(list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 16 + ".,-"))


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** float(rng.uniform(0, 1))


def to_grey(picture: np.ndarray) -> np.ndarray:
    return (picture @ np.array([0.299, 0.587, 0.114], np.float32))[..., None]


def photo(rng: Generator, pictures: Sequence[np.ndarray], side: int) -> np.ndarray:
    """A crop, with the contrast that it would have in a picture whose range is 1."""
    return crop(rng, pictures, side, 0.35) * np.float32(log_uniform(rng, 1.0, 2.0))


def crop(rng: Generator, pictures: Sequence[np.ndarray], side: int, least_zoom: float) -> np.ndarray:
    """Of one of `pictures` (RGB: bytes, or floats in [0, 1]), at a random scale and orientation."""
    picture = pictures[int(rng.integers(len(pictures)))]
    # Shrinking hides the source's compression artefacts; enlarging gives the softness of pictures seen at full size.
    zoom = rng.choice([1.0, rng.uniform(1.0, 2.0), rng.uniform(least_zoom, 1.0)], p=[0.5, 0.32, 0.18])
    reach = min(round(side * zoom), *picture.shape[:2])

    def window() -> np.ndarray:
        top, left = (rng.integers(n - reach + 1) for n in picture.shape[:2])
        return picture[top : top + reach, left : left + reach] / np.float32(255 if picture.dtype == np.uint8 else 1)

    # Detail is where the error is, so prefer the busier of two crops half the time.
    chosen = max((window() for _ in range(rng.integers(1, 3))), key=lambda c: np.abs(np.diff(c[::4, :, 1])).mean())
    chosen = cv2.resize(chosen, (side, side), interpolation=cv2.INTER_AREA if reach > side else cv2.INTER_CUBIC)
    return np.ascontiguousarray(np.rot90(chosen, int(rng.integers(4)))[:: rng.choice([-1, 1])])


def recoloured(rng: Generator, picture: np.ndarray) -> np.ndarray:
    """Other hues and stronger colours, in which the channels differ in contrast as they do on a red or blue thing."""
    grey = picture.mean(-1, keepdims=True)
    vivid = grey + (picture - grey)[..., rng.permutation(3)] * np.float32(rng.uniform(1, 2))
    gains = np.exp(rng.normal(0, 0.35, 3)).astype(np.float32)
    return vivid * gains / gains.mean()


def text(rng: Generator, side: int, tallest: float = 28) -> np.ndarray:
    fine = 3 * side
    canvas = np.zeros((fine, fine), np.uint8)
    height, font = 3 * log_uniform(rng, 6, tallest), int(rng.choice([0, 2, 3, 4]))
    for baseline in np.arange(rng.uniform(0, height), fine + height, height * rng.uniform(1.3, 2)):
        line = "".join(rng.choice(_LETTERS, int(2 * fine / height) + 2))
        cv2.putText(canvas, line, (-int(rng.integers(20)), int(baseline)), font, height / 24, 255, int(height / 14) + 1)
    ink = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA)[..., None] / np.float32(255)
    paper, pen = rng.uniform(0.9, 1.3) + rng.uniform(-0.1, 0.1, 3), rng.uniform(0, 0.3) * rng.random(3)
    if rng.random() < 0.2:
        paper, pen = pen, paper
    return (paper + ink * (pen - paper)).astype(np.float32)


def graphics(rng: Generator, side: int) -> np.ndarray:
    fine = 3 * side
    canvas = np.full((fine, fine, 3), rng.integers(256, size=3), np.uint8)
    for _ in range(int(log_uniform(rng, 4, 60))):
        colour = np.clip(rng.integers(256) + rng.normal(0, 50, 3), 0, 255).tolist()
        corners = (rng.uniform(0, fine, 2) + log_uniform(rng, 8, fine) * rng.uniform(-1, 1, (3, 2))).astype(np.int32)
        start, end = corners[0].tolist(), corners[1].tolist()
        thickness = int(rng.choice([-1, int(rng.integers(2, 9))]))
        match rng.integers(4):
            case 0:
                cv2.rectangle(canvas, start, end, colour, thickness)
            case 1:
                cv2.circle(canvas, start, int(log_uniform(rng, 4, fine / 3)), colour, thickness)
            case 2:
                cv2.line(canvas, start, end, colour, abs(thickness) + 1)
            case _:
                cv2.fillPoly(canvas, [corners], colour)
    return cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)


def panels(rng: Generator, pictures: Sequence[np.ndarray], side: int) -> np.ndarray:
    """Doors, shelves and walls: long parallel edges with little between them, which look like motion and are not."""
    fine, detail = 3 * side, crop(rng, pictures, side, 0.8)
    places = np.indices((fine, fine), np.float32)

    def bands(angle: float, spacing: float) -> np.ndarray:
        ends = np.cumsum(3 * np.exp(rng.normal(np.log(spacing), 1, 4 * side)) + 3) - 1.5 * fine
        colours = detail[tuple(rng.integers(side, size=(2, len(ends) + 1)))]
        colours = colours * np.exp(rng.normal(0, 0.35, (len(colours), 1)), dtype=np.float32)
        across = np.float32(np.cos(angle)) * places[0] + np.float32(np.sin(angle)) * places[1]
        return colours[np.searchsorted(ends, np.arange(-2 * fine, 2 * fine))][(across + 2 * fine).astype(int)]

    angle = rng.choice([rng.normal(0, 0.05), rng.normal(np.pi / 2, 0.05), rng.uniform(0, np.pi)])
    canvas = bands(angle, log_uniform(rng, 4, 30))
    if rng.random() < 0.6:
        crossing = bands(angle + rng.normal(np.pi / 2, 0.3), log_uniform(rng, 10, 80))
        canvas = np.where(canvas[..., 1:2] > np.quantile(canvas[::9, ::9, 1], rng.uniform(0.3, 0.8)), canvas, crossing)
    canvas = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA) * shading(rng, side)
    grain = np.float32(log_uniform(rng, 0.02, 0.5)) * (detail - cv2.blur(detail, (15, 15)))
    things = np.clip(30 * (smooth_field(rng, side, 2 + side // 40) - rng.uniform(0.6, 2.5)), 0, 1)[..., None]
    return canvas + grain + things * (detail - canvas)


def shading(rng: Generator, side: int) -> np.ndarray:
    """Factors for soft shadows, and for the light on curved things. A sharp picture has them too."""
    field = smooth_field(rng, side, 2 + int(side / log_uniform(rng, 14, 90)))
    return np.exp(np.float32(rng.uniform(0.05, 0.4)) * (np.tanh(field) - 0.6))[..., None]


def lights(rng: Generator, side: int, fluxes: np.ndarray, width: float) -> np.ndarray:
    """Round sources of the given total `fluxes` on black, Gaussian of deviation `width`, anywhere within a pixel."""
    places = rng.uniform(0, side - 1, (2, len(fluxes), 1))
    if rng.random() < 0.25:
        places = places.round()
    profiles = np.exp(-0.5 * ((np.arange(side) - places) / width) ** 2)
    down, across = profiles / profiles.sum(-1, keepdims=True)
    colours = fluxes[:, None] * rng.uniform(0.7, 1.3, (len(fluxes), 3))
    return np.stack([down.T @ (across * colour[:, None]) for colour in colours.T], -1).astype(np.float32)


def lamps(rng: Generator, side: int) -> np.ndarray:
    """A few lights far above white, with soft or hard rims."""
    width, peaks = rng.uniform(0.4, 2), np.exp(rng.uniform(1, 3.8, rng.integers(1, 4)))
    glow = lights(rng, side, peaks * 6.3 * width**2, width)
    return glow if rng.random() < 0.5 else np.clip(4 * glow - peaks.min(), 0, peaks.min(), dtype=np.float32)


def smooth_field(rng: Generator, side: int, cells: int) -> np.ndarray:
    """Random values of deviation about 1 that change over side / cells pixels."""
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
