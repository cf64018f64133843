import functools

import cv2
import numpy as np
import pytest
from skimage import data

import jaxdeblur
from tests.scenes import motorcycle, observe, psnr, scene, slow_but

KERNEL = jaxdeblur.psf.shake(np.random.default_rng(5), 19)
SCENE = scene(192, 192, top=150, left=280)
BLURRY, SHARP = observe(SCENE, KERNEL, noise=0.02)
OTHER_VIEW = motorcycle()[1][100:400, 180:520]
STRANGER = data.astronaut()[:300, 100:400]


@functools.cache
def alone(method=None):
    return psnr(jaxdeblur.deblur(BLURRY, KERNEL, method=method).image, SHARP)


def gain(examples, method=None):
    result = jaxdeblur.deblur(BLURRY, KERNEL, examples=examples, method=method)
    return psnr(result.image, SHARP) - alone(method), result.examples


def test_another_view_helps_whatever_its_angle_size_exposure_and_cast():
    turned = cv2.warpAffine(OTHER_VIEW, cv2.getRotationMatrix2D((120, 150), 25, 1.3), (480, 420), flags=cv2.INTER_CUBIC)
    better, (use,) = gain([np.uint16(np.clip(turned, 0, 1) ** 0.7 * [9000, 7000, 5000])])
    assert better > 0.8
    assert use.coverage > 0.5


def test_the_useful_example_is_found_among_many():
    rng = np.random.default_rng(0)
    others = [np.rot90(STRANGER[rng.integers(50) :, rng.integers(50) :], n) for n in range(12)]
    better, uses = gain([*others[:9], OTHER_VIEW, *others[9:]])
    assert better > 1
    assert [use.index for use in uses if use.coverage] == [9]


USELESS = {
    "another scene": STRANGER,
    "blank": np.zeros((80, 90)),
    "tiny": np.eye(5),
    "the input": BLURRY,
    "blurrier": observe(SCENE, jaxdeblur.psf.disc(6))[0],
    "as blurry": observe(SCENE, KERNEL.T, noise=0.02, seed=1)[0],
    "noisier": observe(SCENE, KERNEL, noise=0.08, seed=2)[0],
}


@pytest.mark.parametrize("method", slow_but(["unrolled"], ["unrolled", "local-epll"]))
@pytest.mark.parametrize("name", USELESS)
def test_a_useless_example_does_no_harm(name, method):
    better, (use,) = gain([USELESS[name]], method)
    assert better > -0.05
    assert name != "the input" or (use.coverage, use.note) == (0, "it is the input itself")


@pytest.mark.parametrize("method", [None, "local-epll"])
def test_what_is_only_in_the_example_does_not_appear(method):
    def signed(text):
        picture = np.uint8(255 * SCENE)
        picture[30:70, 30:150] = 220
        return cv2.putText(picture, text, (36, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 30, 2) / np.float32(255)

    truth, example = signed("EXIT 38"), signed("EXAM 83")
    example[120:140, 100:120] = 1 - np.indices((20, 20)).sum(0) // 3 % 2
    blurry, _ = observe(truth, KERNEL, noise=0.02)
    result = jaxdeblur.deblur(blurry, KERNEL, examples=[example], method=method)
    assert result.examples[0].coverage > 0.5
    foreign = jaxdeblur.crop_like(example - truth, KERNEL)
    moved = result.image - jaxdeblur.deblur(blurry, KERNEL, method=method).image
    for region in np.s_[:80], np.s_[80:]:
        assert np.vdot(moved[region], foreign[region]) / np.sum(foreign[region] ** 2) < 0.05


def test_local_priors_help():
    assert gain([OTHER_VIEW], "local-epll")[0] > 1


@pytest.mark.slow
def test_the_papers_local_priors_tell_the_true_scene_from_another():
    solver = jaxdeblur.LocalEPLL.paper(width=5, stride=2, spacing=4, em_iterations=2)
    own, other = (
        jaxdeblur.deblur(BLURRY[:96, :96], KERNEL, examples=[e], method=solver).image for e in (SCENE, STRANGER)
    )
    assert psnr(own, SHARP[:96, :96]) > psnr(other, SHARP[:96, :96]) + 0.3


@pytest.mark.slow
def test_local_priors_work_in_colour_with_a_grid():
    blurry, sharp = observe(scene(82, 82, colour=True), KERNEL, noise=0.02)
    grid = jaxdeblur.PSFGrid(np.tile(KERNEL, (1, 2, 1, 1)))
    restored = jaxdeblur.deblur(blurry, grid, examples=[OTHER_VIEW], method="local-epll").image
    assert psnr(restored, sharp) > psnr(jaxdeblur.deblur(blurry, grid, method="epll").image, sharp)
