import numpy as np
import pytest
import scipy.signal
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

import jaxdeblur
from tests.scenes import motorcycle, observe, scene

SCENE = scene(274, 274, top=120, left=240)
PAGE = data.page() / 255
KERNEL = jaxdeblur.psf.shake(np.random.default_rng(5), 19)
OTHERS = jaxdeblur.psf.motion(17, 25), jaxdeblur.psf.disc(4), jaxdeblur.psf.gaussian(1.8)


def likeness(estimate, truth):
    estimate, truth = (ndimage.gaussian_filter(np.pad(kernel, 3), 0.7) for kernel in (estimate, truth))
    return scipy.signal.correlate(estimate, truth).max() / np.linalg.norm(estimate) / np.linalg.norm(truth)


@pytest.mark.parametrize(
    "kernel",
    [KERNEL, *(pytest.param(kernel, marks=pytest.mark.slow) for kernel in OTHERS)],
    ids=["shake", "steady motion", "defocus", "soft"],
)
def test_the_blur_is_found(kernel):
    result = jaxdeblur.deblur(observe(SCENE, kernel)[0][:256, :256])
    assert result.psf.sum() == pytest.approx(1)
    assert likeness(result.psf, kernel) > 0.9


@pytest.mark.parametrize("ink", [0.0, 0.9])
@pytest.mark.slow
def test_a_date_stamp_and_black_bars_do_not_pass_for_sharpness(ink):
    blurry = observe(SCENE, KERNEL)[0]
    ImageDraw.Draw(stamp := Image.new("L", (256, 256))).text(
        (120, 215), "2024-05-01 12:30", 255, ImageFont.load_default(15)
    )
    stamped = np.float32(blurry + np.asarray(stamp) / 255 * (ink - blurry))
    stamped[:12] = 0
    assert likeness(jaxdeblur.estimate_psf(stamped), KERNEL) > 0.9


def test_noise_does_not_pass_for_sharpness():
    assert likeness(jaxdeblur.estimate_psf(observe(SCENE, KERNEL, noise=0.04)[0], size=25), KERNEL) > 0.65


@pytest.mark.slow
def test_blurred_text_and_stars_do_not_pass_for_sharp():
    rng, sky = np.random.default_rng(0), np.zeros_like(SCENE)
    sky[tuple(rng.integers(10, 264, (2, 60)))] = 10 ** rng.uniform(0, 1.5, 60)
    for marks, kernel in (PAGE, jaxdeblur.psf.motion(9, 20)), (sky, jaxdeblur.psf.gaussian(1.8)):
        assert likeness(jaxdeblur.estimate_psf(observe(marks, kernel, noise=0.005)[0]), kernel) > 0.9


def test_a_faint_trail_behind_a_dwell_point_is_found():
    kernel = 0.7 * KERNEL + 0.3 * (KERNEL.max() == KERNEL)
    found = jaxdeblur.estimate_psf(observe(SCENE, ndimage.gaussian_filter(kernel, 0.7))[0], size=25)
    assert likeness(found, kernel) > 0.9
    assert found.max() < 0.2


@pytest.mark.slow
def test_lamps_in_a_night_photo_neither_mislead_nor_ring():
    light = 0.2 * SCENE**2.2
    light[60:80, 60:66] = light[200:206, 150:175] = 6
    blurry = np.clip(observe(light, KERNEL, noise=0)[0], 0, 1)
    result = jaxdeblur.deblur(np.float32(blurry + np.random.default_rng(0).normal(0, 0.0005, blurry.shape)).clip(0, 1))
    assert likeness(result.psf, KERNEL) > 0.9
    assert result.image.min() > -0.05


@pytest.mark.slow
def test_the_sharpest_frame_of_a_burst_gives_the_psf():
    burst = [observe(SCENE, KERNEL.T)[0], motorcycle()[1]]
    result = jaxdeblur.deblur(observe(SCENE, KERNEL)[0], examples=burst)
    assert "against the examples" in result.notes[0]
    assert likeness(result.psf, KERNEL) > 0.95


@pytest.mark.slow
def test_a_grid_follows_blur_that_varies():
    kernels = np.array([[ndimage.rotate(KERNEL, angle, reshape=False, order=1) for angle in (-12, 12)]])
    blurry = np.asarray(jaxdeblur.blur(scene(280, 640, top=120, left=60), jaxdeblur.PSFGrid(kernels)))
    left, right = jaxdeblur.estimate_psf(blurry, size=25, grid=(1, 2)).kernels[0]
    assert likeness(left, kernels[0, 0]) > likeness(left, kernels[0, 1])
    assert likeness(right, kernels[0, 1]) > likeness(right, kernels[0, 0])


def portrait():
    picture = ndimage.gaussian_filter(SCENE, 5)
    picture[90:190, 90:190] = SCENE[90:190, 90:190]
    return picture


@pytest.mark.parametrize(
    ("picture", "reason"),
    [
        (motorcycle()[0], "already sharp"),
        (portrait(), "already sharp"),
        (PAGE, "already sharp"),
        (np.full((99, 99), 7, np.uint8), "no edge"),
        (np.random.default_rng(0).normal(size=(200, 200)), "no edge"),
        (SCENE[:9, :9], "too little"),
    ],
    ids=["sharp", "soft background", "text", "flat", "noise", "tiny"],
)
def test_what_is_not_blurred_is_left_alone(picture, reason):
    result = jaxdeblur.deblur(picture)
    np.testing.assert_allclose(result.image, picture, atol=1e-6)
    assert reason in result.notes[0]
