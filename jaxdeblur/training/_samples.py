"""From a sharp crop to a training sample: blur, noise, borders, clipping, compression and a guide.

Blur is circular, which lets a small crop stand for the middle of a large picture. A band of weight 0 as wide as the
PSF turns that into exactly the problem at a real frame's edge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
import scipy.fft
from jaxtyping import Array
from numpy.random import Generator

from ..optics import Observation
from ..optics import psf as shapes
from . import _flaws as flaws
from . import _scenes as scenes
from ._scenes import log_uniform, smooth_field

_NOISE_KINDS = {"white": 0.8, "signal": 0.04, "map": 0.03, "correlated": 0.05, "jpeg": 0.08}
_NO_KNEE = 1e6


class Sample(NamedTuple):
    blurry: np.ndarray
    psf: np.ndarray
    """As large as the crop, and sometimes slightly wrong."""
    weight: np.ndarray
    clipped: np.ndarray
    noise: np.ndarray
    """About what the noise estimate would read."""
    doubt: np.ndarray
    guide: np.ndarray
    guide_mask: np.ndarray
    sharp: np.ndarray
    importance: np.ndarray
    """Each pixel's weight in the loss."""
    knee: np.ndarray
    """Above this level the loss compares logarithms. A lamp's brightness matters less than a dark ring round it."""

    def observation(self, *, noise_known: bool = True) -> Observation:
        return Observation(
            self.blurry,
            self.psf,
            weight=self.weight,
            clipped=self.clipped,
            noise=self.noise,
            doubt=self.doubt,
            noise_known=noise_known,
            periodic=True,
        )

    def decibels(self, observation: Observation, planes: Array) -> Array:
        """The loss: minus the PSNR, so that noisy samples count no more than clean ones."""
        importance = observation.embed(self.importance)
        ours, truth = (
            jnp.minimum(x, self.knee) + 0.3 * jnp.log1p(jnp.maximum(x - self.knee, 0) / 0.3)
            for x in (planes, observation.embed(self.sharp))
        )
        mean_square = jnp.mean(importance * (ours - truth) ** 2) / importance.mean()
        # Without a floor, flat crops, which add nothing to a whole picture's error, would dominate a log loss.
        return 10 * jnp.log10(mean_square + 0.08 * self.noise)


def stack(samples: Sequence[Sample]) -> Sample:
    return Sample(*(np.stack(field, dtype=np.float32) for field in zip(*samples, strict=True)))


def random_psf(rng: Generator, largest: int) -> np.ndarray:
    """Shake, a line, a disc or a Gaussian, of up to `largest` pixels."""
    size = rng.uniform(largest / 3.5, largest) if rng.random() < 0.8 else log_uniform(rng, 1, largest)
    match rng.choice(4, p=[0.7, 0.1, 0.1, 0.1]):
        case 0:
            return shapes.shake(rng, int(size))
        case 1:
            return shapes.motion(size, rng.choice([0, 90, rng.uniform(0, 180)], p=[0.15, 0.05, 0.8]))
        case 2:
            return shapes.disc(size / 2 * rng.uniform(0.2, 1))
        case _:
            return shapes.gaussian(max(size / 8 * rng.uniform(0.3, 0.95), 0.2))


def _draw_scene(
    rng: Generator, pictures: Sequence[np.ndarray], side: int, channels: int
) -> tuple[str, np.ndarray, float]:
    """A kind of scene, a sharp crop of that kind, and a noise level that suits it."""
    kind = rng.choice(["photo", "lamps", "text", "graphics", "stars"], p=[0.83, 0.06, 0.03, 0.02, 0.06])
    noise = log_uniform(rng, 0.009, 0.07) if rng.random() < 0.75 else log_uniform(rng, 0.0008, 0.18)
    if kind == "stars":
        scene, noise = scenes.stars(rng, side), log_uniform(rng, 0.002, 0.2)
    elif kind == "text":
        scene = scenes.text(rng, side)
    elif kind == "graphics":
        scene = scenes.graphics(rng, side)
    else:
        scene = scenes.photo(rng, pictures, side)
    if kind == "lamps":
        scene = scene * np.float32(rng.uniform(0.4, 0.8)) + scenes.lamps(rng, side)
    if channels == 1:
        scene = scenes.to_grey(scene)
    elif rng.random() < 0.04:
        scene = np.repeat(scene[..., 1:2], 3, -1)
    elif kind == "photo" and rng.random() < 0.4:
        scene = scenes.recoloured(rng, scene)
    return kind, scene, noise


