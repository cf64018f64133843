import cv2
import numpy as np
import pytest

import jaxdeblur
from tests.scenes import SHAKE, observe, scene

SHARP = scene(300, 300, top=100, left=200)


@pytest.mark.parametrize("level", [0.005, 0.02, 0.08])
@pytest.mark.parametrize("psf", [None, SHAKE])
def test_white_noise_is_measured(level, psf):
    assert jaxdeblur.estimate_noise(observe(SHARP, noise=level)[0], psf=psf) == pytest.approx(level, rel=0.05)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_estimate_follows_the_units(unit):
    assert jaxdeblur.estimate_noise(observe(SHARP)[0] * np.float32(unit)) / unit == pytest.approx(0.01, rel=0.05)


def test_missing_pixels_and_flat_borders_are_left_out():
    blurry = observe(SHARP)[0]
    blurry[np.random.default_rng(0).random(blurry.shape) < 0.1] = np.nan
    blurry[:70] = 0
    assert jaxdeblur.estimate_noise(blurry) == pytest.approx(0.01, rel=0.15)


def test_the_psf_reveals_noise_that_compression_hides():
    kernel = jaxdeblur.psf.disc(4)
    encoded = cv2.imencode(".jpg", np.uint8(255 * observe(SHARP, kernel)[0].clip(0, 1)), [cv2.IMWRITE_JPEG_QUALITY, 85])
    picture = cv2.imdecode(encoded[1], cv2.IMREAD_GRAYSCALE) / 255
    assert jaxdeblur.estimate_noise(picture) < 0.005 < jaxdeblur.estimate_noise(picture, psf=kernel) < 0.015
