"""What users pass in, and the right result for each, for every method."""

import functools

import numpy as np
import pytest
import threadpoolctl
from scipy import ndimage

import jaxdeblur
from jaxdeblur import PSFGrid, psf
from jaxdeblur.devices import without_blas_threads
from jaxdeblur.optics import resized
from tests.scenes import METHODS, SHAKE, observe, psnr, scene, slow_but

BLURRY, SHARP = observe(scene())


@pytest.fixture(params=slow_but(["wiener", "tv", "epll-fast", "unrolled"], METHODS))
def restore(request):
    return lambda image, kernel=SHAKE, **options: jaxdeblur.deblur(image, kernel, method=request.param, **options).image


def assert_same(one, other):
    assert psnr(one, other) > 55


def test_it_restores(restore):
    assert psnr(restore(BLURRY), SHARP) > psnr(BLURRY, SHARP) + 4


def test_an_even_lopsided_psf_neither_shifts_nor_flips(restore):
    kernel = np.zeros((6, 8))
    kernel[3, 4:], kernel[:3, 7] = [4, 2, 1, 1], 1
    blurry, sharp = observe(scene(69, 79), kernel)
    restored = restore(blurry, kernel)
    scores = {(a, b): psnr(np.roll(restored, (a, b), (0, 1)), sharp) for a in (-1, 0, 1) for b in (-1, 0, 1)}
    assert max(scores, key=scores.get) == (0, 0)
    assert scores[0, 0] > psnr(blurry, sharp) + 5


@pytest.mark.parametrize("shape", [(9, 9), (61, 71), (61, 71, 1)])
def test_awkward_shapes_come_back(restore, shape):
    restored = restore(BLURRY[: shape[0], : shape[1]].reshape(shape))
    assert restored.shape == shape
    assert np.isfinite(restored).all()


def test_the_psfs_scale_margins_and_background_do_not_matter(restore):
    whole = np.round(255 * SHAKE / SHAKE.max())
    expected = restore(BLURRY, whole / whole.sum())
    for kernel in whole * 1e-9, whole.astype(np.uint8), resized(whole, BLURRY.shape), np.pad(whole, 4) + 20, whole + 7:
        assert_same(restore(BLURRY, kernel), expected)


def test_a_measured_psf_may_dip_below_zero(restore):
    measured = SHAKE + np.random.default_rng(0).normal(0, 3e-4, SHAKE.shape)
    assert measured.min() < 0
    assert psnr(restore(BLURRY, measured), SHARP) > psnr(restore(BLURRY), SHARP) - 0.3


def test_any_units_give_the_same_picture(restore):
    expected = restore(BLURRY)
    for gain, offset in (255, 0), (1e6, 1e6), (1e-9, 0), (3, -50):
        assert_same((restore(gain * np.float64(BLURRY) + offset) - offset) / gain, expected)
    assert_same((restore(np.uint16(np.round(5e4 * BLURRY + 3000))) - 3000) / 5e4, expected)


def test_flat_and_noiseless_pictures_come_to_no_harm(restore):
    for level in 0, 0.7:
        np.testing.assert_allclose(restore(np.full_like(BLURRY, level)), level, atol=1e-6)
    clean = observe(scene(), noise=0)[0]
    for noise in None, 0:
        assert psnr(restore(clean, noise=noise), SHARP) > psnr(clean, SHARP) + 4


def test_a_one_pixel_psf_denoises_at_most(restore):
    noisy = observe(SHARP, np.ones((1, 1)), noise=0.02)[0]
    assert psnr(restore(noisy, np.ones((1, 1))), SHARP) > psnr(noisy, SHARP) - 0.5


def test_missing_pixels_do_not_spread(restore):
    holed = BLURRY.copy()
    holed[20:24, 30:34], holed[50, 10], holed[3, 60] = np.nan, np.inf, -np.inf
    assert psnr(restore(holed), SHARP) > psnr(restore(BLURRY), SHARP) - 0.5


def test_hot_pixels_do_not_ring(restore):
    spotted = BLURRY.copy()
    spotted[[10, 40, 40, 55], [12, 30, 31, 66]] = 50, 4, 900, -3
    assert psnr(restore(spotted), SHARP) > psnr(restore(BLURRY), SHARP) - 0.3


def test_hot_pixels_at_the_clipping_level_are_removed(restore):
    spotted = BLURRY.copy()
    spotted[[10, 20, 30, 40, 50, 55], [12, 50, 30, 61, 8, 36]] = 1.5
    assert psnr(restore(spotted), SHARP) > psnr(restore(BLURRY), SHARP) - 0.3