def draw_sample(rng: Generator, pictures: Sequence[np.ndarray], side: int, channels: int, largest_psf: int) -> Sample:
    kind, scene, noise = _draw_scene(rng, pictures, side, channels)
    kernel = random_psf(rng, largest_psf)
    psf = _centred(kernel, side)
    clean = _blur(scene, psf)
    # In a clean photo the PSF's error is all the error there is, so the network meets it most often there.
    misjudged = kind != "stars" and rng.random() < (0.45 if noise < 0.008 else 0.08)
    if misjudged and rng.random() < 0.6:
        clean += 0.6 * smooth_field(rng, side, 2)[..., None] * (_blur(scene, flaws.misjudged(rng, psf)) - clean)
    noise_kind = "photon" if kind == "stars" else rng.choice(list(_NOISE_KINDS), p=list(_NOISE_KINDS.values()))
    blurry, weight, noise = flaws.add_noise(rng, clean, noise, noise_kind)
    doubt = (
        noise_kind in ("correlated", "jpeg")
        or (misjudged and rng.random() < 0.75)
        or (noise < 0.008 and rng.random() < 0.5)
    )
    saturation = np.inf
    if kind == "lamps" and rng.random() < 0.8:
        saturation = rng.uniform(1.0, 1.3)
    elif kind == "photo" and rng.random() < 0.04:
        saturation = np.quantile(blurry, rng.uniform(0.7, 0.98))
    blurry, clipped = np.minimum(blurry, saturation), blurry >= saturation
    if rng.random() < 0.06:
        weight = weight * flaws.holes(rng, side)[..., None]
    if misjudged:
        psf = flaws.misjudged(rng, psf)

    importance = _frame(rng, side, kernel.shape)
    weight = weight * importance
    # The seam where the crop wraps round is an edge that no real picture has.
    importance = importance * np.pad(np.ones((side - 4, side - 4, 1), np.float32), ((2, 2), (2, 2), (0, 0)))
    if kind == "stars":
        # Relative error is what counts at a bright source, and its absolute error would drown out all the rest.
        nearby = cv2.GaussianBlur(cv2.dilate(scene.max(-1), np.ones((5, 5), np.uint8)), (0, 0), 1)
        importance /= np.maximum(nearby[..., None] / 1.5, 1)

    guide, guide_mask = np.zeros((2, side, side), np.float32)
    if kind in ("photo", "text", "graphics") and rng.random() < 0.27:
        stranger = scenes.text(rng, side) if kind == "text" else scenes.photo(rng, pictures, side)
        guide, guide_mask = flaws.imperfect_guide(rng, scene.mean(-1), stranger.mean(-1))
    offset = np.median(blurry)
    return Sample(
        blurry=blurry - offset,
        psf=psf,
        weight=weight,
        clipped=clipped,
        noise=np.asarray(noise),
        doubt=np.asarray(doubt),
        guide=guide - offset,
        guide_mask=guide_mask,
        sharp=scene - offset,
        importance=importance,
        knee=np.asarray(1.3 - offset if kind == "lamps" else _NO_KNEE),
    )


def draw_plain_sample(rng: Generator, pictures: Sequence[np.ndarray], side: int, largest_psf: int) -> Sample:
    """A grey photograph with white noise of 0.6% to 6%, as in Jin's experiments."""
    scene, kernel = scenes.to_grey(scenes.photo(rng, pictures, side)), random_psf(rng, largest_psf)
    scene, psf, noise = scene - np.median(scene), _centred(kernel, side), log_uniform(rng, 0.006, 0.06)
    blurry = _blur(scene, psf) + noise * rng.standard_normal(scene.shape, np.float32)
    frame, no_guide = _frame(rng, side, kernel.shape), np.zeros((side, side))
    return Sample(
        blurry=blurry,
        psf=psf,
        weight=frame,
        clipped=np.zeros_like(frame),
        noise=np.asarray(noise),
        doubt=np.asarray(0),
        guide=no_guide,
        guide_mask=no_guide,
        sharp=scene,
        importance=frame,
        knee=np.asarray(_NO_KNEE),
    )


def _frame(rng: Generator, side: int, kernel_shape: tuple[int, ...]) -> np.ndarray:
    """1 inside the frame. Along each axis the crop may hold the frame's two edges, or lie far from both."""
    inside = np.ones((side, side, 1), np.float32)
    for axis, length in enumerate(kernel_shape):
        if length <= 0.55 * side and rng.random() < 0.35:
            margin = length // 2 + rng.integers(4)
            np.moveaxis(inside, axis, 0)[np.r_[:margin, side - margin : side]] = 0
    return inside


def _centred(kernel: np.ndarray, side: int) -> np.ndarray:
    return np.pad(kernel, [(side // 2 - n // 2, side - side // 2 - (n - n // 2)) for n in kernel.shape])


def _blur(scene: np.ndarray, psf: np.ndarray) -> np.ndarray:
    spectrum = np.asarray(scipy.fft.rfft2(np.fft.ifftshift(psf)))[..., None]
    return np.asarray(scipy.fft.irfft2(scipy.fft.rfft2(scene, axes=(0, 1)) * spectrum, axes=(0, 1)))
