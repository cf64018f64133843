import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

import jaxdeblur
from jaxdeblur.priors._bands import split
from tests.scenes import observe, psnr, scene

NETWORK = jaxdeblur.DirectNetwork.shipped()
run = eqx.filter_jit(jaxdeblur.DirectNetwork.__call__)


def blurred(kernel):
    return observe(scene(95 + len(kernel), 95 + len(kernel), colour=True), kernel, noise=0.005)


DEFOCUSED, SHARP = blurred(jaxdeblur.psf.disc(3))


def test_the_bands_are_differences_of_scipys_gaussians():
    planes = np.random.default_rng(0).random((6, 80, 80), np.float32)
    bands, inner = split(planes[:3], planes[3:]), np.s_[16:-16, 16:-16]
    expected = ndimage.gaussian_filter(planes[0], 1.3) - ndimage.gaussian_filter(planes[0], 2.4)
    np.testing.assert_allclose(bands.photo[2][inner], expected[inner], atol=1e-3)
    np.testing.assert_allclose(bands.change.sum(0), planes[3], atol=1e-5)


def test_it_sharpens_defocus_only_if_asked_to():
    asked, unasked = (run(NETWORK, DEFOCUSED, DEFOCUSED, focus=np.array(focus)).image for focus in (True, False))
    assert psnr(asked, SHARP) > psnr(DEFOCUSED, SHARP) + 0.5
    assert psnr(unasked, DEFOCUSED) > psnr(asked, DEFOCUSED) + 2


def test_it_keeps_a_right_restoration_and_drops_a_wrong_one():
    right, wrong = (jaxdeblur.deblur(DEFOCUSED, jaxdeblur.psf.disc(r), psf_error=0.2).image for r in (3, 4.4))
    kept, dropped = (run(NETWORK, DEFOCUSED, restored, focus=np.array(True)) for restored in (right, wrong))
    assert psnr(wrong, SHARP) < psnr(DEFOCUSED, SHARP) < psnr(dropped.image, SHARP)
    assert psnr(kept.image, SHARP) > psnr(DEFOCUSED, SHARP) + 3
    assert kept.judgement.kernel_gain.mean() > dropped.judgement.kernel_gain.mean() + 1


def test_it_reads_the_kind_and_size_of_a_blur():
    def read(photo):
        judgement = run(NETWORK, photo, photo, focus=np.array(True)).judgement
        return ("sharp", "moved", "defocused")[np.argmax(judgement.kinds.mean((0, 1)))], float(
            np.median(judgement.size)
        )

    assert read(DEFOCUSED) == ("defocused", pytest.approx(6, rel=0.35))
    assert read(blurred(jaxdeblur.psf.motion(11, 30))[0]) == ("moved", pytest.approx(11, rel=0.35))
    assert read(np.float32(SHARP))[0] == "sharp"


@pytest.mark.slow
def test_it_works_under_vmap_and_grad(x64):
    network = jaxdeblur.DirectNetwork(key=jax.random.key(0), widths=(4, 4, 4), depth=1)
    photos, direction = (np.random.default_rng(seed).random((2, 19, 21)) for seed in (0, 1))

    @jax.jit
    def loss(photos):
        return jnp.sum((jax.vmap(lambda photo: network(photo, photo**2).image)(photos) - photos) ** 2)

    difference = (loss(photos + 1e-7 * direction) - loss(photos - 1e-7 * direction)) / 2e-7
    assert float(np.sum(jax.grad(loss)(photos) * direction)) == pytest.approx(float(difference), rel=1e-4)


def test_a_saved_network_loads_whole(tmp_path):
    jaxdeblur.save(tmp_path / "direct", NETWORK)
    assert eqx.tree_equal(jaxdeblur.load(tmp_path / "direct"), NETWORK)


@pytest.mark.parametrize(("photo", "restoration"), [((8, 8, 2), (8, 8, 2)), ((8, 8), (8, 9)), ((8,), (8,))])
def test_wrong_shapes_are_refused(photo, restoration):
    with pytest.raises(ValueError, match="photo"):
        NETWORK(np.zeros(photo), np.zeros(restoration))
