"""Several blurred frames of one scene."""

import functools

import jax
import numpy as np
import pytest
from scipy import ndimage
from skimage import registration

import jaxdeblur
from jaxdeblur import matching
from jaxdeblur.inverse import merge
from jaxdeblur.optics import Measurements, StackedBlur, resized
from tests.scenes import observe, psnr, scene

PSFS = np.float32([resized(jaxdeblur.psf.motion(9, angle), (13, 13)) for angle in (0, 60, 120)])
SCENE = scene(108, 124)
FRAMES = np.stack([observe(SCENE, psf, seed=n)[0] for n, psf in enumerate(PSFS)])
SHARP = observe(SCENE, PSFS[0])[1]
INNER = np.s_[8:-8, 8:-8]


@functools.cache
def restored(method=None):
    return jaxdeblur.deblur_burst(FRAMES, PSFS, method=method).image


def test_the_stacked_solve_is_the_dense_one():
    rng, grid = np.random.default_rng(0), (8, 12)
    kernels, shares = rng.random((2, 1, 3, 3), np.float32) / 4.5, np.float32([0.3, 0.7])
    pixels, weight = rng.random((2, 1, *grid), np.float32), np.float32(rng.random((2, 1, *grid)) > 0.3)
    points = np.eye(96).reshape(96, *grid)
    rows = np.vstack([ndimage.convolve(points, kernel, mode="wrap").reshape(96, 96).T for kernel in kernels])
    weights = (shares[:, None, None, None] * weight).ravel()
    dense = np.linalg.solve(rows.T * weights @ rows + 0.05 * np.eye(96), rows.T @ (weights * pixels.ravel()))
    penalty = np.full((1, 8, 7), 0.05, np.float32)
    solved = StackedBlur(kernels, shares, grid).solve(Measurements(pixels, weight), 0 * penalty, penalty, pixels[0], 40)
    np.testing.assert_allclose(solved.planes.ravel(), dense, atol=1e-4)


def test_the_merged_picture_is_the_scene_through_the_merged_kernel():
    noises = np.full(3, 1e-4, np.float32)
    merged = merge(FRAMES[..., None], PSFS[:, None], noises, noises, np.float32(0.08), 24)
    expected = observe(SCENE, np.asarray(merged.kernel[..., 0]), noise=0)[0]
    assert np.std((merged.image[..., 0] - expected)[INNER]) == pytest.approx(0.01 / 3**0.5, rel=0.2)
    assert merged.coverage.min() > 0.9


def test_a_burst_beats_each_of_its_frames():
    alone = max(psnr(jaxdeblur.deblur(frame, psf).image, SHARP) for frame, psf in zip(FRAMES, PSFS, strict=True))
    assert psnr(restored(), SHARP) > alone + 2.5


@pytest.mark.slow
def test_jit_agrees_with_the_plain_call_and_every_frame_has_a_gradient():
    def loss(frames):
        image = jaxdeblur.deblur_burst(frames, PSFS, method="wiener").image
        return ((image - SHARP) ** 2).sum(), image

    gradient, image = jax.jit(jax.grad(loss, has_aux=True))(FRAMES)
    np.testing.assert_allclose(image, restored("wiener"), atol=2e-3)
    assert np.all(np.abs(gradient).sum((1, 2)) > 1)


def test_frames_may_be_moved_and_exposed_otherwise():
    moved = observe(scene(108, 124, top=184, left=325), PSFS[1], seed=1)[0]
    result = jaxdeblur.deblur_burst([FRAMES[0], 0.6 * moved, np.minimum(1.8 * FRAMES[2], 1)], PSFS)
    assert psnr(result.image, SHARP, INNER) > psnr(restored(), SHARP, INNER) - 1.5


def test_a_thing_that_moved_leaves_no_ghost():
    other, place = SCENE.copy(), np.s_[34:58, 44:68]
    other[40:64, 50:74] = 0.95
    result = jaxdeblur.deblur_burst([FRAMES[0], observe(other, PSFS[1], seed=1)[0], FRAMES[2]], PSFS)
    # The thing is 0.5 brighter than what it hides.
    assert np.abs(ndimage.uniform_filter(result.image - SHARP, 7)[place]).max() < 0.015
    assert psnr(result.image, SHARP, place) > psnr(FRAMES[0], SHARP, place) + 3


@pytest.mark.parametrize("place", [0, 2])
def test_a_frame_of_another_scene_is_left_out_and_named(place):
    stranger = observe(scene(108, 124, top=30, left=40), PSFS[0])[0]
    result = jaxdeblur.deblur_burst(np.insert(FRAMES, place, stranger, 0), np.insert(PSFS, place, PSFS[0], 0))
    assert result.notes == (f"Frame {place} was left out: it is of another scene.",)
    np.testing.assert_array_equal(result.image, restored())


def test_registration_finds_a_turn_and_a_shift():
    picture, turn = scene(300, 360), np.array([[0.9994, -0.035, 21.5], [0.035, 0.9994, -14.2], [0, 0, 1]])
    found = matching.register(np.nan_to_num(matching.warped(picture, turn, (300, 360)), nan=0.4), picture)
    assert matching.Registration(np.linalg.inv(turn) @ found.homography, 1).largest_move((300, 360)) < 0.5


@pytest.mark.slow
def test_without_psfs_a_burst_beats_its_frames():
    kernels = [resized(jaxdeblur.psf.shake(np.random.default_rng(n), 13), (13, 13)) for n in range(3)]
    frames, (sharp, *_) = zip(*(observe(scene(212, 212), k, seed=n) for n, k in enumerate(kernels)), strict=True)

    def score(image):
        shift = registration.phase_cross_correlation(sharp[INNER], image[INNER], upsample_factor=8, normalization=None)
        return psnr(ndimage.shift(image, shift[0], mode="nearest"), sharp, INNER)

    result = jaxdeblur.deblur_burst(frames)
    assert score(result.image) > max(score(jaxdeblur.deblur(frame).image) for frame in frames) + 1
    assert [use.note for use in result.examples] == ["used"] * 3


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (FRAMES[:1], {}, "2 to 100 frames"),
        ([FRAMES[0]] * 101, {}, "2 to 100 frames"),
        (FRAMES[0], {}, "list of pictures"),
        ([FRAMES[0], FRAMES[1, 1:]], {}, "frame 1 is"),
        (FRAMES, {"psfs": PSFS[:2]}, "each of the 3 frames"),
        (FRAMES, {"noise": [1, 2]}, "each of the 3 frames"),
    ],
)
def test_a_bad_burst_is_refused(frames, options, message):
    with pytest.raises(ValueError, match=message):
        jaxdeblur.deblur_burst(frames, **options)


def test_numpy_frames_work_with_traced_psfs():
    shape = jax.eval_shape(lambda psfs: jaxdeblur.deblur_burst(FRAMES, psfs, method="wiener").image, PSFS).shape
    assert shape == FRAMES.shape[1:]


@pytest.mark.slow
def test_without_psfs_two_strangers_give_the_first_alone():
    kernel = resized(jaxdeblur.psf.shake(np.random.default_rng(0), 13), (13, 13))
    frames = [observe(scene(212, 212, **place), kernel)[0] for place in ({}, {"top": 10, "left": 10})]
    assert [use.note for use in jaxdeblur.deblur_burst(frames).examples] == ["used", "it is of another scene"]