def test_a_clipped_lamp_stays_and_does_not_ring(restore):
    lit = scene()
    lit[30:33, 40:43] = 20
    blurry = np.minimum(observe(lit)[0], 1)
    restored, far = restore(blurry), ndimage.distance_transform_edt(blurry < 1) > 5
    assert psnr(restored, SHARP, far) > psnr(restore(BLURRY), SHARP, far) - 2
    assert restored[blurry == 1].max() > 0.99


def test_a_slightly_wrong_psf_still_helps(restore):
    wrong = ndimage.gaussian_filter(ndimage.rotate(SHAKE, 6, reshape=False, order=1), 0.4)
    assert psnr(restore(BLURRY, wrong), SHARP) > psnr(BLURRY, SHARP) + 2


def test_colours_keep_their_means_and_grey_stays_grey(restore):
    blurry, sharp = observe(scene(colour=True))
    restored = restore(blurry)
    np.testing.assert_allclose(restored.mean((0, 1)), sharp.mean((0, 1)), atol=0.01)
    assert psnr(restored, sharp) > psnr(blurry, sharp) + 4
    np.testing.assert_array_equal(restore(np.dstack([BLURRY] * 3)), np.dstack([restore(BLURRY)] * 3))


def test_independent_channels_do_not_leak(restore):
    other = 1000 * observe(scene(top=60), SHAKE.T, noise=0.05)[0]
    both = restore(np.dstack([BLURRY, other]), np.dstack([SHAKE, SHAKE.T]))
    np.testing.assert_array_equal(both, np.dstack([restore(BLURRY), restore(other, SHAKE.T)]))


@pytest.mark.parametrize("method", ["epll-fast", "unrolled"])
class TestBeyondThePlainCall:
    def test_colour_is_better_restored_jointly(self, method):
        blurry, sharp = observe(scene(colour=True, top=290), noise=0.03)
        joint, alone = (jaxdeblur.deblur(blurry, SHAKE, method=method, channels=c) for c in ("colour", "independent"))
        assert psnr(joint.image, sharp) > psnr(alone.image, sharp) + 0.5
        np.testing.assert_allclose(alone.noise, [0.03] * 3, rtol=0.2)

    def test_each_colour_may_have_its_own_psf(self, method):
        kernels = np.dstack([SHAKE, SHAKE.T, SHAKE[::-1]])
        blurry, sharp = observe(scene(colour=True), kernels)
        assert psnr(jaxdeblur.deblur(blurry, kernels, method=method).image, sharp) > psnr(blurry, sharp) + 5

    def test_a_noise_map_helps_and_a_mask_hides(self, method):
        run = functools.partial(jaxdeblur.deblur, psf=SHAKE, method=method)
        levels = np.where(np.arange(72) < 36, 0.005, 0.05) * np.ones((64, 1))
        noisy = observe(scene(), noise=levels)[0]
        mapped, plain = run(noisy, noise=levels).image, run(noisy).image
        assert psnr(mapped, SHARP) > psnr(plain, SHARP)
        assert psnr(mapped, SHARP, np.s_[:, :30]) > psnr(plain, SHARP, np.s_[:, :30]) + 2
        scratch = np.eye(64, 72, dtype=bool)
        masked = run(np.where(scratch, 9, BLURRY), mask=~scratch).image
        assert psnr(masked, SHARP) > psnr(run(BLURRY).image, SHARP) - 0.4

    def test_a_grid_of_psfs(self, method):
        run = functools.partial(jaxdeblur.deblur, method=method)
        assert psnr(run(BLURRY, PSFGrid(np.tile(SHAKE, (2, 2, 1, 1)))).image, run(BLURRY, SHAKE).image) > 38
        kernels = np.array([[resized(psf.motion(8, angle), (9, 9)) for angle in row] for row in [(45, -45), (-45, 45)]])
        grid = PSFGrid(kernels)
        blurry = np.float32(jaxdeblur.blur(scene(), grid) + np.random.default_rng(0).normal(0, 0.01, (64, 72)))
        assert psnr(run(blurry, grid).image, SHARP) > psnr(run(blurry, kernels.mean((0, 1))).image, SHARP) + 2


def test_a_coarse_grid_is_trusted_less_than_an_exact_one():
    def turning(count):
        angles = np.interp((np.arange(count) + 0.5) / count, [0.25, 0.75], [-45, 45])
        return PSFGrid([[resized(psf.motion(8, angle), (9, 9)) for angle in angles]])

    blurry = np.float32(jaxdeblur.blur(scene(), turning(24)) + np.random.default_rng(0).normal(0, 0.003, (64, 72)))
    wary, trusting = (
        jaxdeblur.deblur(blurry, turning(2), method="tv", psf_error=e, find_foreign=False).image for e in (None, 0)
    )
    assert psnr(wary, SHARP) > psnr(trusting, SHARP) + 1


