import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal

import jaxdeblur
from jaxdeblur import Observation, PSFGrid, data_step, psf
from jaxdeblur.optics import Measurements, UniformBlur, gradient_power, to_spectrum


@pytest.mark.parametrize("shape", [(3, 3), (4, 6), (1, 5), (5, 2, 3)])
def test_blur_is_valid_convolution(shape, x64):
    rng = np.random.default_rng(0)
    scene, kernel = rng.random((13, 11, 3)), rng.random(shape)
    planes = np.atleast_3d(kernel / kernel.sum((0, 1)))
    expected = scipy.signal.fftconvolve(scene, planes, "valid", axes=(0, 1))
    np.testing.assert_allclose(jaxdeblur.blur(scene, kernel), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 5), (4, 6)])
def test_a_point_at_the_centre_moves_nothing(shape):
    scene, kernel = np.random.default_rng(0).random((9, 10)), np.zeros(shape)
    kernel[shape[0] // 2, shape[1] // 2] = 1
    np.testing.assert_allclose(jaxdeblur.blur(scene, kernel), jaxdeblur.crop_like(scene, kernel), atol=1e-6)


@pytest.mark.parametrize("varying", [False, True])
def test_the_adjoints_are_transposes(varying, x64):
    rng = np.random.default_rng(1)
    kernel = PSFGrid(rng.random((2, 3, 4, 3))) if varying else rng.random((4, 3))
    scene, picture = rng.random((12, 14)), rng.random((9, 12))
    forward = np.vdot(jaxdeblur.blur(scene, kernel), picture)
    assert forward == pytest.approx(np.vdot(scene, jaxdeblur.blur_adjoint(picture, kernel)), rel=1e-12)
    operator = Observation(picture, kernel, noise=0.1).blur
    left, right = rng.random((2, 1, 12, 16))
    assert np.vdot(operator(left), right) == pytest.approx(np.vdot(left, operator.adjoint(right)), rel=1e-12)


def test_a_grid_shows_each_kernel_at_its_cells_centre():
    kernels = np.random.default_rng(2).random((2, 2, 3, 3)).astype(np.float32)
    scene = np.zeros((20, 20), np.float32)
    scene[5, 14] = 1
    expected = kernels[0, 1] / kernels[0, 1].sum()
    np.testing.assert_allclose(jaxdeblur.blur(scene, PSFGrid(kernels))[3:6, 12:15], expected, atol=1e-6)


@pytest.mark.parametrize("varying", [False, True])
def test_the_data_step_matches_a_dense_solve(varying, x64):
    rng = np.random.default_rng(3)
    kernel = PSFGrid(rng.random((2, 2, 4, 3))) if varying else rng.random((4, 3))
    weight = rng.choice([0, 0.1, 0.6, 1], (9, 10))
    observation = Observation(rng.random((9, 10)), kernel, weight=weight, noise=0.1)
    grid, size = observation.grid, observation.pixels.size
    mean, penalty = rng.random((1, *grid)), 0.01 + 0.05 * np.asarray(gradient_power(grid, np.float64))
    identity = np.eye(size).reshape(size, 1, *grid)
    blur = np.asarray(jax.vmap(observation.blur)(identity)).reshape(size, size).T
    prior = np.fft.irfft2(np.fft.rfft2(identity) * penalty).reshape(size, size)
    weighted = blur.T * np.ravel(observation.weight)
    expected = np.linalg.solve(weighted @ blur + prior, weighted @ np.ravel(observation.pixels) + prior @ mean.ravel())
    solved = data_step(observation, mean, penalty, iterations=80).planes
    np.testing.assert_allclose(np.ravel(solved), expected, atol=1e-10)


def moments(kernel):
    offsets = np.indices(kernel.shape).reshape(2, -1) - np.array(kernel.shape)[:, None] // 2
    return offsets @ kernel.ravel(), np.cov(offsets, aweights=np.maximum(kernel.ravel(), 0), bias=True)


def test_the_shapes_have_their_moments():
    for kernel, variance in (psf.gaussian(2), 4), (psf.disc(6), 9 + 1 / 12):
        centre, spread = moments(kernel)
        assert kernel.sum() == pytest.approx(1)
        np.testing.assert_allclose(centre, 0, atol=1e-5)
        np.testing.assert_allclose(spread, variance * np.eye(2), atol=0.03)
    spread = moments(psf.motion(21, 45))[1]
    assert spread[0, 1] == pytest.approx(-(20**2) / 24, rel=0.02)
    np.testing.assert_array_equal(psf.shake(jax.random.key(1), 15), psf.shake(jax.random.PRNGKey(1), 15))
    assert psf.shake(jax.random.key(1), 16).shape == (16, 16)


@pytest.mark.parametrize("make", [psf.gaussian, psf.disc, psf.motion])
@pytest.mark.parametrize("value", [0, -1, np.nan, 1e6])
def test_impossible_shapes_are_refused(make, value):
    with pytest.raises(ValueError, match="must be positive"):
        make(value)


@pytest.mark.parametrize("oversample", [1, 3])
def test_a_measured_bead_gives_its_psf(oversample):
    rows, columns = np.indices((60 * oversample,) * 2) / oversample
    bead = 3000 * np.exp(-((rows - 24.3) ** 2 + (columns - 35.6) ** 2) / 8)
    other = 900 * np.exp(-((rows - 50) ** 2 + (columns - 9) ** 2) / 8)
    kernel = psf.from_measurement(np.random.default_rng(0).normal(100 + bead + other, 2), oversample)
    centre, spread = moments(kernel)
    np.testing.assert_allclose(centre, 0, atol=0.03)
    np.testing.assert_allclose(spread, 4 * np.eye(2), atol=0.3)


def test_a_volume_is_blurred_and_solved_like_a_picture(x64):
    rng, grid = np.random.default_rng(4), (4, 6, 5)
    kernel, (pixels, mean), weight = (
        rng.random((3, 3, 3)),
        rng.random((2, 1, *grid)),
        rng.choice([0, 0.4, 1], (1, *grid)),
    )
    operator = UniformBlur(jnp.asarray(kernel[None] / kernel.sum()), grid)
    identity = np.eye(pixels.size).reshape(-1, *grid)
    blur = np.array([scipy.ndimage.convolve(point, kernel / kernel.sum(), mode="wrap").ravel() for point in identity]).T
    np.testing.assert_allclose(np.ravel(operator(jnp.asarray(pixels))), blur @ pixels.ravel(), atol=1e-12)
    weighted = blur.T * weight.ravel()
    expected = np.linalg.solve(
        weighted @ blur + 0.05 * np.eye(pixels.size), weighted @ pixels.ravel() + 0.05 * mean.ravel()
    )
    data = Measurements(jnp.asarray(pixels), jnp.asarray(weight))
    solved = operator.solve(data, to_spectrum(jnp.asarray(mean), 3), jnp.full((1, 1, 1, 1), 0.05), data.pixels, 60)
    np.testing.assert_allclose(np.ravel(solved.planes), expected, atol=1e-9)


@pytest.mark.parametrize("function", [jaxdeblur.blur, jaxdeblur.blur_adjoint, jaxdeblur.crop_like])
@pytest.mark.parametrize(("shape", "remedy"), [((20,), "one row"), ((2, 20, 20, 3), "vmap")])
def test_what_is_not_a_picture_is_refused(function, shape, remedy):
    with pytest.raises(ValueError, match=remedy):
        function(np.ones(shape), psf.disc(1))
