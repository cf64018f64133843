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
from . import _scenes as scenes
from ._scenes import log_uniform, smooth_field

_NOISE_KINDS = {"white": 0.8, "signal": 0.04, "map": 0.03, "correlated": 0.05, "jpeg": 0.08}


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


def draw_sample(rng: Generator, pictures: Sequence[np.ndarray], side: int, channels: int, largest_psf: int) -> Sample:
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

    kernel = random_psf(rng, largest_psf)
    psf = _centred(kernel, side)
    clean = _blur(scene, psf)
    # In a clean photo the PSF's error is all the error there is, so the network meets it most often there.
    misjudged = kind != "stars" and rng.random() < (0.45 if noise < 0.008 else 0.08)
    if misjudged and rng.random() < 0.6:
        clean += 0.6 * smooth_field(rng, side, 2)[..., None] * (_blur(scene, _misjudged(rng, psf)) - clean)
    noise_kind = "photon" if kind == "stars" else rng.choice(list(_NOISE_KINDS), p=list(_NOISE_KINDS.values()))
    blurry, weight, noise = _add_noise(rng, clean, noise, noise_kind)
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
        weight = weight * _holes(rng, side)[..., None]
    if misjudged:
        psf = _misjudged(rng, psf)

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
        guide, guide_mask = _imperfect_guide(rng, scene.mean(-1), stranger.mean(-1))
    offset = np.median(blurry)
    noise, knee = np.asarray(noise), np.asarray(1.3 - offset if kind == "lamps" else 1e6)
    return Sample(
        blurry - offset,
        psf,
        weight,
        clipped,
        noise,
        np.asarray(doubt),
        guide - offset,
        guide_mask,
        scene - offset,
        importance,
        knee,
    )


def draw_plain_sample(rng: Generator, pictures: Sequence[np.ndarray], side: int, largest_psf: int) -> Sample:
    """A grey photograph with white noise of 0.6% to 6%, as in Jin's experiments."""
    scene, kernel = scenes.to_grey(scenes.photo(rng, pictures, side)), random_psf(rng, largest_psf)
    scene, psf, noise = scene - np.median(scene), _centred(kernel, side), log_uniform(rng, 0.006, 0.06)
    blurry = _blur(scene, psf) + noise * rng.standard_normal(scene.shape, np.float32)
    frame, no_guide = _frame(rng, side, kernel.shape), np.zeros((side, side))
    return Sample(
        blurry,
        psf,
        frame,
        0 * frame,
        np.asarray(noise),
        np.asarray(0),
        no_guide,
        no_guide,
        scene,
        frame,
        np.asarray(1e6),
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


def _add_noise(rng: Generator, clean: np.ndarray, level: float, kind: str) -> tuple[np.ndarray, np.ndarray, float]:
    """The noisy picture, its weights, and the noise level that a solver would be told."""
    white = rng.standard_normal(clean.shape, np.float32)
    weight = np.ones_like(clean)
    if kind == "photon":
        variance = 1 + np.maximum(clean, 0) * log_uniform(rng, 0.003, 0.3) / level
        return clean + level * np.sqrt(variance) * white, weight / variance if rng.random() < 0.3 else weight, level
    if kind == "white":
        return clean + level * white, weight, level * np.exp(rng.normal(0, 0.03))
    if kind == "signal":
        return clean + level * np.sqrt(np.clip(clean, 0, 4) / rng.uniform(0.2, 0.8) + 0.1) * white, weight, level
    if kind == "map":
        spread = np.exp(np.abs(smooth_field(rng, len(clean), 3)) * rng.uniform(0.2, 1))[..., None]
        return clean + level * spread * white, weight / spread**2, level
    level *= 0.6
    if clean.shape[-1] == 3 and rng.random() < 0.5:
        white = 0.7 * white + 0.7 * white[..., :1]
    if kind == "correlated" or rng.random() < 0.3:
        white = cv2.GaussianBlur(white, (0, 0), rng.uniform(0.4, 1.0)).reshape(clean.shape)
        white *= 0.7 / white.std()
    noisy = clean + level * white
    if kind == "jpeg":
        noisy = _compressed(noisy, int(rng.integers(60, 99)))
    error = (noisy - clean).mean(-1) * clean.shape[-1] ** 0.5
    return noisy, weight, float(error.std()) * log_uniform(rng, 0.55, 1.5) + 3e-4


def _compressed(picture: np.ndarray, quality: int) -> np.ndarray:
    low, step = picture.min(), max(np.ptp(picture), 1.2) / 255
    levels = np.round((picture - low) / step).astype(np.uint8)[..., ::-1]
    encoded = cv2.imencode(".jpg", np.ascontiguousarray(levels), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)).reshape(picture.shape)[..., ::-1] * step + low


