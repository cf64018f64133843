"""Photos as cameras make them: blurred in linear light, clipped, through a tone curve, and compressed."""

import functools
import io

import cv2
import numpy as np
import pytest
import scipy.signal
from PIL import Image
from scipy import ndimage
from skimage import registration

import jaxdeblur
from jaxdeblur import estimation
from jaxdeblur.pipeline import _contest, _finishing
from jaxdeblur.priors import Judgement
from tests.estimation.test_blind import KERNEL, likeness
from tests.scenes import observe, psnr, scene

SCENE = 0.9 * scene(274, 274, colour=True, top=120, left=240)


def recorded(light):
    values = np.clip(light, 0, 1) ** (1 / 2.2) + np.random.default_rng(0).normal(0, 0.005, light.shape)
    Image.fromarray(np.uint8(np.round(255 * values.clip(0, 1)))).save(file := io.BytesIO(), "JPEG", quality=92)
    return np.asarray(Image.open(file))


def photographed(values, kernel):
    light, sharp = observe(values**2.2, kernel, noise=0)
    return recorded(light), sharp.clip(0, 1) ** (1 / 2.2)


def gain(restored, photo, sharp, where=np.s_[12:-12, 12:-12]):
    """A blurred picture does not show where its PSF's centre is, so any small shift is right."""

    def score(picture):
        shift = registration.phase_cross_correlation(sharp[where], picture[where], upsample_factor=4)[0]
        return psnr(
            ndimage.shift(np.clip(picture / 255, 0, 1), [*shift[:2], 0][: sharp.ndim], mode="nearest"), sharp, where
        )

    return score(restored) - score(photo)


SHAKEN, STILL = photographed(SCENE, KERNEL)


@functools.cache
def portrait():
    """A sharp subject before a background that is out of focus."""
    light, sharp = observe(SCENE**2.2, jaxdeblur.psf.disc(4), noise=0)
    light[60:210, 130:] = sharp[60:210, 130:]
    return recorded(light), sharp ** (1 / 2.2)


def test_a_shaken_jpeg_is_restored_through_its_curve():
    result = jaxdeblur.deblur(SHAKEN)
    assert (result.verdict, result.response) == ("restored", "srgb")
    assert gain(result.image, SHAKEN, STILL) > 5


def test_the_curve_is_found_with_a_given_psf():
    stored = np.uint8(np.round(255 * observe(SCENE, KERNEL)[0].clip(0, 1)))
    through, linear = (jaxdeblur.deblur(photo, KERNEL, response="auto", method="wiener") for photo in (SHAKEN, stored))
    assert (through.response, linear.response) == ("srgb", "linear")
    np.testing.assert_array_equal(linear.image, jaxdeblur.deblur(stored, KERNEL, method="wiener").image)


@pytest.mark.slow
def test_a_wide_defocus_is_found_and_restored_at_a_smaller_size():
    photo, sharp = photographed(ndimage.zoom(SCENE, (2, 2, 1), order=1), jaxdeblur.psf.disc(14))
    result = jaxdeblur.deblur(photo)
    assert likeness(result.psf, jaxdeblur.psf.disc(14)) > 0.85
    assert estimation.working_factor(result.psf) >= 1.5
    assert gain(result.image, photo, sharp) > 2.5


def test_a_lamps_trail_is_the_psf():
    light = 0.05 * SCENE**2.2
    light[50, 60] = light[200, 90] = light[120, 210] = 12
    assert (
        likeness(estimation.find_trail(np.float32(recorded(observe(light, KERNEL, noise=0)[0]) / 255) ** 2.2), KERNEL)
        > 0.85
    )


@pytest.mark.parametrize(("length", "angle"), [(9, 0), (17, 65), (30, 140)])
def test_a_streak_is_read_from_the_spectrum(length, angle):
    line = jaxdeblur.psf.motion(length, angle)
    assert likeness(estimation.sweep_lines(estimation.Spectrum(observe(SCENE[..., 1], line)[0], 0.01)), line) > 0.9


