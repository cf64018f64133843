"""What release 0.1.0 gave, so that a loss of quality or of an option cannot pass unnoticed."""

import functools
import itertools

import numpy as np
import pytest

import jaxdeblur
from tests.scenes import METHODS, SHAKE, observe, psnr, scene

BLURRY, SHARP = observe(scene())
RELEASED = {
    "wiener": 29.23,
    "hyper-laplacian": 29.52,
    "tv": 29.82,
    "epll": 30.33,
    "local-epll": 30.33,
    "epll-fast": 30.35,
    "gradnet": 30.54,
    "unrolled": 31.05,
}


@functools.cache
def score(method):
    return psnr(jaxdeblur.deblur(BLURRY, SHAKE, method=method).image, SHARP)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_keeps_its_score(method):
    assert score(method) > RELEASED[method] - 0.1
    # The default's weights go on improving.
    assert method == "unrolled" or score(method) < RELEASED[method] + 0.1


def test_the_methods_keep_their_ranking():
    ranks = [["wiener"], ["hyper-laplacian"], ["tv"], ["epll", "local-epll", "epll-fast"], ["gradnet"], ["unrolled"]]
    for worse, better in itertools.pairwise(ranks):
        assert max(map(score, worse)) < min(map(score, better))
    assert score(None) == score("unrolled")


def test_a_blind_run_improves_the_picture():
    blurry, sharp = observe(scene(274, 274, top=120, left=240), jaxdeblur.psf.shake(np.random.default_rng(5), 19))

    def aligned_score(picture):
        """A blurred picture does not show where its PSF's centre is, so any small shift is right."""
        shifts = itertools.product(range(-4, 5), repeat=2)
        return max(psnr(np.roll(picture, shift, (0, 1)), sharp, np.s_[12:-12, 12:-12]) for shift in shifts)

    assert aligned_score(jaxdeblur.deblur(blurry).image) > aligned_score(blurry) + 5


def test_pixels_at_a_given_saturation_level_are_lower_bounds():
    lit = scene()
    lit[30:34, 40:44] = 4
    blurry, sharp = observe(lit)
    clipped = np.minimum(blurry, 0.9)
    told, denied = (jaxdeblur.deblur(clipped, SHAKE, saturation=level).image for level in (0.9, np.inf))
    assert told[sharp == 4].mean() > denied[sharp == 4].mean() + 0.2
    assert psnr(told, sharp, sharp < 4) > psnr(denied, sharp, sharp < 4) + 0.5


def test_progress_counts_up_to_its_total():
    calls, strip = [], np.tile(BLURRY, (1, 19))[:, :1300]
    jaxdeblur.deblur(strip, SHAKE, noise=0.01, progress=lambda done, total: calls.append((done, total)))
    done, totals = zip(*calls, strict=True)
    assert len(done) > 1
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]}
