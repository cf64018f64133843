import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage
from skimage import restoration

import jaxdeblur
from jaxdeblur.optics import local_mean
from tests.scenes import SHAKE, observe, psnr, scene

BLURRY, SHARP = observe(scene())


class Shrinkage(eqx.Module):
    threshold: jax.Array

    def __call__(self, image, sigma):
        detail = image - local_mean(image[None], 3)[0]
        return image - jnp.clip(detail, -self.threshold * sigma, self.threshold * sigma)


def restored(method, picture=BLURRY):
    return jaxdeblur.deblur(picture, SHAKE, method=method).image


def test_a_numpy_denoiser_restores_as_well_as_the_same_prior_does():
    score = psnr(restored(lambda image, sigma: restoration.denoise_tv_chambolle(image, weight=0.5 * sigma)), SHARP)
    assert score > psnr(restored("tv"), SHARP) - 0.7


def test_a_function_of_the_picture_alone_is_the_same_traced_or_not():
    traced = restored(lambda image: local_mean(image[None], 3)[0])
    np.testing.assert_allclose(traced, restored(lambda image: ndimage.uniform_filter(image, 3, mode="wrap")), atol=1e-3)
    assert psnr(traced, SHARP) > psnr(BLURRY, SHARP) + 1


def test_a_denoiser_gets_values_from_0_to_1_and_sigma_by_name():
    @dataclasses.dataclass
    class Recorder:
        calls: list

        def __call__(self, image, *, sigma, **options):
            self.calls.append((np.asarray(image).min(), np.asarray(image).max(), sigma))
            return np.asarray(image)

    restored(recorder := Recorder([]), BLURRY**6)
    low, high, levels = np.transpose(recorder.calls)
    assert (len(levels), low.min() > 0, high.max() < 1, levels.min() > 0) == (8, True, True, True)


def test_a_modules_parameters_get_gradients():
    observation = jaxdeblur.Observation(BLURRY - 0.5, SHAKE, noise=0.01)

    @jax.jit
    @jax.value_and_grad
    def error(threshold):
        return jnp.sum((jaxdeblur.PlugAndPlay(Shrinkage(threshold))(observation).image + 0.5 - SHARP) ** 2)

    low, middle, high = np.array([error(threshold) for threshold in np.float32([0.19, 0.2, 0.21])])
    assert middle[1] == pytest.approx((high[0] - low[0]) / 0.02, rel=0.05)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(ValueError, match="the denoiser was given shape"):
        restored(lambda image: image[1:])
    with pytest.raises(ValueError, match=r"as in Wiener\(\)"):
        restored(jaxdeblur.Wiener)
    with pytest.raises(ValueError, match="tree_serialise_leaves"):
        jaxdeblur.save(tmp_path / "model", jaxdeblur.PlugAndPlay(np.sin))