def _holes(rng: Generator, side: int) -> np.ndarray:
    if rng.random() < 0.5:
        return rng.random((side, side)) > log_uniform(rng, 0.002, 0.3)
    return smooth_field(rng, side, int(rng.integers(4, 16))) < rng.uniform(1, 2)


def _misjudged(rng: Generator, psf: np.ndarray) -> np.ndarray:
    """The PSF as measurement or estimation would give it: a little turned, stretched, thickened and uneven."""
    side, severity = len(psf), rng.uniform(0.2, 1)
    turn = cv2.getRotationMatrix2D(
        (side // 2, side // 2), rng.normal(0, 3 * severity), 1 + rng.normal(0, 0.05 * severity)
    )
    wrong = psf + severity * (cv2.warpAffine(psf, turn, (side, side), flags=cv2.INTER_CUBIC) - psf)
    wrong = wrong + rng.normal(0, 0.4 * severity) * (cv2.GaussianBlur(wrong, (0, 0), 0.8) - wrong)
    wrong = wrong * np.exp(0.2 * severity * (smooth_field(rng, side, side // 4) + 0.5 * smooth_field(rng, side, side)))
    wrong = np.maximum(wrong - rng.uniform(0, 0.03 * severity) * wrong.max(), 0)
    return wrong / wrong.sum()


def _imperfect_guide(rng: Generator, sharp: np.ndarray, stranger: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What alignment leaves of another photo of the place: off by a little, otherwise lit, and partly different."""
    side = len(sharp)

    def field(fewest: int, most: int) -> np.ndarray:
        return smooth_field(rng, side, max(2, int(rng.integers(fewest, most)) * side // 64))

    def low_pass(picture: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(picture, (0, 0), sigma)

    rows, columns = np.mgrid[:side, :side].astype(np.float32)
    slip = log_uniform(rng, 0.08, 1.0) * np.exp(0.4 * field(2, 5))
    guide = cv2.remap(
        sharp, columns + slip * field(2, 9), rows + slip * field(2, 9), cv2.INTER_LANCZOS4, None, cv2.BORDER_WRAP
    )
    guide = low_pass(guide, log_uniform(rng, 0.25, 1.1))
    guide = guide + rng.uniform(-0.1, 0.5) * (guide - low_pass(guide, 1))
    detail, foreign = guide - low_pass(guide, 4), stranger - low_pass(stranger, 4)
    contrast = np.sqrt(np.maximum(low_pass(detail**2, 4), 0))
    texture = foreign * contrast / np.sqrt(np.maximum(low_pass(foreign**2, 4), 0) + 1e-4)
    guide = guide + log_uniform(rng, 0.05, 0.4) * field(3, 14) * detail + log_uniform(rng, 0.03, 0.6) * texture
    guide += log_uniform(rng, 0.002, 0.02) * rng.standard_normal(sharp.shape, np.float32)
    if rng.random() < 0.5:
        # Something else stands there. Its brightness may have been matched, which leaves only its detail to betray it.
        other = stranger if rng.random() < 0.3 else low_pass(sharp, 4) + foreign * rng.uniform(0.4, 1.2)
        guide += np.clip(4 * (field(2, 10) - rng.uniform(-1.2, 1.5)), 0, 1) * (other - guide)
    guide += low_pass(sharp - guide, rng.uniform(6, 14))
    mask = field(2, 4) < rng.uniform(0, 4)
    return np.where(mask, guide, low_pass(sharp, 0.8)), mask
