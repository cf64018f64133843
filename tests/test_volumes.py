"""Stacks restored in 3-D. They are blurred by SciPy, and lit from beyond their faces."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from scipy import ndimage

import jaxdeblur
from jaxdeblur.pipeline import _volumes
from tests.scenes import psnr

PSF = jaxdeblur.psf.microscope((0.3, 0.1, 0.1), na=1.3, wavelength=0.52, shape=(8, 12, 12))
FRAME, OFFSET = np.s_[4:-4, 8:-8, 8:-8], 100


def ball(centre, radius):
    places = np.indices((30, 72, 72)) - np.reshape(centre, (3, 1, 1, 1))
    return np.clip(radius - np.sqrt((2 * places[0]) ** 2 + places[1] ** 2 + places[2] ** 2), 0, 1)


@functools.cache
def stack(plain=False):
    rng, scene = np.random.default_rng(0), ball((15, 30, 30), 15)
    if not plain:
        points = (rng.random(scene.shape) < 4e-4) * rng.uniform(20, 60, scene.shape)
        scene = 0.4 * scene + ball((12, 50, 48), 11) - ball((12, 50, 48), 8) + ndimage.gaussian_filter(points, 1)
    light = scipy.signal.fftconvolve(scene, PSF, "same")[FRAME].clip(0)
    exposure = 150 / light.max()
    counts = rng.poisson(exposure * light) + 1.5 * rng.standard_normal(light.shape) + OFFSET
    return np.float32(counts.round()), exposure * scene[FRAME] + OFFSET


def restore(volume, psf=PSF, **options):
    return jaxdeblur.deblur(volume, psf, **{"axes": "ZYX"} | options)


def plain_richardson_lucy(counts, psf):
    """Every iterate, on a scene that is larger than the frame by the whole PSF."""
    flipped, frame = np.flip(psf), tuple(slice(n // 2, -(n // 2)) for n in psf.shape)
    reach = scipy.signal.fftconvolve(np.ones_like(counts), flipped)
    scene = np.full(reach.shape, counts.mean())
    while True:
        ratio = counts / scipy.signal.fftconvolve(scene, psf, "valid")
        scene = scene * np.where(reach > 1e-3, scipy.signal.fftconvolve(ratio, flipped) / reach.clip(1e-3), 1)
        yield scene[frame]


@functools.cache
def best_of_richardson_lucy():
    counts, truth = stack()
    iterates = plain_richardson_lucy(np.float64(counts - OFFSET).clip(1e-3), PSF)
    return max(psnr(next(iterates) + OFFSET, truth) for _ in range(150))


def test_the_default_beats_richardson_lucy_at_its_best_and_keeps_the_light():
    counts, truth = stack()
    result = restore(counts)
    assert psnr(result.image, truth) > best_of_richardson_lucy() + 1
    assert (result.image - OFFSET).sum() == pytest.approx((truth - OFFSET).sum(), rel=0.05)
    assert result.noise_model.gain == pytest.approx(1, rel=0.15)
    assert result.image.min() >= result.noise_model.offset - 1e-3 > OFFSET - 5


def test_a_network_cannot_run_more_stages_than_it_has():
    assert len(jaxdeblur.UnrolledVolume(stages=2).network.stages.coupling) == 2
    with pytest.raises(ValueError, match="1 to 7 stages"):
        jaxdeblur.UnrolledVolume(stages=8)


def test_a_psf_between_two_planes_gets_a_note():
    stack, kernel = np.random.default_rng(0).random((8, 16, 16)), np.zeros((4, 3, 3))
    kernel[1:3, 1, 1] = 1
    for psf, count in (kernel, 1), (jaxdeblur.psf.centred(kernel), 0):
        assert len(jaxdeblur.deblur(stack, psf, axes="ZYX", method="wiener").notes) == count


def test_each_channel_may_have_its_noise_and_a_network_for_pictures_is_refused():
    stack, kernel = np.random.default_rng(0).random((2, 8, 16, 16)), np.ones((3, 3, 3))
    result = jaxdeblur.deblur(stack, kernel, axes="CZYX", noise=[0.1, 0.2], method="wiener")
    assert result.noise == pytest.approx([0.1, 0.2])
    own = jaxdeblur.Unrolled(jax.tree.map(lambda leaf: 2 * leaf, jaxdeblur.Unrolled().network))
    with pytest.raises(ValueError, match="only in 2-D"):
        jaxdeblur.deblur(stack[0], kernel, axes="ZYX", method=own)


def test_richardson_lucy_prints_no_lattice_under_a_narrow_psf():
    rng, kernel = np.random.default_rng(0), jaxdeblur.psf.gaussian(0.25)
    light = 1000 + 9000 * rng.random((64, 64))
    restored = jaxdeblur.deblur(light, kernel, noise=1.0, method="richardson-lucy", find_foreign=False).image
    assert np.abs(restored / light - 1).max() < 0.05


def test_a_plain_specimen_stays_plain():
    counts, truth = stack(plain=True)
    inside = ndimage.binary_erosion(truth == truth.max(), iterations=2)
    restored = restore(counts).image[inside] - OFFSET
    assert restored.mean() == pytest.approx(truth.max() - OFFSET, rel=0.1)
    assert restored.max() < 1.25 * restored.mean()


@pytest.mark.parametrize(("method", "gain"), [("wiener", 0.8), ("tv", 1.5)])
def test_the_simple_methods_remove_haze(method, gain):
    counts, truth = stack()
    assert psnr(restore(counts, method=method).image, truth) > psnr(counts, truth) + gain


def test_richardson_lucy_stops_near_its_best():
    counts, truth = stack()
    assert psnr(restore(counts, method="richardson-lucy").image, truth) > best_of_richardson_lucy() - 0.6


@pytest.mark.parametrize("shape", [(20, 24), (9, 12, 14)])
def test_plain_richardson_lucy_is_the_textbooks(shape):
    rng = np.random.default_rng(0)
    counts, psf = rng.uniform(0.5, 1.5, shape), rng.random((5,) * len(shape))
    psf /= psf.sum()
    iterates = plain_richardson_lucy(counts, psf)
    expected = [next(iterates) for _ in range(6)][-1]
    given = jaxdeblur.VolumePSF(psf) if len(shape) == 3 else psf
    observation = jaxdeblur.Observation(counts, given, noise=0.001, black=0.0)
    np.testing.assert_allclose(jaxdeblur.RichardsonLucy(6, accelerated=False)(observation).image, expected, rtol=2e-3)


def test_the_data_step_is_the_dense_solve_in_3d(x64):
    rng = np.random.default_rng(0)
    psf = jaxdeblur.VolumePSF(rng.random((3, 2, 3)))
    observation = jaxdeblur.Observation(rng.random((4, 5, 6)), psf, weight=rng.random((4, 5, 6)), noise=0.01)
    grid, mean = observation.grid, rng.random((1, *observation.grid))
    columns = [ndimage.convolve(one.reshape(grid), psf.kernel, mode="wrap") for one in np.eye(mean.size)]
    blur, weight = np.reshape(columns, (mean.size, -1)).T / psf.kernel.sum(), np.ravel(observation.weight)
    normal = blur.T @ (weight[:, None] * blur) + 0.05 * np.eye(mean.size)
    expected = np.linalg.solve(normal, blur.T @ (weight * np.ravel(observation.pixels)) + 0.05 * mean.ravel())
    np.testing.assert_allclose(
        jaxdeblur.data_step(observation, mean, 0.05, iterations=60).planes.ravel(), expected, 1e-6
    )


def test_channels_and_time_points_go_one_by_one_each_with_its_psf():
    counts, _ = stack()
    psfs = np.stack([PSF, PSF**1.3], -1)
    series = np.stack([np.stack([counts, counts[::-1]], 1), np.stack([2 * counts, counts], 1)])
    restored = restore(series, psfs, axes="TZCYX", method="wiener").image
    for time, channel in np.ndindex(2, 2):
        alone = restore(series[time, :, channel], psfs[..., channel], method="wiener").image
        np.testing.assert_array_equal(restored[time, :, channel], alone)


def test_units_do_not_matter():
    counts, _ = stack()
    np.testing.assert_allclose(restore(4 * counts + 64).image, 4 * restore(counts).image + 64, rtol=2e-3)


def test_a_hot_pixel_and_missing_voxels_leave_no_mark():
    counts, truth = stack()
    spoiled = counts.copy()
    spoiled[:, 20, 40], spoiled[9, 30:33, 10:13] = 3000, np.nan
    assert psnr(restore(spoiled).image, truth) > psnr(restore(counts).image, truth) - 0.2


def test_tiles_leave_no_seam(monkeypatch):
    counts, truth = (np.concatenate([volume, volume[..., ::-1]], 2) for volume in stack())
    whole, ticks = restore(counts).image, []
    monkeypatch.setattr(_volumes, "_MOST_VOXELS", 200_000)
    tiled = restore(counts, progress=lambda *tick: ticks.append(tick)).image
    assert ticks[-1] == (2, 2)
    assert psnr(tiled, truth) > psnr(whole, truth) - 0.1
    assert np.abs(np.diff(tiled - whole, axis=2)).mean((0, 1)).max() < 0.1 * np.abs(np.diff(whole, axis=2)).mean()


@pytest.mark.parametrize("seed", range(8))
def test_tiles_cover_any_volume_with_weights_that_sum_to_one(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(_volumes, "_MOST_VOXELS", 300_000)
    shape, margins = (tuple(rng.integers(*bounds, 3).tolist()) for bounds in ((1, 170), (0, 20)))
    boxes, total = _volumes.plan_boxes(shape, margins), np.zeros(shape)
    for box in boxes:
        total[box] += _volumes._share(box, boxes, shape)
    assert len({total[box].shape for box in boxes}) == 1
    np.testing.assert_allclose(total, 1, atol=1e-5)


@pytest.mark.slow
def test_a_traced_call_agrees_with_the_plain_one_and_has_a_gradient():
    volumes = np.stack([stack()[0], stack(plain=True)[0]])[:, 6:14, 10:42, 10:42]

    def restored(volume, psf):
        return restore(volume, psf, find_foreign=False).image

    def with_gradient(volume):
        image, pull_back = jax.vjp(lambda psf: restored(volume, psf), jnp.asarray(PSF))
        return image, pull_back(image)[0]

    images, gradients = jax.jit(jax.vmap(with_gradient))(volumes)
    assert psnr(images[1] / 150, restored(volumes[1], PSF) / 150) > 55
    assert np.isfinite(gradients).all()
    assert np.abs(gradients).max() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "epll"}, "only in 2-D"),
        ({"response": "srgb"}, "linear light"),
        ({"psf": np.fft.ifftshift(PSF)}, "fftshift"),
        ({"psf": np.stack([PSF] * 3, -1)}, r"needs \(z, y, x\)"),
        ({"psf": 0 * PSF}, "sums to zero"),
        ({"psf": jaxdeblur.VolumePSF(PSF), "axes": "TYX"}, "Z axis"),
    ],
)
def test_what_cannot_be_done_in_3d_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        restore(stack()[0], **options)
