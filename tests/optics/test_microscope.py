import doctest

import numpy as np
import pytest
from scipy import signal, special

from jaxdeblur import psf
from jaxdeblur.optics import _microscope, resized

OIL = {"na": 1.4, "wavelength": 0.52}


def assert_same(ours, expected, tolerance):
    np.testing.assert_allclose(ours / ours.max(), expected / expected.max(), atol=tolerance)


def dipoles(voxel, side, foci, *, na, wavelength, index=1.515, sample_index=1.515, depth=0.0):
    """Three dipoles' plane waves, refracted one by one and summed over a Cartesian pupil, at pixel centres."""
    axis = (np.arange(240) - 119.5) / 120 * na
    u, v = np.meshgrid(axis, axis)
    height = np.hypot(u, v)
    inside = np.clip((na - height) / (axis[1] - axis[0]) + 0.5, 0, 1)
    sin_i, sin_s = np.minimum(height, na) / index, np.minimum(height, na) / sample_index
    cos_i, cos_s = np.sqrt(1 - sin_i**2), np.emath.sqrt(1 - sin_s**2)
    # From the sample into the immersion, with the 1 / cos of Weyl's expansion.
    t_s = 2 * sample_index * cos_s / (sample_index * cos_s + index * cos_i) / cos_s
    t_p = 2 * sample_index * cos_s / (index * cos_s + sample_index * cos_i) / cos_s
    c, s = u / height, v / height
    s_wave, p_wave = t_s * np.array([-s, c, 0 * c]), t_p * np.array([cos_s * c, cos_s * s, -sin_s])
    fields = np.concatenate([p_wave * c - s_wave * s, p_wave * s + s_wave * c]) * np.sqrt(cos_i) * inside
    k = 2 * np.pi / wavelength
    fourier = np.exp(1j * k * voxel * np.outer(np.arange(side) - side // 2, axis))
    phases = [np.exp(1j * k * (depth * sample_index * cos_s - focus * index * cos_i)) for focus in foci]
    return np.array([(np.abs(fourier @ (fields * phase) @ fourier.T) ** 2).sum(0) for phase in phases])


def binned(fine, factor):
    return fine.reshape(*fine.shape[:-2], fine.shape[-2] // factor, factor, -1, factor).mean((-3, -1))


@pytest.mark.parametrize("pixel", [(0.5, 0.5), (4.0, 1.5)])
def test_a_low_na_gives_airys_pattern_over_each_pixel(pixel):
    ours = psf.microscope(pixel, na=0.1, wavelength=0.5, immersion_index=1.0)
    y, x = (((np.arange(16 * n) + 0.5) / 16 - n / 2) * size for n, size in zip(ours.shape, pixel, strict=True))
    v = 2 * np.pi * 0.1 / 0.5 * np.hypot(y[:, None], x)
    assert_same(ours, binned((special.j1(v) / v) ** 2, 16), 3e-3)


def test_a_low_na_gives_a_squared_sinc_along_the_axis():
    ours = psf.microscope((10, 0.1, 0.1), na=0.1, wavelength=0.5, immersion_index=1.0, shape=(61, 1, 1))
    assert_same(ours[:, 0, 0], np.sinc(10 * np.arange(-30, 31) * 0.1**2 / (2 * 0.5)) ** 2, 5e-3)


def test_a_high_na_agrees_with_a_sum_of_plane_waves():
    ours = psf.microscope((0.4, 0.06, 0.06), **OIL, shape=(7, 21, 21))
    assert_same(ours, binned(dipoles(0.012, 105, 0.4 * np.arange(-3, 4), **OIL), 5), 2e-3)


@pytest.mark.parametrize(("sample_index", "depth"), [(1.45, 12.0), (1.33, 3.0)])
def test_index_mismatch_agrees_with_it_about_the_brightest_plane(sample_index, depth):
    optics = {**OIL, "sample_index": sample_index, "depth": depth}
    foci = depth * 1.515 / sample_index + np.arange(0, 0.7, 0.02)
    best = foci[dipoles(0.0, 1, foci, **optics).argmax()]
    ours = psf.microscope((0.4, 0.03, 0.03), **optics, shape=(7, 21, 21))
    assert_same(ours, binned(dipoles(0.01, 63, best + 0.4 * np.arange(-3, 4), **optics), 3), 0.02)
    assert np.abs(ours - ours[::-1]).max() > 0.05 * ours.max()


def test_a_confocal_is_the_excitation_times_what_passes_the_pinhole():
    ours = psf.microscope((0.3, 0.045, 0.045), **OIL, excitation=0.488, pinhole=1.0, shape=(5, 15, 15))
    foci, places = 0.3 * np.arange(-2, 3), np.arange(-25, 26)
    pinhole = np.clip(0.61 * 0.52 / 1.4 / 0.009 - np.hypot(places[:, None], places) + 0.5, 0, 1)
    passed = signal.fftconvolve(dipoles(0.009, 125, foci, **OIL), pinhole[None], "valid")
    expected = binned(passed * dipoles(0.009, 75, foci, na=1.4, wavelength=0.488), 5)
    assert_same(ours, resized(expected, ours.shape), 3e-3)


@pytest.mark.parametrize("more", [{}, {"pinhole": 0.8}, {"sample_index": 1.33, "depth": 40.0}])
def test_it_is_a_centred_kernel_whose_middle_plane_is_the_2d_one(more):
    volume = psf.microscope((0.2, 0.1, 0.08), **OIL, **more, shape=(24, 50, 70))
    plane = psf.microscope((0.1, 0.08), **OIL, **more)
    assert volume.dtype == plane.dtype == np.float32
    assert volume.sum() == pytest.approx(1, abs=1e-5)
    assert volume.min() >= 0
    assert all(side % 2 and side <= most for side, most in zip(volume.shape, (24, 50, 70), strict=True))
    assert volume.argmax() == volume.size // 2
    assert_same(resized(volume[len(volume) // 2], (5, 5)), resized(plane, (5, 5)), 1e-4)


def test_widefield_has_the_stacks_planes_and_most_of_the_light_in_each():
    planes = psf.microscope((0.3, 0.13, 0.13), **OIL, shape=(40, 512, 512)).sum((1, 2))
    assert len(planes) == 39
    assert planes.min() > 0.85 * planes.max()


def test_depth_changes_nothing_when_the_indices_match():
    assert_same(psf.microscope((0.3, 0.2, 0.2), **OIL, depth=80.0), psf.microscope((0.3, 0.2, 0.2), **OIL), 1e-5)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"immersion_index": 1.33}, "below immersion_index"),
        ({"na": np.nan}, "na must"),
        ({"wavelength": 520}, "give 0.52"),
        ({"pinhole": 1, "excitation": 488}, "give 0.488"),
        ({"pinhole": 1, "excitation": 0.6}, "swap"),
        ({"pinhole": 50}, "Airy units"),
        ({"sample_index": 0.5}, "sample_index"),
        ({"depth": -1}, "depth"),
        ({"depth": 20000, "sample_index": 1.33}, "micrometres"),
        ({"voxel": (300, 130, 130)}, "micrometres"),
        ({"voxel": (3e-7, 1e-7, 1e-7)}, "micrometres"),
        ({"voxel": (300, 0.1, 0.1)}, "plane by plane"),
        ({"voxel": (0.3, 0, 0.1)}, "positive"),
        ({"shape": (64, 64)}, "shape"),
    ],
)
def test_bad_values_are_refused(wrong, message):
    with pytest.raises(ValueError, match=message):
        psf.microscope(**{"voxel": (0.3, 0.1, 0.1), **OIL, **wrong})


def test_the_docstrings_example_runs():
    assert tuple(doctest.testmod(_microscope)) == (0, 1)
