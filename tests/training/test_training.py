import equinox as eqx
import jax
import numpy as np
import pytest
import scipy.signal

import jaxdeblur
from jaxdeblur import training
from jaxdeblur.training import _loop
from jaxdeblur.training._photos import shoot
from jaxdeblur.training._samples import draw_sample
from tests.scenes import SHAKE, motorcycle, observe, psnr, scene

PICTURES = [motorcycle()[1]]


def test_samples_are_finite_and_their_psfs_sum_to_one():
    rng = np.random.default_rng(0)
    for number in range(300):
        sample = draw_sample(rng, PICTURES, 64, 1 + 2 * (number % 2), 31)
        assert all(np.isfinite(field).all() for field in jax.tree.leaves(sample._replace(black=0)))
        assert sample.psf.sum() == pytest.approx(1, abs=1e-4)
        assert 0 <= sample.weight.min() <= sample.weight.max() <= 1


@pytest.mark.slow
def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(_loop, "CHECKPOINT_SECONDS", 0)
    start = jaxdeblur.GradNetParameters(stages=2, size=3)
    settings, steps = {"greedy_steps": 2, "joint_steps": 3, "start": start}, []

    def kill(done, total, loss):
        if done == 5:
            raise KeyboardInterrupt

    unbroken = training.train_gradnet(PICTURES, **settings)
    with pytest.raises(KeyboardInterrupt):
        training.train_gradnet(PICTURES, checkpoints=tmp_path, progress=kill, **settings)
    resumed = training.train_gradnet(
        PICTURES, checkpoints=tmp_path, progress=lambda done, *_: steps.append(done), **settings
    )
    assert steps == [6, 7]
    assert eqx.tree_equal(resumed, unbroken)
    assert not eqx.tree_equal(resumed, jax.device_get(start))
    with pytest.raises(ValueError, match="another run"):
        training.train_gradnet(PICTURES, checkpoints=tmp_path, seed=1, **settings)
    with pytest.raises(ValueError, match="another run"):
        training.train_gradnet(PICTURES, checkpoints=tmp_path, **settings | {"start": unbroken})


def test_training_improves_a_small_unrolled_network():
    start = jaxdeblur.UnrolledNetwork(key=jax.random.key(0), stages=3, widths=(8, 8), depths=(0, 1, 0))
    trained = training.train_unrolled(PICTURES, steps=6, start=start, rate=0.02)
    blurry, sharp = observe(scene(), noise=0.04)
    before, after = (jaxdeblur.deblur(blurry, SHAKE, method=jaxdeblur.Unrolled(n)).image for n in (start, trained))
    assert psnr(after, sharp) > psnr(before, sharp) + 0.05


@pytest.mark.slow
def test_a_trained_pyramid_prior_restores_grey_and_colour():
    prior = training.train_gmm(PICTURES, jaxdeblur.PatchShape(5, 2), components=16, patches=30_000, steps=8)
    for colour in False, True:
        blurry, sharp = observe(scene(colour=colour))
        restored = jaxdeblur.deblur(blurry, SHAKE, method=jaxdeblur.EPLL(prior, stride=2)).image
        # A mixture must beat one Gaussian.
        assert psnr(restored, sharp) > psnr(jaxdeblur.deblur(blurry, SHAKE, method="wiener").image, sharp)


def test_a_synthetic_photo_is_its_scene_through_its_kernel():
    rng, errors = np.random.default_rng(0), []
    for _ in range(150):
        shot = shoot(rng, PICTURES, 64, 12, blurred=True)
        assert all(0 <= picture.min() <= picture.max() <= 1 + 1e-6 for picture in (shot.photo, shot.sharp))
        if shot.linear and shot.sharp.max() < 0.99 and not shot.sizes[..., :2].std((0, 1)).round(3).any():
            blurred = scipy.signal.fftconvolve(shot.sharp, shot.kernel[..., None], "same", axes=(0, 1))
            errors.append(psnr(blurred, shot.photo, np.s_[20:-20, 20:-20]))
    assert len(errors) > 5
    assert np.median(errors) > 37
