"""`region` and `strength` with a given PSF. tests/estimation/test_photos.py has them without one."""

import jax
import numpy as np
import pytest

import jaxdeblur
from tests.scenes import SHAKE, observe, psnr, scene

BLURRY, SHARP = observe(scene())
REGION = np.s_[10:50, 30:]


def restored(image=BLURRY, **options):
    return jaxdeblur.deblur(image, SHAKE, method="wiener", find_foreign=False, **options).image


def test_strength_runs_from_the_input_to_the_default_and_on_to_crisper():
    none, half, default, most = (restored(strength=strength) for strength in (0, 0.5, 1, 2))
    np.testing.assert_array_equal(none, BLURRY)
    np.testing.assert_array_equal(default, restored())
    np.testing.assert_allclose(half, (BLURRY + default) / 2, atol=1e-6)
    assert np.abs(np.diff(most)).mean() > 1.2 * np.abs(np.diff(default)).mean()
    assert psnr(most, SHARP) > psnr(BLURRY, SHARP)


def test_only_a_region_changes_and_it_fades_in():
    image, outside = restored(region=REGION), np.ones(BLURRY.shape, bool)
    outside[REGION] = False
    np.testing.assert_array_equal(image[outside], BLURRY[outside])
    assert psnr(image, SHARP, np.s_[18:42, 38:]) > psnr(restored(), SHARP, np.s_[18:42, 38:]) - 0.5
    change = np.abs(image - BLURRY)
    assert max(change[10].max(), change[49].max(), change[:, 30].max()) < 0.01


def test_a_region_takes_its_part_of_a_mask():
    stained, mask = BLURRY.copy(), np.ones(BLURRY.shape, bool)
    stained[28:32, 50:54], mask[28:32, 50:54] = 5, False
    assert restored(stained, region=REGION, mask=mask, noise=0.01 + 0 * BLURRY).max() < 1.5


def test_both_work_under_jit_and_a_strength_can_be_traced():
    traced = jax.jit(lambda image, strength: restored(image, region=REGION, strength=strength))(BLURRY, 1.5)
    np.testing.assert_allclose(traced, restored(region=REGION, strength=1.5), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strength": 2.5}, "from 0"),
        ({"strength": np.nan}, "from 0"),
        ({"region": (10, 20, 30, 40)}, "slices of rows"),
        ({"region": np.s_[::2, :]}, "slices of rows"),
        ({"region": np.s_[0.1:0.5, :]}, "slices of rows"),
        ({"region": np.s_[500:600, :]}, "holds no pixel"),
        ({"kind": "shake"}, '"motion" or "focus"'),
        ({"kind": "focus"}, "PSF is unknown"),
    ],
)
def test_wrong_controls_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        restored(**options)
