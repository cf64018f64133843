"""From a scene to what an instrument records of it, and what `deblur` would then know of its noise.

Blur is circular, which lets a small crop stand for the middle of a large picture.
"""

import dataclasses
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import scipy.ndimage
from numpy.random import Generator

from ..sensor import Noise, Response
from . import _flaws as flaws
from . import _scenes as scenes
from ._scenes import log_uniform, smooth_field
from ._specimens import specimen

Blur = Callable[[np.ndarray], np.ndarray]

APERTURE = 2.0
"""The deviation of a Gaussian that gathers a restored star's light, in pixels."""


@dataclasses.dataclass
class Exposure:
    """Pictures are (H, W, C), in units in which the range is about 1."""

    sharp: np.ndarray
    blurry: np.ndarray
    noise: Noise
    weight: np.ndarray | float = 1.0
    correlated: bool = False
    black: float = -np.inf
    darkest: float = -np.inf
    brightest: float = np.inf
    """The picture is cut off at these two levels."""
    importance: np.ndarray | float = 1.0
    """Each pixel's weight in the loss."""
    knee: float = 1e6
    """Above this level the loss compares logarithms. A lamp's brightness matters less than a dark ring round it."""
    flux_importance: np.ndarray | float = 0.0
    """Each pixel's weight in a second loss, on the light within an `APERTURE`. Without it, stars lose nearly half."""
    tolerance: float = 0.08
    """A mean square error of this many times the noise's deviation is as good as none."""
    guidable: bool = False


def plain(
    rng: Generator, pictures: Sequence[np.ndarray], side: int, channels: int, blur: Blur, *, faint: bool = False
) -> Exposure:
    """A photo, a page or a drawing, blurred as it is stored, with noise that does not depend on the light."""
    kind = rng.choice(["photo", "lamps", "text", "graphics"], p=[0.88, 0.07, 0.03, 0.02])
    scene = {"text": scenes.text, "graphics": scenes.graphics}.get(kind, lambda r, s: scenes.photo(r, pictures, s))(
        rng, side
    )
    if kind == "lamps":
        scene = scene * np.float32(rng.uniform(0.4, 0.8)) + scenes.lamps(rng, side)
    scene = _in_channels(rng, scene, channels)
    level = log_uniform(rng, 0.009, 0.07) if rng.random() < 0.75 else log_uniform(rng, 0.0008, 0.18)
    level = log_uniform(rng, 0.002, 0.009) if faint else level
    noise_kind = rng.choice(["white", "map", "correlated", "jpeg"], p=[0.85, 0.02, 0.05, 0.08])
    blurry, weight, level = flaws.add_noise(rng, blur(scene), level, noise_kind)
    correlated = noise_kind in ("correlated", "jpeg")
    exposure = Exposure(scene, blurry, Noise(read=level), weight, correlated, guidable=kind != "lamps")
    if kind == "lamps":
        exposure.knee = 1.3
        exposure.brightest = rng.uniform(1.0, 1.3) if rng.random() < 0.8 else np.inf
    elif rng.random() < 0.04:
        exposure.brightest = float(np.quantile(blurry, rng.uniform(0.4, 0.98)))
        exposure.importance = np.where(scene > exposure.brightest + 0.1, 0.02, 1)
    elif rng.random() < 0.02:
        exposure.darkest = float(np.quantile(blurry, rng.uniform(0.05, 0.5)))
        exposure.importance = np.where(scene < exposure.darkest - 0.1, 0.02, 1)
    return exposure


def camera(rng: Generator, pictures: Sequence[np.ndarray], side: int, channels: int, blur: Blur) -> Exposure:
    """A photo through a camera's tone curve and compression, and back through a curve that is nearly that one."""
    assumed = Response.named("srgb" if rng.random() < 0.6 else rng.uniform(1.5, 2.6))
    assert assumed is not None
    gamma = 2.2 if assumed.name else assumed.gamma
    actual = assumed if rng.random() < 0.5 else Response(None, gamma * rng.uniform(0.85, 1.15), 1.0)
    shown = np.maximum(_in_channels(rng, scenes.photo(rng, pictures, side), channels), 0) * rng.uniform(0.45, 0.85)
    light = actual.to_light(shown * (1 + rng.choice([0, 3]) * np.maximum(shown - 0.85, 0)))
    if rng.random() < 0.15:
        light = light * rng.uniform(0.1, 1) + scenes.lamps(rng, side)[..., :channels]
    clean, level = np.maximum(blur(light), 0), log_uniform(rng, 0.002, 0.04)
    model, correlated = actual.carry(level), rng.random() < 0.6
    grain = flaws.correlated_noise(rng, clean.shape) if correlated else rng.standard_normal(clean.shape, np.float32)
    stored = np.clip(actual.to_values(clean + np.sqrt(model.variance(clean)) * grain), 0, 1)
    if correlated:
        stored = flaws.compressed(stored, flaws.jpeg_quality(rng), 0, 1) if rng.random() < 0.7 else stored
        level = flaws.effective_level(rng, stored - np.clip(actual.to_values(clean), 0, 1))
    shown = actual.to_values(light)
    # Errors count as they show, which is in the stored values.
    slope = assumed.slope(np.clip(cv2.GaussianBlur(shown, (0, 0), 1).reshape(shown.shape), 0.1, 1))
    exposure = Exposure(
        assumed.to_light(shown),
        assumed.to_light(stored),
        assumed.carry(level),
        correlated=correlated,
        black=0,
        brightest=0.97,
        importance=(assumed.slope(0.6) / slope) ** 2,
        knee=1.1,
        tolerance=0.04,
        guidable=True,
    )
    return _rescaled(exposure, log_uniform(rng, 0.3, 1))


