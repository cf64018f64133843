"""Training the network for volumes, on generated specimens under generated microscopes."""

import functools
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
import scipy.ndimage
from jaxtyping import Array
from numpy.random import Generator

from ..inverse import Observation
from ..optics import VolumePSF, resized
from ..optics import psf as shapes
from ..sensor import VOLUME_PSF_ERROR, Noise
from ..solvers import UnrolledVolume, VolumeNetwork
from ._exposures import counted
from ._loop import Progress, fit, muon, stacked
from ._scenes import log_uniform
from ._volume_specimens import volume_specimen

_GRID, _CROPS = (40, 48, 48), 2
_MICROSCOPES = 1000


class _Sample(NamedTuple):
    blurry: np.ndarray
    psf: np.ndarray
    inside: np.ndarray
    noise: Noise
    black: float
    sharp: np.ndarray


def train_volume(
    *,
    steps: int,
    start: VolumeNetwork | None = None,
    rate: float | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> VolumeNetwork:
    """Train from scratch or on from `start`, at a peak learning `rate`."""
    network = VolumeNetwork(key=jax.random.key(seed)) if start is None else start
    rate = rate or (8e-3 if start is None else 2e-3)

    def batch(step: int) -> _Sample:
        return draw_batch(np.random.default_rng([seed, step]), _CROPS * jax.local_device_count())

    run = f"volume, seed {seed}, rate {rate}"
    return fit(network, loss, batch, muon(rate, steps), steps=steps, checkpoint=checkpoint, run=run, progress=progress)


def draw_batch(rng: Generator, count: int) -> _Sample:
    return stacked([_draw_sample(rng) for _ in range(count)])


@functools.cache
def _microscope(number: int) -> tuple[float, np.ndarray, np.ndarray]:
    """Its planes' spacing in pixels, its PSF, and that which its user would assume."""
    rng = np.random.default_rng(number)
    index, wavelength = rng.choice([1.0, 1.33, 1.515], p=[0.15, 0.25, 0.6]), rng.uniform(0.44, 0.68)
    aperture = index * rng.uniform(0.6, 0.96)
    # From twice as fine as Nyquist's rule asks, to five times as coarse.
    pixel = wavelength / (4 * aperture) * (log_uniform(rng, 0.5, 2.4) if rng.random() < 0.8 else rng.uniform(2.4, 5))
    plane = wavelength / (2 * (index - np.sqrt(index**2 - aperture**2))) * log_uniform(rng, 0.3, 2.2)
    if rng.random() < 0.1:
        # A light sheet, or two photons.
        places = np.indices(_GRID) - np.array(_GRID)[:, None, None, None] // 2
        widths = [log_uniform(rng, 0.7, 3), *[log_uniform(rng, 0.7, 2.5)] * 2]
        kernel = np.exp(-0.5 * np.tensordot(np.array(widths) ** -2.0, places**2, 1))
        kernel = np.asarray(kernel / kernel.sum(), np.float32)
        return rng.uniform(1, 3), kernel, kernel
    optics = {"wavelength": wavelength, "immersion_index": index, "shape": _GRID}
    optics["pinhole"] = log_uniform(rng, 0.6, 2) if rng.random() < 0.36 else None
    actual = {"na": aperture * rng.uniform(0.93, 1)}
    if index > 1.4 and rng.random() < 0.5:
        actual |= {"sample_index": rng.uniform(1.37, 1.48), "depth": rng.uniform(1, 8)}
    kernels = (shapes.microscope((plane, pixel, pixel), **optics, **own) for own in (actual, {"na": aperture}))
    # PSFs come at any size, and a smaller one leaves less haze.
    sides = _GRID if rng.random() < 0.6 else tuple(int(side * rng.uniform(0.4, 0.9)) | 1 for side in _GRID)
    true, assumed = (resized(resized(kernel, sides), _GRID) for kernel in kernels)
    return float(np.clip(plane / pixel, 1, 3)), true / true.sum(), assumed / assumed.sum()


def _draw_sample(rng: Generator) -> _Sample:
    spacing, psf, assumed = _microscope(int(rng.integers(_MICROSCOPES)))
    scene, spectrum = (
        volume_specimen(rng, _GRID, spacing * rng.uniform(0.7, 1.1)),
        scipy.fft.rfftn(np.fft.ifftshift(psf)),
    )
    clean = np.asarray(scipy.fft.irfftn(np.asarray(scipy.fft.rfftn(scene)) * spectrum, _GRID))
    scene, clean = scene / clean.max(), clean / clean.max()
    photons = log_uniform(rng, 5, 4000) if rng.random() < 0.78 else log_uniform(rng, 1, 3e5)
    # Most of a widefield stack's photons are haze.
    photons *= 3 if psf.sum((1, 2)).max() < 0.1 else 1
    exposure = counted(rng, scene, lambda _: clean, photons, dark_field=rng.random() < 0.5)
    blurry, noise, black = exposure.blurry, exposure.noise, exposure.black
    low, median, high = np.quantile(blurry[::2, ::2, ::2], [0.005, 0.5, 0.995])
    # Under haze, the black level is found by a long extrapolation.
    black -= max(low - black, 0) * rng.uniform(-0.05, 0.25) + log_uniform(rng, 1e-5, 3e-3)
    if rng.random() < 0.12:
        # Not every stack shows its gain, and then its darkest voxels stand for black.
        noise, black = Noise(read=np.sqrt(noise.variance(median) + 1e-8)), low
    scale, inside = max(high - low, 1 / photons) * log_uniform(rng, 0.4, 2), np.ones(_GRID, np.float32)
    for axis, chance in enumerate((0.85, 0.3, 0.3)):
        np.moveaxis(inside, axis, 0)[: rng.integers(7, 19) * (rng.random() < chance)] = 0
    kernel = assumed if rng.random() < 0.2 else psf
    if rng.random() < 0.15:
        # A measured PSF is blurred by its bead, and a computed one may leave out the width of a pixel.
        kernel = np.maximum(kernel + rng.uniform(-0.5, 0.7) * (scipy.ndimage.gaussian_filter(kernel, 0.6) - kernel), 0)
    blurry, black, scene = ((values - median) / scale for values in (blurry, black, scene))
    return _Sample(blurry, kernel, inside, noise.in_units(median, scale), black, scene)


def loss(network: VolumeNetwork, samples: _Sample) -> Array:
    def decibels(sample: _Sample) -> Array:
        known = {"noise": sample.noise, "black": sample.black, "psf_error": VOLUME_PSF_ERROR}
        observation = Observation(sample.blurry, VolumePSF(sample.psf), weight=sample.inside, periodic=True, **known)
        errors = sample.inside * (UnrolledVolume(network).on_grid(observation)[1][:, 0] - sample.sharp)
        light = jnp.sum(sample.inside * jnp.abs(sample.sharp - sample.black)) + sample.inside.sum() * observation.noise
        # The squared error hardly notices where faint haze is put, and the flux does.
        flux = jnp.sqrt((errors.sum((1, 2, 3)) / light) ** 2 + 0.02**2)
        squares = jnp.sum(errors**2, (1, 2, 3)) / sample.inside.sum()
        scores = 10 * jnp.log10(squares + 0.02 * observation.noise) + 4 * flux
        # Every stage is scored, so that the first few serve by themselves.
        return 0.8 * scores[-1] + 0.2 * scores.mean()

    return jax.vmap(decibels)(samples).mean()
