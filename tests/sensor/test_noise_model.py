"""What is measured of a picture's noise, against the values that made it."""

import io

import numpy as np
import pytest
import skimage.data
from PIL import Image
from scipy import ndimage

import jaxdeblur
from jaxdeblur.optics import prepare_psf
from jaxdeblur.sensor import Known, Response, measure
from tests.scenes import SHAKE, observe, scene

LENS = jaxdeblur.psf.gaussian(1.3)
SHARP = scene(266, 266, top=100, left=200)
CLEAN = observe(SHARP, LENS, noise=0)[0]


def measured(picture, psf=LENS, **known):
    picture = np.atleast_3d(picture)
    found = measure(picture, Known(prepare_psf(psf, picture.shape), **known))
    return found, found.noise_model.in_units(-found.median / found.scale, 1 / found.scale)


@pytest.mark.parametrize("seed", range(12))
def test_the_gain_and_the_variance_in_the_dark_are_found(seed):
    rng = np.random.default_rng(seed)
    photons, gain, read = 20 * 500 ** rng.random(), 0.3 * 30 ** rng.random(), rng.choice([0, 1.5])
    electrons = rng.poisson(photons * CLEAN**2) + read * rng.standard_normal(CLEAN.shape)
    _, model = measured(np.float32(gain * electrons + 300))
    assert model.gain == pytest.approx(gain, rel=0.1)
    dim = 0.05 * photons
    assert model.variance(300 + gain * dim) == pytest.approx(gain**2 * (dim + read**2), rel=0.25)


def test_the_grain_of_a_brightly_lit_scene_is_not_taken_for_its_photons():
    psf, sky = jaxdeblur.psf.gaussian(1.5), skimage.data.hubble_deep_field()[40:296, 100:356, 1] / 255
    photons = np.random.default_rng(0).poisson(10_000 * ndimage.convolve(sky, np.float64(psf)))
    assert measured(np.float32(100 + 2.2 * photons), psf)[1].gain == pytest.approx(2.2, rel=0.15)


@pytest.mark.parametrize("read", [0, 2])
def test_a_dark_field_shows_the_offset_and_the_read_noise(read):
    rng, cells = (
        np.random.default_rng(0),
        ndimage.gaussian_filter(np.float32(ndimage.gaussian_filter(SHARP, 9) > 0.5), 2),
    )
    _, model = measured(np.uint16(np.round(100 + 2 * (rng.poisson(40 * cells) + rng.normal(0, read, cells.shape)))))
    assert (model.offset, model.read) == pytest.approx((100, 2 * read), abs=0.9)


@pytest.mark.parametrize("level", [0.003, 0.01, 0.05])
@pytest.mark.parametrize("psf", [LENS, SHAKE], ids=["lens", "shake"])
def test_white_noise_has_no_gain_and_an_exact_psf_fits(level, psf):
    found, model = measured(observe(SHARP, psf, noise=level)[0], psf)
    assert (model.gain, found.correlated, found.contradicted, found.black) == (0, 0, 0, -np.inf)
    assert found.noise == pytest.approx(level, rel=0.1)


def test_averaged_noise_is_as_strong_as_its_coarse_part():
    grain = ndimage.uniform_filter(np.random.default_rng(0).normal(0, 0.04, CLEAN.shape), 3)
    found, _ = measured(np.float32(CLEAN + grain))
    assert found.correlated == 1
    assert 2 * grain.std() < found.noise < 0.045


def test_noise_is_never_below_the_rounding():
    ramp = np.uint8(np.add.outer(np.linspace(0, 40, 200), np.linspace(0, 25, 200)))
    assert measured(ramp)[0].noise >= 0.999 / 12**0.5


@pytest.mark.parametrize("quality", [10, 30, 50])
@pytest.mark.parametrize("cropped", [0, 3])
def test_compression_is_read_from_the_pixels(quality, cropped):
    Image.fromarray(np.uint8(255 * CLEAN)).save(file := io.BytesIO(), "JPEG", quality=quality)
    with Image.open(file) as picture:
        found, step = measured(np.asarray(picture)[cropped:, 2 * cropped :])[0], picture.quantization[0][1]
    assert found.correlated == 1
    assert found.noise == pytest.approx(step / 12**0.5, rel=0.25)


def test_few_photons_are_neither_clipped_nor_crushed():
    for photons in 0.1, 0.3, 3:
        found, _ = measured(np.float32(np.random.default_rng(0).poisson(photons * CLEAN)))
        assert (found.saturation, found.crush) == (np.inf, -np.inf)
        assert np.isnan(found.padding).all()


@pytest.mark.parametrize("curve", ["srgb", 1.8, 2.2])
def test_noise_in_the_stored_values_is_carried_through_the_curve(curve):
    response, rng = Response.named(curve, np.uint8), np.random.default_rng(0)
    for value in 40, 128, 230:
        light = response.to_light(value + rng.normal(0, 2, 20_000))
        assert response.carry(2.0).variance(light.mean()) ** 0.5 == pytest.approx(light.std(), rel=0.3)