def contrasty(rng: Generator, pictures: Sequence[np.ndarray], side: int, channels: int, blur: Blur) -> Exposure:
    """Photon counts from an ordinary scene, of which one part may get up to 3,000 times the light of the rest."""
    scene = np.maximum(_in_channels(rng, scenes.photo(rng, pictures, side), channels), 0) ** rng.uniform(1, 2.2) / 1.3
    lit = np.clip(0.5 + log_uniform(rng, 0.5, 60) * smooth_field(rng, side, int(rng.integers(2, 4))), 0, 1)[..., None]
    ratio = log_uniform(rng, 1, 3000) if rng.random() < 0.6 else 1
    lighting = ratio ** (lit - 1)
    exposure = counted(rng, scene * lighting, blur, log_uniform(rng, 1 if ratio == 1 else 30, 1e4) * ratio**0.9, False)
    # Beside the bright part nothing can be known of the dark one.
    nearby = scipy.ndimage.gaussian_filter(np.maximum(lighting, blur(lighting)), (3, 3, 0), mode="wrap")
    exposure.importance, exposure.tolerance = nearby**-1.7, 0.06
    return exposure


def fluorescence(rng: Generator, pictures: Sequence[np.ndarray], side: int, channels: int, blur: Blur) -> Exposure:
    scene = np.dstack([specimen(rng, pictures, side) for _ in range(channels)])
    photons = log_uniform(rng, 1.5, 300) if rng.random() < 0.75 else log_uniform(rng, 0.3, 1e4)
    exposure = counted(rng, scene, blur, photons, dark_field=rng.random() < 0.8)
    exposure.tolerance = 0.01
    # The range of a picture that is mostly dark, or has few photons, is that of its noise.
    noise_range = 4 * float(exposure.noise.read) + 2 / photons + 2 * photons**-0.5 * rng.uniform(0.2, 1)
    return _rescaled(exposure, max(log_uniform(rng, 0.15, 1.5), noise_range))


def sky(rng: Generator, pictures: Sequence[np.ndarray], side: int, channels: int, blur: Blur) -> Exposure:
    """Stars or beads, from the barely visible to thousands of times the range, on a sky that may hold a galaxy."""
    sky_photons, deviation = log_uniform(rng, 1, 3000), log_uniform(rng, 0.004, 0.2)
    count, width = int(log_uniform(rng, 2, 40) * (side / 64) ** 2), rng.choice([0.3, log_uniform(rng, 0.2, 2.5)])
    spread = 1 / blur(np.pad(np.ones((1, 1, 1), np.float32), [(0, side - 1)] * 2 + [(0, 0)])).max() + 6 * width**2
    # Peaks in the blurred picture. As in the sky, faint stars outnumber bright ones.
    peaks = deviation * 2 * log_uniform(rng, 5, 5000) ** (rng.random(count) ** 2)
    stars = scenes.lights(rng, side, peaks * spread, width)[..., :channels]
    ground = np.zeros((side, side), np.float32)
    if deviation < 0.05 and rng.random() < 0.7:
        ground = cv2.GaussianBlur(specimen(rng, pictures, side), (0, 0), log_uniform(rng, 0.7, 6))
        ground = ground * log_uniform(rng, 0.1, 1) / (ground.max() + 1e-3)
    photons, level = sky_photons**0.5 / deviation, deviation * sky_photons**0.5
    exposure = counted(rng, stars + ground[..., None] + level, blur, photons, dark_field=sky_photons < 30)
    if rng.random() < 0.3:
        # A few stars on a plain sky say nothing of the gain.
        exposure.noise, exposure.black = Noise(read=np.sqrt(exposure.noise.variance(level))), -np.inf
    exposure.knee, exposure.tolerance = level + float(ground.max()) + 3 * deviation**0.6, 0.015
    light = scipy.ndimage.gaussian_filter(stars, (APERTURE, APERTURE, 0), mode="wrap")
    exposure.flux_importance = np.minimum(3 * light / deviation, 1) * 25 * deviation / (light + 0.7 * deviation) ** 2
    return exposure


def counted(rng: Generator, scene: np.ndarray, blur: Blur, photons: float, dark_field: bool) -> Exposure:
    """With `photons` at a level of 1. Read noise cannot be told from a lower offset, except in a `dark_field`."""
    read = rng.choice([0, log_uniform(rng, 0.5, 5)], p=[0.4, 0.6])
    counts = rng.poisson(np.maximum(blur(scene), 0) * photons) + read * rng.standard_normal(scene.shape)
    offset = -(read**2) * rng.uniform(0.7, 1.3) - rng.uniform(0, 0.3) * np.quantile(scene, 0.05) * photons
    if dark_field:
        offset = rng.uniform(0, 1) * np.quantile(scene, 0.02) * photons - rng.uniform(0, 0.25) * read
    gain = np.exp(rng.normal(0, 0.07)) / photons
    noise = Noise(gain=gain, offset=offset / photons, read=np.sqrt(max(read**2 + offset, 0)) / photons)
    return Exposure(scene, (counts / photons).astype(np.float32), noise, black=offset / photons)


def _rescaled(exposure: Exposure, scale: float) -> Exposure:
    levels = {name: getattr(exposure, name) / scale for name in ("sharp", "blurry", "black", "brightest", "knee")}
    return dataclasses.replace(exposure, noise=exposure.noise.in_units(0, scale), **levels)


def _in_channels(rng: Generator, scene: np.ndarray, channels: int) -> np.ndarray:
    if channels == 1:
        return scenes.to_grey(scene)
    if rng.random() < 0.04:
        return np.repeat(scene[..., 1:2], 3, -1)
    return scenes.recoloured(rng, scene) if rng.random() < 0.3 else scene