@pytest.mark.parametrize("clipping", [np.inf, 1.0])
def test_bright_lights_do_not_ring(clipping):
    lit = 0.8 * scene(136, 136)
    plain, sharp = observe(lit.copy())
    lit[40:43, 40:43] = lit[90:93, 70:73] = 20
    blurry = np.minimum(observe(lit)[0], clipping)
    far = ndimage.distance_transform_edt(blurry < 1) > 5
    with_lights, without = jaxdeblur.deblur(700 * blurry + 30, SHAKE).image, jaxdeblur.deblur(plain, SHAKE).image
    assert psnr((with_lights - 30) / 700, sharp, far) > psnr(without, sharp, far) - 1


def test_white_paper_is_not_taken_for_clipping():
    page = np.ones((72, 80), np.float32)
    page[20:50:6, 20:60] = page[20:50, 25:60:9] = 0
    blurry, sharp = observe(page, noise=0)
    scan = np.uint8(np.round(255 * blurry))
    restored = jaxdeblur.deblur(scan, SHAKE).image
    assert_same(restored / 255, jaxdeblur.deblur(scan, SHAKE, saturation=np.inf).image / 255)
    assert psnr(restored / 255, sharp) > psnr(blurry, sharp) + 10


def test_stars_keep_their_flux_and_place_and_none_is_added():
    rng, kernel = np.random.default_rng(0), psf.gaussian(1.0)
    places, fluxes = 20 + 24 * np.indices((5, 5)).reshape(2, -1).T, np.geomspace(1500, 2e5, 25)
    sky = np.full((136, 136), 100.0)
    sky[tuple(places.T)] += fluxes
    stars = jaxdeblur.deblur(np.float32(rng.poisson(observe(sky, kernel, noise=0)[0])), kernel).image - 100
    for (row, column), flux in zip(places - 4, fluxes, strict=True):
        aperture = stars[row - 4 : row + 5, column - 4 : column + 5]
        assert aperture.sum() == pytest.approx(flux, rel=0.05 if flux > 2e4 else 0.3)
        assert flux < 2e4 or np.hypot(*np.subtract(ndimage.center_of_mass(aperture), 4)) < 0.1
        aperture[:] = 0
    assert stars.max() < 0.1 * fluxes.min()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"psf": np.fft.ifftshift(psf.gaussian(2))}, "fftshift"),
        ({"psf": np.fft.ifftshift(resized(SHAKE, (64, 72)))}, "fftshift"),
        ({"psf": np.zeros((3, 3))}, "all zero"),
        ({"psf": np.full((3, 3), np.nan)}, "not finite"),
        ({"psf": np.ones(5)}, "1-D"),
        ({"psf": np.ones((3, 99))}, "wider than the image"),
        ({"psf": np.ones((5, 5, 5))}, "restoration is 2-D"),
        ({"psf": -SHAKE}, "sums to zero or less"),
        ({"image": np.ones((3, 64, 64))}, r"\(3, 64, 64\).*axes.*vmap"),
        ({"image": np.ones((100, 64, 48))}, "looks like a stack"),
        ({"axes": "YXC"}, "a different letter for each axis"),
        ({"response": "log"}, "response must be"),
        ({"psf_error": 8}, "psf_error must be"),
        ({"noise": jaxdeblur.Noise(gain=-1)}, "only its offset may be negative"),
        ({"image": np.ones((2, 64, 64, 3))}, "vmap"),
        ({"image": BLURRY * 1j}, "real numbers"),
        ({"image": np.ones((0, 5))}, "empty"),
        ({"image": np.full((64, 72), np.nan)}, "no finite"),
        ({"image": np.broadcast_to(np.uint8(0), (30_000, 30_000))}, "past the limit"),
        ({"noise": -1}, "not negative"),
        ({"noise": np.ones((2, 2))}, "noise has shape"),
        ({"mask": np.zeros((64, 72))}, "keep some pixels"),
        ({"method": "magic"}, "one of unrolled"),
        ({"channels": "colour", "image": np.ones((64, 72, 2))}, "three of them"),
        ({"examples": [SHARP], "method": "tv"}, "cannot use examples"),
        ({"examples": SHARP}, "list of pictures"),
        ({"examples": [SHARP] * 1001}, "past the limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        jaxdeblur.deblur(**{"image": BLURRY, "psf": SHAKE} | arguments)


@pytest.mark.parametrize(
    "kernel", [np.ones((5, 5)), np.eye(7), psf.motion(15, 30), psf.disc(3), resized(psf.gaussian(3), (7, 7))]
)
def test_ordinary_psfs_are_taken_as_they_are(kernel):
    np.testing.assert_allclose(jaxdeblur.deblur(BLURRY, kernel, method="wiener").psf, kernel / kernel.sum(), atol=1e-6)


def test_blas_has_one_thread_only_while_calls_run():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"]}

    first, second = without_blas_threads(), without_blas_threads()
    with threadpoolctl.threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() <= {2}