def test_a_moving_subject_is_noticed_and_its_sharp_background_is_spared():
    light, sharp = observe(SCENE**2.2, jaxdeblur.psf.motion(9, 0), noise=0)
    cover = np.zeros_like(light)
    cover[:, :130] = 1
    cover = scipy.signal.fftconvolve(cover, np.full((1, 9, 1), 1 / 9), "same")
    photo, sharp = recorded(cover * light + (1 - cover) * sharp), sharp ** (1 / 2.2)
    restored = jaxdeblur.deblur(photo).image
    assert gain(restored, photo, sharp, np.s_[12:-12, 12:120]) > 0.05
    assert psnr(restored / 255, photo / 255, np.s_[:, 150:]) > 32


@pytest.mark.slow
def test_a_rolled_photo_is_restored_by_its_windows_own_kernels(monkeypatch):
    light, turns = scene(300, 560, top=100, left=120) ** 2.2, np.linspace(-1, 1, 21)
    moves = (cv2.getRotationMatrix2D((280, 700), 0.5 * turn, 1) + np.array([[0, 0, 0], [0, 0, turn]]) for turn in turns)
    views = [cv2.warpAffine(light, move, (560, 300), borderMode=cv2.BORDER_REFLECT) for move in moves]
    photo, sharp = recorded(np.mean(views, 0)), light ** (1 / 2.2)
    own = gain(jaxdeblur.deblur(photo).image, photo, sharp)
    monkeypatch.setattr(_finishing, "_worst", lambda _: [])
    assert own > max(gain(jaxdeblur.deblur(photo).image, photo, sharp), 0.3) + 0.1


def test_a_soft_background_is_left_alone_unless_it_is_asked_for():
    (photo, sharp), soft = portrait(), np.s_[12:-12, 12:110]
    assert jaxdeblur.deblur(photo).verdict == "sharp"
    focused = jaxdeblur.deblur(photo, kind="focus").image
    assert gain(focused, photo, sharp, soft) > 1.5
    assert psnr(focused / 255, photo / 255, np.s_[75:195, 145:]) > 30


@pytest.mark.slow
def test_a_region_is_restored_by_its_own_blur():
    photo, sharp = portrait()
    restored = jaxdeblur.deblur(photo, region=np.s_[20:240, :120]).image
    assert gain(restored, photo, sharp, np.s_[36:224, 12:104]) > 2
    np.testing.assert_array_equal(restored[:, 120:], photo[:, 120:])


@pytest.mark.slow
def test_missing_pixels_and_bars_come_through_the_network():
    photo = np.float32(SHAKEN / 255)
    photo[:14], photo[100:104, 100:104] = 0, np.nan
    restored = jaxdeblur.deblur(photo).image
    np.testing.assert_allclose(restored[:14], 0, atol=1e-6)
    assert gain(255 * restored, SHAKEN, STILL, np.s_[30:-12, 12:-12]) > 4


@pytest.mark.parametrize("seed", range(6))
def test_windows_cover_a_picture_and_blend_back_into_it(seed):
    rng = np.random.default_rng(seed)
    picture = rng.random((*rng.integers(20, 900, 2), 1), np.float32)
    judgement = Judgement(*rng.normal(0, 3, (6, 32, 32)).astype(np.float32))
    parts = [(box, estimation.Opinion(picture[box], judgement)) for box in estimation.boxes(picture.shape, 32)]
    np.testing.assert_allclose(estimation.blend(picture.shape, parts), picture, atol=1e-6)


@pytest.mark.slow
def test_a_long_shake_that_no_kernel_fits_is_left_alone(monkeypatch):
    monkeypatch.setattr(estimation, "read_blur", lambda *_: estimation.Reading(sharp=0, moved=1, defocused=0, size=21))
    monkeypatch.setattr(_contest, "gains", lambda opinions: np.full(len(opinions), 0.5))
    result = jaxdeblur.deblur(SHAKEN)
    np.testing.assert_array_equal(result.image, SHAKEN)
    assert result.verdict == "doubtful"
    assert "region" in result.notes[1]
