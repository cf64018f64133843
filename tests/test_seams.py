"""Tiles must not show. Rolling a picture that wraps round moves its seams, and leaves its statistics as they were."""

import numpy as np
import pytest
from scipy import ndimage

import jaxdeblur
from tests.scenes import SHAKE, motorcycle

NOISE, EDGE = 0.01, 32


@pytest.mark.parametrize(
    ("method", "shape", "shift"), [("wiener", (720, 720), (100, 100)), ("unrolled", (64, 1300), (0, 200))]
)
def test_no_pixel_depends_on_where_the_seams_fall(method, shape, shift):
    sharp = np.pad(motorcycle()[0].mean(-1)[180:], (0, 900), "symmetric")[: shape[0], : shape[1]]
    noise = np.random.default_rng(0).normal(0, NOISE, shape)
    blurry, totals = np.float32(ndimage.convolve(sharp, SHAKE, mode="wrap") + noise), []
    options = {"method": method, "noise": NOISE, "progress": lambda _, total: totals.append(total)}
    plain = jaxdeblur.deblur(blurry, SHAKE, **options).image
    rolled = jaxdeblur.deblur(np.roll(blurry, shift, (0, 1)), SHAKE, **options).image
    assert min(totals) > 1, "the picture must be large enough to be tiled"
    # Near either run's frame the scene beyond is unknown, so the two may differ there.
    inside = tuple(slice(EDGE, -EDGE - step) if step else slice(12, -12) for step in shift)
    difference = np.abs(plain - np.roll(rolled, np.negative(shift), (0, 1)))[inside]
    assert difference.max() < 3 * NOISE
    # The eye finds a line that is far fainter than the noise.
    assert max(difference.mean(axis).max() for axis in (0, 1)) < NOISE / 2
