import numpy as np
import pytest
from scipy import ndimage

from jaxdeblur import psf
from jaxdeblur.optics import resized

SIDE = 200
PLACES = np.stack(np.meshgrid(*[np.arange(25, SIDE, 50)] * 2), -1).reshape(-1, 2)
PLACES = PLACES + np.random.default_rng(0).uniform(-4, 4, PLACES.shape)


def star(centre, height=1.0, zoom=1.0, side=SIDE):
    """A tilted, oval Moffat profile, about three pixels wide."""
    y, x = (np.indices((side, side)) - np.reshape(centre, (2, 1, 1))) / zoom
    return height * (1 + (y**2 + 0.7 * x**2 + 0.3 * x * y) / 7) ** -3


def stars(places, height=4000.0, zoom=1.0):
    return sum(star(place, height, zoom) for place in places)


def photographed(light, sky=100.0):
    return np.random.default_rng(1).poisson(light + sky).astype(float)


def assert_is_the_star(kernel, tolerance=0.02, zoom=1.0):
    assert kernel.dtype == np.float32
    assert kernel.min() >= 0
    assert kernel.sum() == pytest.approx(1, abs=1e-5)
    assert all(side % 2 for side in kernel.shape)
    truth = star((75, 75), zoom=zoom, side=151)
    np.testing.assert_allclose(resized(kernel, truth.shape), truth / truth.sum(), atol=tolerance / truth.sum())


@pytest.mark.parametrize("zoom", [0.8, 1.0, 2.0])
def test_stars_are_aligned_without_widening(zoom):
    assert_is_the_star(psf.from_points(photographed(stars(PLACES, zoom=zoom))), zoom=zoom)


def test_one_star_without_noise_is_enough():
    assert_is_the_star(psf.from_points(star((20.3, 24.5), side=48)))


def test_one_stars_neighbour_is_left_out():
    kernel = psf.from_points(photographed(star((90.2, 90.4), 2e4) + star((101, 99), 2e3, zoom=1.4)))
    assert_is_the_star(kernel, 0.03)


def test_a_gradient_and_a_galaxy_are_taken_off():
    sky = 100 + 5 * np.arange(SIDE) + star((100, 100), 2000, zoom=25)
    assert_is_the_star(psf.from_points(photographed(stars(PLACES), sky)), 0.03)


def test_brighter_galaxies_clumps_and_pairs_are_left_out():
    galaxies = sum(star(place, 3e4, zoom) for place, zoom in zip(PLACES[4:10], np.geomspace(1.3, 3, 6), strict=True))
    gaps = [(0, 2), (2, 2), (4, 0), (3, -4), (0, 6), (5, 5)]
    pairs = stars(PLACES[10:], 2e4) + stars(PLACES[10:] + gaps, 1.5e4)
    assert_is_the_star(psf.from_points(photographed(stars(PLACES[:4]) + galaxies + pairs)), 0.03)


def test_hot_pixels_and_cosmic_rays_are_left_out():
    picture, rng = photographed(stars(PLACES)), np.random.default_rng(2)
    picture[tuple(rng.integers(0, SIDE, (2, 300)))] += rng.uniform(500, 3e4, 300)
    for y, x in rng.integers(0, SIDE - 5, (15, 2)):
        picture[y + np.arange(5), x + np.arange(5)] += 9000
        picture[x : x + 2, y : y + 2] += 7000
    assert_is_the_star(psf.from_points(picture), 0.03)


@pytest.mark.parametrize("saturation", [None, 5000])
def test_saturated_stars_are_left_out_though_they_are_most(saturation):
    picture = np.minimum(photographed(stars(PLACES[:3]) + stars(PLACES[3:], 8000)), 5000).astype(np.uint16)
    assert_is_the_star(psf.from_points(picture, saturation=saturation), 0.03)


def test_missing_pixels_and_stars_on_the_edge_do_no_harm():
    picture = photographed(stars(PLACES) + stars([(0.5, 50), (100, 198.7), (199, 0)], 5e4))
    picture[np.random.default_rng(3).random(picture.shape) < 0.03] = np.nan
    picture[:, 120:170] = np.nan
    assert_is_the_star(psf.from_points(picture), 0.03)


def test_noise_leaves_no_floor_under_a_large_size():
    kernel = psf.from_points(photographed(stars(PLACES, 300)), size=41)
    assert kernel.shape == (41, 41)
    assert resized(kernel, (19, 19)).sum() > 0.98


def test_units_and_colours_do_not_matter():
    picture = photographed(stars(PLACES[:5]))
    expected = psf.from_points(picture, size=(15, 17))
    for other in (1e-12 * (picture - 500), np.dstack([picture] * 3)):
        np.testing.assert_allclose(psf.from_points(other, size=(15, 17)), expected, atol=2e-3 * expected.max())


def test_beads_give_the_cone_of_a_widefield_psf():
    fine = psf.microscope((0.1, 0.05, 0.05), na=1.1, wavelength=0.52, immersion_index=1.33, shape=(87, 151, 151))
    pixels = ndimage.uniform_filter(fine, (1, 2, 2))
    pixels = (pixels + pixels[:, ::-1] + pixels[:, :, ::-1] + pixels[:, ::-1, ::-1]) / pixels.max() / 4
    light = np.zeros((87, 471, 471), np.float32)
    for z, y, x in [(0, 100, 81), (1, 113, 230), (-1, 231, 110), (2, 220, 221)]:
        light[:, y : y + 151, x : x + 151] += np.roll(pixels, z, 0)
    kernel = psf.from_points(photographed(5000 * light[7:-7:3, 110:-110:2, 110:-110:2], 10), size=(13, 41, 41))
    truth = resized(pixels[1::3, 1::2, 1::2], kernel.shape)
    truth /= truth.sum()
    np.testing.assert_allclose(kernel, truth, atol=0.06 * truth.max())
    np.testing.assert_allclose(kernel.sum((1, 2)), truth.sum((1, 2)), rtol=0.15)


@pytest.mark.parametrize(
    ("picture", "options", "message"),
    [
        (np.zeros((50, 50)), {}, "no usable star"),
        (photographed(np.zeros((99, 99))), {}, "no usable star"),
        (photographed(np.zeros((12, 40, 40)), 0.05), {}, "no usable star"),
        (photographed(stars(PLACES[:2])), {"saturation": 1000}, "saturated: 2"),
        (photographed(stars([(2, 50)])), {}, "cut by an edge"),
        (photographed(stars([(50, 50), (50, 58)])), {}, "crowded: 2"),
        (np.full((50, 50), np.nan), {}, "NaN"),
        (np.zeros((2, 9, 50, 50)), {}, "one channel"),
        (np.zeros((50, 50)), {"size": 10}, "odd"),
    ],
)
def test_a_picture_with_no_usable_point_is_refused(picture, options, message):
    with pytest.raises(ValueError, match=message):
        psf.from_points(picture, **options)
