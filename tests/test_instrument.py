"""Pictures that are not one exact PSF and white noise, and the right result for each by default."""

import functools
import io

import jax
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data, restoration

import jaxdeblur
from jaxdeblur import Noise, psf
from tests.scenes import psnr

SIDE = 126
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE]
SCENE = data.astronaut().mean(-1) / 255
PSFS = {"lens": psf.gaussian(1.5), "shake": psf.shake(np.random.default_rng(2), 15)}
LENS = PSFS["lens"]
each_psf = pytest.mark.parametrize("kernel", PSFS.values(), ids=PSFS)


def shot(kernel=LENS, scene=SCENE, noise=0.01):
    """A sharp crop, and the same crop blurred."""
    crop, grain = np.s_[70 : 70 + SIDE, 170 : 170 + SIDE], np.random.default_rng(0).normal(0, noise, (SIDE, SIDE))
    return scene[crop], np.float32(ndimage.convolve(scene, np.float64(kernel))[crop] + grain)


def counted(light, kernel=LENS):
    return np.float32(np.random.default_rng(1).poisson(ndimage.convolve(light, np.float64(kernel)).clip(0)))


def restored(picture, kernel=LENS, **options):
    return jaxdeblur.deblur(np.float32(picture), kernel, **options).image


def gain(sharp, picture, kernel=LENS, where=..., **options):
    return psnr(restored(picture, kernel, **options), sharp, where) - psnr(picture, sharp, where)


