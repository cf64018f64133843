import functools

import jax
import numpy as np
import pytest
from scipy import special

from jaxdeblur import psf
from jaxdeblur.optics import resized


def spot(shape, voxel, sigma, centre=0.0):
    """A Gaussian's light in each voxel."""
    edges = [(np.arange(n + 1) - n // 2 - 0.5) * size - centre for n, size in zip(shape, voxel, strict=True)]
    return functools.reduce(np.multiply.outer, [np.diff(special.ndtr(each / sigma)) for each in edges])


@pytest.mark.parametrize("beta", [1.001, 2.5, 4.765, 1e6])
def test_a_moffat_falls_to_half_at_half_its_width(beta):
    kernel = psf.moffat(6, beta)
    middle = len(kernel) // 2
    assert kernel.dtype == np.float32
    assert kernel.sum() == pytest.approx(1)
    assert kernel[middle, middle + 3] / kernel[middle, middle] == pytest.approx(0.5, rel=1e-5)


def test_a_moffat_holds_nearly_all_of_its_light():
    alpha = 2 / np.sqrt(2**0.4 - 1)
    assert psf.moffat(4).max() == pytest.approx(1.5 / (np.pi * alpha**2), rel=0.005)


@pytest.mark.parametrize(("fwhm", "beta", "message"), [(0, 2.5, "fwhm"), (np.nan, 2.5, "fwhm"), (3, 1, "beta")])
def test_a_bad_moffat_is_refused(fwhm, beta, message):
    with pytest.raises(ValueError, match=message):
        psf.moffat(fwhm, beta)


@pytest.mark.parametrize(
    ("shape", "voxel", "to_voxel"),
    [((21, 21), (1, 1), (0.6, 0.95)), ((20, 24), (1, 1), (2, 1.37)), ((15, 31, 31), (1.2, 0.5, 0.5), (0.7, 1.1, 1.1))],
)
def test_resampling_gives_what_the_other_voxels_would_have_measured(shape, voxel, to_voxel):
    result = psf.resampled(7 * spot(shape, voxel, 1.4, 0.3), voxel, to_voxel)
    assert result.dtype == np.float32
    assert result.min() >= 0
    assert all(side % 2 for side in result.shape)
    np.testing.assert_allclose(result, spot(result.shape, to_voxel, 1.4, 0.3), atol=3e-3 * result.max())


def test_resampling_to_the_same_voxels_changes_nothing():
    kernel = psf.motion(9, 30)
    np.testing.assert_allclose(psf.resampled(kernel, (0.1, 0.1), np.float32([0.1, 0.1])), kernel, atol=1e-6)


def test_resampling_by_three_is_binning_and_keeps_negative_noise():
    kernel = spot((9, 15), (1, 1), 1.0) + 0.002 * np.random.default_rng(0).standard_normal((9, 15))
    expected = psf.cleaned(kernel).reshape(3, 3, 5, 3).sum((1, 3))
    assert expected.min() < 0
    np.testing.assert_allclose(resized(psf.resampled(kernel, (1, 1), (3, 3)), (3, 5)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("value", "voxel", "message"),
    [(1, (1, 1, 1), "each axis"), (1, (1, -1), "positive"), (1, (1000, 1000), "one unit"), (np.nan, (1, 1), "finite")],
)
def test_bad_resampling_is_refused(value, voxel, message):
    with pytest.raises(ValueError, match=message):
        psf.resampled(np.full((5, 5), value), voxel, (1, 1))


def test_a_cleaned_psf_has_lost_its_floor_whether_traced_or_not():
    kernel = np.pad(psf.disc(2), ((3, 3), (4, 4)))
    for clean in psf.cleaned, jax.jit(psf.cleaned):
        np.testing.assert_allclose(clean(7 * kernel + 0.5), kernel, atol=1e-6)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_cameras_offset_does_not_widen_a_resampled_psf(dimensions):
    bead = spot((25,) * dimensions, (1,) * dimensions, 2)
    clean, raised = (
        psf.resampled(bead + floor, (1,) * dimensions, (1.7,) * dimensions) for floor in (0, bead.max() / 10)
    )
    np.testing.assert_allclose(raised, clean, atol=1e-3 * clean.max())
