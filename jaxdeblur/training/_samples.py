"""A training sample: an exposure, with the frame's edge, missing pixels, an inexact PSF and a guide.

A band of weight 0 as wide as the PSF turns circular blur into exactly the problem at a real frame's edge.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.fft
from jaxtyping import Array
from numpy.random import Generator

from ..inverse import Observation
from ..optics import psf as shapes
from ..optics import resized, smoothed
from ..sensor import PSF_ERROR, Noise
from . import _exposures as exposures
from . import _flaws as flaws
from . import _scenes as scenes
from ._exposures import APERTURE, Exposure
from ._scenes import log_uniform, smooth_field
from ._specimens import optical_psf

# Each kind of exposure, with its share of the grey samples and of the colour ones.
_KINDS = {
    exposures.plain: (0.8, 0.78),
    exposures.camera: (0.01, 0.17),
    exposures.contrasty: (0.02, 0.01),
    exposures.fluorescence: (0.07, 0.02),
    exposures.sky: (0.1, 0.02),
}


class Sample(NamedTuple):
    """The arguments of an `Observation`, a guide, and the truth. `Exposure` describes the terms of the loss."""

    blurry: np.ndarray
    psf: np.ndarray
    """As large as the crop, and sometimes slightly wrong."""
    weight: np.ndarray
    clipped: np.ndarray
    crushed: np.ndarray
    noise: Noise
    correlated: bool
    psf_error: float
    black: float
    guide: np.ndarray
    guide_mask: np.ndarray
    sharp: np.ndarray
    importance: np.ndarray
    flux_importance: np.ndarray
    knee: float
    tolerance: float

    def observation(self) -> Observation:
        names = ("weight", "clipped", "crushed", "noise", "correlated", "psf_error", "black")
        return Observation(self.blurry, self.psf, periodic=True, **{name: getattr(self, name) for name in names})

    def decibels(self, observation: Observation, planes: Array) -> Array:
        """The loss: minus the PSNR, so that noisy samples count no more than clean ones."""
        truth = observation.embed(self.sharp)
        ours, theirs = (
            jnp.minimum(x, self.knee) + 0.3 * jnp.log1p(jnp.maximum(x - self.knee, 0) / 0.3) for x in (planes, truth)
        )
        squares = observation.embed(self.importance) * (ours - theirs) ** 2
        squares += observation.embed(self.flux_importance) * smoothed(planes - truth, APERTURE) ** 2
        # Without a floor, flat crops, which add nothing to a whole picture's error, would dominate a log loss.
        return 10 * jnp.log10(squares.mean() + self.tolerance * observation.noise)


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
    expose = list(_KINDS)[rng.choice(len(_KINDS), p=[shares[channels > 1] for shares in _KINDS.values()])]
    # Long blurs are nearly all cameras'.
    expose = exposures.plain if largest_psf > 40 and rng.random() < 0.7 else expose
    scientific = expose in (exposures.fluorescence, exposures.sky)
    kernel = (optical_psf if rng.random() < (0.8 if scientific else 0.02) else random_psf)(rng, largest_psf)
    psf = resized(kernel, (side, side))
    misjudged = rng.random() < {exposures.camera: 0.7, exposures.sky: 0.35}.get(expose, 0.19)

    def blur(scene: np.ndarray) -> np.ndarray:
        clean = _blur(scene, psf)
        if misjudged and rng.random() < 0.6:
            clean += 0.6 * smooth_field(rng, side, 2)[..., None] * (_blur(scene, flaws.misjudged(rng, psf)) - clean)
        return clean

    # A PSF's errors matter where the noise is too faint to hide them.
    faint = expose is exposures.plain and misjudged and rng.random() < 0.75
    exposure = (functools.partial(exposures.plain, faint=True) if faint else expose)(
        rng, pictures, side, channels, blur
    )
    if rng.random() < 0.06:
        exposure.weight = exposure.weight * flaws.holes(rng, side)[..., None]
    sample = _framed(rng, exposure, flaws.misjudged(rng, psf) if misjudged else psf, kernel.shape)
    # `deblur` allows for a good PSF's errors unless it is told the noise, and for more in a PSF that it estimated.
    psf_error = PSF_ERROR * (log_uniform(rng, 0.9, 4) if misjudged and rng.random() < 0.4 else rng.random() < 0.75)
    if exposure.guidable and rng.random() < 0.55:
        stranger = scenes.photo(rng, pictures, side).mean(-1) + sample.sharp.min()
        guide, guide_mask = flaws.imperfect_guide(
            rng, sample.sharp.mean(-1, dtype=np.float32), stranger.astype(np.float32)
        )
        sample = sample._replace(guide=guide, guide_mask=guide_mask)
    return sample._replace(psf_error=psf_error)


def draw_plain_sample(rng: Generator, pictures: Sequence[np.ndarray], side: int, largest_psf: int) -> Sample:
    """A grey photograph with white noise of 0.6% to 6%, as in Jin's experiments."""
    scene, kernel = scenes.to_grey(scenes.photo(rng, pictures, side)), random_psf(rng, largest_psf)
    psf, noise = resized(kernel, (side, side)), log_uniform(rng, 0.006, 0.06)
    blurry = _blur(scene, psf) + noise * rng.standard_normal(scene.shape, np.float32)
    return _framed(rng, Exposure(scene, blurry, Noise(read=noise)), psf, kernel.shape)


def _framed(rng: Generator, exposure: Exposure, psf: np.ndarray, kernel_shape: tuple[int, ...]) -> Sample:
    """With its median at 0, as `deblur` would pass it."""
    side, blurry = len(psf), np.clip(exposure.blurry, exposure.darkest, exposure.brightest)
    inside, median = np.broadcast_to(_frame(rng, side, kernel_shape), blurry.shape), np.median(blurry)
    # The seam where the crop wraps round is an edge that no real picture has.
    scored = inside * np.pad(np.ones((side - 4, side - 4, 1)), ((2, 2), (2, 2), (0, 0)))
    scored /= scored.mean()
    return Sample(
        blurry=blurry - median,
        psf=psf,
        weight=inside * exposure.weight,
        clipped=blurry >= exposure.brightest,
        crushed=blurry <= exposure.darkest,
        noise=exposure.noise.in_units(median, 1),
        correlated=exposure.correlated,
        psf_error=0,
        black=exposure.black - median,
        guide=np.zeros((side, side)),
        guide_mask=np.zeros((side, side)),
        sharp=exposure.sharp - median,
        importance=scored * exposure.importance,
        flux_importance=scored * exposure.flux_importance,
        knee=exposure.knee - median,
        tolerance=exposure.tolerance,
    )


def _frame(rng: Generator, side: int, kernel_shape: tuple[int, ...]) -> np.ndarray:
    """1 inside the frame. Along each axis the crop may hold the frame's two edges, or lie far from both."""
    inside = np.ones((side, side, 1), np.float32)
    for axis, length in enumerate(kernel_shape):
        if length <= 0.55 * side and rng.random() < 0.35:
            margin = length // 2 + rng.integers(4)
            np.moveaxis(inside, axis, 0)[np.r_[:margin, side - margin : side]] = 0
    return inside


def _blur(scene: np.ndarray, psf: np.ndarray) -> np.ndarray:
    spectrum = np.asarray(scipy.fft.rfft2(np.fft.ifftshift(psf)))[..., None]
    return np.asarray(scipy.fft.irfft2(scipy.fft.rfft2(scene, axes=(0, 1)) * spectrum, axes=(0, 1)))