MARGINS = {
    "bars": ((ROWS < 20) | (ROWS >= 108), 0),
    "a white frame": (np.minimum(np.minimum(ROWS, COLUMNS), SIDE - 1 - np.maximum(ROWS, COLUMNS)) < 5, 1),
    "a frame of one pixel": ((ROWS % (SIDE - 1) == 0) | (COLUMNS % (SIDE - 1) == 0), 0),
    "slanted": ((ROWS + 0.1 * COLUMNS < 14) | (COLUMNS - 0.1 * ROWS > 112), 0),
    "no data, low": (COLUMNS < 10, -9999),
    "no data, high": (np.hypot(ROWS - 60, COLUMNS - 60) < 12, 65535),
    "no data, least float": (np.hypot(ROWS - 60, COLUMNS - 60) < 12, -3.4e38),
}
SPECKS = {
    "a dead column": (COLUMNS == 50, lambda picture: 0),
    "a warm row": (ROWS == 70, lambda picture: picture + 0.1),
    "a cosmic ray": ((ROWS // 2 == 30) & (COLUMNS // 3 == 20), lambda picture: 50),
    "a track": ((ROWS == 10 + COLUMNS // 2) & (abs(COLUMNS - 40) < 15), lambda picture: picture + 3),
    "one wild pixel": ((ROWS == 20) & (COLUMNS == 20), lambda picture: 1e30),
}


@each_psf
@pytest.mark.parametrize("kind", MARGINS)
def test_margins_cost_no_more_than_missing_pixels_and_come_back_as_they_were(kind, kernel):
    (where, value), (sharp, blurry) = MARGINS[kind], shot(kernel)
    ours, right = (restored(np.where(where, filling, blurry), kernel) for filling in (value, np.nan))
    assert psnr(ours, sharp, ~where) > psnr(right, sharp, ~where) - 0.3
    np.testing.assert_array_equal(ours[where], np.float32(value))


@each_psf
@pytest.mark.parametrize("kind", SPECKS)
def test_specks_and_lines_are_filled_in(kind, kernel):
    (where, spoil), (sharp, blurry) = SPECKS[kind], shot(kernel)
    ours, right = (restored(np.where(where, filling, blurry), kernel) for filling in (spoil(blurry), np.nan))
    assert psnr(ours, sharp) > psnr(right, sharp) - 0.5


def test_a_mask_adds_to_the_search_unless_that_is_turned_off():
    (sharp, blurry), masked = shot(), ROWS != 30
    blurry[90, 90] = 9
    assert gain(sharp, blurry, mask=masked) > 5
    assert restored(blurry, mask=masked, find_foreign=False)[90, 90] > 2


@each_psf
@pytest.mark.parametrize("ground", [0.0, 1.0], ids=["night sky", "paper"])
def test_a_real_flat_area_stays_part_of_the_scene(ground, kernel):
    sharp, blurry = shot(kernel, np.where(np.hypot(*np.mgrid[-130:382, -230:282]) < 40, SCENE, ground), noise=0)
    rim = abs(np.hypot(ROWS - 60, COLUMNS - 60) - 40) < 8
    assert gain(sharp, np.round(255 * blurry) / 255, kernel, rim) > 5


@each_psf
@pytest.mark.parametrize(("size", "ink"), [(13, 1.0), (22, 1.0), (16, 0.0)])
def test_a_date_stamp_stays_and_the_rest_gains(size, ink, kernel):
    ImageDraw.Draw(stamp := Image.new("L", (SIDE, SIDE))).text(
        (5, 100), "2024-05-01 12:30", 255, ImageFont.load_default(size)
    )
    sharp, blurry = (picture + np.asarray(stamp) / 255 * (ink - picture) for picture in shot(kernel))
    assert gain(sharp, blurry, kernel) > 1


@each_psf
@pytest.mark.parametrize("flux", [1e5, 1e8])
def test_an_overwhelming_star_spares_the_rest_and_keeps_its_light(flux, kernel):
    lit, far = SCENE.copy(), np.hypot(ROWS - 40, COLUMNS - 40) > 16
    lit[110, 210] += flux
    (sharp, blurry), ours = shot(kernel), restored(shot(kernel, lit)[1], kernel)
    assert psnr(ours, sharp, far) > psnr(restored(blurry, kernel), sharp, far) - 0.5
    assert ours[~far].sum() == pytest.approx(flux, rel=0.1)
    assert ours.min() > -0.2


@each_psf
def test_each_part_of_a_thousand_to_one_scene_gains(kernel):
    sharp, clean = shot(kernel, SCENE * np.where(np.arange(512) < 233, 1, 1000), noise=0)
    blurry = clean + 0.01 * np.sqrt(clean.clip(0)) * np.random.default_rng(0).standard_normal(clean.shape)
    assert min(gain(sharp, blurry, kernel, part) for part in (COLUMNS < 45, COLUMNS > 80)) > 2


@each_psf
@pytest.mark.parametrize("shares", [(0, 0.5), (0.35, 1)], ids=["clipped", "crushed"])
def test_a_frame_that_is_largely_cut_off_gains(shares, kernel):
    sharp, blurry = shot(kernel)
    low, high = np.quantile(blurry, shares)
    assert gain(sharp, blurry.clip(low, high), kernel, (sharp > low) & (sharp < high)) > 1


def test_a_wide_overexposed_area_stays_white():
    sharp, blurry = shot(scene=3 * (data.camera() / 255))
    assert gain(sharp, blurry.clip(0, 1), where=sharp < 1) > 1
    assert restored(blurry.clip(0, 1)).max() == pytest.approx(1)


@each_psf
@pytest.mark.parametrize("quality", [10, 50])
def test_a_rough_jpeg_gains(quality, kernel):
    sharp, blurry = shot(kernel, noise=0)
    Image.fromarray(np.uint8(np.round(255 * blurry))).save(file := io.BytesIO(), "JPEG", quality=quality)
    assert gain(sharp, np.asarray(Image.open(file)) / 255, kernel) > 1


@each_psf
def test_averaging_the_noise_does_not_lower_the_score(kernel):
    (sharp, clean), grain = shot(kernel, noise=0), np.random.default_rng(0).normal(0, 0.04, (SIDE, SIDE))
    averaged, white = (restored(clean + noise, kernel) for noise in (ndimage.uniform_filter(grain, 3), grain))
    assert psnr(averaged, sharp) > psnr(white, sharp)


@pytest.mark.parametrize(
    ("true", "given"),
    [(psf.disc(3), psf.disc(6)), (psf.gaussian(1), psf.gaussian(2)), (psf.motion(7, 30), psf.motion(15, 30))],
)
def test_a_psf_twice_too_wide_is_named_and_does_no_harm(true, given):
    sharp, blurry = shot(true)
    result = jaxdeblur.deblur(blurry, given)
    assert psnr(result.image, sharp) > psnr(blurry, sharp) + 1
    assert (result.verdict, "does not fit" in result.notes[0]) == ("doubtful", True)
    trusted = jaxdeblur.deblur(blurry, given, psf_error=0)
    assert (trusted.verdict, trusted.notes, trusted.psf_error) == ("restored", (), 0)


@each_psf
def test_a_psf_off_its_centre_shifts_the_picture_and_says_so(kernel):
    _, blurry = shot(kernel)
    assert jaxdeblur.deblur(blurry, kernel, method="wiener").notes == ()
    (note,) = jaxdeblur.deblur(blurry, np.pad(psf.gaussian(1), ((8, 0), (0, 6))), method="wiener").notes
    assert "+4.0 rows and -3.0 columns" in note


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_pedestal_costs_nothing(dtype):
    counts = np.round(1000 * shot()[1]).astype(dtype)
    np.testing.assert_allclose(jaxdeblur.deblur(counts + 10**12, LENS).image - 10**12, restored(counts), atol=0.5)


@pytest.mark.parametrize("method", ["unrolled", "tv", "wiener"])
@pytest.mark.parametrize("photons", [0.3, 30])
def test_counted_light_is_kept_and_never_negative(photons, method):
    counts = counted(photons * SCENE[:SIDE, :SIDE] * (np.hypot(ROWS - 63, COLUMNS - 63) < 45))
    ours = (restored(2.5 * counts + 100, method=method) - 100) / 2.5
    assert ours.sum() == pytest.approx(counts.sum(), rel=0.015)
    assert ours.min() > -0.02 * photons**0.5


def test_plain_discs_stay_plain_and_beat_richardson_lucy_at_its_best():
    from_centre = np.hypot(ROWS % 63 - 31, COLUMNS % 63 - 31)
    counts = counted(discs := 100.0 * (from_centre < 22))
    ours = restored(counts)
    assert ours[from_centre < 16].std() < 3
    best = max(psnr(restoration.richardson_lucy(counts, LENS, steps, clip=False), discs) for steps in (2, 4, 8, 16))
    assert psnr(ours, discs) > best + 2
    assert psnr(restored(counts, noise=Noise(gain=1)), discs) == pytest.approx(psnr(ours, discs), abs=0.5)


@pytest.mark.parametrize(("peak", "sky"), [(3e3, 100), (3e4, 1000), (6e4, 30)])
def test_a_bright_star_has_no_dark_ring(peak, sky):
    radius = np.hypot(ROWS - 63, COLUMNS - 63)
    ours = restored(counted(sky + peak / LENS.max() * (radius == 0)))
    assert min(ours[(radius >= r) & (radius < r + 1)].mean() for r in range(2, 14)) > sky - 3 * sky**0.5
    assert (ours - sky)[radius < 8].sum() == pytest.approx(peak / LENS.max(), rel=0.05)


def test_a_tone_curve_is_undone():
    light = (1.1 * SCENE) ** 2.2
    sharp, clean = (picture.clip(0) ** (1 / 2.2) for picture in shot(PSFS["shake"], light, noise=0))
    photo = np.uint8(np.round(220 * clean + np.random.default_rng(0).normal(0, 2, clean.shape)).clip(0, 255))
    through, stored = (jaxdeblur.deblur(photo, PSFS["shake"], response=curve) for curve in (2.2, None))
    assert psnr(through.image / 220, sharp) > psnr(stored.image / 220, sharp) + 2
    assert through.noise == pytest.approx(2, rel=0.3)


def test_a_stack_is_restored_by_its_axes():
    run, one = functools.partial(jaxdeblur.deblur, psf=LENS, method="wiener"), shot()[1]
    stack = np.array([[one, 3 * one.T, one[::-1]], [2 * one, one, one.T]]).transpose(0, 2, 1, 3)
    result = run(stack, axes="TYCX", mask=ROWS != 9)
    assert (result.image.shape, result.noise.shape, result.noise_model.gain.shape) == (stack.shape, (2, 3), (2, 3))
    np.testing.assert_allclose(result.image[0, :, 1], run(3 * one.T, mask=ROWS != 9).image, atol=1e-6)


@pytest.mark.slow
def test_the_traced_call_agrees_on_all_of_these():
    plain = functools.partial(jaxdeblur.deblur, method="wiener")
    traced, blurry = jax.jit(jax.vmap(plain)), shot()[1]
    lit = SCENE.copy()
    lit[110, 210] += 1e5
    pictures = np.float32(
        [
            np.where(MARGINS["bars"][0] | SPECKS["a dead column"][0], 0, blurry),
            np.where(SPECKS["a cosmic ray"][0], 50, blurry.clip(0, 0.7)),
            counted(20 * SCENE[:SIDE, :SIDE]) + 100,
            shot(scene=lit)[1],
            shot(psf.gaussian(0.6))[1],
        ]
    )
    on_a_floor = np.pad(LENS, 3) + 0.01
    together = traced(pictures, np.stack([on_a_floor] * len(pictures)))
    for n, picture in enumerate(pictures):
        alone = plain(picture, on_a_floor)
        assert np.quantile(abs(together.image[n] - alone.image), 0.98) < 0.002 * np.subtract(
            *np.quantile(picture, [0.9, 0.1])
        )
        assert together.psf_error[n] == pytest.approx(alone.psf_error, rel=0.01)
        assert together.noise_model.gain[n] == pytest.approx(alone.noise_model.gain, rel=0.01)
